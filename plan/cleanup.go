package plan

import (
	"fmt"
	"maps"
	"slices"

	"github.com/meshctl/meshctl/checks"
	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/prose"
	"github.com/meshctl/meshctl/model"
)

// CleanupRequest asks for the whole cluster's orphans to be removed.
type CleanupRequest struct {
	CRDs        cleanup.Policy `json:"crds,omitempty"`
	Force       checks.Force   `json:"force,omitzero"`
	KeepVolumes bool           `json:"keepVolumes,omitempty"`
}

// Cleanup plans the removal of orphaned registrations, stranded objects, and the remnants of meshes that are gone.
func Cleanup(inv *cleanup.Inventory, req CleanupRequest, setting Setting) *Plan {
	b := newBuilder(inv, setting, "")
	b.plan.Title = "Clean up"
	removals := remnants(b, req)
	r := &repair{builder: b, force: req.Force, everyOrphan: true, taken: func(o *model.Object) bool {
		return slices.ContainsFunc(removals, func(removal *cleanup.Removal) bool { return removal.Goes(o) })
	}}
	stranded := cleanup.Stranded(inv)
	for _, name := range slices.Sorted(maps.Keys(stranded)) {
		r.admit(name, stranded[name])
	}
	for _, ns := range inv.OfType(model.TypeNamespace) {
		if !ns.Terminating() && r.abandonedRevival(ns) {
			r.admit(ns.Name, nil)
		}
		b.report(checks.OlderThanNamespace(inv, ns))
	}
	for _, crd := range inv.OfType(model.TypeCRD) {
		if crd.Terminating() && !r.taken(crd) {
			r.hanging = append(r.hanging, crd)
			r.content = append(r.content, inv.OfType(crd.CRD.Type)...)
		}
	}
	b.report(r.gaps())
	prior := r.build()
	removed := slices.Clone(b.plan.Steps)
	prior = r.await(prior)
	if len(removed) > 0 {
		prior = r.verifyOrphans(removed, prior)
	}
	for _, removal := range removals {
		newTeardown(b, removal, req.Force).build(prior)
	}
	if len(b.plan.Steps) == 0 && !b.plan.Blocked() {
		b.plan.Notes = append(b.plan.Notes, "No orphans were found.")
	}
	return b.finish()
}

// verifyOrphans confirms that the deleted APIServices are gone, and wakes the namespaces that they held.
func (r *repair) verifyOrphans(steps []Step, prior after) after {
	verify := Step{Action: Verify, Component: "verify", Reason: "a fresh look confirms that the orphans are gone"}
	for _, step := range steps {
		if step.Action == Delete {
			verify.Targets = append(verify.Targets, step.Target())
		}
	}
	prior = r.add(verify, prior)
	for _, ns := range r.inv.OfType(model.TypeNamespace) {
		if ns.Terminating() {
			r.add(on(Nudge, ns, "deletion", "an orphan may have held it"), prior)
		}
	}
	return prior
}

// remnants returns a removal for each mesh that has left objects behind and no longer runs.
func remnants(b *builder, req CleanupRequest) []*cleanup.Removal {
	var removals []*cleanup.Removal
	for _, m := range findMeshes(b.inv, b.setting.Profiles) {
		if !m.Present() || m.Installed() || m.Profile.Implied == model.ImpliedNever {
			continue
		}
		if why := stillAlive(b.inv, m); why != "" {
			b.plan.Notes = append(b.plan.Notes,
				fmt.Sprintf("What remains of %s is left alone: %s.", m.Profile.Title, why))
			continue
		}
		scope := cleanup.MeshScope(m, "", "")
		scope.KeepNamespaces()
		r := cleanup.Remove(b.inv, scope, cleanup.Choices{
			CRDs: req.CRDs, Foreign: cleanup.Keep, KeepVolumes: req.KeepVolumes,
		})
		b.report(checks.Remnants(b.inv, r), checks.CustomResources(r, model.OrphanedCRD), checks.Dangling(r))
		b.report(slices.DeleteFunc(checks.TeardownGaps(b.inv, r), func(f model.Finding) bool {
			return f.Severity != model.Blocker
		}))
		removals = append(removals, r)
	}
	return removals
}

// stillAlive looks for signs that a mesh without a control plane here is in use all the same.
func stillAlive(inv *cleanup.Inventory, m *cleanup.Mesh) string {
	serves := func(w model.Webhook) bool { return w.Backend == nil || !inv.Absent(w.Backend.Key()) }
	if meshed := cleanup.MeshedWorkloads(inv, m); len(meshed) > 0 {
		return prose.Count(len(meshed), "workload") + " still in the mesh, such as " + meshed[0].Ref.String()
	}
	for _, r := range inv.Releases {
		if r.Unreadable != "" && slices.ContainsFunc(m.Profile.Components, func(c model.Component) bool {
			return c.Release == r.Name
		}) {
			return "the record of release " + r.Path() + " cannot be read"
		}
	}
	for _, o := range inv.OfType(model.TypeMutatingWebhooks) {
		for _, w := range o.Webhooks {
			if m.Profile.Injection.Webhooks.Matches(w.Name) && serves(w) {
				return o.String() + " still injects its proxy, perhaps for a control plane elsewhere"
			}
		}
	}
	if hooks := checks.ServedWebhooks(inv, m.Profile); len(hooks) > 0 {
		return hooks[0].Configuration.String() + " still serves its resources"
	}
	for _, p := range m.Parts {
		for _, o := range p.Objects {
			if o.Type().RunsPods() || slices.ContainsFunc(o.Webhooks, serves) {
				return o.String() + " may still be at work"
			}
		}
	}
	return ""
}
