// Package stage sets scenes on a test cluster with the real helm and kubectl, for the tests, the demo and the benchmarks.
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

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/meshctl/meshctl/internal/testcluster"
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
	return []string{"KUBECONFIG=" + kubeconfig, "HOME=" + s.Dir, "TMPDIR=" + s.Dir, "PATH=" + os.Getenv("PATH")}
}

// Try runs helm, helm4 or kubectl as the staff. Leading arguments of the form NAME=VALUE go into the environment.
func (s *Stage) Try(stdin, tool string, args ...string) (string, error) {
	path, err := testcluster.Tool(tool)
	s.Must(err)
	first := slices.IndexFunc(args, func(arg string) bool { return !strings.Contains(arg, "=") })
	command := exec.Command(path, args[first:]...)
	var stdout, stderr bytes.Buffer
	command.Env = slices.Concat(s.Environment(s.StaffKubeconfig), []string{"GOGC=400"}, args[:first])
	command.Stdin, command.Stdout, command.Stderr = strings.NewReader(stdin), &stdout, &stderr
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

// Apply applies manifests, and tries again while a kind among them is not served yet.
func (s *Stage) Apply(manifests ...string) {
	all := strings.Join(manifests, "\n---\n")
	args := []string{"apply", "--server-side", "--force-conflicts", "--validate=false", "-f", "-"}
	for range 5 {
		if _, err := s.Try(all, "kubectl", args...); err == nil {
			return
		}
		time.Sleep(300 * time.Millisecond)
	}
	s.Run(all, "kubectl", args...)
}

// Eventually polls until the condition holds.
func (s *Stage) Eventually(what string, condition func() bool) {
	for began := time.Now(); ; {
		tried := time.Now()
		if condition() {
			return
		} else if time.Since(began) > 90*time.Second {
			s.Fail("gave up waiting until %s", what)
		}
		// A condition that runs a program must not take the processor from what it waits for.
		time.Sleep(min(max(100*time.Millisecond, 3*time.Since(tried)), 1500*time.Millisecond))
	}
}

// Settle waits until every Deployment and DaemonSet has rolled out, and its pods are behind their Services.
func (s *Stage) Settle() {
	ctx, all := context.Background(), metav1.ListOptions{}
	s.Eventually("the workloads have rolled out", func() bool {
		deployments, err := s.Client.AppsV1().Deployments("").List(ctx, all)
		s.Must(err)
		for _, d := range deployments.Items {
			want, status := *d.Spec.Replicas, d.Status
			if status.ObservedGeneration < d.Generation || status.AvailableReplicas != want || status.UpdatedReplicas != want || status.Replicas != want {
				return false
			}
		}
		daemonSets, err := s.Client.AppsV1().DaemonSets("").List(ctx, all)
		s.Must(err)
		for _, d := range daemonSets.Items {
			if d.Status.NumberAvailable == 0 {
				return false
			}
		}
		return s.endpointsCaughtUp(ctx)
	})
}

func (s *Stage) endpointsCaughtUp(ctx context.Context) bool {
	services, err := s.Client.CoreV1().Services("").List(ctx, metav1.ListOptions{})
	s.Must(err)
	endpointSlices, err := s.Client.DiscoveryV1().EndpointSlices("").List(ctx, metav1.ListOptions{})
	s.Must(err)
	ready := map[string]bool{}
	for _, slice := range endpointSlices.Items {
		for _, endpoint := range slice.Endpoints {
			name := slice.Namespace + "/" + slice.Labels["kubernetes.io/service-name"]
			ready[name] = ready[name] || *endpoint.Conditions.Ready
		}
	}
	for _, service := range services.Items {
		if len(service.Spec.Selector) > 0 && !ready[service.Namespace+"/"+service.Name] {
			return false
		}
	}
	return true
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
