package checks

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"

	"github.com/meshctl/meshctl/internal/prose"
	"github.com/meshctl/meshctl/model"
)

// refusals find what refused a request in the API server's answer. Any other failure says nothing about admission.
var refusals = []*regexp.Regexp{
	regexp.MustCompile(`(ValidatingAdmissionPolicy '([^']+)')( with binding '[^']+')? denied request`),
	regexp.MustCompile(`(admission webhook "([^"]+)") denied the request`),
	regexp.MustCompile(`violates (PodSecurity "([^"]+)")`),
	regexp.MustCompile(`(?:exceeded|failed) (quota: ([\w.-]+))`),
	regexp.MustCompile(`insufficient (quota) to match these (scopes)`),
	regexp.MustCompile(`((?:maximum|minimum) \S+ usage per (\w+))`),
	regexp.MustCompile(`unable to validate against any ((security context constraint))`),
}

// refuser returns what an error blames for refusing a write, in words and by name. Both are "" for any other error.
func refuser(message string) (words, name string) {
	for _, pattern := range refusals {
		if match := pattern.FindStringSubmatch(message); match != nil {
			return match[1], match[2]
		}
	}
	return "", ""
}

// Refused reports whether an error is admission's refusal of a write.
func Refused(message string) bool {
	words, _ := refuser(message)
	return words != ""
}

// Admission reports the dry runs that failed.
// moot says, by name, which webhooks and policies are gone or replaced by the time of the write.
func Admission(runs []model.DryRun, errors map[model.DryRun]string, moot func(name string) bool) model.Findings {
	var findings model.Findings
	var unverified []model.Ref
	var cause string
	for _, run := range runs {
		answer, failed := errors[run]
		words, name := refuser(answer)
		if !failed || words != "" && moot(name) {
			continue
		}
		if _, objection, invalid := strings.Cut(answer, `" is invalid: `); invalid && words == "" &&
			run.Release != "" && !run.OfPod {
			findings = append(findings, offer(model.Finding{
				Code: model.ConfigInvalid, Severity: model.Blocker, Object: run.Ref,
				Message: fmt.Sprintf("The API server would refuse to %s %s: %.400s", strings.ToLower(run.Operation),
					run.Ref, objection),
			}.Advised("Correct the values that give it."), model.Allow(model.ConfigInvalid, "try anyway")))
			continue
		} else if words == "" {
			unverified = append(unverified, run.Ref)
			cause = cmp.Or(cause, answer)
			continue
		}
		write := strings.ToLower(run.Operation) + " " + run.String()
		if run.OfPod {
			write = "create the pods of " + run.String()
		}
		findings = append(findings, offer(model.Finding{
			Code: model.AdmissionRefused, Severity: model.Blocker, Object: run.Ref,
			Message: fmt.Sprintf("Admission would refuse to %s, because of %s. The answer to a dry run: %s",
				write, words, answer),
		}.Advised("Exempt it from that rule, or change it to comply."),
			model.Allow(model.AdmissionRefused, "try anyway")))
	}
	if len(unverified) > 0 {
		findings = append(findings, model.Finding{
			Code: model.Unverified, Severity: model.Info, Object: unverified[0], Related: unverified,
			Message: fmt.Sprintf("Admission is unverified for %s, such as that of %s: %s.",
				prose.Count(len(unverified), "write"), unverified[0], strings.TrimSuffix(cause, ".")),
		})
	}
	return findings
}
