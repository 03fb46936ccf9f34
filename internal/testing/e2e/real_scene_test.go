//go:build real

package e2e

import (
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/meshctl/meshctl/internal/testing/rig"
	"github.com/meshctl/meshctl/internal/testing/stage"
	"github.com/meshctl/meshctl/internal/testing/testcluster"
)

var software = sync.OnceValues(func() (*rig.Software, error) {
	folder := os.Getenv("MESHCTL_TEST_REAL")
	if folder == "" || charts == samples {
		return nil, errors.New("these tests need real programs and the vendors' charts: run make test-real REAL=DIR")
	}
	copies := filepath.Join(filepath.Dir(binary), "real")
	if err := os.Mkdir(copies, 0o700); err != nil {
		return nil, err
	}
	return rig.Open(folder, copies)
})

// realScene is a cluster whose node runs real programs.
type realScene struct {
	*scene
	rig *rig.Rig
}

// promptly is a period for volumes that lets a control plane see a change before it is restarted.
const promptly = 2 * time.Second

// ownScene is on a cluster that no other test gets afterwards.
func ownScene(t *testing.T) *scene {
	t.Helper()
	if _, err := software(); err != nil {
		t.Fatal(err)
	}
	c, err := testcluster.Start()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.Stop)
	return &scene{Stage: &stage.Stage{Cluster: c, Charts: charts, Fail: t.Fatalf}, t: t, backups: t.TempDir()}
}

func newRealScene(t *testing.T, syncPeriod time.Duration) *realScene {
	t.Helper()
	t.Parallel()
	s := &realScene{scene: ownScene(t)}
	programs, _ := software()
	s.rig = programs.Start(s.Stage, syncPeriod)
	t.Cleanup(func() {
		if err := s.rig.Stop(); err != nil {
			t.Error(err)
		}
		if t.Failed() {
			t.Log(s.rig.Logs())
		}
	})
	return s
}

// istioFlags make proxies renew their certificates in the middle of a job, and name a registry that still exists.
var istioFlags = []string{"--set", "meshConfig.defaultConfig.proxyMetadata.SECRET_TTL=90s,global.hub=docker.io/istio"}

// plugIn gives Istio a CA of the user's own, and returns its root.
func (s *scene) plugIn(name string) (anchor, issuer *testcluster.Authority) {
	anchor, issuer = s.authority(name)
	s.Apply(namespace("istio-system", ""), holding("istio-system/cacerts", "", "ca-cert.pem", string(issuer.Cert),
		"ca-key.pem", string(issuer.Key), "root-cert.pem", string(anchor.Cert),
		"cert-chain.pem", string(issuer.Cert)+string(anchor.Cert)))
	return anchor, issuer
}

// meshWithTraffic installs Istio with helm, and starts a gateway and two workloads that all shake hands.
func (s *realScene) meshWithTraffic(version string, flags ...string) *rig.Traffic {
	s.installIstio(version, append(flags, istioFlags...)...)
	s.Install("istio-ingress", "edge", s.Chart(version, "gateway"))
	s.Apply(namespace("shop", "labels: {istio-injection: enabled}"), deployment("shop/web", ""),
		namespace("bank", "labels: {istio-injection: enabled}"), workload("StatefulSet", "bank/db", "", "", ""))
	s.Settle()
	s.expectEveryProxy()
	return s.rig.StartTraffic()
}

// expectEveryProxy keeps a test from passing because a proxy has dropped out.
func (s *realScene) expectEveryProxy() {
	s.t.Helper()
	pods := strings.Join(slices.Collect(maps.Keys(s.rig.Secrets())), " ")
	expectContains(s.t, pods, "shop/web", "bank/db", "istio-ingress/edge")
}

// expectHandshakes runs a command, and requires that proxies shook hands meanwhile and afterwards, and that none failed.
func (s *realScene) expectHandshakes(traffic *rig.Traffic, line string) *result {
	s.t.Helper()
	before := traffic.Tally()
	res := s.meshctl(done, line+" --yes --timeout 4m")
	s.expectEveryProxy()
	ended := traffic.Tally()
	s.Eventually("proxies go on shaking hands", func() bool { return traffic.Tally().Made > ended.Made+50 })
	after := traffic.Tally()
	s.t.Logf("%s: %d of %d handshakes failed", line, after.Failed-before.Failed, after.Made-before.Made)
	if after.Failed > 0 || ended.Made == before.Made {
		s.t.Fatalf("%+v\n%s", after, res)
	}
	return res
}
