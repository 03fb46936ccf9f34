package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/meshctl/meshctl/internal/testing/stage"
	"github.com/meshctl/meshctl/model"
)

func (s *scene) expectHistory(want string) {
	s.t.Helper()
	var got []string
	for _, state := range s.meshctl(done, "history").History {
		verb, _, _ := strings.Cut(state.Description, " ")
		got = append(got, fmt.Sprint(state.Number, " ", verb, " ", state.Version))
	}
	if strings.Join(got, ", ") != want {
		s.t.Fatalf("history: %q, want %s", got, want)
	}
}

func TestRollbackOfWhatHelmUpgradedKeepsThePresentIdentity(t *testing.T) {
	s := newScene(t)
	s.GatewayAPI()
	s.InstallLinkerd(stage.LinkerdOld)
	s.InstallViz(stage.LinkerdOld)
	s.meshctl(badUsage, "rollback --yes")
	s.Helm("upgrade -n linkerd linkerd-crds " + s.Chart(stage.Linkerd, "linkerd-crds"))
	s.Helm("upgrade -n linkerd linkerd-control-plane "+s.Chart(stage.Linkerd, "linkerd-control-plane"),
		s.Identity(stage.NextYear())...)
	s.Settle()
	s.Helm("upgrade -n linkerd-viz linkerd-viz " + s.Chart(stage.Linkerd, "linkerd-viz"))
	s.Apply(deployment("default/web", injectLinkerd))
	s.Settle()
	s.expectHistory("1 installed edge-26.5.5, 2 upgraded edge-26.8.3")
	issuer := s.issuer()

	s.meshctl(done, "rollback --plan")
	res := s.meshctl(done, "rollback --yes").expect(model.Warning, model.ProxyOutdated, "default/web")
	res.expectOrder("update secrets linkerd-viz/sh.helm",
		"update secrets linkerd/sh.helm.release.v1.linkerd-control-plane",
		"update secrets linkerd/sh.helm.release.v1.linkerd-crds")
	s.expectHistory("1 installed edge-26.5.5, 2 upgraded edge-26.8.3, 3 rolled edge-26.5.5")
	expectContains(t, s.field(identityPods, "..image"), "edge-26.5.5")
	s.meshctl(done, "diff").expectQuiet()
	s.meshctl(done, "rollback --yes").expectNothingToDo()
	s.meshctl(done, "restart --yes")
	s.meshctl(done, "check").expectQuiet()
	// Helm's own record must not hold the replaced identity either.
	s.Helm("upgrade --reuse-values -n linkerd linkerd-control-plane " + s.Chart(stage.LinkerdOld,
		"linkerd-control-plane"))
	if s.issuer() != issuer {
		t.Fatal("a replaced identity is back")
	}
	s.meshctl(badUsage, "rollback --yes --to 9")
	s.meshctl(done, "rollback --yes --to 2")
	expectContains(t, s.field(identityPods, "..image"), "edge-26.8.3")
}

func TestRollbackGuardsCustomResources(t *testing.T) {
	s := sampleScene(t)
	const extra = "linkerd-crds/templates/extra.yaml"
	schema := func(properties string) string {
		return strings.Replace(crd("Knob", "linkerd.io", "", "v1"), "x-kubernetes-preserve-unknown-fields: true",
			"properties: {spec: {type: object, properties: {"+properties+"}}}", 1)
	}
	s.GatewayAPI()
	s.meshctl(done, "install linkerd --yes --charts "+s.editedCharts(stage.LinkerdOld, extra,
		schema("a: {type: string}")))
	newer := schema("a: {type: string}, b: {type: string}, c: {type: string, default: x}") + "---\n" +
		crd("Dial", "linkerd.io", "", "v1")
	s.meshctl(done, "upgrade --yes --charts "+s.editedCharts(stage.Linkerd, extra, newer))
	s.Apply(object("linkerd.io/v1", "Knob", "default/old", "", "spec: {a: x}"), object("linkerd.io/v1", "Knob",
		"default/new", "", "spec: {b: x}"),
		object("linkerd.io/v1", "Dial", "default/mine", "", ""))
	expectLacks(t, s.meshctl(refused, "rollback --yes").expect(model.Blocker, model.SettingLost,
		"Knob default/new (spec.b)").stdout, "default/old")
	s.Kubectl("delete knob new")
	s.meshctl(done, "rollback --yes").expect(model.Warning, model.CRDRemoval, "dials.linkerd.io")
	s.expectPresent("dial mine", "knob old")

	stored := crd("Knob", "linkerd.io", "", "v2", "v1")
	s.meshctl(done, "upgrade --yes --charts "+s.editedCharts(stage.Linkerd, extra, stored))
	s.meshctl(refused, "rollback --yes").expect(model.Blocker, model.StoredVersion, "v2")
}

func TestRollbackKeepsAWebhooksCertificateIfTheEarlierHasEnded(t *testing.T) {
	s := sampleScene(t)
	const chart = "linkerd-control-plane"
	template, err := os.ReadFile(filepath.Join(samples, stage.LinkerdOld, chart, "templates/all.yaml"))
	s.Must(err)
	ending := s.editedCharts(stage.LinkerdOld, chart+"/templates/all.yaml", strings.ReplaceAll(string(template),
		" 365 ", " 1 "))
	s.GatewayAPI()
	s.meshctl(done, "install linkerd --yes --charts "+ending)
	s.meshctl(done, "upgrade --yes"+s.from(stage.Linkerd))
	certificate := s.field("secret -n linkerd linkerd-proxy-injector-k8s-tls", `.data.tls\.crt`)
	s.meshctl(done, "rollback --yes")
	s.expectField("secret -n linkerd linkerd-proxy-injector-k8s-tls", `.data.tls\.crt`, certificate)
	s.expectField("mutatingwebhookconfiguration linkerd-proxy-injector-webhook-config", "..caBundle", certificate)
}

func TestRollbackAfterHelmFailedHalfway(t *testing.T) {
	s := sampleScene(t)
	s.installIstio(stage.IstioOld)
	s.Helm("upgrade -n istio-system istio-base " + s.Chart(stage.Istio, "base"))
	broken := s.editedCharts(stage.Istio, "istiod/templates/extra.yaml", object("v1", "Service", "istio-system/broken",
		"", ""))
	if _, err := s.Try("", "helm", "upgrade", "-n", "istio-system", "istiod",
		filepath.Join(broken, "istiod")); err == nil {
		t.Fatal("the upgrade did not fail")
	}
	s.meshctl(badUsage, "rollback --yes --to 2")
	s.meshctl(done, "rollback --yes")
	s.expectReleases("istio-base 3 deployed, istiod 3 deployed")
	expectContains(t, s.field("deployment -n istio-system istiod", "..image"), "1.29.6")
}
