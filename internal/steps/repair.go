package steps

import (
	"context"
	"errors"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/meshctl/meshctl/internal/cluster"
	"github.com/meshctl/meshctl/internal/rules/apiobject"
	"github.com/meshctl/meshctl/internal/rules/undo"
	"github.com/meshctl/meshctl/internal/rules/verify"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

var _ = declare(action[model.Target]{
	traits: traits{name: plan.Nudge, wording: Wording{Verb: "have Kubernetes look again at"}},
	args:   target,
	do:     nudge,
})

// nudge ends a controller's back-off, which only a change to the object itself does.
func nudge(ctx context.Context, t *Task, target model.Target) error {
	o := t.Before.Inv.Get(target.Key())
	if o == nil || o.APIService == nil {
		return touch(ctx, t, target)
	}
	// An APIService is touched until discovery lists it. That only shortens the wait beside it, so it never fails.
	outcome := ErrSkipped
	cluster.Poll(ctx, shortPause, 5*time.Second, func() bool {
		served, _ := t.Client.Serves(ctx, nil, []string{o.APIService.GroupVersion})
		if served || touch(ctx, t, target) != nil {
			return true
		}
		outcome = nil
		return false
	})
	return outcome
}

// touch overwrites nothing, so it needs no backup.
func touch(ctx context.Context, t *Task, target model.Target) error {
	err := t.Client.Edit(ctx, target, func(o *unstructured.Unstructured) error {
		now := t.Client.Now().UTC().Format(time.RFC3339Nano)
		return unstructured.SetNestedField(o.Object, now, "metadata", "annotations", undo.NudgedAnnotation)
	})
	if errors.Is(err, cluster.ErrGone) {
		return nil
	}
	return err
}

var _ = declare(action[[]model.Target]{
	traits: traits{name: plan.WaitRepaired, wording: Wording{Clause: says("wait until gone")}},
	args:   targets,
	do:     awaitRepaired,
})

// rediagnoseEvery leaves the namespace controller time for one pass, which comes 5 s after a change.
const rediagnoseEvery = 6 * time.Second

// awaitRepaired watches objects go, and meanwhile looks for causes that were hidden when the plan was made.
func awaitRepaired(ctx context.Context, t *Task, hanging []model.Target) error {
	ctx, stop := context.WithCancelCause(ctx)
	var looking sync.WaitGroup
	looking.Go(func() {
		_ = wait.PollUntilContextCancel(ctx, rediagnoseEvery, false, func(ctx context.Context) (bool, error) {
			if fresh, err := t.Replan(ctx); err == nil && verify.Uncovers(t.Plan, fresh) {
				stop(ErrReplan)
			}
			return false, nil
		})
	})
	err := t.Client.Await(ctx, cluster.Gone(hanging), t.Progress)
	stop(nil)
	looking.Wait()
	return err
}

var _ = declare(action[string]{
	traits: traits{name: plan.ReviveNamespace, wording: Wording{Verb: "create and delete"}},
	args:   objectName,
	do:     reviveNamespace,
})

func objectName(s plan.Step) string { return s.Object.Name }

// reviveNamespace creates a namespace and deletes it at once, so that its controller removes what was stranded.
func reviveNamespace(ctx context.Context, t *Task, name string) error {
	if abandoned := t.Before.Inv.Namespace(name); abandoned != nil {
		return t.delete(ctx, abandoned.Target())
	}
	ns, stamp := apiobject.NewNamespace(name), t.Started.UTC().Format(time.RFC3339Nano)
	ns.SetAnnotations(map[string]string{plan.RevivedAnnotation: stamp})
	if _, err := t.Client.Create(ctx, ns); err != nil && !apierrors.IsAlreadyExists(err) {
		return err
	}
	live, err := t.Client.Get(ctx, model.NamespaceRef(name))
	if err != nil {
		return err
	}
	if live.GetAnnotations()[plan.RevivedAnnotation] != stamp {
		return errors.New("somebody else has just created this namespace, so it is left alone")
	}
	return t.delete(ctx, apiobject.TargetOf(live))
}
