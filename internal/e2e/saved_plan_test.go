package e2e

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/meshctl/meshctl/internal/stage"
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
	s.meshctl(refused, "apply --yes "+path).expect(model.Blocker, model.StalePlan, "default/new", "not in the reviewed plan").expect(model.Blocker, model.StalePlan, "linkerd/notes", "replaced")

	s.meshctl(done, save+" --purge")
	other, err := pool.take()
	s.Must(err)
	s.meshctl(refused, "apply --yes "+path+" --kubeconfig "+other.Kubeconfig).expect(model.Blocker, model.StalePlan, "another cluster")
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

func TestOfTwoRunsExactlyOneActs(t *testing.T) {
	s := newScene(t)
	s.InstallLinkerd(stage.Linkerd)
	// Neither may create the Lease until both have found that there is none.
	var both sync.WaitGroup
	both.Add(2)
	s.through(func(w http.ResponseWriter, request *http.Request, next http.Handler) {
		if request.Method == http.MethodPost && strings.HasSuffix(request.URL.Path, "/leases") {
			both.Done()
			both.Wait()
		}
		next.ServeHTTP(w, request)
	})
	first, second := s.start("uninstall linkerd --yes -o json"), s.start("uninstall linkerd --yes -o json")
	acted, waited := first.finish(done, refused), second.finish(done, refused)
	if acted.Status == waited.Status {
		t.Fatalf("both ended as %s", acted.Status)
	} else if acted.Backup == "" {
		waited = acted
	}
	waited.expect(model.Blocker, model.Locked, "uninstall linkerd", "pid")
	s.expectLeft()
}

func TestLeaseExpiresAndALostOneStopsTheRun(t *testing.T) {
	s := newScene(t)
	s.Apply(namespace("locks", ""))
	s.mark()
	s.installOperator("ops", "widgets", "")
	s.Apply(widget("ops/mine", held))
	const uninstall = "uninstall --release ops/widgets --purge --yes --lock-namespace locks"
	s.meshctl(badUsage, "uninstall --release ops/widgets --yes --lock-namespace ops")

	run := s.start(uninstall + " -o json")
	s.Eventually("the run is waiting", func() bool { return s.field("widget -n ops mine", ".metadata.deletionTimestamp") != "" })
	s.start(uninstall+" -o json").finish(refused).expect(model.Blocker, model.Locked, "Lease locks/meshctl")
	s.Kubectl("patch lease -n locks meshctl -p", `{"spec":{"holderIdentity":"somebody@elsewhere"},"metadata":{"annotations":{"meshctl.io/host":"elsewhere"}}}`)
	expectContains(t, run.finish(failed).Error, "lock was lost")
	s.meshctl(refused, uninstall).expect(model.Blocker, model.Locked, "somebody@elsewhere")

	s.Kubectl("patch lease -n locks meshctl -p", `{"spec":{"leaseDurationSeconds":1}}`)
	run = s.start(uninstall + " -o json")
	s.Eventually("the run has the lock", func() bool {
		return !strings.Contains(s.field("lease -n locks meshctl", ".spec.holderIdentity"), "elsewhere")
	})
	s.Must(run.Process.Signal(os.Interrupt))
	expectContains(t, run.finish(failed).Error, "interrupted")
	s.expectGone("leases -n locks")

	s.meshctl(done, uninstall+" --remove-finalizer example.com/cleanup")
	s.expectLeft()
}
