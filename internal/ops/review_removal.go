package ops

import (
	"context"
	"slices"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/deploy"
	"github.com/meshctl/meshctl/internal/gitops"
	"github.com/meshctl/meshctl/internal/rules/controllers"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

// deployedNow returns the releases of the cluster's own objects, of the controllers that the review is about.
func (v *reviewing) deployedNow(ctx context.Context) ([]*gitops.Release, error) {
	types := []model.Type{model.TypeHelmRelease, model.TypeApplication}
	for _, t := range types {
		if gap, unread := v.Inv.Unread(t, ""); unread && (v.Prune || len(v.asked) > 0) {
			v.result.AddFindings(model.Finding{
				Code:     model.IncompleteScan,
				Severity: map[bool]model.Severity{true: model.Blocker, false: model.Warning}[v.Prune],
				Message:  "Removals are unknown, since no " + t.Kind() + " could be read: " + gap.Cause + ".",
			})
		}
	}
	return deployedBy(v.Resolver(ctx, v.Inv, &gitops.Input{}, ""), v.Inv, types...)
}

// departing returns the parts whose objects would deploy another release instead or, if the input is complete, are
// gone from it.
func (v *reviewing) departing(m *cleanup.Mesh, live []*gitops.Release) (parts []*cleanup.Part) {
	for _, r := range live {
		part := deploy.PartOf(m, r, componentOf(v.Inv, m, r, live))
		stays := slices.ContainsFunc(v.asked, func(next *gitops.Release) bool {
			return next.SharesObject(r) && (next.Path() == r.Path() || len(next.Unresolved) > 0)
		})
		replaced := slices.ContainsFunc(v.asked, r.SharesObject)
		if part == nil || stays || !replaced && !v.Prune || slices.Contains(parts, part) {
			continue
		}
		if why := controllers.Orphans(r.Declaration, v.Inv.Get(r.Object.Key()), replaced); why != "" {
			v.result.AddNotes("Release " + r.Path() + " would stay, with nothing to manage it: " + why + ".")
		} else {
			if !replaced && slices.ContainsFunc(v.asked,
				func(next *gitops.Release) bool { return next.Path() == r.Path() }) {
				v.result.AddNotes(r.Object.String() +
					" goes, and takes its release along, although another object has that.")
			}
			parts, v.syncPrunes = append(parts, part), v.syncPrunes || replaced && r.Controller == controllers.ArgoCD
		}
	}
	return parts
}

func recorded(parts []*cleanup.Part) []*cleanup.Part {
	return slices.DeleteFunc(slices.Clone(parts), func(part *cleanup.Part) bool { return part.Release == nil })
}

// removalOf gives an uninstall the choices that amount to what a controller does.
func (v *reviewing) removalOf(parts []*cleanup.Part) (req plan.UninstallRequest) {
	req.Choices = cleanup.Choices{
		Foreign: cleanup.Keep, CRDs: cleanup.Keep, Workloads: cleanup.Block,
		KeepNamespace: true,
	}
	if v.syncPrunes || controllers.DeletesCRDs(parts) {
		req.Choices.CRDs = cleanup.Block
	}
	return req
}

// judgeRemoval judges as an uninstall the departure of some parts, while no release of their mesh changes.
func (v *reviewing) judgeRemoval(m *cleanup.Mesh, departing []*cleanup.Part) (err error) {
	if len(departing) == 0 {
		return nil
	}
	p, req := &plan.Plan{Title: "Remove part of " + m.Profile.Name, Subject: m.Profile.Name}, v.removalOf(departing)
	if !slices.ContainsFunc(m.ControlPlanes(),
		func(plane *cleanup.Part) bool { return !slices.Contains(departing, plane) }) {
		req.Mesh = m.Profile.Name
		p, err = plan.Uninstall(v.Inv, req, v.Setting)
	} else {
		err = plan.Prune(v.Inv, p, &plan.Placement{}, recorded(departing), req, v.Setting)
		want := deploy.Wanted{Mesh: m, Placement: &plan.Placement{Departing: departing}}
		p.Findings = append(p.Findings, (&deploy.Releases{Observer: v.Observer}).Foresee(v.Inv, want, p.Deploys)...)
	}
	if err == nil {
		p.Impact = model.Impact{}
		v.add(p, nil, departing)
	}
	return err
}
