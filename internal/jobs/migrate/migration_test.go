package migrate

import (
	"fmt"
	"slices"
	"testing"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/mesh"
	"github.com/meshctl/meshctl/internal/rules/facts"
	"github.com/meshctl/meshctl/internal/testing/sketch"
	"github.com/meshctl/meshctl/model"
)

const linkerdInject = "linkerd.io/inject"

// toLinkerd moves from the scene's Istio. Linkerd needs no objects here, since its rules are in its profile.
func toLinkerd(t *testing.T, s *model.Snapshot) Move {
	inv, target := cleanup.NewInventory(s), sketch.Profile(t, "linkerd")
	target.Injection.Webhooks = ""
	return Move{
		Inv: inv, From: Side{Mesh: cleanup.FindMesh(inv, sketch.Profile(t, "istio")), Facts: *mesh.Facts("istio")},
		To: Side{Mesh: cleanup.FindMesh(inv, target), Facts: *mesh.Facts("linkerd")},
	}
}

func toAmbient(t *testing.T, s *model.Snapshot) Move {
	m := toLinkerd(t, s)
	m.To = Side{Mesh: m.From.Mesh, Facts: m.From.Facts, Ambient: true}
	return m
}

func wordSteps(m Move) string {
	steps := m.Steps(m.Inv.Namespace("shop"))
	text := fmt.Sprintln("swap", steps.Swap, "joining", steps.Joining)
	for _, template := range steps.Templates {
		text += fmt.Sprintln("template", template.Workload.Name, template.Marks, template.Outside)
	}
	return text + sketch.Worded(steps.Obstacles)
}

func template(edit func(*model.Object)) sketch.Change {
	return sketch.Edit("Deployment shop/web", func(o *model.Object) { edit(o.Workload.Template) })
}

func injecting(value string) sketch.Change {
	return sketch.All(sketch.Without("Pod shop/web-*"), template(func(o *model.Object) { o.Labels["sidecar.istio.io/inject"] = value }))
}

func TestStepsGiveEachNewPodOneProxy(t *testing.T) {
	workload := func(edit func(*model.Object)) sketch.Change { return sketch.Edit("Deployment shop/web", edit) }
	byTemplate := sketch.All(sketch.Label("Namespace shop", "istio-injection", ""), injecting("true"))
	sketch.Table{
		"by namespace": sketch.Gives("swap map[annotations/linkerd.io/inject:enabled labels/istio-injection:] & no template & no blocker"),
		"by template": sketch.Gives("swap map[] & template web map[annotations/linkerd.io/inject:enabled labels/sidecar.istio.io/inject:] false",
			byTemplate),
		"opted out": sketch.Gives("template web map[annotations/linkerd.io/inject:disabled] true", injecting("false")),
		"opted out and paused": sketch.Gives("would join linkerd unasked, and it is paused", injecting("false"),
			workload(func(o *model.Object) { o.Workload.Frozen = "it is paused" })),
		"generated": sketch.Gives("would stay in istio, and Namespace shop generates it", byTemplate, sketch.Owned("Deployment shop/web", "Namespace shop")),
		"opt-in in the selector": sketch.Gives("blocker double-injection & marks that its selector", byTemplate,
			workload(func(o *model.Object) { o.Workload.SelectorKeys = []string{"sidecar.istio.io/inject"} })),
		"running Job": sketch.Gives("a running Job cannot be changed", sketch.Add("batch/v1", "Job", "shop/batch",
			`spec: {template: {metadata: {labels: {sidecar.istio.io/inject: "false"}}, spec: {containers: [{name: a}]}}}`)),
		"unknown maker": sketch.Gives("meshctl cannot change a Rollout", sketch.Add("argoproj.io/v1alpha1", "Rollout", "shop/other", ""),
			sketch.Add("v1", "Pod", "shop/other-1", `metadata: {labels: {sidecar.istio.io/inject: "false"},
			ownerReferences: [{apiVersion: argoproj.io/v1alpha1, kind: Rollout, name: other, uid: x, controller: true}]}, spec: {containers: [{name: a}]}`)),
	}.Check(t, "istio", func(s *model.Snapshot) string { return wordSteps(toLinkerd(t, s)) })
}

func TestStepsToAmbientEnrolFirst(t *testing.T) {
	sketch.Table{
		"by namespace": sketch.Gives("labels/istio-injection:  & joining map[labels/istio.io/dataplane-mode:ambient]"),
		"opted out":    sketch.Gives("template web map[labels/istio.io/dataplane-mode:none] true", injecting("false")),
	}.Check(t, "istio", func(s *model.Snapshot) string { return wordSteps(toAmbient(t, s)) })
}

func TestStepsBackNameAnInjector(t *testing.T) {
	moved := sketch.All(sketch.Label("Namespace shop", "istio-injection", ""), sketch.Annotate("Namespace shop", linkerdInject, "enabled"))
	sketch.Table{
		"moved": sketch.Gives("swap map[annotations/linkerd.io/inject: labels/istio-injection:enabled]", moved),
	}.Check(t, "istio", func(s *model.Snapshot) string { return wordSteps(toLinkerd(t, s).Reversed()) })
}

func TestWhatHasYetToMove(t *testing.T) {
	sketch.Table{
		"as installed": sketch.Gives("namespaces [early shop] & stale web"),
		"asks with no pods": sketch.Gives("namespaces [default early shop]", sketch.Add("apps/v1", "Deployment", "default/idle",
			`spec: {template: {metadata: {labels: {sidecar.istio.io/inject: "true"}}, spec: {containers: [{name: a}]}}}`)),
		"no pods": sketch.Gives("namespaces [early shop] & no stale", sketch.Without("Pod shop/*")),
	}.Check(t, "istio", func(s *model.Snapshot) string {
		m := toLinkerd(t, s)
		text := fmt.Sprintln("namespaces", slices.DeleteFunc(m.Namespaces(), func(name string) bool { return name == "ingress" }))
		for _, w := range cleanup.Workloads(m.Inv, m.Stale("shop")) {
			text += fmt.Sprintln("stale", w.Ref.Name)
		}
		return text
	})
}

func policy(kind, group, path string, fields ...string) sketch.Change {
	changes := []sketch.Change{sketch.Add(group+"/v1", kind, path, "")}
	for i := 0; i < len(fields); i += 2 {
		changes = append(changes, sketch.Field(model.Pattern(kind+" "+path), fields[i], fields[i+1]))
	}
	return func(s *sketch.Scene) {
		if _, served := s.Resources[model.Type(kind+"."+group)]; !served {
			sketch.AddCRD(kind, group)(s)
		}
		sketch.All(changes...)(s)
	}
}

func TestPoliciesAreListedAndNotTranslated(t *testing.T) {
	authorization := func(path string, fields ...string) sketch.Change {
		return policy("AuthorizationPolicy", "security.istio.io", path, fields...)
	}
	judge := func(move func(*testing.T, *model.Snapshot) Move) func(*model.Snapshot) string {
		return func(s *model.Snapshot) string {
			m := move(t, s)
			return sketch.Worded(slices.Concat(m.Strict([]string{"shop"}), m.Untranslated([]string{"shop"})))
		}
	}
	sketch.Table{
		"none":              sketch.Gives("", sketch.Without("PeerAuthentication *")),
		"with a successor":  sketch.Gives("shop/a stops applying & For authorization, Linkerd has", authorization("shop/a")),
		"mesh-wide":         sketch.Gives("istio-system/a stops applying", authorization("istio-system/a")),
		"another namespace": sketch.Gives("shop/strict stops applying & no early/a", authorization("early/a")),
		"no successor":      sketch.Gives("equivalent in Linkerd is known", policy("Novelty", "networking.istio.io", "shop/n")),
		"another's kind":    sketch.Gives("shop/strict stops applying & no shop/w", policy("Widget", "example.com", "shop/w")),
		"strict":            sketch.Gives("blocker strict-policy PeerAuthentication shop/strict"),
	}.Check(t, "istio", judge(toLinkerd))
	sketch.Table{
		"by identity": sketch.Gives("warning proxy-outdated & no shop/a", authorization("shop/a", "spec.rules", `[{"from":[]}]`)),
		"denies a path": sketch.Gives("shop/a would widen",
			authorization("shop/a", "spec.action", "DENY", "spec.rules", `[{"to":[{"operation":{"paths":["/a"]}}]}]`)),
		"old sidecars": sketch.Gives("warning proxy-outdated & no strict-policy"),
	}.Check(t, "istio", judge(toAmbient))
	sketch.Table{"by default": sketch.Gives("Istio by default demands")}.Check(t, "istio", judge(func(t *testing.T, s *model.Snapshot) Move {
		m := toLinkerd(t, s)
		m.From.Profile.RefusesPlaintext = true
		return m
	}))
	if !slices.ContainsFunc(Fields(sketch.Profile(t, "istio"), &facts.Facts{}), func(m model.Match) bool { return m.Fields["spec.rules"] != "" }) {
		t.Error("a look would not read the rules that the ambient cases depend on")
	}
}

func TestJobRemembersTheFirstMarks(t *testing.T) {
	inv := cleanup.NewInventory(sketch.Snapshot(t, "istio"))
	ns, web := inv.Namespace("shop"), inv.Get(model.Key{Type: model.TypeDeployment, Namespace: "shop", Name: "web"})
	n := &Namespace{Name: "shop"}
	bridge, swap := Marks{"labels/bridge": "on"}, Marks{"labels/istio-injection": "", "labels/bridge": "off"}
	n.Marking(ns, bridge, true)
	n.Marking(bridge.On(ns), swap, false)
	sketch.Expect(t, fmt.Sprint(n.Before, n.Returning()),
		"map[labels/bridge: labels/istio-injection:enabled] map[labels/bridge:on labels/istio-injection:enabled]")

	edit := Template{Workload: web, Marks: Marks{"annotations/" + linkerdInject: "enabled"}}
	n.Editing(edit)
	if len(Restoring(inv, n.Templates)) > 0 || len(n.Rolling(inv)) > 0 {
		t.Fatal("a template that was never written needs no way back")
	}
	web.Workload.Template, web.Workload.Unfinished = edit.Marks.On(web.Workload.Template), "1 old pod"
	n.Editing(edit)
	sketch.Expect(t, fmt.Sprint(Restoring(inv, n.Templates)[0].Marks, n.Rolling(inv)), "map[annotations/linkerd.io/inject:] [Deployment shop/web: 1 old pod]")
}

func TestMarksGoOntoATemplate(t *testing.T) {
	o := sketch.Manifest(t, "{apiVersion: apps/v1, kind: Deployment, spec: {template: {metadata: {labels: {a/b: c, d: e}}}}}")
	if err := (Marks{"labels/a/b": "", "annotations/f/g": "h"}).Apply(o); err != nil {
		t.Fatal(err)
	}
	sketch.Expect(t, fmt.Sprint(o.Object["spec"]), "metadata:map[annotations:map[f/g:h] labels:map[d:e]]")
}

func TestMarksAreWorded(t *testing.T) {
	ns := &model.Object{Ref: model.NamespaceRef("shop"), Labels: map[string]string{"a": "1", "same": "2"}}
	sketch.Expect(t, Marks{"labels/a": "", "labels/same": "2", "annotations/b": "3"}.Describe(ns),
		"Namespace shop gets the annotation b=3, and loses the label a.")
}
