package gate

import (
	"context"
	"fmt"
	"time"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/cluster"
	"github.com/meshctl/meshctl/internal/rules/verify"
	"github.com/meshctl/meshctl/model"
)

// Workloads is the built-in gate. It watches those that a run has restarted.
type Workloads struct {
	client *cluster.Client
	pods   *cluster.Mirror
	order  []model.Key
	rolled map[model.Key]verify.Rolled
}

// Watch makes no request until workloads are added. It ends with the context.
func Watch(ctx context.Context, client *cluster.Client) *Workloads {
	pods := model.Resource{Type: model.TypePod, APIVersion: "v1", Plural: "pods", Namespaced: true}
	return &Workloads{client: client, pods: client.Mirror(ctx, pods), rolled: map[model.Key]verify.Rolled{}}
}

func (w *Workloads) look(ctx context.Context, afresh bool) (map[model.Key][]*model.Object, error) {
	pods := map[model.Key][]*model.Object{}
	err := w.pods.Each(ctx, afresh, func(pod *model.Object) {
		if !pod.Terminating() && !pod.Pod.Finished {
			pods[model.WorkloadOf(pod)] = append(pods[model.WorkloadOf(pod)], pod)
		}
	})
	if err != nil {
		return nil, fmt.Errorf("read the pods that have been restarted: %w", err)
	}
	return pods, nil
}

// Add watches some workloads from now on, but for those that were broken before the run touched them.
func (w *Workloads) Add(ctx context.Context, before *cleanup.Inventory, workloads []model.Target) error {
	pods, err := w.look(ctx, false)
	for _, workload := range workloads {
		key := workload.Key()
		if _, known := w.rolled[key]; !known && verify.BrokenBefore(before, key) {
			continue
		} else if !known {
			w.order = append(w.order, key)
		}
		w.rolled[key] = verify.NewRolled(workload.Ref, pods[key], before.Time)
	}
	return err
}

// Check fails if one of them has crashed, or stays unavailable for some time. afresh does not trust the watch to have
// seen what has only just happened.
func (w *Workloads) Check(
	ctx context.Context, at Moment, afresh bool, patience time.Duration, progress func([]string),
) error {
	if len(w.order) == 0 {
		return nil
	}
	for began := time.Now(); ; afresh = false {
		failure, final, err := w.judge(ctx, afresh)
		if failure == nil || err != nil {
			return err
		} else if failure.Moment = at; final || time.Since(began) >= patience {
			return failure
		}
		progress([]string{failure.Object.String() + " to be available again"})
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(time.Second / 4):
		}
	}
}

// judge returns the worst harm, and whether waiting cannot mend it.
func (w *Workloads) judge(ctx context.Context, afresh bool) (failure *Failure, final bool, err error) {
	pods, err := w.look(ctx, afresh)
	if err != nil {
		return nil, false, err
	}
	for _, key := range w.order {
		r := w.rolled[key]
		if crash := r.Crashed(pods[key]); crash != "" {
			return &Failure{Object: r.Ref, Cause: fmt.Sprintf("in %s, %s", r.Ref, crash)}, true, nil
		} else if failure != nil || r.Unavailable(pods[key]) == "" {
			continue
		}
		// It may have been scaled down, or deleted, on purpose.
		replicas, err := w.replicas(ctx, r.Ref)
		if err != nil {
			return nil, false, err
		}
		r.Replicas = min(r.Replicas, replicas)
		if w.rolled[key] = r; r.Unavailable(pods[key]) != "" {
			failure = &Failure{
				Object: r.Ref,
				Cause:  fmt.Sprintf("%s is no longer available: %s", r.Ref, r.Unavailable(pods[key])),
			}
		}
	}
	return failure, false, nil
}

func (w *Workloads) replicas(ctx context.Context, ref model.Ref) (int, error) {
	content, err := w.client.Get(ctx, ref)
	if err != nil {
		return 0, cluster.IgnoreGone(err)
	}
	described, err := cluster.Describe(content)
	if err != nil || described.Workload == nil {
		return 0, err
	}
	return int(described.Workload.Replicas), nil
}
