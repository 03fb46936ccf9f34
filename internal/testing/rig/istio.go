//go:build linux

package rig

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/meshctl/meshctl/internal/testing/rig/sds"
)

// The agent fills in this template, and starts Envoy with the result. The stand-in needs only its node.
const (
	bootstrapPath     = "/var/lib/istio/envoy/envoy_bootstrap_tmpl.json"
	bootstrapTemplate = `{"id": "{{ .nodeID }}", "cluster": "{{ .cluster }}", "metadata": {{ .meta_json_str }}}`
)

// dialIstiod connects to a ready pod behind a Service, inside that pod's own network.
func (r *Rig) dialIstiod(host, port string) (net.Conn, error) {
	name := strings.Split(host, ".")
	endpointSlices, err := r.Client.DiscoveryV1().EndpointSlices(name[1]).
		List(r.ctx, metav1.ListOptions{LabelSelector: discoveryv1.LabelServiceName + "=" + name[0]})
	if err != nil {
		return nil, err
	}
	ready := slices.DeleteFunc(r.containersOf(istiod), func(c *container) bool {
		return !slices.ContainsFunc(endpointSlices.Items, func(slice discoveryv1.EndpointSlice) bool {
			return slices.ContainsFunc(slice.Endpoints, func(e discoveryv1.Endpoint) bool {
				return e.TargetRef.UID == c.pod.UID && *e.Conditions.Ready
			})
		})
	})
	if len(ready) == 0 {
		return nil, errors.New(host + " has no endpoints")
	}
	return ready[rand.IntN(len(ready))].Dial(port)
}

// Tally counts handshakes between proxies.
type Tally struct {
	Made, Failed int
	// FirstFailure names the pods and the cause.
	FirstFailure string
}

// Traffic is handshakes that go on until the rig stops.
type Traffic struct {
	mu    sync.Mutex
	tally Tally
}

// Tally returns the counts so far.
func (t *Traffic) Tally() Tally {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.tally
}

// StartTraffic has each proxy shake hands with every other four times a second, from when it is ready until it has
// drained. Each side uses what its agent last gave it.
func (r *Rig) StartTraffic() *Traffic {
	t := &Traffic{}
	r.running.Go(func() {
		wait.UntilWithContext(r.ctx, func(context.Context) {
			proxies := r.proxies()
			for _, client := range proxies {
				for _, server := range proxies {
					if client != server {
						t.count(client, server, shakeHands(client.config, server.config))
					}
				}
			}
		}, time.Second/4)
	})
	return t
}

func (t *Traffic) count(client, server proxy, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.tally.Made++
	if err == nil {
		return
	}
	if t.tally.Failed++; t.tally.Failed == 1 {
		t.tally.FirstFailure = fmt.Sprintf("at %s, %s to %s: %v", time.Now().Format(time.TimeOnly), client.pod,
			server.pod, err)
	}
}

type proxy struct {
	pod    string
	config *tls.Config
}

func (r *Rig) proxies() (proxies []proxy) {
	for pod, secrets := range r.Secrets() {
		config, err := mutualTLS(secrets)
		if r.fault(err); err == nil {
			proxies = append(proxies, proxy{pod, config})
		}
	}
	return proxies
}

// Secrets returns what each proxy that serves has been given, by its pod's path.
func (r *Rig) Secrets() map[string]sds.Secrets {
	all := map[string]sds.Secrets{}
	for _, c := range r.containersOf(agent) {
		if !c.serving.Load() {
			continue
		}
		var secrets sds.Secrets
		text, err := os.ReadFile(filepath.Join(c.root, sds.Path))
		r.fault(errors.Join(err, json.Unmarshal(text, &secrets)))
		all[c.String()] = secrets
	}
	return all
}

// mutualTLS serves for either side. A peer is known by its SPIFFE name, so there is no host name to verify.
func mutualTLS(secrets sds.Secrets) (*tls.Config, error) {
	own, err := tls.X509KeyPair(secrets.Chain, secrets.Key)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(secrets.Roots)
	return &tls.Config{
		MinVersion: tls.VersionTLS13, CurvePreferences: []tls.CurveID{tls.X25519}, SessionTicketsDisabled: true,
		Certificates: []tls.Certificate{own}, ClientAuth: tls.RequireAnyClientCert, InsecureSkipVerify: true,
		VerifyConnection: func(state tls.ConnectionState) error {
			options := x509.VerifyOptions{Roots: roots, Intermediates: x509.NewCertPool()}
			for _, certificate := range state.PeerCertificates[1:] {
				options.Intermediates.AddCert(certificate)
			}
			_, err := state.PeerCertificates[0].Verify(options)
			return err
		},
	}, err
}

// shakeHands uses a pair of sockets, since a side that refuses the other writes while that may be writing too.
func shakeHands(client, server *tls.Config) error {
	sockets, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	shake := func(socket int, side func(net.Conn, *tls.Config) *tls.Conn, config *tls.Config) error {
		file := os.NewFile(uintptr(socket), "proxy")
		conn, err := net.FileConn(file)
		if err := errors.Join(err, file.Close()); err != nil {
			return err
		}
		return errors.Join(side(conn, config).Handshake(), conn.Close())
	}
	served := make(chan error)
	go func() { served <- shake(sockets[1], tls.Server, server) }()
	return errors.Join(shake(sockets[0], tls.Client, client), <-served)
}
