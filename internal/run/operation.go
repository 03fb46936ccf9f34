// Package run is the one engine behind every command that changes a cluster. It reviews a plan, takes the lock,
// keeps the backup and the run record, and runs the steps. It knows no operation by name.
package run

import (
	"context"
	"slices"
	"time"

	"github.com/meshctl/meshctl/internal/jobs"
	"github.com/meshctl/meshctl/internal/observe"
	"github.com/meshctl/meshctl/internal/steps"
	"github.com/meshctl/meshctl/internal/store"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

// Operation is a request to change a cluster, as a series of stages. Its JSON form goes into a saved plan.
type Operation interface {
	// Command is what reports and run records call it, and Kind what a saved plan does.
	Command() string
	Kind() string
	// Prepare checks the request and reads its files, before the cluster is asked anything.
	Prepare(context.Context, *Engine) error
	// Look says what each stage is planned from.
	Look() observe.Look
	// Next tells from the cluster and the run records which stage is next, and plans it. It only reads.
	Next(context.Context, *Situation) (*Stage, error)
}

// Stage is a plan, with what carrying it out takes and what follows it.
type Stage struct {
	// Forgets names a mesh whose history goes once the stage has succeeded.
	Forgets string
	steps.Work
	// Name tells the stages of an operation apart. Most operations have one, and leave this empty.
	Name string
	// Phase tells apart the plans that one stage is carried out by.
	Phase string
	// Progress lists all of the operation's stages for the report, with this one still pending.
	Progress []Progress
	// Staged goes into the run record.
	Staged *store.Staged
	// WayBack is the command to name if the stage fails, and does not roll back by itself.
	WayBack []string
	// Aborting is set on the way back of a staged job.
	Aborting bool
	// Mesh names the one that the stage is on, where its subject does not.
	Mesh string
	// Pause ends the run here, and keeps its record. The plan is empty.
	Pause bool
	// Later outlines the stages that follow, and the rest of this one.
	Later []store.Outline
	// Awaited is set if there is nothing to do but wait. The engine looks again until it is not.
	Awaited []string
	// Position is where a staged job stands. Final is set if this plan gives up its way back.
	Position *jobs.Position
	Final    bool
	// Once names a job that the same command would do again, so that its end must be told from its absence.
	Once string

	// Resumes is the record that an interrupted attempt or an earlier stage has left, or nil.
	Resumes *store.Record
	// DisownsKey is set if an anchor that the job generated is no longer in use, so that nobody should keep its key.
	DisownsKey bool
	// Ends are the records of other jobs that are over once this one is.
	Ends []*store.Record
	// Digest and ChartsDigest go into the run record.
	Digest, ChartsDigest string
	// AnchorKey is the PEM text of a generated trust anchor's key. It is saved before the first step.
	AnchorKey string
	// Followed are objects that may go without a step of their own, so only a watch keeps their backup current.
	Followed []model.Target
	// Unfinished, if set, lets a failure hold back only the steps that need it. It reports those that did not
	// succeed, and may sum them up.
	Unfinished func(steps.Report, []Failure) (summary string)

	// outlived are the records of this command that began on an installation which has since been replaced.
	outlived []*store.Record
}

// Progress is how far one stage has got.
type Progress struct {
	Name    string
	State   plan.State
	Summary string
	Impact  model.Impact
}

// writes reports whether the stage, or one after it, can change the cluster.
func (s *Stage) writes() bool { return s.Plan.Writes() || len(s.Later) > 0 }

func (s *Stage) waits() bool { return len(s.Awaited) > 0 && !s.Plan.Blocked() }

func (s *Stage) has(when plan.Trigger) bool {
	return slices.ContainsFunc(s.Plan.Steps, func(step plan.Step) bool { return step.When == when })
}

// Situation is what an operation decides from.
type Situation struct {
	*observe.Observer
	observe.View
	steps.Settings
	Setting     plan.Setting
	ClusterName string
	Safekeeping store.Safekeeping
	// Jobs are the records of all unfinished runs, and Earlier those of this command, by subject.
	Jobs    []*store.Record
	Earlier map[string]*store.Record
	// Locating is set if all that is asked is where a staged job stands.
	Locating bool

	backups store.Backups
}

// EndedUnreported reports whether a job has ended within a day, in a run that was stopped before it could say so.
func (now *Situation) EndedUnreported(ctx context.Context, job string) bool {
	recent := func(ended time.Time) bool { return now.Inv.Time.Sub(ended) < 24*time.Hour }
	return recent(now.Client.EndedAt(ctx, now.Setting.LockNamespace, job)) ||
		recent(now.backups.EndingOf(now.Inv.ClusterID(), job).Time(ctx))
}

// Stage wraps a plan that was made from this situation.
func (now *Situation) Stage(p *plan.Plan) *Stage {
	return &Stage{Work: steps.Work{Plan: p, Before: now.View}, Resumes: now.Earlier[p.Subject]}
}

// InProgress returns a stage that only blocks, if a staged job other than own is unfinished on a mesh or, for "", on
// any.
func (now *Situation) InProgress(mesh string, own *store.Record) *Stage {
	for _, job := range now.Jobs {
		if job.Staged != nil && job != own && slices.Contains([]string{"", job.Staged.Mesh, job.Staged.Other}, mesh) &&
			!job.Outlived(now.Inv, now.Profiles) {
			return now.Refuse("Make a change to "+job.Staged.Mesh,
				job.InProgress(now.Setting.LockNamespace, model.Blocker))
		}
	}
	return nil
}

// Refuse returns a stage that only has blockers.
func (now *Situation) Refuse(title string, blockers ...model.Finding) *Stage {
	return &Stage{Work: steps.Work{Plan: &plan.Plan{Title: title, Findings: blockers}, Before: now.View}}
}

// dryRunTime bounds all of a plan's dry runs together, so that a webhook which hangs does not hold up the plan.
const dryRunTime = 30 * time.Second

// Admitted puts a plan's writes to admission, and reports whether all passed. If not, the snapshot has the answers,
// and the plan is to be made again.
func (now *Situation) Admitted(ctx context.Context, p *plan.Plan, try observe.DryRunner) bool {
	ctx, cancel := context.WithTimeout(ctx, min(dryRunTime, max(now.Timeout, 5*time.Second)))
	defer cancel()
	return !observe.DryRunAll(ctx, now.Inv, p.DryRuns, try)
}

// Plan makes a stage with a planner that cannot fail, and with the answers to its dry runs.
func (now *Situation) Plan(ctx context.Context, try observe.DryRunner, planner func() *plan.Plan) *Stage {
	p := planner()
	if !now.Admitted(ctx, p, try) {
		p = planner()
	}
	return now.Stage(p)
}
