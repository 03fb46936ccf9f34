package run

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/meshctl/meshctl/internal/cluster"
	"github.com/meshctl/meshctl/internal/gate"
	"github.com/meshctl/meshctl/internal/store"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

// job is the stages of one operation, under one lock, with one backup and one run record.
type job struct {
	*Engine
	op     Operation
	result *Result
	lock   *cluster.Lock
	backup *store.BackupWriter
	paused bool
	// begun counts the plans of each phase.
	begun map[string]int
	// workloads watches all that the job has restarted, and restarted are those of the present stage.
	workloads *gate.Workloads
	restarted []model.Target
}

// carryOut takes the lock, and runs a stage and those after it. The first one's steps are the last of the result.
func (j *job) carryOut(ctx context.Context, first *Stage) (err error) {
	watching, stop := context.WithCancel(ctx)
	defer stop()
	j.workloads = gate.Watch(watching, j.Client)
	a := j.begin(first)
	defer func() { err = errors.Join(err, j.backup.Close()) }()
	if !first.writes() {
		if err := a.runSteps(ctx, ""); err != nil {
			a.explain(ctx, err)
			return err
		}
		if !j.hasBookkeepingLeft(ctx, first) {
			return nil
		}
		if earlier := first.Resumes; earlier != nil {
			j.result.Backup, j.result.AnchorKey = earlier.Backup, earlier.AnchorKey
		}
	}
	ctx, lost := context.WithCancelCause(ctx)
	defer lost(nil)
	if err := a.takeLock(ctx, lost); err != nil {
		return InterruptionOr(ctx, err)
	}
	defer func() {
		ctx, cancel := afterwards(ctx, 10*time.Second)
		defer cancel()
		err = errors.Join(err, j.lock.Release(ctx))
	}()
	err = store.DeleteRecords(ctx, j.Records, first.outlived...)
	if err == nil && first.writes() {
		entry := j.noteBeginning(ctx, first)
		a, err = j.runStages(ctx, a)
		j.noteEnd(ctx, entry, err)
	}
	// A first stage that was rolled back leaves nothing to resume.
	if j.result.Stopped = nil; j.paused || err != nil && (!a.undone || a.Stage != first) {
		j.result.Stopped = a.run.Record.Current()
		return err
	}
	return errors.Join(err, j.end(ctx, a))
}

// hasBookkeepingLeft reports whether an earlier run was killed with nothing but its lock or its record to remove.
func (j *job) hasBookkeepingLeft(ctx context.Context, stage *Stage) bool {
	abandoned, _ := j.Client.LockState(ctx, j.LockNamespace)
	return abandoned || stage.Resumes != nil || len(stage.outlived)+len(stage.Ends) > 0
}

// runStages returns the attempt at which the job ended, or stopped.
func (j *job) runStages(ctx context.Context, a *attempt) (_ *attempt, err error) {
	defer func() {
		stopped := func(stage Progress) bool { return stage.Name == a.Name && stage.State != plan.Done }
		if err != nil && slices.ContainsFunc(j.result.Stages, stopped) {
			j.result.mark(a.Name, plan.Failed)
		}
	}()
	for reviewed := a.Stage; ; {
		if !a.waits() {
			j.begun[a.Name+" "+a.Phase]++
		}
		if err := a.work(ctx); err != nil {
			return a, err
		}
		next, err := j.pass(ctx, a, reviewed)
		if next == nil && err == nil {
			return a, nil
		} else if err != nil {
			a.nameWayBack(ctx)
			return a, InterruptionOr(ctx, err)
		}
		if j.holds(next) {
			return a, nil
		}
		j.result.add(next)
		// A staged job is done only once a fresh look has found that it is.
		if j.paused = next.Pause; j.paused || next.Position != nil && !next.writes() {
			return a, nil
		}
		a = j.begin(next)
	}
}

// pass returns what follows a plan, or nil at the end of an operation. Between two stages, it asks the gates.
func (j *job) pass(ctx context.Context, finished *attempt, reviewed *Stage) (*Stage, error) {
	if len(finished.Later) == 0 {
		return nil, finished.afterStage(ctx)
	}
	next, err := j.advance(ctx, finished, reviewed)
	if err != nil || next.Name == finished.Name {
		return next, err
	}
	planned := time.Now()
	if err := finished.afterStage(ctx); err != nil {
		return nil, err
	} else if time.Since(planned) < freshFor {
		return next, nil
	}
	return j.advance(ctx, finished, reviewed)
}

// holds pauses the job ahead of a stage, if the engine's caller wants that.
func (j *job) holds(stage *Stage) bool {
	if j.Hold == nil || stage.Pause || !j.Hold(stage) {
		return false
	}
	j.paused, j.result.Held = true, true
	j.result.setStages(stage.Progress)
	return true
}

// advance plans the next stage, once that has more to do than wait. The confirmation covers it only within the outline.
func (j *job) advance(ctx context.Context, finished *attempt, reviewed *Stage) (*Stage, error) {
	next, err := j.examine(ctx, j.op)
	if err == nil {
		next, err = finished.awaitNext(ctx, next)
	}
	if err != nil {
		return nil, err
	}
	// A phase can be due again, for what arrived while it ran.
	const mostPlans = 3
	if !next.Pause && j.begun[next.Name+" "+next.Phase] >= mostPlans {
		return nil, fmt.Errorf("stage %s has been done %d times, and something keeps undoing it", next.Name, mostPlans)
	}
	objections := slices.Concat(next.Plan.Findings, beyond(reviewed.Plan, reviewed.Later, next))
	if objections.Has(model.Blocker) {
		j.result.AddFindings(plan.AsErrors(objections)...)
		if len(next.Progress) > 0 {
			j.result.setStages(next.Progress)
		}
		return nil, fmt.Errorf("stage %s needs your decision; the same command plans it",
			cmp.Or(next.Name, finished.Name))
	}
	return next, nil
}

// end removes the records of what is over. They lead a rerun to the backup's journal, so they go after that.
func (j *job) end(ctx context.Context, last *attempt) error {
	if err := j.backup.Close(); err != nil {
		return err
	}
	if last.DisownsKey {
		j.result.AnchorKey = ""
	}
	ctx, cancel := afterwards(ctx, time.Minute)
	defer cancel()
	if last.Once != "" {
		ending := j.Backups.EndingOf(last.Before.Inv.ClusterID(), last.Once)
		if err := errors.Join(ending.Leave(ctx, j.Client.Now()), j.lock.MarkEnded(ctx, last.Once)); err != nil {
			return err
		}
	}
	if last.Forgets != "" {
		if err := j.Client.DeleteRuns(ctx, j.LockNamespace, last.Forgets); err != nil {
			return err
		}
	}
	over := append(slices.Clone(last.Ends), last.run.Record.Current())
	return store.DeleteRecords(ctx, j.Records, over...)
}

// afterwards gives clean-up a deadline of its own, which an interrupt does not cut short.
func afterwards(ctx context.Context, limit time.Duration) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), limit)
}
