package checks

import (
	"fmt"
	"slices"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/prose"
	"github.com/meshctl/meshctl/model"
)

// NodeState says what a look at the API cannot show about a departing network plugin.
func NodeState(inv *cleanup.Inventory, r *cleanup.Removal) model.Findings {
	var findings model.Findings
	for _, o := range Plugins(r) {
		findings = append(findings, model.Finding{
			Code: model.NodeState, Severity: model.Warning, Object: o.Ref,
			Message: "Files on the nodes were not checked. If " + o.Name + " leaves its configuration behind, new pods there cannot start, and pods created while it was in use, meshed or not, may fail to end.",
			Remedy:  "Look in /etc/cni/net.d on each node afterwards.",
		})
	}
	if profile := r.Scope.Profile(); profile != nil && !r.Scope.Partial {
		for _, node := range inv.OfType(model.TypeNode) {
			for _, taint := range node.Node.Taints {
				if slices.Contains(profile.NodeTaints, taint) {
					findings = append(findings, model.Finding{
						Code: model.NodeState, Severity: model.Warning, Object: node.Ref,
						Message: fmt.Sprintf("Node %s has the mesh's taint %s, which nothing will lift afterwards.", node.Name, taint),
						Remedy:  prose.Command("kubectl", "taint", "node", node.Name, taint+"-"),
					})
				}
			}
		}
	}
	return findings
}

// Plugins returns the departing DaemonSets that install a network plugin.
func Plugins(r *cleanup.Removal) []*model.Object {
	var plugins []*model.Object
	for _, p := range r.Parts {
		for _, o := range p.Objects {
			// A control plane's own DaemonSet is its network plugin, in charts that bundle one.
			if o.Type() == model.TypeDaemonSet && (p.Role() == model.RoleCNI || p.Role() == model.RoleControlPlane) {
				plugins = append(plugins, o)
			}
		}
	}
	return plugins
}
