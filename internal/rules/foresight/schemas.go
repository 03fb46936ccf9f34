package foresight

import (
	"context"
	"slices"

	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/defaulting"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/listtype"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/pruning"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/validation"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation/field"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
)

// Validator returns what the API server would object to in a new instance of a schema, without the values. The schema
// may be nil.
func Validator(ctx context.Context, s *schema.Structural) func(*unstructured.Unstructured) []string {
	if s == nil {
		return func(*unstructured.Unstructured) []string { return nil }
	}
	shapes := validation.NewSchemaValidatorFromOpenAPI(s.ToKubeOpenAPI())
	rules := cel.NewValidator(s, true, celconfig.PerCallLimit)
	return func(o *unstructured.Unstructured) (objections []string) {
		content := o.DeepCopy().Object
		// Controllers write the status again.
		delete(content, "status")
		pruning.Prune(content, s, true)
		defaulting.Default(content, s)
		errs := slices.Concat(validation.ValidateCustomResource(nil, content, shapes),
			listtype.ValidateListSetsAndMaps(nil, s, content))
		if len(errs) == 0 {
			errs, _ = rules.Validate(ctx, nil, s, content, nil, celconfig.RuntimeCELCostBudget)
		}
		for _, err := range errs {
			err.BadValue = field.OmitValueType{}
			objections = append(objections, err.Error())
		}
		return objections
	}
}
