package cluster

import (
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/meshctl/meshctl/internal/rules/apiobject"
)

// Churn notices that a conditional write keeps losing to a controller which only updates the object's status.
type Churn struct {
	previous *unstructured.Unstructured
	losses   int
}

// Starves is given the object before each try, and reports whether the write should stop being conditional.
func (c *Churn) Starves(live *unstructured.Unstructured) bool {
	const patience = 3
	if c.previous == nil || !apiobject.SameButForStatus(c.previous, live) {
		c.losses = 0
	} else if c.previous.GetResourceVersion() != live.GetResourceVersion() {
		c.losses++
	}
	c.previous = live.DeepCopy()
	return c.losses >= patience
}

// BuiltIn reports whether a kind is one of Kubernetes' own, whose status no person writes.
func BuiltIn(o *unstructured.Unstructured) bool { return scheme().Recognizes(o.GroupVersionKind()) }
