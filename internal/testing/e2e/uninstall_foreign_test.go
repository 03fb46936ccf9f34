package e2e

import (
	"io"
	"net/http"
	"path"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/meshctl/meshctl/internal/testing/stage"
	"github.com/meshctl/meshctl/model"
)

func TestForeignThingsOfEveryShape(t *testing.T) {
	s := newScene(t)
	s.Apply(namespace("team", ""))
	s.InstallLinkerd(stage.Linkerd)
	s.installOperator("team", "elsewhere", configMap("linkerd/outpost", ""), "--set", "widgetVersions=null")
	s.Apply(deployment("linkerd/tool", ""), service("linkerd/tool", ""), configMap("linkerd/company-ca", ""),
		pod("linkerd/debug", "labels: {linkerd.io/control-plane-ns: linkerd}", ""),
		validators("mixed", hook("inside", "linkerd/tool", "CREATE", "limitranges", ""),
			hook("outside", "team/widget-operator", "CREATE", "limitranges", "")),
		crd("Gadget", "example.com", conversionThrough("linkerd/tool"), "v1"))
	// The live object outranks the manifest.
	s.Kubectl("annotate --overwrite clusterrole linkerd-linkerd-identity meta.helm.sh/release-name=another")
	s.Settle()

	s.meshctl(refused, "uninstall linkerd --plan --ignore ConfigMap/company-*").expectCount(model.ForeignResource, 4).
		expect(model.Blocker, model.ForeignResource, "Deployment linkerd/tool").
		expect(model.Blocker, model.ForeignResource, "Pod linkerd/debug").
		expect(model.Blocker, model.ForeignResource, "Service linkerd/tool", "ValidatingWebhookConfiguration mixed",
			"gadgets.example.com").
		expect(model.Blocker, model.ForeignResource, "team/elsewhere", "only ConfigMap linkerd/outpost")
	s.meshctl(refused, "uninstall linkerd --plan --ignore configmaps/company-ca --ignore deployment/tool").
		expectCount(model.ForeignResource, 3)
	s.meshctl(done, "uninstall linkerd --plan --keep-namespace").expectQuiet()
	s.meshctl(refused, "uninstall linkerd --purge --yes").
		expect(model.Blocker, model.DeadConversionWebhook, "gadgets.example.com")

	s.meshctl(done, "uninstall linkerd --purge --allow dead-conversion-webhook --yes")
	s.expectGone("namespace linkerd")
	s.expectPresent("deployment -n team widget-operator", "secret -n team sh.helm.release.v1.elsewhere.v1",
		"clusterrole linkerd-linkerd-identity", "crd gadgets.example.com")
	s.expectField("validatingwebhookconfiguration mixed", ".webhooks[*].name", "outside.example.com")
}

func TestPurgeImpliesNeitherVolumesNorForeignCRDs(t *testing.T) {
	s := newScene(t)
	s.InstallLinkerd(stage.Linkerd)
	s.installOperator("linkerd", "widgets", "")
	s.Apply(boundClaim("linkerd/erased", "Delete"), boundClaim("linkerd/retained", "Retain"),
		widget("default/mine", ""), widget("linkerd/local", ""))

	s.meshctl(refused, "uninstall linkerd --purge --yes").expect(model.Blocker, model.VolumeData, "linkerd/erased").
		expect(model.Info, model.VolumeData, "linkerd/retained").
		expect(model.Blocker, model.CustomResources, "widgets.example.com", "1 Widget: default/mine")
	s.meshctl(done, "uninstall linkerd --purge --allow volume-data --allow custom-resources --plan").
		expect(model.Warning, model.VolumeData, "linkerd/erased")

	s.meshctl(done, "uninstall linkerd --purge --crds keep --allow volume-data --yes")
	s.expectPresent("widget -n default mine")
	s.expectGone("namespace linkerd")
}

func TestKeepPolicyIsHonouredLiveAndInTheManifest(t *testing.T) {
	s := newScene(t)
	const keep = "annotations: {helm.sh/resource-policy: keep}"
	s.installOperator("ops", "widgets",
		configMap("ops/by-manifest", keep)+"---\n"+configMap("ops/by-hand", "")+"---\n"+configMap("ops/plain", ""))
	s.Kubectl("annotate -n ops configmap by-manifest helm.sh/resource-policy-")
	s.Kubectl("annotate -n ops configmap by-hand helm.sh/resource-policy=keep")
	// On the target's own CRD the policy yields to --crds.
	s.Kubectl("annotate crd widgets.example.com helm.sh/resource-policy=keep")

	if res := s.meshctl(done, "uninstall --release ops/widgets --purge --yes"); len(res.Kept) != 3 {
		t.Fatalf("kept: %+v", res.Kept)
	}
	s.expectLeft("+ configmaps ops/by-manifest", "+ configmaps ops/by-hand", "+ namespaces /ops",
		"+ serviceaccounts ops/default", "+ configmaps ops/kube-root-ca.crt")
}

func TestWhatArrivesDuringTheRunIsNotLost(t *testing.T) {
	s := newScene(t)
	s.InstallLinkerd(stage.Linkerd)

	direct := s.justBefore(http.MethodDelete, "/serviceaccounts/", func() {
		s.Apply(serviceProfile("default/late.default.svc.cluster.local"))
	})
	s.meshctl(failed, "uninstall -n linkerd --yes").expect(model.Error, model.CustomResources, "default/late")
	direct()
	s.expectPresent("serviceprofile -n default late.default.svc.cluster.local")

	direct = s.justBefore(http.MethodDelete, "/secrets/sh.helm", func() {
		s.Apply(secret("linkerd/late", s.ownedBy("v1", "Node", "node node")))
	})
	s.meshctl(failed, "uninstall -n linkerd --crds delete --yes").
		expect(model.Error, model.ForeignResource, "Secret linkerd/late")
	direct()
	s.expectField("namespace linkerd", ".status.phase", "Active")

	// No release record is left; the run record says that the namespace was the mesh's.
	s.meshctl(refused, "uninstall -n linkerd --yes").expect(model.Blocker, model.ForeignResource, "Secret linkerd/late")
	expectContains(t, s.meshctl(done, "uninstall -n linkerd --foreign delete --yes").backup(),
		"linkerd-identity-issuer", `"late"`, "late.default.svc")
	s.expectLeft()
}

func TestUnmarkedEndpointsOfADeletedServiceAreNotForeign(t *testing.T) {
	s := newScene(t)
	s.InstallLinkerd(stage.Linkerd)
	leave := func(name string) {
		// The controller removes one that it finds when it hears of the Service's deletion, which may be a moment
		// later.
		s.Eventually(name+" lingers", func() bool {
			s.Apply(object("v1", "Endpoints", "linkerd/"+name, "", ""))
			return s.exists("endpoints -n linkerd " + name)
		})
	}
	s.Kubectl("delete service -n linkerd linkerd-sp-validator")
	leave("linkerd-sp-validator")
	s.justBefore(http.MethodDelete, "/secrets/sh.helm", func() { leave("linkerd-proxy-injector") })

	s.meshctl(done, "uninstall --yes").expectCount(model.ForeignResource, 0)
	s.expectLeft()
}

// A proxy in front of the API server can refuse in any way, and need not say why.
func TestNoRefusalReadsAsAnEmptyList(t *testing.T) {
	s := newScene(t)
	s.installOperator("ops", "widgets", "")
	for _, refusal := range []struct {
		code int
		body string
	}{
		{http.StatusForbidden, ""}, {
			http.StatusForbidden, `{"kind": "Status", "apiVersion": "v1", "status": "Failure", "code": 403}`,
		}, {http.StatusNotFound, ""},
	} {
		direct := s.through(func(w http.ResponseWriter, request *http.Request, next http.Handler) {
			if plural := path.Base(request.URL.Path); plural != "widgets" && plural != "limitranges" {
				next.ServeHTTP(w, request)
				return
			}
			if refusal.body != "" {
				w.Header().Set("Content-Type", "application/json")
			}
			w.WriteHeader(refusal.code)
			_, _ = io.WriteString(w, refusal.body)
		})
		s.meshctl(refused, "uninstall --release ops/widgets --purge --yes").
			expect(model.Blocker, model.IncompleteScan, "widgets", "neither counted nor backed up").
			expect(model.Blocker, model.IncompleteScan, "limitranges", "Namespace ops may hold some")
		direct()
	}
}

func TestStray404IsNoAbsence(t *testing.T) {
	s := newScene(t)
	s.installOperator("ops", "widgets",
		validators("alive", hook("alive", "ops/widget-operator", "CREATE", "limitranges", "")))
	s.mark()
	const uninstall = "uninstall --release ops/widgets --yes"
	for path, line := range map[string]string{
		"/api": "cleanup --yes",
		"/api/v1/namespaces/ops/secrets/sh.helm.release.v1.widgets.v1": uninstall,
		"/apis/apps/v1/namespaces/ops/deployments/widget-operator":     uninstall,
		"/api/v1/namespaces/ops/serviceaccounts":                       uninstall,
	} {
		direct := s.through(func(w http.ResponseWriter, request *http.Request, next http.Handler) {
			if request.URL.Path == path {
				next = http.NotFoundHandler()
			}
			next.ServeHTTP(w, request)
		})
		expectContains(t, s.meshctl(failed, line).Error, "a proxy may be in the way")
		direct()
		s.expectLeft()
	}
}

func TestSweepThatCannotLookIsNoSuccess(t *testing.T) {
	s := newScene(t)
	s.InstallLinkerd(stage.Linkerd)
	var deleting atomic.Bool
	direct := s.refusing(func(request *http.Request) bool {
		deleting.CompareAndSwap(false, request.Method == http.MethodDelete)
		return deleting.Load() && request.URL.Path == "/api/v1/services"
	})
	expectContains(t, s.meshctl(failed, "uninstall --yes").Error, "Service can no longer be read")
	direct()

	s.meshctl(done, "uninstall --yes")
	s.expectLeft()
}

func TestAnotherDeadAPIBlocksOnlyTheNamespace(t *testing.T) {
	s := newScene(t)
	s.InstallLinkerd(stage.Linkerd)
	s.Apply(apiService("dead.example.com", "nowhere/nothing"))
	s.AwaitAPI("v1.dead.example.com", false)

	s.meshctl(refused, "uninstall linkerd --purge --yes").
		expect(model.Blocker, model.OrphanedAPIService, "v1.dead.example.com", "meshctl cleanup").
		expect(model.Blocker, model.IncompleteScan, "--keep-namespace")
	s.meshctl(done, "uninstall linkerd --keep-namespace --yes")
	s.expectLeft("+ apiservices /v1.dead.example.com",
		"+ namespaces /linkerd", "+ serviceaccounts linkerd/default", "+ configmaps linkerd/kube-root-ca.crt")
}

func TestOtherSoftwaresDeadWebhookBlocksBeforeAnyChange(t *testing.T) {
	s := newScene(t)
	s.InstallLinkerd(stage.Linkerd)
	s.Apply(validators("policy", hook("deletes", "gone/hook", "DELETE", "serviceaccounts", "")))
	s.meshctl(refused, "uninstall --purge --yes").
		expect(model.Blocker, model.OrphanedWebhook, "deletes.example.com",
			"would refuse to delete ServiceAccount linkerd/")
}

func TestOwnDeadAPIAndFailingWebhooksBlockNothing(t *testing.T) {
	s := newScene(t)
	s.linkerdWithViz()
	s.Kubectl("scale -n linkerd-viz deployment tap --replicas=0")
	s.AwaitAPI("v1alpha1.tap.linkerd.io", false)
	// Neither is in any manifest.
	// One has no port behind it and would refuse the lock; the other fails only when called.
	s.Apply(validators("uncertified", hook("tls", "linkerd/linkerd-sp-validator", "DELETE", "services", "")),
		strings.Replace(validators("portless",
			hook("port", "linkerd/linkerd-proxy-injector", `"*"`, "leases, secrets", "")),
			"name: linkerd-proxy-injector", "name: linkerd-proxy-injector, port: 1", 1))
	s.Eventually("the webhook refuses", func() bool {
		out, _ := s.Try(lease("default/trial"), "kubectl", "create", "--dry-run=server", "-f", "-")
		return strings.Contains(out, "failed calling webhook")
	})

	res := s.meshctl(done, "uninstall linkerd --yes").expectQuiet()
	res.expectOrder("delete validatingwebhookconfigurations /portless", "create leases")
	expectContains(t, res.backup(), "portless")
	s.expectLeft()
}

func TestWhatOnlyLooksLikeTheMeshsIsGuarded(t *testing.T) {
	s := sampleScene(t)
	wrapper := s.editedCharts(stage.Kuma, "kuma/charts/database/Chart.yaml",
		"{apiVersion: v2, name: database, version: 1.0.0}",
		"kuma/charts/database/templates/all.yaml", secret("kuma-system/database", ""))
	s.Install("kuma-system", "kuma", filepath.Join(wrapper, "kuma"))
	s.Apply(crd("Gadget", "example.com", "", "v1"), object("example.com/v1", "Gadget", "kuma-system/operator", "", ""))
	s.installOperator("kuma-system", "shop", object("example.com/v1", "Gadget", "default/rollout", "", ""), "--set",
		"widgetVersions=null")
	s.Apply(pod("default/storefront", s.ownedBy("example.com/v1", "Gadget", "gadget rollout"), ""))

	// A subchart is other software, and a release with pods elsewhere does not go whole.
	s.meshctl(refused, "uninstall kuma --plan").
		expect(model.Blocker, model.ForeignResource, "Secret kuma-system/database").
		expect(model.Blocker, model.ForeignResource, "kuma-system/shop", "also lives elsewhere")
	s.meshctl(done, "uninstall kuma --foreign keep --plan").expect(model.Warning, model.SkippedHook, "other software")

	s.Apply(configMap("default/precious",
		"annotations: {helm.sh/resource-policy: keep}, "+
			s.ownedBy("rbac.authorization.k8s.io/v1", "ClusterRole", "clusterrole kuma-control-plane")),
		object("apps/v1", "Deployment", "kuma-system/kuma-control-plane",
			s.ownedBy("example.com/v1", "Gadget", "gadget -n kuma-system operator"), ""))
	s.meshctl(refused, "uninstall kuma --foreign keep --yes").
		expect(model.Blocker, model.ManagedInstall, "Gadget kuma-system/operator")
	s.meshctl(done, "uninstall kuma --purge --yes")
	s.expectPresent("gadget rollout", "pod storefront", "configmap precious", "clusterrole kuma-control-plane")
}
