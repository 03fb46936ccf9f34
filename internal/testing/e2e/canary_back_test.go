package e2e

import (
	"net/http"
	"testing"

	"github.com/meshctl/meshctl/internal/testing/stage"
	"github.com/meshctl/meshctl/lifecycle"
	"github.com/meshctl/meshctl/model"
)

func (s *scene) istioWithGateway() (canary string) {
	s.istioWithShop(stage.IstioOld, false)
	s.Install("istio-ingress", "edge", s.Chart(stage.IstioOld, "gateway"))
	return "upgrade istio --canary --yes" + s.from(stage.Istio)
}

func TestFinishedCanaryIsRolledBackByCanary(t *testing.T) {
	s := newScene(t)
	canary := s.istioWithGateway()
	s.keepTrust()
	releases := func() string {
		return s.Helm("get values -n istio-system istiod") + s.field("deployments -A", ".items[*].metadata.labels.helm\\.sh/chart") +
			s.field("crd virtualservices.networking.istio.io", ".metadata.labels")
	}
	before := releases()
	s.meshctl(done, canary+" --set istiod:meshConfig.accessLogFile=/dev/stdout")

	s.elsewhere()
	s.killDuring(http.MethodPatch, "/deployments/web", "rollback --yes")
	s.meshctl(done, "status").expect(model.Warning, model.JobInProgress, "Stage move is due", "meshctl rollback istio")
	s.meshctl(done, "rollback --yes --abort")
	s.expectOnlyRevision("1-30-3", "istiod-1-30-3")

	s.meshctl(done, "rollback --yes --to 1").expectStages(lifecycle.Succeeded, "install done, move done, retire done")
	s.expectOnlyRevision("default", "istiod")
	s.expectRevision("default", "istio-ingress/edge")
	if after := releases(); after != before {
		t.Fatalf("the releases are\n%s\nand were\n%s", after, before)
	}
	s.meshctl(done, "rollback --yes").expectNothingToDo()
	s.meshctl(done, canary)
	s.meshctl(done, "uninstall --yes --workloads unmesh")
	s.expectGone("namespace istio-system")
}

func TestCanaryKilledAtAGatewayIsTakenBackElsewhere(t *testing.T) {
	s := newScene(t)
	canary := s.istioWithGateway()
	s.Apply(object("apiextensions.k8s.io/v1", "CustomResourceDefinition", "gateways.gateway.networking.k8s.io",
		"annotations: {api-approved.kubernetes.io: 'unapproved, a sample'}",
		"spec: {group: gateway.networking.k8s.io, scope: Namespaced, names: {kind: Gateway, plural: gateways}, versions: "+
			"[{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}"))
	s.Apply(object("gateway.networking.k8s.io/v1", "Gateway", "shop/front", "",
		"spec: {gatewayClassName: istio, listeners: [{name: http, port: 80, protocol: HTTP}]}"))
	s.killDuring(http.MethodPut, "/secrets/sh.helm.release.v1.istio-base.", canary)
	expectContains(t, s.Helm("get metadata -n istio-system istio-base"), "STATUS: pending-upgrade")
	s.meshctl(done, "upgrade istio --canary --abort --yes")
	expectContains(t, s.Helm("get metadata -n istio-system istio-base"), "STATUS: deployed")
	s.killDuring(http.MethodPatch, "/deployments/edge", canary)
	s.expectField("gateway.gateway.networking.k8s.io -n shop front", ".metadata.labels", `{"istio.io/rev":"1-30-3"}`)
	s.elsewhere()
	s.meshctl(done, "upgrade istio --canary --abort --yes")
	s.expectOnlyRevision("default", "istiod")
	s.expectRevision("default", "istio-ingress/edge")
	expectLacks(t, s.field("gateway.gateway.networking.k8s.io -n shop front", ".metadata.labels"), "istio.io/rev")
}

func TestRestoreOfACanaryLeavesRecordsThatMatchTheObjects(t *testing.T) {
	s := newScene(t)
	s.meshctl(done, "restore --yes "+s.meshctl(done, s.istioWithGateway()).Backup)
	for _, name := range []string{"istio-base", "istiod"} {
		expectContains(t, s.Helm("get metadata -n istio-system "+name), "APP_VERSION: 1.29.6", "STATUS: deployed")
	}
	s.meshctl(done, "diff")
}
