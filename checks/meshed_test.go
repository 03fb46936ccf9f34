package checks

import (
	"testing"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/testing/sketch"
	"github.com/meshctl/meshctl/model"
)

func TestMeshedWorkloads(t *testing.T) {
	rule := func(inv *cleanup.Inventory, r *cleanup.Removal) model.Findings {
		return MeshedWorkloads(inv, r, r.Meshed())
	}
	for choice, want := range map[cleanup.Policy]string{
		cleanup.Block: "blocker meshed-workload Deployment shop/web & --workloads unmesh",
		cleanup.Keep:  "warning meshed-workload Pod shop/bare & restart it soon",
		cleanup.Unmesh: "warning meshed-workload Deployment shop/web & blocker meshed-workload Pod shop/bare & " +
			"cannot be unmeshed",
	} {
		sketch.ExpectFindings(t, onRemoval(t, "linkerd", "", cleanup.Choices{Workloads: choice},
			rule)(sketch.Snapshot(t, "linkerd")), want)
	}
	sketch.Table{
		"its selector has the opt-in": sketch.Gives("blocker meshed-workload & selector needs the label "+
			"kuma.io/sidecar-injection",
			sketch.Edit("Deployment shop/web", func(o *model.Object) {
				o.Workload.Template.Labels = map[string]string{"kuma.io/sidecar-injection": "enabled"}
				o.Workload.SelectorKeys = []string{"kuma.io/sidecar-injection"}
			})),
	}.CheckFindings(t, "kuma", onRemoval(t, "kuma", "", purge, rule))
	sketch.Table{
		"of one revision": sketch.Gives("blocker meshed-workload Deployment shop/web & Move it to a control plane " +
			"that stays & " +
			"meshctl upgrade istio --revision canary --version 1.30.3 --with gateway & no early/api"),
	}.CheckFindings(t, "istio", onRemoval(t, "istio", "default", purge, rule))
}

func TestStrictPolicies(t *testing.T) {
	const policy = "PeerAuthentication *"
	rule := func(inv *cleanup.Inventory, m *cleanup.Mesh) model.Findings {
		return StrictPolicies(inv, m, cleanup.MeshedWorkloads(inv, m))
	}
	sketch.Table{
		"strict":           sketch.Gives("blocker strict-policy PeerAuthentication shop/strict"),
		"permissive":       sketch.Gives("", sketch.Field(policy, "spec", `{"mtls":{"mode":"PERMISSIVE"}}`)),
		"nobody is behind": sketch.Gives("", sketch.Edit(policy, func(o *model.Object) { o.Namespace = "default" })),
		"nobody leaves":    sketch.Gives("", sketch.Without("Pod shop/*|Pod early/*")),
	}.CheckFindings(t, "istio", onMesh(t, "istio", rule))
	const inbound = "config.linkerd.io/default-inbound-policy"
	sketch.Table{
		"an extension's own": sketch.Gives(""),
		"on a namespace": sketch.Gives("blocker strict-policy Namespace shop", sketch.Annotate("Namespace shop",
			inbound, "deny")),
		"on a pod": sketch.Gives("blocker strict-policy Deployment shop/web",
			sketch.Annotate("Pod shop/web-*", inbound, "deny")),
	}.CheckFindings(t, "linkerd", onMesh(t, "linkerd", rule))
}
