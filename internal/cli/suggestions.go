package cli

import (
	"cmp"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/meshctl/meshctl/internal/prose"
	"github.com/meshctl/meshctl/lifecycle"
)

// target holds the flags that say which cluster is meant, and as whom. A suggested command without them would reach another.
type target struct {
	// connection is spelled the same for meshctl, kubectl and flux.
	connection []string
	// profiles are for meshctl alone, and locking for those of its commands that change things.
	profiles, locking []string
}

func (s *session) target() (t target) {
	add := func(words *[]string, name string, values ...string) {
		for _, value := range values {
			if value != "" {
				*words = append(*words, "--"+name, value)
			}
		}
	}
	add(&t.connection, "kubeconfig", s.String("kubeconfig"))
	add(&t.connection, "context", cmp.Or(s.String("context"), os.Getenv("HELM_KUBECONTEXT")))
	add(&t.connection, "as", cmp.Or(s.String("as"), os.Getenv("HELM_KUBEASUSER")))
	add(&t.connection, "as-group", s.StringSlice("as-group")...)
	add(&t.profiles, "profile", s.StringSlice("profile")...)
	add(&t.locking, "lock-namespace", s.String("lock-namespace"))
	return t
}

// aimed returns a copy of a report in which every suggested command reaches the same cluster.
func (s *session) aimed(report *lifecycle.Report) *lifecycle.Report {
	t, aimed := s.target(), *report
	aimed.Error, aimed.Notes, aimed.Findings = t.aim(report.Error), slices.Clone(report.Notes), slices.Clone(report.Findings)
	for i, note := range aimed.Notes {
		aimed.Notes[i] = t.aim(note)
	}
	for i, f := range aimed.Findings {
		aimed.Findings[i].Remedy = t.aim(f.Remedy)
	}
	return &aimed
}

// suggestedCommand matches the start of a command that reaches a cluster.
var suggestedCommand = regexp.MustCompile(`\b(?:meshctl (status|check|install|upgrade|uninstall|repair-namespace|cleanup|restart|restore)|` +
	`kubectl (?:argo rollouts restart|rollout restart|[a-z]+)|flux suspend [a-z]+)\b`)

// aim adds the flags to each command in some text: at the end of one that closes it, and otherwise after its verb.
func (t target) aim(text string) string {
	advice, choices, offered := strings.Cut(text, ". Add --")
	matches := suggestedCommand.FindAllStringSubmatchIndex(advice, -1)
	for i, match := range slices.Backward(matches) {
		flags, at := t.connection, match[1]
		if match[2] >= 0 {
			if flags = slices.Concat(flags, t.profiles); !slices.Contains([]string{"status", "check"}, advice[match[2]:match[3]]) {
				flags = append(flags, t.locking...)
			}
		}
		before := strings.TrimSpace(advice[:match[0]])
		if closes := i == len(matches)-1 && (before == "" || strings.HasSuffix(before, ":")) && !strings.HasSuffix(advice, "."); closes {
			at = len(advice)
		}
		if len(flags) > 0 {
			advice = advice[:at] + " " + prose.Command(flags...) + advice[at:]
		}
	}
	if offered {
		return advice + ". Add --" + choices
	}
	return advice
}
