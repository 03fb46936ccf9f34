package cluster

import (
	"maps"
	"reflect"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// Churn notices that a conditional write keeps losing to a controller which only updates the object's status.
type Churn struct {
	previous *unstructured.Unstructured
	losses   int
}

// Starves is given the object before each try, and reports whether the write should stop being conditional.
func (c *Churn) Starves(live *unstructured.Unstructured) bool {
	const patience = 3
	if c.previous == nil || !SameButForStatus(c.previous, live) {
		c.losses = 0
	} else if c.previous.GetResourceVersion() != live.GetResourceVersion() {
		c.losses++
	}
	c.previous = live.DeepCopy()
	return c.losses >= patience
}

// SameButForStatus compares two versions of an object without their status, or what the API server changes at each write.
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

// BuiltIn reports whether a kind is one of Kubernetes' own, whose status no person writes.
func BuiltIn(o *unstructured.Unstructured) bool { return scheme().Recognizes(o.GroupVersionKind()) }
