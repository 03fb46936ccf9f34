package undo

import (
	"fmt"
	"testing"

	"github.com/meshctl/meshctl/internal/testing/sketch"
)

func TestAServiceGivesUpOnlyWhatIsTaken(t *testing.T) {
	const saved = "{apiVersion: v1, kind: Service, spec: {clusterIP: 10.0.0.1, ports: [{nodePort: 30000}]}}"
	for refusal, want := range map[string]string{
		"spec.clusterIPs: taken":        "true & no clusterIP & nodePort",
		"spec.ports[0].nodePort: taken": "true & clusterIP & no nodePort",
		"forbidden":                     "false & clusterIP & nodePort",
	} {
		o := sketch.Manifest(t, saved)
		had := GiveUpTaken(o, refusal)
		sketch.Expect(t, fmt.Sprint(had, text(t, o)), want)
	}
	sketch.Expect(t, text(t, ForDryRun(sketch.Manifest(t, saved), false)), "spec:{ports:[{}]} & no clusterIP & no nodePort")
	live := sketch.Manifest(t, "{apiVersion: v1, kind: Service, metadata: {uid: new}, spec: {clusterIP: 10.0.0.2, "+
		"ports: [{}]}}")
	o, err := Overwritten(live, sketch.Manifest(t, saved), false)
	if err != nil || Differs(live, sketch.Manifest(t, saved)) {
		t.Errorf("other addresses count as a difference: %v", err)
	}
	sketch.Expect(t, text(t, o), "10.0.0.2 & uid:new & 30000")
}
