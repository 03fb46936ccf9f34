package testcluster

import (
	"context"
	"io"
	"net"
	"net/http"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// Program is a real one that runs for a pod, in place of the node's model of it.
type Program interface {
	// Run reports each state of the program's container. It returns once the pod is ending and the program has ended.
	Run(ending context.Context, report func(corev1.ContainerStatus))
	// Dial connects to one of its ports.
	Dial(port string) (net.Conn, error)
	// Log returns what it wrote in its last run, or in the last that crashed.
	Log(previous bool) []byte
}

// Runtime returns the program for a pod that has its node and its address, or nil to leave the pod to the model.
type Runtime func(*corev1.Pod) Program

// Use gives the node a runtime for the pods that start from now on. The node then stops acting as istiod.
func (n *Node) Use(runtime Runtime) { n.runtime.Store(&runtime) }

func (n *Node) programFor(pod *corev1.Pod, ip string) Program {
	runtime := n.runtime.Load()
	if runtime == nil {
		return nil
	}
	placed := pod.DeepCopy()
	placed.Spec.NodeName, placed.Status.PodIP = NodeName, ip
	return (*runtime)(placed)
}

// runProgram returns when the pod has ended. Its status is the model's, but for the program's own container.
func (n *Node) runProgram(ending context.Context, pod *corev1.Pod, program Program, status corev1.PodStatus) {
	program.Run(ending, func(container corev1.ContainerStatus) {
		for _, statuses := range [][]corev1.ContainerStatus{status.InitContainerStatuses, status.ContainerStatuses} {
			for i := range statuses {
				if statuses[i].Name == container.Name {
					statuses[i] = container
				}
			}
		}
		status.Conditions = readiness(container.Ready)
		n.persist(func() error { return n.SetStatus(n.ctx, pod, status) })
	})
	n.stop(pod)
}

// Splice copies between two connections until either ends, and closes both.
func Splice(a, b net.Conn) {
	pass := func(to, from net.Conn) {
		_, _ = io.Copy(to, from)
		_, _ = to.Close(), from.Close()
	}
	go pass(a, b)
	pass(b, a)
}

// SetLog gives each of the model's pods a log.
func (n *Node) SetLog(log string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.log = log
}

// serveLog answers as a kubelet does at /containerLogs/NAMESPACE/POD/CONTAINER.
func (n *Node) serveLog(w http.ResponseWriter, request *http.Request) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, running := range n.byIP {
		pod := running.pod
		if !strings.HasPrefix(request.URL.Path, "/containerLogs/"+pod.Namespace+"/"+pod.Name+"/") {
			continue
		}
		if running.program == nil {
			_, _ = io.WriteString(w, n.log)
		} else {
			_, _ = w.Write(running.program.Log(request.URL.Query().Get("previous") == "true"))
		}
		return
	}
	http.NotFound(w, request)
}
