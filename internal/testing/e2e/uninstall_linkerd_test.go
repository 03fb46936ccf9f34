package e2e

import (
	"testing"

	"github.com/meshctl/meshctl/internal/testing/stage"
	"github.com/meshctl/meshctl/model"
)

func (s *scene) linkerdWithViz() {
	s.InstallLinkerd(stage.Linkerd)
	s.InstallViz(stage.Linkerd)
}

func TestCleanLinkerdGoesWithYesAlone(t *testing.T) {
	s := newScene(t)
	s.meshctl(done, "uninstall linkerd --yes").expectNothingToDo()
	s.linkerdWithViz()
	// What Linkerd makes at run time, and what platforms put everywhere, is not foreign.
	s.Apply(lease("linkerd/policy-controller-write"), lease("linkerd/linkerd-destination-endpoint-write"),
		configMap("linkerd/openshift-service-ca.crt", ""),
		object("v1", "ResourceQuota", "linkerd-viz/gke-resource-quotas", "", ""))

	status := s.meshctl(done, "status")
	if m := status.Meshes; len(m) != 1 || m[0].Version != "edge-26.8.3" || len(m[0].Components) != 3 ||
		m[0].Components[2].State != "deployed" || m[0].MeshedPods != 0 {
		t.Fatalf("status: %+v", m)
	}
	s.meshctl(done, "uninstall linkerd --plan").expectQuiet()
	s.meshctl(refused, "uninstall linkerd")
	expectContains(t, s.text(badUsage, "uninstall linkrd"), `did you mean "linkerd"`)

	installed := s.CensusAtRest()
	res := s.meshctl(done, "uninstall --yes").expectQuiet()
	s.expectLeft()
	res.expectBackedUp(installed, s.before)
	res.expectOrder("delete servers", "delete apiservices", "delete deployments linkerd-viz/",
		"delete mutatingwebhookconfigurations /linkerd-proxy",
		"delete deployments linkerd/", "delete serviceaccounts linkerd/", "delete customresourcedefinitions",
		"delete secrets linkerd/sh.helm", "delete namespaces")
	s.meshctl(done, "uninstall linkerd --yes").expectNothingToDo()
}

// linkerd/linkerd2#4261: a metrics adapter shares the mesh's namespace.
func TestAdapterBlocksThenGoesWhole(t *testing.T) {
	s := newScene(t)
	s.linkerdWithViz()
	s.InstallAdapter("linkerd")

	s.meshctl(refused, "uninstall linkerd --plan").expectCount(model.ForeignResource, 1).
		expect(model.Blocker, model.ForeignResource, "linkerd/adapter", "APIService "+stage.AdapterAPI)
	s.meshctl(refused, "uninstall linkerd --yes")
	expectContains(t, s.text(refused, "uninstall linkerd"), "meshctl uninstall linkerd --foreign keep\n",
		"meshctl uninstall linkerd --foreign delete\n")

	installed := s.CensusAtRest()
	res := s.meshctl(done, "uninstall linkerd --foreign delete --yes").
		expect(model.Warning, model.ForeignResource, "linkerd/adapter")
	s.expectLeft()
	res.expectBackedUp(installed, s.before)
	res.expectOrder("delete apiservices /"+stage.AdapterAPI, "delete deployments linkerd/adapter",
		"delete deployments linkerd/linkerd")
	s.meshctl(done, "uninstall linkerd --foreign delete --yes").expectNothingToDo()
}

func TestAdapterKeepsServing(t *testing.T) {
	s := newScene(t)
	s.InstallAdapter("linkerd")
	s.mark()
	s.linkerdWithViz()

	s.meshctl(done, "uninstall linkerd --foreign keep --yes")
	s.expectLeft()
	expectContains(t, s.Kubectl("get --raw /apis/custom.metrics.k8s.io/v1beta1"), "samples")
	s.meshctl(done, "uninstall linkerd --yes").expectNothingToDo()
}

// Helm's own uninstall of Linkerd 2.14 deletes every HTTPRoute in the cluster.
func TestUserDataBlocksAndRoutesSurvive(t *testing.T) {
	s := newScene(t)
	s.Apply(namespace("shop", ""))
	s.InstallLinkerd(stage.LinkerdStable)
	s.Apply(serviceProfile("shop/web.shop.svc.cluster.local"),
		object("gateway.networking.k8s.io/v1beta1", "HTTPRoute", "shop/public", "", "spec: {}"))

	s.meshctl(refused, "uninstall linkerd --yes").
		expect(model.Blocker, model.CustomResources, "serviceprofiles.linkerd.io", "shop/web.shop")
	s.meshctl(done, "uninstall linkerd --crds keep --yes")
	s.expectPresent("serviceprofile -n shop web.shop.svc.cluster.local")
	s.expectGone("namespace linkerd")
	const routes = "crd httproutes.gateway.networking.k8s.io"
	expectLacks(t, s.field(routes, ".metadata"), "meta.helm.sh", "managed-by", "linkerd.io/")

	s.Kubectl("annotate " + routes + " meta.helm.sh/release-name=linkerd-crds meta.helm.sh/release-namespace=linkerd")
	s.Kubectl("label " + routes + " app.kubernetes.io/managed-by=Helm")
	s.InstallLinkerd(stage.LinkerdStable)
	res := s.meshctl(done, "uninstall linkerd --purge --yes").
		expect(model.Info, model.SharedCRD, "httproutes.gateway.networking.k8s.io")
	expectContains(t, res.backup(), "web.shop.svc.cluster.local")
	s.expectPresent("httproutes.gateway.networking.k8s.io -n shop public")
	s.expectGone("crd serviceprofiles.linkerd.io")
}
