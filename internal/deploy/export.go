package deploy

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/helm"
	"github.com/meshctl/meshctl/internal/input"
	"github.com/meshctl/meshctl/internal/installation"
	"github.com/meshctl/meshctl/internal/observe"
	"github.com/meshctl/meshctl/internal/prose"
	"github.com/meshctl/meshctl/model"
)

// Installed returns a mesh's releases as they are deployed, in the profile's order, and the parts that have none.
func Installed(
	o *observe.Observer, v observe.View, m *cleanup.Mesh,
) (releases []*helm.Deployment, unrecorded []*cleanup.Part) {
	for i := range m.Profile.Components {
		for _, part := range m.Parts {
			if part.Component != &m.Profile.Components[i] || !part.Installed() {
				continue
			}
			if release := v.Records.Installed(o.Client, v.Inv.Snapshot, m.Profile, TargetOf(part)); release != nil {
				releases = append(releases, release)
			} else if part.Release == nil {
				unrecorded = append(unrecorded, part)
			}
		}
	}
	return releases, unrecorded
}

// describe returns the file that describes some installed releases, and what its reader should know.
func describe(
	profile *model.Profile, releases []*helm.Deployment,
) (file *installation.File, notes []string, err error) {
	at := slices.IndexFunc(releases, func(r *helm.Deployment) bool {
		return r.Component.Role == model.RoleControlPlane
	})
	if at < 0 {
		return nil, nil, input.Badf("%s has no control plane here, so there is nothing to describe", profile.Name)
	}
	lead := releases[at]
	var names []string
	for _, r := range releases {
		if r.Existing.Chart != r.Component.Chart {
			return nil, nil, input.Badf("release %s is of chart %s, and a file can describe only %s", r.Path(),
				r.Existing.Chart, r.Component.Chart)
		}
		names = append(names, r.Component.Name)
	}
	file = &installation.File{Mesh: profile.Name, Registry: lead.Overlay.Registry}
	exported := map[*helm.Deployment]helm.Exported{}
	for _, r := range releases {
		implied, err := impliedByFile(profile, names, lead.Namespace, r.Component)
		if err == nil {
			exported[r], err = r.Export(implied, identityValues(profile, r.Component))
		}
		if err != nil {
			return nil, nil, fmt.Errorf("release %s: %w", r.Path(), err)
		}
	}
	if file.Version = exported[lead].AppVersion; file.Version == "" || lead.Wrapped {
		file.Version = exported[lead].ChartVersion
	}
	if profile.Identity != nil {
		notes = append(notes, "The trust anchor and the issuer stay in the cluster.")
	}
	for _, r := range releases {
		c := entryFor(profile, r, lead.Namespace, file.Components, releases)
		c.Values, c.Patches, c.Images = exported[r].Values, exported[r].Overlay.Patches, exported[r].Overlay.Images
		if r != lead && !belongsWith(r.Component, exported[r], exported[lead]) {
			c.ChartVersion = exported[r].ChartVersion
		}
		file.Components = append(file.Components, c)
		if withheld := exported[r].Withheld; len(withheld) > 0 {
			notes = append(notes,
				fmt.Sprintf("Component %s has secret values, which are carried over from the cluster: %s.", c.Key,
					prose.Some(withheld, 20)))
		}
		if r.Wrapped {
			notes = append(notes, "Release "+r.Path()+" is of a wrapper chart, which charts: must lead to.")
		}
	}
	return file, notes, nil
}

// belongsWith reports whether the mesh's version alone leads to a release's chart.
func belongsWith(c *model.Component, release, lead helm.Exported) bool {
	return release.ChartVersion == cmp.Or(pairedVersion(c, lead.AppVersion), lead.ChartVersion) ||
		release.AppVersion != "" && release.AppVersion == lead.AppVersion
}

// entryFor names a release after its component if it is the only one, and otherwise after itself.
func entryFor(
	profile *model.Profile, r *helm.Deployment, home string, earlier []installation.Component, all []*helm.Deployment,
) installation.Component {
	c := installation.Component{Key: r.Component.Name, Component: r.Component.Name, Release: r.Release}
	several := slices.ContainsFunc(all, func(other *helm.Deployment) bool {
		return other != r && other.Component == r.Component
	})
	isTaken := func(key string) bool {
		return key != c.Component && profile.Component(key) != nil ||
			slices.ContainsFunc(earlier, func(other installation.Component) bool { return other.Key == key })
	}
	if several {
		for c.Key = r.Release; isTaken(c.Key); {
			c.Key += "-" + r.Namespace
		}
	}
	if c.Key == c.Component && r.Release == r.Component.Release {
		c.Release = ""
	}
	if r.Component.Role == model.RoleControlPlane && home != r.Component.Namespace ||
		c.NamespaceIn(profile, home) != r.Namespace {
		c.Namespace = r.Namespace
	}
	return c
}
