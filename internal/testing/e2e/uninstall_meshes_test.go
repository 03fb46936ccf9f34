package e2e

import (
	"net/http"
	"path/filepath"
	"testing"

	"github.com/meshctl/meshctl/internal/testing/stage"
	"github.com/meshctl/meshctl/model"
)

// installKuma also makes what its control plane makes at run time, and returns an owner reference to the default Mesh.
func (s *scene) installKuma() (ownedByMesh string) {
	s.Install("kuma-system", "kuma", s.Chart(stage.Kuma, "kuma"))
	s.Apply(object("kuma.io/v1alpha1", "Mesh", "default", "", ""))
	ownedByMesh = s.ownedBy("kuma.io/v1alpha1", "Mesh", "mesh default")
	s.Apply(lease("kuma-system/cp-leader-lease"), configMap("kuma-system/kuma-cluster-id", ""),
		secret("kuma-system/envoy-admin-ca", ""),
		secret("kuma-system/dataplane-token-signing-key-default-1", ownedByMesh),
		meshTimeout("kuma-system/mesh-timeout-all-default", ownedByMesh))
	return ownedByMesh
}

func meshTimeout(path, metadata string) string {
	return object("kuma.io/v1alpha1", "MeshTimeout", path, metadata, "spec: {}")
}

func TestCleanKumaGoesWithYesAlone(t *testing.T) {
	s := newScene(t)
	s.installKuma()
	res := s.meshctl(done, "uninstall kuma --yes").expectQuiet()
	s.expectLeft()
	// kumahq/kuma#10097: the hook must find the webhook that it deletes.
	res.expectOrder("create jobs kuma-system/kuma-delete-webhook",
		"delete meshes", "delete validatingwebhookconfigurations", "delete deployments")
}

func TestKumaPoliciesAreUsersData(t *testing.T) {
	s := newScene(t)
	ownedByMesh := s.installKuma()
	s.Apply(meshTimeout("default/mine", ownedByMesh), secret("default/my-token", ownedByMesh))
	s.Kubectl("delete validatingwebhookconfiguration kuma-validating-webhook-configuration")

	s.meshctl(refused, "uninstall kuma --yes").
		expect(model.Blocker, model.CustomResources, "meshtimeouts.kuma.io", "1 MeshTimeout: default/mine").
		expect(model.Blocker, model.ForeignResource, "Secret default/my-token", "Mesh default")
	s.meshctl(done, "uninstall kuma --crds keep --yes").expect(model.Warning, model.SkippedHook, "kuma-delete-webhook")
	s.expectPresent("meshtimeout -n default mine", "secret -n default my-token", "mesh default")
	s.expectGone("deployments -n kuma-system")

	expectContains(t, s.meshctl(done, "uninstall kuma --purge --yes").backup(), "my-token", `"mine"`)
	s.expectLeft()
}

func TestRenderedLinkerdIsFoundWithoutARecord(t *testing.T) {
	s := newScene(t)
	// Outside the mesh's namespaces a label alone claims nothing.
	const label = "labels: {linkerd.io/control-plane-ns: linkerd}"
	s.Apply(configMap("default/labelled", label),
		object("rbac.authorization.k8s.io/v1", "ClusterRole", "labelled", label, ""),
		object("rbac.authorization.k8s.io/v1",
			"ClusterRole", "linkerd-dashboard-users", "labels: {linkerd.io/extension: viz}", ""))
	s.mark()
	s.Apply(namespace("linkerd", ""), namespace("linkerd-viz", ""),
		s.Helm("template -n linkerd linkerd-crds", s.Chart(stage.Linkerd, "linkerd-crds")))
	s.Apply(s.Helm("template -n linkerd linkerd",
		append(s.Identity(stage.NextYear()), s.Chart(stage.Linkerd, "linkerd-control-plane"))...))
	s.Settle()
	s.Apply(s.Helm("template -n linkerd-viz linkerd-viz", s.Chart(stage.Linkerd, "linkerd-viz")),
		service("default/web-east", "labels: {mirror.linkerd.io/mirrored-service: "+
			"'true', mirror.linkerd.io/cluster-name: east}"))
	s.AwaitAPI("v1alpha1.tap.linkerd.io", true)

	if m := s.meshctl(done, "status").Meshes; len(m) != 1 || m[0].Components[1].State != "no-record" ||
		m[0].Version != "edge-26.8.3" {
		t.Fatalf("status: %+v", m)
	}
	s.meshctl(done, "uninstall --yes").expectQuiet()
	s.expectLeft()
}

// linkerd/linkerd2#5994: chart and namespace were removed, and an extension, a meshed pod and the injector were missed.
func TestHalfRemovedLinkerdIsFinished(t *testing.T) {
	s := newScene(t)
	s.InstallLinkerd(stage.Linkerd, "--set", "webhookFailurePolicy=Fail")
	s.InstallViz(stage.Linkerd)
	s.Apply(deployment("default/web", injectLinkerd))
	s.Settle()
	s.Kubectl("delete secrets -n linkerd-viz -l owner=helm")
	s.Kubectl("delete namespace linkerd")
	if out, err := s.Try(pod("default/trial", "", ""), "kubectl", "create", "--dry-run=server", "-f", "-"); err == nil {
		t.Fatal("the dead injector should refuse pods:", out)
	}

	s.meshctl(unhealthy, "check").expect(model.Error, model.MeshedWorkload, "default/web", "control plane is gone")
	s.meshctl(refused, "uninstall linkerd --yes").expect(model.Blocker, model.MeshedWorkload, "default/web")
	s.meshctl(done, "uninstall linkerd --workloads unmesh --yes")
	s.expectLeft("+ deployments default/web", "+ replicasets default/web", "+ pods default/web")
}

func TestChartThatHoldsItsOwnNamespace(t *testing.T) {
	s := sampleScene(t)
	chart := filepath.Dir(s.file("Chart.yaml",
		"{apiVersion: v2, name: linkerd2, version: 2.11.5, appVersion: stable-2.11.5}"))
	rendered := s.Helm("template -n linkerd linkerd",
		append(s.Identity(stage.NextYear()), s.Chart(stage.LinkerdStable, "linkerd-control-plane"))...)
	s.Must(copyFolder(filepath.Join(chart, "templates"),
		filepath.Dir(s.file("all.yaml", namespace("linkerd", "")+rendered))))
	s.Install("default", "linkerd2", chart)
	s.Apply(configMap("linkerd/mine", ""))

	s.meshctl(refused, "uninstall linkerd --yes").expect(model.Blocker, model.ForeignResource, "linkerd/mine")
	s.meshctl(done, "uninstall linkerd --purge --yes").
		expectOrder("delete deployments", "delete secrets default/sh.helm", "delete namespaces")
	s.expectLeft()
}

func TestRemovingOneMeshLeavesTheOther(t *testing.T) {
	s := newScene(t)
	s.installIstio(stage.Istio)
	s.actAsIstiod()
	s.mark()
	s.InstallLinkerd(stage.Linkerd)
	s.Apply(configMap("linkerd/istio-ca-root-cert", ""))

	expectContains(t, s.meshctl(badUsage, "uninstall --yes").Error, "istio, linkerd")
	s.meshctl(done, "uninstall linkerd --yes").expectQuiet()
	s.expectLeft()

	// Not even --purge takes another mesh for a foreign release.
	s.Install("istio-system", "kuma", s.Chart(stage.Kuma, "kuma"))
	s.meshctl(done, "uninstall kuma --purge --yes")
	s.expectLeft()
}

func TestMadeUpMeshGoesByProfileAlone(t *testing.T) {
	s := newScene(t)
	profile := " --profile " + filepath.Join(stage.Root(), "docs", "examples", "widgets-profile.yaml")
	s.Apply(namespace("widget-system", ""),
		s.Helm("template -n widget-system widgets", filepath.Join(samples, "widget-operator")))
	s.Apply(lease("widget-system/widget-leader"), configMap("default/widget-ca", ""),
		object("v1", "Pod", "default/meshed", "",
			"spec: {containers: [{name: widget-proxy, image: example.test/proxy:1}]}"))
	s.Settle()

	s.meshctl(badUsage, "uninstall widgets --yes")
	s.meshctl(refused, "uninstall widgets --yes"+profile).expect(model.Blocker, model.MeshedWorkload, "default/meshed")
	s.Kubectl("delete pod meshed")
	s.meshctl(done, "uninstall --yes"+profile).expectQuiet()
	s.expectLeft()
}

// Deleting such a HelmRelease makes its operator uninstall the release, so that must never be the advice.
func TestFluxOnesOperatorIsStoppedByScalingIt(t *testing.T) {
	s := newScene(t)
	s.InstallLinkerd(stage.Linkerd)
	s.Apply(crd("HelmRelease", "helm.fluxcd.io", "", "v1"),
		object("helm.fluxcd.io/v1", "HelmRelease", "linkerd/mesh", "", "spec: {releaseName: linkerd-crds}"),
		deployment("default/helm-operator", ""))
	s.Settle()
	const stop = "scale deployment/helm-operator -n default --replicas=0"
	s.meshctl(refused, "uninstall --foreign keep --plan").expect(model.Blocker, model.GitOpsManaged, "kubectl "+stop)

	s.Kubectl(stop)
	s.Settle()
	s.meshctl(done, "uninstall --foreign keep --plan").expect(model.Warning, model.GitOpsManaged, "not syncing now")
}

func TestFluxsMarksAloneOnlyWarn(t *testing.T) {
	s := newScene(t)
	s.InstallLinkerd(stage.Linkerd)
	s.Kubectl("label namespace linkerd kustomize.toolkit.fluxcd.io/name=platform " +
		"kustomize.toolkit.fluxcd.io/namespace=default")
	s.meshctl(done, "uninstall --plan").expect(model.Warning, model.GitOpsManaged, "not in this cluster")
	s.Apply(crd("Kustomization", "kustomize.toolkit.fluxcd.io", "", "v1"),
		object("kustomize.toolkit.fluxcd.io/v1", "Kustomization", "default/platform", "", ""))
	s.meshctl(refused, "uninstall --plan").
		expect(model.Blocker, model.GitOpsManaged, "flux suspend kustomization platform -n default")
}

// fluxcd/flux#3113: a release deleted by hand keeps returning.
func TestGitOpsBlocksAndReturnsAreReported(t *testing.T) {
	s := newScene(t)
	s.InstallLinkerd(stage.Linkerd)
	helmRelease := func(spec string) string {
		return object("helm.toolkit.fluxcd.io/v2", "HelmRelease", "default/mesh", "",
			"spec: {releaseName: linkerd-crds, storageNamespace: linkerd, "+spec+"}")
	}
	application := func(spec string) string {
		return object("argoproj.io/v1alpha1", "Application", "default/platform", "", "spec: {"+spec+"}")
	}
	s.Apply(crd("HelmRelease", "helm.toolkit.fluxcd.io", "", "v2"), crd("Application", "argoproj.io", "", "v1alpha1"),
		helmRelease(""), application("syncPolicy: {automated: {}}"))
	s.Kubectl("annotate -n linkerd deployment linkerd-identity " +
		"argocd.argoproj.io/tracking-id=platform:apps/Deployment:linkerd/linkerd-identity")

	s.meshctl(refused, "uninstall linkerd --purge --yes").
		expect(model.Blocker, model.GitOpsManaged, "flux suspend helmrelease mesh -n default").
		expect(model.Blocker, model.GitOpsManaged, "Application default/platform", "argocd app set")
	s.Apply(helmRelease("suspend: true"), application(""))
	s.justBefore(http.MethodDelete, "/secrets/sh.helm", func() {
		s.Apply(object("rbac.authorization.k8s.io/v1", "ClusterRole", "linkerd-linkerd-identity", "", ""))
	})
	s.meshctl(failed, "uninstall linkerd --yes").
		expect(model.Error, model.GitOpsManaged, "ClusterRole linkerd-linkerd-identity", "new UID")
	s.expectPresent("clusterrole linkerd-linkerd-identity")
}
