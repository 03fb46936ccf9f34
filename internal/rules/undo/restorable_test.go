package undo

import (
	"reflect"
	"testing"

	"github.com/meshctl/meshctl/internal/testing/sketch"
)

func TestRestoreDropsOnlyWhatTheServerSet(t *testing.T) {
	for _, c := range []struct {
		kind, saved, want string
		ownStatus         bool
	}{
		{"batch/v1, kind: Job", "spec: {selector: {a: b}}, status: {active: 1}", "spec: {}", false},
		{
			"batch/v1, kind: Job", "spec: {selector: {a: b}, manualSelector: true}",
			"spec: {selector: {a: b}, manualSelector: true}", false,
		},
		{
			"example.com/v1, kind: Job", "spec: {selector: {a: b}}, status: {a: b}",
			"spec: {selector: {a: b}}, status: {a: b}", true,
		},
		{"example.com/v1, kind: Pod", "spec: {nodeName: mine}, status: {a: b}", "spec: {nodeName: mine}", false},
		{"v1, kind: Pod", "spec: {nodeName: assigned}", "spec: {}", false},
		{"v1, kind: Service", "spec: {clusterIP: 192.0.2.1}", "spec: {clusterIP: 192.0.2.1}", false},
		{"v1, kind: ServiceAccount", "secrets: [{name: key}]", "secrets: [{name: key}]", false},
		{
			"v1, kind: Secret", "type: kubernetes.io/service-account-token, data: {token: eA==, mine: eA==}",
			"type: kubernetes.io/service-account-token, data: {mine: eA==}", false,
		},
	} {
		saved := sketch.Manifest(t, "{apiVersion: "+c.kind+`, metadata: {name: x, uid: u, resourceVersion: "1"}, `+
			c.saved+"}")
		want := sketch.Manifest(t, "{apiVersion: "+c.kind+", metadata: {name: x}, "+c.want+"}")
		if got := Restorable(saved, c.ownStatus); !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %v, want %v", c.kind, got.Object, want.Object)
		}
	}
}
