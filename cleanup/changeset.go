package cleanup

import (
	"slices"

	"github.com/Masterminds/semver/v3"

	"github.com/meshctl/meshctl/model"
)

// Changeset is what deploying one chart does to the objects in the cluster.
type Changeset struct {
	*model.Rendering
	Created []model.Rendered
	Changed []model.Rendered
	// Unowned exist and belong to no release.
	// Inherited lack Helm's marks too, but this release shipped them from crds/ before.
	Unowned   []*model.Object
	Inherited []*model.Object
	// Contested belong to another release.
	Contested []*model.Object
	// Omitted are shared CRDs that stay as they are.
	Omitted []*model.Object
	// Deleted and Spared are the live objects that the new chart drops.
	Deleted []*model.Object
	Spared  []*model.Object
}

// HoldsData reports whether deleting an object of the type loses more than the object.
func HoldsData(t model.Type) bool {
	return t == model.TypeCRD || t == model.TypeNamespace || t == model.TypeClaim || t == model.TypeVolume
}

// Changes compares a rendering with the cluster.
func Changes(inv *Inventory, profile *model.Profile, r *model.Rendering) *Changeset {
	c := &Changeset{Rendering: r}
	for _, o := range r.Objects {
		live := inv.Get(o.Key())
		if live == nil {
			c.Created = append(c.Created, o)
			continue
		}
		owner := live.Annotations[model.ReleaseNamespaceAnnotation] + "/" +
			live.Annotations[model.ReleaseNameAnnotation]
		marked := owner == r.Path() && live.Labels[model.ManagedByLabel] == "Helm" ||
			r.Existing != nil && r.Existing.Supposed && inv.ReleaseOf(live) == r.Existing
		switch other := inv.ReleaseOf(live); {
		case o.CRD != nil && sharedCRD(profile, o.Name) && (!marked || downgrades(live, o.Object)):
			c.Omitted = append(c.Omitted, live)
			continue
		case o.InCRDFolder && other != nil && other != r.Existing &&
			!slices.Contains(inv.Shippers(o.Key()), r.Existing):
			c.Omitted = append(c.Omitted, live)
			continue
		case marked || o.InCRDFolder:
		case other != nil && other == r.TakesFrom:
			c.Inherited = append(c.Inherited, live)
		case other != nil && other != r.Existing:
			c.Contested = append(c.Contested, live)
		case r.Existing != nil && slices.Contains(inv.Shippers(o.Key()), r.Existing):
			c.Inherited = append(c.Inherited, live)
		default:
			c.Unowned = append(c.Unowned, live)
		}
		if o.Diff != "" {
			c.Changed = append(c.Changed, o)
		}
	}
	for _, ref := range r.Dropped {
		live := inv.Get(ref.Key())
		switch {
		case live == nil || inv.ReleaseOf(live) != r.Existing || slices.Contains(c.Deleted, live):
		case slices.ContainsFunc(r.Objects, func(o model.Rendered) bool { return o.Key() == ref.Key() }):
		case HoldsData(live.Type()) || inv.markedKeep(live) || profile.Certificates.Any(live):
			c.Spared = append(c.Spared, live)
		default:
			c.Deleted = append(c.Deleted, live)
		}
	}
	return c
}

// downgrades reports whether a chart's copy of a shared CRD is older, of a smaller channel, or serves less than the
// live one.
func downgrades(live, shipped *model.Object) bool {
	const bundle, channel = "gateway.networking.k8s.io/bundle-version", "gateway.networking.k8s.io/channel"
	was, wasErr := semver.NewVersion(live.Annotations[bundle])
	next, nextErr := semver.NewVersion(shipped.Annotations[bundle])
	return wasErr == nil && (nextErr != nil || next.LessThan(was)) ||
		live.Annotations[channel] == "experimental" && shipped.Annotations[channel] != "experimental" ||
		slices.ContainsFunc(live.CRD.Served, func(version string) bool {
			return !slices.Contains(shipped.CRD.Served, version)
		})
}
