package deploy

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/meshctl/meshctl/checks"
	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/helm"
	"github.com/meshctl/meshctl/internal/installation"
	"github.com/meshctl/meshctl/internal/observe"
	"github.com/meshctl/meshctl/model"
)

// leavesRevision reports whether a file has one control plane, and leaves its revision to the cluster.
func leavesRevision(profile *model.Profile, file *installation.File) bool {
	planes := slices.DeleteFunc(slices.Clone(file.Components), func(c installation.Component) bool {
		return c.Component != profile.ControlPlane().Name
	})
	if profile.Revisions == nil || len(planes) != 1 {
		return profile.Revisions != nil && len(planes) == 0
	}
	_, named := planes[0].Values[profile.Revisions.Value]
	_, namedInWrapper := helm.Flatten(planes[0].Values)[profile.ControlPlane().Chart+"."+profile.Revisions.Value]
	return file.Canary || !named && !namedInWrapper
}

// unnamedRevision returns the control plane that a file means although a canary has given its release another name,
// or nil. found says that a release of the file's own name is installed.
func unnamedRevision(m *cleanup.Mesh, file *installation.File, target model.Rendering, found bool) *cleanup.Part {
	if !leavesRevision(m.Profile, file) {
		return nil
	}
	planes := slices.DeleteFunc(m.ControlPlanes(), func(p *cleanup.Part) bool {
		return p.Component != target.Component || p.Release == nil || p.Release.Namespace != target.Namespace ||
			!p.Release.EverDeployed() || p.Revision == m.Profile.Revisions.Default && !file.Canary
	})
	if len(planes) == 0 || found && !file.Canary {
		return nil
	}
	if at := slices.IndexFunc(planes, func(p *cleanup.Part) bool { return Runs(p, file.Version) }); at >= 0 {
		return planes[at]
	}
	return slices.MaxFunc(planes, func(a, b *cleanup.Part) int {
		return checks.CompareVersions(a.Deployed(), b.Deployed())
	})
}

// Runs reports whether a control plane is deployed at a version, as a file gives it.
func Runs(plane *cleanup.Part, version string) bool {
	return slices.ContainsFunc(spellings(model.Versions{}, version), func(spelling string) bool {
		return plane.Deployed() == spelling || plane.Release != nil && plane.Release.DeployedChart == spelling
	})
}

// revisionValues returns those that tie a release to a revision of the control plane, where the file names none.
// A canary leaves them behind, and pods would lose their control plane without them.
func revisionValues(want Wanted, file *installation.File, release *helm.Deployment, earlier helm.Values) helm.Values {
	rules, key := want.Mesh.Profile.Revisions, want.Mesh.Profile.Revisions.ValueOf(release.Component)
	asked, held, values := release.Chart.Share(release.Values), release.Chart.Share(earlier), helm.Values{}
	isPlane, inForce := release.Component.Role == model.RoleControlPlane, helm.Text(held, key)
	if release.Existing == nil && isPlane {
		inForce = want.Revision
	} else if plane := want.Placement.Plane; release.Existing == nil && plane != nil &&
		release.Component.Role == model.RoleNodeProxy {
		// Unlike a gateway, it cannot follow the default tag.
		inForce = plane.Revision
	}
	inCanary, isRevision := want.Set != nil, cmp.Or(inForce, rules.Default) != rules.Default
	follows := isPlane || slices.ContainsFunc(want.Mesh.ControlPlanes(), func(p *cleanup.Part) bool {
		return p.Revision == inForce
	})
	_, named := asked[key]
	leaves := isPlane && !named || inCanary || leavesRevision(want.Mesh.Profile, file)
	if !leaves || !isRevision || !follows || cmp.Or(helm.Text(asked, key), rules.Default) != rules.Default {
		return want.Set[release.Path()]
	}
	if values[key] = inForce; isPlane {
		maps.Copy(values, tagValues(rules, asked, held, inCanary, file.Canary))
	}
	return helm.Merge(values, want.Set[release.Path()])
}

// tagValues gives a control plane the tags that it holds, unless a file lists others. Within a canary only the job
// moves them, and afterwards the default tag stands in for the control plane that had no revision.
func tagValues(rules *model.Revisions, asked, held helm.Values, inCanary, byCanary bool) helm.Values {
	_, named := asked[rules.TagsValue]
	listed, holds := tagsIn(rules, asked), tagsIn(rules, held)
	if byCanary && slices.Contains(holds, rules.Default) {
		listed = slices.Compact(slices.Sorted(slices.Values(append(listed, rules.Default))))
	}
	switch {
	case named && !inCanary && !slices.Equal(listed, holds):
		return helm.Values{rules.TagsValue: helm.List(listed)}
	case held[rules.TagsValue] != nil:
		return helm.Values{rules.TagsValue: held[rules.TagsValue]}
	case named:
		return helm.Values{rules.TagsValue: helm.List(nil)}
	}
	return nil
}

func tagsIn(rules *model.Revisions, values helm.Values) (tags []string) {
	listed, _ := values[rules.TagsValue].([]any)
	for _, tag := range listed {
		tags = append(tags, fmt.Sprint(tag))
	}
	slices.Sort(tags)
	return tags
}

// list says what the file, if there is one, has for each release of a canary. All control planes get the same.
func (in *Inputs) list(inv *cleanup.Inventory, want *Wanted) error {
	if in.File == nil {
		return nil
	}
	placed, _, err := Place(inv, want.Mesh, in.File)
	if err != nil {
		return err
	}
	want.Listed = placed.Listed
	for _, listed := range placed.Placement.Releases {
		for _, target := range want.Placement.Releases {
			if target.Component == listed.Component && target.Component.Role == model.RoleControlPlane {
				want.Listed[target.Path()] = placed.Listed[listed.Path()]
			}
		}
	}
	return nil
}

// Departures says how the installed mesh departs from the file, for a canary that leaves some revision: which
// releases have other charts, values or patches, and which tags no control plane has yet. It renders nothing.
func (in *Inputs) Departures(
	o *observe.Observer, v observe.View, m *cleanup.Mesh, leaving string,
) (releases, tags []string, err error) {
	want := Wanted{Mesh: m, Placement: installedPlacement(m), Set: map[string]helm.Values{}}
	if err := in.list(v.Inv, &want); err != nil {
		return nil, nil, err
	}
	r, rules := &Releases{Observer: o, view: v}, m.Profile.Revisions
	for _, target := range want.Placement.Releases {
		if target.Existing == nil || in.chartOf(target) == nil {
			continue
		}
		release := v.Records.NewDeployment(o.Client, v.Inv.Snapshot, target, in.chartOf(target))
		release.Profile, release.Running = m.Profile, runningVersion(m, target)
		held := tagsIn(rules, release.Chart.Share(release.Values))
		given, err := r.declare(in.File, want, release)
		if err != nil {
			return nil, nil, err
		}
		if plane := canaryPlane(m, target); plane != nil && plane.Revision == leaving {
			tags = slices.DeleteFunc(tagsIn(rules, release.Chart.Share(given)), func(tag string) bool {
				return slices.Contains(held, tag)
			})
		} else if release.Departs() {
			releases = append(releases, target.Path())
		}
	}
	return releases, tags, nil
}

func canaryPlane(m *cleanup.Mesh, target model.Rendering) *cleanup.Part {
	planes := m.ControlPlanes()
	if at := slices.IndexFunc(planes, func(p *cleanup.Part) bool { return p.Release == target.Existing }); at >= 0 {
		return planes[at]
	}
	return nil
}

// BeyondCanary names what a file asks for beside a new version, and what a canary could not bring about.
func BeyondCanary(v observe.View, want Wanted) (changes []string) {
	rules := want.Mesh.Profile.Revisions
	for _, target := range want.Placement.Releases {
		listed := want.Listed[target.Path()]
		named := helm.Text(listed.Values, rules.Value)
		switch {
		case target.Existing == nil && target.Component.Role != model.RoleControlPlane:
			changes = append(changes, "adds component "+listed.Key)
		case named != "" && slices.ContainsFunc(want.Mesh.ControlPlanes(), func(p *cleanup.Part) bool {
			return p.Revision == named && named != rules.Default
		}):
			changes = append(changes, "ties component "+listed.Key+" to revision "+named)
		case listed.Values[rules.TagsValue] != nil && target.Existing != nil:
			held, _ := v.Records.Settings(target.Existing)
			for _, tag := range tagsIn(rules, held) {
				if tag != rules.Default && !slices.Contains(tagsIn(rules, listed.Values), tag) {
					changes = append(changes, "drops the tag "+tag)
				}
			}
		}
	}
	return changes
}

// Succession names the values that a canary changes, in the releases that have been rendered. No plan shows them, since
// all of the new revision's objects are new, and the other releases come in later stages.
func (r *Releases) Succession(old *cleanup.Part, severity model.Severity) (findings model.Findings) {
	for _, path := range slices.Sorted(maps.Keys(r.ByPath)) {
		release := r.ByPath[path]
		held, rules := release.Earlier(), release.Profile.Revisions
		if release.Component == old.Component {
			var overlay helm.Overlay
			held, overlay = r.view.Records.Settings(old.Release)
			findings = append(findings, lapsedPatches(release, overlay)...)
		}
		own := []string{rules.Value, rules.TagsValue}
		for _, retired := range release.Profile.RetiredRegistries {
			if helm.Text(held, retired.Value) == "" && helm.Text(release.Values, retired.Value) == retired.Replacement {
				own = append(own, retired.Value)
			}
		}
		if changes := release.ValuesAgainst(held, own...); len(changes) > 0 {
			findings = append(findings, model.Finding{
				Code: model.CarriedValue, Severity: severity, Object: model.NamespaceRef(release.Namespace),
				Message: fmt.Sprintf("The canary also changes values of %s: %s.", path, strings.Join(changes, "; ")),
			})
		}
	}
	return findings
}

// lapsedPatches blocks on those of a file that the old revision has, and that select nothing of the new one.
func lapsedPatches(release *helm.Deployment, old helm.Overlay) (findings model.Findings) {
	for _, number := range release.UnusedPatches {
		if release.Declared && slices.ContainsFunc(old.Patches, func(p helm.Patch) bool {
			return p.Patch == release.Overlay.Patches[number-1].Patch
		}) {
			findings = append(findings, model.Finding{
				Code: model.SettingLost, Severity: model.Blocker, Object: model.NamespaceRef(release.Namespace),
				Message: fmt.Sprintf("Patch %d of the control plane selects no object of the new revision.", number),
			}.Advised("Give it a target that fits every revision.").
				Offering(model.Allow(model.SettingLost, "go on without what it did")))
		}
	}
	return findings
}
