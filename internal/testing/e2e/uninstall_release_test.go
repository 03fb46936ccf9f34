package e2e

import (
	"net/http"
	"path/filepath"
	"slices"
	"testing"

	"github.com/meshctl/meshctl/internal/testing/stage"
	"github.com/meshctl/meshctl/internal/testing/testcluster"
	"github.com/meshctl/meshctl/model"
)

func (res *result) expectOnlyKept(objects ...string) *result {
	res.t.Helper()
	var kept []string
	for _, k := range res.Kept {
		kept = append(kept, k.Object.String())
	}
	slices.Sort(kept)
	if !slices.Equal(kept, slices.Sorted(slices.Values(objects))) {
		res.t.Fatalf("kept %q, want %q", kept, objects)
	}
	return res
}

func TestHookThatRefusesFindsEverythingInPlace(t *testing.T) {
	s := newScene(t)
	s.installOperator("ops", "widgets", validators("own", hook("guard", "ops/absent", "DELETE", "widgets", "")),
		"--set", "hooks=true", "--set", "hookAnnotations."+testcluster.FaultAnnotation+"="+testcluster.Failing)
	s.Apply(widget("default/mine", ""))
	res := s.meshctl(failed, "uninstall --release ops/widgets --purge --yes")
	expectContains(t, res.Error, "Job ops/before")
	for _, request := range res.requests {
		if request.Verb == "delete" && request.Writes() && request.Resource != "leases" {
			t.Fatalf("something went before the hook: %+v", request)
		}
	}
	s.expectPresent("widget mine")
}

func TestSoftwareThatServesVolumesStays(t *testing.T) {
	s := newScene(t)
	volume := func(name, metadata, source string) string {
		return object("v1", "PersistentVolume", name, metadata,
			"spec: {accessModes: [ReadWriteOnce], capacity: {storage: 1Gi}, "+source+"}")
	}
	csi := func(driver string) string { return "csi: {volumeHandle: h, driver: " + driver + "}" }
	s.installOperator("ops", "widgets", "")
	s.Install("default", "named", s.chartOf("named", deployment("default/plugin", "flags: --driver=disk.vendor.test,")))
	s.Install("default", "paths", s.chartOf("paths", deployment("default/provisioner", ""),
		object("storage.k8s.io/v1", "StorageClass", "local", "", "provisioner: vendor.test/local-path")))
	s.Install("default", "registered", s.chartOf("registered",
		object("storage.k8s.io/v1", "CSIDriver", "net.vendor.test", "", "spec: {}")))
	s.Install("default", "user", s.chartOf("user", deployment("default/app", ""),
		object("storage.k8s.io/v1", "StorageClass", "fast", "", "provisioner: net.vendor.test")))
	s.meshctl(done, "uninstall --release ops/widgets --plan").expectQuiet()

	s.Apply(object("storage.k8s.io/v1", "CSIDriver", "driver.example.com", "", "spec: {}"),
		volume("a", "", csi("driver.example.com")), volume("b", "", csi("disk.vendor.test")),
		volume("c", "annotations: {pv.kubernetes.io/provisioned-by: vendor.test/local-path}",
			"hostPath: {path: /data}"), volume("d", "", csi("net.vendor.test")))
	for release, served := range map[string]string{
		"ops/widgets": "a", "default/named": "b", "default/paths": "c", "default/registered": "d",
	} {
		s.meshctl(refused, "uninstall --purge --yes --release "+release).
			expect(model.Blocker, model.VolumeData, "PersistentVolume "+served).expectCount(model.VolumeData, 1)
	}
	s.meshctl(done, "uninstall --plan --release default/user").expectQuiet()
	s.meshctl(done, "uninstall --yes --release default/named --allow volume-data")
}

func TestComponentReachedByItsReleaseHasItsGuards(t *testing.T) {
	s := newScene(t)
	s.InstallLinkerd(stage.Linkerd)
	s.InstallViz(stage.Linkerd)
	s.Apply(namespace("shop", "annotations: {"+injectLinkerd+"}"), deployment("shop/web", ""))
	s.Settle()
	const plane = "uninstall --yes --release linkerd/linkerd-control-plane"
	s.meshctl(refused, plane).expect(model.Blocker, model.MeshedWorkload, "shop/web").
		expect(model.Blocker, model.MeshedWorkload, "linkerd-viz/tap")
	s.meshctl(refused, "uninstall --yes --crds delete --release linkerd/linkerd-crds").
		expect(model.Blocker, model.MeshedWorkload, "shop/web")

	s.meshctl(done, "uninstall --purge --yes --release linkerd-viz/linkerd-viz").expectCount(model.MeshedWorkload, 0)
	s.expectProxies("shop", "web", "edge-26.8.3")
	s.expectField("namespace shop", `.metadata.annotations.linkerd\.io/inject`, "enabled")

	s.meshctl(done, plane+" --workloads unmesh").
		expectOrder("patch deployments shop/web", "delete deployments linkerd/")
	s.expectReleases("linkerd-crds 1 deployed")
}

func TestIstiosComponentsReachedByTheirReleases(t *testing.T) {
	s := newScene(t)
	s.meshctl(done, "install istio --yes --with gateway,ztunnel"+s.from(stage.Istio))
	s.Install("istio-system", "istiod-canary", s.Chart(stage.Istio, "istiod"), "--set", "revision=canary")
	s.Apply(namespace("shop", "labels: {istio.io/rev: canary}"), deployment("shop/web", ""),
		namespace("calm", "labels: {istio.io/dataplane-mode: ambient}"), deployment("calm/web", ""))
	s.Settle()
	s.meshctl(refused, "uninstall --yes --release istio-system/istiod-canary").
		expect(model.Blocker, model.RevisionInUse, "Namespace shop").
		expect(model.Blocker, model.MeshedWorkload, "shop/web").expectCount(model.MeshedWorkload, 1)
	s.meshctl(refused, "uninstall --yes --release istio-system/ztunnel").
		expect(model.Blocker, model.MeshedWorkload, "calm/web").expectCount(model.MeshedWorkload, 1)
	s.meshctl(refused, "uninstall --yes --release istio-system/istio-cni").
		expect(model.Warning, model.NodeState, "istio-cni-node")
	s.meshctl(done, "uninstall --purge --yes --release istio-ingress/istio-ingress").
		expectCount(model.MeshedWorkload, 0)
	s.expectProxies("shop", "web", "1.30.3")
}

// hashicorp/consul-helm#352: tokens and claims outlive a release. cilium/cilium#31943: so does a taint.
func TestWhatAReleaseLeavesIsListed(t *testing.T) {
	s := newScene(t)
	s.installOperator("default", "widgets",
		object("v1", "ConfigMap", "default/settings", "", "data: {taint: node.agent.test/agent-not-ready}")+"---\n"+
			pod("default/tolerant", "", "tolerations: [{key: pool.test/dedicated, operator: Exists}],"), "--set",
		"hooks=true")
	s.Apply(secret("default/widgets-bootstrap-token", ""), configMap("default/state", "labels: {release: widgets}"),
		configMap("default/unrelated", ""),
		boundClaim("default/data-widgets-0", "Delete"))
	s.Kubectl("taint node node node.agent.test/agent-not-ready:NoSchedule pool.test/dedicated:NoSchedule")
	s.justBefore(http.MethodDelete, "/jobs/after", func() { s.Apply(secret("default/widgets-last-words", "")) })
	s.meshctl(done, "uninstall --release default/widgets --yes").
		expectOnlyKept("Secret default/widgets-bootstrap-token", "ConfigMap default/state",
			"PersistentVolumeClaim default/data-widgets-0", "Secret default/widgets-last-words").
		expect(model.Warning, model.NodeState, "kubectl taint node node node.agent.test/agent-not-ready-").
		expectCount(model.NodeState, 1)
}

func TestClosingLookFindsWhatThePlanNeverListed(t *testing.T) {
	s := newScene(t)
	s.installOperator("default", "widgets", "")
	s.justBefore(http.MethodDelete, "/deployments/widget-operator", func() {
		s.Apply(object("rbac.authorization.k8s.io/v1",
			"ClusterRole", "late", "labels: {app.kubernetes.io/managed-by: Helm}, "+
				"annotations: {meta.helm.sh/release-name: widgets, meta.helm.sh/release-namespace: default}", ""))
	})
	s.meshctl(failed, "uninstall --release default/widgets --yes").
		expect(model.Error, model.OrphanedCRD, "ClusterRole late")
}

func TestSecretThatIsCopiedBackNamesIgnore(t *testing.T) {
	s := newScene(t)
	s.InstallLinkerd(stage.Linkerd)
	s.Apply(secret("linkerd/pull", ""))
	direct := s.justBefore(http.MethodDelete, "/customresourcedefinitions/", func() {
		s.Apply(secret("linkerd/pull", ""))
	})
	s.meshctl(failed, "uninstall --purge --yes").expect(model.Error, model.GitOpsManaged, "--ignore Secret/pull")
	direct()
	s.meshctl(done, "uninstall --purge --yes --ignore Secret/pull")
	s.expectLeft()
}

func TestReportOnAPodDoesNotMakeAPlanStale(t *testing.T) {
	s := newScene(t)
	s.Apply(crd("Scan", "example.com", "", "v1"))
	s.mark()
	s.InstallLinkerd(stage.Linkerd)
	scan := func() {
		p := s.pods("linkerd", "linkerd-identity")[0]
		s.Apply(object("example.com/v1", "Scan", "linkerd/"+p.Name,
			s.ownedBy("v1", "Pod", "pod -n linkerd "+p.Name), ""))
	}
	scan()
	saved := filepath.Join(t.TempDir(), "plan.json")
	s.meshctl(done, "uninstall --plan --out "+saved)
	s.Kubectl("rollout restart -n linkerd deployment/linkerd-identity")
	s.Settle()
	scan()
	s.meshctl(done, "apply --yes "+saved)
	s.expectLeft()
}
