package e2e

import (
	"errors"
	"path/filepath"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/meshctl/meshctl/internal/testing/stage"
	"github.com/meshctl/meshctl/model"
)

// moveRecords does to Helm's records what Flux does when a HelmRelease has a target namespace.
func (s *scene) moveRecords(from, to string) {
	secrets := s.Client.CoreV1().Secrets
	records, err := secrets(from).List(s.t.Context(), metav1.ListOptions{LabelSelector: "owner=helm"})
	s.Must(err)
	for _, record := range records.Items {
		record.ObjectMeta = metav1.ObjectMeta{Name: record.Name, Labels: record.Labels}
		_, err := secrets(to).Create(s.t.Context(), &record, metav1.CreateOptions{})
		s.Must(errors.Join(err, secrets(from).Delete(s.t.Context(), record.Name, metav1.DeleteOptions{})))
	}
}

func TestReleasesRecordedInFluxsNamespace(t *testing.T) {
	s := newScene(t)
	s.GatewayAPI()
	s.Apply(namespace("flux-system", ""))
	s.mark()
	s.InstallLinkerd(stage.LinkerdOld)
	s.InstallViz(stage.LinkerdOld)
	s.moveRecords("linkerd", "flux-system")
	s.moveRecords("linkerd-viz", "flux-system")

	s.meshctl(done, "upgrade --yes"+s.from(stage.Linkerd)).expectQuiet()
	s.expectPresent("secret -n flux-system sh.helm.release.v1.linkerd-control-plane.v2")
	s.expectGone("secrets -n linkerd -l owner=helm", "deployments -n flux-system")
	expectContains(t, s.field("deployment -n linkerd linkerd-identity", ".spec"), "edge-26.8.3")
	s.meshctl(done, "upgrade --yes"+s.from(stage.Linkerd)).expectNothingToDo()

	s.meshctl(done, "uninstall --yes --release flux-system/linkerd-viz")
	s.expectGone("namespace linkerd-viz", "apiservice v1alpha1.tap.linkerd.io")
	s.meshctl(done, "uninstall --yes").expectQuiet()
	s.expectLeft()
}

func TestMeshThatAnOperatorOrAnAddOnRunsIsLeftToIt(t *testing.T) {
	s := newScene(t)
	s.installIstio(stage.IstioOld)
	s.Apply(crd("IstioRevision", "sailoperator.io", "", "v1"),
		object("sailoperator.io/v1", "IstioRevision", "istio-system/default", "", ""))
	owner := s.ownedBy("sailoperator.io/v1", "IstioRevision", "istiorevision -n istio-system default")
	s.Kubectl("patch deployment -n istio-system istiod --type=merge -p", "metadata: {"+owner+"}")
	for _, line := range []string{
		"upgrade" + s.from(stage.Istio), "install istio --adopt" + s.from(stage.IstioOld), "uninstall --foreign keep",
		"uninstall --release istio-system/istiod",
	} {
		s.meshctl(refused, line+" --yes").expect(model.Blocker, model.ManagedInstall,
			"IstioRevision istio-system/default", "sailoperator.io")
	}
	s.meshctl(done, "upgrade --plan --allow managed-install"+s.from(stage.Istio)).
		expect(model.Warning, model.ManagedInstall)
	s.meshctl(done, "uninstall --plan --foreign keep --allow gitops-managed").
		expect(model.Warning, model.ManagedInstall)

	s.Helm("uninstall --wait -n istio-system istiod")
	s.Install("aks-istio-system", "azure-service-mesh-istio-discovery", s.Chart(stage.IstioOld, "istiod"), "--set",
		"revision=asm-1-29,global.istioNamespace=aks-istio-system")
	for _, line := range []string{"upgrade" + s.from(stage.Istio), "uninstall --purge"} {
		s.meshctl(refused, line+" --yes").expect(model.Blocker, model.ManagedInstall, "Azure Kubernetes Service")
	}
}

func TestKumaUnderOtherNamesIsAlive(t *testing.T) {
	s := newScene(t)
	wrapper := s.chartOf("kong-mesh")
	s.Must(copyFolder(filepath.Join(wrapper, "charts", "kuma"), s.Chart(stage.Kuma, "kuma")))
	// A global control plane has no injector.
	s.Install("kong-mesh-system", "kong-mesh", wrapper, "--set",
		"kuma.nameOverride=kong-mesh,kuma.controlPlane.mode=global")
	s.Apply(object("kuma.io/v1alpha1", "Mesh", "default", "", ""))
	s.meshctl(done, "cleanup --yes --crds delete").expectNothingToDo()
	if meshes := s.meshctl(done, "status").Meshes; len(meshes) != 1 || !meshes[0].Installed ||
		meshes[0].Components[0].Release != "kong-mesh" {
		t.Fatalf("%+v", meshes)
	}

	// With no record and no names to go by, its webhook is all that shows it.
	s.Helm("uninstall --wait --no-hooks -n kong-mesh-system kong-mesh")
	s.Apply(deployment("default/other-plane", ""), service("default/other-plane", ""),
		strings.Replace(validators("other-plane", hook("validator", "default/other-plane", "CREATE", "meshes", "")),
			`apiGroups: ["*"]`, "apiGroups: [kuma.io]", 1))
	s.Settle()
	s.meshctl(done, "cleanup --yes --crds delete").expectNothingToDo()
	s.meshctl(refused, "uninstall kuma --purge --yes").expect(model.Blocker, model.ManagedInstall, "other-plane")
}

func TestArgoCDIsFoundByItsListAndAsksAboutOptIns(t *testing.T) {
	s := newScene(t)
	s.InstallLinkerd(stage.Linkerd)
	s.Apply(crd("Application", "argoproj.io", "", "v1alpha1"), crd("ApplicationSet", "argoproj.io", "", "v1alpha1"),
		object("argoproj.io/v1alpha1", "ApplicationSet", "default/fleet", "", ""),
		namespace("shop", "annotations: {"+injectLinkerd+"}"), deployment("shop/web", ""))
	s.Settle()
	app := func(name, metadata, spec, resource string) string {
		return object("argoproj.io/v1alpha1",
			"Application", "default/"+name, metadata, "spec: {"+spec+"}\nstatus: {resources: ["+resource+"]}")
	}
	const identity = "{group: apps, kind: Deployment, namespace: linkerd, name: linkerd-identity}"
	s.Apply(app("remote", "", "destination: {server: 'https://other.example'}, syncPolicy: {automated: {}}", identity))
	s.meshctl(done, "uninstall --purge --plan").expectCount(model.GitOpsManaged, 0)

	s.Apply(app("mesh", s.ownedBy("argoproj.io/v1alpha1", "ApplicationSet", "applicationset fleet"),
		"syncPolicy: {automated: {selfHeal: true}}", identity),
		app("shop", "", "syncPolicy: {automated: {}}", "{kind: Namespace, name: shop}"))
	s.meshctl(refused, "uninstall --purge --yes").
		expect(model.Blocker, model.GitOpsManaged, "default/mesh", "at once", "ApplicationSet default/fleet").
		expect(model.Blocker, model.GitOpsManaged, "default/shop", "at the next commit", "argocd app set")
	s.meshctl(refused, "uninstall --workloads keep --yes").expectCount(model.GitOpsManaged, 1)
}
