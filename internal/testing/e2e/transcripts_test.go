package e2e

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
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

// Each console block of the manual names its scene, and must be what the program prints there, line breaks aside.
func TestManualShowsRealOutput(t *testing.T) {
	t.Parallel()
	pages, _ := filepath.Glob(filepath.Join(stage.Root(), "docs", "*.md"))
	block := regexp.MustCompile("(?s)(?:<!-- scene: (\\w+) -->\n)?```console\n\\$ meshctl ([^\n]*)\n(.*?)```")
	for _, page := range append(pages, filepath.Join(stage.Root(), "README.md")) {
		text, err := os.ReadFile(page)
		if err != nil {
			t.Fatal(err)
		}
		for _, parts := range block.FindAllStringSubmatch(string(text), -1) {
			t.Run(filepath.Base(page), func(t *testing.T) {
				s := sampleScene(t)
				scenes[parts[1]](s.Stage)
				if got := s.start(parts[2]).finish(done, refused).
					stdout; strings.Join(strings.Fields(got), " ") != strings.Join(strings.Fields(parts[3]), " ") {
					t.Fatalf("the program prints:\n%s", got)
				}
			})
		}
	}
}

func TestExampleProgramRemovesAMesh(t *testing.T) {
	s := newScene(t)
	s.InstallLinkerd(stage.Linkerd)
	program := filepath.Join(t.TempDir(), "teardown")
	if out, err := exec.Command("go", "build", "-ldflags=-s -w", "-o", program,
		filepath.Join(stage.Root(), "docs", "examples", "teardown")).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	command := exec.Command(program, "linkerd")
	command.Env = s.Environment(s.Kubeconfig)
	out, err := command.CombinedOutput()
	expectContains(t, string(out), "backup: /")
	if err != nil {
		t.Fatal(err)
	}
	s.expectLeft()
}
