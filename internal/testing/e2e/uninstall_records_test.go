package e2e

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"path/filepath"
	"testing"

	"github.com/meshctl/meshctl/internal/testing/stage"
	"github.com/meshctl/meshctl/internal/testing/testcluster"
	"github.com/meshctl/meshctl/model"
)

func TestAnyNameNamespaceDriverAndHelm(t *testing.T) {
	s := newScene(t)
	s.Run("", "helm", "HELM_DRIVER=configmap", "install", "--create-namespace", "-n", "mesh", "definitions",
		s.Chart(stage.Linkerd, "linkerd-crds"))
	s.Run("", "helm4", append([]string{
		"install", "-n", "mesh", "plane", s.Chart(stage.Linkerd, "linkerd-control-plane"),
	}, s.Identity(stage.NextYear())...)...)
	s.Settle()

	s.meshctl(done, "uninstall -n elsewhere --yes").expect(model.Warning, model.NoMatch, "mesh/plane").
		expectNothingToDo()
	s.meshctl(done, "uninstall --yes").expectQuiet()
	s.expectLeft()
}

func TestBothRevisionsCountAfterAFailedUpgrade(t *testing.T) {
	s := newScene(t)
	role := func(name string) string { return object("rbac.authorization.k8s.io/v1", "ClusterRole", name, "", "") }
	s.installOperator("ops", "widgets", role("first"))
	// Only the old manifest says whose this is.
	s.Kubectl("annotate clusterrole first meta.helm.sh/release-name- meta.helm.sh/release-namespace-")
	second := s.file("extra.yaml", role("second")+"---\n"+
		object("v1", "Service", "ops/invalid", "", "spec: {ports: [{port: 0}]}"))
	if out, err := s.Try("", "helm", "upgrade", "-n", "ops", "widgets", filepath.Join(samples, "widget-operator"),
		"--set-file", "extra="+second); err == nil {
		t.Fatal("the upgrade should fail:", out)
	}
	s.expectPresent("clusterrole first", "clusterrole second")

	s.meshctl(done, "uninstall --release ops/widgets --yes").expectQuiet()
	s.expectLeft()
}

// helm/helm#11513: a release stays "uninstalling" once a kind in its manifest is gone, or a webhook denies a delete.
func TestHalfUninstalledReleaseIsFinished(t *testing.T) {
	s := newScene(t)
	s.Apply(crd("Gadget", "example.com", "", "v1"), deployment("default/guard", ""), service("default/guard", ""))
	s.installOperator("ops", "widgets",
		object("example.com/v1", "Gadget", "ops/one", "", "")+"---\n"+
			configMap("ops/guarded", "labels: {guarded: 'yes'}"))
	s.Kubectl("delete crd gadgets.example.com")
	if out, err := s.Try("", "helm", "KUBECACHEDIR="+t.TempDir(), "uninstall", "-n", "ops", "widgets"); err == nil {
		t.Fatal("helm should fail:", out)
	}
	s.expectField("secret -n ops sh.helm.release.v1.widgets.v1", ".metadata.labels.status", "uninstalling")
	s.Apply(validators("guard",
		fmt.Sprintf(
			`{name: guard.example.com, admissionReviewVersions: [v1], sideEffects: None, objectSelector: {matchLabels: {guarded: 'yes'}},
  clientConfig: {caBundle: %s, service: {namespace: default, name: guard, path: /deny}},
  rules: [{apiGroups: [""], apiVersions: [v1], operations: [DELETE], resources: [configmaps]}]}`,
			base64.StdEncoding.EncodeToString(s.CABundle()))))

	s.meshctl(refused, "uninstall --release ops/widgets --yes").
		expect(model.Blocker, model.AdmissionRefused, "ConfigMap ops/guarded", "guard.example.com")
	expectContains(t, s.meshctl(failed, "uninstall --release ops/widgets --yes --allow admission-refused").Error,
		"ConfigMap ops/guarded", "denied")
	s.expectPresent("secret -n ops sh.helm.release.v1.widgets.v1")
	s.Kubectl("delete validatingwebhookconfiguration guard")
	s.meshctl(done, "uninstall --release ops/widgets --yes")
	s.expectGone("namespace ops", "clusterrole widget-operator")
}

func TestUnreadableRecordIsNamed(t *testing.T) {
	s := newScene(t)
	s.InstallLinkerd(stage.Linkerd)
	garbage := func(path, name string) string {
		return object("v1", "Secret", path, "labels: {owner: helm, status: deployed, version: '9', name: "+name+"}",
			"stringData: {release: PRIVATE KEY}")
	}
	s.Apply(garbage("default/sh.helm.release.v1.unrelated.v9", "unrelated"))
	s.meshctl(done, "uninstall linkerd --plan").expect(model.Warning, model.IncompleteScan, "default/unrelated")

	s.Apply(garbage("linkerd/sh.helm.release.v1.linkerd-control-plane.v9", "linkerd-control-plane"))
	s.meshctl(refused, "uninstall linkerd --purge --yes").
		expect(model.Blocker, model.IncompleteScan, "linkerd-control-plane.v9", "base64")
}

func TestHooksRunInTheirPlaceAndLeaveNothing(t *testing.T) {
	s := newScene(t)
	s.installOperator("ops", "widgets", "", "--set", "hooks=true")
	res := s.meshctl(done, "uninstall --release ops/widgets --yes")
	res.expectOrder("create serviceaccounts ops/before",
		"create jobs ops/before", "delete deployments", "create jobs ops/after", "delete secrets ops/sh.helm")
	s.expectLeft()

	s.installOperator("ops", "widgets", "", "--set", "hooks=true", "--set",
		"hookAnnotations."+testcluster.FaultAnnotation+"="+testcluster.Failing)
	expectContains(t, s.meshctl(failed, "uninstall --release ops/widgets --yes").Error, "Job ops/before", "--no-hooks")
	s.expectPresent("deployment -n ops widget-operator")
	// A rerun runs the hook afresh, in place of the Job that failed.
	s.meshctl(failed, "uninstall --release ops/widgets --yes").
		expectOrder("delete jobs ops/before", "create jobs ops/before")
	s.meshctl(done, "uninstall --release ops/widgets --no-hooks --yes")
	s.expectLeft()
}

func TestHookThatHasRunDoesNotRunAgainAfterAKill(t *testing.T) {
	s := newScene(t)
	s.installOperator("ops", "widgets", "", "--set", "hooks=true")
	const uninstall = "uninstall --release ops/widgets --yes"
	s.killDuring(http.MethodDelete, "/jobs/before", uninstall)
	res := s.meshctl(done, uninstall)
	expectLacks(t, res.stdout, "run-hook:Job.batch/ops/before")
	res.expectOrder("delete deployments", "create jobs ops/after")
	s.expectLeft()
}

// helm/helm#31651 and linkerd/linkerd2#7037: a wait must include the pods, end, and say what it waited for.
func TestSlowPodIsAwaitedAndNamed(t *testing.T) {
	s := newScene(t)
	s.linkerdWithViz()
	s.fault("linkerd-viz", "tap", testcluster.Undead)

	res := s.meshctl(failed, "uninstall linkerd --yes --timeout 3s").
		expect(model.Info, model.StuckPod, "linkerd-viz/tap")
	expectContains(t, res.Error, "timed out waiting for Pod linkerd-viz/tap-")
	s.expectPresent("serviceaccount -n linkerd-viz tap", "deployment -n linkerd linkerd-destination")

	// A rerun still waits for the pod, although its Deployment is gone.
	expectContains(t, s.meshctl(failed, "uninstall linkerd --yes --timeout 2s").Error, "Pod linkerd-viz/tap-")
	s.Kubectl("annotate --overwrite pods --all -n linkerd-viz " + testcluster.FaultAnnotation + "-")
	if again := s.meshctl(done, "uninstall linkerd --yes"); again.Backup != res.Backup {
		t.Fatalf("the rerun began another backup: %s", again.Backup)
	}
	s.expectLeft()
}

func TestNothingGoesWithoutRightsOrBackup(t *testing.T) {
	s := newScene(t)
	s.Kubectl("apply -f", filepath.Join(stage.Root(), "docs", "examples", "reader-rbac.yaml"))
	s.InstallLinkerd(stage.Linkerd)
	s.mark()
	const reader = " --as someone --as-group meshctl-readers"

	s.meshctl(done, "uninstall linkerd --plan"+reader).
		expect(model.Warning, model.MissingPermission, "may not delete deployments.apps in namespace linkerd").
		expectCount(model.IncompleteScan, 0)
	s.meshctl(refused, "uninstall linkerd --yes"+reader).
		expect(model.Blocker, model.MissingPermission, "delete customresourcedefinitions")
	s.meshctl(refused, "uninstall linkerd --yes --as nobody").
		expect(model.Blocker, model.IncompleteScan, "may not list secrets")
	expectContains(t, s.meshctl(failed, "status --as nobody").Error, "forbidden")

	expectContains(t, s.meshctl(failed, "uninstall linkerd --yes --backup-dir",
		filepath.Join(s.file("file", ""), "below")).Error, "backup failed")
	s.expectLeft()
}

// istio/istio#18815: the operator dies first, and nothing releases its resource's finalizer.
func TestResourcesGoWhileTheirOperatorRuns(t *testing.T) {
	s := newScene(t)
	s.Apply(namespace("team", ""), configMap("team/neighbour", ""))
	s.mark()
	s.installOperator("team", "widgets", "")
	s.Apply(widget("team/mine", held))

	s.meshctl(refused, "uninstall --release team/widgets --yes").
		expect(model.Blocker, model.CustomResources, "team/mine")
	run := s.start("uninstall --release team/widgets --purge --yes -o json")
	s.Eventually("the resource is being deleted", func() bool {
		return s.field("widget -n team mine", ".metadata.deletionTimestamp") != ""
	})
	s.expectField("deployment -n team widget-operator", ".status.readyReplicas", "1")
	s.Kubectl("patch widget -n team mine --type=merge -p", `{"metadata":{"finalizers":null}}`)
	run.finish(done).expectCount(model.StuckFinalizer, 0)
	// In a namespace that a team shares, only the release goes.
	s.expectLeft()
}

func TestFinalizerWithNoOperatorNeedsConsent(t *testing.T) {
	s := newScene(t)
	s.installOperator("ops", "widgets", "")
	s.Apply(widget("ops/mine", held))
	s.Kubectl("scale -n ops deployment widget-operator --replicas=0")
	s.Eventually("the operator has stopped", func() bool { return !s.exists("pods -n ops") })

	s.meshctl(failed, "uninstall --release ops/widgets --purge --yes --timeout 1s").
		expect(model.Error, model.StuckFinalizer, "example.com/cleanup",
			"Deployment ops/widget-operator, which is not running")
	expectContains(t,
		s.meshctl(done, "uninstall --release ops/widgets --purge --yes --remove-finalizer example.com/cleanup").
			backup(), "example.com/cleanup")
	s.expectLeft()
}

func TestCRDThatAnotherReleaseShipsStays(t *testing.T) {
	s := sampleScene(t)
	s.Install("first", "one", s.Chart(stage.Kuma, "kuma"), "--no-hooks")
	chart := filepath.Dir(s.file("Chart.yaml", "{apiVersion: v2, name: other, version: 1.0.0}"))
	s.Must(copyFolder(filepath.Join(chart, "crds"), s.Chart(stage.Kuma, "kuma", "crds")))
	s.Install("default", "other", chart)

	s.meshctl(done, "uninstall kuma --purge --yes").expect(model.Info, model.SharedCRD, "meshes.kuma.io")
	s.expectPresent("crd meshes.kuma.io")
	s.expectGone("namespace first")
}
