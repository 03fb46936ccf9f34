package cluster

import (
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

func TestOnlyChangesOfStatusStarveAWrite(t *testing.T) {
	for field, want := range map[string]bool{"status": true, "spec": false} {
		churn, starves := Churn{}, false
		for _, version := range []string{"1", "2", "3", "4"} {
			live := &unstructured.Unstructured{Object: map[string]any{field: version}}
			live.SetResourceVersion(version)
			starves = churn.Starves(live)
		}
		if starves != want {
			t.Errorf("changes of %s: want %t", field, want)
		}
	}
}
