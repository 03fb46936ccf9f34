package lifecycle

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/cluster"
	"github.com/meshctl/meshctl/internal/prose"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

// serverSet lists, by kind, the fields that the API server or a controller fills in. A path is split at "|".
var serverSet = map[string][]string{
	"": {
		"status", "metadata|uid", "metadata|resourceVersion", "metadata|generation", "metadata|creationTimestamp", "metadata|managedFields", "metadata|selfLink",
		"metadata|deletionTimestamp", "metadata|deletionGracePeriodSeconds", "metadata|annotations|" + nudgeAnnotation, "metadata|annotations|" + plan.RevivedAnnotation,
	},
	"Deployment":     {"metadata|annotations|deployment.kubernetes.io/revision"},
	"DaemonSet":      {"metadata|annotations|deprecated.daemonset.template.generation"},
	"Service":        {"spec|clusterIP", "spec|clusterIPs"},
	"ServiceAccount": {"secrets"},
	"Pod":            {"spec|nodeName", "spec|ephemeralContainers"},
	"Job": {
		"spec|selector", "metadata|labels|controller-uid", "metadata|labels|batch.kubernetes.io/controller-uid",
		"spec|template|metadata|labels|controller-uid", "spec|template|metadata|labels|batch.kubernetes.io/controller-uid",
	},
	"PersistentVolumeClaim": {
		"metadata|annotations|pv.kubernetes.io/bind-completed", "metadata|annotations|pv.kubernetes.io/bound-by-controller", "metadata|annotations|volume.kubernetes.io/selected-node",
	},
	"PersistentVolume": {"spec|claimRef|uid", "spec|claimRef|resourceVersion"},
}

// restorable copies a saved object without what the cluster sets by itself.
func restorable(saved *unstructured.Unstructured) *unstructured.Unstructured {
	o := saved.DeepCopy()
	dropped := slices.Concat(serverSet[""], serverSet[o.GetKind()])
	if address, _, _ := unstructured.NestedString(o.Object, "spec", "clusterIP"); address == "None" {
		dropped = serverSet[""]
	}
	if o.Object["type"] == "kubernetes.io/service-account-token" {
		dropped = append(dropped, "data", "metadata|annotations|kubernetes.io/service-account.uid")
	}
	if o.GetDeletionTimestamp() != nil {
		// These held up a deletion once, and would again.
		o.SetFinalizers(nil)
	}
	for _, path := range dropped {
		unstructured.RemoveNestedField(o.Object, strings.Split(path, "|")...)
	}
	return o
}

// prepared returns the step's saved object, with its owner references pointing at the owners as they are now.
func (e *execution) prepared(step plan.Step) *unstructured.Unstructured {
	o := restorable(e.restoring.Objects[step.Index])
	e.mu.Lock()
	defer e.mu.Unlock()
	var owners []metav1.OwnerReference
	for _, owner := range o.GetOwnerReferences() {
		for _, namespace := range []string{o.GetNamespace(), ""} {
			key := model.Ref{APIVersion: owner.APIVersion, Kind: owner.Kind, Namespace: namespace, Name: owner.Name}.Key()
			uid := e.created[key]
			if live := e.inv.Get(key); live != nil {
				uid = live.UID
			}
			if owner.UID = types.UID(uid); uid != "" {
				owners = append(owners, owner)
				break
			}
		}
	}
	o.SetOwnerReferences(owners)
	if volume, _, _ := unstructured.NestedString(o.Object, "spec", "volumeName"); e.inv.Absent(model.Key{Type: model.TypeVolume, Name: volume}) {
		unstructured.RemoveNestedField(o.Object, "spec", "volumeName")
	}
	return o
}

func (e *execution) create(ctx context.Context, step plan.Step, _ progress) error {
	o := e.prepared(step)
	created, err := e.client.Create(ctx, o)
	// A pod is refused until the controller has given its new namespace a service account.
	for apierrors.IsForbidden(err) && strings.Contains(err.Error(), "serviceaccount") && pause(ctx, 100*time.Millisecond) {
		created, err = e.client.Create(ctx, o)
	}
	if apierrors.IsAlreadyExists(err) {
		live, getErr := e.client.Get(ctx, step.Object)
		if getErr != nil || differs(live, o, nil) {
			return fmt.Errorf("something else has just made it, differently: %w", err)
		}
		created, err = model.Target{Ref: step.Object, UID: string(live.GetUID())}, nil
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.created[step.Object.Key()] = created.UID
	return err
}

// undoEdit gives a live object back the marks and webhook entries that a step removed, where it has none of those names now.
func undoEdit(live, saved *unstructured.Unstructured, edit plan.Step) error {
	for _, path := range markPaths(edit) {
		_, present, _ := unstructured.NestedString(live.Object, path...)
		if value, had, _ := unstructured.NestedString(saved.Object, path...); had && !present {
			if err := unstructured.SetNestedField(live.Object, value, path...); err != nil {
				return err
			}
		}
	}
	if len(edit.Names) == 0 {
		return nil
	}
	entries, _, _ := unstructured.NestedSlice(live.Object, "webhooks")
	had, _, _ := unstructured.NestedSlice(saved.Object, "webhooks")
	for _, entry := range had {
		name := webhookName(entry)
		if slices.Contains(edit.Names, name) && !slices.ContainsFunc(entries, func(other any) bool { return webhookName(other) == name }) {
			entries = append(entries, entry)
		}
	}
	return unstructured.SetNestedSlice(live.Object, entries, "webhooks")
}

// replace undoes an edit if the step names what was removed, and otherwise overwrites the object's content.
func (e *execution) replace(ctx context.Context, step plan.Step, _ progress) error {
	saved := e.prepared(step)
	return e.client.Edit(ctx, step.Target(), func(live *unstructured.Unstructured) error {
		if len(step.Labels)+len(step.Annotations)+len(step.Names) > 0 {
			return undoEdit(live, saved, step)
		}
		kept := live.DeepCopy()
		live.Object = saved.DeepCopy().Object
		for _, path := range slices.Concat(serverSet[""], serverSet[live.GetKind()], []string{"metadata|finalizers"}) {
			if value, found, _ := unstructured.NestedFieldNoCopy(kept.Object, strings.Split(path, "|")...); found {
				if err := unstructured.SetNestedField(live.Object, value, strings.Split(path, "|")...); err != nil {
					return err
				}
			}
		}
		return nil
	})
}

// checkRestored reports the cluster's health, and fails on errors in what came back, unless it was an orphan when it was saved.
func (e *execution) checkRestored(ctx context.Context) error {
	v, err := e.observe(ctx, cluster.Look{Types: cluster.DetailedTypes}, noRelease)
	if err != nil {
		return err
	}
	var meshes []*cleanup.Mesh
	for _, profile := range e.profiles {
		if m := cleanup.FindMesh(v.inv, profile); m.Installed() {
			meshes = append(meshes, m)
		}
	}
	findings, notes := e.health(ctx, v.inv, meshes, CheckRequest{})
	e.report.Notes = append(e.report.Notes, notes...)
	if ctx.Err() != nil {
		// Probes that were cut short show no fault.
		return context.Cause(ctx)
	}
	findings = slices.DeleteFunc(findings, func(f model.Finding) bool {
		// Only unproved injection says something about what came back.
		return f.Severity == model.Info && (f.Code != model.Unverified || !strings.HasPrefix(f.Message, "Injection"))
	})
	e.addFindings(findings...)
	faults := slices.DeleteFunc(slices.Clone(findings), func(f model.Finding) bool {
		restored := slices.ContainsFunc(e.restoring.Objects, func(o *unstructured.Unstructured) bool { return cluster.RefOf(o).Key() == f.Object.Key() })
		return f.Severity != model.Error || !restored || f.Code == model.OrphanedAPIService || f.Code == model.OrphanedWebhook || f.Code == model.InvalidIdentity
	})
	if len(faults) > 0 {
		return fmt.Errorf("everything is back, with %s", prose.Count(len(faults), "error"))
	}
	return nil
}
