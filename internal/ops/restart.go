package ops

import (
	"cmp"
	"context"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/meshctl/meshctl/internal/input"
	"github.com/meshctl/meshctl/internal/observe"
	"github.com/meshctl/meshctl/internal/run"
	"github.com/meshctl/meshctl/plan"
)

// Restart rolls the workloads whose proxy is missing or outdated.
type Restart struct{ plan.RestartRequest }

var _ = register(func() run.Operation { return &Restart{} })

// Command implements run.Operation.
func (*Restart) Command() string { return "restart" }

// Kind implements run.Operation.
func (*Restart) Kind() string { return "restart" }

func (r *Restart) pin(mesh string) { r.Mesh = cmp.Or(r.Mesh, mesh) }

// Prepare implements run.Operation.
func (r *Restart) Prepare(_ context.Context, e *run.Engine) error {
	if _, err := labels.Parse(r.Selector); err != nil {
		return input.Badf("--selector: %w", err)
	}
	return knownMesh(e, r.Mesh)
}

// Look implements run.Operation.
func (*Restart) Look() observe.Look { return observe.Starting }

// Next implements run.Operation.
func (r *Restart) Next(ctx context.Context, now *run.Situation) (*run.Stage, error) {
	m, err := now.FindMesh(now.View, r.Mesh)
	if err != nil {
		return nil, err
	}
	for _, name := range r.Chosen() {
		if err := namespaceExists(now.Inv, name); err != nil {
			return nil, err
		}
	}
	if m != nil {
		now.GatherEvidence(ctx, now.Inv, m, m.Injectors(now.Inv), append(r.Chosen(), "")[0])
	}
	planner := func() *plan.Plan { return plan.Restart(now.Inv, m, r.RestartRequest, now.Setting) }
	return now.Plan(ctx, now.DryRun, planner), nil
}
