package steps

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/meshctl/meshctl/internal/helm"
	"github.com/meshctl/meshctl/internal/rules/apiobject"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

var _ = declare(action[string]{
	traits: traits{name: plan.CreateNamespace, wording: Wording{Verb: "create"}},
	args:   objectName,
	do:     createNamespace,
})

func createNamespace(ctx context.Context, t *Task, name string) error {
	if _, err := t.Client.Create(ctx, apiobject.NewNamespace(name)); !apierrors.IsAlreadyExists(err) {
		return err
	}
	return nil
}

// releaseObject is an object of a release, which is named "namespace/name". It has no UID if it does not exist yet.
type releaseObject struct {
	model.Target
	release string
}

func releaseObjectOf(s plan.Step) releaseObject { return releaseObject{s.Target(), s.Release} }

var _ = declare(action[releaseObject]{
	traits: traits{name: plan.ApplyCRD, wording: Wording{Verb: "apply"}},
	args:   releaseObjectOf,
	do:     applyCRD,
})

func applyCRD(ctx context.Context, t *Task, crd releaseObject) error {
	shipped := t.Releases[crd.release].CRD(crd.Key())
	if crd.UID == "" {
		_, err := t.Client.Create(ctx, shipped)
		return err
	}
	return t.rewrite(ctx, crd.Target, func(live *unstructured.Unstructured) error {
		return apiobject.UpgradeCRD(live, shipped)
	})
}

var _ = declare(action[releaseObject]{
	traits: traits{name: plan.Adopt, wording: Wording{Verb: "adopt"}},
	args:   releaseObjectOf,
	do:     adopt,
})

func adopt(ctx context.Context, t *Task, o releaseObject) error {
	return t.rewrite(ctx, o.Target, func(live *unstructured.Unstructured) error {
		apiobject.Adopt(live, o.release, helm.FieldManager)
		if release := t.Releases[o.release]; release.TakesFrom != nil && o.Type() == model.TypeService {
			// Helm would merge the two releases' selectors into one that no pod matches.
			selector, _, _ := unstructured.NestedMap(release.Content(o.Key()).Object, "spec", "selector")
			return unstructured.SetNestedMap(live.Object, selector, "spec", "selector")
		}
		return nil
	})
}

var _ = declare(action[model.Target]{
	traits: traits{name: plan.RepairRecord, wording: Wording{Verb: "repair"}},
	args:   target,
	do:     repairRecord,
})

func repairRecord(ctx context.Context, t *Task, record model.Target) error {
	return t.rewrite(ctx, record, func(live *unstructured.Unstructured) error {
		return helm.RepairRecord(t.Before.Inv.Snapshot, live)
	})
}
