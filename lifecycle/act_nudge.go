package lifecycle

import (
	"context"
	"errors"
	"time"

	"github.com/meshctl/meshctl/internal/cluster"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/meshctl/meshctl/plan"
)

const nudgeAnnotation = "meshctl.io/nudged"

// nudge ends a controller's back-off, which only a change to the object itself does.
func (e *execution) nudge(ctx context.Context, step plan.Step, _ progress) error {
	if o := e.inv.Get(step.Object.Key()); o != nil && o.APIService != nil {
		return e.nudgeAggregator(ctx, step, o.APIService.GroupVersion)
	}
	return e.touch(ctx, step)
}

// nudgeAggregator touches an APIService until discovery lists it. It only shortens the wait that runs beside it, so it never fails.
func (e *execution) nudgeAggregator(ctx context.Context, step plan.Step, groupVersion string) error {
	outcome := errSkipped
	for wait := 50 * time.Millisecond; ; wait = min(2*wait, 5*time.Second) {
		if served, _ := e.client.Serves(ctx, nil, []string{groupVersion}); served || e.touch(ctx, step) != nil {
			return outcome
		}
		if outcome = nil; !pause(ctx, wait) {
			return outcome
		}
	}
}

func (e *execution) touch(ctx context.Context, step plan.Step) error {
	// A nudge overwrites nothing, so it needs no backup.
	err := e.client.Edit(ctx, step.Target(), func(o *unstructured.Unstructured) error {
		return unstructured.SetNestedField(o.Object, e.client.Now().UTC().Format(time.RFC3339Nano), "metadata", "annotations", nudgeAnnotation)
	})
	if errors.Is(err, cluster.ErrGone) {
		return nil
	}
	return err
}
