package checks

import (
	"fmt"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/model"
)

func managedInstall(subject model.Ref, message, remedy string) model.Finding {
	return offer(model.Finding{
		Code: model.ManagedInstall, Severity: model.Blocker, Object: subject, Message: message,
	}.Advised(remedy),
		model.Allow(model.ManagedInstall, "go on regardless"))
}

// Operated blocks the removal of a control plane that an operator or a platform runs, or that meshctl does not
// recognise.
func Operated(inv *cleanup.Inventory, r *cleanup.Removal) model.Findings {
	m := r.Scope.Mesh
	if m == nil {
		return nil
	}
	findings := Managed(inv, m.Profile,
		slices.DeleteFunc(slices.Clone(r.Parts), func(p *cleanup.Part) bool { return p.Foreign }))
	findings = slices.DeleteFunc(findings, func(f model.Finding) bool {
		return inv.Get(f.Object.Key()) != nil && f.Object.Type() != model.TypeNamespace &&
			r.Goes(inv.Get(f.Object.Key()))
	})
	if !r.Scope.WholeMesh() || len(m.ControlPlanes()) > 0 {
		return findings
	}
	for _, hook := range ServedWebhooks(inv, m.Profile) {
		// Its Service may be about to go as other software in the mesh's old namespace, which is no less a control
		// plane.
		if !slices.ContainsFunc(r.Parts, func(p *cleanup.Part) bool {
			return !p.Foreign && slices.Contains(p.Objects, hook.Configuration)
		}) {
			return append(findings, managedInstall(hook.Configuration.Ref, fmt.Sprintf(
				"%s serves the resources of %s, so a control plane that meshctl does not recognise is at work.",
				hook.Configuration.Ref, m.Profile.Title),
				"Remove that with its own tool, or describe it in a profile."))
		}
	}
	return findings
}

// ServedWebhooks returns the webhooks with a backend whose rules name one of a mesh's API groups.
func ServedWebhooks(inv *cleanup.Inventory, profile *model.Profile) (hooks []cleanup.Interceptor) {
	for _, o := range inv.WebhookConfigurations() {
		for _, w := range o.Webhooks {
			names := slices.ContainsFunc(w.Rules, func(rule admissionv1.RuleWithOperations) bool {
				return slices.ContainsFunc(rule.APIGroups, func(group string) bool {
					return slices.Contains(profile.CRDGroups, group)
				})
			})
			if names && (w.Backend == nil || !inv.Absent(w.Backend.Key())) {
				hooks = append(hooks, cleanup.Interceptor{Configuration: o, Webhook: w})
			}
		}
	}
	return hooks
}

// Managed blocks any change to parts that an operator or a platform's add-on runs, and would put back.
func Managed(inv *cleanup.Inventory, profile *model.Profile, parts []*cleanup.Part) model.Findings {
	var findings model.Findings
	for _, p := range parts {
		i := slices.IndexFunc(profile.AddOns, func(a model.AddOn) bool {
			return a.Release != "" && p.Release != nil && a.Release.Matches(p.Name) ||
				a.Namespace != "" && a.Namespace.Matches(p.Namespace) || a.Label != "" && hasLabel(p, a.Label)
		})
		if i >= 0 {
			addOn := profile.AddOns[i]
			findings = append(findings, managedInstall(model.NamespaceRef(p.Namespace),
				fmt.Sprintf("%s runs %s.", addOn.Title, p.Name), addOn.Remedy))
		} else if owner, owned := operatorOf(inv, p); owned != nil {
			findings = append(findings, managedInstall(owner,
				fmt.Sprintf("%s owns %s, so the operator of %s runs this mesh.", owner, owned.Ref, owner.Type()),
				"Change or remove the mesh through that resource."))
		}
	}
	return findings
}

func hasLabel(p *cleanup.Part, label model.Pattern) bool {
	for _, o := range p.Objects {
		for key, value := range o.Labels {
			if o.Workload != nil && label.Matches(key+"="+value) {
				return true
			}
		}
	}
	return false
}

// EndOfLife blocks the installation or upgrade of a mesh that has ended.
func EndOfLife(profile *model.Profile) model.Findings {
	if profile.EndOfLife == "" {
		return nil
	}
	return model.Findings{model.Finding{
		Code: model.Retired, Severity: model.Blocker, Object: model.NamespaceRef(profile.ControlPlane().Namespace),
		Message: profile.EndOfLife,
	}.Advised("Install another mesh, move the workloads with meshctl migrate, and then uninstall this one.")}
}

// operatorOf finds what owns one of a part's workloads from outside the part.
func operatorOf(inv *cleanup.Inventory, p *cleanup.Part) (model.Ref, *model.Object) {
	for _, o := range p.Objects {
		if o.Workload == nil || len(o.Owners) == 0 || p.Component == nil || !p.Component.Anchors.Any(o) {
			continue
		}
		owner := o.Owners[0]
		if live := inv.ByUID(owner.UID); live != nil && !slices.Contains(p.Objects, live) {
			return live.Ref, o
		} else if _, unread := inv.Unread(owner.Type, o.Namespace); unread {
			return model.Ref{
				APIVersion: inv.Resources[owner.Type].APIVersion, Kind: owner.Type.Kind(), Name: owner.Name,
			}, o
		}
	}
	return model.Ref{}, nil
}
