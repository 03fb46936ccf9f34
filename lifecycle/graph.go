package lifecycle

import (
	"context"
	"errors"
	"slices"

	"github.com/meshctl/meshctl/internal/cluster"
	"github.com/meshctl/meshctl/plan"
)

// graph hands out the steps with one trigger, each once those that it follows have ended.
type graph struct {
	steps     []plan.Step
	waiting   map[int]int
	followers map[string][]int
	// waits and writes are the steps whose turn has come. Only so many writes run at once.
	waits, writes []int
}

func newGraph(steps []plan.Step, when plan.Trigger) *graph {
	g := &graph{steps: steps, waiting: map[int]int{}, followers: map[string][]int{}}
	included := map[string]bool{}
	for i, step := range steps {
		if step.When != when {
			continue
		}
		for _, id := range step.After {
			if included[id] {
				g.waiting[i]++
				g.followers[id] = append(g.followers[id], i)
			}
		}
		if included[step.ID] = true; g.waiting[i] == 0 {
			g.admit(i)
		}
	}
	return g
}

func (g *graph) admit(i int) {
	if g.steps[i].Writes() {
		g.writes = append(g.writes, i)
	} else {
		g.waits = append(g.waits, i)
	}
}

// next returns a step to start, if there is one.
func (g *graph) next(mayWrite bool) (i int, found bool) {
	if len(g.waits) > 0 {
		i, g.waits = g.waits[0], g.waits[1:]
		return i, true
	} else if len(g.writes) > 0 && mayWrite {
		i, g.writes = g.writes[0], g.writes[1:]
		return i, true
	}
	return 0, false
}

func (g *graph) ended(i int) {
	for _, follower := range g.followers[g.steps[i].ID] {
		if g.waiting[follower]--; g.waiting[follower] == 0 {
			g.admit(follower)
		}
	}
}

// run performs the steps with one trigger. The first failure stops the rest, except in a restore, where it holds back only what needs it.
func (e *execution) run(ctx context.Context, when plan.Trigger) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	type outcome struct {
		index int
		err   error
	}
	g, outcomes := newGraph(e.plan.Steps, when), make(chan outcome)
	// causes holds, for each step that failed or was held back, the failure behind that.
	causes := map[string]*stepError{}
	running, writing, stopped := 0, 0, false
	for {
		i, found := g.next(writing < cluster.Parallel)
		if found && !stopped {
			step := g.steps[i]
			if at := slices.IndexFunc(step.Needs, func(id string) bool { return causes[id] != nil }); at >= 0 {
				causes[step.ID] = causes[step.Needs[at]]
				g.ended(i)
				continue
			}
			if running++; step.Writes() {
				writing++
			}
			go func() { outcomes <- outcome{i, e.perform(ctx, i)} }()
			continue
		}
		if running == 0 {
			break
		}
		o := <-outcomes
		step := g.steps[o.index]
		if running--; step.Writes() {
			writing--
		}
		if o.err != nil && (e.restoring == nil || ctx.Err() != nil || errors.Is(o.err, cluster.ErrLockLost)) {
			stop(&stepError{step: step, err: o.err})
			stopped = true
		} else if o.err != nil {
			causes[step.ID] = &stepError{step: step, err: o.err}
			e.failures = append(e.failures, causes[step.ID])
		}
		g.ended(o.index)
	}
	if !stopped {
		return e.reportUnrestored(causes)
	} else if err := context.Cause(ctx); !errors.Is(err, context.Canceled) || errors.As(err, new(*stepError)) {
		return err
	}
	return errInterrupted
}
