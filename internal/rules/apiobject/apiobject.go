// Package apiobject reads and compares whole objects, as the API server returns them.
// It takes values and returns values.
package apiobject

import (
	"maps"
	"reflect"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/meshctl/meshctl/model"
)

// RefOf names a full object.
func RefOf(o *unstructured.Unstructured) model.Ref {
	return model.Ref{APIVersion: o.GetAPIVersion(), Kind: o.GetKind(), Namespace: o.GetNamespace(), Name: o.GetName()}
}

// TargetOf pins a full object to its UID.
func TargetOf(o *unstructured.Unstructured) model.Target {
	return model.Target{Ref: RefOf(o), UID: string(o.GetUID())}
}

// CoreRef names an object of the core API group.
func CoreRef(kind, namespace, name string) model.Ref {
	return model.Ref{APIVersion: "v1", Kind: kind, Namespace: namespace, Name: name}
}

// New returns an object that has only its name.
func New(ref model.Ref) *unstructured.Unstructured {
	o := &unstructured.Unstructured{}
	o.SetAPIVersion(ref.APIVersion)
	o.SetKind(ref.Kind)
	o.SetNamespace(ref.Namespace)
	o.SetName(ref.Name)
	return o
}

// NewNamespace returns the manifest of a namespace.
func NewNamespace(name string) *unstructured.Unstructured { return New(model.NamespaceRef(name)) }

// Restrict returns the parts of live that wanted speaks of, so that what the server and controllers add is no
// difference.
func Restrict(live, wanted any) any {
	switch w := wanted.(type) {
	case map[string]any:
		fields, isMap := live.(map[string]any)
		if !isMap && live != nil {
			return live
		}
		kept := map[string]any{}
		for key, value := range w {
			if part := Restrict(fields[key], value); part != nil || value == nil {
				kept[key] = part
			}
		}
		return kept
	case []any:
		items, _ := live.([]any)
		kept := append([]any{}, items...)
		for i := range min(len(items), len(w)) {
			kept[i] = Restrict(items[i], w[i])
		}
		return kept
	}
	// The server drops empty values, and fills in those that a manifest leaves null.
	if wanted == nil || live == nil && (wanted == "" || wanted == false) {
		return wanted
	}
	return live
}

// SameButForStatus compares two versions of an object without their status, or what the API server changes at each
// write.
func SameButForStatus(a, b *unstructured.Unstructured) bool {
	content := func(o *unstructured.Unstructured) map[string]any {
		fields := maps.Clone(o.Object)
		metadata, _ := fields["metadata"].(map[string]any)
		metadata = maps.Clone(metadata)
		for _, key := range []string{"resourceVersion", "managedFields", "generation"} {
			delete(metadata, key)
		}
		fields["metadata"], fields["status"] = metadata, nil
		return fields
	}
	return reflect.DeepEqual(content(a), content(b))
}
