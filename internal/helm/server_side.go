package helm

import (
	"encoding/json"
	"errors"
	"slices"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/cli-runtime/pkg/resource"

	"github.com/meshctl/meshctl/internal/cluster"
)

// applyServerSide makes a planned patch's change by an apply. It returns the object as it then is, and what is left to
// patch.
func applyServerSide(
	info *resource.Info, original, live *unstructured.Unstructured, planned cluster.Patch, version string,
) (_ *unstructured.Unstructured, rest cluster.Patch, err error) {
	rendered, _ := info.Object.(*unstructured.Unstructured)
	wanted, writable := reconciled(rendered, live)
	if !writable || string(planned.Data) == "{}" && !slices.ContainsFunc(live.GetManagedFields(), isHelmsPatch) {
		return live, planned, nil
	}
	wanted.SetResourceVersion(version)
	content, err := forceApply(info, wanted)
	applied, _ := content.(*unstructured.Unstructured)
	if err != nil || applied == nil {
		return live, planned, err
	}
	// An apply leaves a dropped field that another manager shares, and the plan has said that it goes.
	rest, after, err := patched(original, rendered, applied)
	if err == nil && sameValues(after, applied) {
		rest = cluster.NoChange
	}
	// Kubernetes takes Helm's patches, and an adoption, for another owner's work, which Helm 4 would conflict with.
	// Their claim is dropped, and not taken over, since a later apply would then delete what the chart lacks.
	if entries := applied.GetManagedFields(); err == nil && slices.ContainsFunc(entries, isHelmsPatch) {
		disowning, encodeErr := json.Marshal(Values{
			"metadata": Values{"managedFields": slices.DeleteFunc(entries, isHelmsPatch)},
		})
		rest.Data, err = jsonpatch.MergeMergePatches(rest.Data, disowning)
		err = errors.Join(encodeErr, err)
	}
	return applied, rest, err
}

func isHelmsPatch(entry metav1.ManagedFieldsEntry) bool {
	return entry.Manager == FieldManager && entry.Operation == metav1.ManagedFieldsOperationUpdate &&
		entry.Subresource == ""
}

// forceApply overrides other managers, since the plan has shown each field that they would lose.
func forceApply(info *resource.Info, o *unstructured.Unstructured) (runtime.Object, error) {
	data, err := o.MarshalJSON()
	if err != nil {
		return nil, err
	}
	options := &metav1.PatchOptions{Force: new(true)}
	return helperFor(info).Patch(info.Namespace, info.Name, types.ApplyPatchType, data, options)
}
