//go:build linux

// Package rig runs other projects' real programs as the pods of a test cluster. Each has a root folder and a network
// of its own, which holds nothing but loopback. It is no part of the product.
package rig

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/meshctl/meshctl/internal/testing/stage"
	"github.com/meshctl/meshctl/internal/testing/testcluster"
)

// The programs in the folder.
const (
	istiod         = "pilot-discovery"
	agent          = "pilot-agent"
	certManager    = "cert-manager-controller"
	helmController = "helm-controller"
	// envoy is the project's own stand-in.
	envoy = "envoy"
)

// programs says which one runs for the last part of an image's name.
var programs = map[string]string{
	"pilot": istiod, "proxyv2": agent, certManager: certManager, helmController: helmController,
}

// Software is what a folder holds, ready to run.
type Software struct {
	folder string
	// copies are on the file system of the pods' roots, so that those can link to them.
	copies string
}

// Open copies a folder's programs into an empty one, and builds the stand-in for Envoy beside them.
func Open(folder, copies string) (*Software, error) {
	for _, name := range programs {
		program, err := os.ReadFile(filepath.Join(folder, name))
		if err != nil {
			return nil, fmt.Errorf("%w; docs/testing.md says what the folder holds", err)
		}
		if err := os.WriteFile(filepath.Join(copies, name), program, 0o700); err != nil {
			return nil, err
		}
	}
	build := exec.Command("go", "build", "-o", copies, filepath.Join(stage.Root(), "internal", "testing", "rig", envoy))
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := build.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("build the stand-in for Envoy: %w\n%s", err, out)
	}
	// The tests start in a new network, whose loopback is down.
	return &Software{folder: folder, copies: copies}, raiseLoopback()
}

// Rig is the container runtime of one cluster's node.
type Rig struct {
	*stage.Stage
	*Software
	// syncPeriod is how often a pod's volumes follow their Secrets and ConfigMaps.
	syncPeriod time.Duration
	ctx        context.Context
	stop       context.CancelFunc
	running    sync.WaitGroup

	mu         sync.Mutex
	containers []*container
	// chartServer is the address that serves Flux's charts, if one does.
	chartServer string
	faults      []error
}

// KubeletSyncPeriod is how long a kubelet lets a volume lag.
const KubeletSyncPeriod = time.Minute

// Start has the node run real programs from now on.
func (software *Software) Start(s *stage.Stage, syncPeriod time.Duration) *Rig {
	r := &Rig{Stage: s, Software: software, syncPeriod: syncPeriod}
	r.ctx, r.stop = context.WithCancel(context.Background())
	s.Node.Use(r.programFor)
	return r
}

// Stop kills every program, and returns what went wrong in the rig itself.
func (r *Rig) Stop() error {
	r.mu.Lock()
	r.stop()
	r.mu.Unlock()
	r.running.Wait()
	return errors.Join(r.faults...)
}

func (r *Rig) fault(err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if err != nil && r.ctx.Err() == nil {
		r.faults = append(r.faults, err)
	}
}

// join reports whether the rig still runs. If so, Stop waits for a call of running.Done.
func (r *Rig) join() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.ctx.Err() == nil {
		r.running.Add(1)
	}
	return r.ctx.Err() == nil
}

func (r *Rig) programFor(pod *corev1.Pod) testcluster.Program {
	for i, spec := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		name, _, _ := strings.Cut(path.Base(spec.Image), ":")
		// An init container that ends would only set up packet rules.
		if ends := i < len(pod.Spec.InitContainers) && spec.RestartPolicy == nil; programs[name] == "" || ends {
			continue
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		c := &container{rig: r, pod: pod, spec: spec, program: programs[name]}
		c.root = filepath.Join(r.Dir, fmt.Sprint("pod", len(r.containers)))
		r.containers = append(r.containers, c)
		return c
	}
	return nil
}

func (r *Rig) containersOf(program string) []*container {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(r.containers), func(c *container) bool { return c.program != program })
}

// Logs returns the end of each program's log, to explain a failed test.
func (r *Rig) Logs() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	var text strings.Builder
	for _, c := range r.containers {
		log := c.Log(false)
		fmt.Fprintf(&text, "── %s\n%s\n", c, log[max(0, len(log)-600):])
	}
	return text.String()
}
