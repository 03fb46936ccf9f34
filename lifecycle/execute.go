package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/cluster"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

// execution is one attempt to carry out a plan.
type execution struct {
	*Runner
	*decision
	report  *Report
	steps   []plan.Step
	held    *cluster.Lock
	backup  *backupFile
	started time.Time
	// undone is set once a failure has been rolled back, which leaves nothing to resume.
	undone bool
	slots  chan struct{}

	recordMu sync.Mutex
	record   *runRecord

	mu sync.Mutex
	// gone holds the UIDs that the API server has confirmed as deleted, which no wait needs to look for.
	gone map[string]bool
	// created holds the UIDs of the objects that this run made.
	created map[model.Key]string
	// known holds the UIDs that are in the backup.
	known map[string]bool
	// proxyVersions are those that the mesh was proved to inject. Once it has been, a failure no longer rolls anything back.
	proxyVersions []string
	proved        bool
}

func newExecution(r *Runner, d *decision, report *Report) *execution {
	e := &execution{
		Runner: r, decision: d, report: report, started: r.client.Now(), slots: make(chan struct{}, cluster.Parallel),
		steps: report.Steps[len(report.Steps)-len(d.plan.Steps):],
		gone:  map[string]bool{}, created: map[model.Key]string{}, known: map[string]bool{},
	}
	e.record = resumeRecord(d, e.started)
	for _, target := range d.plan.Backup {
		e.known[target.UID] = true
	}
	return e
}

func (e *execution) has(when plan.Trigger) bool {
	return slices.ContainsFunc(e.plan.Steps, func(s plan.Step) bool { return s.When == when })
}

func (e *execution) skip(when plan.Trigger) {
	for i := range e.steps {
		if e.steps[i].When == when {
			e.steps[i].State = plan.Skipped
		}
	}
}

// stepError is the failure of one step.
type stepError struct {
	step plan.Step
	err  error
}

func (e *stepError) Error() string {
	if e.step.Object.Name == "" {
		return fmt.Sprintf("%s (%s): %v", e.step.Action, e.step.Component, e.err)
	}
	return fmt.Sprintf("%s %s: %v", e.step.Action, e.step.Object, e.err)
}

func (e *stepError) Unwrap() error { return e.err }

// run performs the steps with one trigger, each as soon as those that it follows are done. The first failure stops the rest.
func (e *execution) run(ctx context.Context, when plan.Trigger) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	done := map[string]chan struct{}{}
	for _, step := range e.plan.Steps {
		if step.When == when {
			done[step.ID] = make(chan struct{})
		}
	}
	var running sync.WaitGroup
	var unfinished sync.Once
	var err error
	for i, step := range e.plan.Steps {
		if step.When != when {
			continue
		}
		running.Go(func() {
			for _, id := range step.After {
				if prior, sameTrigger := done[id]; sameTrigger {
					select {
					case <-prior:
					case <-ctx.Done():
					}
				}
			}
			if stepErr := e.perform(ctx, i); stepErr != nil {
				stop(&stepError{step: step, err: stepErr})
				unfinished.Do(func() { err = context.Cause(ctx) })
				return
			}
			close(done[step.ID])
		})
	}
	running.Wait()
	if errors.Is(err, context.Canceled) && !errors.As(err, new(*stepError)) {
		return errors.New("interrupted; the same command finishes the job")
	}
	return err
}

// errSkipped says that a step had nothing to do.
var errSkipped = errors.New("skipped")

func (e *execution) perform(ctx context.Context, i int) error {
	step := e.plan.Steps[i]
	if step.Writes() {
		select {
		case e.slots <- struct{}{}:
			defer func() { <-e.slots }()
		case <-ctx.Done():
		}
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	if e.held != nil && step.When != plan.Always {
		if err := e.held.Check(); err != nil {
			return err
		}
	}
	e.announce(i, plan.Running, nil)
	timeout := e.options.Timeout
	if step.Writes() {
		// --timeout is about waits. A short one must not cut off a write that is being retried.
		timeout = max(timeout, 30*time.Second)
	}
	limited, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	act := func() error {
		return e.act(limited, step, func(pending []string) { e.announce(i, plan.Running, pending) })
	}
	switch err := e.pastFailingWebhooks(limited, act); {
	case err == nil:
		e.announce(i, plan.Done, nil)
	case errors.Is(err, errSkipped):
		e.announce(i, plan.Skipped, nil)
	case errors.Is(err, errRediagnosed):
		e.announce(i, plan.Skipped, nil)
		return err
	case ctx.Err() != nil:
		e.announce(i, plan.Pending, nil)
		return err
	default:
		e.announce(i, plan.Failed, nil)
		return err
	}
	return nil
}

func (e *execution) announce(i int, state plan.State, pending []string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.steps[i].State = state; e.options.OnEvent != nil {
		e.options.OnEvent(Event{Step: e.steps[i], Pending: pending})
	}
}

func (e *execution) addFindings(findings ...model.Finding) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.report.add(findings)
}

// progress tells the operator what a step is waiting for.
type progress = func(pending []string)

// action performs one kind of step.
type action func(e *execution, ctx context.Context, step plan.Step, progress progress) error

func (e *execution) act(ctx context.Context, step plan.Step, progress progress) error {
	actions := map[plan.Action]action{
		plan.Delete: (*execution).delete, plan.ForceDelete: (*execution).forceDelete, plan.Wait: (*execution).waitGone,
		plan.RemoveWebhooks: (*execution).removeWebhooks, plan.RemoveFinalizer: (*execution).removeFinalizer, plan.RemoveMarks: (*execution).removeMarks,
		plan.RunHook: (*execution).runHook, plan.ClearHooks: (*execution).clearHooks,
		plan.Sweep: (*execution).sweep, plan.WatchNodes: (*execution).watchNodes, plan.Recheck: (*execution).recheck, plan.Verify: (*execution).verify,
		plan.Roll: (*execution).roll, plan.WaitRollout: (*execution).waitRollout, plan.WaitUnenrolled: (*execution).waitUnenrolled,
		plan.Nudge: (*execution).nudge, plan.WaitRepaired: (*execution).waitRepaired, plan.ForceFinalize: (*execution).forceFinalize,
		plan.CreateNamespace: (*execution).createNamespace, plan.ApplyCRD: (*execution).applyCRD, plan.Adopt: (*execution).adopt, plan.RepairRecord: (*execution).repairRecord,
		plan.Install: (*execution).deploy, plan.Upgrade: (*execution).deploy, plan.Rollback: (*execution).rollback,
		plan.WaitReady: (*execution).waitReady, plan.Probe: (*execution).probe, plan.Create: (*execution).create, plan.Replace: (*execution).replace,
		plan.ReviveNamespace: (*execution).reviveNamespace, plan.DisableConversion: (*execution).disableConversion, plan.RestoreConversion: (*execution).restoreConversion,
	}
	perform, known := actions[step.Action]
	if !known {
		return fmt.Errorf("unknown action %q", step.Action)
	}
	if err := e.stillMissing(ctx, step.Missing); err != nil {
		return err
	}
	return perform(e, ctx, step, progress)
}

// stillMissing rereads the evidence that something is an orphan, just before it is treated as one.
func (e *execution) stillMissing(ctx context.Context, services []model.Key) error {
	for _, key := range services {
		_, err := e.client.Get(ctx, model.Ref{APIVersion: "v1", Kind: "Service", Namespace: key.Namespace, Name: key.Name})
		if err == nil {
			return fmt.Errorf("%s has come back, so this is no orphan", key)
		} else if cluster.IgnoreGone(err) != nil {
			return err
		}
	}
	return nil
}

// pastFailingWebhooks repeats a write after deleting, ahead of its turn, a failing webhook that the plan deletes anyway.
// A bad certificate or a firewall shows only when the webhook is called.
func (e *execution) pastFailingWebhooks(ctx context.Context, write func() error) error {
	tried := map[string]bool{}
	for {
		err := write()
		name := cluster.FailedWebhook(err)
		i := slices.IndexFunc(e.plan.Steps, func(s plan.Step) bool {
			o := e.inv.ByUID(s.UID)
			return name != "" && s.Action == plan.Delete && o != nil && !tried[s.UID] &&
				slices.ContainsFunc(o.Webhooks, func(w model.Webhook) bool { return w.Name == name })
		})
		if i < 0 {
			return err
		}
		tried[e.plan.Steps[i].UID] = true
		if err := e.backUp(ctx); err != nil {
			return err
		}
		if _, err := e.client.Delete(ctx, e.plan.Steps[i].Target()); err != nil {
			return err
		}
	}
}

// explain adds to the report what holds up a failed step.
func (e *execution) explain(ctx context.Context, err error) error {
	var failed *stepError
	if !errors.As(err, &failed) || errors.Is(err, errRediagnosed) || ctx.Err() != nil {
		return err
	}
	if !errors.As(err, new(*cluster.TimeoutError)) && cluster.FailedWebhook(err) == "" && !errors.Is(err, errGaveUp) {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	if v, lookErr := e.observe(ctx, cluster.Look{Fields: cleanup.FieldsToRead(e.profiles)}, noRelease); lookErr == nil {
		v.inv.Events = e.client.Warnings(ctx, "")
		e.addFindings(plan.Diagnose(v.inv, failed.step)...)
	}
	return err
}

// errGaveUp marks a wait that ended early because its object has failed for good.
var errGaveUp = errors.New("it will not become ready")
