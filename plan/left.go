package plan

import (
	"slices"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/model"
)

// Left is the second witness of an uninstall. From a fresh look, and with no list from the plan but what it said would
// stay, it returns what is still there of the target, and what a release's hooks and controllers left that may stay.
func (p *Plan) Left(
	inv *cleanup.Inventory, req UninstallRequest, profiles []*model.Profile,
) (left, traces []*model.Object) {
	scope, _, err := uninstallScope(inv, req, Setting{Profiles: profiles})
	if err != nil {
		// Only other meshes or control planes remain to choose from.
		scope = &cleanup.Scope{}
	}
	r := cleanup.Remove(inv, scope, req.Choices)
	left = slices.Clone(r.Leftovers)
	for _, part := range r.Parts {
		if !part.Foreign {
			left = append(left, part.Objects...)
			if part.Release != nil {
				left = append(left, part.Release.Records...)
			}
		}
	}
	// What another release has marked as its own is not the target's, whatever its labels say.
	left = slices.DeleteFunc(left, func(o *model.Object) bool {
		return o.Annotations[model.ReleaseNameAnnotation] != "" && inv.ReleaseOf(o) == nil
	})
	for _, release := range p.departing {
		left = append(left, slices.DeleteFunc(slices.Clone(inv.Objects()), func(o *model.Object) bool {
			return !markedBy(o, release)
		})...)
		if req.Release != "" {
			traces = append(traces, inv.Traces(release, nil)...)
		}
	}
	stays := func(o *model.Object) bool {
		return slices.ContainsFunc(p.Kept, func(k cleanup.Kept) bool { return k.Object.Key() == o.Key() })
	}
	slices.SortFunc(left, model.CompareObjects)
	left = slices.DeleteFunc(slices.Compact(left), stays)
	return left, slices.DeleteFunc(traces, func(o *model.Object) bool { return stays(o) || slices.Contains(left, o) })
}

// markedBy reports whether Helm made an object for a release.
// Controllers copy those marks too, to dependents and into other namespaces.
func markedBy(o *model.Object, r *model.Release) bool {
	if o.Annotations[model.ReleaseNameAnnotation] != r.Name ||
		o.Annotations[model.ReleaseNamespaceAnnotation] != r.Namespace || o.Type() == model.TypeNamespace {
		return false
	}
	atHome := (o.Namespace == "" || o.Namespace == r.Namespace) && len(o.Owners) == 0 &&
		o.Labels[model.ManagedByLabel] == "Helm"
	return atHome || slices.ContainsFunc(r.Objects, func(d model.Declared) bool { return d.Key() == o.Key() })
}
