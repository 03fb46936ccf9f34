package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/meshctl/meshctl/internal/cluster"
	"github.com/meshctl/meshctl/internal/helm"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

// freshFor is how long a look stays good enough to act on. A person at the prompt takes longer.
const freshFor = time.Second

// errRediagnosed ends a round of repairs because a fresh look found another cause.
var errRediagnosed = errors.New("another cause came to light")

var errInterrupted = errors.New("interrupted; the same command finishes the job")

// interruptionOr keeps an interrupt from reading as the failure of whichever request was under way.
func interruptionOr(ctx context.Context, err error) error {
	if errors.Is(context.Cause(ctx), context.Canceled) {
		return errInterrupted
	}
	return err
}

// afterWrites keeps an error from reading as an InputError, which promises that nothing has changed.
func afterWrites(err error) error {
	if errors.As(err, new(*InputError)) {
		return errors.New(err.Error())
	}
	return err
}

// change is the one way through every changing command. saved is set when a saved plan is applied.
func (r *Runner) change(ctx context.Context, req request, saved *savedPlan) (*Report, error) {
	report := r.newReport(req.command())
	const rounds = 10
	changed := false
	for range rounds {
		earlier := *report
		report.Steps = []plan.Step{}
		proceed, d, err := r.review(ctx, req, saved, report)
		if changed {
			report.Steps = append(earlier.Steps, report.Steps...)
			report.add(earlier.Findings)
		}
		if err != nil && changed {
			return report.fail(interruptionOr(ctx, afterWrites(err)))
		} else if err != nil {
			return report.fail(interruptionOr(ctx, err))
		}
		if !proceed && changed {
			report.Findings = plan.AsErrors(report.Findings)
			return report.fail(errors.New("the repair uncovered another cause, which needs your decision"))
		} else if !proceed {
			return report, nil
		}
		// The writes themselves are about to show what their dry runs could not.
		report.Findings = slices.DeleteFunc(report.Findings, func(f model.Finding) bool {
			return f.Code == model.Unverified && slices.ContainsFunc(d.plan.DryRuns, func(run model.DryRun) bool { return run.Ref == f.Object }) && len(f.Related) > 0
		})
		err = afterWrites(r.carryOut(ctx, d, report))
		if locked := (*cluster.LockedError)(nil); errors.As(err, &locked) && !changed {
			return report.refuse(lockedFinding(locked))
		} else if err == nil {
			report.Status = Succeeded
			return report, nil
		} else if !errors.Is(err, errRediagnosed) {
			return report.fail(err)
		}
		changed = changed || d.plan.Writes()
	}
	return report.fail(fmt.Errorf("new causes still appear after %d rounds of repair", rounds))
}

// review plans, and says whether to act. If not, the report's status says why.
func (r *Runner) review(ctx context.Context, req request, saved *savedPlan, report *Report) (bool, *decision, error) {
	d, err := r.decide(ctx, req)
	if err == nil {
		r.probeSuspects(ctx, d)
		err = r.checkPermissions(ctx, d)
	}
	if err != nil {
		return false, nil, err
	}
	report.show(d.plan)
	report.Status = Planned
	if saved != nil {
		report.add(saved.staleness(d))
	}
	if !r.options.PlanOnly {
		if _, err := r.client.LockState(ctx, r.options.LockNamespace); err != nil {
			if locked := (*cluster.LockedError)(nil); errors.As(err, &locked) {
				report.add(model.Findings{lockedFinding(locked)})
			}
		}
	}
	if report.Findings.Has(model.Blocker) {
		report.Status = Blocked
	}
	if r.options.PlanOnly {
		return false, d, r.savePlan(d, report)
	}
	if report.Status == Blocked || !d.plan.Writes() {
		return report.Status != Blocked, d, nil
	}
	asked := time.Now()
	if r.options.Confirm == nil || !r.options.Confirm(report) {
		report.Status, report.Error = Blocked, "not confirmed; review the plan, then add --yes"
		return false, d, nil
	}
	if time.Since(asked) < freshFor {
		return true, d, nil
	}
	fresh, err := r.decide(ctx, req)
	if err != nil {
		return false, nil, err
	}
	report.show(fresh.plan)
	if report.add(plan.Stale(d.plan, fresh.plan)); report.Findings.Has(model.Blocker) {
		report.Status = Blocked
	}
	return report.Status != Blocked, fresh, nil
}

func lockedFinding(locked *cluster.LockedError) model.Finding {
	return model.Finding{
		Code: model.Locked, Severity: model.Blocker, Object: locked.Lease, Message: "Another run holds the lock: " + locked.Error() + ".",
		Remedy: "Wait for it. If it has died, its Lease expires within 30 seconds.",
	}
}

// carryOut takes the lock, backs up, records the run and executes. Each comes before anything that relies on it.
func (r *Runner) carryOut(ctx context.Context, d *decision, report *Report) (err error) {
	e := newExecution(r, d, report)
	defer func() { err = errors.Join(err, e.backup.close()) }()
	if !d.plan.Writes() {
		if err := e.run(ctx, ""); err != nil {
			return e.explain(ctx, err)
		}
		// An earlier run may have been killed with nothing but its bookkeeping left to remove.
		if abandoned, _ := r.client.LockState(ctx, r.options.LockNamespace); !abandoned && d.earlier[d.plan.Subject] == nil && len(d.obsolete)+len(d.undoes) == 0 {
			return nil
		}
		if earlier := d.earlier[d.plan.Subject]; earlier != nil {
			report.Backup, report.AnchorKey = earlier.Backup, earlier.AnchorKey
		}
	}
	ctx, lost := context.WithCancelCause(ctx)
	defer lost(nil)
	if err := e.lock(ctx, lost); err != nil {
		return interruptionOr(ctx, err)
	}
	defer func() {
		ctx, cancel := afterwards(ctx, 10*time.Second)
		defer cancel()
		err = errors.Join(err, e.held.Release(ctx))
	}()
	if err = e.deleteRecords(ctx, d.obsolete...); err == nil && d.plan.Writes() {
		err = e.work(ctx)
	}
	if err != nil && !e.undone {
		return err
	}
	ending, cancel := afterwards(ctx, time.Minute)
	defer cancel()
	// The record leads a rerun to the journal, so it goes after that.
	if closeErr := e.backup.close(); closeErr != nil {
		return errors.Join(err, closeErr)
	}
	return errors.Join(err, e.deleteRecords(ending, slices.Concat(d.undoes, []*runRecord{e.record})...))
}

// afterwards gives clean-up a deadline of its own, which an interrupt does not cut short.
func afterwards(ctx context.Context, limit time.Duration) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), limit)
}

func (e *execution) lock(ctx context.Context, lost context.CancelCauseFunc) error {
	if e.has(plan.BeforeLock) {
		if err := e.backUp(ctx); err != nil {
			return err
		}
		if err := e.run(ctx, plan.BeforeLock); err != nil {
			return err
		}
	}
	return e.pastFailingWebhooks(ctx, func() (err error) {
		e.held, err = e.client.Acquire(ctx, e.options.LockNamespace, e.record.job(), lost)
		return err
	})
}

// prepare stores what a rerun or a restore needs, before the first step.
func (e *execution) prepare(ctx context.Context) error {
	if err := e.backUp(ctx); err != nil {
		return err
	}
	if err := e.saveAnchorKey(); err != nil {
		return err
	}
	if err := e.pastFailingWebhooks(ctx, func() error { return e.updateRecord(ctx, func(*runRecord) {}) }); err != nil {
		return err
	}
	// From here on the run record leads to the backup.
	_ = os.Remove(e.backup.pointer)
	return nil
}

func (e *execution) work(ctx context.Context) error {
	e.chainHeadStarts(ctx)
	if err := e.prepare(ctx); err != nil {
		return interruptionOr(ctx, err)
	}
	endFollowing, grace := e.follow(ctx, e.collected()), time.Second
	err := e.run(ctx, "")
	if err != nil {
		err, grace = e.explain(ctx, err), 0
	}
	err = cmp.Or(err, endFollowing(grace))
	// A rollback would undo the work of whoever moved the release on, or strand workloads that already have the new proxy.
	if err != nil && ctx.Err() == nil && e.has(plan.OnFailure) && !e.proved && !errors.Is(err, helm.ErrMovedOn) {
		err = e.rollBack(ctx, err)
	}
	if err == nil {
		e.skip(plan.OnFailure)
	}
	ending, cancel := afterwards(ctx, time.Minute)
	defer cancel()
	if endErr := e.run(ending, plan.Always); endErr != nil {
		if errors.Is(err, errRediagnosed) {
			return endErr
		}
		return errors.Join(err, endErr)
	}
	return err
}

func (e *execution) rollBack(ctx context.Context, cause error) error {
	if err := e.run(ctx, plan.OnFailure); err != nil {
		return fmt.Errorf("%w; the rollback failed too: %w", cause, err)
	}
	begun := e.begun()
	for _, release := range slices.Sorted(maps.Keys(begun)) {
		if begun[release].Deployed == 0 {
			return fmt.Errorf("%w; rolled back, but for the new release %s: run the command again, or meshctl uninstall --release %[2]s", cause, release)
		}
	}
	e.undone = true
	return fmt.Errorf("%w; rolled back", cause)
}
