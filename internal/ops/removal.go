package ops

import (
	"context"
	"slices"

	"github.com/meshctl/meshctl/internal/input"
	"github.com/meshctl/meshctl/internal/observe"
	"github.com/meshctl/meshctl/internal/run"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

// removal is what the operations that delete have in common. They look at everything, since garbage collection
// reaches into every namespace.
type removal struct{}

// Prepare implements run.Operation.
func (removal) Prepare(context.Context, *run.Engine) error { return nil }

// Look implements run.Operation.
func (removal) Look() observe.Look { return observe.Look{} }

// planRemoval tries again, in the namespaces that the plan deletes and in those given, what could not be read
// across the cluster.
func planRemoval(
	ctx context.Context, now *run.Situation, planner func() (*plan.Plan, error), namespaces ...string,
) (*run.Stage, error) {
	// Events tell a failing network plugin from a slow shutdown, so they matter only where a pod is ending.
	if slices.ContainsFunc(now.Inv.OfType(model.TypePod), (*model.Object).Terminating) {
		now.AddEvents(ctx, now.Inv.Snapshot)
	}
	p, err := planner()
	if err != nil {
		return nil, input.Bad(err)
	}
	namespaces = slices.Compact(slices.Sorted(slices.Values(append(namespaces, namespacesOf(p)...))))
	hidden := slices.ContainsFunc(now.Inv.Gaps, func(g model.Gap) bool { return now.Inv.Resources[g.Type].Namespaced })
	if hidden && len(namespaces) > 0 {
		if now.View, err = now.FillGaps(ctx, now.View, namespaces); err != nil {
			return nil, err
		}
		p, err = planner()
	}
	if err == nil && !now.Admitted(ctx, p, now.DryRun) {
		p, err = planner()
	}
	if err != nil {
		return nil, input.Bad(err)
	}
	return now.Stage(p), nil
}

// namespacesOf names the namespaces that a plan deletes, changes or waits for.
func namespacesOf(p *plan.Plan) (names []string) {
	for _, step := range p.Steps {
		for _, target := range append([]model.Target{step.Target()}, step.Targets...) {
			if target.Type() == model.TypeNamespace {
				names = append(names, target.Name)
			}
		}
	}
	return names
}
