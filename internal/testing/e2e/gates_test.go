package e2e

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/meshctl/meshctl/internal/testing/stage"
	"github.com/meshctl/meshctl/internal/testing/testcluster"
	"github.com/meshctl/meshctl/lifecycle"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

// threeTeams has Istio's old proxy in three namespaces.
func (s *scene) threeTeams() {
	s.istioWithShop(stage.IstioOld, false)
	s.Apply(namespace("bank", "labels: {istio-injection: enabled}"), deployment("bank/web", ""),
		namespace("staging", "labels: {istio-injection: enabled}"), deployment("staging/web", ""))
	s.Settle()
}

// logging returns a gate that notes each question and then runs some more, and what it has noted since it was last asked.
func (s *scene) logging(more string) (gate string, noted func() string) {
	log := s.file("gate.log", "")
	return `--gate=echo "$MESHCTL_MESH $MESHCTL_STAGE $MESHCTL_WHEN $MESHCTL_NAMESPACES" >> ` + log + "; " + more, func() string {
		text, err := os.ReadFile(log)
		s.Must(err)
		s.Must(os.Truncate(log, 0))
		return strings.ReplaceAll(strings.TrimSpace(string(text)), "\n", "; ")
	}
}

func expectEqual(t *testing.T, got, want string) {
	t.Helper()
	if got != want {
		t.Fatalf("got  %s\nwant %s", got, want)
	}
}

func (res *result) waves() string {
	var waves []string
	for _, step := range res.Steps {
		if step.Action == plan.Gate {
			var paths []string
			for _, workload := range step.Targets {
				paths = append(paths, workload.Path())
			}
			waves = append(waves, strings.Join(paths, " "))
		}
	}
	return strings.Join(waves, ", ")
}

func TestGateStopsAnUpgradeAndTakesItBack(t *testing.T) {
	s := newScene(t)
	s.threeTeams()
	s.Install("istio-ingress", "edge", s.Chart(stage.IstioOld, "gateway"))
	s.Install("istio-ingress", "egress", s.Chart(stage.IstioOld, "gateway"))
	upgrade := "upgrade --restart --first stag* --last bank" + s.from(stage.Istio)
	gate, noted := s.logging(`echo "error rate in $MESHCTL_NAMESPACES: \033[2J9%"; [ "$MESHCTL_NAMESPACES" != shop ]`)

	planned := s.meshctl(done, upgrade+" --plan", gate)
	expectEqual(t, planned.waves(), "istio-ingress/edge, istio-ingress/egress, staging/web, shop/web, bank/web")
	expectEqual(t, fmt.Sprint(len(planned.Gates), noted()), "1")
	s.meshctl(failed, upgrade+" --yes", "--gate=./no-such-script").expect(model.Error, model.GateFailed, "before the first write").expectNoWrites()

	stopped := s.start(upgrade+" --yes --on-failure abort", gate).finish(failed)
	expectContains(t, stopped.stdout+stopped.stderr, "gate-failed", `error rate in shop: \x1b[2J9%`, "taken back", "wave 3 of 5")
	expectEqual(t, noted(), "istio upgrade before bank istio-ingress shop staging; istio upgrade wave istio-ingress; "+
		"istio upgrade wave istio-ingress; istio upgrade wave staging; istio upgrade wave shop")
	for _, path := range []string{"staging/web", "shop/web", "bank/web", "istio-ingress/edge"} {
		namespace, name, _ := strings.Cut(path, "/")
		s.expectProxies(namespace, name, "1.29.6")
	}
	s.expectNoJob()

	s.meshctl(failed, upgrade+" --yes", gate).expect(model.Error, model.GateFailed, "after wave 4", "error rate in shop")
	s.expectProxies("shop", "web", "1.30.3")
	s.expectProxies("bank", "web", "1.29.6")
	expectLacks(t, s.Kubectl("get configmaps,leases,events -n default -o yaml"), "error rate")
	expectContains(t, s.meshctl(badUsage, upgrade+" --yes").Error, "--no-gate")
	s.meshctl(done, upgrade+" --yes --no-gate")
	s.expectProxies("bank", "web", "1.30.3")
}

func TestGateTakesACanaryBack(t *testing.T) {
	s := newScene(t)
	s.threeTeams()
	canary := "upgrade istio --canary --yes --max-parallel 2" + s.from(stage.Istio)
	gate, noted := s.logging(`[ "$MESHCTL_STAGE $MESHCTL_WHEN" != "move stage" ]`)
	s.meshctl(done, canary+" --until install", gate).expectStages(lifecycle.Paused, "install done, move pending, retire pending")
	expectEqual(t, noted(), "istio install before ; istio install stage")
	s.meshctl(badUsage, canary)
	res := s.meshctl(failed, canary+" --on-failure abort", gate).expect(model.Error, model.GateFailed, "after stage move")
	expectEqual(t, noted(), "istio move before ; istio move wave bank shop; istio move wave staging; istio move stage bank shop staging")
	expectEqual(t, fmt.Sprint(res.TakenBack), "true")
	s.expectRevision("default", "shop/web", "bank/web", "staging/web")
	s.expectNoJob()
}

func TestBuiltInGateSeesHarmAndNotWhatWasBroken(t *testing.T) {
	s := newScene(t)
	s.threeTeams()
	s.meshctl(done, "upgrade --yes"+s.from(stage.Istio))
	s.Apply(deployment("staging/broken", testcluster.FaultAnnotation+": "+testcluster.CrashLooping))
	s.Kubectl("label deployment -n bank web tier=front")
	expectEqual(t, s.meshctl(done, "restart --plan -n shop -n bank").waves(), "bank/web shop/web")
	expectEqual(t, s.meshctl(done, "restart --plan --exclude s*").waves(), "bank/web")
	expectEqual(t, s.meshctl(done, "restart --plan --selector tier=front").waves(), "bank/web")
	s.meshctl(done, "restart --plan --first stagin").expect(model.Warning, model.NoMatch, "stagin")
	for _, mistake := range []string{"--selector a=(", "--on-failure abort", "--soak soon", "--first Shop", "--gate= --plan", "--gate=true --no-gate"} {
		s.meshctl(badUsage, "restart "+mistake)
	}

	reached := filepath.Join(t.TempDir(), "reached")
	running := s.start("restart --yes --first staging --max-parallel 2 --soak 1m", `--gate=[ "$MESHCTL_WHEN" = before ] || touch `+reached, "-o", "json")
	s.Eventually("the first wave is over", func() bool { _, err := os.Stat(reached); return err == nil })
	s.Kubectl("patch pod -n staging --subresource status "+s.pods("staging", "web")[0].Name+" -p",
		`{"status":{"containerStatuses":[{"name":"app","image":"a","imageID":"","ready":true,"restartCount":1,"lastState":{"terminated":{"exitCode":137,"reason":"OOMKilled","finishedAt":"`+
			time.Now().UTC().Format(time.RFC3339)+`"}}}]}}`)
	running.finish(failed).expect(model.Error, model.GateFailed, "Deployment staging/web", "out of memory")
	s.expectProxies("shop", "web", "1.29.6")

	child := filepath.Join(t.TempDir(), "child")
	s.start("restart --yes --timeout 2s", "--gate=sleep 600 & echo $! > "+child+"; wait", "-o", "json").finish(failed).
		expect(model.Error, model.GateFailed, "no answer within 2s")
	text, err := os.ReadFile(child)
	s.Must(err)
	pid, err := strconv.Atoi(strings.TrimSpace(string(text)))
	s.Must(err)
	s.Eventually("the gate's child has ended", func() bool {
		state, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
		return syscall.Kill(pid, 0) != nil || strings.Contains(string(state), ") Z ")
	})
	log := s.text(done, "restart --yes --no-gate --max-parallel 1")
	expectContains(t, log, "wave 3 of 3")
	expectLacks(t, log, "started ")
}

// startPrometheus scrapes a target, and returns its own address once it has a rate of that.
func (s *scene) startPrometheus(target string) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	s.Must(err)
	address := listener.Addr().String()
	s.Must(listener.Close())
	program, err := testcluster.Tool("prometheus")
	s.Must(err)
	config := s.file("prometheus.yaml", "{global: {scrape_interval: 250ms}, scrape_configs: [{job_name: mesh, static_configs: [{targets: ['"+target+"']}]}]}")
	server := exec.Command(program, "--config.file="+config, "--web.listen-address="+address, "--storage.tsdb.path="+s.t.TempDir())
	s.Must(server.Start())
	s.t.Cleanup(func() {
		_ = server.Process.Kill()
		_ = server.Wait()
	})
	return "http://" + address
}

func TestTheManualsGates(t *testing.T) {
	s := newScene(t)
	var failing atomic.Bool
	var good, bad atomic.Int64
	application := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if failing.Load() && r.URL.Path == "/healthz" {
			w.WriteHeader(http.StatusBadGateway)
		} else if failing.Load() {
			bad.Add(30)
		}
		_, _ = fmt.Fprintf(w, "istio_requests_total{response_code=\"200\"} %d\nistio_requests_total{response_code=\"503\"} %d\n", good.Add(100), bad.Load())
	}))
	defer application.Close()
	gates := filepath.Join(stage.Root(), "docs", "examples", "gates")
	errorRate := gates + "/error-rate.sh " + s.startPrometheus(application.Listener.Addr().String()) + " 10s"
	smoke := gates + "/smoke-test.sh " + application.URL + "/healthz"
	s.env = append(s.env, "PATH="+os.Getenv(testcluster.ToolsVariable)+":"+os.Getenv("PATH"))
	s.threeTeams()
	s.meshctl(done, "upgrade --yes"+s.from(stage.Istio))
	passes := func() bool { return exec.Command("sh", "-c", errorRate).Run() == nil }
	s.Eventually("Prometheus has a rate", passes)
	began := time.Now()
	s.meshctl(done, "restart --yes -n staging --soak 2s", "--gate="+smoke, "--gate="+errorRate)
	if time.Since(began) < 2*time.Second {
		t.Fatal("the run did not soak")
	}
	failing.Store(true)
	s.Eventually("Prometheus has seen the errors", func() bool { return !passes() })
	s.meshctl(failed, "restart --yes", "--gate="+errorRate).expect(model.Error, model.GateFailed, "The share of errors is 0.")
	s.meshctl(failed, "restart --yes", "--gate="+smoke).expect(model.Error, model.GateFailed, "502")
	s.expectProxies("shop", "web", "1.29.6")
}

func TestGateOfOneClusterTakesTheFleetBack(t *testing.T) {
	f := newFleet(t, 2, func(_ int, s *scene) { s.istioWithShop(stage.IstioOld, false) })
	f.meshctl(failed, "upgrade istio --canary --yes --contexts prod-* --on-failure abort"+f.from(stage.Istio),
		`--gate=[ "$MESHCTL_CONTEXT $MESHCTL_WHEN" != "prod-b wave" ]`).expectRows("prod-a failed, prod-b failed")
	for _, s := range f.members {
		s.expectRevision("default", "shop/web")
		s.expectGone("deployment -n istio-system istiod-1-30-3")
	}
}
