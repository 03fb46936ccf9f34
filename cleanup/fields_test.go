package cleanup

import (
	"slices"
	"testing"

	"github.com/meshctl/meshctl/internal/testing/sketch"
	"github.com/meshctl/meshctl/model"
)

func TestFieldsAreReadOnlyWhereARuleNeedsThem(t *testing.T) {
	wanted := FieldsToRead(sketch.Profiles(t))
	for ref, want := range map[model.Ref]bool{
		{APIVersion: "v1", Kind: "ConfigMap", Name: "istio-sidecar-injector-canary"}: true,
		{APIVersion: "security.istio.io/v1", Kind: "PeerAuthentication"}:             true,
		{APIVersion: "argoproj.io/v1alpha1", Kind: "Application"}:                    true,
		{APIVersion: "v1", Kind: "ConfigMap", Name: "settings"}:                      false,
		{APIVersion: "v1", Kind: "Secret", Name: "cacerts"}:                          false,
	} {
		read := slices.ContainsFunc(wanted, func(m model.Match) bool {
			return model.Match{Kind: m.Kind, Name: m.Name}.Matches(&model.Object{Ref: ref})
		})
		if read != want {
			t.Errorf("%s: read %t", ref, read)
		}
	}
}
