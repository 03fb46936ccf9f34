package steps

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/meshctl/meshctl/internal/cluster"
	"github.com/meshctl/meshctl/internal/rules/apiobject"
	"github.com/meshctl/meshctl/internal/rules/verify"
	"github.com/meshctl/meshctl/internal/store"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

// hook is one of a release's delete hooks.
type hook struct {
	release, event string
	index          int
	// leftover has a UID if an earlier run of the hook left its object behind.
	leftover model.Target
}

var _ = declare(action[hook]{
	traits: traits{
		name: plan.RunHook,
		wording: Wording{
			Verb: "run hooks:", Slow: true,
			Line: func(s plan.Step) string { return "run hook " + s.Object.String() },
		},
	},
	args: func(s plan.Step) hook { return hook{s.Release, s.Reason, s.Index, s.Target()} },
	do:   runHook,
})

// runHook replaces what an earlier run of the hook left, and creates its object. It awaits a Job's or a pod's result.
func runHook(ctx context.Context, t *Task, h hook) error {
	namespace, name, _ := strings.Cut(h.release, "/")
	manifest, err := t.Before.Records.Hook(t.Before.Inv.Release(namespace, name), h.index)
	if err != nil {
		return err
	}
	if h.leftover.UID != "" {
		if err := deleteAndAwait(ctx, t, departure{objects: []model.Target{h.leftover}}); err != nil {
			return err
		}
	}
	content, err := t.Client.Create(ctx, manifest)
	if err != nil {
		return err
	}
	created := apiobject.TargetOf(content)
	t.created.set(created.Key(), created.UID)
	t.saved.set(created.UID, true)
	if created.Type() != model.TypeJob && created.Type() != model.TypePod {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, t.Timeout)
	defer cancel()
	err = t.Client.Await(ctx, []cluster.Condition{{Of: created.Ref, Pending: verify.HookPending}}, t.Progress)
	if err != nil {
		return fmt.Errorf("%s: %w (--no-hooks skips the hooks)", h.event, err)
	}
	return nil
}

var _ = declare(action[departure]{
	traits: traits{name: plan.ClearHooks, wording: Wording{Line: says("clear hooks"), Slow: true}},
	args:   func(s plan.Step) departure { return departure{slices.Clone(s.Targets), s.PodsOf} },
	do:     clearHooks,
})

// clearHooks deletes the hooks' objects. It first records that they ran, since a second run of them may not find
// what they expect.
func clearHooks(ctx context.Context, t *Task, d departure) error {
	err := t.Record.Update(ctx, func(r *store.Record) { r.Ledger.Done = append(r.Ledger.Done, t.step.ID) })
	if err != nil {
		return err
	}
	for i, target := range d.objects {
		d.objects[i].UID = t.created.get(target.Key())
	}
	return deleteAndAwait(ctx, t, d)
}

func deleteAndAwait(ctx context.Context, t *Task, d departure) error {
	for _, target := range d.objects {
		if err := t.delete(ctx, target); err != nil {
			return err
		}
	}
	return awaitGone(ctx, t, d)
}
