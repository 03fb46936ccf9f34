package helm

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/api/resmap"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/filesys"
	"sigs.k8s.io/yaml"
)

// Patch is an entry of a kustomization's patches, with its text inline.
type Patch struct {
	Patch   string        `json:"patch" yaml:"patch,omitempty"`
	Target  *PatchTarget  `json:"target,omitempty" yaml:"target,omitempty"`
	Options *PatchOptions `json:"options,omitempty" yaml:"options,omitempty"`
}

// PatchTarget selects the objects that a patch is for.
type PatchTarget struct {
	Group              string `json:"group,omitempty" yaml:"group,omitempty"`
	Version            string `json:"version,omitempty" yaml:"version,omitempty"`
	Kind               string `json:"kind,omitempty" yaml:"kind,omitempty"`
	Name               string `json:"name,omitempty" yaml:"name,omitempty"`
	Namespace          string `json:"namespace,omitempty" yaml:"namespace,omitempty"`
	LabelSelector      string `json:"labelSelector,omitempty" yaml:"labelSelector,omitempty"`
	AnnotationSelector string `json:"annotationSelector,omitempty" yaml:"annotationSelector,omitempty"`
}

// PatchOptions are kustomize's.
type PatchOptions struct {
	AllowNameChange bool `json:"allowNameChange,omitempty" yaml:"allowNameChange,omitempty"`
	AllowKindChange bool `json:"allowKindChange,omitempty" yaml:"allowKindChange,omitempty"`
}

// Image is an entry of a kustomization's images.
type Image struct {
	Name    string `json:"name" yaml:"name"`
	NewName string `json:"newName,omitempty" yaml:"newName,omitempty"`
	NewTag  string `json:"newTag,omitempty" yaml:"newTag,omitempty"`
	Digest  string `json:"digest,omitempty" yaml:"digest,omitempty"`
}

// Aimed gives a patch that names its own object a target, so that it need not repeat the release's namespace.
func (p Patch) Aimed() Patch {
	if objects, err := parseObjects(p.Patch); p.Target == nil && err == nil && len(objects) == 1 &&
		objects[0].GetName() != "" {
		o := objects[0]
		p.Target = &PatchTarget{
			Group: o.GroupVersionKind().Group, Kind: o.GetKind(), Name: regexp.QuoteMeta(o.GetName()),
			Namespace: o.GetNamespace(),
		}
	}
	return p
}

// kustomizing guards the libraries' globals: the schema, and the limit on copies.
var kustomizing sync.Mutex

// kustomize applies patches in order and then images, and numbers from 1 the patches that select nothing.
func kustomize(
	objects []*unstructured.Unstructured, patches []Patch, images []Image,
) (_ []*unstructured.Unstructured, unused []int, err error) {
	if err := CheckPatches(patches); err != nil {
		return nil, nil, fmt.Errorf("its patches cannot be applied: %w", err)
	}
	kustomizing.Lock()
	defer kustomizing.Unlock()
	var text []byte
	for _, o := range objects {
		encoded, err := yaml.Marshal(o.Object)
		if err != nil {
			return nil, nil, err
		}
		text = slices.Concat(text, []byte("---\n"), encoded)
	}
	// A later patch may select by what an earlier one adds, so a patch is unused only if it selects nothing at either
	// end.
	before, err := build(text, nil, nil)
	aimed := make([]Patch, len(patches))
	for i, p := range patches {
		aimed[i] = p.Aimed()
	}
	var after resmap.ResMap
	if err == nil {
		after, err = buildWithinLimits(text, before, aimed, images)
	}
	if err != nil {
		// The library's longer messages quote a patch or an object.
		cause, _, _ := strings.Cut(err.Error(), "\n")
		if strings.HasPrefix(cause, "trouble configuring") {
			cause = "one is neither a strategic merge patch nor a JSON patch with a target; in square brackets it " +
				"must be JSON"
		}
		return nil, nil, fmt.Errorf("its patches cannot be applied: %.300s", cause)
	}
	for i, p := range aimed {
		if p.Target != nil && p.Target.count(before)+p.Target.count(after) == 0 {
			unused = append(unused, i+1)
		}
	}
	if text, err = after.AsYaml(); err != nil {
		return nil, nil, err
	}
	objects, err = parseObjects(string(text))
	return objects, unused, err
}

func (t *PatchTarget) count(objects resmap.ResMap) int {
	selector := types.Selector{LabelSelector: t.LabelSelector, AnnotationSelector: t.AnnotationSelector}
	selector.Group, selector.Version, selector.Kind = t.Group, t.Version, t.Kind
	selector.Name, selector.Namespace = t.Name, t.Namespace
	selected, _ := objects.Select(selector)
	return len(selected)
}

func buildWithinLimits(
	resources []byte, unpatched resmap.ResMap, patches []Patch, images []Image,
) (resmap.ResMap, error) {
	share, err := copyShare(unpatched, patches)
	if err != nil {
		return nil, err
	}
	jsonpatch.AccumulatedCopySizeLimit = share
	patched, err := build(resources, patches, images)
	if errors.As(err, new(*jsonpatch.AccumulatedCopySizeError)) {
		return nil, errCopies
	}
	return patched, err
}

func build(resources []byte, patches []Patch, images []Image) (_ resmap.ResMap, err error) {
	defer func() {
		// The library panics on some malformed patches.
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%v", cause)
		}
	}()
	kustomization, err := json.Marshal(struct {
		Resources []string `json:"resources"`
		Patches   []Patch  `json:"patches,omitempty"`
		Images    []Image  `json:"images,omitempty"`
	}{[]string{"chart.yaml"}, patches, images})
	folder := filesys.MakeFsInMemory()
	err = errors.Join(err, folder.WriteFile("/chart.yaml", resources), folder.WriteFile("/kustomization.yaml",
		kustomization))
	if err != nil {
		return nil, err
	}
	return krusty.MakeKustomizer(krusty.MakeDefaultOptions()).Run(folder, "/")
}
