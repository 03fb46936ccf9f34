package apiobject

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/csaupgrade"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/meshctl/meshctl/model"
)

// UpgradeCRD gives a live CRD a chart's spec and marks. It keeps the CA bundle that a controller injected.
func UpgradeCRD(live, shipped *unstructured.Unstructured) error {
	clientConfig := []string{"spec", "conversion", "webhook", "clientConfig"}
	bundlePath := slices.Concat(clientConfig, []string{"caBundle"})
	bundle, injected, _ := unstructured.NestedString(live.Object, bundlePath...)
	live.Object["spec"] = shipped.DeepCopy().Object["spec"]
	live.SetLabels(labels.Merge(live.GetLabels(), shipped.GetLabels()))
	live.SetAnnotations(labels.Merge(live.GetAnnotations(), shipped.GetAnnotations()))
	if _, converts, _ := unstructured.NestedMap(live.Object, clientConfig...); injected && converts {
		return unstructured.SetNestedField(live.Object, bundle, bundlePath...)
	}
	return nil
}

// Adopt gives an object the marks of a release, named "namespace/name". It also hands the earlier installer's
// claim on the fields to Helm's manager, without which Helm 4 would report conflicts.
func Adopt(o *unstructured.Unstructured, release, manager string) {
	namespace, name, _ := strings.Cut(release, "/")
	owner := labels.Set{model.ReleaseNameAnnotation: name, model.ReleaseNamespaceAnnotation: namespace}
	o.SetLabels(labels.Merge(o.GetLabels(), labels.Set{model.ManagedByLabel: "Helm"}))
	o.SetAnnotations(labels.Merge(o.GetAnnotations(), owner))
	entries := o.GetManagedFields()
	for i, entry := range entries {
		applied := entry.Operation == metav1.ManagedFieldsOperationApply
		if entry.Subresource == "" && (applied || strings.HasPrefix(entry.Manager, "kubectl")) {
			entries[i].Manager = manager
			entries[i].Operation = metav1.ManagedFieldsOperationUpdate
		}
	}
	o.SetManagedFields(entries)
}

// AppliedBy reports whether a manager has written an object by server-side apply.
func AppliedBy(o *unstructured.Unstructured, manager string) bool {
	return slices.ContainsFunc(o.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Manager == manager && entry.Operation == metav1.ManagedFieldsOperationApply
	})
}

// FoldIntoApply makes what a manager has patched count as applied by it, if it has applied the object before.
// Kubernetes takes the two for different owners, so that its next apply would meet a conflict.
func FoldIntoApply(o *unstructured.Unstructured, manager string) error {
	if !AppliedBy(o, manager) {
		return nil
	}
	return csaupgrade.UpgradeManagedFields(o, sets.New(manager), manager)
}
