package run

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/meshctl/meshctl/internal/cluster"
	"github.com/meshctl/meshctl/internal/steps"
	"github.com/meshctl/meshctl/plan"
)

// stepError is the failure of one step.
type stepError struct {
	step plan.Step
	err  error
	// brokenBefore is set if the step's workload was unwell before the run.
	brokenBefore bool
}

func (e *stepError) Error() string {
	if e.step.Action == plan.Gate {
		return e.err.Error()
	} else if e.step.Object.Name == "" {
		return fmt.Sprintf("%s (%s): %v", e.step.Action, e.step.Component, e.err)
	}
	return fmt.Sprintf("%s %s: %v", e.step.Action, e.step.Object, e.err)
}

func (e *stepError) Unwrap() error { return e.err }

// Failure is a step that did not succeed.
type Failure struct {
	Step plan.Step
	// HeldBack is set if the step was not tried. Err is then that of the step which it needs, with that step's name.
	HeldBack bool
	Err      error
}

// runSteps performs the steps with one trigger. The first failure stops the rest, unless the stage says otherwise.
func (a *attempt) runSteps(ctx context.Context, when plan.Trigger) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	type outcome struct {
		index int
		err   error
	}
	g, outcomes := newGraph(a.Plan.Steps, when), make(chan outcome)
	a.run.PrepareCharts(g.steps)
	// causes holds, for each step that failed or was held back, the failure behind that.
	causes := map[string]*stepError{}
	running, stopped := 0, false
	for {
		if i, found := g.next(); found && !stopped {
			needs := g.steps[i].Needs
			if at := slices.IndexFunc(needs, func(id string) bool { return causes[id] != nil }); at >= 0 {
				causes[g.steps[i].ID] = causes[needs[at]]
				g.ended(i)
			} else {
				running++
				go func() { outcomes <- outcome{i, a.perform(ctx, i)} }()
			}
			continue
		}
		if running == 0 {
			break
		}
		o := <-outcomes
		running--
		g.ended(o.index)
		failure := &stepError{step: g.steps[o.index], err: o.err}
		switch {
		case o.err == nil:
		case a.Unfinished == nil || ctx.Err() != nil || errors.Is(o.err, cluster.ErrLockLost) ||
			failure.step.Action == plan.Gate:
			stop(failure)
			stopped = true
		default:
			causes[failure.step.ID] = failure
			a.failures = append(a.failures, failure)
		}
	}
	if !stopped {
		return a.reportUnfinished(causes)
	}
	if err := context.Cause(ctx); !errors.Is(err, context.Canceled) || errors.As(err, new(*stepError)) {
		return err
	}
	return errInterrupted
}

func (a *attempt) reportUnfinished(causes map[string]*stepError) error {
	if len(causes) == 0 {
		return nil
	}
	var failures []Failure
	for _, step := range a.Plan.Steps {
		if cause := causes[step.ID]; cause != nil && cause.step.ID == step.ID {
			failures = append(failures, Failure{Step: step, Err: cause.err})
		} else if cause != nil {
			failures = append(failures, Failure{Step: step, HeldBack: true, Err: cause})
		}
	}
	if summary := a.Unfinished(a.result, failures); summary != "" {
		return fmt.Errorf("%s; the first failure: %w", summary, a.failures[0])
	}
	return a.failures[0]
}

func (a *attempt) perform(ctx context.Context, i int) error {
	step, state := a.Plan.Steps[i], &a.states[i]
	if err := ctx.Err(); err != nil {
		return err
	}
	if a.lock != nil && step.When != plan.Always {
		if err := a.lock.Check(); err != nil {
			return err
		}
	}
	timeout := a.Timeout
	if step.Writes() {
		// The timeout is about waits. A short one must not cut off a write that is being retried.
		timeout = max(timeout, 30*time.Second)
	} else if step.Action == plan.Gate {
		// Each of its commands has the timeout, and may begin as the soak ends.
		timeout = a.Gates.Soak + time.Duration(2*len(a.Gates.Commands)+2)*timeout + recoveryTime
	}
	limited, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	a.announce(state, plan.Running, nil)
	err := a.run.Perform(limited, step, func(pending []string) { a.announce(state, plan.Running, pending) })
	switch {
	case err == nil:
		a.announce(state, plan.Done, nil)
	case errors.Is(err, steps.ErrSkipped):
		a.announce(state, plan.Skipped, nil)
		return nil
	case errors.Is(err, steps.ErrReplan):
		a.announce(state, plan.Skipped, nil)
	case ctx.Err() != nil:
		a.announce(state, plan.Pending, nil)
	default:
		a.announce(state, plan.Failed, nil)
	}
	return err
}

func (a *attempt) announce(step *plan.Step, state plan.State, pending []string) {
	a.telling.Lock()
	defer a.telling.Unlock()
	step.State = state
	if tally := a.tally.count(*step); a.OnEvent != nil {
		a.OnEvent(Event{Step: *step, Pending: pending, Tally: tally})
	}
}

// tally follows a plan's steps as they end.
type tally struct {
	Tally
	left map[string]int
}

func newTally(steps []plan.Step) tally {
	t := tally{left: map[string]int{}}
	for _, step := range steps {
		if step.Action == plan.Gate {
			t.Workloads, t.Waves = t.Workloads+len(step.Targets), t.Waves+1
		} else if step.Wave == 0 {
			t.left[step.Component+string(step.When)]++
		}
	}
	return t
}

func (t *tally) count(step plan.Step) Tally {
	component := step.Component + string(step.When)
	switch {
	case step.State != plan.Done && step.State != plan.Skipped:
	case step.Action == plan.Gate:
		t.WorkloadsDone += len(step.Targets)
	case step.Wave == 0 && t.left[component] > 0:
		t.left[component]--
	}
	t.Left = t.left[component]
	return t.Tally
}
