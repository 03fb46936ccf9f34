package steps

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/meshctl/meshctl/internal/cluster"
	"github.com/meshctl/meshctl/internal/prose"
	"github.com/meshctl/meshctl/internal/rules/verify"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

var _ = declare(action[[]model.Target]{
	traits: traits{name: plan.Verify, wording: Wording{Clause: says("confirm with a fresh look")}},
	args:   targets,
	do:     confirmGone,
})

// confirmGone trusts no earlier answer: it reads again, and also reports what has come back under a deleted name.
func confirmGone(ctx context.Context, t *Task, deleted []model.Target) error {
	names := map[model.Key]bool{}
	for _, target := range deleted {
		names[target.Key()] = true
	}
	outside := slices.DeleteFunc(slices.Clone(deleted), func(target model.Target) bool {
		return names[model.NamespaceRef(target.Namespace).Key()]
	})
	var returned table[string, *model.Object]
	conditions := cluster.Gone(outside)
	for i, condition := range conditions {
		conditions[i].Pending = func(objects []*model.Object) ([]string, error) {
			for _, o := range objects {
				if names[o.Key()] && t.Before.Inv.ByUID(o.UID) == nil {
					returned.set(o.UID, o)
				}
			}
			return condition.Pending(objects)
		}
	}
	if err := t.Client.Await(ctx, conditions, t.Progress); err != nil {
		return err
	}
	if back := returned.clone(); len(back) > 0 {
		for _, o := range slices.SortedFunc(maps.Values(back), model.CompareObjects) {
			t.Report.AddFindings(verify.Returned(o))
		}
		return fmt.Errorf("%s came back", prose.Count(len(back), "deleted object"))
	}
	if t.Removed == nil {
		return nil
	}
	return t.Removed(ctx, t)
}

var _ = declare(action[[]model.Target]{
	traits: traits{name: plan.Probe, wording: Wording{Clause: says("prove that injection works")}},
	args:   targets,
	do:     func(ctx context.Context, t *Task, judged []model.Target) error { return t.ClosingLook(ctx, t, judged) },
})
