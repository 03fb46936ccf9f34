package settings

import (
	"testing"

	"github.com/meshctl/meshctl/model"
)

func TestImmutableFields(t *testing.T) {
	const size = "spec.volumeClaimTemplates[data].spec.resources.requests.storage"
	for _, c := range []struct {
		kind     model.Type
		was, now Fields
		want     string
	}{
		{model.TypeStatefulSet, Fields{size: "10Gi"}, Fields{size: "20Gi"}, size},
		{model.TypeStatefulSet, Fields{size: "10Gi"}, Fields{}, size},
		{model.TypeStatefulSet, Fields{"spec.replicas": "1"}, Fields{"spec.replicas": "3"}, ""},
		{model.TypeService, Fields{"spec.clusterIP": "10.0.0.1"}, Fields{}, ""},
		{model.TypeConfigMap, Fields{"data.a": "1"}, Fields{"data.a": "2"}, ""},
		{model.TypeConfigMap, Fields{"immutable": "true", "data.a": "1"}, Fields{"immutable": "true"}, "data.a"},
	} {
		if got := Immutable(c.kind, c.was, c.now); got != c.want {
			t.Errorf("%+v gives %q", c, got)
		}
	}
}
