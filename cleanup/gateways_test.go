package cleanup_test

import (
	"fmt"
	"testing"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/testing/sketch"
	"github.com/meshctl/meshctl/model"
)

func TestGatewaysAreWorkloadsThatAreOnlyAProxy(t *testing.T) {
	deployment := func(template string) sketch.Change {
		return sketch.Add("apps/v1", "Deployment", "shop/front", "spec: {template: {"+template+"}}")
	}
	sketch.Table{
		"as installed":  sketch.Gives("Deployment ingress/ & no Deployment shop/ & no Deployment istio-system & istio-system/istiod & control-plane"),
		"injected":      sketch.Gives("Deployment shop/front", deployment("spec: {containers: [{name: istio-proxy}]}")),
		"by its class":  sketch.Gives("Deployment shop/front", deployment("metadata: {labels: {gateway.networking.k8s.io/gateway-name: a}}")),
		"a proxy added": sketch.Gives("Deployment ingress/ & no shop/front", deployment("spec: {containers: [{name: a}, {name: istio-proxy}]}")),
	}.Check(t, "istio", func(s *model.Snapshot) string {
		inv := cleanup.NewInventory(s)
		m := cleanup.FindMesh(inv, sketch.Profile(t, "istio"))
		text := fmt.Sprintln(m.Releases(), m.Roles())
		for _, o := range inv.Objects() {
			if m.IsGateway(inv, o) {
				text += fmt.Sprintln(o.Ref)
			}
		}
		return text
	})
}

func TestRestartingCountsPodsAndMarksTraffic(t *testing.T) {
	sketch.Table{
		"as installed": sketch.Gives("web 1 false & ingress 1 true"),
		"paused":       sketch.Gives("ingress & no web", sketch.Edit("Deployment shop/web", func(o *model.Object) { o.Workload.Frozen = "it is paused" })),
		"no pods":      sketch.Gives("ingress & no web", sketch.Without("Pod shop/web-*")),
	}.Check(t, "istio", func(s *model.Snapshot) (text string) {
		inv := cleanup.NewInventory(s)
		m := cleanup.FindMesh(inv, sketch.Profile(t, "istio"))
		for _, r := range cleanup.Rolling(inv, m, cleanup.Workloads(inv, func(*model.Object) bool { return true })).Restarts {
			text += fmt.Sprintln(r.Object.Name, r.Times, r.Traffic)
		}
		return text
	})
}
