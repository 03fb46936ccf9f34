package lifecycle

import (
	"context"
	"fmt"
	"strings"

	"github.com/meshctl/meshctl/internal/cluster"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

func (e *execution) release(step plan.Step) *model.Release {
	namespace, name, _ := strings.Cut(step.Release, "/")
	return e.inv.Release(namespace, name)
}

// runHook replaces what an earlier run of the hook left, creates its object and, for a Job or a pod, awaits the result.
func (e *execution) runHook(ctx context.Context, step plan.Step, progress progress) error {
	hook, err := e.records.Hook(e.release(step), step.Index)
	if err != nil {
		return err
	}
	if step.UID != "" {
		if err := e.deleteTarget(ctx, step.Target()); err != nil {
			return err
		}
		if err := e.awaitGone(ctx, []model.Target{step.Target()}, nil, progress); err != nil {
			return err
		}
	}
	content, err := e.client.Create(ctx, hook)
	if err != nil {
		return err
	}
	created := cluster.TargetOf(content)
	e.mu.Lock()
	e.created[created.Key()], e.known[created.UID] = created.UID, true
	e.mu.Unlock()
	if t := created.Type(); t != model.TypeJob && t != model.TypePod {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, e.options.Timeout)
	defer cancel()
	if err = e.client.Await(ctx, []cluster.Condition{{Of: created.Ref, Pending: hookPending}}, progress); err != nil {
		return fmt.Errorf("%s: %w (--no-hooks skips the hooks)", step.Reason, err)
	}
	return nil
}

func hookPending(objects []*model.Object) (pending []string, err error) {
	// One that is gone has finished: a Job can be set to delete itself.
	for _, o := range objects {
		switch {
		case o.Workload != nil && o.Workload.Failed:
			return nil, fmt.Errorf("%w: %s", errGaveUp, o.Workload.Unfinished)
		case o.Pod != nil && o.Pod.Failed:
			return nil, fmt.Errorf("%w: the pod failed", errGaveUp)
		case o.Workload != nil && o.Workload.Unfinished != "", o.Pod != nil && !o.Pod.Finished:
			pending = append(pending, o.String()+" to complete")
		}
	}
	return pending, nil
}

// clearHooks deletes the hooks' objects. It first records that they ran, since a second run may not find what they expect.
func (e *execution) clearHooks(ctx context.Context, step plan.Step, progress progress) error {
	if err := e.updateRecord(ctx, func(r *runRecord) { r.Ledger.Done = append(r.Ledger.Done, step.ID) }); err != nil {
		return err
	}
	var targets []model.Target
	for _, target := range step.Targets {
		e.mu.Lock()
		target.UID = e.created[target.Key()]
		e.mu.Unlock()
		if err := e.deleteTarget(ctx, target); err != nil {
			return err
		}
		targets = append(targets, target)
	}
	return e.awaitGone(ctx, targets, step.PodsOf, progress)
}
