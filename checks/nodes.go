package checks

import (
	"fmt"
	"slices"
	"strings"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/model"
)

// NodeState says what a look at the API cannot show about a departing network plugin.
func NodeState(inv *cleanup.Inventory, r *cleanup.Removal) model.Findings {
	var findings model.Findings
	plugins := Plugins(r)
	if profile := r.Scope.Profile(); profile != nil && profile.Network != nil && len(plugins) > 0 {
		findings, plugins = network(inv, profile, plugins[0]), nil
	}
	for _, o := range plugins {
		findings = append(findings, model.Finding{
			Code: model.NodeState, Severity: model.Warning, Object: o.Ref,
			Message: "Files on the nodes were not checked. If " + o.Name +
				" leaves its configuration behind, new pods there cannot start, and pods created while it was in " +
				"use, meshed or not, may fail to end.",
		}.Advised("Look in /etc/cni/net.d on each node afterwards."))
	}
	for _, node := range inv.OfType(model.TypeNode) {
		for _, taint := range slices.Compact(slices.Clone(node.Node.Taints)) {
			if lifter := lifterOf(r, taint); lifter != "" {
				findings = append(findings, model.Finding{
					Code: model.NodeState, Severity: model.Warning, Object: node.Ref,
					Message: fmt.Sprintf("Node %s has the taint %s of %s, which nothing will lift afterwards.",
						node.Name, taint, lifter),
				}.Advised("", "kubectl", "taint", "node", node.Name, taint+"-"))
			}
		}
	}
	return findings
}

// network blocks the removal of what connects the cluster's pods, and says what the nodes keep of it.
func network(inv *cleanup.Inventory, profile *model.Profile, agent *model.Object) model.Findings {
	findings := model.Findings{model.Finding{
		Code: model.NodeState, Severity: model.Warning, Object: agent.Ref, Message: profile.Network.Remains,
	}.Advised(profile.Network.Remedy)}
	if slices.ContainsFunc(inv.In(agent.Namespace), profile.Network.Chained.Any) {
		return findings
	}
	return append(findings, offer(model.Finding{
		Code: model.ClusterNetwork, Severity: model.Blocker, Object: agent.Ref,
		Message: profile.Title +
			" is this cluster's network, as far as its settings show. Without it no new pod starts, " +
			"and running ones lose their Services and policies.",
	}.Advised("Move the nodes to another network plugin first."), model.Allow(model.ClusterNetwork,
		"remove it regardless")))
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

// lifterOf names the departing software that would have removed a taint, or is "".
func lifterOf(r *cleanup.Removal, taint string) string {
	if profile := r.Scope.Profile(); profile != nil && slices.Contains(profile.NodeTaints, taint) &&
		(r.Scope.WholeMesh() || len(Plugins(r)) > 0) {
		return profile.Title
	}
	domain, _, qualified := strings.Cut(taint, "/")
	for _, p := range r.Parts {
		if p.Release == nil {
			continue
		}
		labels := strings.Split(domain, ".")
		if registers(p.Release, taint) || qualified && len(labels) > 1 && labels[len(labels)-2] == p.Release.Chart {
			return p.Name
		}
	}
	return ""
}
