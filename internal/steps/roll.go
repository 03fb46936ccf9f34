package steps

import (
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/meshctl/meshctl/internal/cluster"
	"github.com/meshctl/meshctl/internal/rules/apiobject"
	"github.com/meshctl/meshctl/internal/rules/verify"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

const restartedAnnotation = "kubectl.kubernetes.io/restartedAt"

// restart is a workload to roll, and the marks that it loses on the way or, in a restore, gets back.
type restart struct {
	removal
	budgets []model.Target
	// saved is its place in the backup that is being restored.
	saved int
}

var _ = declare(action[restart]{
	traits: traits{name: plan.Roll, takesOnly: true, wording: Wording{Verb: "roll"}},
	args:   func(s plan.Step) restart { return restart{removalOf(s), s.Targets, s.Index} },
	do:     roll,
})

// roll starts a rollout as kubectl's restart does, and changes the marks in the same write.
func roll(ctx context.Context, t *Task, r restart) error {
	if err := awaitBudgets(ctx, t, r.budgets); err != nil {
		return err
	}
	mark := r.Apply
	if t.Restoring != nil {
		mark = func(o *unstructured.Unstructured) error { return r.Undo(o, t.Restoring.Objects[r.saved].Content()) }
	}
	return t.edit(ctx, r.from, func(o *unstructured.Unstructured) error {
		if err := mark(o); err != nil {
			return err
		}
		return markRestarted(t, o)
	})
}

func markRestarted(t *Task, o *unstructured.Unstructured) error {
	path := append(apiobject.MarksPath(apiobject.RefOf(o).Type()), "annotations", restartedAnnotation)
	return unstructured.SetNestedField(o.Object, t.Started.UTC().Format(time.RFC3339Nano), path...)
}

func awaitBudgets(ctx context.Context, t *Task, budgets []model.Target) error {
	conditions := make([]cluster.Condition, len(budgets))
	for i, budget := range budgets {
		conditions[i] = cluster.Condition{Of: budget.Ref, Pending: verify.BudgetsPending}
	}
	ctx, cancel := context.WithTimeout(ctx, t.Timeout)
	defer cancel()
	return t.Client.Await(ctx, conditions, t.Progress)
}

// rollout is a workload, and the proxy of a mesh that its pods must end up with, or without.
type rollout struct {
	workload model.Ref
	mesh     string
	goal     plan.ProxyGoal
}

var _ = declare(action[rollout]{
	traits: traits{
		name: plan.WaitRollout,
		wording: Wording{
			Line:    func(s plan.Step) string { return "wait for the rollout of " + s.Object.String() },
			Implied: true,
		},
	},
	args: func(s plan.Step) rollout { return rollout{s.Object, s.Mesh, *s.Proxy} },
	do:   awaitRollout,
})

// awaitRollout waits for the rollout, then for the old pods to end, and confirms the new pods' proxy.
func awaitRollout(ctx context.Context, t *Task, r rollout) error {
	profile, err := t.Profile(r.mesh)
	if err != nil {
		return err
	}
	complete := cluster.Condition{Of: r.workload, Pending: func(objects []*model.Object) ([]string, error) {
		if len(objects) == 0 {
			return nil, nil
		}
		return verify.RolloutPending(objects[0])
	}}
	own := func() []model.Ref { return t.ifOwn(profile, r.workload) }
	if err := t.awaitUnlessCrashing(ctx, []cluster.Condition{complete}, own); err != nil {
		return err
	}
	if r.goal.Version != "" && len(t.injected) == 1 {
		// Values can choose another proxy than the chart's, which only the probe after an upgrade shows.
		r.goal.Version = t.injected[0]
	}
	pods := verify.Rollout{Workload: r.workload.Key(), Profile: profile, Goal: r.goal, Before: t.Before.Inv.Snapshot}
	replaced := cluster.Condition{Of: podsIn(r.workload.Namespace), Pending: pods.Pending}
	if o := t.Before.Inv.Get(r.workload.Key()); o != nil && o.Workload != nil {
		replaced.Labels = o.Workload.Selector
	}
	return t.Client.Await(ctx, []cluster.Condition{replaced}, t.Progress)
}

// enrolment is some pods that are in a mesh without a sidecar.
type enrolment struct {
	pods []model.Target
	mesh string
}

var _ = declare(action[enrolment]{
	traits: traits{name: plan.WaitUnenrolled, wording: Wording{Clause: says("wait until ambient pods have left")}},
	args:   func(s plan.Step) enrolment { return enrolment{s.Targets, s.Mesh} },
	do:     awaitUnenrolled,
})

func awaitUnenrolled(ctx context.Context, t *Task, e enrolment) error {
	profile, err := t.Profile(e.mesh)
	if err != nil {
		return err
	}
	left := func(pod *model.Object) bool { return !profile.Injection.Ambient.Enrolled.Matches(pod) }
	// The same grouping as a wait for deletion, asking only about the pods that are still enrolled.
	conditions := cluster.Gone(e.pods)
	for i, condition := range conditions {
		conditions[i].Pending = func(pods []*model.Object) ([]string, error) {
			return condition.Pending(slices.DeleteFunc(pods, left))
		}
	}
	return t.Client.Await(ctx, conditions, t.Progress)
}
