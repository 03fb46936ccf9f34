package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/meshctl/meshctl/internal/cluster"
	"github.com/meshctl/meshctl/internal/prose"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

func (e *execution) delete(ctx context.Context, step plan.Step, _ progress) error {
	if o := e.inv.ByUID(step.UID); o != nil && o.CRD != nil {
		if err := e.guardInstances(ctx, o); err != nil {
			return err
		}
	}
	return e.deleteTarget(ctx, step.Target())
}

func (e *execution) deleteTarget(ctx context.Context, target model.Target) error {
	if err := e.backup.deleting(target.UID); err != nil {
		return err
	}
	gone, err := e.deleteSaved(ctx, target)
	e.mu.Lock()
	defer e.mu.Unlock()
	e.gone[target.UID] = gone && err == nil
	return err
}

// deleteSaved deletes an object on condition that it is the version in the backup, and saves it again whenever it is not.
func (e *execution) deleteSaved(ctx context.Context, target model.Target) (gone bool, err error) {
	const tries = 4
	for range tries {
		if gone, err = e.client.Delete(ctx, target, e.backup.version(target.UID)); !errors.Is(err, cluster.ErrChanged) {
			return gone, err
		}
		live, err := e.client.Get(ctx, target.Ref)
		if err != nil || string(live.GetUID()) != target.UID {
			return true, cluster.IgnoreGone(err)
		}
		if err := e.backup.save(live); err != nil {
			return false, err
		}
	}
	// It changes faster than a request travels. A watch shows the state in which it goes.
	end := e.follow(ctx, []model.Target{target})
	gone, err = e.client.Delete(ctx, target, "")
	return gone, errors.Join(err, end(2*time.Second))
}

func (e *execution) isGone(uid string) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.gone[uid]
}

func (e *execution) knownUIDs() map[string]bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return maps.Clone(e.known)
}

// guardInstances counts a CRD's instances once more, since its deletion cannot be taken back.
func (e *execution) guardInstances(ctx context.Context, crd *model.Object) error {
	if len(crd.CRD.Served) == 0 {
		return nil
	}
	version := crd.CRD.Served[max(slices.Index(crd.CRD.Served, crd.CRD.Storage), 0)]
	instances, err := e.client.List(ctx, model.Ref{APIVersion: crd.CRD.Type.Group() + "/" + version, Kind: crd.CRD.Type.Kind()})
	if err != nil {
		return fmt.Errorf("count its instances: %w", err)
	} else if len(instances) == 0 {
		return nil
	}
	known := e.knownUIDs()
	instances = slices.DeleteFunc(instances, func(o *model.Object) bool { return known[o.UID] })
	var arrived []model.Ref
	for _, o := range instances {
		if !e.plan.Expected.Runtime.Includes(o, e.plan.Expected.Homes) {
			arrived = append(arrived, o.Ref)
		}
	}
	if len(arrived) == 0 {
		return e.backUpLate(ctx, instances)
	}
	e.addFindings(model.Finding{
		Code: model.CustomResources, Severity: model.Error, Object: crd.Ref, Related: arrived,
		Message: fmt.Sprintf("%s appeared after the plan was made, so CRD %s was not deleted.", prose.Some(arrived, 5), crd.Name),
		Remedy:  "Run the command again, to plan with them.",
	})
	return errors.New("it has new instances")
}

func (e *execution) forceDelete(ctx context.Context, step plan.Step, _ progress) error {
	return e.client.ForceDelete(ctx, step.Target())
}

func (e *execution) waitGone(ctx context.Context, step plan.Step, progress progress) error {
	return e.awaitGone(ctx, step.Targets, step.PodsOf, progress)
}

// awaitGone waits for objects to go, and for the pods of workloads to end, including pods that no snapshot has seen.
func (e *execution) awaitGone(ctx context.Context, targets []model.Target, podsOf []model.Key, progress progress) error {
	var namespaces []string
	for _, key := range podsOf {
		if key.Type.RunsPods() && !slices.Contains(namespaces, key.Namespace) {
			namespaces = append(namespaces, key.Namespace)
		}
	}
	pods := map[string]bool{}
	e.mu.Lock()
	targets = slices.DeleteFunc(slices.Clone(targets), func(t model.Target) bool {
		pods[t.UID] = t.Type() == model.TypePod && slices.Contains(namespaces, t.Namespace)
		return e.gone[t.UID] || pods[t.UID]
	})
	e.mu.Unlock()
	conditions := cluster.Gone(targets)
	for _, namespace := range namespaces {
		conditions = append(conditions, cluster.Condition{Of: podsIn(namespace), Pending: func(objects []*model.Object) (pending []string, _ error) {
			for _, pod := range objects {
				if pods[pod.UID] || slices.Contains(podsOf, model.WorkloadOf(pod)) {
					pending = append(pending, cluster.Lingering(pod))
				}
			}
			return pending, nil
		}})
	}
	return e.client.Await(ctx, conditions, progress)
}

func podsIn(namespace string) model.Ref {
	return model.Ref{APIVersion: "v1", Kind: "Pod", Namespace: namespace}
}
