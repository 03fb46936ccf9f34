package steps

import (
	"context"
	"fmt"
	"slices"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/observe"
	"github.com/meshctl/meshctl/internal/prose"
	"github.com/meshctl/meshctl/internal/rules/undo"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

// ProveRestored is the second witness. What was written must be there, and what was healthy when it was saved must
// be again.
func ProveRestored(ctx context.Context, t *Task, healthy []model.Target) error {
	now, err := t.Everything(ctx)
	if err != nil {
		return err
	}
	var meshes []*cleanup.Mesh
	for _, profile := range t.Profiles {
		if m := cleanup.FindMesh(now.Inv, profile); m.Installed() {
			meshes = append(meshes, m)
		}
	}
	h := t.Health(ctx, now.Inv, meshes, observe.Probing{})
	t.Report.AddNotes(h.Notes...)
	if ctx.Err() != nil {
		// Probes that were cut short show no fault.
		return context.Cause(ctx)
	}
	created := slices.DeleteFunc(slices.Clone(t.Plan.Steps), func(s plan.Step) bool {
		return s.Action != plan.Create || !t.Done(s)
	})
	findings, faults := undo.Judge(now.Inv, h.Findings, created, healthy)
	// Of the notes, only unproved injection says something about what came back.
	t.Report.AddFindings(slices.Concat(h.Injection, findings)...)
	if faults > 0 {
		return fmt.Errorf("what came back has %s", prose.Count(faults, "error"))
	}
	return nil
}
