package checks

import (
	"fmt"
	"slices"
	"strings"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/prose"
	"github.com/meshctl/meshctl/model"
)

// CustomResources reports the users' data that would go with a CRD, under the given code.
func CustomResources(r *cleanup.Removal, code model.Code) model.Findings {
	var findings model.Findings
	for _, data := range r.Data {
		paths := make([]string, len(data.Instances))
		for i, o := range data.Instances {
			paths[i] = o.Path()
		}
		count := prose.Count(len(paths), data.CRD.CRD.Type.Kind())
		f := model.Finding{Code: code, Object: data.CRD.Ref, Related: refs(data.Instances)}
		f.Message = fmt.Sprintf("Deleting CRD %s would delete %s: %s.",
			data.CRD.Name, count, prose.Some(paths, examples))
		if len(data.Dependents) > 0 {
			f.Message += " Garbage collection would also take " + prose.Some(refs(data.Dependents), examples) + "."
			f.Related = append(f.Related, refs(data.Dependents)...)
		}
		for _, o := range data.Instances {
			for _, finalizer := range o.Finalizers {
				if effect := r.Scope.Profile().Finalizer(finalizer).Effect; !strings.Contains(f.Message, effect) {
					f.Message += " " + effect
				}
			}
		}
		keep := choice("keep the CRDs and their instances", "--crds", "keep")
		if data.Foreign {
			f.Severity = model.Blocker
			f.Message += " The CRD is a foreign release's, and these lie outside the namespaces that go."
			findings = append(findings, offer(f, keep, model.Allow(code, "back them up and delete them")))
			continue
		}
		f.Severity = blockUnless(r.Choices.CRDs == cleanup.Delete)
		findings = append(findings, offer(f, keep, choice("back them up and delete them", "--crds", "delete")))
	}
	return findings
}

// SharedCRDs says which of the target's CRDs stay for the sake of other software.
func SharedCRDs(inv *cleanup.Inventory, r *cleanup.Removal) model.Findings {
	var findings model.Findings
	for _, crd := range r.Shared {
		findings = append(findings, model.Finding{
			Code: model.SharedCRD, Severity: model.Info, Object: crd.Ref,
			Message: fmt.Sprintf("CRD %s is shared with other software. It stays, with its %s.",
				crd.Name, prose.Count(len(inv.OfType(crd.CRD.Type)), "instance")),
		})
	}
	return findings
}

// Remnants names what a mesh that is gone has left behind. CRDs with instances are CustomResources' to report.
func Remnants(inv *cleanup.Inventory, r *cleanup.Removal) model.Findings {
	var findings model.Findings
	var others []*model.Object
	title := r.Scope.Profile().Title
	for _, o := range r.Going() {
		switch {
		case o.APIService != nil && o.APIService.Backend != nil:
			findings = append(findings, BrokenAPI(inv, o, model.Warning))
		case len(o.Webhooks) > 0 && o.Webhooks[0].Backend != nil:
			findings = append(findings, DeadWebhook(inv, cleanup.Interceptor{Configuration: o, Webhook: o.Webhooks[0]},
				model.Warning))
		case o.CRD == nil:
			others = append(others, o)
		case !slices.ContainsFunc(r.Data, func(d *cleanup.Data) bool { return d.CRD == o }):
			findings = append(findings, model.Finding{
				Code: model.OrphanedCRD, Severity: model.Warning, Object: o.Ref,
				Message: fmt.Sprintf("CRD %s was left by %s, which is gone. It holds nothing of yours.", o.Name, title),
			})
		}
	}
	if len(others) > 0 {
		findings = append(findings, model.Finding{
			Code: model.OrphanedCRD, Severity: model.Info, Object: others[0].Ref, Related: refs(others),
			Message: fmt.Sprintf("%s is gone, and left %s.", title, prose.Some(refs(others), examples)),
		})
	}
	return findings
}
