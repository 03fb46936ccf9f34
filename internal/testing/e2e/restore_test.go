package e2e

import (
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/meshctl/meshctl/internal/testing/stage"
	"github.com/meshctl/meshctl/model"
)

func TestRestoreUndoesAPurge(t *testing.T) {
	s := newScene(t)
	s.linkerdWithViz()
	s.InstallAdapter("linkerd")
	s.Apply(namespace("shop", "annotations: {"+injectLinkerd+"}"), deployment("shop/web", ""),
		deployment("default/solo", injectLinkerd),
		serviceProfile("shop/web.shop.svc.cluster.local"), boundClaim("linkerd/data", "Retain"))
	s.Settle()
	s.Kubectl("wait -n linkerd persistentvolumeclaim/data --for=jsonpath={.status.phase}=Bound")
	issuer, releases := s.issuer(), s.releases("helm")
	restore := "restore --yes " + s.meshctl(done, "uninstall --purge --yes").Backup

	s.Apply(object("rbac.authorization.k8s.io/v1",
		"ClusterRole", "linkerd-linkerd-identity", "", "rules: [{apiGroups: [''], resources: [nodes], verbs: [get]}]"))
	s.meshctl(refused, restore).expect(model.Blocker, model.RestoreConflict, "linkerd-linkerd-identity").
		expectCount(model.RestoreConflict, 1)
	res := s.meshctl(done, restore+" --allow restore-conflict").expectCount(model.NotRestorable, 0)
	s.expectField("persistentvolumeclaim -n linkerd data", ".status.phase", "Bound")
	s.expectField("persistentvolume data",
		".spec.claimRef.uid", s.field("persistentvolumeclaim -n linkerd data", ".metadata.uid"))
	expectContains(t, res.backup(), `"nodes"`)

	s.expectReleases(releases)
	if s.issuer() != issuer {
		t.Fatal("another identity came back")
	}
	s.expectPresent("serviceprofile -n shop web.shop.svc.cluster.local")
	s.expectProxies("shop", "web", "edge-26.8.3")
	s.expectProxies("default", "solo", "edge-26.8.3")
	s.meshctl(done, "check").expectQuiet()
	s.meshctl(done, restore).expectNothingToDo()
}

func TestRestoreBringsBackAwkwardKinds(t *testing.T) {
	s := newScene(t)
	s.InstallLinkerd(stage.Linkerd)
	s.Apply(object("v1", "Service", "linkerd/headless", "", "spec: {clusterIP: None}"), pod("linkerd/bare", "", ""),
		object("v1", "ServiceAccount", "linkerd/robot", "", ""),
		object("v1", "Secret", "linkerd/robot-token", "annotations: {kubernetes.io/service-account.name: robot}",
			"type: kubernetes.io/service-account-token"),
		object("v1", "Service", "linkerd/external", "", "spec: {ports: [{port: 80}]}"),
		object("v1", "Endpoints", "linkerd/external", "",
			"subsets: [{addresses: [{ip: 192.0.2.1}], ports: [{port: 80}]}]"))
	token := func() string {
		s.Eventually("the token is issued", func() bool {
			return s.field("secret -n linkerd robot-token", ".data.token") != ""
		})
		return s.field("secret -n linkerd robot-token", ".data.token")
	}
	s.Settle()
	old := token()

	restore := "restore --yes " + s.meshctl(done, "uninstall --purge --yes").Backup
	s.meshctl(done, restore).expectQuiet().
		expectOrder("create serviceaccounts linkerd/robot", "create secrets linkerd/robot-token")
	s.expectField("service -n linkerd headless", ".spec.clusterIP", "None")
	s.expectField("endpoints -n linkerd external", ".subsets[0].addresses[0].ip", "192.0.2.1")
	s.expectPresent("pod -n linkerd bare")
	if token() == old {
		t.Fatal("the token of the deleted account came back")
	}
	s.Settle()
	s.meshctl(done, restore).expectNothingToDo()
}

func TestRestorePointsOwnersAtTheirNewUIDs(t *testing.T) {
	s := newScene(t)
	s.Apply(meshTimeout("default/mine", s.installKuma()))
	backup := s.meshctl(done, "uninstall --purge --yes").Backup

	res := s.meshctl(done, "restore --yes "+backup)
	s.expectField("meshtimeout mine", ".metadata.ownerReferences[0].uid", s.field("mesh default", ".metadata.uid"))
	res.expectOrder("create secrets kuma-system/dataplane-token",
		"create deployments", "create validatingwebhookconfigurations", "create secrets kuma-system/sh.helm")
	s.expectGone("jobs -n kuma-system")
}

func TestRestoreOfAnUpgradeWakesTheAggregator(t *testing.T) {
	s := newScene(t)
	s.InstallLinkerd(stage.LinkerdOld)
	s.InstallViz(stage.LinkerdOld)
	backup := s.meshctl(done, "upgrade --yes"+s.from(stage.Linkerd)).Backup

	res := s.meshctl(done, "restore --yes "+backup)
	expectContains(t, res.stdout, `"nudge:APIService.apiregistration.k8s.io/v1alpha1.tap.linkerd.io"`)
	s.expectReleases("linkerd-control-plane 3 deployed, linkerd-crds 3 deployed, linkerd-viz 3 deployed")
	s.meshctl(done, "check").expectQuiet()
	s.meshctl(done, "restore --yes "+backup).expectNothingToDo()
}

func TestRestoreNeverBringsBackTheHalfWorkOfAnInterruptedRun(t *testing.T) {
	s := sampleScene(t)
	install := "install linkerd --yes" + s.from(stage.LinkerdStable)
	s.killDuring(http.MethodPost, "/deployments", install)
	s.meshctl(done, "restore --yes --allow restore-conflict "+s.meshctl(done, install).Backup).
		expect(model.Warning, model.NotRestorable, "linkerd/linkerd-control-plane", "meshctl uninstall linkerd").
		expectNothingToDo()

	upgrade := "upgrade --yes --set controllerReplicas=2 --charts " +
		s.editedCharts(stage.LinkerdStable, "linkerd-control-plane/templates/more.yaml", configMap("linkerd/added", ""))
	s.killDuring(http.MethodPatch, "/deployments/", upgrade)
	s.meshctl(done, "restore --yes "+s.meshctl(done, upgrade).Backup).expectCount(model.NotRestorable, 0).
		expectCount(model.PendingRelease, 0)
	s.expectReleases("linkerd-control-plane 5 deployed, linkerd-crds 1 deployed")
	s.expectGone("configmap -n linkerd added")
	s.expectField("deployment -n linkerd linkerd-identity", ".spec.replicas", "1")
}

func TestJobResumedOnAnotherMachineIsRestoredFromBothBackups(t *testing.T) {
	s := newScene(t)
	s.InstallLinkerd(stage.Linkerd)
	s.killDuring(http.MethodDelete, "/serviceaccounts/", "uninstall --yes")
	away := filepath.Join(t.TempDir(), "away")
	s.Must(os.Rename(filepath.Join(s.backups, "meshctl"), away))
	later := s.meshctl(done, "uninstall --yes").Backup

	first, err := filepath.Glob(filepath.Join(away, "backups", "*.json"))
	s.Must(err)
	s.meshctl(done, "restore --yes "+later).
		expect(model.Warning, model.NotRestorable, "partly done", filepath.Base(first[0])).
		expect(model.Error, model.MissingObject, "Deployment linkerd/linkerd-identity")
	s.meshctl(done, "restore --yes "+first[0]).expectQuiet()
}

func TestRestoreNamesTheCanaryThatStays(t *testing.T) {
	s := newScene(t)
	s.installIstio(stage.IstioOld)
	restore := "restore --yes " + s.meshctl(done, "upgrade --revision canary --yes"+s.from(stage.Istio)).Backup
	s.meshctl(done, restore).expectCount(model.NotRestorable, 1).
		expect(model.Warning, model.NotRestorable, "istiod-canary", "meshctl uninstall istio --revision canary")
	s.expectReleases("istio-base 3 deployed, istiod 1 deployed, istiod-canary 1 deployed")
}

func TestRestoreSaysWhatItCouldNotProve(t *testing.T) {
	s := newScene(t)
	s.installKuma()
	restore := "restore --yes " + s.meshctl(done, "uninstall --purge --yes").Backup
	s.refusing(isDryRun)
	expectContains(t, s.text(done, restore), "Injection by kuma is unverified", "but not all of it is verified")
}

func TestRestoreRefusesAnotherClustersBackupAndAChangedOne(t *testing.T) {
	s := newScene(t)
	s.Apply(apiService("dead.example.com", "gone/api"))
	first := s.meshctl(done, "cleanup --yes").Backup
	s.Apply(apiService("other.example.com", "gone/api"))
	second := s.meshctl(done, "cleanup --yes").Backup

	other, err := pool.take()
	s.Must(err)
	defer pool.give(other, true)
	s.meshctl(refused, "restore --yes "+filepath.Base(first)+" --kubeconfig "+other.Kubeconfig).
		expect(model.Blocker, model.RestoreConflict, "another cluster")

	saved := filepath.Join(t.TempDir(), "plan.json")
	s.meshctl(done, "restore --plan "+first+" --out "+saved)
	s.Must(os.Rename(second, first))
	expectContains(t, s.meshctl(badUsage, "apply --yes "+saved).Error, "has changed since the plan was made")
}

func TestRestoreUndoesACleanup(t *testing.T) {
	s := newScene(t)
	s.InstallLinkerd(stage.LinkerdOld)
	s.Apply(validators("mixed", hook("dead", "gone/hook", "CREATE", "limitranges", ""),
		hook("alive", "linkerd/linkerd-sp-validator", "CREATE", "limitranges", "")))
	s.meshctl(done, "restore --yes "+s.meshctl(done, "cleanup --yes").Backup).
		expect(model.Error, model.OrphanedWebhook, "dead.example.com")
	s.expectField("validatingwebhookconfiguration mixed", ".webhooks[*].name", "alive.example.com dead.example.com")
}

func TestBackupOfAReleasedVersionIsRestored(t *testing.T) {
	s := newScene(t)
	// Its webhooks trust the authority of the cluster that it was made on.
	s.meshctl(done, "restore --yes --allow restore-conflict --ignore MutatingWebhookConfiguration/* --ignore "+
		"ValidatingWebhookConfiguration/* "+filepath.Join(stage.Root(), "testdata", "formats", "backup-v1-purge.json"))
	s.expectReleases("istio-base 3 deployed, istiod 1 deployed")
	s.expectField("virtualservice -n shop web", ".spec.hosts[0]", "web")
	s.expectField("deployment -n istio-system istiod", ".status.readyReplicas", "1")
}
