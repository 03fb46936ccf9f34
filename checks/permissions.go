package checks

import (
	"fmt"

	"github.com/meshctl/meshctl/internal/prose"
	"github.com/meshctl/meshctl/model"
)

// Permission is a right that a plan needs.
type Permission struct {
	Verb        string
	Resource    model.Resource
	Subresource string
	Namespace   string
	// Names are the objects that the right is needed for.
	Names []string
}

// Permissions reports denied rights. They only warn when the run stops at the plan.
func Permissions(denied []Permission, planOnly bool) model.Findings {
	var findings model.Findings
	for _, p := range denied {
		resource, where := resourceName(p.Resource), "at cluster scope"
		if p.Subresource != "" {
			resource += "/" + p.Subresource
		}
		if p.Namespace != "" {
			where = "in namespace " + p.Namespace
		}
		if p.Names[0] != "" {
			where += " (" + prose.Some(p.Names, 3) + ")"
		}
		findings = append(findings, offer(model.Finding{
			Code: model.MissingPermission, Severity: blockUnless(planOnly),
			Object: model.Ref{
				APIVersion: p.Resource.APIVersion, Kind: p.Resource.Type.Kind(), Namespace: p.Namespace,
				Name: p.Names[0],
			},
			Message: fmt.Sprintf("These credentials may not %s %s %s.", p.Verb, resource, where),
		}.Advised("Grant the permission, or run with other credentials."),
			model.Allow(model.MissingPermission, "try anyway, if the cluster's access reviews are known to be wrong")))
	}
	return findings
}
