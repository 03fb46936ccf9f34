package run

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/meshctl/meshctl/internal/cluster"
	"github.com/meshctl/meshctl/internal/deploy"
	"github.com/meshctl/meshctl/internal/helm"
	"github.com/meshctl/meshctl/internal/jobs"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

// pruning takes from a phase the edits and amendments that would change nothing.
type pruning struct {
	*Pursuit
	phase    jobs.Phase
	releases map[string]*helm.Deployment
	changes  bool
}

// planPhase returns nil if the phase has nothing to do.
func (p *Pursuit) planPhase(ctx context.Context, stageName string, phase jobs.Phase) (stage *Stage, err error) {
	r := &pruning{Pursuit: p, phase: phase, releases: map[string]*helm.Deployment{}}
	steps, err := r.prune(ctx)
	if err != nil {
		return nil, err
	}
	steps.Name, steps.MaxParallel = stageName, p.MaxParallel
	empty := len(steps.First)+len(steps.Last)+len(slices.Concat(steps.Restarts...)) == 0
	extend := func(planned *plan.Plan) {
		if !empty {
			plan.Extend(p.Inv, phase.Mesh, planned, steps, p.Setting)
		}
	}
	switch {
	case phase.Deployment != nil || phase.Removal != "":
		if stage, err = p.Deploy(ctx, phase, extend); stage == nil {
			return nil, err
		}
	case phase.Optional && !r.changes || empty && len(phase.Findings) == 0:
		return nil, nil
	default:
		if phase.Injected {
			p.GatherEvidence(ctx, p.Inv, phase.Mesh, phase.Mesh.Injectors(p.Inv), "")
		}
		stage = p.Plan(ctx, p.DryRun, func() *plan.Plan {
			planned := &plan.Plan{}
			extend(planned)
			return planned
		})
	}
	maps.Copy(r.releases, stage.Releases)
	stage.Job, stage.Releases = &r.phase, r.releases
	return stage, nil
}

func (r *pruning) prune(ctx context.Context) (steps plan.Phase, err error) {
	steps.Serving, steps.Injected = r.phase.Serving, r.phase.Injected
	if r.phase.First, steps.First, err = r.series(ctx, r.phase.First); err != nil {
		return steps, err
	}
	for _, group := range r.phase.Restarts {
		var restarts []plan.Restarting
		for _, restart := range group {
			if restart.Edited, err = r.alters(ctx, restart.Object.Ref, restart.Change); err != nil {
				return steps, err
			}
			restarts = append(restarts, restart.Restarting)
		}
		steps.Restarts = append(steps.Restarts, restarts)
	}
	r.phase.Last, steps.Last, err = r.series(ctx, r.phase.Last)
	return steps, err
}

func (r *pruning) series(ctx context.Context, all []jobs.Step) (kept []jobs.Step, planned []plan.Step, err error) {
	for _, step := range all {
		steps := []jobs.Step{step}
		if step.Amendment != nil {
			if steps, err = r.amend(ctx, step); err != nil {
				return nil, nil, err
			}
		}
		for _, step := range steps {
			due := true
			if step.Action == plan.Edit && step.UID != "" {
				if due, err = r.alters(ctx, step.Object, step.Change); err != nil {
					return nil, nil, err
				}
			}
			if due {
				kept, planned = append(kept, step), append(planned, step.Step)
				r.changes = r.changes || step.Writes() && step.Action != plan.KeepState
			}
		}
	}
	return kept, planned, nil
}

// alters reports whether a change, which may be nil, has anything to do to a live object.
func (r *pruning) alters(ctx context.Context, ref model.Ref, change jobs.Change) (bool, error) {
	if change == nil {
		return false, nil
	}
	live, err := r.Client.Get(ctx, ref)
	if err != nil {
		return false, cluster.IgnoreGone(err)
	}
	altered := live.DeepCopy()
	if err := change(altered); err != nil {
		return false, fmt.Errorf("%s: %w", ref, err)
	}
	alters := !reflect.DeepEqual(altered.Object, live.Object)
	r.changes = r.changes || alters
	return alters, nil
}

// amend returns the edits of an amendment's live objects and, if the release needs one, the step for its revision.
func (r *pruning) amend(ctx context.Context, step jobs.Step) ([]jobs.Step, error) {
	a, existing := *step.Amendment, step.Amendment.Part.Release
	if existing == nil {
		return jobs.Edit(step.Reason, a.Change, a.Live...), nil
	}
	release := r.Records.Installed(r.Client, r.Inv.Snapshot, r.phase.Mesh.Profile, deploy.TargetOf(a.Part))
	if release == nil || existing.Status != "deployed" {
		return nil, jobs.Obstacle{Finding: jobs.Blocker(model.PendingRelease,
			existing.Records[len(existing.Records)-1].Ref,
			fmt.Sprintf("Release %s is %s, so its record cannot be amended.", existing.Path(),
				cmp.Or(existing.Unreadable, existing.Status)),
			"Finish its upgrade, or roll it back, first:", "helm", "rollback", existing.Name, "-n", existing.Namespace)}
	}
	change, err := r.rewrite(ctx, release, a)
	if err != nil {
		return nil, fmt.Errorf("release %s: %w", existing.Path(), err)
	}
	deployed := slices.DeleteFunc(slices.Clone(existing.Records), func(o *model.Object) bool {
		return o.Labels["status"] != "deployed"
	})
	revision := plan.Step{
		Action: plan.AmendRelease, Object: existing.Records[0].Ref, Release: existing.Path(),
		Index: existing.Revision + 1, Targets: model.Targets(deployed),
		Reason: "a later upgrade must not undo the edits",
	}
	revision.Object.Name = helm.RecordName(existing.Name, revision.Index)
	if !release.Amended() {
		// An interrupted run may have stored the revision without superseding the one before.
		revision.Index, revision.Targets = 0, revision.Targets[:max(len(deployed)-1, 0)]
	}
	steps := jobs.Edit(step.Reason, change, a.Live...)
	if len(revision.Targets) > 0 {
		r.releases[existing.Path()], steps = release, append(steps, jobs.Step{Step: revision})
	}
	return steps, nil
}

// rewrite makes a release's next revision. It returns the change, widened to the other ConfigMaps into which the chart
// copies the same values.
func (r *pruning) rewrite(ctx context.Context, release *helm.Deployment, a jobs.Amendment) (_ jobs.Change, err error) {
	release.Repeat()
	if a.Values != nil {
		err = release.Chart.ChangeShare(release.Values, a.Values)
	}
	change := a.Change
	if slices.ContainsFunc(a.Live, func(o *model.Object) bool { return o.Type() == model.TypeConfigMap }) {
		rerender := release.Rerender(ctx)
		change = func(o *unstructured.Unstructured) error { return errors.Join(rerender(o), a.Change(o)) }
	}
	if len(a.Omit) > 0 {
		err = errors.Join(err, release.Omit(a.Omit))
	}
	if change != nil {
		err = errors.Join(err, release.Amend(change))
	}
	if a.Identity != nil {
		err = errors.Join(err, deploy.ReplaceIdentity(r.phase.Mesh.Profile.Identity, release, *a.Identity))
	}
	return change, err
}
