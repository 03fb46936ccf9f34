package e2e

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/meshctl/meshctl/internal/testing/stage"
	"github.com/meshctl/meshctl/internal/testing/testcluster"
	"github.com/meshctl/meshctl/model"
)

func TestRestoreGoesAsFarAsItCan(t *testing.T) {
	s := newScene(t)
	s.InstallLinkerd(stage.Linkerd)
	s.Apply(namespace("shop", "annotations: {"+injectLinkerd+"}"), deployment("shop/web", ""),
		configMap("linkerd/forbidden", ""),
		strings.Replace(deployment("linkerd/reader", ""), "containers:",
			"volumes: [{name: settings, configMap: {name: forbidden}}], containers:", 1))
	s.Settle()
	s.Apply(deployment("linkerd/never", testcluster.FaultAnnotation+": "+testcluster.NeverReady))
	s.Eventually("its pod runs", func() bool { return len(s.pods("linkerd", "never")) == 1 })
	releases := s.releases("helm")
	restore := "restore --yes " + s.meshctl(done, "uninstall --purge --yes").Backup
	s.Apply(policy("no-forbidden", "CREATE", "configmaps", "object.metadata.name != 'forbidden'"))
	s.awaitDenial("", "create configmap forbidden")

	s.meshctl(failed, restore).expect(model.Error, model.AdmissionRefused, "ConfigMap linkerd/forbidden",
		"--ignore ConfigMap/forbidden").
		expect(model.Error, model.MissingObject, "Deployment linkerd/reader", "forbidden").
		expectCount(model.MissingObject, 1)
	s.expectReleases(releases)
	s.expectProxies("shop", "web", "edge-26.8.3")
	s.expectPresent("deployment -n linkerd never")
	s.expectGone("deployment -n linkerd reader")

	// The namespace exists now, so the plan can ask.
	s.meshctl(refused, restore).expect(model.Blocker, model.AdmissionRefused, "ConfigMap linkerd/forbidden", "--ignore")
	s.meshctl(done, restore+" --ignore ConfigMap/forbidden").
		expect(model.Warning, model.NotRestorable, "linkerd/forbidden", "--ignore")
	s.expectPresent("deployment -n linkerd reader")
	if notes := s.meshctl(done, "status").Notes; len(notes) > 0 {
		t.Fatalf("a run is left unfinished: %q", notes)
	}
}

func TestRestoreKeepsWhatPeopleSet(t *testing.T) {
	s := newScene(t)
	s.InstallLinkerd(stage.Linkerd)
	prefix := strings.TrimSuffix(s.field("service kubernetes", ".spec.clusterIP"), "1")
	fixed := func(path, host string) string {
		return object("v1", "Service", path, "", "spec: {clusterIP: "+prefix+host+", ports: [{port: 80}]}")
	}
	s.Apply(crd("Job", "example.com", "", "v1"))
	s.Kubectl("wait --for=condition=Established crd/jobs.example.com")
	s.Apply(fixed("linkerd/fixed", "11"), fixed("linkerd/contested", "12"),
		object("v1", "ServiceAccount", "linkerd/robot", "", "secrets: [{name: key}]"),
		object("example.com/v1", "Job", "linkerd/custom", "",
			"spec: {selector: {app: mine}}\nstatus: {approved: true}"))
	s.Apply(deployment("linkerd/paused", ""))
	s.Kubectl("rollout status -n linkerd deployment/paused")
	s.Kubectl("rollout pause -n linkerd deployment/paused")
	s.Apply(object("v1", "ResourceQuota", "linkerd/overdrawn", "", "spec: {hard: {count/secrets: 1}}"))
	restore := "restore --yes " + s.meshctl(done, "uninstall --purge --yes").Backup
	s.Apply(fixed("default/newcomer", "12"))

	s.meshctl(done, restore).expect(model.Warning, model.NotRestorable, "linkerd/contested", "spec.clusterIP").
		expect(model.Warning, model.NotRestorable, "linkerd/paused", "rollout resume").
		expectCount(model.NotRestorable, 2)
	s.expectPresent("resourcequota -n linkerd overdrawn")
	s.expectField("service -n linkerd fixed", ".spec.clusterIP", prefix+"11")
	s.expectField("serviceaccount -n linkerd robot", ".secrets[*].name", "key")
	s.expectField("jobs.example.com -n linkerd custom", ".spec.selector.app", "mine")
	s.expectField("jobs.example.com -n linkerd custom", ".status.approved", "true")
}

func TestRestoreUndoesOnlyTheEditOfAnUnmeshedWorkload(t *testing.T) {
	s := newScene(t)
	s.InstallLinkerd(stage.Linkerd)
	s.Apply(deployment("default/idle", injectLinkerd), deployment("default/retired", injectLinkerd),
		deployment("default/opted-out", injectLinkerd), deployment("default/paused", injectLinkerd),
		namespace("shop", "annotations: {"+injectLinkerd+"}"), deployment("shop/web", ""))
	s.Settle()
	restore := "restore --yes " + s.meshctl(done, "uninstall --purge --yes").Backup
	s.Kubectl("scale deployment idle --replicas=0")
	s.Kubectl("delete deployment retired")
	s.Kubectl("rollout pause deployment paused")
	s.Apply(deployment("default/opted-out", "linkerd.io/inject: disabled"),
		namespace("shop", "annotations: {linkerd.io/inject: disabled}"))
	s.Settle()

	s.meshctl(done, restore).expect(model.Info, model.NotRestorable, "default/retired").
		expect(model.Warning, model.NotRestorable, "default/opted-out", "Namespace shop", "another value").
		expect(model.Warning, model.NotRestorable, "default/paused", "it is paused")
	s.expectField("deployment opted-out", `.spec.template.metadata.annotations.linkerd\.io/inject`, "disabled")
	s.expectField("deployment paused", `.spec.template.metadata.annotations.linkerd\.io/inject`, "enabled")
	s.expectField("namespace shop", `.metadata.annotations.linkerd\.io/inject`, "disabled")
	s.expectGone("deployment retired")
	s.expectField("deployment idle", `.spec.template.metadata.annotations.linkerd\.io/inject`, "enabled")
	s.expectField("deployment idle", ".spec.replicas", "0")
}

func TestUndoneUpgradeAddsToHelmsHistory(t *testing.T) {
	s := newScene(t)
	s.InstallLinkerd(stage.LinkerdOld)
	restore := "restore --yes " + s.meshctl(done, "upgrade --yes"+s.from(stage.Linkerd)).Backup
	s.meshctl(done, restore+" --plan").expectCount(model.RestoreConflict, 0)

	s.Kubectl("set image -n linkerd deployment/linkerd-identity *=example.test/patched:1")
	s.meshctl(refused, restore).expect(model.Blocker, model.RestoreConflict, "Deployment linkerd/linkerd-identity").
		expectCount(model.RestoreConflict, 1)
	redo := "restore --yes " + s.meshctl(done, restore+" --allow restore-conflict").Backup
	s.expectReleases("linkerd-control-plane 3 deployed, linkerd-crds 3 deployed")
	s.expectField("secret -n linkerd -l name=linkerd-control-plane",
		".items[*].metadata.labels.status", "superseded superseded deployed")
	if now, first := s.Helm("get manifest -n linkerd linkerd-control-plane"), s.Helm(
		"get manifest -n linkerd linkerd-control-plane --revision 1"); now != first {
		t.Fatal("the newest revision is not the one from before the upgrade")
	}
	expectContains(t, s.field("deployment -n linkerd linkerd-identity", ".spec.template.spec.containers[*].image"),
		"edge-26.5.5")
	s.meshctl(done, restore).expectNothingToDo()

	// A restore's own backup holds only what it changed. The rest of the release did not come with any later revision.
	s.Helm("rollback -n linkerd linkerd-control-plane 1")
	s.meshctl(refused, redo).expect(model.Blocker, model.RestoreConflict, "later revision, 4")
	s.meshctl(done, redo+" --allow restore-conflict")
	s.expectReleases("linkerd-control-plane 5 deployed, linkerd-crds 4 deployed")
	s.expectPresent("serviceaccount -n linkerd linkerd-identity", "service -n linkerd linkerd-proxy-injector")
	expectContains(t, s.field("deployment -n linkerd linkerd-identity", ".spec.template.spec.containers[*].image"),
		"example.test/patched:1")
}

func TestOlderSchemaDropsNoFieldWithoutConsent(t *testing.T) {
	s := sampleScene(t)
	chartsWith := func(fields string) string {
		const open = "x-kubernetes-preserve-unknown-fields: true"
		policies := strings.Replace(crd("Rule", "linkerd.io", "", "v1"), open,
			"properties: {spec: {type: object, properties: {"+fields+"}}}", 1)
		return " --charts " + s.editedCharts(stage.LinkerdStable, "linkerd-crds/templates/rules.yaml", policies)
	}
	s.meshctl(done, "install linkerd --yes"+chartsWith("from: {type: string}"))
	restore := "restore --yes " + s.meshctl(done,
		"upgrade --yes"+chartsWith("from: {type: string}, only: {type: string}")).Backup
	s.Apply(object("linkerd.io/v1", "Rule", "default/plain", "", "spec: {from: a}"))
	s.meshctl(done, restore+" --plan").expectQuiet()

	s.Apply(object("linkerd.io/v1", "Rule", "default/narrow", "", "spec: {from: a, only: b}"))
	s.meshctl(refused, restore).expect(model.Blocker, model.SettingLost, "Rule default/narrow (spec.only)").
		expectCount(model.SettingLost, 1)
	expectContains(t, s.meshctl(done, restore+" --allow setting-lost").backup(), `"only": "b"`)
}

func TestRestoreNamesWhatSomebodyElseDeleted(t *testing.T) {
	s := newScene(t)
	s.InstallLinkerd(stage.Linkerd)
	s.Apply(deployment("default/web", injectLinkerd), secret("linkerd/revoked", ""), secret("linkerd/mine", ""))
	s.Settle()
	const purge = "uninstall --purge --yes"
	s.killDuring(http.MethodPatch, "/deployments/web", purge)
	killed := &result{t: t}
	s.lastBackup(killed, "uninstall")
	s.meshctl(done, "restore --plan "+s.file("alone.json", killed.backup())).
		expect(model.Warning, model.NotRestorable, "alone.json.journal")

	s.Kubectl("delete secret -n linkerd revoked")
	restore := "restore --yes " + s.meshctl(done, purge).Backup
	res := s.meshctl(done, restore+" --plan").
		expect(model.Warning, model.RestoreConflict, "Secret linkerd/revoked", "--ignore")
	expectLacks(t, res.String(), "linkerd/mine")
	s.meshctl(done, restore+" --ignore Secret/linkerd/revoked").expectCount(model.RestoreConflict, 0)
	s.expectGone("secret -n linkerd revoked")
}

func TestKilledUpgradeIsUndoneWithoutAConflict(t *testing.T) {
	s := newScene(t)
	s.InstallLinkerd(stage.LinkerdOld)
	var run *running
	started := make(chan struct{})
	direct := s.through(func(w http.ResponseWriter, request *http.Request, next http.Handler) {
		<-started
		if request.Method != http.MethodPatch || isDryRun(request) ||
			!strings.HasSuffix(request.URL.Path, "/deployments/linkerd-identity") {
			next.ServeHTTP(w, request)
			return
		}
		next.ServeHTTP(httptest.NewRecorder(), request)
		_ = run.Process.Kill()
	})
	run = s.start("upgrade --yes" + s.from(stage.Linkerd))
	close(started)
	killed := run.finish(-1)
	direct()
	s.lastBackup(killed, "upgrade")

	s.meshctl(done, "restore --yes "+killed.Backup).expectCount(model.RestoreConflict, 0)
	s.expectField("secret -n linkerd -l name=linkerd-control-plane",
		".items[*].metadata.labels.status", "superseded superseded deployed")
	expectContains(t, s.field("deployment -n linkerd linkerd-identity", ".spec.template.spec.containers[*].image"),
		"edge-26.5.5")
}
