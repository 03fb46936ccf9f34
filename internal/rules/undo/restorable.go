// Package undo holds the rules for bringing back a saved object: which of its fields return, and whether a live
// object differs from it. It takes values and returns values.
package undo

import (
	"errors"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/meshctl/meshctl/internal/rules/apiobject"
	"github.com/meshctl/meshctl/internal/rules/settings"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

// NudgedAnnotation holds the time at which a run last woke an object's controller.
const NudgedAnnotation = "meshctl.io/nudged"

// fieldPath leads to a field. It is split at "|", since labels and annotations have dots in their names.
type fieldPath string

func (p fieldPath) keys() []string { return strings.Split(string(p), "|") }

var everyKindsServerSet = []fieldPath{
	"metadata|uid", "metadata|resourceVersion", "metadata|generation", "metadata|creationTimestamp",
	"metadata|managedFields", "metadata|selfLink",
	"metadata|deletionTimestamp", "metadata|deletionGracePeriodSeconds", "metadata|annotations|" + NudgedAnnotation,
	"metadata|annotations|" + plan.RevivedAnnotation,
}

// serverSet returns the fields of an object that the API server or one of its controllers filled in.
// ownStatus is set for a custom resource whose status is written along with the rest.
func serverSet(o *unstructured.Unstructured, ownStatus bool) []fieldPath {
	paths := slices.Clone(everyKindsServerSet)
	if !ownStatus {
		paths = append(paths, "status")
	}
	switch apiobject.RefOf(o).Type() {
	case model.TypeDeployment:
		return append(paths, "metadata|annotations|deployment.kubernetes.io/revision")
	case model.TypeDaemonSet:
		return append(paths, "metadata|annotations|deprecated.daemonset.template.generation")
	case model.TypePod:
		if !settings.NewLive(o).Chosen("spec.nodeName") {
			paths = append(paths, "spec|nodeName")
		}
		return append(paths, "spec|ephemeralContainers")
	case model.TypeJob:
		if manual, _, _ := unstructured.NestedBool(o.Object, "spec", "manualSelector"); !manual {
			return append(paths, "spec|selector", "metadata|labels|controller-uid",
				"metadata|labels|batch.kubernetes.io/controller-uid",
				"spec|template|metadata|labels|controller-uid",
				"spec|template|metadata|labels|batch.kubernetes.io/controller-uid")
		}
	case model.TypeClaim:
		return append(paths, "metadata|annotations|pv.kubernetes.io/bind-completed",
			"metadata|annotations|pv.kubernetes.io/bound-by-controller",
			"metadata|annotations|volume.kubernetes.io/selected-node")
	case model.TypeVolume:
		return append(paths, "spec|claimRef|uid", "spec|claimRef|resourceVersion")
	case model.TypeSecret:
		if IsAccountToken(o) {
			return append(paths, "data|token", "data|ca.crt", "data|namespace",
				"metadata|annotations|kubernetes.io/service-account.uid")
		}
	}
	return paths
}

// IsAccountToken reports whether an object is a Secret that holds a service account's token.
func IsAccountToken(o *unstructured.Unstructured) bool {
	return apiobject.RefOf(o).Type() == model.TypeSecret && o.Object["type"] == "kubernetes.io/service-account-token"
}

// Restorable copies a saved object without what the cluster sets by itself.
// A Service keeps its addresses and ports, to get them again if it can.
func Restorable(saved *unstructured.Unstructured, ownStatus bool) *unstructured.Unstructured {
	o := saved.DeepCopy()
	if o.GetDeletionTimestamp() != nil {
		// These held up a deletion once, and would again.
		o.SetFinalizers(nil)
	}
	for _, path := range serverSet(saved, ownStatus) {
		unstructured.RemoveNestedField(o.Object, path.keys()...)
	}
	if data, _ := o.Object["data"].(map[string]any); IsAccountToken(o) && len(data) == 0 {
		delete(o.Object, "data")
	}
	return o
}

// Differs reports whether restoring would change a live object. What has been added to it since is no difference.
func Differs(live, saved *unstructured.Unstructured) bool {
	wanted := Restorable(saved, false)
	wanted.SetOwnerReferences(nil)
	wanted.SetFinalizers(nil)
	switch apiobject.RefOf(saved).Type() {
	case model.TypeClaim:
		unstructured.RemoveNestedField(wanted.Object, "spec", "volumeName")
	case model.TypeService:
		for sort := range allocated {
			if sort == "clusterIP" || live.GetUID() != saved.GetUID() {
				withoutAllocation(wanted, sort)
			}
		}
	case model.TypeClusterRole:
		if _, aggregated := wanted.Object["aggregationRule"]; aggregated {
			delete(wanted.Object, "rules")
		}
	}
	return !reflect.DeepEqual(apiobject.Restrict(live.Object, wanted.Object), any(wanted.Object))
}

// EditOf returns what a step takes from its object.
func EditOf(step plan.Step) apiobject.Edit {
	return apiobject.Edit{Labels: step.Labels, Annotations: step.Annotations, Webhooks: step.Names}
}

// StillEdited reports whether undoing an edit would change a live object.
func StillEdited(live, saved *unstructured.Unstructured, edit apiobject.Edit) bool {
	undone := live.DeepCopy()
	return edit.Undo(undone, saved) != nil || !reflect.DeepEqual(undone.Object, live.Object)
}

// Overwritten returns a live object with a saved one's content, and with its own identity, finalizers and address.
func Overwritten(live, wanted *unstructured.Unstructured, ownStatus bool) (*unstructured.Unstructured, error) {
	o, kept := wanted.DeepCopy(), append(serverSet(live, ownStatus), "metadata|finalizers")
	if apiobject.RefOf(live).Type() == model.TypeService {
		kept = append(kept, "spec|clusterIP", "spec|clusterIPs")
	}
	var err error
	for _, path := range kept {
		if value, found, _ := unstructured.NestedFieldNoCopy(live.Object, path.keys()...); found {
			err = errors.Join(err, unstructured.SetNestedField(o.Object, value, path.keys()...))
		}
	}
	return o, err
}
