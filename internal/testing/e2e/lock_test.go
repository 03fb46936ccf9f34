package e2e

import (
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/meshctl/meshctl/internal/testing/stage"
	"github.com/meshctl/meshctl/model"
)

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
	s.Eventually("the run is waiting", func() bool {
		return s.field("widget -n ops mine", ".metadata.deletionTimestamp") != ""
	})
	s.start(uninstall+" -o json").finish(refused).expect(model.Blocker, model.Locked, "Lease locks/meshctl")
	s.Kubectl("patch lease -n locks meshctl -p",
		`{"spec":{"holderIdentity":"somebody@elsewhere"},"metadata":{"annotations":{"meshctl.io/host":"elsewhere"}}}`)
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

func TestInterruptBeforeTheFirstStepLeavesNoLock(t *testing.T) {
	s := newScene(t)
	s.installOperator("ops", "widgets", "")
	s.mark()
	const uninstall = "uninstall --release ops/widgets --yes"
	for _, moment := range []struct{ name, method, pathEnd string }{
		{"the look", http.MethodGet, "/pods"}, {"the lock", http.MethodPost, "/leases"},
		{"the backup", http.MethodGet, "/deployments/widget-operator"},
	} {
		started := make(chan *running, 1)
		direct := s.through(func(w http.ResponseWriter, request *http.Request, next http.Handler) {
			if request.Method != moment.method || !strings.HasSuffix(request.URL.Path, moment.pathEnd) {
				next.ServeHTTP(w, request)
				return
			}
			// The request lands, and its answer never comes.
			next.ServeHTTP(httptest.NewRecorder(), request)
			_ = (<-started).Process.Signal(os.Interrupt)
			<-request.Context().Done()
		})
		run := s.start(uninstall + " -o json")
		started <- run
		if res := run.finish(failed); !strings.HasPrefix(res.Error, "interrupted") {
			t.Errorf("an interrupt during %s: %s", moment.name, res.Error)
		}
		direct()
		s.expectLeft()
	}
	s.meshctl(done, uninstall)
}
