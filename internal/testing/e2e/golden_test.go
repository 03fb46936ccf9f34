package e2e

import (
	"encoding/json"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/meshctl/meshctl/internal/testing/recorded"
	"github.com/meshctl/meshctl/internal/testing/stage"
)

// varying matches what differs from one cluster to the next: UIDs, the names of pods, and dates.
var varying = regexp.MustCompile(`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|-[0-9a-z]{8,10}-[0-9a-z]{5}\b|20\d\d-\d\d-\d\d(T[\d:]+Z)?`)

// expectGoldenPlan compares what a command would do with its golden files.
func (s *scene) expectGoldenPlan(name string, want int, line string) {
	s.t.Helper()
	line += " --plan"
	report := s.meshctl(want, line).Report
	steady := func(text string) string {
		text = strings.NewReplacer(s.Charts, "CHARTS", " on "+report.Cluster, " on test").Replace(text)
		return varying.ReplaceAllString(text, "…")
	}
	recorded.ExpectGolden(s.t, name+".txt", steady(s.text(want, line)))
	recorded.ExpectGolden(s.t, name+".md", steady(s.text(want, line+" -o markdown")))
	stored := report
	stored.Cluster = ""
	document, err := json.Marshal(stored)
	s.Must(err)
	recorded.ExpectGolden(s.t, name+".plan", steady(recorded.Lines(s.t, document)))
}

// These plans need Helm's engine and the probes, which a recorded snapshot cannot stand in for.
func TestGoldenDeployments(t *testing.T) {
	t.Parallel()
	t.Run("linkerd", func(t *testing.T) {
		s := sampleScene(t)
		s.GatewayAPI()
		s.expectGoldenPlan("empty-install-linkerd", done, "install linkerd --with viz,cni"+s.from(stage.Linkerd))
		s.expectGoldenPlan("empty-install-istio", done, "install istio --with ztunnel,gateway"+s.from(stage.Istio))
		s.expectGoldenPlan("empty-install-kuma", done, "install kuma"+s.from(stage.Kuma))
		s.Apply(namespace("shop", "annotations: {"+injectLinkerd+"}"), deployment("shop/early", ""))
		s.Settle()
		time.Sleep(wholeSecond)
		s.InstallLinkerd(stage.LinkerdOld)
		s.InstallViz(stage.LinkerdOld)
		s.Apply(deployment("shop/web", ""), pod("shop/bare", "", ""))
		s.Settle()
		s.expectGoldenPlan("linkerd-restart", done, "restart")
		s.expectGoldenPlan("linkerd-upgrade", done, "upgrade --restart"+s.from(stage.Linkerd))
		s.expectGoldenPlan("linkerd-settings", done, "upgrade --set controllerReplicas=2"+s.from(stage.LinkerdOld))
		s.expectGoldenPlan("linkerd-rotate", done, "rotate anchor")
		s.expectGoldenPlan("linkerd-downgrade", refused, "upgrade"+s.from(stage.LinkerdStable))
	})
	t.Run("istio", func(t *testing.T) {
		s := sampleScene(t)
		s.installIstio(stage.IstioOld)
		s.expectGoldenPlan("istio-upgrade", done, "upgrade"+s.from(stage.Istio))
		s.expectGoldenPlan("istio-by-canary", done, "upgrade --canary"+s.from(stage.Istio))
		s.expectGoldenPlan("istio-canary", done, "upgrade --revision canary"+s.from(stage.Istio))
	})
}
