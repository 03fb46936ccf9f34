package ops

import (
	"context"
	"fmt"
	"slices"

	"github.com/meshctl/meshctl/internal/deploy"
	"github.com/meshctl/meshctl/internal/helm"
	"github.com/meshctl/meshctl/internal/input"
	"github.com/meshctl/meshctl/internal/jobs/canary"
	"github.com/meshctl/meshctl/internal/run"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

// back undoes the stages in reverse order, from Helm's records alone. The CRDs stay at their new version.
func (v *moving) back(ctx context.Context) (*run.Stage, error) {
	const undoMove, undoInstall = "undo-" + canary.Move, "undo-" + canary.Install
	if v.next == nil {
		return v.over(v.now, "The new revision had not been installed. The CRDs stay as they are."), nil
	} else if v.old == nil {
		return nil, input.Badf("there is no way back: revision %s is gone", v.job.From)
	}
	v.job.Back, v.staged.Resume = true, append(v.staged.Resume, "--abort")
	v.title = fmt.Sprintf("Take back the canary of %s, from revision %s to %s", v.mesh.Profile.Name, v.job.To,
		v.job.From)
	v.progress = []run.Progress{
		{Name: undoMove, Summary: "move everything back to revision " + v.job.From, Restarts: v.restartCount()},
		{Name: undoInstall, Summary: "remove revision " + v.job.To + ", and keep the CRDs"},
	}
	v.outline.Affected = v.leftBy(v.job.To)
	returning := func(roles ...model.ComponentRole) func(context.Context, string) (*run.Stage, error) {
		return func(ctx context.Context, stage string) (*run.Stage, error) { return v.giveBack(ctx, stage, roles) }
	}
	return v.first(ctx,
		step{undoMove, "tags", returning(model.RoleCNI, model.RoleNodeProxy)}, step{undoMove, "labels", v.relabel},
		step{undoMove, "gateways", returning(model.RoleGateway)}, step{undoMove, restartPhase, v.restart},
		step{
			undoInstall, lastPhase, func(ctx context.Context, _ string) (*run.Stage, error) {
				return v.remove(ctx, v.job.To)
			},
		},
	)
}

// giveBack returns the old control plane, and the releases with some roles, to their revisions from before the canary.
func (v *moving) giveBack(ctx context.Context, stage string, roles []model.ComponentRole) (*run.Stage, error) {
	inv, rules := v.now.Inv, v.mesh.Profile.Revisions
	installed, _ := deploy.Installed(v.now.Observer, v.now.View, v.mesh)
	var releases []*helm.Deployment
	var old *helm.Deployment
	for _, release := range slices.Backward(installed) {
		if release.Existing == v.old.Release {
			old, release.TakesFrom = release, v.next.Release
		} else if !slices.Contains(roles, release.Component.Role) {
			continue
		}
		if err := v.rewind(ctx, release); err != nil {
			return nil, fmt.Errorf("release %s: %w", release.Path(), err)
		}
		releases = append(releases, release)
	}
	edits := newPhase(v.now, v.mesh, stage, v.Pacing)
	for _, o := range canary.Tags(inv, rules, v.job.To) {
		// What the old release does not take back, its own injector serves again.
		if inv.ReleaseOf(o) == v.next.Release && old.Repeated(o.Key()) == nil &&
			o.Labels[rules.TagLabel] == rules.Default && v.job.From == rules.Default {
			edits.First = append(edits.First, plan.Step{
				Action: plan.Delete, Object: o.Ref, UID: o.UID,
				Reason: "the old control plane serves the default again",
			})
		}
	}
	rendered, placement, err := deploy.Again(ctx, v.now.Observer, inv, v.mesh, releases)
	if err != nil {
		return nil, err
	}
	return v.deploy(ctx, deploy.Wanted{Mesh: v.mesh, Placement: placement}, rendered, edits), nil
}

// rewind chooses a release's last good revision that the canary had no part in, be that meshctl's or one begun by hand.
func (v *moving) rewind(ctx context.Context, release *helm.Deployment) error {
	revisions, err := helm.ReadRevisions(ctx, v.now.Client, release.Existing)
	if err != nil {
		return err
	}
	for _, r := range slices.Backward(revisions) {
		ours := v.record != nil && r.Job == v.record.ID()
		moved := r.AppVersion == v.job.Version && v.job.Version != v.old.Deployed() ||
			r.Value(v.mesh.Profile.Revisions.Value) == v.job.To
		if !ours && !moved && !r.Failed() {
			return release.Return(r, "")
		}
	}
	// It came after the canary began, so it has nothing to return to.
	release.Repeat()
	return nil
}
