// Command demo shows meshctl on a throwaway cluster. Its argument is the path of the meshctl program.
package main

import (
	"fmt"
	"os"
	"os/exec"
	"strings"

	"github.com/meshctl/meshctl/internal/testing/stage"
	"github.com/meshctl/meshctl/internal/testing/testcluster"
)

func main() {
	fmt.Println("Starting etcd, kube-apiserver and kube-controller-manager on loopback.")
	stage.Play(func(s *stage.Stage) {
		pristine := s.Census()
		meshctl := func(want int, line string) {
			fmt.Println("\n$ meshctl", line)
			command := exec.Command(os.Args[1], strings.Fields(line)...)
			command.Env = append(s.Environment(s.Kubeconfig), "TERM="+os.Getenv("TERM"))
			command.Stdout = os.Stdout
			command.Stderr = os.Stderr
			if err := command.Run(); command.ProcessState.ExitCode() != want {
				s.Fail("meshctl %s should exit %d: %v", line, want, err)
			}
		}

		fmt.Println("Installing Linkerd with viz, and a metrics adapter into Linkerd's namespace.")
		s.InstallLinkerd(stage.Linkerd)
		s.InstallViz(stage.Linkerd)
		s.InstallAdapter("linkerd")
		meshctl(0, "status")
		meshctl(3, "uninstall linkerd --plan")
		meshctl(0, "uninstall linkerd --foreign delete --yes")
		if left := testcluster.Difference(pristine, s.Census()); len(left) > 0 {
			s.Fail("left behind: %q", left)
		}
		fmt.Printf("\nNothing is left: the cluster holds the same %d objects as before the install.\n", len(pristine))

		fmt.Println("\nNow the usual way: kubectl deletes a namespace that holds the adapter, and it hangs.")
		s.StickAdapterNamespace("monitoring")
		fmt.Print("\n$ kubectl get namespace monitoring\n", s.Kubectl("get namespace monitoring"))
		meshctl(0, "repair-namespace monitoring --yes")
		fmt.Print("\n$ kubectl get namespaces\n", s.Kubectl("get namespaces"))
	})
}
