package e2e

import (
	"testing"

	"github.com/meshctl/meshctl/internal/testing/stage"
	"github.com/meshctl/meshctl/internal/testing/testcluster"
	"github.com/meshctl/meshctl/model"
)

// Linkerd has two version annotations: one is a record, and the other a pin that must never be overridden.
func TestRestartRollsTheOutdatedAndRespectsPins(t *testing.T) {
	s := newScene(t)
	s.InstallLinkerd(stage.LinkerdOld)
	const pin = "config.linkerd.io/proxy-version: edge-26.5.5,"
	s.Apply(namespace("shop", "annotations: {"+injectLinkerd+"}"),
		namespace("frozen", "annotations: {"+injectLinkerd+pin+"}"), deployment("frozen/web", ""),
		deployment("shop/a-guarded", ""), deployment("shop/recorded", "linkerd.io/proxy-version: edge-26.5.5,"),
		deployment("shop/pinned", pin), deployment("default/plain", ""))
	s.Settle()
	s.Apply(pod("shop/bare", "", ""), object("policy/v1", "PodDisruptionBudget", "shop/budget", "",
		"spec: {minAvailable: 1, selector: {matchLabels: {app: a-guarded}}}"))
	s.meshctl(done, "restart --yes").expectNothingToDo()
	s.meshctl(done, "upgrade --yes"+s.from(stage.Linkerd))
	s.meshctl(done, "check").expectCount(model.ProxyOutdated, 3).expectCount(model.ProxyPinned, 2)
	expectContains(t, s.meshctl(badUsage, "restart --yes -n shpo").Error, `did you mean "shop"`)
	s.meshctl(done, "upgrade --plan --set controlerReplicas=2"+s.from(stage.Linkerd)).
		expect(model.Warning, model.CarriedValue, "controlerReplicas")
	s.mark()

	// A budget is awaited while it lacks a healthy pod. One that would never open is only warned of.
	s.Apply(pod("shop/ailing", "labels: {guard: 'yes'}, annotations: {linkerd.io/inject: disabled, "+
		testcluster.FaultAnnotation+": "+testcluster.NeverReady+"}", ""))
	s.Kubectl("label pods -n shop -l app=a-guarded guard=yes")
	s.Apply(object("policy/v1", "PodDisruptionBudget", "shop/ailing", "",
		"spec: {minAvailable: 2, selector: {matchLabels: {guard: 'yes'}}}"))
	s.Eventually("the budget has counted", func() bool {
		return s.field("pdb -n shop ailing", ".status.expectedPods") == "2"
	})
	expectContains(t, s.meshctl(failed, "restart --yes --max-parallel 1 --timeout 1s").Error,
		"PodDisruptionBudget shop/ailing")
	s.expectProxies("shop", "recorded", "edge-26.5.5")
	s.Kubectl("delete -n shop pdb/ailing pod/ailing")
	s.meshctl(done, "restart --yes --max-parallel 1").
		expect(model.Warning, model.ProxyOutdated, "Pod shop/bare", "leaves it alone").
		expect(model.Warning, model.DisruptionBudget, "shop/budget")
	s.expectProxies("shop", "recorded", "edge-26.8.3")
	s.expectLeft("- pods shop/a-guarded", "+ pods shop/a-guarded", "+ replicasets shop/a-guarded",
		"- pods shop/recorded", "+ pods shop/recorded", "+ replicasets shop/recorded")

	// The pod keeps its copy of a namespace's pin, which says nothing about its successor.
	s.Kubectl("annotate namespace frozen config.linkerd.io/proxy-version-")
	s.meshctl(done, "restart --yes -n frozen").expectCount(model.ProxyPinned, 0)
	s.expectProxies("frozen", "web", "edge-26.8.3")
}

func TestUpgradeRestartsWhenAsked(t *testing.T) {
	s := newScene(t)
	s.installIstio(stage.IstioOld)
	s.Apply(namespace("shop", "labels: {istio-injection: enabled}"), deployment("shop/web", ""),
		deployment("shop/pinned", "sidecar.istio.io/proxyImage: example.test/proxy:held,"))
	s.Settle()

	s.meshctl(done, "upgrade --restart --yes"+s.from(stage.Istio)).
		expectOrder("patch deployments istio-system/istiod", "patch deployments shop/")
	s.expectProxies("shop", "web", "1.30.3")
	s.expectProxies("shop", "pinned", "held")
}

func TestNothingIsRestartedWithoutProofOfInjection(t *testing.T) {
	s := newScene(t)
	s.installIstio(stage.IstioOld)
	s.Apply(namespace("shop", "labels: {istio-injection: enabled}"), deployment("shop/web", ""))
	s.Settle()
	s.refusing(isDryRun)

	expectContains(t, s.meshctl(failed, "upgrade --restart --yes"+s.from(stage.Istio)).Error,
		"no workload was restarted")
	s.expectReleases("istio-base 2 deployed, istiod 2 deployed")
	s.meshctl(refused, "restart --yes").expect(model.Blocker, model.Unverified)
	s.expectProxies("shop", "web", "1.29.6")
	s.meshctl(done, "restart --yes --allow unverified")
	s.expectProxies("shop", "web", "1.30.3")
}
