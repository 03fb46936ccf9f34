package e2e

import (
	"net/http"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/meshctl/meshctl/internal/testing/stage"
	"github.com/meshctl/meshctl/internal/testing/testcluster"
	"github.com/meshctl/meshctl/model"
)

// Later charts are rendered while earlier releases are still being written, which must make no difference to them.
func TestChartSeesWhatEarlierReleasesBrought(t *testing.T) {
	t.Parallel()
	const file = "linkerd-control-plane/templates/more.yaml"
	const lookup = `{{ lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" "serviceprofiles.linkerd.io" | empty | not }}`
	for name, c := range map[string]struct{ template, values string }{
		"lookup":         {template: lookup},
		"capabilities":   {template: `{{ .Capabilities.APIVersions.Has "linkerd.io/v1alpha2" }}`},
		"through values": {template: `{{ tpl .Values.question . }}`, values: "question: '" + lookup + "'"},
	} {
		t.Run(name, func(t *testing.T) {
			s := sampleScene(t)
			charts := s.editedCharts(stage.LinkerdStable, file,
				configMap("linkerd/answer", `labels: {seen: "`+c.template+`"}`))
			s.meshctl(done, "install linkerd --yes --charts "+charts+" -f "+s.file("values.yaml", c.values))
			s.expectField("configmap -n linkerd answer", ".metadata.labels.seen", "true")
			s.meshctl(done, "uninstall --yes")
		})
	}
}

func TestReleaseThatMovesOnWhileItWaitsItsTurnIsLeftAlone(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ name, meddling, left string }{
		{"upgraded", "rollback -n linkerd-viz linkerd-viz 1", ", linkerd-viz 2 deployed"},
		{"uninstalled", "uninstall -n linkerd-viz linkerd-viz", ""},
		{"uninstalled with history", "uninstall --keep-history -n linkerd-viz linkerd-viz", ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := sampleScene(t)
			s.GatewayAPI()
			s.InstallLinkerd(stage.LinkerdOld)
			s.InstallViz(stage.LinkerdOld)
			s.justBefore(http.MethodPatch, "/namespaces/linkerd/deployments/", func() { s.Helm(c.meddling) })

			expectContains(t, s.meshctl(failed, "upgrade --yes"+s.from(stage.Linkerd)).Error,
				"somebody else has changed the release")
			s.expectReleases("linkerd-control-plane 2 deployed, linkerd-crds 2 deployed" + c.left)
		})
	}
}

func TestOtherPeoplesRevisionsAreNeitherRolledBackNorRepaired(t *testing.T) {
	s := sampleScene(t)
	s.GatewayAPI()
	s.InstallLinkerd(stage.LinkerdOld)
	s.InstallViz(stage.LinkerdOld)
	const planeChanges = "/namespaces/linkerd/deployments/"
	direct := s.justBefore(http.MethodPatch, planeChanges, func() { s.Helm("rollback -n linkerd-viz linkerd-viz 1") })
	expectContains(t, s.meshctl(failed, "upgrade --yes --timeout 10s"+neverReady+s.from(stage.Linkerd)).Error,
		"rolled back")
	s.expectReleases("linkerd-control-plane 3 deployed, linkerd-crds 3 deployed, linkerd-viz 2 deployed")
	direct()

	s.justBefore(http.MethodPatch, planeChanges, func() {
		s.killHelmAt("secret -n linkerd-viz sh.helm.release.v1.linkerd-viz.v3",
			"upgrade", "--wait", "-n", "linkerd-viz", "linkerd-viz",
			s.Chart(stage.LinkerdOld, "linkerd-viz"), "--set",
			"podAnnotations."+testcluster.FaultAnnotation+"="+testcluster.Unschedulable)
	})
	upgrade := "upgrade --yes" + s.from(stage.Linkerd)
	expectContains(t, s.meshctl(failed, upgrade).Error, "somebody else")
	s.meshctl(refused, upgrade).expect(model.Blocker, model.PendingRelease, "linkerd-viz", "may still be at work")
}

func TestResumedRollbackSparesWhatWasAdopted(t *testing.T) {
	s := sampleScene(t)
	s.InstallLinkerd(stage.LinkerdStable)
	s.Apply(configMap("linkerd/mine", ""))
	upgrade := "upgrade --yes --adopt" + neverReady + " --charts " +
		s.editedCharts(stage.LinkerdStable, "linkerd-control-plane/templates/more.yaml", configMap("linkerd/mine", ""))
	s.meshctl(failed, upgrade+" --no-rollback --timeout 2s")

	expectContains(t, s.meshctl(failed, upgrade+" --timeout 8s").Error, "rolled back")
	s.expectPresent("configmap -n linkerd mine")
}

func TestInstallWhoseRecordStaysPendingIsNotDone(t *testing.T) {
	s := newScene(t)
	direct := s.refusing(func(request *http.Request) bool {
		return request.Method == http.MethodPut &&
			strings.Contains(request.URL.Path, "sh.helm.release.v1.linkerd-control-plane")
	})
	install := "install linkerd --yes" + s.from(stage.LinkerdStable)
	expectContains(t, s.meshctl(failed, install).Error, "could not be marked as deployed")
	direct()

	s.meshctl(done, install)
	s.expectReleases("linkerd-control-plane 2 deployed, linkerd-crds 1 deployed")
}

func TestInstallWhoseWebhookNeverAnswersIsNotDone(t *testing.T) {
	s := newScene(t)
	install := "install linkerd --yes --set podAnnotations." + testcluster.FaultAnnotation + "=" +
		testcluster.Refusing + s.from(stage.LinkerdStable)
	// The rollouts get all the time that they need, and only the probes a short one.
	s.killDuring(http.MethodPost, "/pods?dryRun", install)
	s.Settle()
	s.meshctl(failed, install+" --timeout 8s").expect(model.Error, model.WebhookUnreachable, "linkerd-proxy-injector")
}

func TestWhatWasDroppedAheadOfAnUpgradeThatNeverBeganComesBack(t *testing.T) {
	s := sampleScene(t)
	dropped := validators("dropped", hook("open",
		"linkerd/linkerd-sp-validator", "CREATE", "limitranges", "failurePolicy: Ignore,"))
	s.Install("linkerd", "linkerd-crds", s.Chart(stage.LinkerdStable, "linkerd-crds"))
	old := s.editedCharts(stage.LinkerdStable, "linkerd-control-plane/templates/more.yaml", dropped)
	s.Install("linkerd", "linkerd-control-plane", filepath.Join(old, "linkerd-control-plane"),
		s.Identity(stage.NextYear())...)
	var records atomic.Int64
	s.refusing(func(request *http.Request) bool {
		return request.Method == http.MethodPost && strings.HasSuffix(request.URL.Path, "/linkerd/secrets") &&
			records.Add(1) > 0
	})
	res := s.meshctl(failed, "upgrade --yes"+s.from(stage.LinkerdStable))
	res.expectOrder("delete validatingwebhookconfigurations /dropped",
		"create validatingwebhookconfigurations /dropped")
	s.expectReleases("linkerd-control-plane 1 deployed, linkerd-crds 1 deployed")
	if records.Load() != 1 {
		t.Fatalf("Helm's action was tried %d times", records.Load())
	}
}

func TestHistoryIsKeptToTenRevisions(t *testing.T) {
	s := sampleScene(t)
	s.InstallLinkerd(stage.LinkerdStable)
	for range 8 {
		s.Helm("rollback -n linkerd linkerd-control-plane 1")
	}
	for _, level := range []string{"debug", "warn"} {
		s.meshctl(done, "upgrade --yes --set controllerLogLevel="+level+s.from(stage.LinkerdStable))
		if records := strings.Fields(s.Kubectl("get secrets -n linkerd -o name -l name=linkerd-control-plane")); len(
			records) != 10 {
			t.Fatal(records)
		}
	}
}
