package cleanup

import (
	"testing"

	"github.com/meshctl/meshctl/internal/testing/sketch"
	"github.com/meshctl/meshctl/model"
)

func TestWhatDeployingDoesToObjects(t *testing.T) {
	const account, routes = "ServiceAccount linkerd/linkerd-identity", "* httproutes.*"
	unmarked := sketch.Annotate(account, model.ReleaseNameAnnotation, "")
	shared := sketch.AddCRD("HTTPRoute", "gateway.networking.k8s.io")
	marked := sketch.All(shared, sketch.Annotate(routes, model.ReleaseNameAnnotation, plane), sketch.Annotate(routes,
		model.ReleaseNamespaceAnnotation, "linkerd"),
		sketch.Label(routes, model.ManagedByLabel, "Helm"))
	for name, c := range map[string]struct {
		added, dropped model.Pattern
		given          sketch.Change
		want           string
	}{
		"nothing":                {},
		"a new object":           {added: account, given: sketch.Without(account), want: "created"},
		"somebody's object":      {added: "Secret linkerd/mine", want: "unowned Secret linkerd/mine & changed"},
		"another release's":      {added: "Service linkerd-viz/tap", want: "contested"},
		"its own, without marks": {given: unmarked, want: "inherited"},
		"a dropped account":      {dropped: account, want: "deleted " + account},
		"one that is to be kept": {dropped: account, given: keep(account), want: "spared"},
		"a dropped issuer":       {dropped: "Secret *-issuer", want: "spared"},
		"the platform's CRD":     {added: routes, given: shared, want: "omitted"},
		"its own copy of that":   {added: routes, given: marked, want: "changed & no omitted"},
		"since upgraded by others": {
			added: routes, given: sketch.All(marked, sketch.Annotate(routes,
				"gateway.networking.k8s.io/bundle-version", "v1.5.0")), want: "omitted",
		},
	} {
		t.Run(name, func(t *testing.T) {
			if c.given == nil {
				c.given = sketch.All()
			}
			s, profile := sketch.Snapshot(t, "linkerd", c.given), sketch.Profile(t, "linkerd")
			rendering := sketch.Rendered(s, profile, s.Release("linkerd", plane))
			sketch.Drop(&rendering, c.dropped)
			for _, o := range sketch.Snapshot(t, "linkerd", shared).Objects() {
				if c.added.Matches(o.String()) {
					rendering.Objects = append(rendering.Objects, model.Rendered{Object: o, Diff: "+"})
				}
			}
			got := Changes(NewInventory(s), profile, &rendering)
			sketch.Expect(t, sketch.Lines("created", got.Created)+sketch.Lines("changed", got.Changed)+
				sketch.Lines("unowned", got.Unowned)+
				sketch.Lines("inherited", got.Inherited)+sketch.Lines("contested", got.Contested)+
				sketch.Lines("omitted", got.Omitted)+
				sketch.Lines("deleted", got.Deleted)+sketch.Lines("spared", got.Spared), c.want)
		})
	}
}
