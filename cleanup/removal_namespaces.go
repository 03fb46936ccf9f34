package cleanup

import (
	"slices"

	"github.com/meshctl/meshctl/model"
)

// chooseNamespaces decides which namespaces are emptied, and reports the others as kept.
func (r *Removal) chooseNamespaces() {
	names := slices.Concat(r.Scope.Homes, r.Scope.OtherNamespaces)
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		ns := r.inv.Namespace(name)
		if ns == nil || systemNamespace(name) {
			continue
		}
		// Nothing can spare a home whose deletion has begun.
		lost := ns.Terminating() && slices.Contains(r.Scope.Homes, name)
		if reason := r.whyNamespaceStays(ns); reason != "" && !lost {
			r.reportKept(ns, reason)
		} else {
			r.cleared = append(r.cleared, name)
		}
	}
}

func (r *Removal) whyNamespaceStays(ns *model.Object) string {
	release := r.inv.ReleaseOf(ns)
	staying := slices.IndexFunc(r.Scope.Staying, func(p *Part) bool {
		return p.Namespace == ns.Name || p.Release != nil &&
			(p.Release.Namespace == ns.Name || p.Release.StorageNamespace() == ns.Name)
	})
	hasForeign := len(r.foreignContent(ns.Name)) > 0 || len(r.dependentsOutside(ns)) > 0 ||
		release != nil && !r.releaseGoes(release)
	switch {
	case r.Choices.KeepNamespace:
		return "--keep-namespace"
	case staying >= 0:
		return r.Scope.Staying[staying].Name + " stays in it"
	case r.pinned[ns] != "":
		return r.pinned[ns]
	case r.inv.markedKeep(ns):
		return "marked " + model.ResourcePolicyAnnotation
	case r.held[ns.Name] != "":
		return r.held[ns.Name]
	case hasForeign && !slices.Contains(r.Scope.Homes, ns.Name):
		return "other software lives in it"
	case hasForeign && r.Choices.Foreign == Keep:
		return "--foreign keep; other software lives in it"
	case release != nil && !r.releaseGoes(release) && release.Namespace != ns.Name:
		return "it belongs to Helm release " + release.Path()
	}
	return ""
}

// foreignContent returns what would be lost with a namespace that is neither the target's nor the platform's.
func (r *Removal) foreignContent(namespace string) []*model.Object {
	return slices.DeleteFunc(slices.Clone(r.inv.In(namespace)), func(o *model.Object) bool {
		if r.goes[o] || !r.inv.Resources[o.Type()].Removable {
			return true
		}
		root := r.inv.Root(o)
		// A release that makes an object for itself means it, even under a platform's name.
		platform := r.inv.ReleaseOf(root) == nil && r.inv.madeByPlatform(root)
		return platform || r.Choices.Ignore.Any(o) || r.Choices.Ignore.Any(root) || r.inv.garbage(root) ||
			r.leftByService(root)
	})
}

// leftByService recognises Endpoints whose Service has just gone; the controller removes them a moment later.
func (r *Removal) leftByService(o *model.Object) bool {
	marked := o.Labels["endpoints.kubernetes.io/managed-by"] != "" ||
		o.Annotations["endpoints.kubernetes.io/last-change-trigger-time"] != ""
	return o.Type() == model.TypeEndpoints &&
		(marked || r.ownService(model.Backend{Namespace: o.Namespace, Name: o.Name}))
}

// dependentsOutside returns what depends on a namespace from outside, other than through the target's own Services.
func (r *Removal) dependentsOutside(ns *model.Object) []*model.Object {
	callers := slices.DeleteFunc(r.callers(), func(o *model.Object) bool {
		return r.goes[o] || !slices.ContainsFunc(o.Backends(), func(b model.Backend) bool {
			return b.Namespace == ns.Name && !r.ownService(b)
		})
	})
	for _, o := range r.inv.Dependents(ns) {
		if !r.goes[o] && o.Namespace != ns.Name && !slices.Contains(callers, o) {
			callers = append(callers, o)
		}
	}
	return callers
}

// takeNamespaces deletes the emptied namespaces in which nothing is kept.
func (r *Removal) takeNamespaces() {
	for _, name := range r.cleared {
		ns := r.inv.Namespace(name)
		kept := slices.IndexFunc(r.inv.In(name), func(o *model.Object) bool { return r.pinned[o] != "" })
		if kept >= 0 && !ns.Terminating() {
			o := r.inv.In(name)[kept]
			r.reportKept(ns, "it holds "+o.Kind+" "+o.Name+", which is kept")
			continue
		}
		r.goes[ns] = true
		r.Namespaces = append(r.Namespaces, ns)
		for _, o := range r.inv.In(name) {
			if !r.goes[o] {
				r.goes[o] = true
				r.Collected = append(r.Collected, o)
			}
		}
	}
}

// Arrivals returns what has come into a namespace, or begun to point into it, that a teardown did not account for.
// known holds the UIDs that it did account for, and expected selects what the mesh makes for itself.
func Arrivals(inv *Inventory, namespace string, known map[string]bool, expected model.Matches) []*model.Object {
	r := &Removal{Scope: &Scope{}, Choices: Choices{Ignore: expected}, inv: inv, goes: map[*model.Object]bool{}}
	for _, o := range inv.Objects() {
		r.goes[o] = known[o.UID] || known[inv.Root(o).UID]
	}
	arrivals := r.foreignContent(namespace)
	for _, o := range r.callers() {
		into := slices.ContainsFunc(o.Backends(), func(b model.Backend) bool { return b.Namespace == namespace })
		if into && !known[o.UID] {
			arrivals = append(arrivals, o)
		}
	}
	return arrivals
}
