package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/meshctl/meshctl/internal/testing/stage"
	"github.com/meshctl/meshctl/internal/testing/testcluster"
	"github.com/meshctl/meshctl/model"
)

const neverReady = " --set podAnnotations." + testcluster.FaultAnnotation + "=" + testcluster.NeverReady

func TestUpgradeWhosePodsNeverGetReadyIsRolledBack(t *testing.T) {
	s := newScene(t)
	s.InstallLinkerd(stage.LinkerdOld)
	s.InstallViz(stage.LinkerdOld)
	// An issuer that was renewed outside Helm must survive both the upgrade and its rollback.
	renewed := s.Identity(stage.NextYear())
	file := func(i int) string { return "=" + strings.SplitN(renewed[i], "=", 2)[1] }
	s.Apply(s.Kubectl("create secret generic -n linkerd linkerd-identity-issuer --dry-run=client -o yaml "+
		"--from-file crt.pem"+file(3)+" --from-file key.pem"+file(5)),
		s.Kubectl("create configmap -n linkerd linkerd-identity-trust-roots --dry-run=client -o yaml --from-file "+
			"ca-bundle.crt"+file(1)))
	issuer := s.issuer()
	upgrade := "upgrade --yes --timeout 10s" + neverReady + s.from(stage.Linkerd)

	res := s.meshctl(failed, upgrade).expect(model.Error, model.WorkloadUnready, "ImagePullBackOff")
	expectContains(t, res.Error, "rolled back")
	res.expectOrder("create secrets linkerd/sh.helm.release.v1.linkerd-control-plane.v3",
		"create secrets linkerd/sh.helm.release.v1.linkerd-crds.v3")
	s.expectReleases("linkerd-control-plane 3 deployed, linkerd-crds 3 deployed, linkerd-viz 1 deployed")
	if m := s.meshctl(done, "status"); m.Meshes[0].Version != "edge-26.5.5" || len(m.Notes) > 0 ||
		s.issuer() != issuer {
		t.Fatalf("after the rollback: %+v %q", m.Meshes, m.Notes)
	}

	s.meshctl(failed, strings.Replace(upgrade, "10s", "2s --no-rollback", 1))
	s.expectReleases("linkerd-control-plane 4 deployed, linkerd-crds 4 deployed, linkerd-viz 1 deployed")
}

// linkerd/linkerd2#5606: an upgrade pruned a Service and left its APIService.
// #15471: stored versions forbid going back.
func TestUpgradeAndRollbackLoseNoData(t *testing.T) {
	s := sampleScene(t)
	const plane, crds = "linkerd-control-plane/templates/more.yaml", "linkerd-crds/templates/more.yaml"
	served := deployment("linkerd/api", "") + "---\n" + service("linkerd/api", "")
	old := s.editedCharts(stage.LinkerdStable, crds,
		crd("Gadget", "example.com", "", "v1")+"---\n"+crd("Widget", "example.com", "", "v1"),
		plane, served+"---\n"+apiService("api.example.com", "linkerd/api")+"---\n"+boundClaim("linkerd/data", "Delete"))
	s.meshctl(done, "install linkerd --yes --charts "+old)
	s.Apply(widget("default/mine", ""))

	half := s.editedCharts(stage.LinkerdStable, plane, apiService("api.example.com", "linkerd/api"))
	s.meshctl(refused, "upgrade --yes --charts "+half).
		expect(model.Blocker, model.OrphanedAPIService, "v1.api.example.com")
	s.meshctl(refused, "upgrade --yes --charts "+
		s.editedCharts(stage.LinkerdStable, crds, crd("Gadget", "example.com", "", "v2"))).
		expect(model.Blocker, model.StoredVersion, "gadgets.example.com", "v1", "helm")

	next := s.editedCharts(stage.LinkerdStable, crds,
		crd("Gadget", "example.com", "", "v2", "v1")+"---\n"+crd("Gizmo", "example.com", "", "v1"), plane,
		configMap("linkerd/added", ""))
	res := s.meshctl(failed, "upgrade --yes --timeout 8s --charts "+next+neverReady).
		expect(model.Warning, model.StoredVersion, "rollback would leave").
		expect(model.Warning, model.CRDRemoval, "widgets.example.com").
		expect(model.Warning, model.CRDRemoval, "linkerd/data")
	expectContains(t, res.Error, "rolled back")
	res.expectOrder("delete apiservices", "delete services linkerd/api")
	s.expectPresent("widget mine", "pvc -n linkerd data", "crd gizmos.example.com", "apiservice v1.api.example.com")
	s.expectGone("configmap -n linkerd added")
	s.expectField("crd gadgets.example.com", ".spec.versions[*].name", "v2 v1")

	s.meshctl(done, "upgrade --yes --charts "+next)
	s.expectPresent("widget mine", "pvc -n linkerd data")
	s.expectGone("apiservice v1.api.example.com", "service -n linkerd api")
}

// istio/istio#43204: CRDs from crds/ go stale, and have no marks when a later chart templates them.
func TestCRDFolderIsUpgradedThenAdopted(t *testing.T) {
	s := sampleScene(t)
	s.Install("kuma-system",
		"kuma", filepath.Join(s.editedCharts(stage.Kuma, "kuma/crds/widget.yaml",
			crd("Widget", "example.com", "", "v1")), "kuma"))
	s.Apply(widget("default/mine", ""))

	s.meshctl(done, "upgrade --yes --charts "+
		s.editedCharts(stage.Kuma, "kuma/crds/widget.yaml", crd("Widget", "example.com", "", "v1", "v2")))
	s.expectField("crd widgets.example.com", ".spec.versions[*].name", "v1 v2")
	s.meshctl(done, "upgrade --yes --charts "+
		s.editedCharts(stage.Kuma, "kuma/templates/widget.yaml", crd("Widget", "example.com", "", "v1", "v2", "v3")))
	s.expectField("crd widgets.example.com", ".spec.versions[*].name", "v1 v2 v3")
	s.expectPresent("widget mine")
}

// helm/helm#4558 and #11730: an interrupted client leaves a release pending, and a live one looks the same.
func TestPendingReleaseNeedsConsent(t *testing.T) {
	s := sampleScene(t)
	endless := "hookAnnotations." + testcluster.FaultAnnotation + "=" + testcluster.Endless
	s.killHelmAt("job -n kuma-system kuma-patch-ns",
		"install", "--create-namespace", "-n", "kuma-system", "kuma", s.Chart(stage.Kuma, "kuma"), "--set", endless)
	install := "install kuma --yes --set hookAnnotations=null" + s.from(stage.Kuma)
	s.meshctl(refused, install).expect(model.Blocker, model.PendingRelease, "pending-install for")
	expectContains(t, s.meshctl(done, install+" --allow pending-release").backup(), "pending-install")
	s.expectReleases("kuma 2 deployed")

	s.killHelmAt("pods -n kuma-system --field-selector status.phase=Pending",
		"upgrade", "--wait", "-n", "kuma-system", "kuma", s.Chart(stage.Kuma, "kuma"),
		"--set", "podAnnotations."+testcluster.FaultAnnotation+"="+testcluster.Unschedulable)
	s.start("check -o json").finish(done, unhealthy).expect(model.Warning, model.PendingRelease, "pending-upgrade")
	s.meshctl(refused, "upgrade --yes"+s.from(stage.Kuma)).
		expect(model.Blocker, model.PendingRelease, "pending-upgrade")
	s.meshctl(done, "upgrade --yes --timeout 20s --allow pending-release"+s.from(stage.Kuma))
	s.expectReleases("kuma 4 deployed")
}

// helm/helm#12516: the stored manifest names an API that the cluster has lost.
// linkerd/website#644: earlier values hide new defaults.
func TestRemovedAPIIsRepairedAndCarriedValuesAreFlagged(t *testing.T) {
	s := sampleScene(t)
	s.Apply(crd("Widget", "example.com", "", "v1", "v1beta1"), crd("Gadget", "example.com", "", "v1"))
	const more, values = "kuma/templates/more.yaml", "kuma/values.yaml"
	old := s.editedCharts(stage.Kuma, values, "retired: false\ncontrollerImageVersion: ''",
		more, object("example.com/v1beta1", "Widget", "kuma-system/one", "", "")+"---\n"+
			object("example.com/v1", "Gadget", "kuma-system/one", "", ""))
	s.Install("kuma-system", "kuma", filepath.Join(old, "kuma"), "--set", "retired=true,controllerImageVersion=2.14.0")
	s.Apply(crd("Widget", "example.com", "", "v1"))
	s.Kubectl("delete crd gadgets.example.com")

	next := s.editedCharts(stage.Kuma, values, "fresh: {nested: default}\ncontrollerImageVersion: ''", more,
		widget("kuma-system/one", "labels: {from: {{ .Values.fresh.nested }} }"))
	s.Must(stage.Stamp(filepath.Join(next, "kuma"), "2.17.0", "2.17.0"))
	s.meshctl(refused, "upgrade --yes --charts "+next).expect(model.Blocker, model.VersionSkip, "skips")
	s.Must(stage.Stamp(filepath.Join(next, "kuma"), "2.16.0", "2.16.0"))
	s.meshctl(done, "upgrade --yes --charts "+next).expect(model.Warning, model.RemovedAPI, "example.com/v1beta1").
		expect(model.Warning, model.RemovedAPI, "Gadget").
		expect(model.Warning, model.CarriedValue, "controllerImageVersion", "pinned").
		expect(model.Warning, model.CarriedValue, "retired")
	s.expectField("widget -n kuma-system one", ".metadata.labels.from", "default")
	s.Helm("rollback -n kuma-system kuma 1")
}

// linkerd/linkerd2#8664: the anchor changes under running proxies. #4606: a missing root must never be made anew.
func TestTrustChangesOnlyInStages(t *testing.T) {
	s := newScene(t)
	first, second := s.Identity(stage.NextYear()), s.Identity(stage.NextYear())
	s.InstallLinkerd(stage.Linkerd, first...)
	s.Apply(deployment("default/web", injectLinkerd))
	s.Settle()
	upgrade := "upgrade --yes" + s.from(stage.Linkerd)
	anchor := func(flags []string) string {
		_, path, _ := strings.Cut(flags[1], "=")
		text, err := os.ReadFile(path)
		s.Must(err)
		return string(text)
	}

	expectContains(t, s.meshctl(badUsage, upgrade+" --set-file identityTrustAnchorsPEM="+s.file("empty.pem", "")).Error,
		"the file is empty")
	s.meshctl(done, upgrade+" --set-file identityTrustAnchorsPEM="+
		s.file("mailed.pem", "---\n# Our root\n"+strings.ReplaceAll(anchor(first), "\n", " \r\n"))).expectNothingToDo()
	s.meshctl(refused, upgrade, second...).expect(model.Blocker, model.TrustAnchorChange, "does not chain")
	s.meshctl(refused, upgrade, second[:2]...).expect(model.Blocker, model.TrustAnchorChange, "drops the anchor")
	both := []string{"--set-file", "identityTrustAnchorsPEM=" + s.file("both.pem", anchor(first)+anchor(second))}
	expectContains(t, s.meshctl(done, upgrade+" --restart --plan", both...).stdout, "roll:Deployment.apps/default/web")
	s.meshctl(done, upgrade, both...)
	s.meshctl(refused, upgrade, second[2:]...).
		expect(model.Blocker, model.TrustAnchorChange, "default/web", "older trust bundle")
	s.meshctl(done, "restart --yes").expect(model.Info, model.ProxyOutdated, "default/web", "old trust bundle")
	s.meshctl(done, upgrade, second[2:]...)

	issuer := s.issuer()
	if kept := s.meshctl(done, upgrade+" --plan --set identity.externalCA=true").Kept; len(kept) != 1 ||
		kept[0].Object.Name != "linkerd-identity-trust-roots" {
		t.Fatalf("an anchor that becomes external must stay: %+v", kept)
	}
	s.Kubectl("delete -n linkerd secret/linkerd-identity-issuer configmap/linkerd-identity-trust-roots")
	s.meshctl(done, upgrade)
	if s.issuer() != issuer {
		t.Fatal("the identity did not come back from the earlier values")
	}
	s.Kubectl("delete -n linkerd secret/linkerd-identity-issuer configmap/linkerd-identity-trust-roots")
	s.Kubectl("delete -n linkerd secrets -l name=linkerd-control-plane")
	s.meshctl(refused, upgrade+" --adopt --allow trust-anchor-change").
		expect(model.Blocker, model.TrustAnchorChange, "never makes a new root")
}

// linkerd/linkerd2#4808: the command that replaces expired certificates refuses to run, because they have expired.
func TestExpiredCertificatesDoNotBlockTheirReplacement(t *testing.T) {
	s := newScene(t)
	yesterday := time.Now().Add(-24 * time.Hour)
	root, err := (*testcluster.Authority)(nil).Delegate("root.linkerd.cluster.local", yesterday)
	s.Must(err)
	rootFile := s.file("root.crt", string(root.Cert))
	s.InstallLinkerd(stage.Linkerd, "--set", "webhookFailurePolicy=Fail", "--set-file",
		"identityTrustAnchorsPEM="+rootFile,
		"--set-file", "identity.issuer.tls.crtPEM="+rootFile, "--set-file",
		"identity.issuer.tls.keyPEM="+s.file("root.key", string(root.Key)))
	s.rotateInjector(injectorHost, yesterday, true)
	s.Kubectl("rollout restart -n linkerd deployment linkerd-proxy-injector")
	s.Settle()
	s.meshctl(unhealthy, "check").expect(model.Error, model.CertificateExpiry, "linkerd-identity-").
		expect(model.Error, model.WebhookCertificate, "expired")

	s.meshctl(done, "upgrade --yes"+s.from(stage.Linkerd)).expect(model.Warning, model.CertificateExpiry)
	s.meshctl(done, "upgrade --yes"+s.from(stage.Linkerd), s.Identity(stage.NextYear())...).
		expect(model.Warning, model.TrustAnchorChange, "expired anyway")
	s.meshctl(done, "check").expectQuiet()
}
