package steps

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/meshctl/meshctl/internal/cluster"
	"github.com/meshctl/meshctl/internal/rules/apiobject"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

var _ = declare(action[model.Target]{
	traits: traits{name: plan.Delete, wording: Wording{Verb: "delete"}},
	args:   target,
	do:     deleteObject,
})

func deleteObject(ctx context.Context, t *Task, target model.Target) error {
	if o := t.Before.Inv.ByUID(target.UID); o != nil && o.CRD != nil {
		if err := guardInstances(ctx, t, o); err != nil {
			return err
		}
	}
	return t.delete(ctx, target)
}

// guardInstances counts a CRD's instances once more, since its deletion cannot be taken back.
func guardInstances(ctx context.Context, t *Task, o *model.Object) error {
	crd := o.CRD
	if len(crd.Served) == 0 {
		return nil
	}
	version := crd.Served[max(slices.Index(crd.Served, crd.Storage), 0)]
	instances, err := t.Client.List(ctx, model.Ref{APIVersion: crd.Type.Group() + "/" + version, Kind: crd.Type.Kind()})
	if err != nil {
		return fmt.Errorf("count its instances: %w", err)
	}
	unsaved := slices.DeleteFunc(instances, func(instance *model.Object) bool { return t.saved.get(instance.UID) })
	if findings := t.Teardown().NewInstances(o, unsaved); len(findings) > 0 {
		t.Report.AddFindings(findings...)
		return errors.New("it has new instances")
	}
	return t.backUpLate(ctx, unsaved)
}

var _ = declare(action[model.Target]{
	traits: traits{name: plan.ForceDelete, wording: Wording{Verb: "force-delete"}},
	args:   target,
	do:     func(ctx context.Context, t *Task, pod model.Target) error { return t.Client.ForceDelete(ctx, pod) },
})

// departure is some objects that are going, and the workloads whose pods are ending.
type departure struct {
	objects []model.Target
	podsOf  []model.Key
}

var _ = declare(action[departure]{
	traits: traits{
		name:    plan.Wait,
		wording: Wording{Line: func(s plan.Step) string { return "wait until gone: " + s.Reason }},
	},
	args: func(s plan.Step) departure { return departure{s.Targets, s.PodsOf} },
	do:   awaitGone,
})

// awaitGone also waits for pods that no snapshot has seen.
func awaitGone(ctx context.Context, t *Task, d departure) error {
	var namespaces []string
	for _, key := range d.podsOf {
		if key.Type.RunsPods() && !slices.Contains(namespaces, key.Namespace) {
			namespaces = append(namespaces, key.Namespace)
		}
	}
	// One watch on a namespace's pods serves for the named ones too.
	pods := map[string]bool{}
	var others []model.Target
	for _, target := range d.objects {
		if target.Type() == model.TypePod && slices.Contains(namespaces, target.Namespace) {
			pods[target.UID] = true
		} else if !t.gone.get(target.UID) {
			others = append(others, target)
		}
	}
	lingering := func(objects []*model.Object) (pending []string, _ error) {
		for _, pod := range objects {
			if pods[pod.UID] || slices.Contains(d.podsOf, model.WorkloadOf(pod)) {
				pending = append(pending, pod.Lingering())
			}
		}
		return pending, nil
	}
	conditions := cluster.Gone(others)
	for _, namespace := range namespaces {
		conditions = append(conditions, cluster.Condition{Of: podsIn(namespace), Pending: lingering})
	}
	return t.Client.Await(ctx, conditions, t.Progress)
}

func podsIn(namespace string) model.Ref { return apiobject.CoreRef("Pod", namespace, "") }
