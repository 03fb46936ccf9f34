package deploy

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/meshctl/meshctl/checks"
	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/helm"
	"github.com/meshctl/meshctl/internal/input"
	"github.com/meshctl/meshctl/internal/jobs"
	"github.com/meshctl/meshctl/internal/observe"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

// RenderPhase renders the releases that a phase of a staged job deploys. given are the flags' values, by component.
func (in *Inputs) RenderPhase(
	ctx context.Context, o *observe.Observer, v observe.View, m *cleanup.Mesh, d *jobs.Deployment,
	given map[string]helm.Values,
) (want Wanted, rendered *Releases, err error) {
	want = Wanted{Mesh: m, Set: map[string]helm.Values{}}
	if want.NoRollback = true; d.Stored {
		releases, err := storedReleases(ctx, o, v, m, d)
		if err == nil {
			rendered, want.Placement, err = Again(ctx, o, v.Inv, m, releases)
		}
		return want, rendered, err
	}
	p := &plan.Placement{Home: m.ControlPlanes()[0].Namespace, Beside: d.Beside}
	want.Revision, want.Placement = d.Revision, p
	for _, plane := range m.ControlPlanes() {
		if plane.Revision == d.Revision {
			p.Plane, p.Home = plane, plane.Namespace
		}
	}
	for _, r := range d.Releases {
		c := m.Profile.ControlPlane()
		target := model.Rendering{
			Component: c, Namespace: p.Home, Release: m.Profile.Revisions.Qualify(c.Release, d.Revision),
		}
		if r.Part != nil {
			target = TargetOf(r.Part)
		}
		target.TakesFrom, want.Set[target.Path()] = r.TakesFrom, r.Set
		p.Releases = append(p.Releases, target)
	}
	order := m.Profile.ComponentNames()
	slices.SortStableFunc(p.Releases, func(a, b model.Rendering) int {
		return slices.Index(order, a.Component.Name) - slices.Index(order, b.Component.Name)
	})
	if err = in.list(v.Inv, &want); err == nil {
		rendered, err = in.Render(ctx, o, v, want, given)
	}
	return want, rendered, err
}

func storedReleases(
	ctx context.Context, o *observe.Observer, v observe.View, m *cleanup.Mesh, d *jobs.Deployment,
) (releases []*helm.Deployment, err error) {
	for _, r := range d.Releases {
		release := v.Records.Installed(o.Client, v.Inv.Snapshot, m.Profile, TargetOf(r.Part))
		if release == nil {
			// It has never been deployed, so it has nothing to return to.
			continue
		}
		release.TakesFrom, releases = r.TakesFrom, append(releases, release)
		revisions, err := helm.ReadRevisions(ctx, o.Client, r.Part.Release)
		at := slices.IndexFunc(revisions, func(stored helm.Revision) bool { return stored.Number == r.Returns })
		if at < 0 {
			release.Repeat()
		} else if err == nil {
			err = release.Return(revisions[at], d.State)
		}
		if err != nil {
			return nil, fmt.Errorf("release %s: %w", release.Path(), err)
		}
	}
	return releases, nil
}

// installedPlacement has all of a mesh's releases, and the oldest control plane for its lead.
func installedPlacement(m *cleanup.Mesh) *plan.Placement {
	all := &plan.Placement{Plane: slices.MinFunc(m.ControlPlanes(), func(a, b *cleanup.Part) int {
		return checks.CompareVersions(a.Deployed(), b.Deployed())
	})}
	all.Home = all.Plane.Namespace
	for _, part := range m.Parts {
		if part.Release != nil || part.Role() == model.RoleControlPlane {
			all.Releases = append(all.Releases, TargetOf(part))
		}
	}
	return all
}

// FetchAll gets the charts of all of a mesh's releases. It returns their version, and the flags' values by component.
func (in *Inputs) FetchAll(
	ctx context.Context, inv *cleanup.Inventory, m *cleanup.Mesh, timeout time.Duration,
) (version string, given map[string]helm.Values, err error) {
	all := installedPlacement(m)
	if given, err = in.Given(m.Profile, all); err != nil {
		return "", nil, input.Bad(err)
	}
	want := Wanted{DeployRequest: plan.DeployRequest{Upgrade: true}, Mesh: m, Placement: all}
	if err := in.list(inv, &want); err != nil {
		return "", nil, err
	} else if err := in.Fetch(ctx, want, timeout); err != nil {
		return "", nil, err
	}
	return in.LeadVersion(m.Profile), given, nil
}

// LeadVersion is, after Fetch, that of the control plane's chart.
func (in *Inputs) LeadVersion(profile *model.Profile) string {
	lead := in.Charts[profile.ControlPlane().Chart]
	return cmp.Or(lead.AppVersion(), lead.Version())
}

// Outdated says, by each release's path, whether the chart that was fetched for it is another than it has.
func (in *Inputs) Outdated(m *cleanup.Mesh) map[string]bool {
	outdated := map[string]bool{}
	for _, part := range m.Parts {
		if chart := in.chartOf(TargetOf(part)); chart != nil && part.Release != nil {
			version, _, _ := strings.Cut(chart.Version(), "+")
			outdated[part.Release.Path()] = version != part.Release.DeployedChart ||
				!part.Wrapped && cmp.Or(chart.AppVersion(), part.Deployed()) != part.Deployed()
		}
	}
	return outdated
}

// TakeTags removes from the flags' values those that list the control plane's tags, and returns them. They would
// otherwise take the place of the tags that a canary hands over.
func TakeTags(profile *model.Profile, given map[string]helm.Values) (tags []string) {
	values, key := given[profile.ControlPlane().Name], profile.Revisions.TagsValue
	tags = tagsIn(profile.Revisions, values)
	delete(values, key)
	return tags
}
