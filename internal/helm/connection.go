package helm

import (
	"context"
	"log/slog"
	"strings"
	"sync"
	"time"

	"helm.sh/helm/v4/pkg/action"
	"helm.sh/helm/v4/pkg/kube"
	release "helm.sh/helm/v4/pkg/release/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/discovery/cached/memory"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/restmapper"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/meshctl/meshctl/model"
)

// FieldManager is the only manager whose fields Helm 4 takes over without a conflict.
const FieldManager = "helm"

var useHelmsFieldManager = sync.OnceFunc(func() { kube.ManagedFieldsManager = FieldManager })

// connection gives Helm meshctl's client settings, and a discovery cache that lasts for one action.
type connection struct {
	config    *rest.Config
	namespace string
	discovery discovery.CachedDiscoveryInterface
	mapper    meta.RESTMapper
}

func (g *connection) ToRESTConfig() (*rest.Config, error) { return rest.CopyConfig(g.config), nil }

func (g *connection) ToDiscoveryClient() (discovery.CachedDiscoveryInterface, error) {
	return g.discovery, nil
}

func (g *connection) ToRESTMapper() (meta.RESTMapper, error) { return g.mapper, nil }

func (g *connection) ToRawKubeConfigLoader() clientcmd.ClientConfig {
	return clientcmd.NewDefaultClientConfig(clientcmdapi.Config{},
		&clientcmd.ConfigOverrides{Context: clientcmdapi.Context{Namespace: g.namespace}})
}

// configure makes a configuration for one action; Helm's actions change theirs.
// amend, unless nil, may change the new revision before anything is written.
func (d *Deployment) configure(
	ctx context.Context, limits Limits, amend func(*release.Release) error,
) (*action.Configuration, *guardedClient, error) {
	useHelmsFieldManager()
	g := &connection{config: d.client.Config(ctx), namespace: d.Namespace}
	direct, err := discovery.NewDiscoveryClientForConfig(g.config)
	if err != nil {
		return nil, nil, err
	}
	g.discovery = memory.NewMemCacheClient(direct)
	g.mapper = restmapper.NewDeferredDiscoveryRESTMapper(g.discovery)
	config := action.NewConfiguration(action.ConfigurationSetLogger(slog.DiscardHandler))
	if err := config.Init(g, d.storageNamespace(), strings.ToLower(d.recordKind(limits))); err != nil {
		return nil, nil, err
	}
	if d.recordKind(limits) == "Secret" {
		core, err := corev1client.NewForConfig(g.config)
		if err != nil {
			return nil, nil, err
		}
		config.Releases.Driver = quickSecrets{config.Releases.Driver, core.Secrets(d.storageNamespace())}
	}
	exact := map[int]Values{}
	for _, revision := range d.history {
		exact[revision.Version] = revision.Config
	}
	config.Releases.Driver = stamping{config.Releases.Driver, limits, amend, exact}
	client := kube.New(g)
	client.Namespace = d.Namespace
	client.SetLogger(slog.DiscardHandler)
	guarded := &guardedClient{
		Client: client, mayPrune: limits.MayPrune, witness: limits.Witness, dataFrom: byKey(limits.DataFrom),
		serverSide: d.serverSide(),
	}
	guarded.heldUntil = func(mapping *meta.RESTMapping) time.Time { return d.heldUntil(ctx, mapping) }
	for _, revision := range d.history {
		if d.base != nil && model.RevisionOf(revision.source) != d.Existing.DeployedRevision {
			guarded.unfinished = append(guarded.unfinished, modernise(d.snapshot, revision.Manifest))
		}
	}
	config.KubeClient = guarded
	return config, guarded, nil
}
