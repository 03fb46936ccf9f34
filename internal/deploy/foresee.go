package deploy

import (
	"cmp"
	"maps"
	"slices"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/helm"
	"github.com/meshctl/meshctl/internal/mesh"
	"github.com/meshctl/meshctl/internal/rules/foresight"
	"github.com/meshctl/meshctl/internal/rules/references"
	"github.com/meshctl/meshctl/model"
)

// Suppose returns the mesh before and after the releases that pass a test are deployed, and some objects deleted.
func (r *Releases) Suppose(
	inv *cleanup.Inventory, want Wanted, written func(path string) bool, going ...*model.Object,
) foresight.Change {
	m, placement := want.Mesh, want.Placement
	before := references.Now(inv, m, mesh.Facts(m.Profile.Name))
	if lead := cmp.Or(placement.Plane, placement.Beside); lead != nil {
		before = before.Under(inv, lead)
	}
	fields := mesh.FactFields(r.Profiles)
	var coming []*model.Object
	var plane *cleanup.Changeset
	for i, target := range placement.Releases {
		if !written(target.Path()) {
			continue
		}
		c := cleanup.Changes(inv, m.Profile, &placement.Releases[i])
		coming, going = append(coming, r.ByPath[target.Path()].Described(fields)...), append(going, c.Deleted...)
		if c.Component.Role == model.RoleControlPlane {
			plane = cmp.Or(plane, c)
		}
	}
	for _, part := range placement.Departing {
		going = append(going, part.Objects...)
	}
	change := foresight.Supposing(before, coming, going)
	if plane != nil {
		release := r.ByPath[plane.Path()]
		values := release.Chart.Share(release.Values)
		next := references.Plane{Namespace: plane.Namespace}
		if rules := m.Profile.Revisions; rules != nil {
			next.Revision = cmp.Or(helm.Text(values, rules.Value), rules.Default)
		}
		change.After.Planes, change.After.Version = []references.Plane{next}, plane.WouldRun()
		change.After.Revisions = append(slices.Clone(before.Revisions), next.Revision)
		change.Values = slices.Collect(maps.Keys(helm.Flatten(values)))
	}
	return change
}

// Foresee returns what deploying the releases that pass a test would break, in this mesh or in another.
func (r *Releases) Foresee(inv *cleanup.Inventory, want Wanted, written func(path string) bool) model.Findings {
	if len(want.Placement.Departing) == 0 &&
		!slices.ContainsFunc(want.Placement.Releases, func(t model.Rendering) bool {
			return written(t.Path())
		}) {
		return nil
	}
	change := r.Suppose(inv, want, written)
	findings := change.Judge()
	for _, profile := range r.Profiles {
		known := mesh.Facts(profile.Name)
		if len(known.Neighbours) == 0 {
			continue
		}
		roles := cleanup.FindMesh(inv, profile).Roles()
		before := foresight.Neighbours(inv.Snapshot, known, roles)
		for _, target := range want.Placement.Releases {
			if profile == want.Mesh.Profile {
				roles = append(roles, target.Component.Role)
			}
		}
		for _, f := range foresight.BroughtAbout(before, foresight.Neighbours(change.After.Snapshot, known, roles)) {
			if profile == want.Mesh.Profile || f.Severity == model.Blocker {
				findings = append(findings, f)
			}
		}
	}
	// Rules quote settings, and cannot know which of them are secret.
	for i := range findings {
		for _, release := range r.ByPath {
			findings[i].Message = release.Hidden(findings[i].Message)
		}
	}
	return findings
}
