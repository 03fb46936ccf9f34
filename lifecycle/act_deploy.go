package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/helm"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

func (e *execution) createNamespace(ctx context.Context, step plan.Step, _ progress) error {
	if _, err := e.client.Create(ctx, newNamespace(step.Object.Name)); !apierrors.IsAlreadyExists(err) {
		return err
	}
	return nil
}

func (e *execution) applyCRD(ctx context.Context, step plan.Step, _ progress) error {
	shipped := e.releases[step.Release].CRD(step.Object.Key())
	if step.UID == "" {
		_, err := e.client.Create(ctx, shipped)
		return err
	}
	return e.rewrite(ctx, step, func(live *unstructured.Unstructured) error {
		bundlePath := []string{"spec", "conversion", "webhook", "clientConfig", "caBundle"}
		bundle, injected, _ := unstructured.NestedString(live.Object, bundlePath...)
		live.Object["spec"] = shipped.DeepCopy().Object["spec"]
		live.SetLabels(labels.Merge(live.GetLabels(), shipped.GetLabels()))
		live.SetAnnotations(labels.Merge(live.GetAnnotations(), shipped.GetAnnotations()))
		if _, converts, _ := unstructured.NestedMap(live.Object, bundlePath[:4]...); injected && converts {
			return unstructured.SetNestedField(live.Object, bundle, bundlePath...)
		}
		return nil
	})
}

// adopt gives an object Helm's marks, and the earlier installer's claim on its fields, which would otherwise make Helm 4 report conflicts.
func (e *execution) adopt(ctx context.Context, step plan.Step, _ progress) error {
	namespace, name, _ := strings.Cut(step.Release, "/")
	return e.rewrite(ctx, step, func(o *unstructured.Unstructured) error {
		o.SetLabels(labels.Merge(o.GetLabels(), labels.Set{model.ManagedByLabel: "Helm"}))
		o.SetAnnotations(labels.Merge(o.GetAnnotations(), labels.Set{model.ReleaseNameAnnotation: name, model.ReleaseNamespaceAnnotation: namespace}))
		managers := o.GetManagedFields()
		for i, entry := range managers {
			if entry.Subresource == "" && (entry.Operation == metav1.ManagedFieldsOperationApply || strings.HasPrefix(entry.Manager, "kubectl")) {
				managers[i].Manager, managers[i].Operation = helm.FieldManager, metav1.ManagedFieldsOperationUpdate
			}
		}
		o.SetManagedFields(managers)
		return nil
	})
}

func (e *execution) repairRecord(ctx context.Context, step plan.Step, _ progress) error {
	return e.rewrite(ctx, step, func(o *unstructured.Unstructured) error { return helm.RepairRecord(e.inv.Snapshot, o) })
}

func (e *execution) limits(step plan.Step) helm.Limits {
	limits := helm.Limits{Timeout: e.options.Timeout, Driver: e.options.HelmDriver, Witness: witness{e}, MaxHistory: max(cmp.Or(e.options.HelmMaxHistory, 10), 0)}
	for _, target := range step.Targets {
		limits.Omit = append(limits.Omit, target.Key())
	}
	return limits
}

// deployLimits let Helm delete only what the plan shows as deleted.
func (e *execution) deployLimits(step plan.Step) helm.Limits {
	limits := e.limits(step)
	limits.MayPrune = func(key model.Key) bool {
		return slices.ContainsFunc(step.Changes, func(c plan.Change) bool { return c.Action == "delete" && c.Object.Key() == key })
	}
	return limits
}

// chainHeadStarts lets each of Helm's actions render during the one before it. All at once, they would only slow the first.
// A head start whose step is never reached ends with ctx.
func (e *execution) chainHeadStarts(ctx context.Context) {
	previous := ""
	for _, step := range e.plan.Steps {
		if step.Action != plan.Install && step.Action != plan.Upgrade {
			continue
		}
		if begin := e.releases[step.Release].HeadStart(ctx, e.deployLimits(step)); previous == "" {
			begin()
		} else {
			e.beginNext[previous] = begin
		}
		previous = step.ID
	}
}

func (e *execution) deploy(ctx context.Context, step plan.Step, _ progress) error {
	if begin := e.beginNext[step.ID]; begin != nil {
		begin()
	}
	return e.releases[step.Release].Apply(ctx, e.deployLimits(step), func(revision int) error {
		if err := e.guardEdits(ctx, e.releases[step.Release]); err != nil {
			return err
		}
		return e.beginRelease(ctx, step.Release, revision)
	})
}

// guardEdits saves a release's objects as they are at its turn, and stops at a hand edit that the plan could not show.
func (e *execution) guardEdits(ctx context.Context, release *helm.Deployment) error {
	live, edits, err := release.EditedMeanwhile(ctx)
	if err != nil {
		return err
	}
	live = slices.DeleteFunc(live, func(o *unstructured.Unstructured) bool { return e.backup.version(string(o.GetUID())) == "" })
	if len(edits) == 0 || slices.Contains(e.options.Allow, model.HandEdit) {
		return e.backup.overwriting(live...)
	}
	for _, edit := range edits {
		e.addFindings(model.Finding{
			Code: model.HandEdit, Severity: model.Error, Object: edit.Object, Remedy: "Run the command again, to plan with it.",
			Message: fmt.Sprintf("%s was edited by %s after the plan was made, and deploying would erase that: %s.", edit.Object, edit.Editor, edit.Change),
		})
	}
	return errors.Join(helm.ErrMovedOn, e.backup.save(live...))
}

// rollback lets Helm delete what the upgrade added, but nothing that holds data or that was there before.
func (e *execution) rollback(ctx context.Context, step plan.Step, _ progress) error {
	if _, begun := e.begun()[step.Release]; !begun {
		return e.recreateDropped(ctx, step)
	}
	limits := e.limits(step)
	limits.MayPrune = func(key model.Key) bool {
		// What an interrupted run adopted carries Helm's marks by now, so only its age tells it from what the job made.
		live := e.inv.Get(key)
		older := live != nil && !live.Created.After(e.record.Started)
		return !older && !cleanup.HoldsData(key.Type) && !slices.Contains(limits.Omit, key)
	}
	// The identity may have been rotated outside Helm, so the old manifest is not what was there.
	for _, o := range e.inv.In(e.releases[step.Release].Namespace) {
		if saved := e.backup.find(o.UID); saved != nil && slices.ContainsFunc(e.profiles, func(p *model.Profile) bool { return p.Certificates.Any(o) }) {
			limits.DataFrom = append(limits.DataFrom, saved)
		}
	}
	moved, err := e.releases[step.Release].Rollback(ctx, step.Index, limits, func(revision int) error { return e.beginRelease(ctx, step.Release, revision) })
	if err == nil && !moved {
		return e.recreateDropped(ctx, step)
	}
	return err
}

// recreateDropped puts back what was deleted ahead of an upgrade that then never began.
func (e *execution) recreateDropped(ctx context.Context, rollback plan.Step) error {
	outcome := errSkipped
	for i, step := range e.plan.Steps {
		if step.Action != plan.Delete || !strings.HasSuffix(rollback.Release, "/"+step.Component) || e.steps[i].State != plan.Done && !e.isGone(step.UID) {
			continue
		}
		if saved := e.backup.find(step.UID); saved != nil {
			if _, outcome = e.client.Create(ctx, restorable(saved, false)); outcome != nil {
				break
			}
		}
	}
	return outcome
}
