package checks

import (
	"fmt"
	"slices"
	"strings"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/prose"
	"github.com/meshctl/meshctl/model"
)

// RetiredRegistries warns of workloads whose images come from a registry that the vendor is closing.
func RetiredRegistries(inv *cleanup.Inventory, profile *model.Profile) model.Findings {
	var findings model.Findings
	for _, retired := range profile.RetiredRegistries {
		var users []model.Ref
		for _, w := range cleanup.Workloads(inv, func(pod *model.Object) bool {
			return slices.ContainsFunc(pod.Pod.Containers, func(c model.Container) bool {
				return strings.HasPrefix(c.Image, retired.Registry+"/")
			})
		}) {
			users = append(users, w.Ref)
		}
		if len(users) > 0 {
			findings = append(findings, model.Finding{
				Code: model.Retired, Severity: model.Warning, Object: users[0], Related: users,
				Message: fmt.Sprintf("The registry %s is retired, and a new node could not pull the images of %s.",
					retired.Registry, prose.Some(users, examples)),
			}.Advised(fmt.Sprintf("Upgrade with the value %s=%s for each component that has images, "+
				"then restart the workloads.", retired.Value, retired.Replacement)))
		}
	}
	return findings
}
