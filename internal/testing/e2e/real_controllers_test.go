//go:build real

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/meshctl/meshctl/internal/testing/stage"
	"github.com/meshctl/meshctl/model"
)

func helmRelease(name, chart, version, more string) string {
	return object("helm.toolkit.fluxcd.io/v2", "HelmRelease", "flux-system/"+name, "", fmt.Sprintf(
		"spec: {%s interval: 5s, releaseName: %s, targetNamespace: istio-system, install: {createNamespace: true}, "+
			"chart: {spec: {chart: %s, version: %s, sourceRef: {kind: HelmRepository, name: istio}}}}",
		more, name, chart, version))
}

func TestRealFluxIsLeftInCharge(t *testing.T) {
	s := newRealScene(t, promptly)
	s.rig.StartFlux(s.Chart(stage.IstioOld, "base"), s.Chart(stage.IstioOld, "istiod"))
	s.Apply(object("v1", "ConfigMap", "flux-system/tuning", "", `data: {values.yaml: "traceSampling: 7"}`))
	s.mark()
	// Without the exception, Flux and istiod fight over the validator.
	const corrects = "driftDetection: {mode: enabled, ignore: [{paths: [/webhooks/0/failurePolicy]}]}, "
	s.Apply(helmRelease("istio-base", "base", "1.29.6", corrects), helmRelease("istiod", "istiod", "1.29.6", corrects+
		"dependsOn: [{name: istio-base}], values: {global: {hub: docker.io/istio}}, "+
		"valuesFrom: [{kind: ConfigMap, name: tuning}], postRenderers: [{kustomize: {"+
		"images: [{name: docker.io/istio/pilot, newName: mirror.example/pilot}], "+
		`patches: [{patch: "{apiVersion: apps/v1, kind: Deployment, metadata: {name: istiod, namespace: istio-system}, spec: {minReadySeconds: 1}}"}]}}],`))
	s.Kubectl("wait --for=condition=Ready --timeout=2m -n flux-system helmreleases --all")
	s.meshctl(done, "check --strict").expectQuiet()

	exported := s.meshctl(done, "export"+s.from(stage.IstioOld)).Document
	expectContains(t, exported, "traceSampling: 7", "minReadySeconds", "newName: mirror.example/pilot")
	file := s.file("mesh.yaml", exported)
	s.meshctl(done, "diff "+file)
	s.meshctl(done, "apply --plan "+file).expectNothingToDo()
	changes := []string{
		"upgrade" + s.from(stage.Istio), "upgrade istio --canary" + s.from(stage.Istio), "rotate anchor", "uninstall",
	}
	for _, line := range changes {
		s.meshctl(refused, line+" --yes").expect(model.Blocker, model.GitOpsManaged, "flux suspend helmrelease istiod")
	}
	// The guard is no false alarm.
	s.Kubectl("delete configmap -n istio-system istio")
	s.Eventually("Flux puts back what was deleted", func() bool { return s.exists("configmap -n istio-system istio") })

	suspend := func(suspended bool) {
		for _, name := range []string{"istio-base", "istiod"} {
			s.Kubectl("patch helmrelease --type=merge -n flux-system "+name+" -p", fmt.Sprintf("spec: {suspend: %t}", suspended))
			// A reconciliation that has begun goes on to its end.
			s.Eventually("Flux has seen that", func() bool {
				generations := strings.Fields(s.field("helmrelease -n flux-system "+name, ".metadata.generation} {.status.observedGeneration"))
				return !suspended || generations[0] == generations[1]
			})
		}
	}
	suspend(true)
	s.meshctl(refused, "upgrade --yes"+s.from(stage.Istio)).expect(model.Blocker, model.SettingLost, "minReadySeconds")
	s.meshctl(done, "apply --yes "+s.file("next.yaml", strings.ReplaceAll(exported, "1.29.6", "1.30.3")))
	expectContains(t, s.field("deployment -n istio-system istiod", ".spec"), "mirror.example/pilot:1.30.3", `"minReadySeconds":1`)
	suspend(false)
	s.Eventually("Flux has taken the release back", func() bool {
		return strings.Contains(s.field("deployment -n istio-system istiod", "..image"), "1.29.6")
	})
	s.Kubectl("wait --for=condition=Ready --timeout=2m -n flux-system helmreleases --all")
	s.Settle()
	s.meshctl(done, "diff "+file)
	suspend(true)
	s.meshctl(done, "uninstall --yes")
	s.expectLeft("+ helmreleases flux-system/", "+ helmcharts flux-system/")
}

func TestRealCertManagerRotatesIstiosCA(t *testing.T) {
	s := newRealScene(t, promptly)
	s.rig.StartCertManager()
	s.istioCAInCertManager(false)
	traffic := s.meshWithTraffic(stage.Istio)
	before := s.inForce()
	s.meshctl(done, "check --strict").expectCount(model.Unverified, 0)
	s.expectHandshakes(traffic, "rotate anchor --until switch-issuer")
	// istiod publishes the roots that it sends with each certificate, so a proxy has both from its start.
	expectEqual(t, fmt.Sprint(strings.Count(s.istioRoots(), "BEGIN CERTIFICATE")), "2")
	s.expectHandshakes(traffic, "rotate anchor --abort")
	before = s.expectInForce(before, false, true)
	s.expectHandshakes(traffic, "rotate anchor").expectQuiet()
	before = s.expectInForce(before, false, false)
	s.expectHandshakes(traffic, "rotate issuer").expectQuiet()
	s.awaitRenewals()
	s.expectInForce(before, false, true)
	s.meshctl(done, "check --strict")
	s.meshctl(done, "diff")
	s.meshctl(refused, "uninstall --workloads unmesh --yes").expect(model.Blocker, model.ForeignResource, "cacerts")
	s.meshctl(done, "uninstall --workloads unmesh --yes --foreign keep")
	s.expectPresent("secret -n istio-system cacerts", "certificate -n istio-system cacerts")
}

func TestRealCertManagerRotatesLinkerdsCA(t *testing.T) {
	s := newRealScene(t, promptly)
	s.rig.StartCertManager()
	s.GatewayAPI()
	rotateLinkerdThroughCertManager(s.scene)
}
