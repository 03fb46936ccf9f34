package undo

import (
	"maps"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/meshctl/meshctl/internal/rules/apiobject"
	"github.com/meshctl/meshctl/internal/rules/quirks"
	"github.com/meshctl/meshctl/model"
)

// platformMarks are the labels and annotations that platforms put on their own objects.
const platformMarks model.Pattern = "*openshift.io/*|olm.*|addonmanager.kubernetes.io/*|*.tekton.dev/*|" +
	quirks.NamespaceMarks

// Customised reports whether a person has added to an object that a platform makes.
func Customised(saved *unstructured.Unstructured) bool { return additions(saved) != nil }

// MergeAdditions gives a platform's object what a person had added to its saved copy.
func MergeAdditions(live, saved *unstructured.Unstructured) {
	if added := additions(saved); added != nil {
		union(live.Object, added.Object)
	}
}

// additions returns what a person has added to an object that a platform makes, or nil.
func additions(saved *unstructured.Unstructured) *unstructured.Unstructured {
	added := &unstructured.Unstructured{Object: map[string]any{}}
	t := apiobject.RefOf(saved).Type()
	// Kubernetes describes its own ConfigMap.
	isPlatforms := func(key, _ string) bool {
		return platformMarks.Matches(key) || t == model.TypeConfigMap && key == "kubernetes.io/description"
	}
	// OpenShift gives each account a pull secret with its name.
	isGenerated := func(item any) bool {
		return strings.HasPrefix(apiobject.NameOf(item), saved.GetName()+"-dockercfg-")
	}
	if t != model.TypeServiceAccount && t != model.TypeConfigMap && t != model.TypeRoleBinding {
		return nil
	}
	for field, marks := range map[string]map[string]string{
		"labels": saved.GetLabels(), "annotations": saved.GetAnnotations(),
	} {
		maps.DeleteFunc(marks, isPlatforms)
		if len(marks) > 0 {
			_ = unstructured.SetNestedStringMap(added.Object, marks, "metadata", field)
		}
	}
	for _, field := range []string{"imagePullSecrets", "secrets", "subjects"} {
		items, _, _ := unstructured.NestedSlice(saved.Object, field)
		items = slices.DeleteFunc(items, isGenerated)
		if len(items) > 0 {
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
			if inner == nil {
				inner = map[string]any{}
			}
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

// LacksAdditions reports whether a platform's object is without something that a person had added to it.
func LacksAdditions(live, saved *unstructured.Unstructured) bool {
	merged := live.DeepCopy()
	MergeAdditions(merged, saved)
	return !reflect.DeepEqual(merged.Object, live.Object)
}
