package helm

import (
	"fmt"
	"slices"
	"strings"
)

// Exported is what an installation file must say of a release.
type Exported struct {
	ChartVersion, AppVersion string
	Values                   Values
	Overlay                  Overlay
	// Withheld names the secret values and patches, which have a marker in their place.
	Withheld []string
}

// Export describes the deployed revision, without the values at the dotted paths in identity.
// implied are the values that a file gets without naming them.
func (d *Deployment) Export(implied Values, identity []string) (Exported, error) {
	objects, err := d.parse(d.base.Manifest)
	if err != nil {
		return Exported{}, d.masked(err)
	}
	// A value that equals today's default stays: it was chosen, and outlasts a new default.
	stored, values := d.deployedValues(), d.deployedValues()
	d.mask.learnRelease(stored, d.Overlay)
	d.mask.LearnObjects(objects...)
	for _, key := range identity {
		Unset(values, d.Chart.PathOf(key))
	}
	leaves(d.Chart.Nest(implied), nil, func(path []string, value any) {
		if inForce := At(Merge(d.Chart.defaultsFor(stored), stored), path); !sameValues(inForce, value) {
			values = Merge(values, nested(path, inForce))
		}
	})
	e := Exported{ChartVersion: withoutBuild(d.Chart.Version()), AppVersion: d.Chart.AppVersion(), Overlay: d.Overlay}
	e.Values, e.Withheld = d.mask.withhold(values)
	e.Overlay.Patches = slices.Clone(e.Overlay.Patches)
	for i, p := range e.Overlay.Patches {
		if d.mask.holdsPatch(p) {
			e.Overlay.Patches[i] = p.Aimed()
			e.Overlay.Patches[i].Patch = FromCluster
			e.Withheld = append(e.Withheld, fmt.Sprintf("patches[%d]", i))
		}
	}
	return e, nil
}

// PathOf leads to one of the vendor's values, which a wrapper has further down.
func (c *Chart) PathOf(key string) []string {
	return strings.FieldsFunc(c.wrappedKey+"."+key, func(r rune) bool { return r == '.' })
}

// Only returns the values at some dotted paths.
func (c *Chart) Only(values Values, keys []string) Values {
	kept := Values{}
	for _, key := range keys {
		if path := c.PathOf(key); len(path) > 0 && At(values, path) != nil {
			kept = Merge(kept, nested(path, At(values, path)))
		}
	}
	return kept
}

// withoutBuild drops what Flux adds to the version of a chart from a registry or from git.
func withoutBuild(version string) string {
	version, _, _ = strings.Cut(version, "+")
	return version
}
