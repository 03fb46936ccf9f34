package cluster

import (
	"fmt"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/meshctl/meshctl/model"
)

func describeText(t *testing.T, text string) *model.Object {
	t.Helper()
	content := &unstructured.Unstructured{}
	if err := yaml.Unmarshal([]byte(text), content); err != nil {
		t.Fatal(err)
	}
	o, err := Describe(content)
	if err != nil {
		t.Fatal(err)
	}
	return o
}

func TestRolloutState(t *testing.T) {
	const rolled = "status: {replicas: 1, updatedReplicas: 1, availableReplicas: 1}"
	for text, want := range map[string]struct{ unfinished, frozen bool }{
		"kind: Deployment, " + rolled:                                                       {},
		"kind: Deployment, metadata: {generation: 2}, " + rolled:                            {unfinished: true},
		"kind: Deployment, status: {replicas: 2, updatedReplicas: 1, availableReplicas: 1}": {unfinished: true},
		"kind: Deployment, status: {replicas: 1, updatedReplicas: 1}":                       {unfinished: true},
		"kind: Deployment, spec: {paused: true}, " + rolled:                                 {frozen: true},
		"kind: DaemonSet, spec: {updateStrategy: {type: OnDelete}}":                         {frozen: true},
	} {
		w := describeText(t, "{apiVersion: apps/v1, "+text+"}").Workload
		if (w.Unfinished != "") != want.unfinished || (w.Frozen != "") != want.frozen {
			t.Errorf("%s: %q, %q", text, w.Unfinished, w.Frozen)
		}
	}
}

func TestAWaitIsForOneIncarnation(t *testing.T) {
	const pod = "{apiVersion: v1, kind: Pod, metadata: {namespace: a, name: b, uid: %s}}"
	gone := Gone([]model.Target{describeText(t, fmt.Sprintf(pod, "old")).Target()})[0]
	for uid, want := range map[string]int{"old": 1, "new": 0} {
		if pending, err := gone.Pending([]*model.Object{describeText(t, fmt.Sprintf(pod, uid))}); err != nil ||
			len(pending) != want {
			t.Errorf("with the %s pod: %v, %v", uid, pending, err)
		}
	}
}
