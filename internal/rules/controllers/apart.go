package controllers

import (
	"cmp"
	"slices"

	"github.com/meshctl/meshctl/checks"
	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/model"
)

// Apart finds where releases that are changed one by one would no longer fit together.
func Apart(inv *cleanup.Inventory, m *cleanup.Mesh, changes []Change) model.Findings {
	written := slices.DeleteFunc(slices.Clone(changes), func(c Change) bool { return !c.Writes })
	return append(skewed(m, written), dangling(inv, written)...)
}

// piece is a component at the version that it would have.
type piece struct {
	component *model.Component
	object    model.Ref
	version   string
	moves     bool
}

func pieces(m *cleanup.Mesh, written []Change) (all []piece) {
	for _, c := range written {
		all = append(all, piece{
			c.Set.Component, c.Object, c.Set.AppVersion, c.Set.Existing == nil ||
				c.Set.Existing.DeployedVersion != c.Set.AppVersion,
		})
	}
	for _, part := range m.Parts {
		if part.Release != nil && !slices.ContainsFunc(written,
			func(c Change) bool { return c.Set.Existing == part.Release }) {
			all = append(all, piece{part.Component, model.NamespaceRef(part.Namespace), part.Deployed(), false})
		}
	}
	return all
}

// skewed finds the components that would fit no control plane: proxies that are newer or too old, and older CRDs.
func skewed(m *cleanup.Mesh, written []Change) (findings model.Findings) {
	profile, all := m.Profile, pieces(m, written)
	planes := slices.DeleteFunc(slices.Clone(all), func(p piece) bool {
		return p.component.Role != model.RoleControlPlane
	})
	for _, p := range all {
		role, severity := p.component.Role, model.Blocker
		misfits := slices.DeleteFunc(slices.Clone(planes), func(plane piece) bool { return p.fits(profile, plane) })
		// A proxy needs one control plane, and CRDs serve them all.
		if role == model.RoleCRDs {
			severity = model.Warning
		} else if role != model.RoleNodeProxy && role != model.RoleGateway || len(misfits) < len(planes) {
			continue
		}
		if at := slices.IndexFunc(misfits, func(plane piece) bool { return p.moves || plane.moves }); at >= 0 {
			findings = append(findings, finding(model.VersionSkip, severity, p.object,
				"Component %s would be at %s, and the control plane at %s.", p.component.Name, p.version,
				misfits[at].version).
				Advised("Upgrade the CRDs, then the control plane, and then the rest, a minor version at a time."))
		}
	}
	return findings
}

func (p piece) fits(profile *model.Profile, plane piece) bool {
	line := checks.Line(profile, p.version)
	if line == "" || line == checks.Line(profile, plane.version) {
		return true
	} else if p.component.Role == model.RoleCRDs {
		return checks.AtLeast(profile, p.version, plane.version)
	}
	return !checks.VersionStep(profile, p.object, p.version, plane.version, profile.Versions.MaxStep).Has(model.Blocker)
}

// dangling finds the webhooks and APIs that would be pointed at a Service which does not exist.
func dangling(inv *cleanup.Inventory, written []Change) (findings model.Findings) {
	coming := map[model.Key]bool{}
	for _, c := range written {
		for _, o := range c.Set.Objects {
			coming[o.Key()] = true
		}
	}
	for _, c := range written {
		for _, o := range c.Set.Changed {
			before := cmp.Or(inv.Get(o.Key()), &model.Object{}).Backends()
			if at := slices.IndexFunc(o.Backends(), func(b model.Backend) bool {
				return b.Name != "" && !coming[b.Key()] && inv.Absent(b.Key()) &&
					!slices.ContainsFunc(before, func(was model.Backend) bool { return was.Key() == b.Key() })
			}); at >= 0 {
				findings = append(findings, finding(model.OrphanedWebhook, model.Blocker, o.Ref,
					"%s would call %s, which does not exist.", o.Ref, o.Backends()[at].Key()))
			}
		}
	}
	return findings
}
