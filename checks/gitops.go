package checks

import (
	"fmt"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/prose"
	"github.com/meshctl/meshctl/model"
)

// GitOps blocks a change that Argo CD or Flux would undo.
func GitOps(managers []cleanup.Manager) model.Findings {
	var findings model.Findings
	for _, m := range managers {
		f := model.Finding{Code: model.GitOpsManaged, Severity: model.Warning, Object: m.Ref}
		suspend := "Suspend it first: " + prose.Command(m.Suspend...)
		switch {
		case m.Active:
			f.Severity, f.Remedy = model.Blocker, suspend
			f.Message = fmt.Sprintf("%s %s manages these objects and would put them back.", m.Tool, m.Ref)
			f = offer(f, model.Allow(model.GitOpsManaged, "go on regardless"))
		case m.Unseen:
			f.Remedy = suspend
			f.Message = fmt.Sprintf("These objects carry the marks of %s %s, which is not in this cluster. If it runs elsewhere, it will put them back.", m.Tool, m.Ref)
		default:
			f.Remedy = "Change its source before it syncs again."
			f.Message = fmt.Sprintf("%s %s manages these objects. It is not syncing now; its next sync will put them back.", m.Tool, m.Ref)
		}
		findings = append(findings, f)
	}
	return findings
}

// Operated blocks the removal of a control plane that an operator runs, and would put back.
func Operated(inv *cleanup.Inventory, r *cleanup.Removal) model.Findings {
	var findings model.Findings
	for _, p := range r.Parts {
		for _, o := range p.Objects {
			if p.Role() != model.RoleControlPlane || o.Workload == nil || len(o.Owners) == 0 {
				continue
			}
			if owner := inv.ByUID(o.Owners[0].UID); owner != nil && !r.Goes(owner) {
				findings = append(findings, offer(model.Finding{
					Code: model.GitOpsManaged, Severity: model.Blocker, Object: owner.Ref, Remedy: "Remove the mesh through its operator.",
					Message: fmt.Sprintf("%s owns %s, so an operator or the platform runs this control plane.", owner.Ref, o.Ref),
				}, model.Allow(model.GitOpsManaged, "go on regardless")))
			}
		}
	}
	return findings
}
