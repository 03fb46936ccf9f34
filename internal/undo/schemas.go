package undo

import (
	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/pruning"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
)

// SchemaOf returns the schema of one version of a CRD, or nil if that prunes nothing.
func SchemaOf(saved *unstructured.Unstructured, version string) (*schema.Structural, error) {
	var crd apiextensionsv1.CustomResourceDefinition
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(saved.Object, &crd); err != nil {
		return nil, err
	}
	for _, v := range crd.Spec.Versions {
		if v.Name != version || v.Schema == nil || v.Schema.OpenAPIV3Schema == nil || crd.Spec.PreserveUnknownFields {
			continue
		}
		var properties apiextensions.JSONSchemaProps
		err := apiextensionsv1.Convert_v1_JSONSchemaProps_To_apiextensions_JSONSchemaProps(v.Schema.OpenAPIV3Schema,
			&properties, nil)
		if err != nil {
			return nil, err
		}
		return schema.NewStructural(&properties)
	}
	return nil, nil
}

// PrunedFields returns the fields that a schema has no place for.
// It leaves out the status, which controllers write again.
func PrunedFields(o *unstructured.Unstructured, structure *schema.Structural) []string {
	if structure == nil {
		return nil
	}
	content := o.DeepCopy().Object
	delete(content, "status")
	return pruning.PruneWithOptions(content, structure, true,
		schema.UnknownFieldPathOptions{TrackUnknownFieldPaths: true})
}
