package e2e

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/meshctl/meshctl/internal/testing/stage"
	"github.com/meshctl/meshctl/model"
)

func TestAVersionBumpFitsOneScreen(t *testing.T) {
	s := newScene(t)
	s.GatewayAPI()
	s.Install("linkerd", "linkerd-crds", s.Chart(stage.LinkerdOld, "linkerd-crds"))
	s.Install("linkerd", "linkerd-control-plane", s.Chart(stage.LinkerdOld, "linkerd-control-plane"), s.Identity(time.Now().AddDate(1, 0, 0))...)
	s.Install("linkerd-viz", "linkerd-viz", s.Chart(stage.LinkerdOld, "linkerd-viz"))
	s.Settle()
	bump := "upgrade linkerd --version edge-26.8.3" + s.from(stage.Linkerd)
	for _, format := range []string{"text", "markdown"} {
		shown := s.text(done, bump+" --plan -o "+format)
		expectContains(t, shown, "Restart ", "linkerd/linkerd-destination", "Replace the certificate in Secret linkerd/", "RSA 2048")
		if t.Log(shown); strings.Count(shown, "\n") > 100 {
			t.Fatal("the plan has more than 100 lines")
		}
	}
	expectContains(t, s.text(done, bump+" --plan --set controllerReplicas=2"), `spec.replicas: "1" → "2"`)
	s.meshctl(done, bump+" --yes")
	expectContains(t, s.text(done, "status"), "The anchor in ", "The issuer in Secret linkerd/linkerd-identity-issuer ends on 20")
	t.Log(s.text(done, "check"))
}

func TestRunsAreRecordedAndGoWithTheMesh(t *testing.T) {
	s := newScene(t)
	s.threeTeams()
	s.istioKinds()
	s.Apply(envoyFilter("shop/a", `^1\.29.*`), envoyFilter("bank/b", `^1\.29.*`))
	canary := "upgrade istio --canary" + s.from(stage.Istio)
	s.meshctl(badUsage, canary+" --allow breaking-change=a")
	s.meshctl(badUsage, canary+" --allow wrong-cluster=Namespace/shop")
	s.meshctl(badUsage, canary+" --reason "+strings.Repeat("x", 501))
	canary += " --allow breaking-change=EnvoyFilter/shop/a"
	s.meshctl(refused, canary+" --yes").expect(model.Warning, model.BreakingChange, "shop/a").expect(model.Blocker, model.BreakingChange, "bank/b")
	canary += " --allow breaking-change=envoyfilter/bank/b"
	only := s.text(done, canary+" --plan --only shop")
	t.Log(only)
	expectContains(t, only, "Restart 1 workload (", "relabel only shop", "retire: not in this run")
	s.meshctl(done, canary+" --yes --only shop --reason ticket-7")
	expectContains(t, s.text(done, "status"), "Revision 1-30-3 has pods in shop.", "Revision default has pods in bank, staging.")
	finished := s.meshctl(done, canary+" --yes")

	runs := s.meshctl(done, "history").Runs
	if len(runs) != 2 || runs[0].User == "" || runs[1].Backup != finished.Backup {
		t.Fatalf("%+v", runs)
	}
	expectEqual(t, fmt.Sprint([]string{runs[0].Outcome, runs[0].Reason, runs[1].Outcome, runs[1].Command}), "[paused ticket-7 succeeded upgrade]")
	expectContains(t, s.text(done, "history"), "ticket-7", runs[0].User, filepath.Base(finished.Backup))
	expectContains(t, s.Kubectl("get events -n default"), "RunPaused", "ticket-7", "RunSucceeded")
	backups := s.meshctl(done, "backups").Backups
	if len(backups) != 1 || backups[0].Path != finished.Backup || backups[0].Mesh != "istio" || backups[0].Cluster != finished.Cluster {
		t.Fatalf("%+v", backups)
	}

	s.Apply(object("security.istio.io/v1", "PeerAuthentication", "shop/default", "", "spec: {mtls: {mode: STRICT}}"))
	expectContains(t, s.text(refused, "uninstall --plan"), "strict-policy")
	s.meshctl(done, "uninstall --yes --purge --allow strict-policy")
	s.expectGone("configmap -n default meshctl-history-istio")
}
