package testcluster

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"
)

const (
	// NodeName is the one node that has a kubelet. Pods bound to any other are never started or stopped.
	NodeName = "node"
	// ShutdownTime is how long a pod takes to stop.
	ShutdownTime = time.Second
	// FaultAnnotation gives a pod one of the faults.
	FaultAnnotation = "test/fault"
	// HostAnnotation makes a pod stand for a server outside the cluster, which the API server calls by that name.
	HostAnnotation = "test/host"
)

// The faults that a pod can have.
const (
	NeverReady    = "never-ready"
	Unschedulable = "unschedulable"
	CrashLooping  = "crash-looping"
	// Firewalled pods are ready, and calls to them hang.
	Firewalled = "firewalled"
	// Refusing pods are ready, and calls to them are refused.
	Refusing = "refusing"
	// Denying pods deny every pod that they are asked about.
	Denying = "denying"
	// Slow pods answer one admission request at a time, in a quarter of a second each.
	Slow = "slow"
	// Undead pods never end.
	Undead = "undead"
	// Failing pods of a Job exit with an error; Endless ones never exit.
	Failing = "failing"
	Endless = "endless"
)

// Node stands in for the scheduler, the kubelet, and the programs in the pods.
type Node struct {
	cluster  *Cluster
	ctx      context.Context
	listener net.Listener
	runtime  atomic.Pointer[Runtime]
	version  *version.Version

	mu     sync.Mutex
	serial int
	// log is that of each of the model's pods.
	log string
	// ends holds, for each pod that has been seen, what tells its program to end. It is nil for the model's pods.
	ends     map[types.UID]context.CancelFunc
	stopping map[types.UID]bool
	byIP     map[string]*runningPod
}

type runningPod struct {
	// pod is guarded by the node's mutex.
	pod *corev1.Pod
	// certificates are read once, at the start: a pod goes on serving its old one after a rotation.
	certificates []tls.Certificate
	busy         sync.Mutex
	// program is nil where the model stands in for it.
	program Program
}

func startNode(ctx context.Context, c *Cluster) (*Node, error) {
	n := &Node{
		cluster: c, ctx: ctx, ends: map[types.UID]context.CancelFunc{}, stopping: map[types.UID]bool{},
		byIP: map[string]*runningPod{},
	}
	server, err := c.Client.Discovery().ServerVersion()
	if err != nil {
		return nil, err
	}
	n.version = version.MustParseGeneric(server.GitVersion)
	nodes := c.Client.CoreV1().Nodes()
	node, err := nodes.Create(ctx, &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: NodeName, Labels: map[string]string{corev1.LabelOSStable: "linux"}},
		Status: corev1.NodeStatus{
			Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
			// The API server asks for logs under this name, through the node's socket.
			Addresses: []corev1.NodeAddress{{Type: corev1.NodeHostName, Address: NodeName}},
			NodeInfo:  corev1.NodeSystemInfo{KubeletVersion: server.GitVersion},
		},
	}, metav1.CreateOptions{})
	if err != nil {
		return nil, err
	}
	// Admission taints every new node as not ready.
	if _, err := nodes.Patch(ctx, node.Name, types.MergePatchType, []byte(`{"spec":{"taints":null}}`),
		metav1.PatchOptions{}); err != nil {
		return nil, err
	}
	factory := informers.NewSharedInformerFactoryWithOptions(c.Client, 0)
	pods := informers.NewSharedInformerFactoryWithOptions(c.Client, 0,
		informers.WithTweakListOptions(func(o *metav1.ListOptions) {
			o.FieldSelector = "spec.schedulerName=" + corev1.DefaultSchedulerName
		}))
	if err := handle(pods.Core().V1().Pods().Informer(), n.syncPod, n.forgetPod); err != nil {
		return nil, err
	}
	if err := n.actAsMeshAgents(factory); err != nil {
		return nil, err
	}
	pods.Start(ctx.Done())
	factory.Start(ctx.Done())
	return n, n.serve()
}

func handle[T any](informer cache.SharedIndexInformer, changed, deleted func(T)) error {
	call := func(f func(T), object any) {
		if typed, ok := object.(T); ok && f != nil {
			f(typed)
		}
	}
	_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(o any) { call(changed, o) },
		UpdateFunc: func(_, o any) { call(changed, o) },
		DeleteFunc: func(o any) { call(deleted, o) },
	})
	return err
}

// persist repeats a write through webhook failures and restarts of the API server, as a kubelet would.
func (n *Node) persist(write func() error) {
	for n.ctx.Err() == nil {
		if err := write(); err == nil || apierrors.IsNotFound(err) || apierrors.IsConflict(err) ||
			apierrors.IsInvalid(err) {
			return
		}
		time.Sleep(200 * time.Millisecond)
	}
}

func (n *Node) syncPod(pod *corev1.Pod) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if running := n.byIP[pod.Status.PodIP]; running != nil {
		running.pod = pod
	}
	end, seen := n.ends[pod.UID]
	switch fault := pod.Annotations[FaultAnnotation]; {
	case pod.Spec.NodeName != "" && pod.Spec.NodeName != NodeName:
	case pod.DeletionTimestamp != nil && end != nil:
		end()
	case pod.DeletionTimestamp != nil:
		if fault != Undead && !n.stopping[pod.UID] && ptr.Deref(pod.DeletionGracePeriodSeconds, 0) > 0 {
			n.stopping[pod.UID] = true
			time.AfterFunc(ShutdownTime, func() { n.stop(pod) })
		}
	case !seen:
		n.serial++
		ip := fmt.Sprintf("10.244.%d.%d", n.serial/250, n.serial%250+1)
		ending, program := n.ctx, n.programFor(pod, ip)
		if program != nil {
			ending, end = context.WithCancel(n.ctx)
		}
		n.ends[pod.UID] = end
		go n.start(ending, pod, ip, program)
	}
}

func (n *Node) forgetPod(pod *corev1.Pod) {
	n.mu.Lock()
	defer n.mu.Unlock()
	delete(n.byIP, pod.Status.PodIP)
	if end := n.ends[pod.UID]; end != nil {
		end()
	}
}

func (n *Node) stop(pod *corev1.Pod) {
	n.persist(func() error {
		return n.cluster.Client.CoreV1().Pods(pod.Namespace).Delete(n.ctx, pod.Name, metav1.DeleteOptions{
			GracePeriodSeconds: ptr.To[int64](0), Preconditions: &metav1.Preconditions{UID: &pod.UID},
		})
	})
}

func (n *Node) start(ending context.Context, pod *corev1.Pod, ip string, program Program) {
	pods := n.cluster.Client.CoreV1().Pods(pod.Namespace)
	status := startedStatus(pod, ip)
	if pod.Annotations[FaultAnnotation] == Unschedulable {
		status = corev1.PodStatus{Phase: corev1.PodPending, Conditions: []corev1.PodCondition{{
			Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable,
			Message: "0/1 nodes are available: 1 Insufficient cpu.",
		}}}
	} else if pod.Spec.NodeName == "" {
		n.persist(func() error {
			return pods.Bind(n.ctx, &corev1.Binding{
				ObjectMeta: metav1.ObjectMeta{Name: pod.Name, UID: pod.UID},
				Target:     corev1.ObjectReference{Name: NodeName},
			}, metav1.CreateOptions{})
		})
	}
	n.enrol(pod)
	running := &runningPod{pod: pod, certificates: n.mountedCertificates(pod), program: program}
	n.mu.Lock()
	n.byIP[ip] = running
	n.mu.Unlock()
	if program != nil {
		n.runProgram(ending, pod, program, status)
		return
	}
	// It comes first, so that a cluster whose pods are all ready is at rest.
	n.announce(pod)
	n.persist(func() error { return n.SetStatus(n.ctx, pod, status) })
	if pod.Annotations[FaultAnnotation] == CrashLooping {
		n.keepCrashing(pod, status)
	}
}

func (n *Node) mountedCertificates(pod *corev1.Pod) (certificates []tls.Certificate) {
	for _, volume := range pod.Spec.Volumes {
		// istiod signs with that one, and does not serve with it.
		if volume.Secret == nil || volume.Name == "cacerts" {
			continue
		}
		if secret, err := n.cluster.Client.CoreV1().Secrets(pod.Namespace).
			Get(n.ctx, volume.Secret.SecretName, metav1.GetOptions{}); err == nil {
			if pair, err := tls.X509KeyPair(secret.Data[corev1.TLSCertKey],
				secret.Data[corev1.TLSPrivateKeyKey]); err == nil {
				certificates = append(certificates, pair)
			}
		}
	}
	return certificates
}
