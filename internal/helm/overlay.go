package helm

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	release "helm.sh/helm/v4/pkg/release/v1"
	releaseutil "helm.sh/helm/v4/pkg/release/v1/util"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/yaml"

	"github.com/meshctl/meshctl/internal/rules/apiobject"
	"github.com/meshctl/meshctl/internal/rules/images"
	"github.com/meshctl/meshctl/model"
)

// overlayAnnotation holds an Overlay, on the chart in a release's record. So it belongs to one revision, comes back
// with a rollback, and goes when Helm itself deploys a chart without it.
const overlayAnnotation = "meshctl.io/overlay"

// Overlay is what an installation file does to a chart beyond giving it values.
type Overlay struct {
	Registry string  `json:"registry,omitempty"`
	Patches  []Patch `json:"patches,omitempty"`
	Images   []Image `json:"images,omitempty"`
	// Mirrored are the values that were changed for the registry's sake.
	Mirrored []mirroredValue `json:"mirrored,omitempty"`
	// Labels and Annotations are what Flux gives each object. They are only ever rendered, and never deployed.
	Labels, Annotations map[string]string `json:"-"`
}

type mirroredValue struct {
	Path []string `json:"path"`
	// Was is what the user gave, or "" for a default.
	Was string `json:"was,omitempty"`
}

func (o Overlay) empty() bool { return o.Registry == "" && len(o.Patches)+len(o.Images) == 0 }

func (o Overlay) same(other Overlay) bool {
	o.Mirrored, other.Mirrored = nil, nil
	return sameValues(o, other)
}

// overlay returns a revision's. A nil record has none.
func (stored *record) overlay() (o Overlay) {
	if stored != nil {
		// A damaged one counts as none, and the guard on settings then shows what it did.
		_ = json.Unmarshal([]byte(stored.Chart.Metadata.Annotations[overlayAnnotation]), &o)
	}
	return o
}

// userValues returns a revision's values as they were before the registry changed any.
func (stored *record) userValues() Values {
	values := Merge(nil, stored.Config)
	for _, mirrored := range stored.overlay().Mirrored {
		values = mirrored.undo(values)
	}
	return values
}

func (m mirroredValue) undo(values Values) Values {
	if Unset(values, m.Path); m.Was != "" && len(m.Path) > 0 {
		return Merge(values, nested(m.Path, m.Was))
	}
	return values
}

// mirror returns values with which the chart takes its images from a registry, if one is given.
// Only values reach an injector, and they outlast an upgrade by Helm itself.
func (c *Chart) mirror(values Values, registry string) (_ Values, mirrored []mirroredValue) {
	if registry == "" {
		return values, nil
	}
	inForce := Merge(Merge(c.Nest(unwrapped(c.wrappedDefaults)), c.defaultsFor(values)), values)
	hasPrefix := false
	leaves(inForce, nil, func(path []string, _ any) { hasPrefix = hasPrefix || images.IsPrefix(path) })
	leaves(inForce, nil, func(path []string, value any) {
		text, _ := value.(string)
		// Spelling out a default would overrule the user's global value of the same name.
		overruled := At(values, path) == nil && At(values, append([]string{"global"}, path...)) != nil
		if next := images.MirroredValue(path, text, registry, hasPrefix); next != text && !overruled {
			was, _ := At(values, path).(string)
			mirrored = append(mirrored, mirroredValue{Path: path, Was: was})
			values = Merge(values, nested(path, next))
		}
	})
	return values, mirrored
}

// apply patches objects, and then mirrors the images that no value reached. It also returns the numbers of the
// patches that found no object.
func (o Overlay) apply(objects []*unstructured.Unstructured) (_ []*unstructured.Unstructured, unused []int, err error) {
	if len(o.Patches)+len(o.Images) > 0 {
		if objects, unused, err = kustomize(objects, o.Patches, o.Images); err != nil {
			return nil, nil, err
		}
	}
	for _, object := range objects {
		if len(o.Labels) > 0 {
			object.SetLabels(labels.Merge(object.GetLabels(), o.Labels))
		}
		if len(o.Annotations) > 0 {
			object.SetAnnotations(labels.Merge(object.GetAnnotations(), o.Annotations))
		}
		if o.Registry != "" {
			images.Rewrite(object, func(image string) string { return images.Mirror(image, o.Registry) })
		}
	}
	return objects, unused, nil
}

// overlayHooks applies an overlay to each hook alone, since two can have one name.
// It also returns the numbers of the patches that selected any.
func (d *Deployment) overlayHooks(o Overlay, hooks []*release.Hook) ([]*release.Hook, sets.Set[int], error) {
	if o.empty() {
		return hooks, nil, nil
	}
	var overlaid []*release.Hook
	var numbers []int
	aimed, used := Overlay{Registry: o.Registry, Images: o.Images}, sets.New[int]()
	for i, p := range o.Patches {
		// One that names several objects fails unless it finds them all, so it is for the manifest alone.
		if p.Aimed().Target != nil {
			aimed.Patches, numbers = append(aimed.Patches, p), append(numbers, i+1)
		}
	}
	edit := func(objects []*unstructured.Unstructured) ([]*unstructured.Unstructured, error) {
		objects, unused, err := aimed.apply(objects)
		for i, number := range numbers {
			if !slices.Contains(unused, i+1) {
				used.Insert(number)
			}
		}
		return objects, err
	}
	for _, hook := range hooks {
		text, err := d.rewrite(hook.Manifest, edit)
		// A patch can change a hook's events and weight, or delete it.
		again, plain, sortErr := releaseutil.SortManifests(map[string]string{hook.Path: text}, nil, nil)
		if err = cmp.Or(err, sortErr); err == nil && len(plain) > 0 {
			err = errors.New("a patch removes its annotation " + release.HookAnnotation)
		}
		if err != nil {
			return nil, nil, fmt.Errorf("hook %s: %w", hook.Name, err)
		}
		overlaid = append(overlaid, again...)
	}
	return overlaid, used, nil
}

// finish gives a rendered manifest the overlay, and leaves some objects out.
func (d *Deployment) finish(text string, omit []model.Key) (_ string, err error) {
	if !d.Overlay.empty() {
		text, err = d.rewrite(text, func(objects []*unstructured.Unstructured) ([]*unstructured.Unstructured, error) {
			objects, _, err := d.Overlay.apply(objects)
			return objects, err
		})
		if err != nil {
			return "", err
		}
	}
	return d.without(omit, text)
}

// recordOverlay notes the overlay in a revision that is about to be stored, and applies it to the hooks.
func (d *Deployment) recordOverlay(r *release.Release) (err error) {
	delete(r.Chart.Metadata.Annotations, overlayAnnotation)
	if d.Overlay.empty() {
		return nil
	}
	encoded, encodeErr := json.Marshal(d.Overlay)
	r.Chart.Metadata.Annotations = labels.Merge(r.Chart.Metadata.Annotations, labels.Set{
		overlayAnnotation: string(encoded),
	})
	r.Hooks, _, err = d.overlayHooks(d.Overlay, r.Hooks)
	return errors.Join(encodeErr, err)
}

// without leaves objects out of a manifest.
func (d *Deployment) without(keys []model.Key, manifest string) (string, error) {
	if len(keys) == 0 {
		return manifest, nil
	}
	var kept strings.Builder
	for _, doc := range documents(manifest) {
		declared, err := declare(d.snapshot, d.Namespace, doc)
		if err != nil {
			return "", err
		}
		if len(declared) != 1 || !slices.Contains(keys, declared[0].Key()) {
			kept.WriteString("---\n" + doc)
		}
	}
	return kept.String(), nil
}

// rewrite edits a manifest's objects. The documents that stay the same keep their text, and all keep their source.
func (d *Deployment) rewrite(
	text string, edit func([]*unstructured.Unstructured) ([]*unstructured.Unstructured, error),
) (string, error) {
	var objects []*unstructured.Unstructured
	was, docs := manifest{}, map[model.Key]string{}
	sources := map[model.Key]string{}
	for _, doc := range documents(text) {
		parsed, err := d.parse(doc)
		if err != nil {
			return "", err
		}
		for _, o := range parsed {
			key := apiobject.RefOf(o).Key()
			objects, sources[key] = append(objects, o), sourceLine.FindString(doc)
			if len(parsed) == 1 {
				was[key], docs[key] = o.DeepCopy(), strings.TrimSuffix(doc, "\n")+"\n"
			}
		}
	}
	edited, err := edit(objects)
	var out strings.Builder
	for _, o := range edited {
		key := apiobject.RefOf(o).Key()
		if was[key] == nil || !sameValues(was[key].Object, o.Object) {
			encoded, encodeErr := yaml.Marshal(o.Object)
			docs[key], err = sources[key]+string(encoded), errors.Join(err, encodeErr)
		}
		out.WriteString("---\n" + docs[key])
	}
	return out.String(), err
}

var sourceLine = regexp.MustCompile(`(?m)^# Source: .*\n`)
