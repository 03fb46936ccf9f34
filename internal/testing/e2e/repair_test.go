package e2e

import (
	"net/http"
	"strings"
	"testing"

	"github.com/meshctl/meshctl/internal/testing/stage"
	"github.com/meshctl/meshctl/internal/testing/testcluster"
	"github.com/meshctl/meshctl/model"
)

// stick deletes a namespace, and waits until its controller has met the trouble.
func (s *scene) stick(name, condition string) {
	s.Kubectl("delete --wait=false namespace " + name)
	s.AwaitCondition(name, condition)
}

func (res *result) expectNoFinalize() {
	res.t.Helper()
	for _, request := range res.requests {
		if request.Resource == "namespaces/finalize" {
			res.t.Fatal("the namespace was finalized by force")
		}
	}
}

const (
	finalizersRemain = "NamespaceFinalizersRemaining"
	contentFails     = "NamespaceDeletionContentFailure"
	discoveryFails   = "NamespaceDeletionDiscoveryFailure"
)

// linkerd/linkerd2#4261, and #5606: one orphaned APIService holds every terminating namespace.
func TestOrphanedAPIServiceIsRemovedOnceForAll(t *testing.T) {
	s := newScene(t)
	s.Apply(namespace("innocent", ""), namespace("live", ""), configMap("live/held", held))
	s.StickAdapterNamespace("linkerd")
	s.stick("innocent", discoveryFails)
	s.mark()

	s.meshctl(done, "repair-namespace live absent --yes --remove-finalizer example.com/cleanup").
		expect(model.Warning, model.OrphanedAPIService, "If namespace live were deleted").expectNothingToDo()
	s.meshctl(done, "repair-namespace linkerd --plan").
		expect(model.Warning, model.OrphanedAPIService, stage.AdapterAPI, "release linkerd/adapter")
	expectContains(t, s.meshctl(done, "repair-namespace linkred").Notes[0], "does not exist", "Did you mean linkerd?")
	s.meshctl(refused, "repair-namespace linkerd")

	res := s.meshctl(done, "repair-namespace --all --yes")
	res.expectNoFinalize()
	res.expectOrder("delete apiservices", "patch namespaces")
	expectContains(t, res.backup(), stage.AdapterAPI)
	s.expectLeft("- apiservices /"+stage.AdapterAPI, "- namespaces /linkerd", "- namespaces /innocent")
	s.meshctl(done, "repair-namespace linkerd --yes").expectNothingToDo()
}

// linkerd/linkerd2#8707: a healthy API behind a firewall is no orphan.
func TestUnavailableAPIServiceIsNeverDeleted(t *testing.T) {
	s := newScene(t)
	s.Apply(namespace("doomed", ""), deployment("default/walled",
		testcluster.FaultAnnotation+": "+testcluster.Refusing+","), service("default/walled", ""))
	s.Settle()
	s.Apply(deployment("default/sick", testcluster.FaultAnnotation+": "+testcluster.NeverReady+","),
		service("default/sick", ""),
		apiService("walled.example.com", "default/walled"), apiService("sick.example.com", "default/sick"))
	s.AwaitAPI("v1.walled.example.com", false)
	s.stick("doomed", discoveryFails)

	s.meshctl(refused, "repair-namespace doomed --yes").expectCount(model.OrphanedAPIService, 0).
		expect(model.Blocker, model.UnavailableAPIService, "v1.walled", "cannot reach them on port 9443").
		expect(model.Blocker, model.UnavailableAPIService, "v1.sick", "not ready", "ImagePullBackOff")
	s.meshctl(done, "cleanup --yes").expect(model.Warning, model.UnavailableAPIService, "v1.walled").expectNothingToDo()
}

func TestAPIServiceWhoseServiceIsAboutToGoIsAwaited(t *testing.T) {
	s := newScene(t)
	const lingering = "finalizers: [kubernetes.io/test]"
	s.Apply(namespace("doomed", ""), service("doomed/api", lingering), apiService("ending.example.com", "doomed/api"))
	s.AwaitAPI("v1.ending.example.com", false)
	s.Kubectl("delete --wait=false namespace doomed")
	s.start("repair-namespace doomed --plan -o json").finish(done, refused).
		expect(model.Warning, model.UnavailableAPIService, "about to go").expectCount(model.OrphanedAPIService, 0)

	s.Kubectl("patch service -n doomed api --type merge -p", `{"metadata": {"finalizers": null}}`)
	s.meshctl(done, "repair-namespace doomed --yes")
	s.expectLeft()
}

func TestCauseThatAppearsAfterTheFirstRepairIsRepairedToo(t *testing.T) {
	s := newScene(t)
	s.Apply(namespace("doomed", ""), apiService("first.example.com", "gone/api"))
	s.stick("doomed", discoveryFails)
	s.justBefore(http.MethodDelete, "/apiservices/v1.first", func() {
		s.Apply(apiService("second.example.com", "gone/api"))
		s.AwaitAPI("v1.second.example.com", false)
	})
	res := s.meshctl(done, "repair-namespace doomed --yes").expectCount(model.OrphanedAPIService, 2)
	expectContains(t, res.backup(), "v1.first.example.com", "v1.second.example.com")
	s.expectLeft()
}

// VictoriaMetrics/helm-charts#2726: the operator's dead webhook refuses the removal of its finalizer.
func TestFinalizerBehindADeadWebhook(t *testing.T) {
	s := newScene(t)
	const two = "finalizers: [example.com/cleanup, example.org/other]"
	s.Apply(crd("Widget", "example.com", "", "v1"), namespace("doomed", ""), widget("doomed/mine", held),
		configMap("doomed/settings", two), widget("default/bystander", held))
	s.Apply(validators("operator", hook("updates", "doomed/gone", "UPDATE", "widgets", ""),
		hook("unrelated", "doomed/gone", "CREATE", "limitranges", ""),
		hook("deselected", "doomed/gone", "UPDATE", "widgets",
			"namespaceSelector: {matchLabels: {other: namespace}},")),
		validators("sole", hook("deletes", "doomed/gone", "DELETE", "configmaps", "")))
	s.stick("doomed", contentFails)
	s.Eventually("every cause shows at once", func() bool {
		return strings.Count(s.start("repair-namespace doomed --plan").finish(done, refused).stdout,
			"--remove-finalizer") == 2
	})

	s.meshctl(refused, "repair-namespace doomed --yes").expectCount(model.OrphanedWebhook, 2).
		expect(model.Blocker, model.StuckFinalizer, "example.com/cleanup", "Widget doomed/mine",
			"ConfigMap doomed/settings", "No running controller")
	s.meshctl(refused, "repair-namespace doomed --yes --remove-finalizer example.com/cleanup").
		expect(model.Blocker, model.StuckFinalizer, "example.org/other")

	res := s.meshctl(done, "repair-namespace doomed --yes --remove-finalizer example.com/cleanup --remove-finalizer "+
		"example.org/other")
	res.expectNoFinalize()
	s.expectGone("namespace doomed", "validatingwebhookconfiguration sole")
	s.expectField("validatingwebhookconfiguration operator",
		".webhooks[*].name", "unrelated.example.com deselected.example.com")
	s.expectField("widget bystander", ".metadata.finalizers[0]", "example.com/cleanup")
}

// kubernetes-csi/external-provisioner#1507: the controller runs, and never lets go.
func TestAControllerThatNeverLetsGoIsNoDeadEnd(t *testing.T) {
	s := newScene(t)
	s.Apply(deployment("default/volumes-controller", ""), namespace("doomed", ""),
		configMap("doomed/held", "finalizers: [volumes.example.com/cloning]"))
	s.Settle()
	s.Kubectl("delete --wait=false namespace doomed")
	s.Eventually("the object is being deleted", func() bool { return s.field("configmap -n doomed held", ".metadata.deletionTimestamp") != "" })
	s.meshctl(failed, "repair-namespace doomed --yes --timeout 1s").
		expect(model.Error, model.StuckFinalizer, "which is running", "may leak", "--remove-finalizer volumes.example.com/cloning")
	s.meshctl(done, "repair-namespace doomed --yes --remove-finalizer volumes.example.com/cloning")
	s.expectGone("namespace doomed")
}

// openservicemesh/osm#4466: a CRD still names a conversion Service that is gone.
func TestDeadConversionIsOffOnlyForTheDeletion(t *testing.T) {
	s := newScene(t)
	old := func(path, metadata string) string {
		return object("example.com/v1alpha1", "Widget", path, metadata, "")
	}
	s.Apply(crd("Widget", "example.com", "", "v1alpha1"), namespace("doomed", ""), old("doomed/mine", ""),
		old("default/bystander", ""))
	s.Apply(crd("Widget", "example.com", "", "v1", "v1alpha1"))
	s.Eventually("another object is stored in the new version", func() bool {
		_, err := s.Try(widget("default/newer", ""), "kubectl", "create", "-f", "-")
		return err == nil
	})
	version := s.field("widget bystander", ".metadata.resourceVersion")
	s.Apply(crd("Widget", "example.com", conversionThrough("gone/converter"), "v1", "v1alpha1"))
	s.stick("doomed", contentFails)

	s.meshctl(refused, "repair-namespace doomed --yes").
		expect(model.Blocker, model.DeadConversionWebhook, "widgets.example.com", "every namespace", "Restore")
	res := s.meshctl(done, "repair-namespace doomed --yes --allow dead-conversion-webhook").
		expectCount(model.DeadConversionWebhook, 1)
	expectContains(t, res.backup(), `"mine"`, `"bystander"`, `"newer"`)
	s.expectGone("namespace doomed", "configmaps -l meshctl.io/bookkeeping")
	s.expectField("crd widgets.example.com", ".spec.conversion.webhook.clientConfig.service.name", "converter")
	s.Kubectl("patch crd widgets.example.com --type=merge -p", `{"spec":{"conversion":null}}`)
	s.Eventually("the bystander is readable and unwritten", func() bool {
		out, _ := s.Try("", "kubectl", "get", "widget", "bystander", "-o=jsonpath={.metadata.resourceVersion}")
		return out == version
	})
}

func TestConversionIsPutBackAfterAKillAndAFailure(t *testing.T) {
	s := newScene(t)
	s.Apply(crd("Widget", "example.com", "", "v1alpha1"), namespace("doomed", ""),
		object("example.com/v1alpha1", "Widget", "doomed/mine", held, ""),
		object("example.com/v1alpha1", "Widget", "default/bystander", "", ""))
	// It seems to be the finalizer's controller and never lets go, so the repair goes on waiting.
	s.Apply(deployment("default/example-controller", ""))
	s.Settle()
	s.Apply(crd("Widget", "example.com", conversionThrough("gone/converter"), "v1alpha1", "v1"))
	s.stick("doomed", contentFails)
	const repair, strategy = "repair-namespace doomed --yes --allow dead-conversion-webhook", ".spec.conversion.strategy"

	s.meshctl(failed, repair+" --timeout 10ms")
	s.expectField("crd widgets.example.com", strategy, "Webhook")

	run := s.start(repair)
	s.Eventually("conversion is off", func() bool { return s.field("crd widgets.example.com", strategy) == "None" })
	s.Must(run.Process.Kill())
	run.finish(-1)
	s.Kubectl("label widgets.v1alpha1.example.com bystander written=meanwhile")
	s.meshctl(done, repair+" --remove-finalizer example.com/cleanup").
		expect(model.Warning, model.DeadConversionWebhook, "default/bystander changed")
	s.expectField("crd widgets.example.com", strategy, "Webhook")
}

// kubernetes/kubernetes#104618, #49798 and istio/istio.io#16748: three causes that look alike, and one behind the
// others.
func TestPodsAndCloudFinalizersAreToldApart(t *testing.T) {
	s := newScene(t)
	undead := "annotations: {" + testcluster.FaultAnnotation + ": " + testcluster.Undead + "}"
	s.Apply(object("v1", "Node", "broken", "", ""), namespace("doomed", ""), boundClaim("doomed/data", "Retain"),
		pod("doomed/orphan", "", "nodeName: broken, volumes: [{name: data, persistentVolumeClaim: "+
			"{claimName: data}}],"),
		pod("doomed/sandboxed", undead, ""), pod("doomed/slow", undead, "terminationGracePeriodSeconds: 600,"),
		pod("default/bystander", "", "nodeName: broken,"),
		service("doomed/balanced", "finalizers: [service.k8s.aws/resources]"),
		warning("doomed/sandboxed", "FailedKillPod", `plugin type="istio-cni" failed (delete)`, 3))
	s.Eventually("the pods run", func() bool { return s.field("pod -n doomed slow", ".status.phase") == "Running" })
	s.Kubectl("delete --wait=false -n doomed pod/sandboxed service/balanced pvc/data")
	s.meshctl(done, "repair-namespace doomed --yes").
		expect(model.Warning, model.StuckPod, "doomed/sandboxed", "istio-cni").expectNothingToDo()
	s.Kubectl("delete --wait=false namespace doomed")
	s.Eventually("the pods are being deleted", func() bool { return len(s.pods("doomed", "")) == 0 })

	s.meshctl(refused, "repair-namespace doomed --yes").
		expect(model.Blocker, model.StuckPod, "doomed/orphan", "node broken", "--force-pods").
		expect(model.Info, model.StuckPod, "doomed/slow", "grace period").
		expect(model.Blocker, model.StuckFinalizer, "doomed/balanced", "billed").
		expect(model.Info, model.StuckFinalizer, "pvc-protection", "Pod doomed/orphan")

	s.Kubectl("annotate pod -n doomed sandboxed slow " + testcluster.FaultAnnotation + "-")
	s.Eventually("the live node's pods have ended", func() bool {
		return s.Kubectl("get pods -n doomed -o name") == "pod/orphan\n"
	})
	s.meshctl(done, "repair-namespace doomed --yes --force-pods --remove-finalizer service.k8s.aws/resources").
		expectNoFinalize()
	s.expectGone("namespace doomed")
	s.expectPresent("pod bystander")
}

func TestSlowNamespaceIsAwaitedAndLateCausesAreFound(t *testing.T) {
	s := newScene(t)
	s.Apply(namespace("slow", ""), object("v1", "Namespace", "doomed", "", "spec: {finalizers: [example.com/spec]}"),
		configMap("doomed/settings", held))
	s.Kubectl("delete --wait=false namespace slow")
	s.meshctl(done, "repair-namespace slow --yes").expectQuiet()
	s.expectGone("namespace slow")

	s.Kubectl("delete --wait=false namespace doomed")
	expectContains(t, s.meshctl(refused, "repair-namespace doomed --yes").
		expect(model.Blocker, model.StuckFinalizer, "example.com/spec").stdout, "ConfigMap doomed/settings")
	s.meshctl(done, "repair-namespace doomed --yes --remove-finalizer example.com/spec --remove-finalizer "+
		"example.com/cleanup")
	s.expectLeft()
}

// istio/istio#25947: forcing a namespace strands what it holds.
func TestForcedNamespaceStrandsObjectsWhichAreThenCleaned(t *testing.T) {
	s := newScene(t)
	s.Apply(namespace("doomed", ""), configMap("doomed/settings", held))
	s.stick("doomed", finalizersRemain)
	s.Eventually("the finalizer counts as stuck", func() bool {
		return s.start("repair-namespace doomed --plan -o json").finish(done, refused).Findings.Has(model.Blocker)
	})
	expectLacks(t, s.text(refused, "repair-namespace doomed"), "--force-finalize")

	// A namespace that is only slow is never forced along with it.
	s.Apply(namespace("slow", ""), configMap("slow/content", ""))
	s.Kubectl("delete --wait=false namespace slow")
	s.meshctl(done, "repair-namespace --all --force-finalize --yes").
		expect(model.Warning, model.StrandedObject, "doomed/settings", "will be stranded")
	s.expectLeft("+ configmaps doomed/settings")

	direct := s.refusing(func(request *http.Request) bool {
		return strings.HasSuffix(request.URL.Path, "/persistentvolumeclaims")
	})
	s.meshctl(refused, "repair-namespace doomed --yes --remove-finalizer example.com/cleanup").
		expect(model.Blocker, model.IncompleteScan, "persistentvolumeclaims")
	direct()
	s.meshctl(refused, "cleanup --yes").expect(model.Warning, model.StrandedObject, "doomed/settings").
		expect(model.Blocker, model.StuckFinalizer)
	s.meshctl(done, "repair-namespace doomed --yes --remove-finalizer example.com/cleanup")
	s.expectLeft()
}

func TestForceReachesOnlyTheNamespacesThatAWebhookHolds(t *testing.T) {
	s := newScene(t)
	s.Apply(namespace("held", ""), configMap("held/content", ""), namespace("slow", ""), configMap("slow/content", ""),
		service("default/podless", ""),
		validators("down", hook("down", "default/podless", "DELETE", "configmaps",
			"namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: held}},")))
	s.StopControllers()
	s.Kubectl("delete --wait=false namespace held slow")

	res := s.meshctl(done, "repair-namespace --all --force-finalize --plan").
		expect(model.Warning, model.StrandedObject, "held/content")
	expectContains(t, strings.Join(res.Notes, " "), "not used on namespace slow")
	expectLacks(t, res.String(), "slow/content")
}

func TestUninstallFinishesAMeshWhoseNamespaceHangs(t *testing.T) {
	s := newScene(t)
	s.InstallLinkerd(stage.Linkerd)
	s.StickAdapterNamespace("linkerd")

	s.meshctl(refused, "uninstall linkerd --yes").expect(model.Blocker, model.ForeignResource, stage.AdapterAPI)
	s.meshctl(done, "uninstall linkerd --foreign delete --yes").expectNoFinalize()
	s.expectGone("namespace linkerd", "apiservice "+stage.AdapterAPI, "crd serviceprofiles.linkerd.io",
		"clusterrole linkerd-linkerd-identity")
}
