package undo

import (
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/meshctl/meshctl/internal/rules/apiobject"
	"github.com/meshctl/meshctl/model"
)

// allocated are the fields of a Service that come from a pool, by a word of the error that says that one is taken.
var allocated = map[string][]string{
	"clusterIP":           {"clusterIP", "clusterIPs"},
	"healthCheckNodePort": {"healthCheckNodePort"},
	"nodePort":            nil,
}

// GiveUpTaken takes from a Service the addresses or ports that an error blames, and reports whether it had any.
func GiveUpTaken(service *unstructured.Unstructured, refusal string) (had bool) {
	for sort := range allocated {
		if strings.Contains(refusal, sort) && withoutAllocation(service, sort) {
			had = true
		}
	}
	return had
}

// ForDryRun returns a saved object without what only the real run can settle: its owners, addresses and ports.
func ForDryRun(saved *unstructured.Unstructured, ownStatus bool) *unstructured.Unstructured {
	o := Restorable(saved, ownStatus)
	o.SetOwnerReferences(nil)
	if apiobject.RefOf(o).Type() == model.TypeService {
		for sort := range allocated {
			withoutAllocation(o, sort)
		}
	}
	return o
}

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
