// Package verify holds the rules that judge a cluster: whether a mesh works, what a wait still waits for, what has
// changed since the plan, and whether the result is the one that was meant. It takes values and returns values.
package verify

import (
	"errors"
	"fmt"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

// ErrGaveUp marks a wait that ended early because its object has failed for good.
var ErrGaveUp = errors.New("it will not become ready")

// HookPending says what a hook's Job or pod has yet to do.
func HookPending(objects []*model.Object) (pending []string, err error) {
	// One that is gone has finished: a Job can be set to delete itself.
	for _, o := range objects {
		switch {
		case o.Workload != nil && o.Workload.Failed:
			return nil, fmt.Errorf("%w: %s", ErrGaveUp, o.Workload.Unfinished)
		case o.Pod != nil && o.Pod.Failed:
			return nil, fmt.Errorf("%w: the pod failed", ErrGaveUp)
		case o.Workload != nil && o.Workload.Unfinished != "", o.Pod != nil && !o.Pod.Finished:
			pending = append(pending, o.String()+" to complete")
		}
	}
	return pending, nil
}

// RolloutPending says what a workload's rollout still waits for.
func RolloutPending(o *model.Object) ([]string, error) {
	switch w := o.Workload; {
	case w.Failed:
		return nil, fmt.Errorf("%s: %w: %s", o.Ref, ErrGaveUp, w.Unfinished)
	case w.Unfinished != "":
		return []string{o.String() + ": " + w.Unfinished}, nil
	}
	return nil, nil
}

// UsablePending says what keeps an object from being usable, which is more than Helm's "ready".
func UsablePending(o *model.Object) ([]string, error) {
	switch {
	case o.Workload != nil:
		return RolloutPending(o)
	case o.Claim != nil && !o.Claim.Bound:
		return []string{o.String() + " to be bound"}, nil
	case o.CRD != nil && !o.CRD.Established:
		return []string{o.String() + " to be established"}, nil
	case o.APIService != nil && !o.APIService.Available:
		return []string{o.String() + " to be available: " + o.APIService.Reason}, nil
	}
	return nil, nil
}

// BudgetsPending names the disruption budgets that are closed, and that waiting can open.
func BudgetsPending(budgets []*model.Object) (pending []string, _ error) {
	for _, o := range budgets {
		if o.Budget.Allowed == 0 && o.Budget.Unhealthy > 0 {
			pending = append(pending, o.String()+" to allow a disruption")
		}
	}
	return pending, nil
}

// Rollout is a workload, and the state in which its pods must end up.
type Rollout struct {
	Workload model.Key
	Profile  *model.Profile
	Goal     plan.ProxyGoal
	// Before is the cluster as the plan saw it. Its pods are the old ones.
	Before *model.Snapshot
}

// Pending names the old pods that have yet to end. A new pod that misses the goal is an error.
func (r Rollout) Pending(pods []*model.Object) (pending []string, _ error) {
	m := &cleanup.Mesh{Profile: r.Profile}
	for _, pod := range pods {
		if model.WorkloadOf(pod) != r.Workload || pod.Pod.Finished {
			continue
		}
		switch miss := missedGoal(m, pod, r.Goal); {
		case miss == "":
		case pod.Terminating() || r.Before.ByUID(pod.UID) != nil:
			pending = append(pending, pod.String()+" to end")
		default:
			return nil, fmt.Errorf("its new pod %s %s", pod.Name, miss)
		}
	}
	return pending, nil
}

func missedGoal(m *cleanup.Mesh, pod *model.Object, goal plan.ProxyGoal) string {
	switch _, present := m.Proxy(pod); {
	case present && !goal.Present:
		return "still has a proxy: something else opts it into the mesh"
	case !present && goal.Present:
		return "has no proxy"
	case present && goal.Revision != "" && m.InjectedBy(pod) != goal.Revision:
		return "was injected by revision " + m.InjectedBy(pod) + ", not " + goal.Revision
	case present && goal.Version != "" && !m.RunsVersion(pod, goal.Version):
		return "runs proxy " + m.ProxyVersion(pod) + ", not " + goal.Version
	}
	return ""
}
