package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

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
	// failures are the steps of a restore that failed, which stop only those that need them.
	failures []*stepError
	// beginNext holds, by the ID of an install or upgrade, what starts the rendering for the one after it.
	beginNext map[string]func()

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
		Runner: r, decision: d, report: report, started: r.client.Now(),
		steps: report.Steps[len(report.Steps)-len(d.plan.Steps):],
		gone:  map[string]bool{}, created: map[model.Key]string{}, known: map[string]bool{}, beginNext: map[string]func(){},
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

// errSkipped says that a step had nothing to do.
var errSkipped = errors.New("skipped")

func (e *execution) perform(ctx context.Context, i int) error {
	step := e.plan.Steps[i]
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
	switch err := e.act(limited, step, func(pending []string) { e.announce(i, plan.Running, pending) }); {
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
