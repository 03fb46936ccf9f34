// Command envoy stands in for Envoy under Istio's real agent. It subscribes to configuration and to secrets as Envoy
// does, and carries no traffic.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"log"
	"net/http"
	"os"
	"slices"
	"sync"
	"time"

	core "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	tls "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/tls/v3"
	discovery "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/meshctl/meshctl/internal/testing/rig/sds"
)

// service is one of the agent's sockets, and the method that streams from it.
type service struct{ socket, method string }

var (
	configuration = service{
		"/etc/istio/proxy/XDS", "/envoy.service.discovery.v3.AggregatedDiscoveryService/StreamAggregatedResources",
	}
	secrets = service{
		"/var/run/secrets/workload-spiffe-uds/socket", "/envoy.service.secret.v3.SecretDiscoveryService/StreamSecrets",
	}
)

const (
	clusterType  = "type.googleapis.com/envoy.config.cluster.v3.Cluster"
	listenerType = "type.googleapis.com/envoy.config.listener.v3.Listener"
	secretType   = "type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.Secret"
)

type proxy struct {
	node core.Node

	mu        sync.Mutex
	listening bool
	secrets   sds.Secrets
}

func main() {
	p := &proxy{}
	bootstrap, err := os.ReadFile(os.Args[slices.Index(os.Args, "-c")+1])
	if err := errors.Join(err, protojson.Unmarshal(bootstrap, &p.node)); err != nil {
		log.Fatal(err)
	}
	// The agent asks istiod for further roots only once it has seen a request for listeners.
	go p.subscribe(configuration, nil, clusterType, listenerType)
	go p.subscribe(secrets, []string{"default"}, secretType)
	go p.subscribe(secrets, []string{"ROOTCA"}, secretType)
	const adminPort, readinessPort = "15000", "15021"
	go func() { log.Fatal(http.ListenAndServe("127.0.0.1:"+adminPort, p)) }()
	log.Fatal(http.ListenAndServe("127.0.0.1:"+readinessPort, p))
}

// ServeHTTP answers the kubelet's probe, and the agent's order to drain.
func (p *proxy) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.listening || p.secrets.Chain == nil || p.secrets.Roots == nil {
		w.WriteHeader(http.StatusServiceUnavailable)
	}
}

func (p *proxy) subscribe(to service, names []string, types ...string) {
	for ; ; time.Sleep(time.Second / 2) {
		log.Printf("%s %s: %v", to.socket, names, p.stream(to, names, types))
	}
}

func (p *proxy) stream(to service, names, types []string) error {
	client, err := grpc.NewClient("unix://"+to.socket, grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		return err
	}
	defer client.Close() //nolint:errcheck // The stream has failed already.
	stream, err := client.NewStream(context.Background(), &grpc.StreamDesc{ServerStreams: true, ClientStreams: true},
		to.method)
	for i := 0; err == nil && i < len(types); i++ {
		err = stream.SendMsg(&discovery.DiscoveryRequest{Node: &p.node, TypeUrl: types[i], ResourceNames: names})
	}
	for err == nil {
		response := &discovery.DiscoveryResponse{}
		if err = stream.RecvMsg(response); err == nil {
			err = errors.Join(p.take(response), stream.SendMsg(&discovery.DiscoveryRequest{
				TypeUrl: response.GetTypeUrl(), ResourceNames: names, VersionInfo: response.GetVersionInfo(),
				ResponseNonce: response.GetNonce(),
			}))
		}
	}
	return err
}

func (p *proxy) take(response *discovery.DiscoveryResponse) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if response.GetTypeUrl() != secretType {
		p.listening = p.listening || response.GetTypeUrl() == listenerType
		return nil
	}
	for _, resource := range response.GetResources() {
		secret := &tls.Secret{}
		if err := resource.UnmarshalTo(secret); err != nil {
			return err
		}
		if own := secret.GetTlsCertificate(); own != nil {
			p.secrets.Chain = own.GetCertificateChain().GetInlineBytes()
			p.secrets.Key = own.GetPrivateKey().GetInlineBytes()
		} else {
			p.secrets.Roots = secret.GetValidationContext().GetTrustedCa().GetInlineBytes()
		}
	}
	text, err := json.Marshal(p.secrets)
	return errors.Join(err, os.WriteFile(sds.Path+".new", text, 0o600), os.Rename(sds.Path+".new", sds.Path))
}
