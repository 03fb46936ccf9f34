package helm

import (
	"cmp"
	"encoding/json"
	"errors"
	"slices"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/jsonmergepatch"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/meshctl/meshctl/internal/cluster"
	"github.com/meshctl/meshctl/internal/rules/apiobject"
	"github.com/meshctl/meshctl/model"
)

// patched returns the three-way patch that Helm would send, and what it makes of the live object.
// original is the object in the stored manifest, or nil.
func patched(original, rendered, live *unstructured.Unstructured) (cluster.Patch, *unstructured.Unstructured, error) {
	wanted, writable := reconciled(rendered, live)
	if !writable {
		return cluster.NoChange, live, nil
	}
	from, fromErr := json.Marshal(cmp.Or(original, wanted).Object)
	to, toErr := json.Marshal(wanted.Object)
	current, currentErr := json.Marshal(live.Object)
	if err := errors.Join(fromErr, toErr, currentErr); err != nil {
		return cluster.Patch{}, nil, err
	}
	patch, result, err := threeWay(wanted, from, to, current)
	if err != nil {
		return patch, nil, err
	}
	after := &unstructured.Unstructured{}
	return patch, after, after.UnmarshalJSON(result)
}

// reconciled returns what to write for a rendered object, and false if the live one must stay as it is.
func reconciled(rendered, live *unstructured.Unstructured) (*unstructured.Unstructured, bool) {
	wanted, t := rendered.DeepCopy(), apiobject.RefOf(live).Type()
	return wanted, t != model.TypeCRD && t != model.TypeValidatingWebhooks || reconcileWithLive(wanted, live)
}

// threeWay merges lists by key for a built-in kind, and replaces them for any other.
func threeWay(
	kind *unstructured.Unstructured, from, to, current []byte,
) (patch cluster.Patch, result []byte, err error) {
	typed, err := scheme.Scheme.New(kind.GroupVersionKind())
	if err != nil {
		patch.Type = types.MergePatchType
		if patch.Data, err = jsonmergepatch.CreateThreeWayJSONMergePatch(from, to, current); err == nil {
			result, err = jsonpatch.MergePatch(current, patch.Data)
		}
		return patch, result, err
	}
	patch.Type = types.StrategicMergePatchType
	lookup, err := strategicpatch.NewPatchMetaFromStruct(typed)
	if err == nil {
		patch.Data, err = strategicpatch.CreateThreeWayMergePatch(from, to, current, lookup, true)
	}
	if err == nil {
		result, err = strategicpatch.StrategicMergePatchUsingLookupPatchMeta(current, patch.Data, lookup)
	}
	return patch, result, err
}

// Content returns an object as the chart renders it, be it a hook or a CRD from crds/, or nil.
func (d *Deployment) Content(key model.Key) *unstructured.Unstructured {
	for _, o := range slices.Concat(d.first.crds, d.first.objects, d.first.running) {
		if apiobject.RefOf(o).Key() == key {
			return o.DeepCopy()
		}
	}
	return nil
}

// Patch returns what deploying sends to change a live object.
func (d *Deployment) Patch(key model.Key) cluster.Patch {
	if patch, known := d.patches[key]; known {
		return patch
	}
	// A CRD is replaced by the chart's.
	data, err := json.Marshal(d.Content(key))
	if err != nil {
		return cluster.NoChange
	}
	return cluster.Patch{Type: types.MergePatchType, Data: data}
}

// Masked hides the release's secrets in a message, which can quote an object.
func (d *Deployment) Masked(err error) error { return d.masked(err) }
