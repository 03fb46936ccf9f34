package steps

import (
	"cmp"

	"github.com/meshctl/meshctl/plan"
)

// Wording says how an action reads. In a plan's summary, one with neither Verb nor Clause goes unmentioned.
type Wording struct {
	// Verb goes before the objects of a run of like steps.
	Verb string
	// Clause words a step whose object says nothing.
	Clause func(plan.Step) string
	// Line words one step in full. It defaults to the clause, or to the verb and the object.
	Line func(plan.Step) string
	// Slow is set for a write that takes long enough for a person to see it start and end.
	Slow bool
	// Implied is set if the step before it says it all.
	Implied bool
}

func says(text string) func(plan.Step) string { return func(plan.Step) string { return text } }

func reason(s plan.Step) string { return s.Reason }

// WordingOf returns how an action reads.
func WordingOf(action plan.Action) Wording { return actions[action].wording }

// Describe words one step.
func Describe(step plan.Step) string {
	switch w := WordingOf(step.Action); {
	case w.Line != nil:
		return w.Line(step)
	case w.Clause != nil:
		return w.Clause(step)
	default:
		return cmp.Or(w.Verb, string(step.Action)) + " " + step.Object.String()
	}
}
