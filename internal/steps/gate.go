package steps

import (
	"context"
	"fmt"

	"github.com/meshctl/meshctl/plan"
)

var _ = declare(action[plan.Step]{
	traits: traits{name: plan.Gate, once: true, wording: Wording{
		Line: func(s plan.Step) string {
			if s.Wave == 0 {
				return "ask the gates " + s.Reason
			}
			return fmt.Sprint("ask the gates after wave ", s.Wave)
		},
		Implied: true,
	}},
	args: func(s plan.Step) plan.Step { return s },
	do:   func(ctx context.Context, t *Task, s plan.Step) error { return t.Gate(ctx, s, t.Progress) },
})
