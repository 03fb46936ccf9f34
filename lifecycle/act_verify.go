package lifecycle

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/cluster"
	"github.com/meshctl/meshctl/internal/prose"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

// verify trusts no earlier answer: it reads again, and also reports what has come back under a deleted name.
func (e *execution) verify(ctx context.Context, step plan.Step, progress progress) error {
	deletedNamespaces := map[string]bool{}
	for _, target := range step.Targets {
		if target.Type() == model.TypeNamespace {
			deletedNamespaces[target.Name] = true
		}
	}
	names := map[model.Key]bool{}
	targets := slices.DeleteFunc(slices.Clone(step.Targets), func(t model.Target) bool {
		names[t.Key()] = true
		return deletedNamespaces[t.Namespace]
	})
	var mu sync.Mutex
	returned := map[string]*model.Object{}
	conditions := cluster.Gone(targets)
	for i, condition := range conditions {
		conditions[i].Pending = func(objects []*model.Object) ([]string, error) {
			mu.Lock()
			defer mu.Unlock()
			for _, o := range objects {
				if names[o.Key()] && e.inv.ByUID(o.UID) == nil {
					returned[o.UID] = o
				}
			}
			return condition.Pending(objects)
		}
	}
	if err := e.client.Await(ctx, conditions, progress); err != nil {
		return err
	}
	for _, o := range returned {
		e.addFindings(returnedFinding(o))
	}
	if len(returned) > 0 {
		return fmt.Errorf("%s came back", prose.Count(len(returned), "deleted object"))
	}
	if e.request.Uninstall == nil {
		return nil
	}
	return e.confirmNothingLeft(ctx, *e.request.Uninstall)
}

// confirmNothingLeft asks the whole cluster afresh for anything of the target, whether or not the plan knew of it.
func (e *execution) confirmNothingLeft(ctx context.Context, req plan.UninstallRequest) error {
	v, err := e.observe(ctx, cluster.Look{Fields: cleanup.FieldsToRead(e.profiles)}, noRelease)
	if err != nil {
		return err
	}
	if err := e.newGap(v.inv.Snapshot); err != nil {
		return fmt.Errorf("whether anything is left cannot be told: %w", err)
	}
	if mesh, _, _ := strings.Cut(e.plan.Subject, " "); req.Release == "" {
		req.Mesh = mesh
	}
	left, traces := e.plan.Left(v.inv, req, e.profiles)
	for _, o := range traces {
		e.report.Kept = append(e.report.Kept, cleanup.Kept{Object: o.Ref, Reason: "the release leaves it behind"})
	}
	for _, o := range left {
		e.addFindings(model.Finding{
			Code: model.OrphanedCRD, Severity: model.Error, Object: o.Ref, Message: o.String() + " belongs to what was removed, and is still there.",
			Remedy: "Stop whatever made it. Then run the command again, or delete it.",
		})
	}
	if len(left) > 0 {
		return fmt.Errorf("a fresh look found %s left", prose.Count(len(left), "object"))
	}
	return nil
}
