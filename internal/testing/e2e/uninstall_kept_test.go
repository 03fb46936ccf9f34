package e2e

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/testing/stage"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

// expectKept requires the report to list the object as kept, for a reason that has the part, and no step to delete it.
func (res *result) expectKept(object, part string) *result {
	res.t.Helper()
	kept := slices.ContainsFunc(res.Kept, func(k cleanup.Kept) bool {
		return k.Object.String() == object && strings.Contains(k.Reason, part)
	})
	if !kept || slices.ContainsFunc(res.Steps, func(s plan.Step) bool {
		return s.Action == plan.Delete && s.Object.String() == object
	}) {
		res.t.Fatalf("%s is not kept for %q: %+v\n%s", object, part, res.Kept, res)
	}
	return res
}

func (s *scene) ownedBy(apiVersion, kind, object string) string {
	return fmt.Sprintf("ownerReferences: [{apiVersion: %s, kind: %s, name: %s, uid: %s}]",
		apiVersion, kind, s.field(object, ".metadata.name"), s.field(object, ".metadata.uid"))
}

func TestPurgeSparesNamespacesThatAreNotTheMeshsToDelete(t *testing.T) {
	s := sampleScene(t)
	s.installOperator("default", "platform", namespace("linkerd-viz", ""))
	s.linkerdWithViz()
	// A foreign release goes whole, but for the namespace that it ships.
	s.Install("linkerd", "tenants", s.chartOf("tenants", namespace("tenant", "")))
	s.Apply(namespace("adopted", s.ownedBy("rbac.authorization.k8s.io/v1",
		"ClusterRole", "clusterrole linkerd-linkerd-identity")))

	s.meshctl(done, "uninstall linkerd --purge --plan").expectKept("Namespace linkerd-viz", "release default/platform").
		expectKept("Namespace tenant", "not the mesh's").
		expectKept("ClusterRole linkerd-linkerd-identity", "owns Namespace adopted")
	s.Kubectl("annotate namespace linkerd helm.sh/resource-policy=keep")
	s.meshctl(done, "uninstall linkerd --purge --yes").expectKept("Namespace linkerd", "resource-policy")
	for _, name := range []string{"linkerd", "linkerd-viz", "tenant", "adopted"} {
		s.expectField("namespace "+name, ".status.phase", "Active")
	}
}

// chartOf writes a chart that holds the manifests.
func (s *scene) chartOf(name string, manifests ...string) string {
	chart := filepath.Dir(s.file("Chart.yaml", "{apiVersion: v2, name: "+name+", version: 1.0.0}"))
	s.Must(copyFolder(filepath.Join(chart, "templates"),
		filepath.Dir(s.file("all.yaml", strings.Join(manifests, "\n---\n")))))
	return chart
}

func TestWhatANamespaceOwnsElsewhereIsForeign(t *testing.T) {
	s := newScene(t)
	s.InstallLinkerd(stage.Linkerd)
	s.Apply(object("rbac.authorization.k8s.io/v1",
		"ClusterRole", "tied", s.ownedBy("v1", "Namespace", "namespace linkerd"), ""))
	s.meshctl(refused, "uninstall --yes").expect(model.Blocker, model.ForeignResource, "ClusterRole tied")
	s.meshctl(done, "uninstall --foreign keep --yes").expectKept("Namespace linkerd", "--foreign keep")
	s.expectPresent("clusterrole tied")
}

func TestKeptWorkloadsKeepTheirTrustBundle(t *testing.T) {
	s := newScene(t)
	s.installIstio(stage.Istio)
	s.Apply(namespace("shop", "labels: {istio-injection: enabled}"), namespace("plain", ""), deployment("shop/web", ""))
	s.actAsIstiod("shop", "plain")
	s.Settle()
	s.meshctl(done, "uninstall --workloads keep --yes").
		expectKept("ConfigMap shop/istio-ca-root-cert", "may still mount it")
	s.expectPresent("configmap -n shop istio-ca-root-cert")
	s.expectGone("configmap -n plain istio-ca-root-cert")
}

func TestMeshInAWrapperChartLeavesTheRestOfIt(t *testing.T) {
	s := sampleScene(t)
	s.Install("linkerd", "linkerd-crds", s.Chart(stage.Linkerd, "linkerd-crds"))
	wrapper := s.chartOf("platform", configMap("default/company-settings", ""))
	s.Must(copyFolder(filepath.Join(wrapper, "charts", "linkerd-control-plane"),
		s.Chart(stage.Linkerd, "linkerd-control-plane")))
	identity := s.Identity(stage.NextYear())
	for i := 1; i < len(identity); i += 2 {
		identity[i] = "linkerd-control-plane." + identity[i]
	}
	s.Install("linkerd", "platform", wrapper, identity...)

	s.meshctl(refused, "uninstall --yes").expect(model.Blocker, model.ForeignResource, "default/company-settings")
	s.meshctl(done, "uninstall --foreign keep --yes").expectKept("ConfigMap default/company-settings", "--foreign keep")
	s.expectLeft("+ configmaps default/company-settings")
}

func TestCleanupLeavesWhatServesAControlPlaneElsewhere(t *testing.T) {
	s := newScene(t)
	s.Apply(namespace("istio-system", ""), s.Helm("template -n istio-system istio-base", s.Chart(stage.Istio, "base")))
	remote := object("admissionregistration.k8s.io/v1",
		"MutatingWebhookConfiguration", "remote", "", `webhooks: [{name: namespace.sidecar-injector.istio.io,
  admissionReviewVersions: [v1], sideEffects: None, clientConfig: {url: 'https://127.0.0.1:1/inject'}}]`)
	s.Apply(remote)
	s.Kubectl("delete validatingwebhookconfigurations --all")
	res := s.meshctl(done, "cleanup --crds delete --yes")
	res.expectNothingToDo()
	expectContains(t, res.Notes[0], "control plane elsewhere")
}
