package lifecycle

import (
	"context"
	"fmt"
	"path"
	"slices"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/pruning"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/meshctl/meshctl/internal/cluster"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

// findPruned notes the fields of live custom resources that the saved CRDs have no place for.
// The API server would drop those in silence, and a policy without one of its conditions can allow more.
func (r *Runner) findPruned(ctx context.Context, d *decision, req *plan.RestoreRequest) error {
	req.Pruned = map[model.Key][]string{}
	for _, s := range req.Saved {
		live := d.inv.Get(s.Key())
		if s.CRD == nil || !s.Differs || live == nil || len(d.inv.OfType(s.CRD.Type)) == 0 || len(live.CRD.Served) == 0 {
			continue
		}
		of := model.Ref{APIVersion: d.inv.Resources[s.CRD.Type].APIVersion, Kind: s.CRD.Type.Kind()}
		if slices.Contains(live.CRD.Served, s.CRD.Storage) {
			of.APIVersion = s.CRD.Type.Group() + "/" + s.CRD.Storage
		}
		structure, err := schemaOf(d.restoring.Objects[s.Index].content(), path.Base(of.APIVersion))
		if err != nil {
			return fmt.Errorf("read the saved schema of %s: %w", s.Ref, err)
		}
		instances, err := r.client.GetEvery(ctx, of)
		if err != nil {
			return fmt.Errorf("compare the instances of %s with its saved schema: %w", s.Ref, err)
		}
		for _, o := range instances {
			if fields := prunedFields(o, structure); len(fields) > 0 {
				req.Pruned[cluster.RefOf(o).Key()] = fields
			}
		}
	}
	return nil
}

// schemaOf returns the schema of one version of a CRD, or nil if that prunes nothing.
func schemaOf(saved *unstructured.Unstructured, version string) (*schema.Structural, error) {
	var crd apiextensionsv1.CustomResourceDefinition
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(saved.Object, &crd); err != nil {
		return nil, err
	}
	for _, v := range crd.Spec.Versions {
		if v.Name != version || v.Schema == nil || v.Schema.OpenAPIV3Schema == nil || crd.Spec.PreserveUnknownFields {
			continue
		}
		var properties apiextensions.JSONSchemaProps
		err := apiextensionsv1.Convert_v1_JSONSchemaProps_To_apiextensions_JSONSchemaProps(v.Schema.OpenAPIV3Schema, &properties, nil)
		if err != nil {
			return nil, err
		}
		return schema.NewStructural(&properties)
	}
	return nil, nil
}

// prunedFields leaves out the status, which controllers write again.
func prunedFields(o *unstructured.Unstructured, structure *schema.Structural) []string {
	if structure == nil {
		return nil
	}
	content := o.DeepCopy().Object
	delete(content, "status")
	return pruning.PruneWithOptions(content, structure, true, schema.UnknownFieldPathOptions{TrackUnknownFieldPaths: true})
}
