package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/meshctl/meshctl/internal/testing/stage"
	"github.com/meshctl/meshctl/model"
)

func TestRotationFollowsARollbackAndOutlivesItsSecret(t *testing.T) {
	s := newScene(t)
	s.linkerdWithShop()
	s.keepTrust()
	before, old := s.issuer(), s.anchors()
	loseSecret := func() { s.Kubectl("delete secret -n linkerd meshctl-rotation") }

	// This is how linkerd inject --manual leaves a manifest.
	s.Apply(object("batch/v1", "CronJob", "shop/nightly", "", fmt.Sprintf(
		"spec: {schedule: '0 0 1 1 *', jobTemplate: {spec: {template: {spec: {restartPolicy: Never, containers: [{name: linkerd-proxy, "+
			"image: proxy, env: [{name: LINKERD2_PROXY_IDENTITY_TRUST_ANCHORS, value: %q}]}]}}}}}", old)))
	s.meshctl(done, "rotate anchor --plan").expect(model.Warning, model.ProxyOutdated, "CronJob shop/nightly", "spells out")
	s.Kubectl("delete cronjob -n shop nightly")

	s.meshctl(done, "rotate anchor --yes --until trust-both")
	loseSecret()
	s.meshctl(refused, "rotate anchor --yes").expect(model.Blocker, model.InvalidIdentity, "lost", "--abort")
	s.meshctl(done, "rotate anchor --yes --abort")
	s.expectSameIdentity(before)

	s.meshctl(done, "rotate anchor --yes --until switch-issuer")
	switched := s.field("secret -n linkerd linkerd-identity-issuer", `.data.crt\.pem`)
	s.Helm("rollback -n linkerd linkerd-control-plane")
	if s.field("secret -n linkerd linkerd-identity-issuer", `.data.crt\.pem`) == switched {
		t.Fatal("the rollback has not brought the old issuer back")
	}
	s.Apply(deployment("shop/late", ""))
	s.Settle()
	s.meshctl(done, "rotate anchor --yes --until switch-issuer")
	s.expectField("secret -n linkerd linkerd-identity-issuer", `.data.crt\.pem`, switched)
	loseSecret()
	s.meshctl(refused, "rotate anchor --yes --abort").expect(model.Blocker, model.InvalidIdentity, "lost")
	backup := s.meshctl(done, "rotate anchor --yes").Backup
	if anchors := s.anchors(); strings.Count(anchors, "BEGIN") != 1 || anchors == old {
		t.Fatalf("the anchors are:\n%s", anchors)
	}
	s.meshctl(refused, "restore --yes "+backup).expect(model.Blocker, model.TrustAnchorChange, "--issuer-cert")
}

func TestCanaryLeavesNoSettingBehindAndPassesAmbientPods(t *testing.T) {
	s := newScene(t)
	s.istioWithShop(stage.IstioOld, false)
	s.meshctl(done, "upgrade --yes --with ztunnel"+s.from(stage.IstioOld))
	s.Apply(namespace("zoo", "labels: {istio.io/dataplane-mode: ambient}"), deployment("zoo/web", ""))
	s.Settle()
	canary := "upgrade istio --canary --yes" + s.from(stage.Istio)
	s.meshctl(done, canary+" --until install")
	const policy = "meshConfig.outboundTrafficPolicy.mode"
	set := func(release, version, value string) {
		s.Helm("upgrade --reuse-values -n istio-system --set "+value+" "+release, s.Chart(version, "istiod"))
		s.Settle()
	}
	set("istiod", stage.IstioOld, policy+"=REGISTRY_ONLY")
	s.meshctl(refused, canary).expect(model.Blocker, model.SettingLost, policy)
	set("istiod-1-30-3", stage.Istio, policy+"=REGISTRY_ONLY")
	s.meshctl(done, canary)
	s.expectField("deployments -n istio-system", ".items[*].metadata.name", "istiod-1-30-3")
	expectContains(t, s.field("configmap -n istio-system istio-1-30-3", ".data"), "REGISTRY_ONLY")

	// As under istio-csr, the CA in the cluster then signs nothing.
	s.Kubectl("set env -n istio-system deployment/istiod-1-30-3 ENABLE_CA_SERVER=false")
	for _, what := range []string{"issuer", "anchor"} {
		s.meshctl(refused, "rotate --yes "+what).expect(model.Blocker, model.MissingPrerequisite, "another program signs")
	}
}

func TestMigrationJudgesNewPoliciesAndOutlivesTheOldMesh(t *testing.T) {
	s := newScene(t)
	s.linkerdBesideIstio()
	s.Apply(namespace("zoo", "annotations: {"+injectLinkerd+"}"), deployment("zoo/web", ""),
		serviceProfile("zoo/known.zoo.svc.cluster.local"))
	s.Settle()
	s.meshctl(done, toIstio+" --until shop --allow untranslated-policy")
	s.meshctl(done, strings.Replace(toIstio, "--yes", "--plan", 1))
	s.Apply(serviceProfile("zoo/late.zoo.svc.cluster.local"))
	s.meshctl(refused, toIstio).expect(model.Blocker, model.UntranslatedPolicy, "zoo/late").
		expectCount(model.UntranslatedPolicy, 1)

	s.Helm("uninstall --wait -n linkerd linkerd-control-plane")
	s.meshctl(refused, toIstio+" --abort").expect(model.Blocker, model.MissingPrerequisite, "Finish the job")
	s.meshctl(done, toIstio+" --allow untranslated-policy")
	s.expectProxy("istio-proxy", "shop/web", "zoo/web")
	s.meshctl(done, "status").expectCount(model.JobInProgress, 0)
}
