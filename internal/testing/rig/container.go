//go:build linux

package rig

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/utils/ptr"
)

const (
	binaries      = "/usr/local/bin"
	apiServerPort = "6443"
	// firstBackoff is a fifth of a kubelet's, to keep tests short.
	firstBackoff = 2 * time.Second
)

// container is the one container of a pod that really runs.
type container struct {
	rig     *Rig
	pod     *corev1.Pod
	spec    corev1.Container
	program string
	root    string

	network atomic.Pointer[network]
	// serving is set from when the program is first ready until it has ended.
	serving atomic.Bool
	// volumes and tokens are used by one goroutine at a time.
	volumes map[string]volumeFiles
	tokens  map[string]string
}

func (c *container) String() string { return c.pod.Namespace + "/" + c.pod.Name }

// Dial connects to one of the program's ports.
func (c *container) Dial(port string) (net.Conn, error) {
	if n := c.network.Load(); n != nil {
		return n.dial(port)
	}
	return nil, errors.New("the pod has not started")
}

func (c *container) logFile(previous bool) string {
	if previous {
		return c.root + ".previous.log"
	}
	return c.root + ".log"
}

// Log returns what the program wrote in its last run, or in the last that crashed.
func (c *container) Log(previous bool) []byte {
	log, _ := os.ReadFile(c.logFile(previous))
	return log
}

// Run does a kubelet's work for the container, until the pod is ending and the program has ended.
func (c *container) Run(ending context.Context, report func(corev1.ContainerStatus)) {
	if !c.rig.join() {
		return
	}
	defer c.rig.running.Done()
	ending, end := context.WithCancel(ending)
	defer end()
	defer context.AfterFunc(c.rig.ctx, end)()
	// The network outlasts the program, which goes on talking while it drains.
	lifetime, release := context.WithCancel(context.Background())
	defer release()

	status := corev1.ContainerStatus{Name: c.spec.Name, Image: c.spec.Image, State: waiting("ContainerCreating")}
	report(status)
	if wait.PollUntilContextCancel(ending, time.Second/2, true, func(ctx context.Context) (bool, error) {
		return c.syncVolumes(ctx) == nil, nil
	}) != nil {
		return
	}
	env, err := c.environment()
	if err == nil {
		err = c.furnish(lifetime, env)
	}
	// A kubelet keeps what a volume has if it cannot read the source.
	go wait.UntilWithContext(lifetime, func(ctx context.Context) { _ = c.syncVolumes(ctx) }, c.rig.syncPeriod)
	for backoff := time.Duration(0); err == nil && ending.Err() == nil; backoff = max(2*backoff, firstBackoff) {
		var exit corev1.ContainerStateTerminated
		if exit, err = c.runOnce(ending, env, status, report); err != nil || ending.Err() != nil {
			break
		}
		err = os.WriteFile(c.logFile(true), c.Log(false), 0o600)
		status.State, status.LastTerminationState.Terminated = waiting("CrashLoopBackOff"), &exit
		report(status)
		status.RestartCount++
		select {
		case <-time.After(backoff):
		case <-ending.Done():
		}
	}
	if err != nil && ending.Err() == nil {
		c.rig.fault(fmt.Errorf("%s: %w", c, err))
	}
}

func waiting(reason string) corev1.ContainerState {
	return corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason}}
}

// furnish gives the container what its image and the cluster's network would.
func (c *container) furnish(ctx context.Context, env environment) error {
	n, err := newNetwork(ctx)
	if err != nil {
		return err
	}
	c.network.Store(n)
	files := map[string]string{
		"/dev/null": "", "/tmp/.keep": "", binaries + "/.keep": "", "/etc/resolv.conf": "nameserver " + loopback + "\n",
	}
	hosts := []string{loopback, "localhost"}
	errs := []error{n.forward(apiServerPort, func() (net.Conn, error) {
		return net.Dial("tcp", strings.TrimPrefix(c.rig.Config.Host, "https://"))
	})}
	switch c.program {
	case agent:
		files[bootstrapPath] = bootstrapTemplate
		host, port, err := net.SplitHostPort(env.values["CA_ADDR"])
		hosts = append(hosts, host)
		errs = append(errs, err, n.forward(port, func() (net.Conn, error) { return c.rig.dialIstiod(host, port) }))
	case helmController:
		errs = append(errs, n.forward(chartServerPort, c.rig.dialChartServer))
	}
	files["/etc/hosts"] = strings.Join(hosts, " ") + "\n"
	for name, content := range files {
		errs = append(errs, writeFile(filepath.Join(c.root, name), []byte(content)))
	}
	for _, name := range []string{c.program, envoy} {
		errs = append(errs, os.Link(filepath.Join(c.rig.copies, name), filepath.Join(c.root, binaries, name)))
	}
	return errors.Join(errs...)
}

func writeFile(path string, content []byte) error {
	return errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, content, 0o600))
}

// runOnce starts the program, reports its readiness, and returns how it ended.
func (c *container) runOnce(
	ending context.Context, env environment, status corev1.ContainerStatus, report func(corev1.ContainerStatus),
) (exit corev1.ContainerStateTerminated, err error) {
	log, err := os.Create(c.logFile(false))
	if err != nil {
		return exit, err
	}
	defer log.Close() //nolint:errcheck // The child has its own copy.
	command := exec.CommandContext(ending, filepath.Join(binaries, c.program), env.expandAll(c.spec.Args)...)
	command.Dir, command.Env, command.Stdout, command.Stderr = "/", env.list(), log, log
	// As the first process of its namespace, it takes its children with it.
	command.SysProcAttr = &syscall.SysProcAttr{Chroot: c.root, Cloneflags: syscall.CLONE_NEWPID}
	command.Cancel = func() error { return command.Process.Signal(syscall.SIGTERM) }
	command.WaitDelay = time.Duration(ptr.Deref(c.pod.Spec.TerminationGracePeriodSeconds, 30)) * time.Second
	if err := c.network.Load().inside(command.Start); err != nil {
		return exit, fmt.Errorf("start %s, which must be linked statically: %w", c.program, err)
	}
	defer context.AfterFunc(c.rig.ctx, func() { _ = command.Process.Kill() })()
	alive, exited := context.WithCancel(context.Background())
	go func() {
		_ = command.Wait()
		exited()
	}()
	status.State = corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: metav1.Now()}}
	status.Started = ptr.To(true)
	report(status)
	wait.UntilWithContext(alive, func(context.Context) {
		if ready := c.probe(); ready != status.Ready {
			c.serving.Store(ready || c.serving.Load())
			status.Ready = ready
			report(status)
		}
	}, time.Second/2)
	c.serving.Store(false)
	return corev1.ContainerStateTerminated{
		ExitCode: int32(command.ProcessState.ExitCode()), Reason: "Error",
		StartedAt: status.State.Running.StartedAt, FinishedAt: metav1.Now(),
	}, nil
}

func (c *container) probe() bool {
	if c.spec.ReadinessProbe == nil {
		return true
	}
	get := c.spec.ReadinessProbe.HTTPGet
	client := http.Client{Timeout: 10 * time.Second, Transport: &http.Transport{
		DisableKeepAlives: true,
		DialContext: func(context.Context, string, string) (net.Conn, error) {
			return c.Dial(get.Port.String())
		},
	}}
	response, err := client.Get("http://localhost" + get.Path)
	return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
}
