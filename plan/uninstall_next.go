package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/model"
)

// NextBlockers says what would block a teardown once each choice that its blockers offer had been made.
func NextBlockers(inv *cleanup.Inventory, req UninstallRequest, setting Setting, blocked *Plan) (notes []string) {
	seen := map[string]bool{}
	var choices []model.Choice
	for _, f := range blocked.Findings {
		seen[f.Message], choices = true, append(choices, f.Choices...)
	}
	for _, choice := range choices {
		flags, chosen, allowed := strings.Join(choice.Flags, " "), req, setting
		if seen[flags] || !blocked.Blocked() {
			continue
		}
		seen[flags] = true
		switch value := choice.Flags[len(choice.Flags)-1]; choice.Flags[0] {
		case "--foreign":
			chosen.Choices.Foreign = cleanup.Policy(value)
		case "--crds":
			chosen.Choices.CRDs = cleanup.Policy(value)
		case "--workloads":
			chosen.Choices.Workloads = cleanup.Policy(value)
		case "--allow":
			allowed.Allow = append(slices.Clone(setting.Allow), model.Code(value))
		default:
			continue
		}
		next, err := Uninstall(inv, chosen, allowed)
		if err != nil {
			continue
		}
		for _, f := range next.Findings.With(model.Blocker) {
			if key := flags + string(f.Code); !seen[f.Message] && !seen[key] {
				seen[key] = true
				notes = append(notes, fmt.Sprintf("With %s, %s would block next: %s", flags, f.Code, f.Message))
			}
		}
	}
	return notes
}
