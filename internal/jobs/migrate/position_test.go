package migrate

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/jobs"
	"github.com/meshctl/meshctl/internal/rules/apiobject"
	"github.com/meshctl/meshctl/internal/testing/sketch"
	"github.com/meshctl/meshctl/model"
)

var withLinkerd = sketch.Add("apps/v1", "Deployment", "linkerd/linkerd-identity",
	"metadata: {labels: {linkerd.io/control-plane-component: identity, linkerd.io/control-plane-ns: linkerd}}")

func proxied(name string) sketch.Change {
	return sketch.Edit("Pod shop/*", func(o *model.Object) {
		o.Pod.Containers = []model.Container{{Name: "app"}, {Name: name}}
	})
}

var (
	swapped = sketch.All(sketch.Label("Namespace shop", "istio-injection", ""), sketch.Annotate("Namespace shop", linkerdInject, "enabled"))
	moved   = sketch.All(swapped, proxied("linkerd-proxy"))
	// paused is the job once shop has moved, and early has not.
	paused = Job{Namespaces: []Namespace{
		{Name: "shop", Begun: true, Before: Marks{"labels/istio-injection": "enabled", "annotations/" + linkerdInject: ""}}, {Name: "early"},
	}}
)

func worded(job Job, m Move, begun bool) string {
	s := Snapshot{Move: m}
	if begun {
		s.Record = apiobject.CoreRef("ConfigMap", "default", "record")
	}
	look := jobs.At(job, s)
	if p := look.Position; p.Diverged != nil {
		return sketch.Worded(model.Findings{*p.Diverged})
	}
	text := fmt.Sprintln(look.Position, look.Position.Awaited, look.Position.Notes, sketch.Worded(look.Guards()))
	if !look.Position.Reached() {
		phase := look.Plan()[0]
		var next Job
		text += fmt.Sprintln("phase", phase.Name, json.Unmarshal(phase.Goal, &next), next.Namespaces[0])
	}
	return text
}

func TestEveryDisturbanceOfAPause(t *testing.T) {
	gone := func(s *sketch.Scene) { sketch.All(sketch.WithoutHelm, sketch.Without("* istio-system/*"))(s) }
	policy := sketch.All(sketch.AddCRD("Extra", "security.istio.io"), sketch.Add("security.istio.io/v1", "Extra", "shop/late", ""))
	for name, c := range map[string]struct {
		change   sketch.Change
		on, back string
	}{
		"none":       {sketch.All(), "Stage early is due & phase swap & no blocker", "Stage undo-shop is due & phase swap"},
		"a policy":   {policy, "blocker untranslated-policy & shop/late", "Stage undo-shop & no blocker"},
		"an old pod": {proxied("istio-proxy"), "Stage shop is due: 1 workload & phase restart", "phase swap"},
		"its labels are put back": {
			sketch.All(sketch.Label("Namespace shop", "istio-injection", "enabled"), sketch.Annotate("Namespace shop", linkerdInject, "")),
			"Stage shop is due & phase swap", "Stage undo-shop & phase restart",
		},
		"a frozen workload": {
			sketch.All(proxied("istio-proxy"), sketch.Edit("Deployment shop/web", func(o *model.Object) { o.Workload.Frozen = "it is paused" })),
			"[Deployment shop/web to be replaced", "phase swap",
		},
		"a template of the old mesh": {injecting("true"), "phase templates & sidecar.istio.io/inject:true", "phase swap"},
		"deleted namespaces":         {sketch.Deleted("Namespace shop|Namespace early", 0), "Every stage holds & A fresh look", "Every stage holds"},
		"unread pods":                {sketch.Forbidden(model.TypeJob), "blocker incomplete-scan", "blocker incomplete-scan"},
		"the old mesh is removed":    {gone, "Stage early is due", "to go back to & meshctl migrate --from istio --to linkerd & no --abort"},
		"the new mesh is removed":    {sketch.Without("Deployment linkerd/*"), "has been removed & --abort", "Stage undo-shop is due"},
		"both are removed":           {sketch.All(gone, sketch.Without("Deployment linkerd/*")), "kubectl delete ConfigMap/record", "kubectl delete ConfigMap/record"},
	} {
		t.Run(name, func(t *testing.T) {
			m, back := toLinkerd(t, sketch.Snapshot(t, "istio", withLinkerd, moved, sketch.Without("PeerAuthentication *"), c.change)), paused
			back.Back = true
			sketch.Expect(t, worded(paused, m, true), c.on)
			sketch.Expect(t, worded(back, m, true), c.back)
		})
	}
}

func TestWhatAMigrationNeedsToBegin(t *testing.T) {
	job := Job{}.With("shop", "early", "shop")
	sketch.Table{
		"both meshes": sketch.Gives("Stage shop is due & phase swap & istio-injection:enabled", withLinkerd),
		"no target":   sketch.Gives("meshctl install linkerd"),
	}.Check(t, "istio", func(s *model.Snapshot) string { return worded(job, toLinkerd(t, s), false) })
	ztunnel := sketch.Add("apps/v1", "DaemonSet", "istio-system/ztunnel", "metadata: {labels: {app.kubernetes.io/name: ztunnel}}")
	enrolled := sketch.All(ztunnel, sketch.Label("Namespace shop", "istio.io/dataplane-mode", "ambient"))
	sketch.Table{
		"no node proxy": sketch.Gives("--with ztunnel"),
		"one":           sketch.Gives("phase join", ztunnel),
		"not yet enrolled": sketch.Gives("to be enrolled by its node agent", enrolled, sketch.Label("Namespace shop", "istio-injection", ""),
			proxied("other")),
	}.Check(t, "istio", func(s *model.Snapshot) string { return worded(job, toAmbient(t, s), false) })
}

func TestTheWayBackEndsWithWhatWasOutside(t *testing.T) {
	back := func(edit func(n *Namespace, web *model.Object)) string {
		m, n := toLinkerd(t, sketch.Snapshot(t, "istio", withLinkerd)), Namespace{Name: "shop", Begun: true}
		edit(&n, cleanup.Workloads(m.Inv, func(pod *model.Object) bool { return pod.Namespace == "shop" })[0].Object)
		return worded(Job{Back: true, Namespaces: []Namespace{n}}, m, true)
	}
	marks := Marks{"labels/a": "b"}
	sketch.Expect(t, back(func(n *Namespace, web *model.Object) { n.Templates = map[string]Marks{web.UID: marks} }), "phase templates")
	sketch.Expect(t, back(func(n *Namespace, web *model.Object) { n.Outside = map[string]Marks{web.UID: marks} }), "phase outside")
	sketch.Expect(t, back(func(n *Namespace, _ *model.Object) { n.Before, n.Bridge = marks, Marks{"labels/a": ""} }), "phase bridge")
}

func TestAnAbortWithoutARecord(t *testing.T) {
	edited := sketch.Edit("Namespace shop", func(o *model.Object) { o.EditedByMeshctl = true })
	sketch.Table{
		"half way":           sketch.Gives("blocker missing-prerequisite & --from linkerd --to istio -n shop", moved, edited),
		"somebody else's":    sketch.Gives("", moved),
		"taken back already": sketch.Gives("", edited),
	}.CheckFindings(t, "istio", func(s *model.Snapshot) model.Findings { return toLinkerd(t, s).Halfway() })
}
