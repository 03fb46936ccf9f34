package run

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/meshctl/meshctl/internal/input"
	"github.com/meshctl/meshctl/internal/jobs"
	"github.com/meshctl/meshctl/internal/prose"
	"github.com/meshctl/meshctl/internal/store"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

// Pacing is what the requests of staged jobs share.
type Pacing struct {
	// Until names the stage after which the job pauses.
	Until       string `json:"until,omitempty"`
	Abort       bool   `json:"abort,omitempty"`
	MaxParallel int    `json:"maxParallel,omitempty"`
}

// Check sets the pacing against the stages that a job has.
func (p Pacing) Check(stages ...string) error {
	switch {
	case p.Until != "" && p.Abort:
		return input.Badf("--abort goes all the way back; leave out --until")
	case p.Until != "" && !slices.Contains(stages, p.Until):
		return input.Badf("--until: %s", prose.Unknown("stage", p.Until, stages))
	}
	return nil
}

// Pursuit turns the looks at a staged job into the engine's stages.
type Pursuit struct {
	*Situation
	Pacing
	Title, Subject string
	// Record is the job's, or nil before its first write. Staged is what the next one says.
	Record *store.Record
	Staged store.Staged
	// Outline is what the run may delete or change, in whichever stage.
	Outline store.Outline
	// Deploy plans a phase that deploys or removes releases, and returns nil if all of that is in place.
	Deploy func(ctx context.Context, phase jobs.Phase, extend func(*plan.Plan)) (*Stage, error)
}

// Pursue begins a look at the job with a subject. If another job is under way on one of the meshes, it also returns
// the stage that blocks.
func (now *Situation) Pursue(subject string, pacing Pacing, meshes ...string) (p *Pursuit, blocked *Stage) {
	p = &Pursuit{Situation: now, Pacing: pacing, Subject: subject, Record: now.Earlier[subject]}
	now.Setting.Waves.Returning = now.Setting.Waves.Returning || pacing.Abort
	for _, mesh := range meshes {
		blocked = cmp.Or(blocked, now.InProgress(mesh, p.Record))
	}
	if p.Begun() {
		p.Staged = *p.Record.Staged
	}
	return p, blocked
}

// Begun reports whether the job has a record.
func (p *Pursuit) Begun() bool { return p.Record != nil && p.Record.Staged != nil }

// RecordRef names the record, if there is one.
func (p *Pursuit) RecordRef() model.Ref { return p.Record.Ref(p.Setting.LockNamespace) }

// Describe says which mesh the job is on, in which namespace unless it has begun, and what resumes it.
func (p *Pursuit) Describe(mesh, home string, resume ...string) {
	if ns := p.Inv.Namespace(home); ns != nil && !p.Begun() {
		p.Staged.Home = ns.Target()
	}
	p.Staged.Mesh, p.Staged.Resume = mesh, append([]string{"meshctl"}, resume...)
	if p.Abort {
		p.Staged.Resume = append(p.Staged.Resume, "--abort")
	}
}

// Refusing turns an obstacle into a stage that blocks.
func (p *Pursuit) Refusing(err error) (*Stage, error) {
	if obstacle, is := errors.AsType[jobs.Obstacle](err); is {
		return p.Refuse(p.Title, obstacle.Finding), nil
	}
	return nil, err
}

// Without is the stage of a request that has no goal, and so at most a record to remove.
func (p *Pursuit) Without(notes ...string) *Stage {
	stage := p.Stage(&plan.Plan{Title: p.Title, Subject: p.Subject, Notes: notes})
	stage.Position, stage.Aborting, stage.Mesh = &jobs.Position{}, p.Abort, p.Staged.Mesh
	return stage
}

// Next returns the stage that a look calls for: one that blocks, pauses, ends the job, waits, or has a phase's plan.
func (p *Pursuit) Next(ctx context.Context, look jobs.Look) (stage *Stage, err error) {
	at := look.Position
	switch {
	case p.Locating:
		stage = p.Without()
	case at.Diverged != nil:
		stage = p.Refuse(p.Title, *at.Diverged)
	case at.Pauses(p.Until, p.Begun()):
		resume := prose.Command(slices.Concat(p.Staged.Resume, p.Safekeeping.Flags())...)
		stage = p.Without("To go on: " + resume)
		if stage.Pause = true; len(at.Notes) > 0 && !at.Reached() {
			stage.Plan.Notes = at.Notes
		}
	default:
		if stage, err = p.work(ctx, look); err != nil {
			return p.Refusing(err)
		}
	}
	stage.Position, stage.Aborting = &at, p.Abort
	for _, s := range at.Stages {
		progress := Progress{Name: s.Name, State: plan.Pending, Summary: s.Summary, Impact: s.Impact}
		if at.Passed(s.Name) {
			progress.State = plan.Done
		} else if s.Name == at.Stage {
			progress.Impact = stage.Plan.Impact.Or(s.Impact)
		}
		stage.Progress = append(stage.Progress, progress)
	}
	stage.SumImpact(p.Until)
	return stage, nil
}

// SumImpact gives a staged job's plan the impact of all the stages that the run goes through.
func (s *Stage) SumImpact(until string) {
	s.Plan.Impact = model.Impact{}
	for _, stage := range s.Progress {
		if stage.State != plan.Done && !s.Pause {
			s.Plan.Impact = s.Plan.Impact.Then(stage.Impact)
		}
		if stage.Name == until {
			return
		}
	}
}

// work plans what is due, with the guards' findings.
func (p *Pursuit) work(ctx context.Context, look jobs.Look) (stage *Stage, err error) {
	at := look.Position
	var guards model.Findings
	guards, p.Staged.Accepted = jobs.Judge(look.Guards(), p.Staged.Accepted, p.Allow)
	if at.Reached() {
		stage = p.Without(at.Notes...)
	} else if stage, err = p.firstPhase(ctx, at, look.Plan()); err != nil {
		return nil, err
	}
	planned := stage.Plan
	for _, f := range guards {
		if !slices.ContainsFunc(planned.Findings, func(known model.Finding) bool {
			return known.Message == f.Message || f.Code == model.HandEdit && known.Code == f.Code &&
				known.Object == f.Object
		}) {
			planned.Findings = append(planned.Findings, f)
		}
	}
	planned.Findings.Accept(p.Allow)
	planned.Findings.Sort()
	return stage, nil
}

// firstPhase plans the first that has anything to do. If none has, there is only what the stage lacks to wait for.
func (p *Pursuit) firstPhase(ctx context.Context, at jobs.Position, phases []jobs.Phase) (*Stage, error) {
	for _, phase := range phases {
		if len(at.Awaited) > 0 {
			break
		}
		if stage, err := p.planPhase(ctx, at.Stage, phase); err != nil {
			return nil, err
		} else if stage != nil {
			return p.fit(stage, at, phase), nil
		}
	}
	stage := p.fit(p.Stage(&plan.Plan{}), at, phases[len(phases)-1])
	if stage.Awaited = at.Awaited; len(at.Awaited) == 0 {
		stage.Awaited = []string{"the stage to hold (" + at.Why + ")"}
	}
	return stage, nil
}

// fit makes a plan a phase of the job. A fresh look follows each.
func (p *Pursuit) fit(stage *Stage, at jobs.Position, phase jobs.Phase) *Stage {
	planned, staged := stage.Plan, p.Staged
	planned.Title, planned.Subject = p.Title, p.Subject
	planned.Findings, planned.Notes = append(planned.Findings, phase.Findings...), append(planned.Notes, phase.Notes...)
	staged.Stage, staged.Phase, staged.State = at.Stage, phase.Name, phase.Goal
	stage.Name, stage.Phase, stage.Final = at.Stage, phase.Name, phase.Final
	stage.Resumes, stage.Staged = p.Record, &staged
	if !at.Irreversible && !p.Abort && !phase.Final {
		stage.WayBack = append(slices.Clone(staged.Resume), "--abort")
	}
	for _, s := range at.Stages {
		if p.Outline.Name = s.Name; !at.Passed(s.Name) {
			stage.Later = append(stage.Later, p.Outline)
		}
	}
	return stage
}
