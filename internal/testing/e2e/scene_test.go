package e2e

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/meshctl/meshctl/internal/testing/stage"
	"github.com/meshctl/meshctl/internal/testing/testcluster"
)

// wholeSecond parts two events so that their timestamps differ.
const wholeSecond = 1100 * time.Millisecond

// scene is one test's cluster.
type scene struct {
	*stage.Stage
	t *testing.T
	// env is added to meshctl's environment.
	env     []string
	backups string
	// launcher, if set, is the command that starts meshctl.
	launcher []string
	// before is what the cluster should equal once everything is removed.
	before map[string]string
	// contexts are the scenes of a fleet that this one leads.
	contexts map[string]*scene
	// shaken is set once a run has been killed or disturbed. Pods are then replaced that no plan answers for.
	shaken bool
}

func newScene(t *testing.T) *scene {
	t.Helper()
	t.Parallel()
	return serialScene(t, charts)
}

func serialScene(t *testing.T, charts string) *scene {
	t.Helper()
	c, err := pool.take()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { pool.give(c, !t.Failed()) })
	return &scene{
		Stage: &stage.Stage{Cluster: c.Cluster, Charts: charts, Fail: t.Fatalf}, t: t, backups: t.TempDir(),
		before: c.pristine,
	}
}

// sampleScene is for tests that edit charts, and so use the samples even when the vendors' charts are given.
func sampleScene(t *testing.T) *scene {
	t.Helper()
	s := newScene(t)
	s.Charts = samples
	return s
}

// mark takes the cluster, once it is at rest, for the state to return to.
func (s *scene) mark() { s.before = s.CensusAtRest() }

// expectLeft compares the cluster with the mark, at once, since a run that is done has nothing left to wait for.
// Each exception is a prefix of lines, and must be used.
func (s *scene) expectLeft(exceptions ...string) {
	s.t.Helper()
	used := map[string]bool{}
	unexpected := slices.DeleteFunc(testcluster.Difference(s.before, s.Census()), func(line string) bool {
		i := slices.IndexFunc(exceptions, func(prefix string) bool { return strings.HasPrefix(line, prefix) })
		if i >= 0 {
			used[exceptions[i]] = true
		}
		return i >= 0
	})
	if len(unexpected) > 0 || len(used) < len(exceptions) {
		s.t.Fatalf("the cluster differs from the mark:\n%s\nexceptions wanted: %q, seen: %v",
			strings.Join(unexpected, "\n"), exceptions, used)
	}
}

func (s *scene) exists(object string) bool {
	s.t.Helper()
	out, err := s.Get(object, "..metadata.name")
	if err != nil && !apierrors.IsNotFound(err) && !strings.Contains(err.Error(), "doesn't have a resource type") {
		s.t.Fatalf("get %s: %v", object, err)
	}
	return err == nil && out != ""
}

func (s *scene) expectPresent(objects ...string) {
	s.t.Helper()
	for _, object := range objects {
		if !s.exists(object) {
			s.t.Fatalf("%s is gone", object)
		}
	}
}

func (s *scene) expectGone(objects ...string) {
	s.t.Helper()
	for _, object := range objects {
		if s.exists(object) {
			s.t.Fatalf("%s is still there", object)
		}
	}
}

func (s *scene) field(object, path string) string {
	s.t.Helper()
	out, err := s.Get(object, path)
	if err != nil {
		s.t.Fatalf("get %s: %v", object, err)
	}
	return out
}

func (s *scene) expectField(object, path, want string) {
	s.t.Helper()
	if got := s.field(object, path); got != want {
		s.t.Fatalf("%s of %s is %q, want %q", path, object, got, want)
	}
}

// pods returns a namespace's pods that are not ending.
func (s *scene) pods(namespace, prefix string) []corev1.Pod {
	list, err := s.Client.CoreV1().Pods(namespace).List(context.Background(), metav1.ListOptions{})
	s.Must(err)
	return slices.DeleteFunc(list.Items, func(p corev1.Pod) bool {
		return p.DeletionTimestamp != nil || !strings.HasPrefix(p.Name, prefix)
	})
}

// fault gives the running pods of a workload a fault, or with "" takes it away.
func (s *scene) fault(namespace, prefix, fault string) {
	for _, pod := range s.pods(namespace, prefix) {
		s.Kubectl("annotate --overwrite pod -n "+namespace, pod.Name, testcluster.FaultAnnotation+"="+fault)
	}
}

func (s *scene) file(name, content string) string {
	path := filepath.Join(s.t.TempDir(), name)
	s.Must(os.WriteFile(path, []byte(content), 0o600))
	return path
}

// installOperator installs the sample operator, with extra manifests in its release.
func (s *scene) installOperator(namespace, release, extra string, flags ...string) {
	s.Install(namespace, release, filepath.Join(samples, "widget-operator"),
		append(flags, "--set-file", "extra="+s.file("extra.yaml", extra))...)
}

func expectContains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Fatalf("%q is missing from:\n%.3000s", part, text)
		}
	}
}

func expectLacks(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if strings.Contains(text, part) {
			t.Fatalf("%q should not be in:\n%.3000s", part, text)
		}
	}
}

func copyFolder(to, from string) error { return os.CopyFS(to, os.DirFS(from)) }

// killHelmAt runs helm, and kills it once an object exists, which leaves its release pending.
func (s *scene) killHelmAt(object string, args ...string) {
	path, err := testcluster.Tool("helm")
	s.Must(err)
	helm := exec.Command(path, args...)
	helm.Env = s.Environment(s.StaffKubeconfig)
	s.Must(helm.Start())
	s.Eventually(object+" exists", func() bool { return s.exists(object) })
	s.Must(helm.Process.Kill())
	_ = helm.Wait()
}
