package deploy

import (
	"cmp"
	"maps"
	"slices"

	"github.com/meshctl/meshctl/checks"
	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/helm"
	"github.com/meshctl/meshctl/internal/input"
	"github.com/meshctl/meshctl/internal/installation"
	"github.com/meshctl/meshctl/internal/prose"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

// FromFile returns the inputs of an installation file. source, unless empty, takes the place of its charts.
func FromFile(file *installation.File, source string) Inputs {
	return Inputs{File: file, source: cmp.Or(source, file.Charts), version: file.Version}
}

// Place sets a file against the mesh as it is installed. It also returns the parts that the file does not list.
func Place(inv *cleanup.Inventory, m *cleanup.Mesh, file *installation.File) (Wanted, []*cleanup.Part, error) {
	profile := m.Profile
	unlisted := slices.DeleteFunc(slices.Clone(m.Parts), func(p *cleanup.Part) bool { return !p.Installed() })
	installedHome := ""
	if planes := m.ControlPlanes(); len(planes) > 0 {
		installedHome = planes[0].Namespace
	}
	p := &plan.Placement{Home: file.Home(profile, installedHome), Declared: true}
	want := Wanted{Mesh: m, Placement: p, Listed: map[string]installation.Component{}}
	want.DeployRequest.Mesh = profile.Name
	for _, listed := range withRequired(file, m) {
		c := profile.Component(listed.Component)
		target := model.Rendering{
			Component: c, Namespace: listed.NamespaceIn(profile, p.Home), Release: cmp.Or(listed.Release, c.Release),
		}
		at := slices.IndexFunc(unlisted, func(part *cleanup.Part) bool { return isPart(target, part) })
		if plane := unnamedRevision(m, file, target, at >= 0); plane != nil {
			at, target.Release = slices.Index(unlisted, plane), plane.Release.Name
		}
		if at >= 0 {
			part := unlisted[at]
			if part.Release != nil && part.Release.Chart != c.Chart {
				return want, nil, input.Badf("release %s is of chart %s, which cannot be upgraded to %s in place",
					part.Release.Path(), part.Release.Chart, c.Chart)
			}
			target.Existing, target.Wrapped = part.Release, part.Wrapped
			if file.Canary && c.Role == model.RoleCRDs && part.Release != nil &&
				checks.IsDowngrade(part.Deployed(), file.Version) {
				// An aborted canary leaves its CRDs, since older ones would prune fields.
				listed.ChartVersion = cmp.Or(listed.ChartVersion, part.Release.DeployedChart)
			}
			if c.Role == model.RoleControlPlane && !slices.Contains(p.Requested, c.Name) {
				p.Plane, want.Upgrade = part, true
			}
			unlisted = slices.Delete(unlisted, at, at+1)
		} else if taken := inv.Release(target.Namespace, target.Release); taken != nil && taken.Unreadable == "" {
			return want, nil, input.Badf("the name %s is taken by a release of chart %s", taken.Path(), taken.Chart)
		} else {
			p.Added = append(p.Added, c.Name)
		}
		p.Releases, p.Requested = append(p.Releases, target), append(p.Requested, c.Name)
		want.Listed[target.Path()] = listed
	}
	// Of a release that Helm has uninstalled, only the history is left.
	return want, slices.DeleteFunc(unlisted, func(p *cleanup.Part) bool {
		return p.Release != nil && p.Release.Status == "uninstalled"
	}), nil
}

// listedComponents names those of the file, in the profile's order.
func (w Wanted) listedComponents() []string {
	return slices.DeleteFunc(w.Mesh.Profile.ComponentNames(), func(name string) bool {
		return !slices.ContainsFunc(slices.Collect(maps.Values(w.Listed)), func(c installation.Component) bool {
			return c.Component == name
		})
	})
}

func isPart(target model.Rendering, part *cleanup.Part) bool {
	if part.Release != nil {
		return part.Component == target.Component && part.Release.Path() == target.Path()
	}
	return part.Component == target.Component && part.Namespace == target.Namespace && part.Name == target.Release
}

// withRequired returns a file's components in the profile's order, with those that the mesh or a listed one needs.
// Such a one is the installed one, whatever its name.
func withRequired(file *installation.File, m *cleanup.Mesh) (all []installation.Component) {
	var required []string
	for _, listed := range file.Components {
		required = append(required, m.Profile.Component(listed.Component).With...)
	}
	for i := range m.Profile.Components {
		c, before := &m.Profile.Components[i], len(all)
		for _, listed := range file.Components {
			if listed.Component == c.Name {
				all = append(all, listed)
			}
		}
		if len(all) > before || c.Optional && !slices.Contains(required, c.Name) {
			continue
		}
		implied := installation.Component{Key: c.Name, Component: c.Name}
		if at := slices.IndexFunc(m.Parts, func(p *cleanup.Part) bool {
			return p.Component == c && p.Installed()
		}); at >= 0 {
			target := TargetOf(m.Parts[at])
			implied.Namespace, implied.Release = target.Namespace, target.Release
		}
		all = append(all, implied)
	}
	return all
}

// TargetOf names the release of an installed part, or the one that would adopt it.
func TargetOf(part *cleanup.Part) model.Rendering {
	target := model.Rendering{
		Component: part.Component, Namespace: part.Namespace, Release: part.Name, Existing: part.Release,
		Wrapped: part.Wrapped,
	}
	if part.Release != nil {
		target.Namespace = part.Release.Namespace
	}
	return target
}

// impliedByFile returns what a file's release gets because of where it goes and what comes with it.
func impliedByFile(profile *model.Profile, listed []string, home string, c *model.Component) (helm.Values, error) {
	values, err := valuesSetBy(profile, listed, c)
	if err == nil && c.HomeValue != "" && home != profile.ControlPlane().Namespace {
		err = helm.SetText(values, c.HomeValue, home)
	}
	return values, err
}

func identityValues(profile *model.Profile, c *model.Component) []string {
	if id := profile.Identity; id != nil && c.Role == model.RoleControlPlane {
		return []string{id.AnchorValue, id.IssuerValue, id.IssuerKeyValue}
	}
	return nil
}

// declare gives a release the file's values, and of its earlier ones only the identity and the revision.
// It returns the file's.
func (r *Releases) declare(file *installation.File, want Wanted, release *helm.Deployment) (helm.Values, error) {
	profile, listed, chart := want.Mesh.Profile, want.Listed[release.Path()], release.Chart
	implied, err := impliedByFile(profile, want.listedComponents(), want.Placement.Home, release.Component)
	if err != nil {
		return nil, input.Badf("profile %s: %w", profile.Name, err)
	}
	release.GivenAt = file.Where(listed.Field())
	holder := release
	if beside := want.Placement.Beside; beside != nil && release.Existing == nil {
		// A new revision takes its secrets from the one that it joins.
		holder = r.view.Records.NewDeployment(r.Client, r.view.Inv.Snapshot, TargetOf(beside), chart)
	}
	given, patches, unfilled := holder.CarryOver(withTidyKeys(listed.Values), listed.Patches)
	release.KnowSecretsOf(holder)
	if len(unfilled.Uncertain) > 0 {
		return nil, input.Badf("%scomponent %s leaves a secret of %s to the cluster, but the list has changed, and "+
			"which item of release %s that is cannot be told; give the secret, as in a values file that you do not "+
			"commit", release.GivenAt, listed.Key, prose.Some(unfilled.Uncertain, 5), release.Path())
	} else if missing := unfilled.Missing; len(missing) > 0 {
		return nil, input.Badf("%scomponent %s leaves %s to the cluster, but release %s has no such value; give it, "+
			"as in a values file that you do not commit",
			release.GivenAt, listed.Key, prose.Some(missing, 5), release.Path())
	}
	earlier := release.Values
	release.Declared = true
	release.Overlay = helm.Overlay{Registry: file.Registry, Patches: patches, Images: listed.Images}
	release.Unasked, release.UnreadValues = earlier, chart.Unknown(given)
	release.Values = helm.Merge(chart.Only(earlier, identityValues(profile, release.Component)),
		helm.Over(chart.Nest(implied), given))
	if profile.Revisions != nil {
		release.Values = helm.Merge(release.Values, chart.Nest(revisionValues(want, file, release, earlier)))
	}
	// The same file must give the same images the next time.
	movedBefore := slices.ContainsFunc(profile.RetiredRegistries, func(retired model.RetiredRegistry) bool {
		return helm.Text(chart.Share(earlier), retired.Value) == retired.Replacement
	})
	notes := leaveRetiredRegistries(profile, release, release.ChangesVersion() || movedBefore)
	if !movedBefore && file.Registry == "" {
		r.Notes = append(r.Notes, notes...)
	}
	return given, nil
}
