package helm

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"

	"helm.sh/helm/v3/pkg/chartutil"
	"helm.sh/helm/v3/pkg/engine"
	"helm.sh/helm/v3/pkg/releaseutil"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/meshctl/meshctl/internal/cluster"
	"github.com/meshctl/meshctl/model"
)

// Deployment is one chart to install or upgrade, with everything that must stay private: values and manifests.
type Deployment struct {
	model.Rendering
	Chart  *Chart
	Values Values

	client   *cluster.Client
	snapshot *model.Snapshot
	// history holds the existing release's live revisions, newest first; base is the one that Helm would upgrade from.
	history []*record
	base    *record
	crds    map[model.Key]*unstructured.Unstructured
	mask    *mask
	ahead   *headStart
}

// ChartError is a fault in a chart or its values.
type ChartError struct{ Err error }

func (e *ChartError) Error() string { return e.Err.Error() }

// NewDeployment starts from the user's earlier values, if the release exists.
func (records *Records) NewDeployment(c *cluster.Client, s *model.Snapshot, target model.Rendering, chart *Chart) *Deployment {
	d := &Deployment{Rendering: target, Chart: chart, Values: Values{}, client: c, snapshot: s, mask: &mask{}}
	if d.history = records.live[target.Existing]; len(d.history) > 0 && target.Existing.Status != "uninstalled" {
		d.base = d.history[0]
		if last := d.history[len(d.history)-1]; model.RevisionOf(last.source) == target.Existing.DeployedRevision {
			d.base = last
		}
		d.Values = Merge(nil, d.base.Config)
	}
	return d
}

// UserValues returns what the user gave a release's newest revision.
func (records *Records) UserValues(r *model.Release) Values {
	if live := records.live[r]; len(live) > 0 {
		return Merge(nil, live[0].Config)
	}
	return Values{}
}

// output is one rendering of a chart.
type output struct {
	objects, crds []*unstructured.Unstructured
	hooks         []model.Declared
}

// render uses Helm's engine directly: a dry-run action would fail on kinds whose CRDs an earlier step has yet to install.
func (d *Deployment) render(ctx context.Context, options chartutil.ReleaseOptions, twin bool) (*output, error) {
	loaded, err := d.Chart.load()
	if err != nil {
		return nil, err
	}
	rewriteActions(loaded, withQuickKeys)
	if twin {
		rewriteActions(loaded, withShiftedClock)
	}
	values := Merge(nil, d.Values)
	if err := chartutil.ProcessDependenciesWithMerge(loaded, values); err != nil {
		return nil, err
	}
	capabilities := chartutil.DefaultCapabilities.Copy()
	capabilities.APIVersions = d.snapshot.APIVersions
	if version, err := chartutil.ParseKubeVersion(d.snapshot.KubernetesVersion); err == nil {
		capabilities.KubeVersion = *version
	}
	options.Name, options.Namespace = d.Release, d.Namespace
	input, err := chartutil.ToRenderValues(loaded, values, options, capabilities)
	if err != nil {
		return nil, err
	}
	rendered, err := engine.New(d.client.Config(ctx)).Render(loaded, input)
	if err != nil {
		return nil, err
	}
	maps.DeleteFunc(rendered, func(name, _ string) bool { return strings.HasSuffix(name, "NOTES.txt") })
	hooks, manifests, err := releaseutil.SortManifests(rendered, nil, releaseutil.InstallOrder)
	if err != nil {
		return nil, err
	}
	out := &output{}
	var errs []error
	parse := func(name, text string) []*unstructured.Unstructured {
		objects, err := d.parse("# Source: " + name + "\n" + text + "\n")
		if err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", name, err))
		}
		return objects
	}
	for _, manifest := range manifests {
		out.objects = append(out.objects, parse(manifest.Name, manifest.Content)...)
	}
	for _, file := range loaded.CRDObjects() {
		out.crds = append(out.crds, parse(file.Filename, string(file.File.Data))...)
	}
	for _, hook := range hooks {
		declared, _ := declare(d.snapshot, d.Namespace, hook.Manifest)
		out.hooks = append(out.hooks, declared...)
	}
	return out, errors.Join(errs...)
}

func (d *Deployment) parse(manifest string) ([]*unstructured.Unstructured, error) {
	objects, err := parseObjects(manifest)
	for _, o := range objects {
		o.SetNamespace(placed(d.snapshot, cluster.RefOf(o), d.Namespace).Namespace)
	}
	return objects, err
}

// installs reports whether Helm's install action applies: the release is new, or no revision of it has ever been deployed.
func (d *Deployment) installs() bool { return d.Existing == nil || !d.Existing.EverDeployed() }

// Render fills in the Rendering from the chart and the values. It only reads the cluster.
func (d *Deployment) Render(ctx context.Context) error {
	metadata := d.Chart.metadata
	d.ChartVersion, d.AppVersion = metadata.Version, metadata.AppVersion
	if version := d.snapshot.KubernetesVersion; metadata.KubeVersion != "" && version != "" && !chartutil.IsCompatibleRange(metadata.KubeVersion, version) {
		d.NeedsKubernetes = metadata.KubeVersion
	}
	d.mask.learnValues(d.Values)
	next := chartutil.ReleaseOptions{Revision: 1, IsInstall: d.installs(), IsUpgrade: !d.installs()}
	if d.Differs = true; d.base == nil {
		return d.compare(ctx, next)
	}
	d.mask.learnValues(d.base.Config)
	d.noteCarriedValues()
	was := d.base.Chart.Metadata
	d.Differs = was.Version != metadata.Version || was.AppVersion != metadata.AppVersion || !sameValues(Merge(nil, d.base.Config), d.Values)
	if !d.Differs {
		// Some templates differ between an install and an upgrade, which is no reason for one.
		revision := model.RevisionOf(d.base.source)
		for _, asInstall := range []bool{revision == 1, revision != 1} {
			if err := d.compare(ctx, chartutil.ReleaseOptions{Revision: revision, IsInstall: asInstall, IsUpgrade: !asInstall}); err != nil || !d.hasDiff() {
				return err
			}
		}
	}
	next.Revision = d.Existing.Revision + 1
	return d.compare(ctx, next)
}

func (d *Deployment) hasDiff() bool {
	for _, o := range d.Objects {
		if o.Diff != "" && !o.InCRDFolder {
			return true
		}
	}
	return false
}

func (d *Deployment) noteCarriedValues() {
	was, now := unwrapped(d.base.Chart.Values), unwrapped(d.Chart.defaults)
	leaves(d.base.Config, nil, func(path []string, value any) {
		if current, _ := knows(d.Values, path); !sameValues(current, value) {
			return
		}
		_, knewBefore := knows(was, path)
		if _, knownNow := knows(now, path); knewBefore && !knownNow {
			d.LostValues = append(d.LostValues, strings.Join(path, "."))
		} else if pinsImage(path, value) && d.base.Chart.Metadata.AppVersion != d.AppVersion {
			d.PinnedValues = append(d.PinnedValues, strings.Join(path, "."))
		}
	})
}

func (d *Deployment) chartError(err error) error {
	return &ChartError{Err: fmt.Errorf("chart %s: %s", d.Chart.Origin, d.mask.text(err.Error()))}
}
