package ops

import (
	"context"

	"github.com/meshctl/meshctl/internal/rules/verify"
	"github.com/meshctl/meshctl/internal/run"
	"github.com/meshctl/meshctl/plan"
)

// Cleanup removes the whole cluster's orphans.
type Cleanup struct {
	plan.CleanupRequest
	removal
}

var _ = register(func() run.Operation { return &Cleanup{} })

// Command implements run.Operation.
func (*Cleanup) Command() string { return "cleanup" }

// Kind implements run.Operation.
func (*Cleanup) Kind() string { return "cleanup" }

// Next implements run.Operation.
func (c *Cleanup) Next(ctx context.Context, now *run.Situation) (*run.Stage, error) {
	stage, err := planRemoval(ctx, now, func() (*plan.Plan, error) {
		return plan.Cleanup(now.Inv, c.CleanupRequest, now.Setting), nil
	})
	if err != nil {
		return nil, err
	}
	stage.Followed = verify.Collected(now.Inv, stage.Plan)
	return stage, nil
}
