package e2e

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/meshctl/meshctl/internal/testing/stage"
	"github.com/meshctl/meshctl/internal/testing/testcluster"
)

// scenes are the states that transcripts and the manual can ask for.
var scenes = map[string]func(*stage.Stage){
	"adapter": func(s *stage.Stage) {
		s.InstallLinkerd(stage.Linkerd)
		s.InstallViz(stage.Linkerd)
		s.InstallAdapter("linkerd")
	},
	"empty": (*stage.Stage).GatewayAPI,
	"linkerd": func(s *stage.Stage) {
		s.GatewayAPI()
		s.InstallLinkerd(stage.LinkerdOld)
		s.InstallViz(stage.LinkerdOld)
		s.Apply(namespace("shop", ""))
	},
	"meshes": func(s *stage.Stage) {
		s.InstallLinkerd(stage.Linkerd)
		s.Install("istio-system", "istio-base", s.Chart(stage.IstioOld, "base"))
		for _, chart := range []string{"istiod", "cni", "ztunnel"} {
			s.Install("istio-system", chart, s.Chart(stage.IstioOld, chart))
		}
		s.Apply(namespace("shop", "labels: {istio-injection: enabled}"), deployment("shop/web", ""))
	},
	"others": func(s *stage.Stage) {
		s.Install("consul", "consul", s.Chart(stage.ConsulOld, "consul"))
		s.Install("kube-system", "cilium", s.Chart(stage.CiliumOld, "cilium"))
		s.Install("osm-system", "osm", s.Chart(stage.OSM, "osm"))
		s.Install("appmesh-system", "appmesh-controller", s.Chart(stage.AppMesh, "appmesh-controller"))
	},
	"stuck": func(s *stage.Stage) { s.StickAdapterNamespace("linkerd") },
}

func TestTranscripts(t *testing.T) {
	t.Parallel()
	if err := os.Symlink(binary, filepath.Join(filepath.Dir(binary), "kubectl-meshctl")); err != nil {
		t.Fatal(err)
	}
	testscript.Run(t, testscript.Params{
		Dir: filepath.Join(stage.Root(), "testdata", "scripts"),
		Setup: func(env *testscript.Env) error {
			env.Setenv("PATH", strings.Join([]string{
				filepath.Dir(binary), os.Getenv(testcluster.ToolsVariable), env.Getenv("PATH"),
			}, string(os.PathListSeparator)))
			env.Setenv("HOME", env.WorkDir)
			env.Setenv("CHARTS", charts)
			env.Setenv("EXAMPLES", filepath.Join(stage.Root(), "docs", "examples"))
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			// exits CODE PROGRAM ARG... runs a program, and expects that exit code.
			"exits": func(ts *testscript.TestScript, _ bool, args []string) {
				code := 0
				if exit := (*exec.ExitError)(nil); errors.As(ts.Exec(args[1], args[2:]...), &exit) {
					code = exit.ExitCode()
				}
				if strconv.Itoa(code) != args[0] {
					ts.Fatalf("exit %d, want %s", code, args[0])
				}
			},
			// cluster SCENE points KUBECONFIG at a cluster in that state.
			"cluster": func(ts *testscript.TestScript, _ bool, args []string) {
				c, err := pool.take()
				ts.Check(err)
				ts.Defer(func() { pool.give(c, true) })
				scenes[args[0]](&stage.Stage{Cluster: c.Cluster, Charts: charts, Fail: ts.Fatalf})
				ts.Setenv("KUBECONFIG", c.Kubeconfig)
			},
		},
	})
}
