package undo

import (
	"reflect"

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

// PrunedFields returns the fields that the next schema has no place for. It leaves out the status, which controllers
// write again, and what only has the present schema's default.
func PrunedFields(o *unstructured.Unstructured, present, next *schema.Structural) []string {
	if next == nil {
		return nil
	}
	content := o.DeepCopy().Object
	delete(content, "status")
	dropDefaults(content, present)
	return pruning.PruneWithOptions(content, next, true, schema.UnknownFieldPathOptions{TrackUnknownFieldPaths: true})
}

func dropDefaults(node any, s *schema.Structural) {
	if s == nil {
		return
	}
	switch node := node.(type) {
	case []any:
		for _, item := range node {
			dropDefaults(item, s.Items)
		}
	case map[string]any:
		for key, property := range s.Properties {
			if standard := property.Default.Object; standard != nil && reflect.DeepEqual(node[key], standard) {
				delete(node, key)
			}
			dropDefaults(node[key], &property)
		}
	}
}
