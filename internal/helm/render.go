package helm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"text/template"

	"helm.sh/helm/v4/pkg/chart/common"
	valuesutil "helm.sh/helm/v4/pkg/chart/common/util"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
	"helm.sh/helm/v4/pkg/engine"
	release "helm.sh/helm/v4/pkg/release/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/meshctl/meshctl/internal/cluster"
	"github.com/meshctl/meshctl/internal/rules/apiobject"
	"github.com/meshctl/meshctl/model"
)

// Deployment is one chart to install or upgrade, with everything that must stay private: values and manifests.
type Deployment struct {
	model.Rendering
	Chart  *Chart
	Values Values
	// Unasked are the values that it would get if the request named none.
	Unasked Values
	// Running is the version of the software that is installed, with or without a release.
	Running string
	// Installed is the chart of that version, if there is no release and the source has it.
	Installed *Chart
	Profile   *model.Profile
	// Overlay starts as the release's own.
	Overlay Overlay
	// DeployedWith is the overlay that another installer has applied, and has not recorded.
	DeployedWith Overlay
	// Declared is set if a file gives all the values. Those that only spell the release's otherwise are then no change.
	Declared bool
	// GivenAt begins a message about what the chart refuses, if the values have a place in a file.
	GivenAt string
	// WithoutLookup keeps the cluster from the templates, as Argo CD does.
	WithoutLookup bool
	// OnlyCompared is set if nothing will be deployed, so that Render need not work out what a write would do.
	OnlyCompared bool
	// RenderedAs, unless empty, is the release's name as templates see it.
	RenderedAs string
	// UnusedPatches numbers from 1 the patches that select no object.
	UnusedPatches []int

	client    *cluster.Client
	snapshot  *model.Snapshot
	pretended manifest
	// history holds the existing release's live revisions, newest first; base is the one that Helm would upgrade from.
	history []*record
	base    *record
	stored  []manifest
	crds    map[model.Key]*unstructured.Unstructured
	mask    *mask
	// options, first and second are those of the latest comparison. second is nil unless the chart can generate values.
	options       renderOptions
	first, second *output
	// planned are the live objects as the plan saw them.
	planned []*unstructured.Unstructured
	// patches holds what Helm would send for each live object.
	patches map[model.Key]cluster.Patch
	// deploying is set once it is known that an unchanged release gets a new revision.
	deploying bool
	// repeats takes the place of the chart, if a stored revision is deployed again.
	repeats *repetition
	// spareKeys, unless nil, gives the keys that PrepareKeys makes.
	spareKeys chan string
}

// ChartError is a fault in a chart or its values.
type ChartError struct{ Err error }

func (e *ChartError) Error() string { return e.Err.Error() }

// NewDeployment starts from the user's earlier values, if the release exists.
func (records *Records) NewDeployment(
	c *cluster.Client, s *model.Snapshot, target model.Rendering, chart *Chart,
) *Deployment {
	d := &Deployment{Rendering: target, Chart: chart, Values: Values{}, client: c, snapshot: s, mask: &mask{}}
	d.HoldSecret(records.secrets)
	d.history, d.pretended = records.live[target.Existing], records.pretended
	d.WithoutLookup = target.Existing != nil && target.Existing.Supposed
	if len(d.history) > 0 && target.Existing.Status != "uninstalled" {
		d.base = d.history[0]
		if last := d.history[len(d.history)-1]; model.RevisionOf(last.source) == target.Existing.DeployedRevision {
			d.base = last
		}
		d.Values, d.Overlay = d.base.userValues(), d.base.overlay()
	}
	return d
}

// Settings returns what the user gave a release's last good revision or, without one, its newest.
func (records *Records) Settings(r *model.Release) (Values, Overlay) {
	d := records.NewDeployment(nil, nil, model.Rendering{Existing: r}, nil)
	return d.Values, d.Overlay
}

// output is one rendering of a chart.
type output struct {
	objects, crds []*unstructured.Unstructured
	// running are the hooks that this install or upgrade runs.
	hooks, running []*unstructured.Unstructured
	unusedPatches  []int
	// keys is how many the templates generated for certificates.
	keys int
}

// render uses Helm's engine directly: a dry-run action would fail on kinds whose CRDs an earlier step has yet to
// install.
func (d *Deployment) render(ctx context.Context, options renderOptions, twin bool) (*output, error) {
	if d.repeats != nil {
		objects, err := d.parse(d.repeats.manifest)
		return &output{objects: objects}, err
	}
	loaded, err := d.Chart.load()
	if err != nil {
		return nil, err
	}
	functions, keys := previewFunctions(twin)
	out, err := d.renderWith(ctx, loaded, d.Values, d.Overlay, options, functions)
	if err == nil {
		out.keys = *keys
	}
	return out, err
}

func (d *Deployment) renderChart(
	ctx context.Context, loaded *chart.Chart, values Values, overlay Overlay, options renderOptions,
) (*output, error) {
	functions, _ := previewFunctions(false)
	return d.renderWith(ctx, loaded, values, overlay, options, functions)
}

func (d *Deployment) renderWith(
	ctx context.Context, loaded *chart.Chart, values Values, overlay Overlay, options renderOptions,
	functions template.FuncMap,
) (*output, error) {
	values = Merge(nil, values)
	if err := chartutil.ProcessDependencies(loaded, values); err != nil {
		return nil, err
	}
	capabilities := common.DefaultCapabilities.Copy()
	capabilities.APIVersions = d.snapshot.APIVersions
	if version, err := common.ParseKubeVersion(d.snapshot.KubernetesVersion); err == nil {
		// Helm's actions keep a suffix such as "-gke.1", and charts tell the platform by it.
		capabilities.KubeVersion = common.KubeVersion{
			Version: version.Version, Major: version.Major, Minor: version.Minor,
		}
	}
	input, err := valuesutil.ToRenderValuesWithSchemaValidation(loaded, values, common.ReleaseOptions{
		Name: cmp.Or(d.RenderedAs, d.Release), Namespace: d.Namespace, Revision: options.revision,
		IsInstall: options.install, IsUpgrade: !options.install,
	}, capabilities, options.recorded)
	if err != nil {
		return nil, err
	}
	if seen, _ := input["Values"].(common.Values); options.helm3 {
		addNullDefaults(loaded, seen)
	}
	var renderer engine.Engine
	if d.client != nil && !d.WithoutLookup {
		renderer = engine.New(d.client.Config(ctx))
	}
	renderer.CustomTemplateFuncs = functions
	rendered, err := renderer.RenderWithContext(ctx, loaded, input)
	if err != nil {
		return nil, err
	}
	maps.DeleteFunc(rendered, func(name, _ string) bool { return strings.HasSuffix(name, "NOTES.txt") })
	sorted, err := sortRendered(rendered)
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
	for _, manifest := range sorted.manifests {
		if options.trimmed {
			manifest.Content = strings.TrimSpace(manifest.Content)
		}
		out.objects = append(out.objects, parse(manifest.Name, manifest.Content)...)
	}
	for _, file := range loaded.CRDObjects() {
		out.crds = append(out.crds, parse(file.Filename, string(file.File.Data))...)
	}
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}
	objects, unused, objectsErr := overlay.apply(out.objects)
	hooks, used, hooksErr := d.overlayHooks(overlay, sorted.hooks)
	for _, hook := range hooks {
		objects, _ := d.parse(hook.Manifest)
		out.hooks = append(out.hooks, objects...)
		if slices.ContainsFunc(hook.Events, d.runsHook) {
			out.running = append(out.running, objects...)
		}
	}
	out.objects, out.unusedPatches = objects, slices.DeleteFunc(unused, used.Has)
	return out, cmp.Or(objectsErr, hooksErr)
}

func (d *Deployment) runsHook(event release.HookEvent) bool {
	if d.installs() {
		return event == release.HookPreInstall || event == release.HookPostInstall
	}
	return event == release.HookPreUpgrade || event == release.HookPostUpgrade
}

func (d *Deployment) parse(manifest string) ([]*unstructured.Unstructured, error) {
	objects, err := parseObjects(manifest)
	for _, o := range objects {
		o.SetNamespace(placed(d.snapshot, apiobject.RefOf(o), d.Namespace).Namespace)
	}
	return objects, err
}

func (d *Deployment) version() string { return cmp.Or(d.Chart.AppVersion(), d.Chart.Version()) }

// ChangesVersion reports whether the chart brings software that is new to the cluster, or another version of it.
func (d *Deployment) ChangesVersion() bool { return d.Running != d.version() }

// installs reports whether Helm's install action applies: the release is new, or no revision of it has ever been
// deployed.
func (d *Deployment) installs() bool { return d.Existing == nil || !d.Existing.EverDeployed() }

// Render fills in the Rendering from the chart and the values. It only reads the cluster.
func (d *Deployment) Render(ctx context.Context) error {
	if d.repeats == nil {
		d.applyRegistry()
	}
	if err := d.compareWithRecord(ctx); err != nil {
		return err
	}
	d.UnusedPatches = d.first.unusedPatches
	return d.compareWithLive(ctx)
}

func (d *Deployment) applyRegistry() {
	d.Unasked, _ = d.Chart.mirror(d.Unasked, d.base.overlay().Registry)
	d.Values, d.Overlay.Mirrored = d.Chart.mirror(d.Values, d.Overlay.Registry)
}

// Departs reports, without rendering, whether the chart, the values or the overlay are not the deployed revision's.
func (d *Deployment) Departs() bool {
	d.applyRegistry()
	return d.base == nil || d.differs()
}

// differs reports whether the chart's version, the values or the overlay are not the deployed revision's.
func (d *Deployment) differs() bool {
	was, now, overlay := d.base.Chart.Metadata, d.Chart.metadata, d.base.overlay()
	if !d.Declared {
		return was.Version != now.Version || was.AppVersion != now.AppVersion || !overlay.same(d.Overlay) ||
			!sameValues(Merge(nil, d.base.Config), d.Values)
	}
	// Flux keeps its patches elsewhere, so only the manifests tell whether these do the same.
	byFlux := strings.Contains(d.base.Manifest, "helm.toolkit.fluxcd.io/name")
	sameOverlay := overlay.same(d.Overlay) || byFlux && d.Overlay.Registry == ""
	deployed := Merge(d.reusedDefaults(), d.base.Config)
	if withoutBuild(was.Version) != withoutBuild(now.Version) || was.AppVersion != now.AppVersion || !sameOverlay ||
		len(d.Chart.differingValues(deployed, d.Values)) > 0 {
		return true
	}
	d.Values = deployed
	return false
}

func (d *Deployment) compareWithRecord(ctx context.Context) error {
	metadata := d.Chart.metadata
	d.ChartVersion = metadata.Version
	d.AppVersion = d.Chart.AppVersion()
	d.Wraps = d.Chart.wrapped != nil
	if version := d.snapshot.KubernetesVersion; metadata.KubeVersion != "" && version != "" &&
		!chartutil.IsCompatibleRange(metadata.KubeVersion, version) {
		d.NeedsKubernetes = metadata.KubeVersion
	}
	d.mask.learnRelease(d.Values, d.Overlay)
	// Argo CD renders every time as if for an install.
	next := renderOptions{revision: 1, install: d.installs() || d.WithoutLookup && !d.snapshot.Imaginary}
	d.Differs = true
	if d.base == nil {
		return d.compare(ctx, next)
	}
	d.mask.learnRelease(d.base.Config, d.base.overlay())
	if d.repeats != nil {
		d.Wraps, d.Differs = d.Wrapped, d.differs()
		return d.compare(ctx, next)
	}
	d.noteCarriedValues()
	if d.Differs = d.differs(); !d.Differs && !d.deploying {
		// Some templates differ between an install and an upgrade, or between two Helms. That is no change.
		for _, options := range d.base.renderings(model.RevisionOf(d.base.source)) {
			if err := d.compare(ctx, options); err != nil || !d.hasDiff() {
				return err
			}
		}
	}
	next.revision = d.Existing.Revision + 1
	return d.compare(ctx, next)
}

func (d *Deployment) hasDiff() bool {
	return slices.ContainsFunc(d.Objects, func(o model.Rendered) bool { return o.Diff != "" && !o.InCRDFolder })
}

func (d *Deployment) noteCarriedValues() {
	was, now := unwrapped(d.base.Chart.Values), unwrapped(d.Chart.defaults)
	leaves(d.base.Config, nil, func(path []string, value any) {
		if current, _ := knows(d.Values, path); !sameValues(current, value) {
			return
		}
		oldDefault, knewBefore := knows(was, path)
		newDefault, knownNow := knows(now, path)
		switch {
		case knewBefore && !knownNow && !d.Wraps && !d.Wrapped:
			// People copy a chart's whole values file, and what they leave as it is they have not chosen.
			if !sameValues(oldDefault, value) && !d.Chart.reads(path) {
				d.LostValues = append(d.LostValues, strings.Join(path, "."))
			}
		case pinsImage(path, value) && d.ChangesVersion() && !sameValues(newDefault, value) && value != d.AppVersion:
			d.PinnedValues = append(d.PinnedValues, strings.Join(path, "."))
		}
	})
}

func (d *Deployment) chartError(err error) error {
	// A values schema has a line for each complaint.
	oneLine := strings.Join(strings.Fields(d.mask.text(err.Error())), " ")
	return &ChartError{Err: fmt.Errorf("%schart %s: %s", d.GivenAt, d.Chart.Origin, oneLine)}
}
