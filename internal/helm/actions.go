package helm

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"helm.sh/helm/v3/pkg/action"
	"helm.sh/helm/v3/pkg/kube"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/restmapper"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/meshctl/meshctl/model"
)

// maxHistory is the helm program's default; the SDK's own is unlimited.
const maxHistory = 10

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
	return clientcmd.NewDefaultClientConfig(clientcmdapi.Config{}, &clientcmd.ConfigOverrides{Context: clientcmdapi.Context{Namespace: g.namespace}})
}

// Limits say what a Helm action may do beyond creating and patching.
type Limits struct {
	// Timeout bounds each hook.
	Timeout time.Duration
	// Driver is "secret" or "configmap", or empty for the first.
	Driver string
	// Omit are objects to leave out of the release.
	Omit []model.Key
	// MayPrune says whether an object that the new manifest lacks may be deleted. Helm itself would ask nobody.
	MayPrune func(model.Key) bool
	// DataFrom are Secrets and ConfigMaps whose data replaces the manifest's.
	DataFrom []*unstructured.Unstructured
}

// configure makes a configuration for one action; Helm's actions change theirs.
func (d *Deployment) configure(ctx context.Context, limits Limits) (*action.Configuration, error) {
	useHelmsFieldManager()
	g := &connection{config: d.client.Config(ctx), namespace: d.Namespace}
	direct, err := discovery.NewDiscoveryClientForConfig(g.config)
	if err != nil {
		return nil, err
	}
	g.discovery = memory.NewMemCacheClient(direct)
	g.mapper = restmapper.NewDeferredDiscoveryRESTMapper(g.discovery)
	if d.Existing != nil {
		limits.Driver = map[string]string{"Secret": "secret", "ConfigMap": "configmap"}[d.Existing.Records[0].Kind]
	}
	config := &action.Configuration{}
	if err := config.Init(g, d.Namespace, limits.Driver, func(string, ...any) {}); err != nil {
		return nil, err
	}
	client := kube.New(g)
	client.Namespace = d.Namespace
	guarded := &guardedClient{Client: client, mayPrune: limits.MayPrune, dataFrom: byKey(limits.DataFrom)}
	for _, revision := range d.history {
		if d.base != nil && revisionOf(revision.source) != d.Existing.DeployedRevision {
			guarded.unfinished = append(guarded.unfinished, modernise(d.snapshot, revision.Manifest))
		}
	}
	config.KubeClient = guarded
	return config, nil
}

// ErrMovedOn says that a release is no longer the one that was planned for.
var ErrMovedOn = errors.New("somebody else has changed the release since the plan was made; run the command again")

// Apply installs or upgrades the release, without waiting for it.
func (d *Deployment) Apply(ctx context.Context, limits Limits) error {
	config, err := d.configure(ctx, limits)
	if err != nil {
		return err
	}
	loaded, err := d.Chart.load()
	if err != nil {
		return err
	}
	omit := omitter{d: d, keys: limits.Omit}
	if d.Installs() {
		install := action.NewInstall(config)
		install.ReleaseName, install.Namespace, install.Timeout = d.Release, d.Namespace, limits.Timeout
		install.Replace, install.SkipCRDs, install.PostRenderer = d.Existing != nil, true, omit
		_, err = install.Run(loaded, Merge(nil, d.Values))
		return d.masked(err)
	}
	if last, err := config.Releases.Last(d.Release); err == nil && last.Version != d.Existing.Revision {
		return ErrMovedOn
	}
	upgrade := action.NewUpgrade(config)
	upgrade.Namespace, upgrade.Timeout, upgrade.MaxHistory = d.Namespace, limits.Timeout, maxHistory
	// The earlier values are merged in already.
	upgrade.ResetValues, upgrade.PostRenderer = true, omit
	_, err = upgrade.Run(d.Release, loaded, Merge(nil, d.Values))
	return d.masked(err)
}

// Rollback returns the release to a revision, and reports false if it has not moved from there.
func (d *Deployment) Rollback(ctx context.Context, revision int, limits Limits) (bool, error) {
	config, err := d.configure(ctx, limits)
	if err != nil {
		return false, err
	}
	if last, err := config.Releases.Last(d.Release); err != nil || last.Version == revision {
		return false, err
	}
	rollback := action.NewRollback(config)
	rollback.Version, rollback.Timeout, rollback.MaxHistory = revision, limits.Timeout, maxHistory
	return true, d.masked(rollback.Run(d.Release))
}

// masked cleans Helm's errors, which can quote an object or a patch.
func (d *Deployment) masked(err error) error {
	if err == nil {
		return nil
	}
	const longest = 1500
	text := d.mask.text(err.Error())
	if len(text) > longest {
		text = text[:longest/3] + " … " + text[len(text)-2*longest/3:]
	}
	return errors.New(text)
}

// omitter is a post-renderer that leaves objects out.
type omitter struct {
	d    *Deployment
	keys []model.Key
}

func (o omitter) Run(manifest *bytes.Buffer) (*bytes.Buffer, error) {
	if len(o.keys) == 0 {
		return manifest, nil
	}
	kept := &bytes.Buffer{}
	for _, doc := range documents(manifest.String()) {
		declared, err := declare(o.d.snapshot, o.d.Namespace, doc)
		if err != nil {
			return nil, err
		}
		if doc != "" && (len(declared) != 1 || !slices.Contains(o.keys, declared[0].Key())) {
			kept.WriteString("---" + doc)
		}
	}
	return kept, nil
}
