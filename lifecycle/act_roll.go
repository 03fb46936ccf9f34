package lifecycle

import (
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/cluster"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

const restartedAnnotation = "kubectl.kubernetes.io/restartedAt"

// roll starts a rollout, as kubectl's restart does, and in the same write removes the step's marks or, in a restore, puts them back.
func (e *execution) roll(ctx context.Context, step plan.Step, progress progress) error {
	if err := e.awaitBudgets(ctx, step.Targets, progress); err != nil {
		return err
	}
	return e.edit(ctx, step, func(o *unstructured.Unstructured) error {
		if e.restoring == nil {
			for _, path := range markPaths(step) {
				unstructured.RemoveNestedField(o.Object, path...)
			}
		} else if err := undoEdit(o, e.restoring.Objects[step.Index].content(), step); err != nil {
			return err
		}
		stamp := e.started.UTC().Format(time.RFC3339Nano)
		return unstructured.SetNestedField(o.Object, stamp, append(marksPath(step.Object.Type()), "annotations", restartedAnnotation)...)
	})
}

func (e *execution) awaitBudgets(ctx context.Context, budgets []model.Target, progress progress) error {
	conditions := make([]cluster.Condition, len(budgets))
	for i, budget := range budgets {
		conditions[i] = cluster.Condition{Of: budget.Ref, Pending: func(objects []*model.Object) ([]string, error) {
			if len(objects) > 0 && objects[0].Budget.Allowed == 0 && objects[0].Budget.Unhealthy > 0 {
				return []string{budget.String() + " to allow a disruption"}, nil
			}
			return nil, nil
		}}
	}
	ctx, cancel := context.WithTimeout(ctx, e.options.Timeout)
	defer cancel()
	return e.client.Await(ctx, conditions, progress)
}

func rolloutPending(o *model.Object) ([]string, error) {
	switch w := o.Workload; {
	case w.Failed:
		return nil, fmt.Errorf("%s: %w: %s", o.Ref, errGaveUp, w.Unfinished)
	case w.Unfinished != "":
		return []string{o.String() + ": " + w.Unfinished}, nil
	}
	return nil, nil
}

// waitRollout waits for the rollout, then for the old pods to end, and confirms the new pods' proxy.
func (e *execution) waitRollout(ctx context.Context, step plan.Step, progress progress) error {
	profile, err := e.profile(step.Mesh)
	if err != nil {
		return err
	}
	err = e.client.Await(ctx, []cluster.Condition{{Of: step.Object, Pending: func(objects []*model.Object) ([]string, error) {
		if len(objects) == 0 {
			return nil, nil
		}
		return rolloutPending(objects[0])
	}}}, progress)
	if err != nil {
		return err
	}
	m, goal := &cleanup.Mesh{Profile: profile}, *step.Proxy
	if goal.Version != "" && len(e.proxyVersions) == 1 {
		// Values can choose another proxy than the chart's, which only the probe after an upgrade shows.
		goal.Version = e.proxyVersions[0]
	}
	return e.client.Await(ctx, []cluster.Condition{{Of: podsIn(step.Object.Namespace), Pending: func(pods []*model.Object) (pending []string, _ error) {
		for _, pod := range pods {
			if model.WorkloadOf(pod) != step.Object.Key() || pod.Pod.Finished {
				continue
			}
			switch miss := missedGoal(m, pod, goal); {
			case miss == "":
			case pod.Terminating() || e.inv.ByUID(pod.UID) != nil:
				pending = append(pending, pod.String()+" to end")
			default:
				return nil, fmt.Errorf("its new pod %s %s", pod.Name, miss)
			}
		}
		return pending, nil
	}}}, progress)
}

func missedGoal(m *cleanup.Mesh, pod *model.Object, goal plan.ProxyGoal) string {
	switch _, present := m.Proxy(pod); {
	case present && !goal.Present:
		return "still has a proxy: something else opts it into the mesh"
	case !present && goal.Present:
		return "has no proxy"
	case present && goal.Version != "" && !m.RunsVersion(pod, goal.Version):
		return "runs proxy " + m.ProxyVersion(pod) + ", not " + goal.Version
	}
	return ""
}

func (e *execution) waitUnenrolled(ctx context.Context, step plan.Step, progress progress) error {
	profile, err := e.profile(step.Mesh)
	if err != nil {
		return err
	}
	// The same grouping as a wait for deletion, asking only about the pods that are still enrolled.
	conditions := cluster.Gone(step.Targets)
	for i, condition := range conditions {
		conditions[i].Pending = func(pods []*model.Object) ([]string, error) {
			return condition.Pending(slices.DeleteFunc(pods, func(pod *model.Object) bool { return !profile.Injection.Ambient.Enrolled.Matches(pod) }))
		}
	}
	return e.client.Await(ctx, conditions, progress)
}
