package ops

import (
	"context"

	"github.com/meshctl/meshctl/internal/run"
	"github.com/meshctl/meshctl/plan"
)

// Repair frees namespaces that hang in Terminating.
type Repair struct {
	plan.RepairRequest
	removal
}

var _ = register(func() run.Operation { return &Repair{} })

// Command implements run.Operation.
func (*Repair) Command() string { return "repair-namespace" }

// Kind implements run.Operation.
func (*Repair) Kind() string { return "repair" }

// Next implements run.Operation.
func (r *Repair) Next(ctx context.Context, now *run.Situation) (*run.Stage, error) {
	return planRemoval(ctx, now, func() (*plan.Plan, error) {
		return plan.Repair(now.Inv, r.RepairRequest, now.Setting), nil
	})
}
