package e2e

import (
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/meshctl/meshctl/internal/testing/stage"
	"github.com/meshctl/meshctl/internal/testing/testcluster"
	"github.com/meshctl/meshctl/model"
)

// kyverno/kyverno#9551: webhooks outlive their add-on.
func TestCleanupTakesOrphansAndNothingElse(t *testing.T) {
	s := newScene(t)
	s.linkerdWithViz()
	byURL := strings.Replace(validators("by-url", hook("url", "a/b", "CREATE", "limitranges", "")),
		"service: "+backend("a/b"), "url: 'https://127.0.0.1:1/'", 1)
	s.Apply(crd("Gadget", "example.com", "", "v1"), byURL)
	s.meshctl(done, "cleanup --yes").expectQuiet().expectNothingToDo()

	// An install that is held on a hook has registered its webhook, and has yet to create the Service.
	installing := s.file("extra.yaml", validators("installing",
		hook("early", "default/coming", "CREATE", "limitranges", ""))+"---\n"+
		strings.Replace(job("default/slow", testcluster.FaultAnnotation+": "+testcluster.Endless), `"slow", `,
			`"slow", annotations: {helm.sh/hook: post-install}`, 1))
	s.killHelmAt("job slow", "install", "early", filepath.Join(samples, "widget-operator"), "--set-file",
		"extra="+installing)
	s.Settle()
	s.mark()
	s.Apply(apiService("dead.example.com", "gone/api"),
		validators("dead", hook("open", "gone/hook", "CREATE", "pods", "failurePolicy: Ignore,")),
		validators("returning", hook("back", "default/back", "CREATE", "limitranges", "")))

	direct := s.justBefore(http.MethodPost, "/leases", func() { s.Apply(service("default/back", "")) })
	expectContains(t, s.meshctl(failed, "cleanup --yes").Error, "Service default/back has come back")
	direct()
	s.Kubectl("delete service back")
	res := s.meshctl(done, "cleanup --yes").expect(model.Warning, model.OrphanedAPIService, "v1.dead.example.com")
	expectContains(t, res.backup(), "open.example.com", "v1.dead.example.com")
	s.expectLeft()
}

// canonical/microk8s#2010: stripping a CRD's own finalizer brings its instances back on reinstall.
func TestStuckCRDIsFreedThroughItsInstances(t *testing.T) {
	s := newScene(t)
	s.Apply(crd("Widget", "example.com", "", "v1"), widget("default/mine", held))
	s.Kubectl("delete --wait=false crd widgets.example.com")
	s.Eventually("the instance counts as stuck", func() bool {
		return s.start("cleanup --plan -o json").finish(done, refused).Findings.Has(model.Blocker)
	})

	s.meshctl(refused, "cleanup --yes --remove-finalizer customresourcecleanup.apiextensions.k8s.io").
		expect(model.Blocker, model.StuckFinalizer, "Widget default/mine")
	s.meshctl(done, "cleanup --yes --remove-finalizer example.com/cleanup")
	s.expectGone("crd widgets.example.com")
	s.Apply(crd("Widget", "example.com", "", "v1"), widget("default/trial", ""))
	s.expectGone("widget mine")
}

func TestCleanupAfterHelmsOwnUninstall(t *testing.T) {
	s := newScene(t)
	s.Apply(namespace("istio-system", ""))
	s.mark()
	s.installIstio(stage.Istio)
	s.actAsIstiod()
	s.Apply(object("networking.istio.io/v1", "VirtualService", "default/routes", "", "spec: {hosts: [web]}"),
		pod("default/meshed", "labels: {sidecar.istio.io/inject: 'true'}", ""))
	s.Helm("uninstall -n istio-system istiod istio-base")
	s.Eventually("istiod has stopped", func() bool { return !s.exists("pods -n istio-system") })

	s.meshctl(done, "cleanup --crds delete --yes").expectNothingToDo()
	s.Kubectl("delete pod meshed")
	s.meshctl(refused, "cleanup --yes").
		expect(model.Blocker, model.OrphanedCRD, "virtualservices.networking.istio.io", "default/routes")
	s.meshctl(done, "cleanup --crds keep --yes")
	s.expectLeft("+ customresourcedefinitions", "+ apiservices", "+ virtualservices default/routes")
	s.meshctl(done, "cleanup --crds delete --yes")
	s.expectLeft()
}
