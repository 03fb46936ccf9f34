package e2e

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/meshctl/meshctl/internal/testing/stage"
)

// isWrite leaves out what changes nothing, and the lock's renewals, whose number depends on the clock.
func isWrite(request *http.Request) bool {
	path := request.URL.Path
	return request.Method != http.MethodGet && !isDryRun(request) && !strings.Contains(path, "/selfsubject") &&
		// No run depends on these.
		!strings.HasSuffix(path, "/events") && !strings.Contains(path, "/meshctl-history-") &&
		(request.Method != http.MethodPut || !strings.Contains(path, "/leases/"))
}

// killAt runs a command and kills it at its nth write, before or after the API server gets that.
// It returns how many writes it saw.
func (s *scene) killAt(n int, after bool, line string) int {
	var mu sync.Mutex
	var run *running
	writes := 0
	direct := s.through(func(w http.ResponseWriter, request *http.Request, next http.Handler) {
		if !isWrite(request) {
			next.ServeHTTP(w, request)
			return
		}
		// Writes pass one at a time, so that exactly the first n, or one fewer, land.
		mu.Lock()
		defer mu.Unlock()
		switch writes++; {
		case writes < n:
			next.ServeHTTP(w, request)
		case writes == n:
			if after {
				next.ServeHTTP(httptest.NewRecorder(), request)
			}
			_ = run.Process.Kill()
			fallthrough
		default:
			panic(http.ErrAbortHandler)
		}
	})
	defer direct()
	mu.Lock()
	run = s.start(line)
	mu.Unlock()
	run.finish(-1, done)
	mu.Lock()
	defer mu.Unlock()
	return min(writes, n)
}

// interruption runs a command in some disturbed way, then again to its end, and returns the result of that.
type interruption func(s *scene, line string) *result

// lastBackup finds the backup when the rerun had nothing left to do, and so names none.
func (s *scene) lastBackup(res *result, command string) {
	if res.Backup == "" {
		folder := s.backups + "/meshctl/backups/"
		entries, err := os.ReadDir(folder)
		s.Must(err)
		res.Backup = folder + entries[slices.IndexFunc(entries, func(e os.DirEntry) bool {
			return strings.HasPrefix(e.Name(), command)
		})].Name()
	}
}

// faultScenarios each stage a state, run one command through an interruption, and assert the end state of an
// undisturbed run.
var faultScenarios = map[string]func(*scene, interruption){
	"uninstall": func(s *scene, run interruption) {
		s.InstallLinkerd(stage.Linkerd)
		s.InstallAdapter("linkerd")
		s.Apply(serviceProfile("default/web.default.svc.cluster.local"))
		installed := s.CensusAtRest()
		res := run(s, "uninstall linkerd --purge --yes")
		s.expectLeft()
		s.lastBackup(res, "uninstall")
		res.expectBackedUp(installed, s.before)
	},
	"upgrade": func(s *scene, run interruption) {
		s.InstallLinkerd(stage.LinkerdOld)
		issuer := s.issuer()
		res := run(s, "upgrade --yes"+s.from(stage.Linkerd))
		status := s.meshctl(done, "status")
		for _, c := range status.Meshes[0].Components {
			if c.State != "deployed" || c.Version != "edge-26.8.3" || s.issuer() != issuer || len(status.Notes) > 0 {
				s.t.Fatalf("after the upgrade: %+v %q", c, status.Notes)
			}
		}
		s.lastBackup(res, "upgrade")
		expectContains(s.t, res.backup(), "linkerd-control-plane:edge-26.5.5", "linkerd-identity-issuer",
			"sh.helm.release.v1.linkerd-crds.v1")
		s.meshctl(done, "check").expectQuiet()
		s.meshctl(done, "uninstall --yes")
		s.expectLeft()
	},
	"rollback": func(s *scene, run interruption) {
		s.InstallLinkerd(stage.LinkerdOld)
		s.meshctl(done, "upgrade --yes"+s.from(stage.Linkerd))
		run(s, "rollback --yes")
		s.expectHistory("1 installed edge-26.5.5, 2 upgraded edge-26.8.3, 3 rolled edge-26.5.5")
		s.meshctl(done, "diff").expectQuiet()
		s.meshctl(done, "uninstall --yes")
		s.expectLeft()
	},
	"repair": func(s *scene, run interruption) {
		s.Apply(namespace("doomed", ""), configMap("doomed/settings", held),
			apiService("dead.example.com", "doomed/gone"))
		s.Apply(validators("dead", hook("dead", "doomed/gone", "CREATE, UPDATE", "leases, configmaps", "")))
		s.stick("doomed", discoveryFails)
		res := run(s, "repair-namespace doomed --yes --remove-finalizer example.com/cleanup")
		s.expectLeft()
		s.lastBackup(res, "repair")
		expectContains(s.t, res.backup(), "v1.dead.example.com", `"name": "dead.example.com"`, "example.com/cleanup")
	},
	"restore": func(s *scene, run interruption) {
		s.InstallLinkerd(stage.Linkerd)
		s.Apply(serviceProfile("default/web.default.svc.cluster.local"))
		issuer := s.issuer()
		run(s, "restore --yes "+s.meshctl(done, "uninstall --purge --yes").Backup)
		s.expectReleases("linkerd-control-plane 1 deployed, linkerd-crds 1 deployed")
		if s.issuer() != issuer {
			s.t.Fatal("another identity came back")
		}
		s.expectPresent("serviceprofile web.default.svc.cluster.local")
		s.meshctl(done, "check").expectQuiet()
		s.meshctl(done, "uninstall --purge --yes")
		s.expectLeft()
	},
}

func TestKilledSixTimesInARow(t *testing.T) {
	s := newScene(t)
	s.linkerdWithViz()
	s.InstallAdapter("linkerd")
	installed := s.CensusAtRest()
	const uninstall = "uninstall --purge --yes"
	for i := range 6 {
		if n := 6 + i; s.killAt(n, i%2 == 0, uninstall) != n {
			t.Fatal("the run was not killed")
		}
	}
	s.meshctl(done, uninstall).expectBackedUp(installed, s.before)
	s.expectLeft()
}

// roughly sends a run through throttling, server errors, dropped connections, lost answers, conflicts and closed
// watches.
func roughly(s *scene, line string) *result {
	var count atomic.Int64
	status := func(w http.ResponseWriter, code int, reason string) {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(code)
		_, _ = fmt.Fprintf(w, `{"kind":"Status","apiVersion":"v1","status":"Failure","reason":%q,"code":%d}`,
			reason, code)
	}
	defer s.through(func(w http.ResponseWriter, request *http.Request, next http.Handler) {
		switch n := count.Add(1) % 23; {
		case isDryRun(request) || strings.Contains(request.URL.Path, "/proxy"):
			next.ServeHTTP(w, request)
		case n == 3:
			status(w, http.StatusTooManyRequests, "TooManyRequests")
		case n == 7:
			status(w, http.StatusServiceUnavailable, "ServiceUnavailable")
		case n == 11:
			panic(http.ErrAbortHandler)
		case n%5 == 0 && isWrite(request):
			next.ServeHTTP(httptest.NewRecorder(), request)
			panic(http.ErrAbortHandler)
		case n%6 == 1 && (request.Method == http.MethodPatch || request.Method == http.MethodDelete):
			status(w, http.StatusConflict, "Conflict")
		case n%2 == 0 && request.URL.Query().Has("watch"):
			w.WriteHeader(http.StatusOK)
		default:
			next.ServeHTTP(w, request)
		}
	})()
	return s.meshctl(done, line)
}

func TestRoughAPIServer(t *testing.T) {
	t.Parallel()
	for name, scenario := range faultScenarios {
		t.Run(name, func(t *testing.T) { scenario(sampleScene(t), roughly) })
	}
}

func TestAPIServerRestartsMidway(t *testing.T) {
	s := newScene(t)
	s.InstallLinkerd(stage.Linkerd)
	run := s.start("uninstall --yes --timeout 3m -o json")
	s.Eventually("the workloads are going", func() bool { return len(s.pods("linkerd", "")) < 3 })
	s.Must(s.RestartAPIServer(context.Background()))
	// A restart that outlasts the Lease rightly stops the run.
	if res := run.finish(done, failed); res.Error != "" {
		expectContains(t, res.Error, "lock was lost")
		s.meshctl(done, "uninstall --yes")
	}
	s.expectLeft()
}

func TestListsArePagedAndNoRequestIsPerPod(t *testing.T) {
	s := newScene(t)
	s.InstallLinkerd(stage.Linkerd)
	few := len(s.meshctl(done, "uninstall --plan").requests) + len(s.meshctl(done, "check").requests)
	s.Crowd("default", 1200, true)

	var expired, throttled atomic.Bool
	var asked time.Time
	s.through(func(w http.ResponseWriter, request *http.Request, next http.Handler) {
		switch continued := request.URL.Query().Has("continue"); {
		case continued && !expired.Swap(true):
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(http.StatusGone)
			_, _ = w.Write(
				[]byte(`{"kind":"Status","apiVersion":"v1","status":"Failure","reason":"Expired","code":410}`))
		case request.URL.Path == "/api/v1/nodes" && !throttled.Swap(true):
			asked = time.Now()
			w.Header().Set("Retry-After", "1")
			w.WriteHeader(http.StatusTooManyRequests)
		case request.URL.Path == "/api/v1/nodes" && time.Since(asked) < time.Second:
			t.Error("Retry-After was not honoured")
		default:
			next.ServeHTTP(w, request)
		}
	})
	requests := slices.Concat(s.meshctl(refused, "uninstall --plan").expectCount("meshed-workload", 1200).requests,
		s.meshctl(done, "check").requests)
	if !expired.Load() || len(requests) > few+6 {
		t.Fatalf("%d requests with 1200 more pods, and %d without", len(requests), few)
	}
	for _, request := range requests {
		if request.Verb == "list" && !strings.Contains(request.URI, "limit=") {
			t.Errorf("an unpaged list: %s", request.URI)
		}
	}
	expectContains(t, s.text(refused, "uninstall --plan"), "meshed-workload × 1200", "and 1195 more")
}
