package steps

import (
	"context"
	"fmt"
	"strings"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/prose"
	"github.com/meshctl/meshctl/internal/rules/verify"
	"github.com/meshctl/meshctl/plan"
)

// ConfirmNothingLeft asks the whole cluster afresh for anything of the target, whether or not the plan knew of it.
func ConfirmNothingLeft(ctx context.Context, t *Task, req plan.UninstallRequest) error {
	now, err := t.Everything(ctx)
	if err != nil {
		return err
	}
	if err := t.Teardown().NewGap(now.Inv.Snapshot); err != nil {
		return fmt.Errorf("whether anything is left cannot be told: %w", err)
	}
	if req.Release == "" {
		req.Mesh, _, _ = strings.Cut(t.Plan.Subject, " ")
	}
	left, traces := t.Plan.Left(now.Inv, req, t.Profiles)
	for _, o := range traces {
		t.Report.AddKept(cleanup.Kept{Object: o.Ref, Reason: "the release leaves it behind"})
	}
	for _, o := range left {
		t.Report.AddFindings(verify.Left(o))
	}
	if len(left) > 0 {
		return fmt.Errorf("a fresh look found %s left", prose.Count(len(left), "object"))
	}
	return nil
}
