package checks

import (
	"fmt"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/model"
)

// GitOps blocks a change that Argo CD or Flux would undo.
func GitOps(managers []cleanup.Manager) model.Findings {
	var findings model.Findings
	for _, m := range managers {
		f := model.Finding{Code: model.GitOpsManaged, Severity: model.Warning, Object: m.Ref}
		suspend := advice("Suspend it first:", m.Suspend...)
		if m.Generator.Name != "" {
			suspend = advice("Turn off automated sync in the template of "+m.Generator.String()+
				", which would undo a change to the Application:", kubectl("edit", m.Generator)...)
		}
		switch {
		case m.Active:
			when := ""
			if m.WaitsForCommit {
				when = " at the next commit"
			} else if m.Tool == "Argo CD" && !m.Unseen {
				when = " at once"
			}
			f.Severity = model.Blocker
			f = advised(f, suspend)
			f.Message = fmt.Sprintf("%s %s manages these objects and would put them back%s.", m.Tool, m.Ref, when)
			f = offer(f, model.Allow(model.GitOpsManaged, "go on regardless"))
		case m.Unseen:
			f = advised(f, suspend)
			f.Message = fmt.Sprintf("These objects carry the marks of %s %s, which is not in this cluster. "+
				"If it runs elsewhere, it will put them back.", m.Tool, m.Ref)
		default:
			f = f.Advised("Change its source before it syncs again.")
			f.Message = fmt.Sprintf("%s %s manages these objects. It is not syncing now; "+
				"its next sync will put them back.", m.Tool, m.Ref)
		}
		findings = append(findings, f)
	}
	return findings
}
