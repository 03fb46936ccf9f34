package steps

import (
	"context"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/cluster"
	"github.com/meshctl/meshctl/internal/observe"
	"github.com/meshctl/meshctl/internal/rules/verify"
	"github.com/meshctl/meshctl/model"
)

// awaitUnlessCrashing waits for conditions, but gives up once only crashes keep the workloads among some of a mesh's
// own objects from being ready. A Deployment would not say so for ten minutes.
func (t *Task) awaitUnlessCrashing(ctx context.Context, conditions []cluster.Condition, own func() []model.Ref) error {
	ctx, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	go func() {
		var first verify.Crashes
		// Most waits are over before the first look.
		_ = wait.PollUntilContextCancel(ctx, 5*time.Second, false, func(ctx context.Context) (bool, error) {
			workloads, look := amongWorkloads(own())
			if len(workloads) == 0 {
				return true, nil
			}
			var now observe.View
			if t.Inspect(ctx, look, func(v observe.View) error { now = v; return nil }) != nil {
				return false, nil //nolint:nilerr // The wait itself reports what cannot be read.
			}
			crashes := verify.OnlyCrashes(now.Inv, t.Before.Inv.Snapshot, workloads)
			if err := crashes.Hopeless(now.Inv, first); err != nil {
				giveUp(err)
			} else if !maps.EqualFunc(crashes, first, func(_, _ int32) bool { return true }) {
				first = crashes
			}
			return false, nil
		})
	}()
	return t.Client.Await(ctx, conditions, t.Progress)
}

// amongWorkloads returns the workloads among some objects, and the look that shows them with their pods.
func amongWorkloads(objects []model.Ref) (workloads []model.Key, look observe.Look) {
	types := []model.Type{model.TypeDeployment, model.TypeStatefulSet, model.TypeDaemonSet}
	look.NoReleases = true
	look.Types = func(r model.Resource) bool { return r.Type == model.TypePod || slices.Contains(types, r.Type) }
	for _, o := range objects {
		if !slices.Contains(types, o.Type()) {
			continue
		}
		workloads = append(workloads, o.Key())
		if !slices.Contains(look.Namespaces, o.Namespace) {
			look.Namespaces = append(look.Namespaces, o.Namespace)
		}
	}
	return workloads, look
}

// ifOwn returns a workload if it is part of a mesh. An application may crash until what it calls has been restarted.
func (t *Task) ifOwn(profile *model.Profile, workload model.Ref) []model.Ref {
	inv := t.Before.Inv
	if o := inv.Get(workload.Key()); o == nil || profile == nil ||
		cleanup.FindMesh(inv, profile).PartOf(inv, o) == nil {
		return nil
	}
	return []model.Ref{workload}
}
