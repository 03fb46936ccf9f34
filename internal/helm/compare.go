package helm

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/meshctl/meshctl/internal/cluster"
	"github.com/meshctl/meshctl/internal/rules/apiobject"
	"github.com/meshctl/meshctl/model"
)

func byKey(objects []*unstructured.Unstructured) map[model.Key]*unstructured.Unstructured {
	index := map[model.Key]*unstructured.Unstructured{}
	for _, o := range objects {
		index[apiobject.RefOf(o).Key()] = o
	}
	return index
}

// compare renders the chart, and sets each object beside what is installed: the stored manifest, or the live object
// where that has none.
func (d *Deployment) compare(ctx context.Context, options renderOptions) error {
	var first, second *output
	var stored []*unstructured.Unstructured
	var group errgroup.Group
	group.Go(func() (err error) {
		first, err = d.render(ctx, options, false)
		return err
	})
	// What differs between two renderings is generated, and no change.
	// A first install into an empty place compares nothing.
	again := func() (err error) {
		if d.repeats == nil && d.Chart.mayVary() {
			second, err = d.render(ctx, options, true)
		}
		return err
	}
	if d.base != nil {
		group.Go(again)
		stored, _ = d.parse(d.base.Manifest)
	}
	if err := group.Wait(); err != nil {
		return d.chartError(err)
	}
	was := byKey(stored)
	live, err := d.readUnrecorded(ctx, first, was)
	if err != nil {
		return err
	}
	if second == nil && (len(live) > 0 || d.WithoutLookup) {
		if err := again(); err != nil {
			return d.chartError(err)
		}
	}
	twin := byKey(cmp.Or(second, first).objects)
	d.mask.LearnObjects(slices.Concat(first.objects, first.hooks, stored, slices.Collect(maps.Values(live)))...)
	d.Objects, d.Hooks, d.crds = nil, nil, byKey(first.crds)
	for i, o := range slices.Concat(first.crds, first.objects) {
		described, err := cluster.Describe(o)
		if err != nil {
			return d.chartError(fmt.Errorf("%s: %w", apiobject.RefOf(o), err))
		}
		rendered, key := model.Rendered{Object: described, InCRDFolder: i < len(first.crds)}, described.Key()
		switch {
		case live[key] != nil && described.CRD != nil:
			rendered.Diff = d.mask.diff(crdSpec(live[key]), crdSpec(o), nil)
		case live[key] != nil:
			rendered.Diff = d.mask.diff(restrict(live[key], o), o, twin[key])
			rendered.Immutable = immutableChange(live[key], o)
		case was[key] != nil && d.snapshot.Get(key) != nil:
			// With the same chart and values, what another installer has added or respelled is no difference from a
			// file.
			if !d.Declared || d.Differs || len(d.changes(was[key], o, twin[key])) > 0 {
				rendered.Diff = d.mask.diff(was[key], o, twin[key])
			}
			rendered.Immutable = immutableChange(was[key], o)
		}
		if installed := cmp.Or(live[key], was[key]); installed != nil && key.Type.RunsPods() {
			rendered.NewPods = !sameValues(apiobject.PodOf(installed).Object, apiobject.PodOf(o).Object)
		}
		d.Objects = append(d.Objects, rendered)
	}
	for _, hook := range first.hooks {
		d.Hooks = append(d.Hooks, apiobject.RefOf(hook))
	}
	d.RunningHooks = nil
	for _, hook := range first.running {
		d.RunningHooks = append(d.RunningHooks, apiobject.RefOf(hook))
	}
	d.options, d.first, d.second = options, first, second
	d.noteHistory(stored, byKey(first.objects))
	return nil
}

// readUnrecorded fetches the chart's objects that exist and that the stored manifest says nothing about.
func (d *Deployment) readUnrecorded(
	ctx context.Context, out *output, stored map[model.Key]*unstructured.Unstructured,
) (map[model.Key]*unstructured.Unstructured, error) {
	var targets []model.Target
	for i, o := range slices.Concat(out.crds, out.objects) {
		key := apiobject.RefOf(o).Key()
		if live := d.snapshot.Get(key); live != nil && (stored[key] == nil || i < len(out.crds)) {
			targets = append(targets, live.Target())
		}
	}
	objects, err := d.get(ctx, targets)
	return byKey(objects), err
}

func (d *Deployment) noteHistory(stored []*unstructured.Unstructured, now map[model.Key]*unstructured.Unstructured) {
	d.Stored = nil
	d.Dropped = nil
	d.StoredCRDs = map[string][]string{}
	d.Outdated = map[*model.Object][]model.Ref{}
	for _, o := range stored {
		d.Stored = append(d.Stored, apiobject.RefOf(o))
		if o.GetKind() != model.TypeCRD.Kind() {
			continue
		}
		if described, err := cluster.Describe(o); err == nil && described.CRD != nil {
			d.StoredCRDs[o.GetName()] = described.CRD.Versions
		}
	}
	if d.base == nil {
		return
	}
	for _, revision := range d.history {
		declared, _ := declare(d.snapshot, d.Namespace, revision.Manifest)
		for _, o := range declared {
			if now[o.Key()] == nil && !slices.Contains(d.Dropped, o.Ref) {
				d.Dropped = append(d.Dropped, o.Ref)
			}
			if removedAPI(d.snapshot, o.Ref) {
				d.Outdated[revision.source] = append(d.Outdated[revision.source], o.Ref)
			}
		}
	}
}

// removedAPI is false for an API that merely fails discovery just now, and where no cluster has listed its kinds.
func removedAPI(s *model.Snapshot, ref model.Ref) bool {
	return !s.Imaginary && !slices.Contains(s.APIVersions, ref.APIVersion+"/"+ref.Kind) &&
		!slices.ContainsFunc(s.Gaps, func(gap model.Gap) bool { return gap.GroupVersion == ref.APIVersion })
}

// crdSpec returns a CRD's spec as the API server would store it, so that only real differences show.
func crdSpec(o *unstructured.Unstructured) *unstructured.Unstructured {
	crd := &apiextensionsv1.CustomResourceDefinition{}
	if runtime.DefaultUnstructuredConverter.FromUnstructured(o.Object, crd) != nil {
		return o
	}
	apiextensionsv1.SetObjectDefaults_CustomResourceDefinition(crd)
	if webhook := crd.Spec.Conversion.Webhook; webhook != nil && webhook.ClientConfig != nil {
		// Controllers fill this in.
		webhook.ClientConfig.CABundle = nil
	}
	spec, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&crd.Spec)
	if err != nil {
		return o
	}
	return &unstructured.Unstructured{Object: Values{"spec": spec}}
}

func restrict(live, wanted *unstructured.Unstructured) *unstructured.Unstructured {
	content, _ := apiobject.Restrict(live.Object, wanted.Object).(Values)
	return &unstructured.Unstructured{Object: content}
}

func immutableChange(was, now *unstructured.Unstructured) string {
	path := "spec.selector"
	switch t := apiobject.RefOf(now).Type(); t {
	case model.TypeRoleBinding, model.TypeClusterRoleBinding:
		path = "roleRef.name"
	case model.TypeDeployment, model.TypeDaemonSet, model.TypeStatefulSet:
	default:
		return ""
	}
	before, _, _ := unstructured.NestedFieldNoCopy(was.Object, strings.Split(path, ".")...)
	after, _, _ := unstructured.NestedFieldNoCopy(now.Object, strings.Split(path, ".")...)
	if sameValues(before, after) {
		return ""
	}
	return path
}

// Described returns, after Render, the chart's objects as a look for some fields would show them.
func (d *Deployment) Described(wanted model.Matches) (objects []*model.Object) {
	for i, content := range slices.Concat(d.first.crds, d.first.objects) {
		objects = append(objects, cluster.WithFields(d.Objects[i].Object, content, wanted))
	}
	return objects
}

// CRD returns a CRD from the chart's crds/ folder.
func (d *Deployment) CRD(key model.Key) *unstructured.Unstructured { return d.crds[key].DeepCopy() }
