// Package stage sets scenes on a test cluster with the real helm and kubectl, for the tests, the demo and the
// benchmarks.
package stage

import (
	"bytes"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/meshctl/meshctl/internal/testing/testcluster"
)

// Stage is a cluster and the charts to put on it.
type Stage struct {
	*testcluster.Cluster
	Charts string
	// Fail must not return.
	Fail func(format string, args ...any)
}

// Must fails on an error.
func (s *Stage) Must(err error) {
	if err != nil {
		s.Fail("%v", err)
	}
}

// Environment is that of a program run against the cluster, cut off from the user's own configuration.
func (s *Stage) Environment(kubeconfig string) []string {
	return []string{
		"KUBECONFIG=" + kubeconfig, "HOME=" + s.Dir, "TMPDIR=" + s.Dir, "PATH=" + os.Getenv("PATH"),
		"AWS_EC2_METADATA_DISABLED=true",
		// Nothing listens there, so a vendor's repository is out of reach. Loopback addresses bypass a proxy.
		"HTTPS_PROXY=http://127.0.0.1:1",
	}
}

// Try runs a tool such as helm as the staff. Leading arguments of the form NAME=VALUE go into the environment.
func (s *Stage) Try(stdin, tool string, args ...string) (string, error) {
	path, err := testcluster.Tool(tool)
	s.Must(err)
	first := slices.IndexFunc(args, func(arg string) bool { return !strings.Contains(arg, "=") })
	// A tool that hangs should fail one test, and not outlast them all.
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Minute)
	defer cancel()
	command := exec.CommandContext(ctx, path, args[first:]...)
	var stdout, stderr bytes.Buffer
	command.Env = slices.Concat(s.Environment(s.StaffKubeconfig), []string{"GOGC=400", "GOMAXPROCS=1"}, args[:first])
	command.Stdin = strings.NewReader(stdin)
	command.Stdout = &stdout
	command.Stderr = &stderr
	if err := command.Run(); err != nil {
		return stdout.String() + stderr.String(), err
	}
	return stdout.String(), nil
}

// Run is Try for a command that must succeed.
func (s *Stage) Run(stdin, tool string, args ...string) string {
	out, err := s.Try(stdin, tool, args...)
	if err != nil {
		s.Fail("%s %s: %v\n%s", tool, strings.Join(args, " "), err, out)
	}
	return out
}

// Kubectl runs a command whose words are separated by spaces, with any further words appended as they are.
func (s *Stage) Kubectl(line string, more ...string) string {
	return s.Run("", "kubectl", append(strings.Fields(line), more...)...)
}

// Helm is like Kubectl.
func (s *Stage) Helm(line string, more ...string) string {
	return s.Run("", "helm", append(strings.Fields(line), more...)...)
}

// Census lists every object in the cluster.
func (s *Stage) Census() map[string]string {
	census, err := s.Cluster.Census(context.Background())
	s.Must(err)
	return census
}

// Chart returns the path of a chart or a folder of charts.
func (s *Stage) Chart(path ...string) string {
	return filepath.Join(append([]string{s.Charts}, path...)...)
}
