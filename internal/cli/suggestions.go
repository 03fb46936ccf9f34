package cli

import (
	"cmp"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/meshctl/meshctl/internal/prose"
	"github.com/meshctl/meshctl/internal/store"
	"github.com/meshctl/meshctl/lifecycle"
	"github.com/meshctl/meshctl/model"
)

// target holds the flags that say which cluster is meant, and as whom.
// A suggested command without them would reach another.
type target struct {
	// connection is spelled the same for meshctl, kubectl and flux.
	connection []string
	// profiles are for meshctl alone, and locking for those of its commands that change things.
	profiles, locking []string
	safekeeping       store.Safekeeping
	// inStep takes the place of connection for the staged job that is being run, which must keep to the whole fleet.
	// access does for a command that names its contexts.
	inStep, access []string
	// charts are for the later stages of a canary.
	charts []string
}

// target aims at one context of a fleet or, for "", at whatever the command line says.
func (s *session) target(context string) (t target) {
	add := func(words *[]string, name string, values ...string) {
		for _, value := range values {
			if value != "" {
				*words = append(*words, "--"+name, value)
			}
		}
	}
	add(&t.connection, "kubeconfig", s.String("kubeconfig"))
	t.access = slices.Clone(t.connection)
	if len(s.patterns) == 0 {
		add(&t.connection, "context", cmp.Or(s.String("context"), os.Getenv("HELM_KUBECONTEXT")))
	}
	for _, words := range []*[]string{&t.connection, &t.access} {
		add(words, "as", cmp.Or(s.String("as"), os.Getenv("HELM_KUBEASUSER")))
		add(words, "as-group", s.StringSlice("as-group")...)
	}
	if len(s.patterns) > 0 {
		whole := slices.Clone(t.connection)
		add(&whole, "contexts", s.patterns...)
		if add(&t.connection, "context", context); context == "" {
			t.connection = whole
		}
		if slices.Contains([]string{"rotate", "migrate", "apply"}, s.in.command.name) || s.Bool("canary") ||
			s.Bool("stepwise") {
			t.inStep = whole
		}
	}
	if source := s.String("charts"); !strings.Contains(source, "@") {
		add(&t.charts, "charts", source)
	}
	add(&t.profiles, "profile", s.StringSlice("profile")...)
	add(&t.locking, "lock-namespace", s.String("lock-namespace"))
	if store.CheckPlace(s.String("backup-dir")) == nil {
		t.safekeeping = store.Safekeeping{
			Dir: s.String("backup-dir"), EncryptTo: s.StringSlice("encrypt-to"), NoEncrypt: s.Bool("no-encrypt"),
		}
	}
	return t
}

// aimed returns a copy of a report in which every suggested command reaches the same cluster.
func (s *session) aimed(report *lifecycle.Report) *lifecycle.Report {
	t, aimed := s.target(report.Context), *report
	aimed.Clusters = nil
	for _, one := range report.Clusters {
		aimed.Clusters = append(aimed.Clusters, s.aimed(one))
	}
	aimed.Error = t.aim(report.Error)
	aimed.Notes = slices.Clone(report.Notes)
	aimed.Findings = slices.Clone(report.Findings)
	for i, note := range aimed.Notes {
		aimed.Notes[i] = t.aim(note)
	}
	for i, f := range aimed.Findings {
		advice := model.Advice{Text: t.aim(f.Advice.Text), Command: t.aimCommand(f.Advice.Command)}
		if advice.String() != f.Advice.String() {
			aimed.Findings[i] = f.Advised(advice.Text, advice.Command...)
		}
	}
	return &aimed
}

// flagsFor returns the flags that a program needs to reach the cluster for one of its commands.
func (t target) flagsFor(program, verb string, canary bool) []string {
	switch {
	case program == "kubectl" || program == "flux":
		return t.connection
	case program != "meshctl" || verb == "explain":
		return nil
	case slices.Contains([]string{"status", "check", "diff", "export", "history", "outdated", "review"}, verb):
		return slices.Concat(t.connection, t.profiles)
	case canary:
		t.locking = slices.Concat(t.locking, t.charts)
	}
	t.locking = slices.Concat(t.locking, t.safekeeping.Flags())
	if t.inStep != nil && (verb == "rotate" || verb == "migrate" || canary) {
		return slices.Concat(t.inStep, t.profiles, t.locking)
	}
	return slices.Concat(t.connection, t.profiles, t.locking)
}

// needsCharts reports whether a word of a command shows that it goes on with an upgrade in stages.
func needsCharts(word string) bool {
	return word == "--canary" || word == "--stepwise" || word == "apply"
}

func (t target) aimCommand(words []string) []string {
	if len(words) < 2 {
		return words
	}
	t = t.unlessKept(strings.Join(words, " "))
	return slices.Concat(words, t.flagsFor(words[0], words[1], slices.ContainsFunc(words, needsCharts)))
}

// unlessKept adds no place for backups, and no context, to a command that names one, as that which resumes a job does.
func (t target) unlessKept(command string) target {
	if strings.Contains(command, " --backup-dir ") || strings.Contains(command, " --encrypt-to ") {
		t.safekeeping = store.Safekeeping{}
	}
	if strings.HasPrefix(command, "meshctl ") && strings.Contains(command, " --contexts ") {
		t.connection, t.inStep = t.access, nil
	}
	return t
}

// mentionedCommand matches the start of one of meshctl's commands in a sentence.
var mentionedCommand = regexp.MustCompile(
	`\bmeshctl (status|check|install|upgrade|uninstall|repair-namespace|cleanup|restart|restore|history|rollback|` +
		`rotate|migrate|apply)\b`)

// aim adds the flags to each command that a note or an error mentions: at the end of one that closes it, and
// otherwise after its verb.
func (t target) aim(text string) string {
	t = t.unlessKept(text)
	matches := mentionedCommand.FindAllStringSubmatchIndex(text, -1)
	for i, match := range slices.Backward(matches) {
		at := match[1]
		before := strings.TrimSpace(text[:match[0]])
		if i == len(matches)-1 && strings.HasSuffix(before, ":") && !strings.HasSuffix(text, ".") {
			at = len(text)
		}
		verb := text[match[2]:match[3]]
		canary := verb == "apply" || verb == "upgrade" && slices.ContainsFunc(strings.Fields(text), needsCharts)
		if flags := t.flagsFor("meshctl", verb, canary); len(flags) > 0 {
			text = text[:at] + " " + prose.Command(flags...) + text[at:]
		}
	}
	return text
}
