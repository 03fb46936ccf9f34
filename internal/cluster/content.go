package cluster

import (
	"maps"
	"slices"
	"sync"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	clientscheme "k8s.io/client-go/kubernetes/scheme"
	apiregistrationv1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"

	"github.com/meshctl/meshctl/internal/rules/apiobject"
	"github.com/meshctl/meshctl/model"
)

var scheme = sync.OnceValue(func() *runtime.Scheme {
	s := runtime.NewScheme()
	utilruntime.Must(clientscheme.AddToScheme(s))
	utilruntime.Must(apiextensionsv1.AddToScheme(s))
	utilruntime.Must(apiregistrationv1.AddToScheme(s))
	return s
})

// Describe says of an object from a chart or a backup what a snapshot would say of a live one.
func Describe(o *unstructured.Unstructured) (*model.Object, error) {
	ref := apiobject.RefOf(o)
	q := query{resource: model.Resource{Type: ref.Type(), APIVersion: ref.APIVersion}}
	typed, err := scheme().New(o.GroupVersionKind())
	if err != nil || depthOf(ref.Type()) != detailed {
		return describe(q, o), nil //nolint:nilerr // A kind with no Go type has only metadata to describe.
	}
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(o.Object, typed); err != nil {
		return nil, err
	}
	return describe(q, typed), nil
}

// WithFields returns a copy of a described object, with the fields that a look would have read of its content.
func WithFields(described *model.Object, content *unstructured.Unstructured, wanted model.Matches) *model.Object {
	o := *described
	o.Fields = maps.Clone(o.Fields)
	for _, m := range wanted {
		paths := slices.Collect(maps.Keys(m.Fields))
		if m.Fields = nil; m.Matches(&o) {
			addFields(&o, content, paths)
		}
	}
	return &o
}
