package run

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/meshctl/meshctl/internal/gate"
	"github.com/meshctl/meshctl/internal/input"
	"github.com/meshctl/meshctl/internal/prose"
	"github.com/meshctl/meshctl/internal/store"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

// Gates are what a run asks, beside the workloads themselves, before it goes on. They are never stored.
type Gates struct {
	Commands []string
	// Waived lets a job that has had a command go on without one.
	Waived bool
	// Soak is how long to keep asking after each wave.
	Soak time.Duration
	// Abort takes the change back if a gate fails.
	Abort bool
}

const (
	// askEvery spaces the commands of a soak.
	askEvery = 10 * time.Second
	// recoveryTime is how long a workload may be unavailable, as while an autoscaler or a probe catches up.
	recoveryTime = 15 * time.Second
)

// gates are those of a stage. No command holds up a way back.
func (e *Engine) gates(stage *Stage) Gates {
	if stage.Aborting || e.Waves.Returning {
		return Gates{Waived: true}
	}
	return e.Gates
}

// checkGated refuses to go on, unwatched and unasked, with a job or a plan that had a gate.
func (e *Engine) checkGated(stage *Stage, reviewed *store.Plan) error {
	had := stage.Resumes != nil && stage.Resumes.Gated || reviewed != nil && reviewed.Gated
	if g := e.gates(stage); had && !e.PlanOnly && !stage.Pause && !g.Waived && len(g.Commands) == 0 {
		return input.Badf("this job was begun or planned with a gate, whose command is not kept; give --gate again, " +
			"or --no-gate to go on without")
	}
	return nil
}

func (e *Engine) moment(op Operation, stage *Stage, when string, workloads []model.Target) gate.Moment {
	at := gate.Moment{
		Context: e.ClusterName, Mesh: e.meshOf(stage), Stage: cmp.Or(stage.Name, op.Command()),
		When: when,
	}
	for _, workload := range workloads {
		at.Namespaces = append(at.Namespaces, workload.Namespace)
	}
	at.Namespaces = slices.Compact(slices.Sorted(slices.Values(at.Namespaces)))
	return at
}

// meshOf names the mesh that a stage is on, or returns "".
func (e *Engine) meshOf(stage *Stage) string {
	name, _, _ := strings.Cut(stage.Plan.Subject, " ")
	if stage.Staged != nil {
		name = stage.Staged.Mesh
	}
	if profile, _ := e.Profile(cmp.Or(stage.Mesh, name)); profile != nil {
		return profile.Name
	}
	return ""
}

func restartedBy(p *plan.Plan) (workloads []model.Target) {
	for _, step := range p.Steps {
		if step.Action == plan.Gate {
			workloads = append(workloads, step.Targets...)
		}
	}
	return workloads
}

func (e *Engine) askCommands(ctx context.Context, g Gates, at gate.Moment, progress func([]string)) error {
	for _, command := range g.Commands {
		progress([]string{"the gate " + gate.Shown(command)})
		if err := gate.Ask(ctx, command, at, e.Timeout); err != nil {
			return err
		}
	}
	return nil
}

// announcing shows a gate that is no step of a plan.
func (e *Engine) announcing(at gate.Moment, ask func(progress func([]string)) error) error {
	step := plan.Step{
		ID: "gate:" + at.When + ":" + at.Stage, Action: plan.Gate, Component: at.Stage,
		Reason: at.String(),
	}
	announce := func(state plan.State, pending []string) {
		if step.State = state; e.OnEvent != nil {
			e.OnEvent(Event{Step: step, Pending: pending})
		}
	}
	announce(plan.Running, nil)
	err := ask(func(pending []string) { announce(plan.Running, pending) })
	announce(map[bool]plan.State{true: plan.Done, false: plan.Failed}[err == nil], nil)
	return err
}

// askFirst runs the commands before anything is written, so that one which cannot work changes nothing.
func (e *Engine) askFirst(ctx context.Context, op Operation, stage *Stage) error {
	g := e.gates(stage)
	if len(g.Commands) == 0 || stage.Pause || e.Hold != nil && e.Hold(stage) {
		return nil
	}
	at := e.moment(op, stage, "before", restartedBy(stage.Plan))
	return e.announcing(at, func(progress func([]string)) error { return e.askCommands(ctx, g, at, progress) })
}

// AskAgain puts a cluster on which a job is unfinished to the commands, before the job goes on elsewhere.
func (e *Engine) AskAgain(ctx context.Context, result *Result) error {
	job := result.Stopped
	if job == nil || job.Staged == nil || job.Staged.Aborting() || len(e.Gates.Commands) == 0 {
		return nil
	}
	return e.askAside(ctx, result, gate.Moment{Mesh: job.Staged.Mesh, Stage: job.Staged.Stage, When: "before"})
}

// AskAfter puts a cluster that had nothing to do to the commands, before those of a later environment are changed.
func (e *Engine) AskAfter(ctx context.Context, result *Result, mesh string) error {
	return e.askAside(ctx, result, gate.Moment{Mesh: mesh, Stage: "apply", When: "stage"})
}

func (e *Engine) askAside(ctx context.Context, result *Result, at gate.Moment) error {
	at.Context = e.ClusterName
	err := e.askCommands(ctx, e.Gates, at, func([]string) {})
	if failure := failedGate(ctx, err); failure != nil {
		result.AddFindings(failure.Finding())
	}
	return err
}

// ask puts a moment to the commands and the workloads, again and again for as long as a soak lasts.
func (j *job) ask(ctx context.Context, g Gates, at gate.Moment, progress func([]string)) error {
	until := time.Now().Add(g.Soak)
	for {
		last := !time.Now().Before(until)
		if err := j.askCommands(ctx, g, at, progress); err != nil {
			return err
		}
		next := time.Now().Add(min(askEvery, g.Soak/4, time.Until(until)))
		for afresh := len(g.Commands) > 0; ; afresh = false {
			if err := j.workloads.Check(ctx, at, afresh, min(recoveryTime, j.Timeout), progress); err != nil || last {
				return err
			} else if !time.Now().Before(next) {
				break
			}
			progress([]string{"the soak to end, in " + prose.Age(time.Until(until)+time.Second/2)})
			select {
			case <-ctx.Done():
				return context.Cause(ctx)
			case <-time.After(min(time.Second, time.Until(next))):
			}
		}
	}
}

// afterWave is a gate step.
func (a *attempt) afterWave(ctx context.Context, step plan.Step, progress func([]string)) error {
	if a.Waves.Returning || a.Aborting {
		return nil
	}
	// A restore goes on past a rollout that has failed, and reports that itself.
	rolled := slices.DeleteFunc(slices.Clone(step.Targets), func(workload model.Target) bool {
		return a.Unfinished != nil && !slices.ContainsFunc(a.Plan.Steps, func(s plan.Step) bool {
			return s.Action == plan.WaitRollout && s.Object == workload.Ref && a.run.Done(s)
		})
	})
	if err := a.workloads.Add(ctx, a.Before.Inv, rolled); err != nil {
		return err
	}
	at := a.moment(a.op, a.Stage, "wave", step.Targets)
	at.Wave, a.restarted = step.Wave, append(a.restarted, step.Targets...)
	return a.ask(ctx, a.gates(a.Stage), at, progress)
}

// afterStage asks the gates once a stage holds. It soaks only if no wave has just done so.
func (a *attempt) afterStage(ctx context.Context) error {
	g, at := a.gates(a.Stage), a.moment(a.op, a.Stage, "stage", a.restarted)
	if len(restartedBy(a.Plan)) > 0 {
		g.Soak = 0
	}
	a.restarted = nil
	if len(g.Commands) == 0 && g.Soak == 0 || a.Name == "" && endsWithGate(a.Plan) {
		return nil
	}
	return a.announcing(at, func(progress func([]string)) error { return a.ask(ctx, g, at, progress) })
}

func endsWithGate(p *plan.Plan) bool {
	for _, step := range slices.Backward(p.Steps) {
		if step.When == "" {
			return step.Action == plan.Gate
		}
	}
	return false
}

// failedGate returns the gate behind an error, or nil. A wave that does not roll out has failed the built-in one.
func failedGate(ctx context.Context, err error) *gate.Failure {
	if failure, is := errors.AsType[*gate.Failure](err); is {
		return failure
	}
	failed, is := errors.AsType[*stepError](err)
	if is && ctx.Err() == nil && failed.step.Action == plan.WaitRollout && failed.step.Wave > 0 &&
		!failed.brokenBefore {
		return &gate.Failure{
			Moment: gate.Moment{When: "wave", Wave: failed.step.Wave}, Object: failed.step.Object,
			Cause: fmt.Sprintf("%s did not roll out: %v", failed.step.Object, failed.err),
		}
	}
	return nil
}

// afterFailure reports a failed gate and, if that was asked for, takes the change back.
func (e *Engine) afterFailure(ctx context.Context, result *Result, cause error) error {
	failure := failedGate(ctx, cause)
	if failure == nil {
		return cause
	}
	result.AddFindings(failure.Finding())
	// A gate that fails before the first write has seen no harm of this run's.
	if !e.Gates.Abort || result.Stopped == nil || failure.Moment.When == "before" ||
		e.InFleet && result.Stopped.Staged != nil {
		return cause
	}
	back := e.Reverse(result.Stopped)
	if back == nil {
		result.AddNotes("This run has no way back, so it stays as it is.")
		return cause
	}
	returning := e.Returning()
	returning.Waves.Harmed = result.Stopped.Ledger.Rolling
	returned, err := returning.Run(ctx, back, nil)
	return result.TakenBack(cause, returned, err)
}

// Returning returns a copy of the engine for the way back from a failed gate, which asks nobody.
func (e *Engine) Returning() *Engine {
	back := *e
	back.Gates, back.Hold, back.Waves.Returning = Gates{Waived: true}, nil, true
	back.Confirm, back.Reason = func(*Result) bool { return true }, "a gate failed"
	// What held before the run is no news.
	back.Allow = append(slices.Clone(e.Allow), model.BreakingChange, model.Unverified)
	return &back
}

// TakenBack adds the way back to the result of a run that a gate has stopped, and returns the error for both.
func (r *Result) TakenBack(cause error, returned *Result, err error) error {
	r.Notes = slices.DeleteFunc(r.Notes, func(note string) bool { return strings.HasPrefix(note, "To go back: ") })
	for i := range r.Steps {
		if r.Steps[i].State == plan.Pending {
			r.Steps[i].State = plan.Skipped
		}
	}
	returned.Findings = plan.AsErrors(returned.Findings)
	switch r.Extend(returned); {
	case err != nil:
		return fmt.Errorf("%w; taking the change back failed too: %w", cause, err)
	case returned.Status != Succeeded:
		return fmt.Errorf("%w; the way back needs your decision", cause)
	}
	r.Stopped, r.WasTakenBack = nil, true
	return fmt.Errorf("%w; the change was taken back", cause)
}
