// Package testcluster runs a real Kubernetes control plane on loopback, with a simulated node.
// It serves the tests, the demo and the benchmarks, and is no part of the product.
package testcluster

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"

	"go.etcd.io/etcd/server/v3/embed"
	"go.uber.org/zap"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
)

// ToolsVariable names the folder that holds kube-apiserver, kube-controller-manager, kubectl, helm and helm4.
const ToolsVariable = "MESHCTL_TEST_BIN"

// The users of the cluster. Only the operator's requests are audited.
const (
	operator = "operator"
	staff    = "staff"
)

// Cluster is a running control plane.
type Cluster struct {
	// Dir holds its files and logs.
	Dir string
	// Kubeconfig is for the program under test; StaffKubeconfig is for whoever stages and inspects.
	Kubeconfig      string
	StaffKubeconfig string
	// Config and Client are the staff's.
	Config *rest.Config
	Client kubernetes.Interface
	Node   *Node

	authority   *Authority
	port        int
	etcd        *embed.Etcd
	apiServer   *process
	controllers *process
	stop        context.CancelFunc
	beginning   beginning
	environment []string
}

// Tool returns the path of one of the programs, or says how to get it.
func Tool(name string) (string, error) {
	folder := os.Getenv(ToolsVariable)
	path, err := exec.LookPath(filepath.Join(folder, name))
	if folder == "" || err != nil {
		return "", fmt.Errorf("%s is missing: run this through make, which installs it, "+
			"or set %s to a folder that has it", name, ToolsVariable)
	}
	return path, nil
}

// Start returns once the cluster can run pods. Any variables go to its programs.
func Start(environment ...string) (*Cluster, error) {
	// Not under the caller's folder: the path of a Unix socket must be short.
	dir, err := os.MkdirTemp("", "cluster")
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	c := &Cluster{Dir: dir, stop: stop, environment: environment}
	if err := c.start(ctx); err != nil {
		c.Stop()
		return nil, err
	}
	return c, nil
}

func (c *Cluster) path(name string) string { return filepath.Join(c.Dir, name) }

func (c *Cluster) start(ctx context.Context) (err error) {
	if c.authority, err = NewAuthority("test cluster"); err != nil {
		return err
	}
	if err = c.startEtcd(); err != nil {
		return err
	}
	// Another program can take the port between its choice and its use.
	for range 3 {
		if err = errors.Join(c.choosePort(), c.writeFiles()); err != nil {
			return err
		}
		if c.Client, err = kubernetes.NewForConfig(c.Config); err != nil {
			return err
		}
		if err = c.startAPIServer(ctx); err == nil {
			break
		}
	}
	if err == nil {
		err = c.startControllers(ctx)
	}
	if err == nil {
		c.Node, err = startNode(ctx, c)
	}
	if err != nil {
		return err
	}
	if os.Getenv(lagVariable) != "" {
		go c.lag(ctx)
	}
	return c.noteBeginning(ctx)
}

func (c *Cluster) startControllers(ctx context.Context) (err error) {
	c.controllers, err = c.spawn("kube-controller-manager",
		"--kubeconfig="+c.StaffKubeconfig, "--leader-elect=false", "--secure-port=0",
		"--controllers=*,-nodelifecycle,-attachdetach",
		"--service-account-private-key-file=accounts.key", "--root-ca-file=ca.crt")
	if err != nil {
		return err
	}
	return c.controllers.await(func() error {
		for _, namespace := range []string{"default", "kube-system", "kube-public", "kube-node-lease"} {
			_, accountErr := c.Client.CoreV1().ServiceAccounts(namespace).Get(ctx, "default", metav1.GetOptions{})
			_, bundleErr := c.Client.CoreV1().ConfigMaps(namespace).Get(ctx, "kube-root-ca.crt", metav1.GetOptions{})
			if err := errors.Join(accountErr, bundleErr); err != nil {
				return err
			}
		}
		return nil
	})
}

func (c *Cluster) choosePort() error {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return err
	}
	c.port = listener.Addr().(*net.TCPAddr).Port //nolint:forcetypeassert // It is a TCP listener.
	return listener.Close()
}

func (c *Cluster) startEtcd() (err error) {
	config := embed.NewConfig()
	config.Dir, config.UnsafeNoFsync = c.path("etcd"), true
	config.ZapLoggerBuilder = embed.NewZapLoggerBuilder(zap.NewNop())
	anyPort := []url.URL{{Scheme: "http", Host: "127.0.0.1:0"}}
	config.ListenClientUrls = anyPort
	config.AdvertiseClientUrls = anyPort
	config.ListenPeerUrls = anyPort
	// Short timers would keep every idle cluster busy.
	config.TickMs, config.ElectionMs, config.BackendBatchInterval = 200, 1000, 5*time.Second
	if c.etcd, err = embed.StartEtcd(config); err != nil {
		return fmt.Errorf("start etcd: %w", err)
	}
	select {
	case <-c.etcd.Server.ReadyNotify():
		return nil
	case <-time.After(startupLimit):
		return errors.New("etcd did not become ready")
	}
}

func (c *Cluster) startAPIServer(ctx context.Context) (err error) {
	c.apiServer, err = c.spawn("kube-apiserver", "--etcd-servers=http://"+c.etcd.Clients[0].Addr().String(),
		"--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--secure-port="+strconv.Itoa(c.port),
		"--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.96.0.0/16", "--allow-privileged=true",
		"--tls-cert-file=server.crt", "--tls-private-key-file=server.key", "--token-auth-file=tokens.csv",
		"--authorization-mode=RBAC",
		"--service-account-issuer=https://kubernetes.default.svc", "--service-account-key-file=accounts.key",
		"--service-account-signing-key-file=accounts.key",
		// With these two, every call to a pod goes to the node's socket, and no packet goes to a pod or Service
		// address.
		"--enable-aggregator-routing=true", "--egress-selector-config-file=egress.yaml",
		"--audit-policy-file=audit.yaml", "--audit-log-path=audit.log", "--audit-log-maxsize=4000",
		// No test needs these, and they cost processor time.
		"--enable-priority-and-fairness=false", "--etcd-count-metric-poll-period=0")
	if err != nil {
		return err
	}
	return c.apiServer.await(func() error {
		return c.Client.CoreV1().RESTClient().Get().AbsPath("/readyz").MaxRetries(0).Do(ctx).Error()
	})
}

// RestartAPIServer kills the API server and starts another on the same port.
func (c *Cluster) RestartAPIServer(ctx context.Context) error {
	c.apiServer.kill()
	return c.startAPIServer(ctx)
}

// StopControllers ends the controller manager, so that a staged state stays as it is.
func (c *Cluster) StopControllers() { c.controllers.kill() }

// Stop ends the cluster and removes its files.
func (c *Cluster) Stop() {
	c.stop()
	c.controllers.kill()
	c.apiServer.kill()
	if c.etcd != nil {
		c.etcd.Close()
	}
	_ = os.RemoveAll(c.Dir)
}

// BecomeCloneOf gives kube-system another cluster's UID, as if the two had been made from one image.
func (c *Cluster) BecomeCloneOf(ctx context.Context, other *Cluster) error {
	own, ownErr := c.Client.CoreV1().Namespaces().Get(ctx, metav1.NamespaceSystem, metav1.GetOptions{})
	theirs, err := other.Client.CoreV1().Namespaces().Get(ctx, metav1.NamespaceSystem, metav1.GetOptions{})
	if err := errors.Join(ownErr, err); err != nil {
		return err
	}
	key := []byte("/registry/namespaces/" + metav1.NamespaceSystem)
	stored, err := c.etcd.Server.Range(ctx, &etcdserverpb.RangeRequest{Key: key})
	if err != nil {
		return err
	}
	value := bytes.ReplaceAll(stored.Kvs[0].Value, []byte(own.UID), []byte(theirs.UID))
	_, err = c.etcd.Server.Put(ctx, &etcdserverpb.PutRequest{Key: key, Value: value})
	return err
}
