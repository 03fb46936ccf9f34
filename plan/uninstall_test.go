package plan

import (
	"slices"
	"testing"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/testing/recorded"
	"github.com/meshctl/meshctl/model"
)

func TestGatewayClassesGoOnlyIfIstiodMadeThem(t *testing.T) {
	for _, c := range []struct {
		name, controller string
		goes, listed     bool
	}{
		{"istio", "istio.io/gateway-controller", true, false},
		{"istio-agentgateway-waypoint", "istio.io/agentgateway-waypoint-controller", true, false},
		{"mine", "istio.io/gateway-controller", false, true},
		{"istio", "example.com/other", false, false},
	} {
		s := recorded.Scene(t, "istio")
		class := &model.Object{
			Ref: model.Ref{APIVersion: "gateway.networking.k8s.io/v1", Kind: "GatewayClass", Name: c.name},
			UID: "class", Fields: map[string]string{"spec.controllerName": c.controller},
		}
		s.Index([]*model.Object{class})
		p, err := Uninstall(cleanup.NewInventory(s), UninstallRequest{}, builtInSetting(t))
		if err != nil {
			t.Fatal(err)
		}
		goes := writeOf(p, class.String()).Action == Delete
		listed := slices.ContainsFunc(p.Kept, func(k cleanup.Kept) bool { return k.Object == class.Ref })
		if goes != c.goes || listed != c.listed {
			t.Errorf("%+v: goes %t, listed as kept %t", c, goes, listed)
		}
	}
}
