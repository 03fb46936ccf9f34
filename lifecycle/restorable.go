package lifecycle

import (
	"maps"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/meshctl/meshctl/internal/cluster"
	"github.com/meshctl/meshctl/internal/settings"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

// fieldPath leads to a field. It is split at "|", since labels and annotations have dots in their names.
type fieldPath string

func (p fieldPath) keys() []string { return strings.Split(string(p), "|") }

var everyKindsServerSet = []fieldPath{
	"metadata|uid", "metadata|resourceVersion", "metadata|generation", "metadata|creationTimestamp", "metadata|managedFields", "metadata|selfLink",
	"metadata|deletionTimestamp", "metadata|deletionGracePeriodSeconds", "metadata|annotations|" + nudgeAnnotation, "metadata|annotations|" + plan.RevivedAnnotation,
}

// serverSet returns the fields of an object that the API server or one of its controllers filled in.
// ownStatus is set for a custom resource whose status is written along with the rest.
func serverSet(o *unstructured.Unstructured, ownStatus bool) []fieldPath {
	paths := slices.Clone(everyKindsServerSet)
	if !ownStatus {
		paths = append(paths, "status")
	}
	switch cluster.RefOf(o).Type() {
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
			return append(paths, "spec|selector", "metadata|labels|controller-uid", "metadata|labels|batch.kubernetes.io/controller-uid",
				"spec|template|metadata|labels|controller-uid", "spec|template|metadata|labels|batch.kubernetes.io/controller-uid")
		}
	case model.TypeClaim:
		return append(paths, "metadata|annotations|pv.kubernetes.io/bind-completed", "metadata|annotations|pv.kubernetes.io/bound-by-controller",
			"metadata|annotations|volume.kubernetes.io/selected-node")
	case model.TypeVolume:
		return append(paths, "spec|claimRef|uid", "spec|claimRef|resourceVersion")
	case model.TypeSecret:
		if isAccountToken(o) {
			return append(paths, "data|token", "data|ca.crt", "data|namespace", "metadata|annotations|kubernetes.io/service-account.uid")
		}
	}
	return paths
}

func isAccountToken(o *unstructured.Unstructured) bool {
	return cluster.RefOf(o).Type() == model.TypeSecret && o.Object["type"] == "kubernetes.io/service-account-token"
}

// restorable copies a saved object without what the cluster sets by itself. A Service keeps its addresses and ports, to get them again if it can.
func restorable(saved *unstructured.Unstructured, ownStatus bool) *unstructured.Unstructured {
	o := saved.DeepCopy()
	if o.GetDeletionTimestamp() != nil {
		// These held up a deletion once, and would again.
		o.SetFinalizers(nil)
	}
	for _, path := range serverSet(saved, ownStatus) {
		unstructured.RemoveNestedField(o.Object, path.keys()...)
	}
	if data, _ := o.Object["data"].(map[string]any); isAccountToken(o) && len(data) == 0 {
		delete(o.Object, "data")
	}
	return o
}

// allocated are the fields of a Service that come from a pool, by a word of the error that says that one is not free.
var allocated = map[string][]string{"clusterIP": {"clusterIP", "clusterIPs"}, "healthCheckNodePort": {"healthCheckNodePort"}, "nodePort": nil}

// withoutAllocation takes one sort of allocated field from a Service, and reports whether it had any.
func withoutAllocation(service *unstructured.Unstructured, sort string) (had bool) {
	spec, _ := service.Object["spec"].(map[string]any)
	drop := func(fields map[string]any, key string) {
		had = had || fields[key] != nil
		delete(fields, key)
	}
	if sort == "clusterIP" && spec["clusterIP"] == "None" {
		return false
	}
	for _, key := range allocated[sort] {
		drop(spec, key)
	}
	if ports, _ := spec["ports"].([]any); sort == "nodePort" {
		for _, port := range ports {
			fields, _ := port.(map[string]any)
			drop(fields, "nodePort")
		}
	}
	return had
}

// platformMarks are the labels and annotations that platforms put on their own objects.
const platformMarks model.Pattern = "*openshift.io/*|*istio.io/*|olm.*|addonmanager.kubernetes.io/*|*.tekton.dev/*"

// additions returns what a person has added to an object that a platform makes, or nil.
func additions(saved *unstructured.Unstructured) *unstructured.Unstructured {
	added := &unstructured.Unstructured{Object: map[string]any{}}
	t := cluster.RefOf(saved).Type()
	// Kubernetes describes its own ConfigMap.
	isPlatforms := func(key, _ string) bool {
		return platformMarks.Matches(key) || t == model.TypeConfigMap && key == "kubernetes.io/description"
	}
	// OpenShift gives each account a pull secret with its name.
	isGenerated := func(item any) bool { return strings.HasPrefix(nameOf(item), saved.GetName()+"-dockercfg-") }
	if t != model.TypeServiceAccount && t != model.TypeConfigMap && t != model.TypeRoleBinding {
		return nil
	}
	for field, marks := range map[string]map[string]string{"labels": saved.GetLabels(), "annotations": saved.GetAnnotations()} {
		if maps.DeleteFunc(marks, isPlatforms); len(marks) > 0 {
			_ = unstructured.SetNestedStringMap(added.Object, marks, "metadata", field)
		}
	}
	for _, field := range []string{"imagePullSecrets", "secrets", "subjects"} {
		items, _, _ := unstructured.NestedSlice(saved.Object, field)
		if items = slices.DeleteFunc(items, isGenerated); len(items) > 0 {
			added.Object[field] = items
		}
	}
	if automount, set := saved.Object["automountServiceAccountToken"]; set {
		added.Object["automountServiceAccountToken"] = automount
	}
	if len(added.Object) == 0 {
		return nil
	}
	return added
}

// union adds to some fields what they lack of others.
func union(fields, more map[string]any) {
	for key, value := range more {
		switch v := value.(type) {
		case map[string]any:
			inner, _ := fields[key].(map[string]any)
			inner = orEmpty(inner)
			union(inner, v)
			fields[key] = inner
		case []any:
			items, _ := fields[key].([]any)
			for _, item := range v {
				if !slices.ContainsFunc(items, func(other any) bool { return reflect.DeepEqual(item, other) }) {
					items = append(items, item)
				}
			}
			fields[key] = items
		default:
			if _, present := fields[key]; !present {
				fields[key] = value
			}
		}
	}
}

// lacksAdditions reports whether a platform's object is without something that a person had added to it.
func lacksAdditions(live, saved *unstructured.Unstructured) bool {
	merged := live.DeepCopy()
	if added := additions(saved); added != nil {
		union(merged.Object, added.Object)
	}
	return !reflect.DeepEqual(merged.Object, live.Object)
}

// differs reports whether restoring would change a live object. What has been added to it since is no difference.
func differs(live, saved *unstructured.Unstructured, edit *plan.Step) bool {
	if edit != nil {
		undone := live.DeepCopy()
		return undoEdit(undone, saved, *edit) != nil || !reflect.DeepEqual(undone.Object, live.Object)
	}
	wanted := restorable(saved, false)
	wanted.SetOwnerReferences(nil)
	wanted.SetFinalizers(nil)
	switch cluster.RefOf(saved).Type() {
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
	return !reflect.DeepEqual(cluster.Restrict(live.Object, wanted.Object), any(wanted.Object))
}
