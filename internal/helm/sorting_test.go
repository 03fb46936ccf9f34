package helm

import (
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"
	releaseutil "helm.sh/helm/v4/pkg/release/v1/util"
	"pgregory.net/rapid"
)

func TestFilesAreSortedAsHelmDoes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		kinds := rapid.SampledFrom([]string{"Deployment", "Secret", "Namespace", "Sidecar", "Gateway", ""})
		hooks := rapid.SampledFrom([]string{"", "", "helm.sh/hook: pre-install"})
		names := rapid.SampledFrom([]string{"c/a.yaml", "c/b.yaml", "c/_c.tpl", "c/d.yaml"})
		rendered := map[string]string{}
		for i := range rapid.IntRange(0, 20).Draw(t, "documents") {
			rendered[names.Draw(t, "file")] += fmt.Sprintf("---\nkind: '%s'\nmetadata: {name: n%d, annotations: {%s}}\n",
				kinds.Draw(t, "kind"), i, hooks.Draw(t, "hook"))
		}
		wantHooks, wantManifests, wantErr := releaseutil.SortManifests(rendered, nil, releaseutil.InstallOrder)
		got, err := sortRendered(rendered)
		if diff := cmp.Diff(wantHooks, got.hooks) + cmp.Diff(wantManifests, got.manifests); diff != "" || err != nil || wantErr != nil {
			t.Fatal(diff, err, wantErr)
		}
	})
}
