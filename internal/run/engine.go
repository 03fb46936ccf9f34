package run

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/meshctl/meshctl/internal/cluster"
	"github.com/meshctl/meshctl/internal/helm"
	"github.com/meshctl/meshctl/internal/input"
	"github.com/meshctl/meshctl/internal/jobs"
	"github.com/meshctl/meshctl/internal/mesh"
	"github.com/meshctl/meshctl/internal/observe"
	"github.com/meshctl/meshctl/internal/steps"
	"github.com/meshctl/meshctl/internal/store"
	"github.com/meshctl/meshctl/plan"
)

// Options apply to every operation of an Engine.
type Options struct {
	steps.Settings
	ClusterName, LockNamespace string
	// ProfileSources are the user's profiles, which a saved plan carries.
	ProfileSources []mesh.Source
	Safekeeping    store.Safekeeping
	// PlanOnly stops at the plan, having only read. PlanFile then says where to save it.
	PlanOnly bool
	PlanFile string
	// Confirm sees a plan that is not blocked, and says whether to carry it out.
	Confirm func(*Result) bool
	// OnEvent hears of each change of a step's state, and of what a running step waits for. Calls never overlap.
	OnEvent func(Event)
	Waves   plan.Waves
	Gates   Gates
	// Reverse returns the operation that takes back the job of a record, or nil.
	Reverse func(*store.Record) Operation
	// InFleet leaves it to the caller to take a staged job back, since other clusters may have to keep in step.
	InFleet bool
	// Reason goes into the history of runs.
	Reason string
	// Hold, if set, pauses a job ahead of a stage that other clusters are not ready for.
	Hold func(*Stage) bool
}

// Event is a change in a step's state, or in what a running step waits for.
type Event struct {
	Step    plan.Step
	Pending []string
	Tally
}

// Tally says how far a plan has got.
type Tally struct {
	// Workloads counts those that it restarts, in so many Waves.
	Workloads, WorkloadsDone, Waves int
	// Left counts the steps of the event's component that have yet to end, outside the waves.
	Left int
}

// Engine carries out operations on one cluster.
type Engine struct {
	*observe.Observer
	Options
	Plans, Records store.Store
	Backups        store.Backups
	runID          string
}

// New returns an engine that keeps run records in the cluster, and plans and backups where their names say.
func New(observer *observe.Observer, options Options, keys store.Keys) *Engine {
	buckets := store.NewBuckets()
	backups := store.Anywhere{Files: store.Files{MakeFolders: true}, Buckets: buckets}
	return &Engine{
		Observer: observer, Options: options,
		Plans:   store.Encrypted{Store: store.Anywhere{Buckets: buckets}, Keys: keys},
		Records: store.ConfigMaps{Client: observer.Client, Namespace: options.LockNamespace},
		Backups: store.Backups{Encrypted: store.Encrypted{Store: backups, Keys: keys}, Dir: options.Safekeeping.Dir},
	}
}

// On returns a copy of the engine for another cluster.
func (e *Engine) On(client *cluster.Client, name string) *Engine {
	other := *e
	other.Observer, other.ClusterName = &observe.Observer{Client: client, Profiles: e.Profiles}, name
	other.Records = store.ConfigMaps{Client: client, Namespace: e.LockNamespace}
	return &other
}

// AsSaved returns a copy of the engine with the profiles, the consents and the place for backups that a plan was made
// with. A place or a recipient that is given now outranks the plan's.
func (e *Engine) AsSaved(saved *store.Plan) (*Engine, error) {
	profiles, err := mesh.Profiles(saved.Profiles)
	other := *e
	other.Observer = &observe.Observer{Client: e.Client, Profiles: profiles}
	other.ProfileSources, other.Allow, other.Waves = saved.Profiles, saved.Allow, saved.Waves
	other.Reason = cmp.Or(e.Reason, saved.Reason)
	other.Safekeeping = e.Safekeeping.Or(saved.Safekeeping)
	keys, keysErr := e.Backups.Keys.To(other.Safekeeping.EncryptTo)
	other.Backups.Dir, other.Backups.Keys = other.Safekeeping.Dir, keys
	return &other, cmp.Or(err, keysErr, store.CheckPlace(other.Safekeeping.Dir), other.Safekeeping.Check(e.PlanFile))
}

var errInterrupted = errors.New("interrupted; the same command finishes the job")

// InterruptionOr keeps an interrupt from reading as the failure of whichever request was under way.
func InterruptionOr(ctx context.Context, err error) error {
	if errors.Is(context.Cause(ctx), context.Canceled) {
		return errInterrupted
	}
	return err
}

// Run is the one way through every changing command. reviewed is set when a saved plan is applied.
// It returns a result also with an error. A refusal is no error: the result's status says so.
func (e *Engine) Run(ctx context.Context, op Operation, reviewed *store.Plan) (*Result, error) {
	result, err := e.run(ctx, op, reviewed)
	return result, e.afterFailure(ctx, result, err)
}

func (e *Engine) run(ctx context.Context, op Operation, reviewed *store.Plan) (*Result, error) {
	result := &Result{}
	if err := op.Prepare(ctx, e); err != nil {
		return result, err
	}
	const rounds = 10
	changed := false
	for range rounds {
		earlierSteps, earlierFindings := result.Steps, result.Findings
		result.Steps = nil
		stage, err := e.review(ctx, op, reviewed, result)
		if changed {
			result.Steps = append(earlierSteps, result.Steps...)
			result.AddFindings(earlierFindings...)
			err = input.AfterWrites(err)
		}
		switch {
		case err != nil:
			return result, InterruptionOr(ctx, err)
		case stage == nil && changed:
			result.Findings = plan.AsErrors(result.Findings)
			return result, errors.New("the run uncovered another cause, which needs your decision")
		case stage == nil:
			return result, nil
		}
		j := &job{Engine: e, op: op, result: result, paused: stage.Pause, begun: map[string]int{}}
		if j.holds(stage) {
			result.Steps, result.Stopped = earlierSteps, stage.Resumes
		}
		if !j.paused {
			err = input.AfterWrites(j.carryOut(ctx, stage))
		}
		locked, wasLocked := errors.AsType[*cluster.LockedError](err)
		switch {
		case wasLocked && !changed:
			result.Status = Blocked
			result.AddFindings(lockedFinding(locked))
			return result, nil
		case err == nil && j.paused:
			if result.Status = Paused; len(e.Gates.Commands) > 0 && !result.Held {
				result.AddNotes("The job has a gate. Go on with the same --gate, or with --no-gate.")
			}
			return result, nil
		case err == nil:
			result.Status = Succeeded
			result.mark("", plan.Done)
			if stage.Once != "" {
				e.Backups.EndingOf(stage.Before.Inv.ClusterID(), stage.Once).Drop(ctx)
			}
			return result, nil
		case !errors.Is(err, steps.ErrReplan):
			return result, err
		}
		changed = changed || stage.writes()
	}
	return result, fmt.Errorf("new causes still appear after %d rounds", rounds)
}

// Jobs returns the records of the runs that are under way or were interrupted.
func (e *Engine) Jobs(ctx context.Context) ([]*store.Record, error) {
	return store.ReadRecords(ctx, e.Records, "ConfigMap "+e.LockNamespace+"/")
}

// decide looks at the cluster, and asks the operation for its next stage. It only reads.
func (e *Engine) decide(ctx context.Context, op Operation) (stage *Stage, err error) {
	records, err := e.Jobs(ctx)
	if err != nil {
		return nil, err
	}
	err = e.Inspect(ctx, op.Look(), func(v observe.View) error {
		now, outlived := e.situation(op.Command(), v, records)
		if stage, err = op.Next(ctx, now); err != nil {
			return err
		}
		stage.outlived = outlived
		stage.Plan.Findings = append(stage.Plan.Findings, e.Waves.Unmatched(v.Inv)...)
		stage.Plan.Findings = append(stage.Plan.Findings, e.inPod(stage)...)
		for _, record := range outlived {
			stage.Plan.Findings = append(stage.Plan.Findings, record.StaleFinding())
		}
		return nil
	})
	return stage, err
}

// Locate says where the staged job of an operation stands. It only reads.
func (e *Engine) Locate(ctx context.Context, op Operation, records []*store.Record) (p jobs.Position, err error) {
	if err := op.Prepare(ctx, e); err != nil {
		return p, err
	}
	err = e.Inspect(ctx, op.Look(), func(v observe.View) error {
		now, _ := e.situation(op.Command(), v, records)
		now.Locating = true
		stage, err := op.Next(ctx, now)
		if err == nil && stage.Position != nil {
			p = *stage.Position
		} else if err == nil && len(stage.Plan.Findings) > 0 {
			p.Diverged = &stage.Plan.Findings[0]
		}
		return err
	})
	return p, err
}

// Situation is what a command that only reads can plan from.
func (e *Engine) Situation(command string, v observe.View, records []*store.Record) *Situation {
	now, _ := e.situation(command, v, records)
	return now
}

// situation sets aside the records that began on another installation, so that no run resumes them.
func (e *Engine) situation(command string, v observe.View, records []*store.Record) (*Situation, []*store.Record) {
	now := &Situation{
		Observer: e.Observer, View: v, Settings: e.Settings, ClusterName: e.ClusterName, Safekeeping: e.Safekeeping,
		Jobs: records, Earlier: map[string]*store.Record{}, backups: e.Backups,
		Setting: plan.Setting{
			Profiles: e.Profiles, LockNamespace: e.LockNamespace, Allow: e.Allow,
			RecordKind: helm.RecordKind(e.HelmDriver), Ledgers: map[string]plan.Ledger{}, Waves: e.Waves,
		},
	}
	var outlived []*store.Record
	for _, record := range records {
		switch {
		case record.Command != command:
		case record.Outlived(v.Inv, e.Profiles):
			outlived = append(outlived, record)
		default:
			now.Earlier[record.Subject] = record
			now.Setting.Ledgers[record.Subject] = record.Ledger
		}
	}
	return now, outlived
}
