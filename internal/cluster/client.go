// Package cluster does all the talking to Kubernetes: snapshots, guarded writes, waits, probes and the lock.
package cluster

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	"github.com/meshctl/meshctl/model"
)

// Parallel is the most requests that meshctl has in flight, watches aside.
const Parallel = 16

// FieldManager is the name under which meshctl writes.
const FieldManager = "meshctl"

// Client talks to one cluster.
type Client struct {
	config    *rest.Config
	link      *link
	typed     kubernetes.Interface
	protobuf  rest.Interface
	dynamic   dynamic.Interface
	metadata  metadata.Interface
	discovery *discovery.DiscoveryClient

	mu        sync.RWMutex
	resources map[model.Type]model.Resource
}

// New prepares a client. Each request is retried through transient faults for as long as patience allows.
func New(config *rest.Config, patience time.Duration) (*Client, error) {
	c := &Client{config: rest.CopyConfig(config), link: &link{patience: patience}}
	// Concurrency is bounded instead, and the server's own flow control is obeyed.
	c.config.QPS, c.config.RateLimiter = -1, nil
	c.config.WarningHandler = rest.NoWarnings{}
	c.config.Wrap(func(next http.RoundTripper) http.RoundTripper { return &retrier{next: next, link: c.link} })
	httpClient, err := rest.HTTPClientFor(c.config)
	if err != nil {
		return nil, fmt.Errorf("set up the connection: %w", err)
	}
	if c.typed, err = kubernetes.NewForConfigAndClient(c.config, httpClient); err != nil {
		return nil, err
	}
	if c.dynamic, err = dynamic.NewForConfigAndClient(c.config, httpClient); err != nil {
		return nil, err
	}
	if c.metadata, err = metadata.NewForConfigAndClient(c.config, httpClient); err != nil {
		return nil, err
	}
	if c.discovery, err = discovery.NewDiscoveryClientForConfigAndClient(c.config, httpClient); err != nil {
		return nil, err
	}
	c.protobuf, err = rest.UnversionedRESTClientForConfigAndClient(protobufConfig(c.config), httpClient)
	return c, err
}

func protobufConfig(config *rest.Config) *rest.Config {
	config = rest.CopyConfig(config)
	config.GroupVersion = &schema.GroupVersion{Version: "v1"}
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme()).WithoutConversion()
	config.AcceptContentTypes = runtime.ContentTypeProtobuf + "," + runtime.ContentTypeJSON
	return config
}

// Config returns a configuration that shares the client's retries, and whose requests fail once ctx ends.
// That is the only way to stop a library that takes no context.
func (c *Client) Config(ctx context.Context) *rest.Config {
	config := rest.CopyConfig(c.config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return &bound{next: next, ctx: ctx} })
	return config
}

// Now is the time by the API server's clock, which is the one that stamps objects.
func (c *Client) Now() time.Time { return time.Now().Add(c.link.clockSkew()) }

// resource says how a ref's type is served, in the ref's own version.
func (c *Client) resource(ctx context.Context, ref model.Ref) (model.Resource, error) {
	resource, ok := c.served(ref.Type())
	if !ok {
		if _, err := c.discover(ctx); err != nil {
			return resource, err
		}
		if resource, ok = c.served(ref.Type()); !ok {
			return resource, &unservedError{Type: ref.Type()}
		}
	}
	resource.APIVersion = ref.APIVersion
	return resource, nil
}

func (c *Client) served(t model.Type) (model.Resource, bool) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	resource, ok := c.resources[t]
	return resource, ok
}

// unservedError says that the cluster has no such type.
type unservedError struct{ Type model.Type }

func (e *unservedError) Error() string { return "the cluster does not serve " + string(e.Type) }

func gvr(r model.Resource) schema.GroupVersionResource {
	return schema.GroupVersionResource{
		Group: r.Type.Group(), Version: r.APIVersion[strings.LastIndex(r.APIVersion, "/")+1:], Resource: r.Plural,
	}
}

func (c *Client) objects(ctx context.Context, ref model.Ref) (dynamic.ResourceInterface, error) {
	resource, err := c.resource(ctx, ref)
	if err != nil {
		return nil, err
	}
	return c.dynamic.Resource(gvr(resource)).Namespace(ref.Namespace), nil
}
