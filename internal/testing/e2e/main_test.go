package e2e

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"sync"
	"testing"

	"github.com/meshctl/meshctl/internal/testing/stage"
	"github.com/meshctl/meshctl/internal/testing/testcluster"
)

var (
	binary string
	// samples is the folder of sample charts; charts is that, or the vendors'.
	samples, charts string
)

func TestMain(m *testing.M) {
	if os.Getenv(twoStagesVariable) != "" {
		if runTwoStages() != nil {
			os.Exit(1)
		}
		return
	}
	code, err := runTests(m)
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
	}
	os.Exit(code)
}

func runTests(m *testing.M) (int, error) {
	if _, err := testcluster.Tool("kube-apiserver"); err != nil {
		return 1, err
	}
	debug.SetGCPercent(400)
	folder, err := os.MkdirTemp("", "e2e")
	if err != nil {
		return 1, err
	}
	defer func() { _ = os.RemoveAll(folder) }()
	binary = filepath.Join(folder, "meshctl")
	samples = filepath.Join(folder, "charts")
	build := exec.Command("go", "build", "-ldflags=-s -w", "-o", binary, stage.Root())
	if released := os.Getenv("MESHCTL_TEST_PROGRAM"); released != "" {
		build = exec.Command("cp", released, binary)
	}
	if out, err := build.CombinedOutput(); err != nil {
		return 1, fmt.Errorf("build: %w\n%s", err, out)
	}
	if charts, err = stage.Charts(samples); err != nil {
		return 1, err
	}
	defer pool.stop()
	return m.Run(), nil
}

// pool reuses clusters, after a reset if a test has left anything.
var pool clusterPool

type clusterPool struct {
	mu   sync.Mutex
	idle []pooledCluster
}

type pooledCluster struct {
	*testcluster.Cluster
	pristine map[string]string
}

func (p *clusterPool) take() (pooledCluster, error) {
	p.mu.Lock()
	if last := len(p.idle) - 1; last >= 0 {
		defer p.mu.Unlock()
		c := p.idle[last]
		p.idle = p.idle[:last]
		return c, nil
	}
	p.mu.Unlock()
	// Among many clusters, one thread each that keeps its pages spares the kernel much of its work.
	c, err := testcluster.Start("GOMAXPROCS=1", "GODEBUG=madvdontneed=0")
	if err != nil {
		return pooledCluster{}, err
	}
	pristine, err := c.Census(context.Background())
	return pooledCluster{c, pristine}, err
}

func (p *clusterPool) give(c pooledCluster, reusable bool) {
	if reusable {
		if err := c.Reset(); err != nil {
			fmt.Println("a cluster is given up:", err)
		} else if p.keep(c) {
			return
		}
	}
	c.Stop()
}

// keep takes few, since one that idles for two minutes costs as much processor time as a new one.
func (p *clusterPool) keep(c pooledCluster) bool {
	const most = 2
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.idle) == most {
		return false
	}
	p.idle = append(p.idle, c)
	return true
}

func (p *clusterPool) stop() {
	for _, c := range p.idle {
		c.Stop()
	}
}
