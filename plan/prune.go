package plan

import (
	"slices"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/model"
)

// Prune adds to an install's or an upgrade's plan the removal of some releases, with the guards of an uninstall.
// Of the request, only the choices count. No namespace goes that the placement's releases use.
func Prune(
	inv *cleanup.Inventory, p *Plan, placement *Placement, parts []*cleanup.Part, req UninstallRequest, setting Setting,
) error {
	b, prior := continueFrom(inv, p, setting)
	b.pruning = true
	scopes, ledger := pruningScopes(inv, parts, setting.Profiles), setting.Ledgers[p.Subject]
	// An interrupted run may have left only a namespace to delete.
	if len(scopes) == 0 {
		scopes = []*cleanup.Scope{{}}
	}
	var deleted []model.Target
	for i, scope := range scopes {
		if i == len(scopes)-1 {
			scope.Resume(inv, nil, ledger.OtherNamespaces, nil)
		}
		scope.Spare(placement.namespaces())
		before := len(p.Steps)
		if err := b.remove(scope, req, prior); err != nil {
			return err
		}
		if len(p.Steps) > before {
			// One closing look serves for all.
			verify := p.Steps[len(p.Steps)-1]
			p.Steps, prior, deleted = p.Steps[:len(p.Steps)-1], verify.After, append(deleted, verify.Targets...)
			delete(b.ids, verify.ID)
		}
	}
	if len(deleted) > 0 {
		b.add(Step{
			Action: Verify, Component: "verify the removal", Reason: "a fresh look confirms that nothing is left",
			Targets: deleted,
		}, prior)
	}
	b.finish()
	return nil
}

// continueFrom returns a builder that adds to a plan, and the steps of the ordinary course that it has.
func continueFrom(inv *cleanup.Inventory, p *Plan, setting Setting) (*builder, after) {
	b := newBuilder(inv, setting, p.Subject)
	b.plan = p
	var all after
	for _, step := range p.Steps {
		b.ids[step.ID] = true
		if step.When == "" {
			all = append(slices.DeleteFunc(all, func(id string) bool { return slices.Contains(step.After, id) }),
				step.ID)
		}
	}
	for _, target := range p.Backup {
		b.saved[target.UID] = true
	}
	return b, all
}

// pruningScopes orders the releases, dependents first. Extensions and gateways go as one, since they may share a
// namespace, and no workload needs them.
func pruningScopes(inv *cleanup.Inventory, parts []*cleanup.Part, profiles []*model.Profile) (scopes []*cleanup.Scope) {
	meshes := findMeshes(inv, profiles)
	var outer *cleanup.Scope
	for _, part := range parts {
		switch scope := cleanup.ReleaseScope(inv, part.Release).Within(meshes); {
		case part.Role() != model.RoleExtension && part.Role() != model.RoleGateway:
			scopes = append(scopes, scope)
		case outer == nil:
			outer = scope
		default:
			outer.Add(scope)
		}
	}
	slices.SortStableFunc(scopes, func(a, b *cleanup.Scope) int {
		order := []model.ComponentRole{model.RoleNodeProxy, model.RoleControlPlane, model.RoleCNI, model.RoleCRDs}
		return slices.Index(order, a.Parts[0].Role()) - slices.Index(order, b.Parts[0].Role())
	})
	if outer != nil {
		scopes = slices.Insert(scopes, 0, outer)
	}
	return scopes
}

func (p *Placement) namespaces() (names []string) {
	for _, release := range p.Releases {
		names = append(names, release.Namespace)
		for _, o := range release.Objects {
			names = append(names, o.Namespace)
		}
	}
	return names
}
