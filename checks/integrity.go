package checks

import (
	"fmt"
	"slices"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/prose"
	"github.com/meshctl/meshctl/model"
)

// Integrity reports the parts of an installed mesh that are missing, stopped, or halfway through a Helm operation.
func Integrity(inv *cleanup.Inventory, m *cleanup.Mesh) model.Findings {
	var findings model.Findings
	for _, p := range m.Parts {
		if r := p.Release; r != nil && r.Pending() {
			findings = append(findings, model.Finding{
				Code: model.PendingRelease, Severity: model.Warning, Object: releaseRef(r),
				Message: fmt.Sprintf("Release %s has been %s for %s.",
					r.Path(), r.Status, prose.Age(inv.Time.Sub(r.Updated))),
			}.Advised("If nobody is at work on it, repeat the command that was interrupted."))
		}
		findings = slices.Concat(findings, missingObjects(inv, m, p), stoppedWorkloads(inv, p))
	}
	return findings
}

// severityIn is an error in the control plane, without which no pod gets a working proxy, and a warning elsewhere.
func severityIn(p *cleanup.Part, vital bool) model.Severity {
	if vital && p.Role() == model.RoleControlPlane {
		return model.Error
	}
	return model.Warning
}

func missingObjects(inv *cleanup.Inventory, m *cleanup.Mesh, p *cleanup.Part) model.Findings {
	var findings model.Findings
	expect := func(ref model.Ref, vital bool) {
		reported := slices.ContainsFunc(findings, func(f model.Finding) bool { return f.Object.Key() == ref.Key() })
		if !inv.Resources[ref.Type()].Removable || !inv.Absent(ref.Key()) || reported {
			return
		}
		findings = append(findings, model.Finding{
			Code: model.MissingObject, Severity: severityIn(p, vital), Object: ref,
			Message: fmt.Sprintf("%s, which %s needs, does not exist.", ref, p.Name),
		}.Advised("See what would put it back:",
			"meshctl", "upgrade", m.Profile.Name, "--version", m.Version(), "--plan"))
	}
	if id := m.Profile.Identity; id != nil && id.IssuerSecret != "" && p.Role() == model.RoleControlPlane &&
		p.Installed() {
		expect(model.Ref{APIVersion: "v1", Kind: "Secret", Namespace: p.Namespace, Name: id.IssuerSecret}, true)
	}
	if p.Release == nil || p.Release.Status != "deployed" {
		return findings
	}
	for _, d := range p.Release.Objects {
		// Hooks and Jobs are removed once they have run.
		hook := slices.ContainsFunc(p.Release.Hooks, func(h model.Hook) bool { return h.Key() == d.Key() })
		if t := d.Type(); !hook && t != model.TypeJob && t != model.TypePod {
			o := &model.Object{Ref: d.Ref, Labels: d.Labels}
			expect(d.Ref, p.Component.Anchors.Any(o) || m.Profile.Certificates.Any(o) || t == model.TypeService)
		}
	}
	return findings
}

// stoppedWorkloads finds the Deployments that are scaled to zero, which Kubernetes counts as ready.
func stoppedWorkloads(inv *cleanup.Inventory, p *cleanup.Part) model.Findings {
	var findings model.Findings
	for _, o := range p.Objects {
		if _, unread := inv.Unread(model.TypePod, o.Namespace); unread || o.Type() != model.TypeDeployment ||
			o.Workload.Unfinished != "" || !p.Component.Anchors.Any(o) {
			continue
		}
		if len(inv.PodsOf(o.Key())) == 0 {
			findings = append(findings, model.Finding{
				Code: model.WorkloadUnready, Severity: severityIn(p, true), Object: o.Ref,
				Message: o.String() + " has no pods.",
			}.Advised("", kubectl("scale", o.Ref, "--replicas=1")...))
		}
	}
	return findings
}
