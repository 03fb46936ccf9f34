package e2e

import (
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/meshctl/meshctl/internal/testing/stage"
	"github.com/meshctl/meshctl/internal/testing/testcluster"
	"github.com/meshctl/meshctl/model"
)

func TestAnInjectorThatDeniesFailsTheUpgradeAndTheCheck(t *testing.T) {
	s := newScene(t)
	s.istioWithShop(stage.Istio, false)
	res := s.meshctl(failed, "upgrade --yes --set istiod:sidecarInjectorWebhook.defaultTemplates={sidecar,nope}"+
		s.from(stage.Istio)).expect(model.Error, model.AdmissionRefused, "nope")
	expectContains(t, res.Error, "rolled back")
	s.meshctl(done, "check")

	s.fault("istio-system", "istiod", testcluster.Denying)
	s.meshctl(unhealthy, "check").expect(model.Error, model.AdmissionRefused, "keeps meshed pods from starting")
	s.fault("istio-system", "istiod", "")

	s.Apply(object("v1", "ResourceQuota", "shop/limits", "", "spec: {hard: {limits.ephemeral-storage: 1Gi, limits.cpu: 1k}}"))
	s.Eventually("the quota has counted", func() bool { return s.field("quota -n shop limits", ".status.used") != "" })
	for _, line := range []string{"check", "check -n shop"} {
		res := s.meshctl(unhealthy, line).expect(model.Error, model.AdmissionRefused, "ResourceQuota shop/limits")
		expectLacks(t, strings.Join(res.Notes, "\n"), "shop got a proxy")
	}
}

func TestSettingsThatAreReadAtStart(t *testing.T) {
	s := newScene(t)
	// Helm 3 renders the vendor's agent with one more argument, so that any upgrade would replace it.
	s.Run("", "helm4", "install", "-n", "kube-system", "cilium", s.Chart(stage.Cilium, "cilium"))
	s.Settle()
	agent := func() string {
		return s.pods("kube-system", "cilium")[0].Name + s.field("pods -n kube-system -l k8s-app=cilium", "..uid")
	}
	encrypt := func(on bool) string {
		time.Sleep(wholeSecond)
		return fmt.Sprintf("upgrade cilium --yes --set encryption.type=wireguard,encryption.enabled=%t%s", on, s.from(stage.Cilium))
	}
	before := agent()
	s.meshctl(done, encrypt(true)).expect(model.Warning, model.NotInForce, "DaemonSet kube-system/cilium ", "cilium-config")
	s.meshctl(unhealthy, "check --strict").expect(model.Warning, model.NotInForce, "meshctl restart cilium")
	s.meshctl(done, "restart cilium --yes")
	restarted := agent()
	s.meshctl(done, "check --strict")

	s.meshctl(done, encrypt(false)+" --restart").expectQuiet()
	s.meshctl(done, "check --strict")
	if restarted == before || agent() == restarted {
		t.Fatal("the agents were not replaced")
	}

	s.meshctl(done, "upgrade cilium --yes --set updateStrategy.type=OnDelete,updateStrategy.rollingUpdate=null,podAnnotations.a=b"+
		s.from(stage.Cilium)).expect(model.Warning, model.NotInForce, "DaemonSet kube-system/cilium ", "OnDelete")
	s.meshctl(unhealthy, "check --strict").expect(model.Warning, model.NotInForce, "OnDelete")
}

func TestTheRunningVersionDecides(t *testing.T) {
	s := newScene(t)
	s.installIstio(stage.IstioOld, "--set", "tag=1.28.0")
	if got := s.meshctl(done, "status").Meshes[0].Version; got != "1.28.0" {
		t.Fatal("status shows", got)
	}
	s.meshctl(unhealthy, "check --strict").expect(model.Warning, model.NotInForce, "runs 1.28.0", "1.29.6")
	for _, pin := range []string{"", " --set tag=1.30.3"} {
		s.meshctl(refused, "upgrade --yes"+pin+s.from(stage.Istio)).expect(model.Blocker, model.VersionSkip, "1.28.0")
	}

	// A change of values keeps the version, although the source has a newer one.
	expectContains(t, s.meshctl(done, "upgrade --yes --set tag=1.29.6"+s.from("")).Title, "from 1.28.0 to 1.29.6")
	expectContains(t, s.Helm("list -A"), "istiod-1.29.6", "base-1.29.6")
	expectContains(t, s.meshctl(done, "upgrade --plan"+s.from("")).Title, "to 1.30.3")
}

func TestRollbackBringsGatewaysBackLastAndKeepsAmbientOn(t *testing.T) {
	s := newScene(t)
	s.meshctl(done, "install istio --yes --with gateway"+s.from(stage.IstioOld))
	s.meshctl(done, "upgrade --yes"+s.from(stage.Istio))
	s.meshctl(done, "rollback --yes").expectCount(model.ProxyOutdated, 0)
	expectContains(t, s.pods("istio-ingress", "")[0].Spec.Containers[0].Image, "1.29.6")

	s.meshctl(done, "upgrade --yes --with ztunnel"+s.from(stage.IstioOld))
	s.Apply(namespace("shop", "labels: {istio.io/dataplane-mode: ambient}"), deployment("shop/web", ""))
	s.Settle()
	for _, line := range []string{"rollback --yes", "upgrade --yes --set profile=" + s.from(stage.IstioOld)} {
		s.meshctl(refused, line).
			expect(model.Blocker, model.SettingLost, "PILOT_ENABLE_AMBIENT", "shop/web")
	}
}

func TestAFileKeepsTheRevisionThatPodsRelyOn(t *testing.T) {
	s := newScene(t)
	s.Install("istio-system", "istio-base", s.Chart(stage.Istio, "base"), "--set", "defaultRevision=1-30-3")
	s.Install("istio-system", "istiod-1-30-3", s.Chart(stage.Istio, "istiod"), "--set", "revision=1-30-3,revisionTags={prod}")
	s.Apply(namespace("shop", "labels: {istio.io/rev: 1-30-3}"), deployment("shop/web", ""),
		namespace("bank", "labels: {istio.io/rev: prod}"))
	s.Settle()
	s.expectEqual(s.installation(stage.Istio, ""))
	plane := func(values string) string {
		return "apply --yes " + s.installation(stage.Istio, "components: {istiod: {release: istiod-1-30-3, values: {"+values+"}}}")
	}
	s.meshctl(refused, plane("revision: other, revisionTags: [prod]")).
		expect(model.Blocker, model.RevisionInUse, "1-30-3", "Namespace shop", "shop/web")
	s.meshctl(refused, plane("revision: 1-30-3")).expect(model.Blocker, model.RevisionInUse, "prod", "Namespace bank")

	s.meshctl(done, "check").expectCount(model.WebhookCertificate, 0)
	other, _ := s.authority("other")
	for _, entry := range []string{"istio-sidecar-injector-1-30-3 0", "istio-sidecar-injector-1-30-3 1", "istio-revision-tag-prod 0"} {
		name, index, _ := strings.Cut(entry, " ")
		setBundle := func(bundle []byte) {
			s.Kubectl("patch mutatingwebhookconfiguration "+name+" --type=json -p", fmt.Sprintf(
				`[{"op":"replace","path":"/webhooks/%s/clientConfig/caBundle","value":%q}]`, index, base64.StdEncoding.EncodeToString(bundle)))
		}
		setBundle(other.Cert)
		s.meshctl(unhealthy, "check").expect(model.Error, model.WebhookCertificate, name)
		setBundle(s.CABundle())
	}
}

func TestCheckRemembersStaleSettingsAndSeesSplitTrust(t *testing.T) {
	s := newScene(t)
	s.GatewayAPI()
	identity := s.Identity(stage.NextYear())
	s.linkerdWithShop(identity...)
	time.Sleep(wholeSecond)
	s.meshctl(done, "apply --yes "+s.installation(stage.Linkerd, "components: {control-plane: {values: {proxy: {logLevel: debug}}}}")).
		expect(model.Warning, model.ProxyOutdated, "shop/web")
	s.meshctl(unhealthy, "check --strict").expect(model.Warning, model.ProxyOutdated, "shop/web", "--settings")
	s.meshctl(done, "rotate anchor --yes")
	s.meshctl(done, "check --strict")

	s.Helm("upgrade --reuse-values -n linkerd linkerd-control-plane "+s.Chart(stage.Linkerd, "linkerd-control-plane"), identity...)
	s.Settle()
	s.meshctl(unhealthy, "check").expect(model.Error, model.SplitTrust, "shop/web")
}

func TestAHandEditOfACRDFromItsFolderBlocks(t *testing.T) {
	s := newScene(t)
	s.Install("kuma-system", "kuma", s.Chart(stage.Kuma, "kuma"))
	s.Kubectl("apply --server-side --force-conflicts -f", s.Chart(stage.Kuma, "kuma", "crds"))
	upgrade := "upgrade --yes" + s.from(stage.Kuma)
	s.meshctl(done, upgrade).expectCount(model.HandEdit, 0)
	s.Kubectl("patch crd meshtimeouts.kuma.io --type=json -p", `[{"op":"add","path":"/spec/names/shortNames","value":["mine"]}]`)
	s.meshctl(unhealthy, "diff").expect(model.Error, model.HandEdit, "meshtimeouts.kuma.io")
	s.meshctl(refused, upgrade).expect(model.Blocker, model.HandEdit, "meshtimeouts.kuma.io", "mine")
	s.meshctl(done, upgrade+" --allow hand-edit")
	s.meshctl(done, "diff").expectQuiet()
}

func TestTheViewRoleIsNotToldThatNothingIsInstalled(t *testing.T) {
	s := newScene(t)
	s.installIstio(stage.Istio)
	s.Kubectl("create clusterrolebinding viewer --clusterrole=view --user=viewer")
	file := s.installation(stage.Istio, "")
	for line, code := range map[string]int{
		"diff": failed, "diff " + file: failed, "status": failed, "export": failed, "apply --plan " + file: refused,
		"upgrade --plan": refused, "upgrade --canary --plan": refused, "rotate anchor --plan": refused,
	} {
		shown := s.meshctl(code, line+" --as viewer").stdout
		expectContains(t, shown, "may not list")
		expectLacks(t, shown, "not installed", "no-record", "no Helm re", "is installed")
	}
}

func TestUninstallTakesWhatRotateMadeAndEndsFailedJobs(t *testing.T) {
	s := newScene(t)
	s.istioWithShop(stage.Istio, false)
	s.meshctl(done, "rotate anchor --yes")
	s.roundTrip(stage.Istio)
	s.meshctl(failed, "upgrade --yes --no-rollback --timeout 2s --set podAnnotations.test/fault=never-ready"+s.from(stage.Istio))
	expectContains(t, strings.Join(s.meshctl(done, "status").Notes, "\n"), "has not finished")
	expectContains(t, s.meshctl(done, "uninstall istio --yes --workloads unmesh").backup(), `"name": "cacerts"`)
	expectLacks(t, s.meshctl(done, "status").stdout, "has not finished")
}

func TestHelm4GoesOnAfterARotationAndARestore(t *testing.T) {
	s := newScene(t)
	s.GatewayAPI()
	helm4 := func(verb string, flags ...string) {
		s.Run("", "helm4", slices.Concat(strings.Fields(verb+" -n linkerd linkerd-control-plane"),
			[]string{s.Chart(stage.Linkerd, "linkerd-control-plane")}, flags)...)
		s.Settle()
	}
	s.Install("linkerd", "linkerd-crds", s.Chart(stage.Linkerd, "linkerd-crds"))
	identity := s.Identity(stage.NextYear())
	helm4("install", identity...)
	s.meshctl(done, "rotate anchor --yes")
	helm4("upgrade --reuse-values --set controllerLogLevel=debug", identity...)
	s.meshctl(done, "restore --yes "+s.meshctl(done, "uninstall linkerd --yes").Backup)
	helm4("upgrade --reuse-values --set controllerLogLevel=warn")
	expectContains(t, s.Run("", "helm4", "get", "metadata", "-n", "linkerd", "linkerd-control-plane"), "server-side")
}
