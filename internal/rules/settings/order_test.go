package settings_test

import (
	"testing"

	"github.com/meshctl/meshctl/internal/rules/settings"
	"github.com/meshctl/meshctl/internal/testing/sketch"
)

func TestAnotherOrderReplacesPods(t *testing.T) {
	const live = "env: [{name: A}, {name: B}], args: [x, z], ports: [{containerPort: 1, protocol: TCP}]"
	workload := func(container string) string {
		return "{apiVersion: apps/v1, kind: Deployment, spec: {template: {spec: {containers: [{name: a, " + container + "}]}}}}"
	}
	for after, want := range map[string]bool{
		live: false,
		"env: [{name: A}, {name: B}], args: [x, z], ports: [{containerPort: 1}]": false,
		"env: [{name: B}, {name: A}], args: [x, z]":                              true,
		"env: [{name: A}, {name: B}], args: [z, x]":                              true,
	} {
		if got := settings.ReordersPods(sketch.Manifest(t, workload(live)), sketch.Manifest(t, workload(after))); got != want {
			t.Errorf("%s: got %t", after, got)
		}
	}
}
