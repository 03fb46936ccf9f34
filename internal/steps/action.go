// Package steps declares each action once: its arguments, what it does, and how it reads.
package steps

import (
	"context"
	"slices"

	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

// action is the declaration of one kind of step. A is what it needs of the step's stored form.
type action[A any] struct {
	traits
	args func(plan.Step) A
	do   func(context.Context, *Task, A) error
}

// traits are what is known of an action without its arguments.
type traits struct {
	name    plan.Action
	wording Wording
	// once is set if a failure leaves something that only a new plan can go on from.
	once bool
	// takesOnly is set if it only takes marks or entries, which a restore can put back without touching the rest.
	takesOnly bool
}

// declared is an action with its arguments hidden behind the stored form.
type declared struct {
	traits
	do func(context.Context, *Task) error
}

var actions = map[plan.Action]declared{}

// declare makes an action known. Its result only lets a declaration stand at the top level of a file.
func declare[A any](a action[A]) bool {
	d := declared{traits: a.traits}
	d.do = func(ctx context.Context, t *Task) error { return a.do(ctx, t, a.args(t.step)) }
	actions[a.name] = d
	return true
}

// The arguments that several actions take.

func target(s plan.Step) model.Target { return s.Target() }

func targets(s plan.Step) []model.Target { return s.Targets }

// Edits returns the steps that only take something from an object.
func Edits(p *plan.Plan) []plan.Step {
	return slices.DeleteFunc(slices.Clone(p.Steps), func(s plan.Step) bool { return !actions[s.Action].takesOnly })
}
