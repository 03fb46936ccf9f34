package helm

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/meshctl/meshctl/internal/cluster"
	"github.com/meshctl/meshctl/internal/rules/apiobject"
	"github.com/meshctl/meshctl/internal/rules/settings"
	"github.com/meshctl/meshctl/model"
)

// manifest is a chart's objects by key.
type manifest = map[model.Key]*unstructured.Unstructured

// compareWithLive finds what deploying would overwrite in the live objects, and whether anybody asked for that.
func (d *Deployment) compareWithLive(ctx context.Context) error {
	d.Losses, d.ProxySettings, d.patches = nil, nil, map[model.Key]cluster.Patch{}
	d.Withdrawn, d.NewData = map[string][]model.Loss{}, nil
	stored, rendered := d.storedManifests(), byKey(d.first.objects)
	live, err := d.readLive(ctx, rendered, stored)
	if err != nil {
		return err
	}
	d.mask.LearnObjects(live...)
	if d.planned = live; d.OnlyCompared {
		return nil
	}
	twin := byKey(cmp.Or(d.second, d.first).objects)
	unasked := d.renderUnasked(ctx)
	earlier := d.renderEarlier(ctx)
	for _, o := range live {
		ref := apiobject.RefOf(o)
		key := ref.Key()
		w := d.write(o)
		w.Rendered = settings.Flatten(rendered[key])
		w.Twin = settings.Flatten(twin[key])
		w.Unasked = sync.OnceValue(func() settings.Fields {
			if unasked() == nil {
				return nil
			}
			return settings.Flatten(unasked()[key])
		})
		w.Earlier = sync.OnceValue(func() (forms []settings.Fields) {
			for _, form := range earlier() {
				forms = append(forms, settings.Flatten(form[key]))
			}
			return forms
		})
		var original *unstructured.Unstructured
		for _, revision := range stored {
			w.Stored = append(w.Stored, settings.Flatten(revision[key]))
			original = cmp.Or(original, revision[key])
		}
		if original == nil && d.base != nil {
			// The recorded chart says nothing about an object that it never had.
			w.Earlier = func() []settings.Fields { return nil }
		}
		if original == nil {
			w.Stored = nil
			w.Exact = w.Exact && !d.ChangesVersion() || d.Installed != nil
		}
		if rendered[key] != nil {
			patch, after, err := patched(original, rendered[key], o)
			if err != nil {
				return d.chartError(fmt.Errorf("%s cannot be patched: %w", ref, err))
			}
			d.patches[key] = patch
			w.After = settings.Flatten(after)
			d.noteWrite(key, w, settings.ReplacedCertificates(o, after, twin[key]), settings.ReordersPods(o, after))
		}
		d.note(ref, w, rendered[key] == nil)
	}
	edits, err := d.crdFolderEdits(ctx, d.crds, "would")
	d.Losses = append(d.Losses, edits...)
	return cmp.Or(err, ctx.Err())
}

// storedManifests parses the revisions that are in force.
func (d *Deployment) storedManifests() []manifest {
	if d.stored == nil {
		for _, revision := range d.inForce() {
			objects, _ := d.parse(modernise(d.snapshot, revision.Manifest))
			d.stored = append(d.stored, byKey(objects))
		}
	}
	return d.stored
}

// inForce returns the revisions whose objects can be in the cluster, the one that Helm upgrades from first.
func (d *Deployment) inForce() []*record {
	if d.base == nil {
		return nil
	}
	return append([]*record{d.base}, slices.DeleteFunc(slices.Clone(d.history), func(r *record) bool {
		return r == d.base
	})...)
}

// readLive fetches the objects that the chart writes or drops.
// CRDs are large, so only those that others have written are read.
func (d *Deployment) readLive(
	ctx context.Context, rendered manifest, stored []manifest,
) ([]*unstructured.Unstructured, error) {
	wanted := manifest{}
	for _, objects := range append(slices.Clone(stored), rendered) {
		maps.Copy(wanted, objects)
	}
	var targets []model.Target
	for key, o := range wanted {
		live := d.snapshot.Get(key)
		if live == nil || live.CRD != nil &&
			(len(stored) == 0 || !slices.ContainsFunc(live.CRD.Writers, isOtherWriter)) {
			continue
		}
		target := live.Target()
		if !removedAPI(d.snapshot, apiobject.RefOf(o)) {
			target.APIVersion = o.GetAPIVersion()
		}
		targets = append(targets, target)
	}
	return d.get(ctx, targets)
}

func isOtherWriter(manager string) bool {
	return manager != FieldManager && manager != "kube-apiserver"
}

// write starts the comparison for one live object.
func (d *Deployment) write(o *unstructured.Unstructured) settings.Write {
	ref, rules := apiobject.RefOf(o), d.Profile.Settings
	w := settings.Write{
		Live: settings.NewLive(o), Exact: !d.ChangesVersion() && d.Chart.plain,
		Vital: fieldsOf(rules.Vital, ref), Inert: fieldsOf(rules.Inert, ref),
	}
	if d.ChangesVersion() && d.Running != "" {
		pairs := []string{d.Running, d.version()}
		for _, retired := range d.Profile.RetiredRegistries {
			pairs = append(pairs, retired.Registry, retired.Replacement)
		}
		w.Updated = strings.NewReplacer(pairs...)
	}
	if d.base != nil && len(d.Existing.Subcharts) == 0 {
		w.Exact = true
	}
	if d.Profile.Certificates.Any(&model.Object{Ref: ref, Labels: o.GetLabels()}) {
		// The identity is carried over from the cluster, and has guards of its own.
		w.Inert += "|data.*"
	}
	w.Autoscaled = settings.Autoscaled(d.snapshot, ref)
	return w
}

func fieldsOf(matches []model.FieldMatch, ref model.Ref) model.Pattern {
	var patterns []string
	for _, m := range matches {
		if (model.Match{Kind: m.Kind, Name: m.Name}).Matches(&model.Object{Ref: ref}) {
			patterns = append(patterns, string(m.Field))
		}
	}
	return model.Pattern(strings.Join(patterns, "|"))
}

// note adds an object's losses to the rendering. A CRD's schema is the chart's alone, so only a hand edit counts there.
func (d *Deployment) note(ref model.Ref, w settings.Write, dropped bool) {
	for _, c := range w.Losses() {
		// All that a repeated revision changes has been asked for.
		if c.Editor == "" && (ref.Type() == model.TypeCRD || d.repeats != nil) || dropped && c.Was == nil {
			continue
		}
		d.Losses = append(d.Losses, model.Loss{
			Object: ref, Change: d.mask.change(ref, c, "would"), Editor: c.Editor, Requested: c.Requested,
		})
	}
	if !dropped {
		d.noteEffects(ref, w.Changes())
	}
}

// noteWrite adds to a rendered object what only the live one shows of its write.
func (d *Deployment) noteWrite(
	key model.Key, w settings.Write, certificates []model.CertificateChange, reordered bool,
) {
	o := &d.Objects[slices.IndexFunc(d.Objects, func(o model.Rendered) bool { return o.Key() == key })]
	if o.Diff != "" {
		o.Immutable = cmp.Or(o.Immutable, settings.Immutable(key.Type, w.Live.Fields, w.After))
	}
	o.Rolls, o.Certificates, o.Settings = w.ReplacesPods() || reordered, certificates, nil
	if key.Type == model.TypeCRD {
		return
	}
	for _, c := range w.Shown() {
		setting := d.mask.setting(o.Ref, c)
		setting.ByChart = d.ChangesVersion() && !c.Requested && c.Editor == ""
		o.Settings = append(o.Settings, setting)
	}
}

// noteEffects adds what an object's changes mean for running pods, and for other components.
func (d *Deployment) noteEffects(ref model.Ref, changes []settings.Change) {
	proxy := fieldsOf(d.Profile.Settings.Proxy, ref)
	for _, c := range changes {
		if proxy.Matches(c.Path) {
			d.ProxySettings = append(d.ProxySettings, d.mask.text(c.Path))
		}
		if strings.HasPrefix(c.Path, "data.") && !slices.Contains(d.NewData, ref.Key()) {
			d.NewData = append(d.NewData, ref.Key())
		}
		for _, need := range d.Profile.Settings.Needed {
			field := fieldsOf([]model.FieldMatch{{Kind: need.Kind, Name: need.Name, Field: need.Field}}, ref)
			if field.Matches(c.Path) && c.Was != nil && *c.Was == "true" {
				loss := model.Loss{Object: ref, Change: d.mask.change(ref, c, "would")}
				d.Withdrawn[need.By] = append(d.Withdrawn[need.By], loss)
			}
		}
	}
}

// Overrides returns the values that would give a ConfigMap's document what the live one has, where the chart renders it
// otherwise.
func (d *Deployment) Overrides(ctx context.Context, place model.Ref, dataKey string, live Values) Values {
	out, err := d.render(ctx, renderOptions{revision: 1, install: true}, false)
	if err != nil || byKey(out.objects)[place.Key()] == nil {
		// The rendering that follows reports the error.
		return nil
	}
	text, _, _ := unstructured.NestedString(byKey(out.objects)[place.Key()].Object, "data", dataKey)
	rendered, _ := ParseValues(text)
	return filter(live, func(path []string, value any) bool {
		standard, _ := knows(rendered, path)
		return !sameValues(standard, value)
	})
}

// EditedMeanwhile reads the release's objects again, and returns them with the hand edits that were made after the plan
// and would be erased.
func (d *Deployment) EditedMeanwhile(
	ctx context.Context,
) (live []*unstructured.Unstructured, edits []model.Loss, err error) {
	planned, targets := byKey(d.planned), make([]model.Target, len(d.planned))
	for i, o := range d.planned {
		targets[i] = apiobject.TargetOf(o)
	}
	if live, err = d.client.GetAll(ctx, targets); err != nil {
		return nil, nil, err
	}
	d.mask.LearnObjects(live...)
	rendered, twin := byKey(d.first.objects), byKey(cmp.Or(d.second, d.first).objects)
	for _, o := range live {
		ref := apiobject.RefOf(o)
		if key := ref.Key(); rendered[key] != nil && !apiobject.SameButForStatus(planned[key], o) {
			w := d.write(o)
			_, after, err := patched(nil, rendered[key], o)
			if err != nil {
				return nil, nil, d.masked(err)
			}
			w.Stored = []settings.Fields{settings.Flatten(planned[key])}
			w.After = settings.Flatten(after)
			w.Rendered = settings.Flatten(rendered[key])
			w.Twin = settings.Flatten(twin[key])
			for _, c := range w.HandEdits() {
				edits = append(edits, model.Loss{Object: ref, Change: d.mask.change(ref, c, "would"), Editor: c.Editor})
			}
		}
	}
	return live, edits, nil
}
