package ops

import (
	"context"
	"fmt"
	"slices"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/deploy"
	"github.com/meshctl/meshctl/internal/gitops"
	"github.com/meshctl/meshctl/internal/observe"
	"github.com/meshctl/meshctl/internal/run"
	"github.com/meshctl/meshctl/model"
)

// deployedBy returns the releases that the cluster's own objects of some types have deployed in it.
func deployedBy(
	r gitops.Resolver, inv *cleanup.Inventory, types ...model.Type,
) (releases []*gitops.Release, err error) {
	r.Synced = true
	for _, o := range inv.OfType(types...) {
		content, err := r.Live(o.Key())
		if err != nil {
			return nil, fmt.Errorf("read %s: %w", o.Ref, err)
		}
		releases = append(releases, r.ReleasesOf(content)...)
	}
	return slices.DeleteFunc(releases, func(r *gitops.Release) bool { return r.Destination != "" }), nil
}

// withApplications returns a view in which the components that Argo CD has rendered have releases, as if Helm had
// installed them. It warns of each for which that cannot be worked out. in says where value files lie.
func withApplications(
	ctx context.Context, o *observe.Observer, v observe.View, in *gitops.Input, sources *deploy.Sources,
) (_ observe.View, findings model.Findings, err error) {
	rendered := slices.ContainsFunc(o.Profiles, func(profile *model.Profile) bool {
		return len(v.Inv.OfType(model.TypeApplication)) > 0 &&
			slices.ContainsFunc(cleanup.FindMesh(v.Inv, profile).Parts,
				func(part *cleanup.Part) bool { return part.Release == nil })
	})
	if !rendered {
		return v, nil, nil
	}
	releases, err := deployedBy(o.Resolver(ctx, v.Inv, in, ""), v.Inv, model.TypeApplication)
	for _, profile := range o.Profiles {
		m := cleanup.FindMesh(v.Inv, profile)
		for _, r := range releases {
			d := &deploy.Declared{Release: r, Component: componentOf(v.Inv, m, r, releases)}
			if d.Component == nil || r.FromGit && !r.IsVendors(profile) || v.Inv.Release(r.Namespace, r.Name) != nil ||
				!hasRendered(v.Inv, m, d) {
				continue
			}
			failure := sources.Resolve(ctx, d)
			if failure == nil {
				failure = d.Suppose(ctx, o, v, profile)
			}
			if failure != nil {
				findings = append(findings, model.Finding{
					Code: model.Unverified, Severity: model.Warning, Object: r.Object,
					Message: fmt.Sprintf("What %s has deployed is known only from its objects: %v.", r.Object, failure),
				})
			}
		}
	}
	v.Inv = cleanup.NewInventory(v.Inv.Snapshot)
	return v, findings, err
}

// managedBy returns the parts that an object has deployed, itself or through the Applications that it generates.
func managedBy(inv *cleanup.Inventory, m *cleanup.Mesh, object model.Ref) []*cleanup.Part {
	return slices.DeleteFunc(slices.Clone(m.Parts), func(part *cleanup.Part) bool {
		return !slices.ContainsFunc(cleanup.ManagersOf(inv, part.Objects, nil), func(manager cleanup.Manager) bool {
			return manager.Ref.Key() == object.Key() || manager.Generator.Key() == object.Key()
		})
	})
}

// componentOf returns that of a mesh which a release is, or nil. What is installed can tell where its names do not.
func componentOf(
	inv *cleanup.Inventory, m *cleanup.Mesh, r *gitops.Release, others []*gitops.Release,
) *model.Component {
	c := r.ComponentIn(m.Profile, others)
	if c != nil || r.FromGit ||
		!slices.ContainsFunc(m.Parts, func(part *cleanup.Part) bool { return part.Component.Chart == r.Chart }) {
		return c
	}
	for _, part := range append(managedBy(inv, m, r.Object), deploy.PartOf(m, r, nil)) {
		if part != nil && part.Component.Chart == r.Chart {
			return part.Component
		}
	}
	return nil
}

// hasRendered tells an Application that has been synced from one that only asks for a component.
func hasRendered(inv *cleanup.Inventory, m *cleanup.Mesh, d *deploy.Declared) bool {
	if part := deploy.PartOf(m, d.Release, d.Component); part != nil &&
		len(cleanup.ManagersOf(inv, part.Objects, nil)) == 0 {
		return true
	}
	return slices.ContainsFunc(managedBy(inv, m, d.Object),
		func(part *cleanup.Part) bool { return part.Release == nil })
}

// withCheckout is withApplications for a command that is run in the checkout which Argo CD deploys from, if in any.
func withCheckout(
	ctx context.Context, e *run.Engine, v observe.View, source string,
) (observe.View, model.Findings, error) {
	in, err := gitops.Read(nil, nil)
	if err != nil {
		return v, nil, err
	}
	return withApplications(ctx, e.Observer, v, in, &deploy.Sources{Override: source, Timeout: e.Timeout})
}
