package e2e

import (
	"net/http"
	"testing"

	"github.com/meshctl/meshctl/internal/testing/stage"
	"github.com/meshctl/meshctl/model"
)

func (s *scene) installIstio(version string, istiodFlags ...string) {
	s.Install("istio-system", "istio-base", s.Chart(version, "base"))
	s.Install("istio-system", "istiod", s.Chart(version, "istiod"), istiodFlags...)
}

// actAsIstiod makes what istiod makes at run time, with the CA in the given namespaces too.
func (s *scene) actAsIstiod(namespaces ...string) {
	manifests := []string{
		secret("istio-system/istio-ca-secret", ""), configMap("istio-system/istio-leader", ""),
		configMap("istio-system/istio-ip-autoallocate", ""), configMap("istio-system/istio-namespace-controller-election", ""),
		lease("istio-system/istio-gateway-deployment-default"), lease("istio-system/istio-gateway-status-leader-default"),
	}
	for _, name := range append(namespaces, "istio-system", "default", "kube-system") {
		manifests = append(manifests, configMap(name+"/istio-ca-root-cert", "labels: {istio.io/config: 'true'}"),
			configMap(name+"/istio-ca-crl", "labels: {istio.io/config: 'true'}"))
	}
	s.Apply(manifests...)
}

func gatewayClass(name, controller string) string {
	return object("gateway.networking.k8s.io/v1", "GatewayClass", name, "", "spec: {controllerName: "+controller+"}")
}

// istio/istio#23706: uninstalling leaves a CA ConfigMap in every namespace, leader locks and GatewayClasses.
func TestIstioLeavesNothingThatItMadeAtRunTime(t *testing.T) {
	s := newScene(t)
	s.GatewayAPI()
	s.Apply(namespace("shop", ""), gatewayClass("other", "example.com/controller"),
		gatewayClass("istio-remote", "example.com/namesake"),
		configMap("shop/labelled", "labels: {app.kubernetes.io/part-of: istio, istio.io/rev: default}"))
	s.mark()
	s.installIstio(stage.Istio)
	s.Install("istio-ingress", "edge", s.Chart(stage.Istio, "gateway"))
	s.actAsIstiod("shop", "istio-ingress")
	s.Apply(gatewayClass("istio", "istio.io/gateway-controller"), secret("istio-system/cacerts", ""))

	s.meshctl(refused, "uninstall istio --yes").expect(model.Blocker, model.ForeignResource, "cacerts").
		expectCount(model.ForeignResource, 1)
	s.Kubectl("delete secret -n istio-system cacerts")
	// Until it stops, istiod goes on making things.
	s.justBefore(http.MethodDelete, "/deployments/istiod", func() {
		s.Apply(configMap("kube-public/istio-ca-crl", ""),
			validators("self-registered", hook("late", "istio-system/istiod", "CREATE", "limitranges", "")))
	})
	res := s.meshctl(done, "uninstall istio --yes").expectQuiet()
	s.expectLeft()
	expectContains(t, res.backup(), "istio-ca-crl", "self-registered")
	res.expectOrder("delete services istio-ingress/edge", "delete validatingwebhookconfigurations /istiod-default",
		"delete deployments istio-system/istiod", "delete configmaps shop/istio-ca-root")
}

func TestAmbientPodsLeaveWithoutRestartAndCNIGoesLast(t *testing.T) {
	s := newScene(t)
	s.Apply(namespace("shop", "labels: {istio.io/dataplane-mode: ambient}"), deployment("shop/web", ""))
	s.Settle()
	s.mark()
	s.installIstio(stage.Istio, "--set", "profile=ambient")
	s.Install("istio-system", "istio-cni", s.Chart(stage.Istio, "cni"), "--set", "profile=ambient")
	s.Install("istio-system", "ztunnel", s.Chart(stage.Istio, "ztunnel"))
	s.Kubectl("annotate pods --all -n shop ambient.istio.io/redirection=enabled")

	s.meshctl(refused, "uninstall istio --yes").expect(model.Blocker, model.MeshedWorkload, "Deployment shop/web").
		expectCount(model.MeshedWorkload, 1)
	res := s.meshctl(done, "uninstall istio --purge --yes").
		expect(model.Warning, model.NodeState, "Files on the nodes were not checked")
	s.expectLeft()
	expectLacks(t, s.field("namespace shop", ".metadata.labels"), "ambient")
	res.expectOrder("patch namespaces",
		"delete daemonsets istio-system/ztunnel", "delete deployments istio-system/istiod",
		"delete daemonsets istio-system/istio-cni-node", "delete clusterroles /istio-cni")
}

// istio/istio#35590: after a canary upgrade, validation still calls the removed revision.
func TestRevisionGoesOnlyWhenUnused(t *testing.T) {
	s := newScene(t)
	s.Install("istio-system", "istio-base", s.Chart(stage.Istio, "base"), "--set", "defaultRevision=old")
	s.Install("istio-system", "istiod-old", s.Chart(stage.IstioOld, "istiod"), "--set", "revision=old", "--set",
		"revisionTags={prod}")
	s.Install("istio-system", "istiod-new", s.Chart(stage.Istio, "istiod"), "--set", "revision=new")
	s.actAsIstiod()
	s.Apply(namespace("shop", "labels: {istio.io/rev: old}"), deployment("shop/web", ""),
		lease("istio-system/istio-gateway-deployment-old"))
	s.Settle()

	s.meshctl(refused, "uninstall istio --revision old --purge --yes").
		expect(model.Blocker, model.RevisionInUse, "Tag prod").
		expect(model.Blocker, model.RevisionInUse, "Namespace shop").
		expect(model.Blocker, model.RevisionInUse, "istiod-default-validator").
		expect(model.Blocker, model.MeshedWorkload, "shop/web")

	s.Kubectl("label namespace shop istio-injection=enabled")
	s.meshctl(refused, "uninstall istio --revision old --plan").
		expect(model.Blocker, model.RevisionInUse, "label namespace/shop istio.io/rev=new istio-injection- --overwrite")

	s.Helm("upgrade -n istio-system istio-base --set defaultRevision=new", s.Chart(stage.Istio, "base"))
	s.Helm("upgrade -n istio-system istiod-old --set revision=old", s.Chart(stage.IstioOld, "istiod"))
	s.Kubectl("label --overwrite namespace shop istio.io/rev=new istio-injection-")
	s.Kubectl("rollout restart -n shop deployment web")
	s.Settle()
	s.meshctl(done, "uninstall istio --revision old --yes").expectQuiet()
	s.expectGone("deployment -n istio-system istiod-old", "lease -n istio-system istio-gateway-deployment-old")
	s.expectPresent("deployment -n istio-system istiod-new", "secret -n istio-system istio-ca-secret",
		"configmap -n default istio-ca-root-cert", "crd virtualservices.networking.istio.io")
	s.meshctl(done, "uninstall istio --revision old --yes").expectNothingToDo()

	s.Install("istio-system", "istiod-old", s.Chart(stage.IstioOld, "istiod"), "--set", "revision=old")
	s.meshctl(done, "uninstall istio --purge --yes")
	s.expectLeft("+ namespaces /shop", "+ serviceaccounts shop/", "+ configmaps shop/kube-root", "+ deployments shop/",
		"+ replicasets shop/", "+ pods shop/")
}

func TestOneOfTwoControlPlanesGoesByItsNamespace(t *testing.T) {
	s := newScene(t)
	s.meshctl(done, "install istio -n first --yes"+s.from(stage.Istio))
	expectContains(t, s.Helm("get values -n first istiod"), "istioNamespace: first")
	s.mark()
	s.Install("second", "istiod-second", s.Chart(stage.Istio, "istiod"), "--set",
		"revision=second,global.istioNamespace=second")
	s.Apply(secret("second/istio-ca-secret", ""))

	expectContains(t, s.meshctl(badUsage, "uninstall istio --purge --yes").Error, "first, second")
	s.meshctl(done, "uninstall istio -n second --purge --yes").expectQuiet()
	s.expectLeft()
}

// istio/istio#46523: removing an install that Helm never made must not take the users' resources with it.
func TestControlPlaneGoesWithoutItsData(t *testing.T) {
	s := newScene(t)
	s.Apply(namespace("istio-system", ""), namespace("team", ""), configMap("team/neighbour", ""))
	s.Apply(s.Helm("template -n istio-system istio-base", s.Chart(stage.Istio, "base")),
		s.Helm("template -n istio-system istiod", s.Chart(stage.Istio, "istiod")))
	s.Settle()
	s.Install("team", "edge", s.Chart(stage.Istio, "gateway"))
	s.Apply(object("networking.istio.io/v1", "VirtualService", "default/routes", "", "spec: {hosts: [web]}"))

	s.meshctl(refused, "uninstall istio --yes").
		expect(model.Blocker, model.CustomResources, "virtualservices.networking.istio.io", "default/routes")
	s.meshctl(done, "uninstall istio --purge --crds keep --yes")
	s.expectLeft("+ customresourcedefinitions", "+ apiservices", "+ virtualservices default/routes",
		"+ namespaces /team", "+ configmaps team/", "+ serviceaccounts team/default")
	s.expectPresent("configmap -n team neighbour")
}

// linkerd/linkerd2#12573: a node goes on calling a plugin whose pod has gone.
func TestPluginKeepsItsCredentialsWhileNodesCallIt(t *testing.T) {
	s := newScene(t)
	s.Install("linkerd-cni", "linkerd-cni", s.Chart(stage.Linkerd, "linkerd2-cni"))
	s.InstallLinkerd(stage.Linkerd)
	direct := s.justBefore(http.MethodDelete, "/daemonsets/", func() {
		s.Apply(warning("default/victim", "FailedCreatePodSandBox",
			`plugin type="linkerd-cni" failed (add): Unauthorized`, 1))
	})
	s.meshctl(failed, "uninstall linkerd --yes").expect(model.Error, model.NodeState, "Node node still calls")
	direct()
	s.expectPresent("clusterrole linkerd-cni")
	s.expectGone("pods -n linkerd-cni", "deployments -n linkerd")

	s.Kubectl("delete events --all -n default")
	direct = s.refusing(func(request *http.Request) bool { return request.URL.Path == "/api/v1/events" })
	expectContains(t, s.meshctl(failed, "uninstall linkerd --yes").Error, "read the events")
	direct()
	s.meshctl(done, "uninstall linkerd --yes")
	s.expectLeft()
}
