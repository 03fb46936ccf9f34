package run

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/cluster"
	"github.com/meshctl/meshctl/internal/gate"
	"github.com/meshctl/meshctl/internal/helm"
	"github.com/meshctl/meshctl/internal/prose"
	"github.com/meshctl/meshctl/internal/rules/verify"
	"github.com/meshctl/meshctl/internal/steps"
	"github.com/meshctl/meshctl/internal/store"
	"github.com/meshctl/meshctl/plan"
)

// attempt is one try at carrying out one stage.
type attempt struct {
	*job
	*Stage
	run *steps.Run
	// states are the stage's steps in the result, and telling guards them and the tally.
	states  []plan.Step
	tally   tally
	telling sync.Mutex
	// failures are the steps that failed without stopping the rest.
	failures []*stepError
	// undone is set once a failure has been rolled back.
	undone bool
}

// begin prepares to run a stage whose steps are the last of the result.
func (j *job) begin(stage *Stage) *attempt {
	now := j.Client.Now()
	record := cmp.Or(stage.Resumes, &store.Record{Started: now}).Continue(j.op.Command(), stage.Plan)
	record.Digest, record.ChartsDigest, record.Staged = stage.Digest, stage.ChartsDigest, stage.Staged
	record.Safekeeping, record.Gated = j.Safekeeping, len(j.gates(stage).Commands) > 0
	j.result.Findings = verify.WithoutDryRunDoubts(j.result.Findings, stage.Plan.DryRuns)
	a := &attempt{
		tally: newTally(stage.Plan.Steps), job: j, Stage: stage,
		states: j.result.Steps[len(j.result.Steps)-len(stage.Plan.Steps):],
		run: &steps.Run{
			Observer: j.Observer, Settings: j.Settings, Work: stage.Work, Started: now, Report: j.result,
			Record: store.NewRecordWriter(j.Records, record), Replan: j.replan,
		},
	}
	a.run.Gate = a.afterWave
	return a
}

func (j *job) replan(ctx context.Context) (*plan.Plan, error) {
	stage, err := j.decide(ctx, j.op)
	if err != nil {
		return nil, err
	}
	return stage.Plan, nil
}

// takeLock first removes the webhooks that the plan removes anyway, and that would refuse the lock.
func (a *attempt) takeLock(ctx context.Context, lost context.CancelCauseFunc) error {
	if a.has(plan.BeforeLock) {
		if err := a.backUp(ctx); err != nil {
			return err
		}
		if err := a.runSteps(ctx, plan.BeforeLock); err != nil {
			return err
		}
	}
	acquire := func() (err error) {
		a.lock, err = a.Client.Acquire(ctx, a.LockNamespace, a.run.Record.Current().Job(), lost)
		return err
	}
	return a.run.PastFailingWebhooks(ctx, acquire, func() error { return a.backUp(ctx) })
}

// backUp saves everything that the stage deletes or changes. It does its work once.
func (a *attempt) backUp(ctx context.Context) error {
	if a.run.Backup != nil {
		return nil
	}
	err := a.openBackup(ctx)
	if err == nil {
		err = a.run.BackUp(ctx, a.backup)
	}
	if err == nil && a.lock == nil {
		// Before the lock there is no run record.
		err = a.backup.LeavePointer()
	}
	if err != nil && a.result.Backup != "" {
		return fmt.Errorf("the backup failed, so nothing more was changed: %w", err)
	} else if err != nil {
		return fmt.Errorf("the backup failed, so nothing was changed: %w", err)
	}
	a.result.Backup = a.backup.Path
	return nil
}

func (a *attempt) openBackup(ctx context.Context) error {
	if a.backup != nil {
		return nil
	}
	backup, unreachable, err := a.Backups.Open(ctx, store.Job{
		Origin: store.OriginOf(a.Before.Inv.Snapshot, a.ClusterName), Record: a.run.Record.Current(),
		Title: a.Plan.Title, Started: a.run.Started, Afresh: len(a.outlived) > 0,
	})
	if unreachable != "" {
		a.result.AddNotes("What an earlier run deleted is in its own backup, which is not readable here: " +
			unreachable)
	}
	a.backup = backup
	return err
}

// prepare stores what a rerun or a restore needs, before the first step.
func (a *attempt) prepare(ctx context.Context) error {
	if err := a.backUp(ctx); err != nil {
		return err
	}
	if err := a.saveAnchorKey(); err != nil {
		return err
	}
	record := func() error {
		return a.run.Record.Update(ctx, func(r *store.Record) {
			r.Backup, r.AnchorKey = a.backup.Path, a.result.AnchorKey
		})
	}
	if err := a.run.PastFailingWebhooks(ctx, record, func() error { return nil }); err != nil {
		return err
	}
	a.backup.DropPointer()
	return nil
}

// saveAnchorKey keeps a generated anchor's key, which goes nowhere else, before the anchor is put to use.
func (a *attempt) saveAnchorKey() error {
	earlier := a.run.Record.Current().AnchorKey
	if a.AnchorKey == "" {
		a.result.AnchorKey = earlier
		return nil
	}
	path, err := a.backup.SaveAnchorKey(a.AnchorKey, a.run.Started)
	if err == nil && earlier != "" {
		a.result.AddNotes("The key that an earlier attempt saved was never put to use, and can be deleted: " + earlier)
	}
	a.result.AnchorKey = path
	return err
}

// work runs the stage's steps, those for a failure if need be, and those that always run.
func (a *attempt) work(ctx context.Context) error {
	if err := a.prepare(ctx); err != nil {
		return InterruptionOr(ctx, err)
	}
	endFollowing := a.run.Follow(ctx, a.Followed)
	err := a.runSteps(ctx, "")
	if failed, is := errors.AsType[*stepError](err); is && failed.step.Action == plan.WaitRollout {
		failed.brokenBefore = verify.BrokenBefore(a.Before.Inv, failed.step.Object.Key())
	}
	if err != nil {
		a.explain(ctx, err)
		_ = endFollowing(0)
	} else {
		err = endFollowing(time.Second)
	}
	// A rollback would undo the work of whoever moved a release on, or strand workloads that have the new proxy.
	mayRollBack := ctx.Err() == nil && a.has(plan.OnFailure) && !a.run.Proved() && !errors.Is(err, helm.ErrMovedOn) &&
		!errors.As(err, new(*gate.Failure))
	switch {
	case err == nil:
		a.skip(plan.OnFailure)
	case mayRollBack:
		err = a.rollBack(ctx, err)
	case !errors.Is(err, helm.ErrMovedOn):
		a.nameWayBack(ctx)
	}
	ending, cancel := afterwards(ctx, time.Minute)
	defer cancel()
	endErr := a.runSteps(ending, plan.Always)
	if endErr != nil && errors.Is(err, steps.ErrReplan) {
		return endErr
	}
	return errors.Join(err, endErr)
}

// nameWayBack is silent if no release was changed, since a rollback would then undo an earlier run.
func (a *attempt) nameWayBack(ctx context.Context) {
	if len(a.WayBack) > 0 && ctx.Err() == nil && (a.Staged != nil || len(a.run.Begun()) > 0) {
		a.result.AddNotes("To go back: " + prose.Command(slices.Concat(a.WayBack, a.Safekeeping.Flags())...))
	}
}

func (a *attempt) skip(when plan.Trigger) {
	for i := range a.states {
		if a.states[i].When == when {
			a.states[i].State = plan.Skipped
		}
	}
}

func (a *attempt) rollBack(ctx context.Context, cause error) error {
	if err := a.runSteps(ctx, plan.OnFailure); err != nil {
		return fmt.Errorf("%w; the rollback failed too: %w", cause, err)
	}
	begun := a.run.Begun()
	for _, release := range slices.Sorted(maps.Keys(begun)) {
		if begun[release].Deployed == 0 {
			return fmt.Errorf("%w; rolled back, but for the new release %s: "+
				"run the command again, or meshctl uninstall --release %[2]s", cause, release)
		}
	}
	a.undone = true
	return fmt.Errorf("%w; rolled back", cause)
}

// explain adds to the result what holds up the steps that failed.
func (a *attempt) explain(ctx context.Context, err error) {
	failures := slices.Clone(a.failures)
	if failed, found := errors.AsType[*stepError](err); found && len(failures) == 0 {
		failures = append(failures, failed)
	}
	failures = slices.DeleteFunc(failures, func(f *stepError) bool {
		timedOut := errors.As(f, new(*cluster.TimeoutError))
		return !timedOut && cluster.FailedWebhook(f) == "" && !errors.Is(f, verify.ErrGaveUp)
	})
	if len(failures) == 0 || errors.Is(err, steps.ErrReplan) || ctx.Err() != nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	now, err := a.Everything(ctx)
	if err != nil {
		return
	}
	a.AddEvents(ctx, now.Inv.Snapshot)
	for _, profile := range a.Profiles {
		a.AddLastWords(ctx, now.Inv, cleanup.FindMesh(now.Inv, profile))
	}
	const mostExplained = 20
	for _, failed := range failures[:min(len(failures), mostExplained)] {
		a.result.AddFindings(plan.Diagnose(now.Inv, failed.step)...)
	}
}

// awaitNext looks at the cluster until the next stage has more to do than wait.
func (a *attempt) awaitNext(ctx context.Context, next *Stage) (*Stage, error) {
	if !next.waits() {
		return next, nil
	}
	ctx, cancel := context.WithTimeout(ctx, a.Timeout)
	defer cancel()
	wait := plan.Step{ID: "await:" + next.Name, Action: plan.Recheck, Component: next.Name, State: plan.Running}
	pending := next.Awaited
	opened := cluster.Poll(ctx, 100*time.Millisecond, 5*time.Second, func() bool {
		a.announce(&wait, plan.Running, pending)
		fresh, err := a.examine(ctx, a.op)
		if err == nil {
			next, pending = fresh, fresh.Awaited
		} else if ctx.Err() == nil {
			pending = []string{"a look at the cluster (" + err.Error() + ")"}
		}
		return !next.waits()
	})
	if !opened {
		a.announce(&wait, plan.Failed, nil)
		a.result.add(next)
		a.result.mark(next.Name, plan.Failed)
		return nil, fmt.Errorf("stage %s: %w", next.Name, &cluster.TimeoutError{Pending: pending})
	}
	a.announce(&wait, plan.Done, nil)
	return next, nil
}
