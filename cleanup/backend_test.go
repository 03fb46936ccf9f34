package cleanup

import (
	"fmt"
	"testing"

	"github.com/meshctl/meshctl/internal/testing/recorded"
	"github.com/meshctl/meshctl/internal/testing/sketch"
	"github.com/meshctl/meshctl/model"
)

func TestStateOfABackend(t *testing.T) {
	const service = "Service linkerd-viz/tap"
	names := map[BackendState]string{
		BackendUnknown: "unknown", BackendMissing: "missing", BackendNoPort: "portless", BackendNotReady: "idle",
		BackendReady: "ready",
	}
	pending := sketch.Release("linkerd-viz", func(r *model.Release) { r.Status = "pending-install" })
	sketch.Table{
		"ready":        sketch.Gives("ready with 1 pod & no broken"),
		"no endpoints": sketch.Gives("idle", sketch.Unready("linkerd-viz/tap")),
		"no such port": sketch.Gives("portless", sketch.Edit(service, func(o *model.Object) {
			o.Service.Ports = nil
		})),
		"no Service": sketch.Gives("missing with 0 pods, coming false & broken APIService v1alpha1.tap",
			sketch.Without(service)),
		"not yet":          sketch.Gives("coming true", sketch.Without(service), pending),
		"Services unread":  sketch.Gives("unknown & no broken", sketch.Forbidden(model.TypeService)),
		"endpoints unread": sketch.Gives("unknown", sketch.Forbidden(model.TypeEndpointSlice)),
	}.Check(t, "linkerd", func(s *model.Snapshot) string {
		inv, api := NewInventory(s), recorded.Named(t, s, "APIService v1alpha1.tap.linkerd.io")
		b := *api.APIService.Backend
		return fmt.Sprintf("%s with %d pods, coming %t\n", names[inv.StateOf(b)], len(inv.PodsBehind(b)),
			BeingInstalled(inv, api, b)) +
			sketch.Lines("broken", inv.BrokenAPIs())
	})
}
