package cleanup_test

import (
	"fmt"
	"testing"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/testing/sketch"
	"github.com/meshctl/meshctl/model"
)

func TestWhatCarriesTraffic(t *testing.T) {
	restarting := func(network *model.Network) func(*model.Snapshot) string {
		return func(s *model.Snapshot) (text string) {
			inv, profile := cleanup.NewInventory(s), *sketch.Profile(t, "istio")
			profile.Network = network
			workloads := inv.OfType(model.TypeDeployment, model.TypeDaemonSet)
			for _, r := range cleanup.Restarting(inv, cleanup.FindMesh(inv, &profile), workloads...).Restarts {
				text += fmt.Sprintln(r.Object.Name, r.Traffic)
			}
			return text
		}
	}
	sketch.Table{
		"as installed": sketch.Gives("ingress true & web false & istiod false & istio-cni-node false"),
		"paused": sketch.Gives("ingress true & no web",
			sketch.Edit("Deployment shop/web", func(o *model.Object) { o.Workload.Frozen = "it is paused" })),
	}.Check(t, "istio", restarting(nil))
	sketch.Table{"the cluster's network": sketch.Gives("istio-cni-node true & istiod false")}.
		Check(t, "istio", restarting(&model.Network{}))
}

func TestGeneratedGateways(t *testing.T) {
	sketch.Table{
		"none": sketch.Gives("default [] canary []"),
		"one":  sketch.Gives("default [Deployment shop/web] canary []", sketch.Generated("shop/web")),
		"another controller's": sketch.Gives("default [] canary []", sketch.Add("gateway.networking.k8s.io/v1", "Gateway", "shop/web", ""),
			sketch.Owned("Deployment shop/web", "Gateway shop/web")),
	}.Check(t, "istio", func(s *model.Snapshot) string {
		inv := cleanup.NewInventory(s)
		m := cleanup.FindMesh(inv, sketch.Profile(t, "istio"))
		return fmt.Sprint("default ", m.GeneratedGateways(inv, "default"), " canary ", m.GeneratedGateways(inv, "canary"))
	})
}
