package checks

import (
	"slices"
	"testing"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/testing/sketch"
	"github.com/meshctl/meshctl/model"
)

func TestPrerequisites(t *testing.T) {
	const group = "gateway.networking.k8s.io"
	rule := func(inv *cleanup.Inventory, m *cleanup.Mesh, c *cleanup.Changeset) model.Findings {
		return Prerequisites(inv, m, []*cleanup.Changeset{c})
	}
	const plane = "linkerd-control-plane"
	routes, stable := sketch.AddCRD("HTTPRoute", group), sketch.Release(plane, func(r *model.Release) {
		r.AppVersion = "stable-2.14.10"
	})
	sketch.Table{
		"present":          sketch.Gives("", routes),
		"lacking as it is": sketch.Gives("warning missing-prerequisite"),
		"newly needed":     sketch.Gives("blocker missing-prerequisite & installGatewayAPI", stable),
		"an old version served": sketch.Gives("blocker missing-prerequisite & only v1beta1", stable, routes,
			sketch.Edit("* httproutes.*", func(o *model.Object) { o.CRD.Served = []string{"v1beta1"} })),
		"a kind is not served": sketch.Gives("blocker missing-prerequisite & does not serve v1 Secret", routes,
			func(s *sketch.Scene) {
				s.APIVersions = slices.DeleteFunc(s.APIVersions, func(served string) bool {
					return served == "v1/Secret"
				})
			}),
	}.CheckFindings(t, "linkerd", deploying(t, plane, func(_ *model.Snapshot, r *model.Rendering) {
		r.AppVersion = "edge-26.8.3"
	}, rule))

	bundle := func(version string) sketch.Change {
		return sketch.All(sketch.AddCRD("TLSRoute", group), sketch.Annotate("* tlsroutes.*", group+"/bundle-version",
			version))
	}
	sketch.Table{
		"an optional one is absent": sketch.Gives(""),
		"new enough":                sketch.Gives("", bundle("v1.5.0-rc.1")),
		"old and unused":            sketch.Gives("info missing-prerequisite", bundle("v1.4.0")),
		"old and in use": sketch.Gives("blocker missing-prerequisite & 1 instance", bundle("v1.4.0"),
			sketch.Add(group+"/v1", "TLSRoute", "shop/a", "")),
	}.CheckFindings(t, "istio", onMesh(t, "istio", func(inv *cleanup.Inventory, m *cleanup.Mesh) model.Findings {
		return rule(inv, m, &cleanup.Changeset{
			Rendering: &model.Rendering{Component: m.Profile.ControlPlane(), AppVersion: "1.30.3"},
		})
	}))
}
