package ops

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/cluster"
	"github.com/meshctl/meshctl/internal/deploy"
	"github.com/meshctl/meshctl/internal/helm"
	"github.com/meshctl/meshctl/internal/input"
	"github.com/meshctl/meshctl/internal/jobs"
	"github.com/meshctl/meshctl/internal/jobs/canary"
	"github.com/meshctl/meshctl/internal/observe"
	"github.com/meshctl/meshctl/internal/rules/history"
	"github.com/meshctl/meshctl/internal/run"
	"github.com/meshctl/meshctl/internal/store"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

// past is a mesh's releases, with every revision that they have kept.
type past struct {
	mesh      *cleanup.Mesh
	releases  []*helm.Deployment
	revisions map[string][]helm.Revision
	states    []history.State
	// retired is the control plane that plane has replaced by canary, if one has.
	plane   *cleanup.Part
	retired *observe.Retired
}

func readPast(ctx context.Context, o *observe.Observer, v observe.View, name string) (*past, error) {
	m, releases, err := recordedMesh(o, v, name)
	if err != nil {
		return nil, err
	}
	p := &past{mesh: m, releases: releases, revisions: map[string][]helm.Revision{}}
	kept, planes := make([][]history.Revision, len(releases)), []string{}
	for i, release := range releases {
		if p.revisions[release.Path()], err = helm.ReadRevisions(ctx, o.Client, release.Existing); err != nil {
			return nil, err
		}
		for _, revision := range p.revisions[release.Path()] {
			kept[i] = append(kept[i], revision.Revision)
		}
		if release.Component.Role == model.RoleControlPlane {
			planes = append(planes, release.Path())
		}
	}
	for _, plane := range m.ControlPlanes() {
		if p.retired == nil && err == nil && plane.Release != nil {
			p.plane = plane
			p.retired, err = o.Predecessor(ctx, v.Inv, plane)
		}
	}
	if p.states = history.States(kept, planes); p.retired != nil && len(m.ControlPlanes()) == 1 {
		p.states = history.WithRetired(kept, planes, p.retired.Revision, p.retired.By)
	}
	return p, err
}

// History returns a mesh's past states, oldest first. It only reads.
func History(ctx context.Context, e *run.Engine, mesh string) (states []history.State, result *run.Result, err error) {
	result = &run.Result{}
	if err := knownMesh(e, mesh); err != nil {
		return nil, result, err
	}
	err = e.Inspect(ctx, observe.Look{Types: cluster.DetailedTypes, Manifests: true}, func(v observe.View) error {
		p, err := readPast(ctx, e.Observer, v, mesh)
		if err == nil {
			states, result.Title, result.Status = p.states, "History of "+p.mesh.Profile.Name, run.Succeeded
			var unread error
			if result.Runs, unread = e.Client.Runs(ctx, e.LockNamespace, p.mesh.Profile.Name); unread != nil {
				result.AddNotes("The runs of meshctl are unknown: " + unread.Error())
			}
		}
		return err
	})
	return states, result, run.InterruptionOr(ctx, err)
}

// Rollback returns every release of a mesh to one of its past states.
type Rollback struct {
	Mesh string `json:"mesh,omitempty"`
	// To is the state's number, or 0 for the one before. State is its ID, which holds while the numbers move.
	To      int    `json:"to,omitempty"`
	State   string `json:"state,omitempty"`
	Restart bool   `json:"restart,omitempty"`
	// Pacing is for a rollback that goes by canary.
	run.Pacing
}

var _ = register(func() run.Operation { return &Rollback{} })

// Command implements run.Operation.
func (*Rollback) Command() string { return "rollback" }

// Kind implements run.Operation.
func (*Rollback) Kind() string { return "rollback" }

func (r *Rollback) pin(mesh string) { r.Mesh = cmp.Or(r.Mesh, mesh) }

// Prepare implements run.Operation.
func (r *Rollback) Prepare(_ context.Context, e *run.Engine) error { return knownMesh(e, r.Mesh) }

// Look implements run.Operation.
func (*Rollback) Look() observe.Look { return observe.Look{Manifests: true, Facts: true} }

// Next implements run.Operation.
func (r *Rollback) Next(ctx context.Context, now *run.Situation) (*run.Stage, error) {
	byCanary := &Canary{Pacing: r.Pacing}
	if m, err := now.FindMesh(now.View, r.Mesh); err == nil && m != nil && now.Earlier[canarySubject(m)] != nil {
		return byCanary.pursue(ctx, now, withoutUninstalled(m), canary.Job{})
	}
	p, err := readPast(ctx, now.Observer, now.View, r.Mesh)
	if err != nil {
		return nil, err
	}
	if blocked := now.InProgress(p.mesh.Profile.Name, nil); blocked != nil {
		return blocked, nil
	}
	if p.retired != nil && canary.Plane(p.mesh, p.retired.Name) != nil {
		return now.Refuse("Roll "+p.mesh.Profile.Name+" back", canary.Unrecorded(p.mesh, p.retired.Name)), nil
	} else if r.Abort {
		return now.Stage(&plan.Plan{
			Title: "Take back a rollback", Notes: []string{"No rollback by canary is under way."},
		}), nil
	}
	target, err := r.choose(p.states, now.Earlier[p.mesh.Profile.Name])
	if err != nil {
		return nil, input.Badf("%w; see: meshctl history %s", err, p.mesh.Profile.Name)
	}
	if p.retired != nil && len(p.mesh.ControlPlanes()) == 1 && target.Releases[p.plane.Release.Path()].Number == 0 {
		return byCanary.pursue(ctx, now, withoutUninstalled(p.mesh), canary.BackTo(target, p.plane.Revision,
			p.retired.Name))
	}
	if refusal := plan.Refuse(now.Inv, p.mesh, plan.DeployRequest{Upgrade: true}, now.Setting); refusal != nil {
		return now.Stage(refusal), nil
	}
	// A budget that a harmful upgrade has closed must not keep that upgrade in place.
	now.Setting.Waves.Returning = true
	stage, err := p.returnTo(ctx, now, target, r.Restart)
	if err != nil {
		return nil, err
	}
	stage.Plan.Title += fmt.Sprintf(" (state %d)", target.Number)
	stage.Digest, stage.ChartsDigest = target.ID, strconv.Itoa(r.To)
	// An upgrade that has been taken back is not to be finished.
	stage.Ends = slices.DeleteFunc(slices.Clone(now.Jobs), func(job *store.Record) bool {
		return job.Subject != p.mesh.Profile.Name || job.Command != "upgrade" && job.Command != "apply"
	})
	if len(stage.Plan.Steps) == 0 {
		stage.Plan.Notes = append(stage.Plan.Notes,
			fmt.Sprintf("The mesh is as in state %d already. To go to another, name it with --to.", target.Number))
	}
	return stage, nil
}

// returnTo plans the way of every release to its revision in a state.
func (p *past) returnTo(
	ctx context.Context, now *run.Situation, target history.State, restart bool,
) (*run.Stage, error) {
	want := deploy.Wanted{Mesh: p.mesh, DeployRequest: plan.DeployRequest{Upgrade: true, Restart: restart}}
	var returning []*helm.Deployment
	var notes []string
	for _, release := range slices.Backward(p.releases) {
		revisions, number := p.revisions[release.Path()], target.Releases[release.Path()].Number
		at := slices.IndexFunc(revisions, func(revision helm.Revision) bool { return revision.Number == number })
		if at < 0 {
			notes = append(notes,
				fmt.Sprintf("Release %s came later, and stays as it is. To remove it: meshctl uninstall --release "+
					"%[1]s", release.Path()))
			continue
		}
		if err := release.Return(revisions[at], target.ID); err != nil {
			return nil, fmt.Errorf("release %s: %w", release.Path(), err)
		}
		returning = append(returning, release)
	}
	if restart {
		now.GatherEvidence(ctx, now.Inv, p.mesh, nil, "")
	}
	releases, placement, err := deploy.Again(ctx, now.Observer, now.Inv, p.mesh, returning)
	if err != nil {
		return nil, err
	}
	want.Placement, releases.Notes = placement, notes
	return planReleases(ctx, now, want, releases, nil), nil
}

// returnToRevisions plans the way back to the state in which the releases had some revisions, with restarts.
func returnToRevisions(
	ctx context.Context, now *run.Situation, m *cleanup.Mesh, revisions map[string]int,
) (*run.Stage, error) {
	p, err := readPast(ctx, now.Observer, now.View, m.Profile.Name)
	if err != nil {
		return nil, err
	}
	target := history.State{Releases: map[string]history.Revision{}}
	for path, number := range revisions {
		at := slices.IndexFunc(p.revisions[path], func(r helm.Revision) bool { return r.Number == number })
		if at < 0 && p.revisions[path] != nil {
			return nil, jobs.Obstacle{Finding: jobs.Blocker(model.MissingPrerequisite, model.Ref{},
				fmt.Sprintf("Helm no longer has revision %d of release %s, to go back to.", number, path),
				"Finish the job, and then upgrade with --allow version-skip.")}
		} else if at >= 0 {
			target.Releases[path] = p.revisions[path][at].Revision
		}
	}
	for _, state := range p.states {
		if maps.EqualFunc(state.Releases, target.Releases,
			func(a, b history.Revision) bool { return a.Number == b.Number }) {
			target.ID = state.ID
		}
	}
	return p.returnTo(ctx, now, target, true)
}

// choose settles on a state once. An interrupted run of the same command has done so already.
func (r *Rollback) choose(states []history.State, earlier *store.Record) (history.State, error) {
	if earlier != nil && earlier.ChartsDigest == strconv.Itoa(r.To) &&
		slices.ContainsFunc(states, func(s history.State) bool { return s.ID == earlier.Digest }) {
		r.State = cmp.Or(r.State, earlier.Digest)
	}
	if r.State == "" {
		target, err := history.Choose(states, r.To)
		r.State = target.ID
		return target, err
	}
	at := slices.IndexFunc(states, func(s history.State) bool { return s.ID == r.State })
	if at < 0 {
		return history.State{}, errors.New("the records of the state that was planned for are gone")
	}
	return states[at], nil
}
