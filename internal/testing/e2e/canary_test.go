package e2e

import (
	"strings"
	"testing"
	"time"

	"github.com/meshctl/meshctl/internal/testing/stage"
	"github.com/meshctl/meshctl/lifecycle"
	"github.com/meshctl/meshctl/model"
)

// expectRevision requires that every pod of a workload was injected by a revision.
func (s *scene) expectRevision(revision string, workloads ...string) {
	s.t.Helper()
	for _, path := range workloads {
		namespace, name, _ := strings.Cut(path, "/")
		s.Eventually(path+" has pods", func() bool { return len(s.pods(namespace, name)) > 0 })
		for _, pod := range s.pods(namespace, name) {
			expectContains(s.t, pod.Name+pod.Annotations["sidecar.istio.io/status"], `"revision":"`+revision+`"`)
		}
	}
}

func (s *scene) ambientIstioWithGateway() {
	s.istioWithShop(stage.IstioOld, false)
	s.meshctl(done, "upgrade --yes --with ztunnel"+s.from(stage.IstioOld))
	s.Install("istio-ingress", "edge", s.Chart(stage.IstioOld, "gateway"))
	s.Apply(namespace("bank", "labels: {istio-injection: enabled}"), deployment("bank/web", ""))
	s.Settle()
}

func TestCanaryFromNoRevisionAndAgain(t *testing.T) {
	s := newScene(t)
	s.ambientIstioWithGateway()
	s.keepTrust()
	canary := "upgrade istio --canary --yes" + s.from(stage.Istio)
	planned := s.meshctl(done, "upgrade istio --canary --plan"+s.from(stage.Istio)).expectStages(lifecycle.Planned,
		"install pending, move pending, retire pending")
	expectContains(t, planned.Stages[1].Summary, "restart 5 workloads")
	s.meshctl(done, canary+" --only shop").expectStages(lifecycle.Paused, "install done, move pending, retire pending")
	s.expectRevision("1-30-3", "shop/web")
	s.expectRevision("default", "bank/web", "istio-ingress/edge")
	s.meshctl(refused, "upgrade --yes"+s.from(stage.Istio)).expect(model.Blocker, model.JobInProgress)

	s.elsewhere()
	s.meshctl(done, canary).expectStages(lifecycle.Succeeded, "install done, move done, retire done")
	s.roundTrip(stage.Istio)
	expectAt := func(revision string) {
		t.Helper()
		s.Apply(deployment("bank/new-"+revision, ""))
		s.Settle()
		s.expectRevision(revision, "shop/web", "bank/web", "istio-ingress/edge", "bank/new-"+revision)
		s.expectField("namespace shop", ".metadata.labels.istio-injection", "enabled")
		s.expectField("validatingwebhookconfiguration istiod-default-validator",
			".webhooks[0].clientConfig.service.name", "istiod-"+revision)
		s.expectField("deployments -n istio-system", ".items[*].metadata.name", "istiod-"+revision)
		expectContains(t, s.field("daemonset -n istio-system ztunnel", ".spec.template"), revision, "1.30.3")
		s.meshctl(done, "check").expectQuiet()
		s.meshctl(done, "diff")
	}
	expectAt("1-30-3")
	s.meshctl(done, canary).expectNothingToDo()
	s.meshctl(done, canary+" --revision blue")
	expectAt("blue")
	s.meshctl(done, "upgrade --yes"+s.from(stage.Istio)).expectNothingToDo()
}

func TestCanaryIsTakenBack(t *testing.T) {
	s := newScene(t)
	s.ambientIstioWithGateway()
	s.keepTrust()
	ztunnel := s.field("daemonset -n istio-system ztunnel", ".spec.template")
	canary := "upgrade istio --canary --yes" + s.from(stage.Istio)
	s.meshctl(done, canary+" --only shop")
	s.meshctl(done, canary+" --until move").expectStages(lifecycle.Paused, "install done, move done, retire pending")
	s.expectRevision("1-30-3", "shop/web", "bank/web", "istio-ingress/edge")
	s.meshctl(done, "check").expectCount(model.DoubleInjection, 0)

	s.elsewhere()
	s.meshctl(done, "upgrade istio --canary --abort --yes").expectStages(lifecycle.Succeeded,
		"undo-move done, undo-install done")
	s.Apply(deployment("bank/new", ""))
	s.expectRevision("default", "shop/web", "bank/web", "istio-ingress/edge", "bank/new")
	s.expectField("namespace shop", ".metadata.labels",
		`{"istio-injection":"enabled","kubernetes.io/metadata.name":"shop"}`)
	s.expectField("daemonset -n istio-system ztunnel", ".spec.template", ztunnel)
	s.expectField("deployments -n istio-system", ".items[*].metadata.name", "istiod")
	s.expectField("validatingwebhookconfiguration istiod-default-validator", ".webhooks[0].clientConfig.service.name",
		"istiod")
	s.Settle()
	s.meshctl(done, "status").expectQuiet()
	s.meshctl(done, "check").expectQuiet()
	s.meshctl(done, "diff")
}

func TestCanaryThatWasBegunByHand(t *testing.T) {
	s := newScene(t)
	s.Install("istio-system", "istio-base", s.Chart(stage.IstioOld, "base"), "--set", "defaultRevision=old")
	s.Install("istio-system", "istiod-old", s.Chart(stage.IstioOld, "istiod"), "--set",
		"revision=old,revisionTags={prod}")
	byHand := func() {
		s.Install("istio-system", "istiod-new", s.Chart(stage.Istio, "istiod"), "--set", "revision=new")
	}
	byHand()
	s.Apply(namespace("early", "labels: {istio.io/rev: new}"), deployment("early/web", ""),
		namespace("tagged", "labels: {istio.io/rev: prod}"), deployment("tagged/web", ""),
		workload("Deployment", "default/named", "", "istio.io/rev: old,", ""))
	s.Settle()
	s.meshctl(done, "upgrade istio --canary --abort --yes")
	s.expectRevision("old", "early/web", "tagged/web", "default/named")
	s.expectReleases("istio-base 1 deployed, istiod-old 1 deployed")

	byHand()
	s.Apply(pod("tagged/bare", "", ""))
	canary := "upgrade istio --canary --revision new --yes" + s.from(stage.Istio)
	expectContains(t, s.meshctl(failed, canary+" --timeout 20s").expect(model.Warning, model.ProxyOutdated,
		"tagged/bare").Error, "tagged/bare")
	s.expectPresent("deployment -n istio-system istiod-old")
	s.Kubectl("delete pod -n tagged bare")
	s.meshctl(done, canary)
	s.expectRevision("new", "early/web", "tagged/web", "default/named")
	s.expectField("namespace tagged", `.metadata.labels.istio\.io/rev`, "prod")
	s.meshctl(done, "check").expectCount(model.ProxyOutdated, 0)
}

// istio/istio#48643: a default tag beside a control plane without a revision injects each pod twice.
func TestDoubleInjectionIsReported(t *testing.T) {
	s := newScene(t)
	s.istioWithShop(stage.Istio, false)
	s.meshctl(refused, "upgrade --plan --revision blue --set istiod:revisionTags={default}"+s.from(stage.Istio)).
		expect(model.Blocker, model.DoubleInjection, "shop")
	s.InstallLinkerd(stage.Linkerd)
	s.meshctl(done, "check").expectCount(model.DoubleInjection, 0)
	s.Kubectl("annotate namespace shop linkerd.io/inject=enabled")
	s.meshctl(unhealthy, "check").expect(model.Error, model.DoubleInjection, "shop", "Linkerd", "Istio")
}

func TestRestartForSettings(t *testing.T) {
	s := newScene(t)
	s.linkerdWithShop()
	time.Sleep(wholeSecond)
	s.meshctl(done, "upgrade --yes --set proxy.logLevel=debug"+s.from(stage.Linkerd))
	old := s.pods("shop", "web")[0].UID
	s.meshctl(done, "restart --yes").expectNothingToDo()
	s.meshctl(done, "restart --settings --yes")
	if s.pods("shop", "web")[0].UID == old {
		t.Fatal("the pod has stayed")
	}
	s.meshctl(done, "restart --settings --yes").expectNothingToDo()
}
