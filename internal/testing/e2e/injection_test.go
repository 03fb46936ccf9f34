package e2e

import (
	"strings"
	"testing"

	"github.com/meshctl/meshctl/internal/testing/stage"
	"github.com/meshctl/meshctl/internal/testing/testcluster"
	"github.com/meshctl/meshctl/model"
)

func TestIstioThatInjectsByDefault(t *testing.T) {
	s := newScene(t)
	s.installIstio(stage.IstioOld, "--set", "sidecarInjectorWebhook.enableNamespacesByDefault=true",
		"--set-json", `sidecarInjectorWebhook.neverInjectSelector=[{"matchLabels":{"app":"batch"}}]`)
	s.Apply(namespace("shop", ""), deployment("shop/web", ""),
		namespace("labelled", "labels: {istio-injection: enabled}"), deployment("labelled/batch", ""))
	s.Settle()
	s.meshctl(done, "check").expectQuiet()
	s.meshctl(done, "upgrade --yes --restart"+s.from(stage.Istio))
	s.expectProxies("shop", "web", "1.30.3")
	s.meshctl(done, "restart --yes").expectNothingToDo()

	s.Apply(crd("DestinationRule", "networking.istio.io", "", "v1"))
	s.Apply(object("networking.istio.io/v1",
		"DestinationRule", "shop/mutual", "", "spec: {host: web, trafficPolicy: {tls: {mode: ISTIO_MUTUAL}}}"))
	s.meshctl(refused, "uninstall --purge --yes").
		expect(model.Blocker, model.StrictPolicy, "DestinationRule shop/mutual")
	s.meshctl(done, "uninstall --purge --yes --allow strict-policy")
	s.expectProxies("shop", "web", "none")
}

func TestIstioWhosePolicyIsDisabled(t *testing.T) {
	s := newScene(t)
	s.installIstio(stage.Istio, "--set", "global.proxy.autoInject=disabled,global.hub=example.test")
	s.Apply(namespace("shop", "labels: {istio-injection: enabled}"), deployment("shop/plain", ""),
		workload("Deployment", "shop/asking", "", "sidecar.istio.io/inject: 'true',", ""))
	s.Settle()
	s.expectProxies("shop", "asking", "1.30.3")
	s.meshctl(done, "check").expectQuiet()
	s.meshctl(done, "restart --yes").expectNothingToDo()
}

func TestExternalIstiodIsProvedByDryRun(t *testing.T) {
	s := newScene(t)
	// The node answers for this name on its socket, as it does for every pod.
	const host = "istiod.external.test"
	external := func(version string) {
		s.Apply(object("v1", "Pod", "kube-system/istiod-external",
			"annotations: {"+testcluster.HostAnnotation+": "+host+"}",
			"spec: {containers: [{name: main, image: pilot:"+version+"}]}"))
		s.Settle()
	}
	external("1.29.6")
	s.Install("istio-system", "istio-base", s.Chart(stage.IstioOld, "base"))
	s.Install("istio-system", "istiod", s.Chart(stage.IstioOld, "istiod"), "--set",
		"istiodRemote.enabled=true,istiodRemote.injectionURL=https://"+host+"/inject")
	s.Kubectl("delete validatingwebhookconfigurations --all")
	s.Apply(namespace("shop", "labels: {istio-injection: enabled}"), deployment("shop/web", ""))
	s.Settle()
	expectContains(t, s.meshctl(done, "check").stdout, "5 of 5 dry-run pods")
	external("1.30.3")
	s.meshctl(done, "upgrade --yes"+s.from(stage.Istio))
	s.meshctl(done, "restart --yes")
	s.expectProxies("shop", "web", "1.30.3")
	s.fault("kube-system", "istiod-external", testcluster.Refusing)
	s.meshctl(unhealthy, "check").expect(model.Error, model.WebhookUnreachable, "external injector")
}

func TestArgoRolloutIsNamedWithItsCommand(t *testing.T) {
	s := newScene(t)
	s.Apply(crd("Rollout", "argoproj.io", "", "v1alpha1"),
		object("argoproj.io/v1alpha1", "Rollout", "default/web", "", ""))
	s.Apply(strings.Replace(workload("ReplicaSet",
		"default/web-abc", "", "rollouts-pod-template-hash: abc,", injectLinkerd),
		`name: "web-abc", `, `name: "web-abc", `+s.ownedBy("argoproj.io/v1alpha1", "Rollout", "rollout web"), 1))
	s.Eventually("its pod exists", func() bool { return len(s.pods("default", "web-abc")) == 1 })
	s.InstallLinkerd(stage.Linkerd)
	s.meshctl(done, "restart --yes --context test").
		expect(model.Warning, model.MissingProxy, "Rollout default/web",
			"kubectl argo rollouts restart web -n default --context test")
}
