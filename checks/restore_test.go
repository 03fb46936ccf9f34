package checks

import (
	"strings"
	"testing"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/testing/sketch"
	"github.com/meshctl/meshctl/model"
)

func TestWhatLiesBeyondABackup(t *testing.T) {
	const volume = "PersistentVolume data"
	sketch.Table{
		"nothing": sketch.Gives(""),
		"a load balancer": sketch.Gives("warning not-restorable & DNS", sketch.Edit("Service "+adapter,
			func(o *model.Object) { o.Service.LoadBalancer = true })),
		"a pause": sketch.Gives("warning not-restorable & kubectl rollout resume",
			sketch.Edit("Deployment "+adapter, func(o *model.Object) { o.Workload.Frozen = "paused" })),
		"data": sketch.Gives("warning not-restorable & are gone", sketch.Without(volume)),
		"a taken volume": sketch.Gives("warning not-restorable & now belongs",
			sketch.Edit(volume, func(o *model.Object) { o.Volume.Claim.Name = "other" })),
	}.CheckFindings(t, "linkerd", func(s *model.Snapshot) (findings model.Findings) {
		for _, o := range s.In("linkerd") {
			findings = append(findings, BeyondBackup(cleanup.NewInventory(s), o)...)
		}
		return findings
	})
	sketch.ExpectFindings(t, PartialBackup(""), "")
	sketch.ExpectFindings(t, PartialBackup("my first.json"), "warning not-restorable & meshctl restore 'my first.json'")
}

func TestHowReleasesThatARunBroughtAreRemoved(t *testing.T) {
	_, m := findMesh(t, sketch.Snapshot(t, "istio"), "istio")
	for installed, want := range map[string]string{
		"ingress/ingress":                                "uninstall --release ingress/ingress",
		"istio-system/istiod-canary":                     "uninstall istio --revision canary",
		"istio-system/istiod istio-system/istiod-canary": "uninstall istio\n",
	} {
		sketch.ExpectFindings(t, NewReleases(m, strings.Fields(installed)), "warning not-restorable & "+want)
	}
}
