package e2e

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/meshctl/meshctl/internal/testing/stage"
	"github.com/meshctl/meshctl/model"
)

// istio/istio#32556: one plan must drive both the preview and the run.
func TestSavedPlanIsCarriedOutOrRefused(t *testing.T) {
	s := newScene(t)
	s.Kubectl("apply -f", filepath.Join(stage.Root(), "docs", "examples", "reader-rbac.yaml"))
	s.mark()
	s.InstallLinkerd(stage.Linkerd)
	s.Apply(configMap("linkerd/notes", ""))
	path := filepath.Join(t.TempDir(), "plan.json")
	save := "uninstall linkerd --plan --as someone --as-group meshctl-readers --out " + path

	s.meshctl(refused, save)
	s.Kubectl("delete configmap -n linkerd notes")
	s.meshctl(refused, "apply --yes "+path).expect(model.Blocker, model.StalePlan, "was blocked")

	s.Apply(configMap("linkerd/notes", ""))
	s.meshctl(done, save+" --purge")
	if info, err := os.Stat(path); err != nil || info.Mode().Perm() != 0o600 {
		t.Fatalf("the plan file: %v, %v", info, err)
	}
	s.meshctl(refused, "apply "+path)
	s.Apply(serviceProfile("default/new.default.svc.cluster.local"))
	s.Kubectl("delete configmap -n linkerd notes")
	s.Apply(configMap("linkerd/notes", ""))
	s.meshctl(refused, "apply --yes "+path).
		expect(model.Blocker, model.StalePlan, "default/new", "not in the reviewed plan").
		expect(model.Blocker, model.StalePlan, "linkerd/notes", "replaced")

	s.meshctl(done, save+" --purge")
	other, err := pool.take()
	s.Must(err)
	s.meshctl(refused, "apply --yes "+path+" --kubeconfig "+other.Kubeconfig).
		expect(model.Blocker, model.StalePlan, "another cluster")
	pool.give(other, true)

	// Churn changes nothing that was reviewed.
	s.Kubectl("rollout restart -n linkerd deployment linkerd-identity")
	s.Apply(lease("linkerd/policy-controller-write"))
	s.Settle()
	s.killAt(12, true, "apply --yes "+path)
	s.meshctl(done, "apply --yes "+path)
	s.expectLeft()
	s.meshctl(done, "apply --yes "+path).expectNothingToDo()
}

func TestSavedPlanStaysWithItsMesh(t *testing.T) {
	s := newScene(t)
	s.InstallLinkerd(stage.Linkerd)
	path := filepath.Join(t.TempDir(), "plan.json")
	s.meshctl(done, "uninstall --plan --out "+path)
	s.installKuma()

	expectContains(t, s.meshctl(done, "apply --yes "+path).Title, "Uninstall linkerd")
	s.meshctl(done, "apply --yes "+path).expectNothingToDo()
	s.expectReleases("kuma 1 deployed")
}

func TestSavedInstallNeedsNoChartsAndNoticesOtherUpgrades(t *testing.T) {
	s := sampleScene(t)
	charts, path := s.editedCharts(stage.Kuma), filepath.Join(t.TempDir(), "plan.json")
	s.meshctl(done, "install kuma --plan --set controllerReplicas=2 --charts "+charts+" --out "+path)
	s.Must(os.RemoveAll(charts))
	s.meshctl(done, "apply --yes "+path)
	s.expectField("deployment -n kuma-system kuma-control-plane", ".status.readyReplicas", "2")

	s.meshctl(done, "upgrade --plan --set controllerReplicas=3 --out "+path+s.from(stage.Kuma))
	s.Helm("upgrade -n kuma-system kuma", s.Chart(stage.Kuma, "kuma"))
	s.meshctl(refused, "apply --yes "+path).expect(model.Blocker, model.StalePlan, "kuma.v2")
}
