package helm

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	release "helm.sh/helm/v4/pkg/release/v1"
	releaseutil "helm.sh/helm/v4/pkg/release/v1/util"

	"github.com/meshctl/meshctl/internal/files"
	"github.com/meshctl/meshctl/internal/memo"
)

// sorting is a chart's rendered files as Helm would deploy them.
type sorting struct {
	hooks     []*release.Hook
	manifests []releaseutil.Manifest
}

var sortedFiles = memo.New[sorting](1000)

// sortRendered goes file by file, since most are the same in the next rendering and on the next cluster.
func sortRendered(rendered map[string]string) (all sorting, err error) {
	var budget files.Budget
	for _, name := range slices.Sorted(maps.Keys(rendered)) {
		// A value's text can have become YAML, so this comes before Helm parses it.
		if err := checkAliases(&budget, rendered[name]); err != nil {
			return all, fmt.Errorf("%s, as rendered: %w", name, err)
		}
		one, err := sortedFiles.Get(name+"\x00"+rendered[name], func() (s sorting, err error) {
			s.hooks, s.manifests, err = releaseutil.SortManifests(map[string]string{name: rendered[name]}, nil, nil)
			return s, err
		})
		if err != nil {
			return all, err
		}
		all.hooks, all.manifests = append(all.hooks, one.hooks...), append(all.manifests, one.manifests...)
	}
	slices.SortStableFunc(all.hooks, func(a, b *release.Hook) int { return compareKinds(a.Kind, b.Kind) })
	slices.SortStableFunc(all.manifests, func(a, b releaseutil.Manifest) int {
		return compareKinds(a.Head.Kind, b.Head.Kind)
	})
	return all, nil
}

// compareKinds gives Helm's order of installation, with the kinds that it does not list last.
func compareKinds(a, b string) int {
	rank := func(kind string) int {
		if at := slices.Index(releaseutil.InstallOrder, kind); at >= 0 {
			return at
		}
		return len(releaseutil.InstallOrder)
	}
	return cmp.Or(rank(a)-rank(b), cmp.Compare(a, b))
}
