package checks

import (
	"slices"
	"testing"
	"time"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/testing/sketch"
	"github.com/meshctl/meshctl/model"
)

func TestDataPlane(t *testing.T) {
	const web = "Pod shop/web-*"
	root := sketch.NewCertificate(t, "root", inAYear(t), nil)
	bare := func(pod model.Pattern) sketch.Change {
		return sketch.Edit(pod, func(o *model.Object) { o.Pod.Containers = nil })
	}
	old := sketch.Annotate(web, "linkerd.io/proxy-version", "edge-25.1.1")
	rule := func(given answers, coming func(*cleanup.Mesh) Upcoming) func(*model.Snapshot) model.Findings {
		return onMesh(t, "linkerd", func(inv *cleanup.Inventory, m *cleanup.Mesh) model.Findings {
			given.probe(inv, m)
			if versions := InjectedVersions(inv, m); len(versions) > 0 && versions[0] != "edge-26.8.3" {
				t.Errorf("it injects %v", versions)
			}
			return slices.Concat(DataPlane(m, Drifts(inv, m, coming(m))), Unserved(inv, m))
		})
	}
	now := func(*cleanup.Mesh) Upcoming { return Upcoming{} }
	sketch.Table{
		"current": sketch.Gives(""),
		"outdated": sketch.Gives("warning proxy-outdated Deployment shop/web & edge-25.1.1 & meshctl "+
			"restart linkerd", old),
		"pinned": sketch.Gives("info proxy-pinned", old, sketch.Annotate("Namespace shop",
			"config.linkerd.io/proxy-version", "edge-25.1.1")),
		"no longer opt-in": sketch.Gives("warning proxy-outdated & look at its opt-in", old,
			sketch.Annotate("Namespace shop", "linkerd.io/inject", "")),
		"missing":       sketch.Gives("error missing-proxy & before the opt-in", bare(web)),
		"on a bare pod": sketch.Gives("error missing-proxy & Recreate the pod", bare("Pod shop/bare")),
		"older": sketch.Gives("error missing-proxy & older than the injector", bare(web),
			sketch.Edit(web, func(o *model.Object) { o.Created = time.Time{} })),
		"no injector": sketch.Gives("error missing-proxy & selectors match it", bare(web),
			sketch.Without("Mutating*")),
		"an old bundle": sketch.Gives("warning proxy-outdated & old trust bundle",
			sketch.Holding("ConfigMap *-trust-roots", "ca-bundle.crt", root),
			sketch.Annotate(web, "linkerd.io/trust-root-sha256", "old")),
		"no control plane": sketch.Gives("error meshed-workload & --workloads unmesh", sketch.WithoutHelm,
			sketch.Without("Deployment linkerd/*")),
	}.CheckFindings(t, "linkerd", rule(answers{model.ProbeInjection: "ok"}, now))
	sketch.Table{"failing open": sketch.Gives("error missing-proxy & is failing open", bare(web))}.
		CheckFindings(t, "linkerd", rule(answers{model.ProbeInjection: "plain"}, now))
	for want, coming := range map[string]Upcoming{
		"warning proxy-outdated & new pods get edge-27.1.1":   {Version: "edge-27.1.1"},
		"warning proxy-outdated & restart linkerd --settings": {NewSettings: inAYear(t)},
	} {
		sketch.Table{"after an upgrade": sketch.Gives(want)}.CheckFindings(t, "linkerd",
			rule(nil, func(m *cleanup.Mesh) Upcoming {
				coming.Plane = m.ControlPlanes()[0]
				return coming
			}))
	}
}
