package helm

import (
	"bytes"
	"context"
	"errors"
	"io"
	"slices"
	"sync"
	"time"

	"helm.sh/helm/v3/pkg/action"
	"helm.sh/helm/v3/pkg/kube"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/cli-runtime/pkg/resource"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/restmapper"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/meshctl/meshctl/internal/cluster"
	"github.com/meshctl/meshctl/model"
)

// maxHistory is the helm program's default; the SDK's own is unlimited.
const maxHistory = 10

// Helm 4 takes over only the fields that a manager of this name wrote.
var useHelmsFieldManager = sync.OnceFunc(func() { kube.ManagedFieldsManager = "helm" })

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
	config.KubeClient = &guardedClient{Client: client, mayPrune: limits.MayPrune}
	return config, nil
}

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

// guardedClient takes the dangerous edges off Helm's own.
type guardedClient struct {
	*kube.Client
	mayPrune func(model.Key) bool
}

// Build skips local validation, which fetches OpenAPI documents only to leave the work to the server.
func (c *guardedClient) Build(manifest io.Reader, _ bool) (kube.ResourceList, error) {
	return c.Client.Build(manifest, false)
}

func keyOf(info *resource.Info) model.Key {
	kind := info.Mapping.GroupVersionKind
	key := model.Key{Type: model.TypeOf(kind.Group, kind.Kind), Name: info.Name}
	if info.Namespaced() {
		key.Namespace = info.Namespace
	}
	return key
}

// Update prunes only what may be pruned, and patches custom resources against the live object too, as Helm does for built-in kinds.
func (c *guardedClient) Update(original, target kube.ResourceList, force bool) (*kube.Result, error) {
	wanted := map[model.Key]bool{}
	for _, info := range target {
		wanted[keyOf(info)] = true
	}
	target = target.Filter(reconcileWithLive)
	original = original.Filter(func(info *resource.Info) bool {
		return target.Contains(info) || !wanted[keyOf(info)] && c.mayPrune(keyOf(info))
	})
	return c.UpdateThreeWayMerge(original, target, force)
}

// reconcileWithLive keeps what controllers set on a webhook, and reports false for a CRD that the API server would not let go back.
func reconcileWithLive(info *resource.Info) bool {
	t := keyOf(info).Type
	wanted, ok := info.Object.(*unstructured.Unstructured)
	if !ok || t != model.TypeCRD && t != model.TypeValidatingWebhooks {
		return true
	}
	found, _ := resource.NewHelper(info.Client, info.Mapping).Get("", info.Name)
	content, ok := found.(*unstructured.Unstructured)
	if !ok {
		return true
	}
	live, liveErr := cluster.Describe(content)
	next, nextErr := cluster.Describe(wanted)
	if liveErr != nil || nextErr != nil {
		return true
	}
	if live.CRD != nil {
		return !slices.ContainsFunc(live.CRD.StoredVersions, func(version string) bool { return !slices.Contains(next.CRD.Versions, version) })
	}
	entries, _, _ := unstructured.NestedSlice(wanted.Object, "webhooks")
	for i, w := range next.Webhooks {
		// A controller that supplies the CA bundle also tightens the policy, once it serves.
		tightened := slices.ContainsFunc(live.Webhooks, func(l model.Webhook) bool { return l.Name == w.Name && l.FailClosed })
		if entry, ok := entries[i].(Values); ok && tightened && w.Backend != nil && len(w.Backend.CABundle) == 0 && !w.FailClosed {
			entry["failurePolicy"] = "Fail"
			_ = unstructured.SetNestedSlice(wanted.Object, entries, "webhooks")
		}
	}
	return true
}
