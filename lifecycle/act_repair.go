package lifecycle

import (
	"context"
	"errors"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/meshctl/meshctl/internal/cluster"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

// rediagnoseEvery leaves the namespace controller time for one pass, which comes 5 s after a change.
const rediagnoseEvery = 6 * time.Second

// waitRepaired watches the targets go, and meanwhile looks for causes that were hidden when the plan was made.
func (e *execution) waitRepaired(ctx context.Context, step plan.Step, progress progress) error {
	ctx, stop := context.WithCancelCause(ctx)
	looked := make(chan struct{})
	go func() {
		defer close(looked)
		for pause(ctx, rediagnoseEvery) {
			if fresh, err := e.decide(ctx, e.request); err == nil && e.uncovers(fresh.plan) {
				stop(errRediagnosed)
			}
		}
	}()
	err := e.client.Await(ctx, cluster.Gone(step.Targets), progress)
	stop(nil)
	<-looked
	return err
}

func (e *execution) uncovers(fresh *plan.Plan) bool {
	return fresh.Blocked() || slices.ContainsFunc(fresh.Steps, func(s plan.Step) bool {
		planned := slices.ContainsFunc(e.plan.Steps, func(own plan.Step) bool { return own.ID == s.ID })
		return s.Writes() && s.Action != plan.Nudge && !planned
	})
}

func (e *execution) forceFinalize(ctx context.Context, step plan.Step, _ progress) error {
	return e.dropFinalizers(ctx, step, func(string) bool { return true })
}

func newNamespace(name string) *unstructured.Unstructured {
	ns := &unstructured.Unstructured{}
	ns.SetAPIVersion("v1")
	ns.SetKind("Namespace")
	ns.SetName(name)
	return ns
}

// reviveNamespace creates a namespace and deletes it at once, so that its controller removes what was stranded.
func (e *execution) reviveNamespace(ctx context.Context, step plan.Step, _ progress) error {
	if abandoned := e.inv.Namespace(step.Object.Name); abandoned != nil {
		return e.deleteTarget(ctx, abandoned.Target())
	}
	ns := newNamespace(step.Object.Name)
	stamp := e.started.UTC().Format(time.RFC3339Nano)
	ns.SetAnnotations(map[string]string{plan.RevivedAnnotation: stamp})
	if _, err := e.client.Create(ctx, ns); err != nil && !apierrors.IsAlreadyExists(err) {
		return err
	}
	live, err := e.client.Get(ctx, step.Object)
	if err != nil {
		return err
	}
	if live.GetAnnotations()[plan.RevivedAnnotation] != stamp {
		return errors.New("somebody else has just created this namespace, so it is left alone")
	}
	return e.deleteTarget(ctx, model.Target{Ref: step.Object, UID: string(live.GetUID())})
}
