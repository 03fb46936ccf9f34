package helm

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/meshctl/meshctl/internal/rules/apiobject"
	"github.com/meshctl/meshctl/internal/rules/settings"
	"github.com/meshctl/meshctl/model"
)

// Edits compares the live objects with the stored manifests, and returns what people have changed, added or deleted.
func (d *Deployment) Edits(ctx context.Context) (edits []model.Loss, err error) {
	stored, live := d.storedManifests(), d.planned
	if len(stored) == 0 {
		return nil, nil
	}
	if live == nil {
		if live, err = d.readLive(ctx, nil, stored); err != nil {
			return nil, err
		}
		d.mask.learnRelease(d.base.Config, d.base.overlay())
		d.mask.LearnObjects(append(slices.Collect(maps.Values(stored[0])), live...)...)
	}
	found := byKey(live)
	for _, key := range slices.SortedFunc(maps.Keys(stored[0]), model.Key.Compare) {
		ref := apiobject.RefOf(stored[0][key])
		dropped := slices.ContainsFunc(stored, func(revision manifest) bool { return revision[key] == nil })
		// Jobs and pods may be gone once they have run.
		if d.snapshot.Absent(key) && !dropped && key.Type != model.TypeJob && key.Type != model.TypePod {
			edits = append(edits, model.Loss{Object: ref, Change: "it does not exist", Editor: settings.Somebody})
		}
		if found[key] == nil {
			continue
		}
		w := d.write(found[key])
		w.Inert = fieldsOf(d.Profile.Settings.Inert, ref)
		for _, revision := range stored {
			w.Stored = append(w.Stored, settings.Flatten(revision[key]))
		}
		w.After = w.Stored[0]
		for _, c := range w.HandEdits() {
			edits = append(edits, model.Loss{Object: ref, Change: d.mask.change(ref, c, "should"), Editor: c.Editor})
		}
	}
	inCRDs, err := d.crdFolderEdits(ctx, nil, "should")
	return append(edits, inCRDs...), err
}

// Drift returns, after Render, the fields in which the stored manifest differs from the rendered one.
func (d *Deployment) Drift() (drift []model.Loss) {
	if d.base == nil {
		return nil
	}
	stored, rendered, twin := d.storedManifests()[0], byKey(d.first.objects), byKey(cmp.Or(d.second, d.first).objects)
	for _, o := range d.Objects {
		key := o.Key()
		if stored[key] == nil || o.Diff == "" && d.snapshot.Get(key) != nil {
			continue
		}
		changes := d.changes(stored[key], rendered[key], twin[key])
		for _, c := range slices.DeleteFunc(changes, settings.Change.Refilled) {
			drift = append(drift, model.Loss{Object: o.Ref, Change: d.mask.change(o.Ref, c, "should")})
		}
	}
	return drift
}

// ChangedValues names, after Render, the values that differ from the release's, and those of them that it loses.
func (d *Deployment) ChangedValues() (changed, removed []string) {
	if d.base == nil {
		return nil, nil
	}
	kept := filter(d.Chart.minimal(d.base.Config), func(path []string, _ any) bool { return At(d.Values, path) == nil })
	leaves(kept, nil, func(path []string, value any) {
		if value != nil {
			removed = append(removed, strings.Join(path, "."))
		}
	})
	return d.Chart.differingValues(Merge(d.reusedDefaults(), d.base.Config), d.Values), removed
}

// ValuesAgainst words, after Render, each of the values that differ from some others, but for those at some paths.
func (d *Deployment) ValuesAgainst(others Values, except ...string) (changes []string) {
	d.mask.LearnValues(others)
	own := Merge(nil, d.Values)
	for _, mirrored := range d.Overlay.Mirrored {
		own = mirrored.undo(own)
	}
	was, now := Flatten(others), Flatten(own)
	for _, path := range was.Differing(now) {
		if slices.Contains(except, strings.TrimPrefix(path, d.Chart.wrappedKey+".")) {
			continue
		}
		c := settings.Change{Path: path}
		if value, present := was[path]; present {
			c.Was = &value
		}
		if value, present := now[path]; present {
			c.Now = &value
		}
		changes = append(changes, d.mask.change(model.Ref{}, c, "would"))
	}
	return changes
}

// Earlier returns the values that the user gave the deployed revision.
func (d *Deployment) Earlier() Values {
	if d.base == nil {
		return nil
	}
	return d.base.userValues()
}

// changes returns the settings in which a stored object differs from a rendered one.
func (d *Deployment) changes(stored, rendered, twin *unstructured.Unstructured) []settings.Change {
	if sameValues(stored.Object, rendered.Object) {
		return nil
	}
	now := settings.Flatten(rendered)
	return settings.Write{
		Live: settings.Live{Fields: settings.Flatten(stored)}, After: now, Rendered: now, Twin: settings.Flatten(twin),
		Inert: fieldsOf(d.Profile.Settings.Inert, apiobject.RefOf(rendered)),
	}.Changes()
}

// Varying returns, once it has been rendered, the objects that differ each time.
func (d *Deployment) Varying() (refs []model.Ref) {
	twins := byKey(cmp.Or(d.second, d.first).objects)
	for _, o := range d.first.objects {
		if ref := apiobject.RefOf(o); twins[ref.Key()] == nil || !sameValues(o.Object, twins[ref.Key()].Object) {
			refs = append(refs, ref)
		}
	}
	return refs
}
