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
	listener "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	connections "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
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
	routeType    = "type.googleapis.com/envoy.config.route.v3.RouteConfiguration"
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
	go p.subscribe(configuration, nil, clusterType)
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

func (p *proxy) subscribe(to service, names []string, first string) {
	for ; ; time.Sleep(time.Second / 2) {
		log.Printf("%s %s: %v", to.socket, names, p.stream(to, names, first))
	}
}

func (p *proxy) stream(to service, names []string, first string) error {
	client, err := grpc.NewClient("unix://"+to.socket, grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		return err
	}
	defer client.Close() //nolint:errcheck // The stream has failed already.
	stream, err := client.NewStream(context.Background(), &grpc.StreamDesc{ServerStreams: true, ClientStreams: true},
		to.method)
	asked := map[string][]string{}
	ask := func(typeURL string, names []string) error {
		if _, already := asked[typeURL]; already {
			return nil
		}
		asked[typeURL] = names
		return stream.SendMsg(&discovery.DiscoveryRequest{Node: &p.node, TypeUrl: typeURL, ResourceNames: names})
	}
	if err == nil {
		err = ask(first, names)
	}
	for err == nil {
		response := &discovery.DiscoveryResponse{}
		if err := stream.RecvMsg(response); err != nil {
			return err
		}
		typeURL := response.GetTypeUrl()
		err = errors.Join(p.take(response), stream.SendMsg(&discovery.DiscoveryRequest{
			TypeUrl: typeURL, ResourceNames: asked[typeURL], VersionInfo: response.GetVersionInfo(),
			ResponseNonce: response.GetNonce(),
		}))
		// This is Envoy's order. The agent asks istiod for further roots once it has seen the request for listeners.
		if routes := routesOf(response); typeURL == clusterType {
			err = errors.Join(err, ask(listenerType, nil))
		} else if len(routes) > 0 {
			err = errors.Join(err, ask(routeType, routes))
		}
	}
	return err
}

// routesOf names the routes without which Envoy does not start the listeners of a response.
func routesOf(response *discovery.DiscoveryResponse) (names []string) {
	for _, resource := range response.GetResources() {
		l := &listener.Listener{}
		if resource.UnmarshalTo(l) != nil {
			continue
		}
		for _, chain := range l.GetFilterChains() {
			for _, filter := range chain.GetFilters() {
				manager := &connections.HttpConnectionManager{}
				if filter.GetTypedConfig().UnmarshalTo(manager) == nil && manager.GetRds() != nil {
					names = append(names, manager.GetRds().GetRouteConfigName())
				}
			}
		}
	}
	return names
}

func (p *proxy) take(response *discovery.DiscoveryResponse) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if response.GetTypeUrl() != secretType {
		p.listening = p.listening || response.GetTypeUrl() == routeType ||
			response.GetTypeUrl() == listenerType && len(routesOf(response)) == 0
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
