package cleanup

import (
	"slices"

	"github.com/meshctl/meshctl/model"
)

// Foreign is a group of objects that would be lost or broken by the teardown, and are not the target's.
type Foreign struct {
	// Release is the Helm release that the objects belong to; without one, Root is the object that made the others.
	Release *model.Release
	Root    *model.Object
	Objects []*model.Object
	// Pointers are APIServices, webhook configurations and CRDs that call a Service which goes.
	Pointers []*model.Object
	// Owner is the target's object whose deletion would take the group along.
	Owner *model.Object
	// Whole is set if the entire release goes.
	Whole bool
}

func (r *Removal) foreignGroup(o, root *model.Object) *Foreign {
	release := r.inv.ReleaseOf(root)
	for _, f := range r.Foreign {
		if release != nil && f.Release == release || release == nil && f.Root == root || slices.Contains(f.Objects, o) {
			return f
		}
	}
	f := &Foreign{Release: release, Root: root}
	r.Foreign = append(r.Foreign, f)
	return f
}

// takeForeign groups the foreign content of the emptied namespaces, and takes it.
func (r *Removal) takeForeign() {
	var content []*model.Object
	for _, p := range r.Scope.Parts {
		for _, o := range p.bundled {
			if r.Choices.Foreign == Keep {
				r.keep(o, "--foreign keep", false)
				r.reportKept(o, "--foreign keep")
			} else if !slices.Contains(r.cleared, o.Namespace) {
				content = append(content, o)
			}
		}
	}
	for _, name := range r.cleared {
		content = append(content, r.foreignContent(name)...)
		content = append(content, slices.DeleteFunc(slices.Clone(r.inv.Dependents(r.inv.Namespace(name))),
			func(o *model.Object) bool {
				return r.goes[o] || o.Namespace == name
			})...)
	}
	for _, o := range content {
		root := r.inv.Root(o)
		if root.Namespace == "" && r.inv.ReleaseOf(root) == nil {
			// A cluster-scoped owner stays, so the finding is about what it owns here.
			root = o
		}
		group := r.foreignGroup(o, root)
		group.Objects = append(group.Objects, o)
	}
	for _, f := range r.Foreign {
		f.Whole = f.Release != nil && !r.releaseGoes(f.Release) && r.livesInCleared(f.Release)
	}
	var taken []*model.Object
	for _, f := range r.Foreign {
		if f.Whole {
			part := releasePart(r.inv, f.Release)
			part.Foreign = true
			part.Objects = slices.DeleteFunc(part.Objects, func(o *model.Object) bool {
				return o.Type() == model.TypeNamespace && slices.Contains(r.cleared, o.Name)
			})
			taken = append(taken, r.takePart(part).Objects...)
		}
	}
	taken = append(taken, r.takeLoose(content)...)
	for _, crd := range taken {
		if crd.CRD != nil {
			r.addData(&Data{CRD: crd, Foreign: true}, r.instancesOutside(crd))
		}
	}
}

// takeLoose takes the foreign objects that no departing release covers. Those with a departing owner are left to it.
func (r *Removal) takeLoose(content []*model.Object) []*model.Object {
	direct := slices.DeleteFunc(slices.Clone(content), func(o *model.Object) bool {
		parents := r.inv.Parents(o)
		return len(parents) == 1 && (r.goes[parents[0]] || slices.Contains(content, parents[0]))
	})
	taken := r.takeAll(direct, true)
	r.loosePart().Objects = append(r.loosePart().Objects, taken...)
	return taken
}

func (r *Removal) loosePart() *Part {
	for _, p := range r.Parts {
		if p.Foreign && p.Release == nil {
			return p
		}
	}
	r.Parts = append(r.Parts, &Part{Name: "foreign objects", Foreign: true})
	return r.Parts[len(r.Parts)-1]
}

func (r *Removal) livesInCleared(release *model.Release) bool {
	// A custom resource elsewhere may stand for a workload too, such as a database or a Rollout.
	elsewhere := func(o *model.Object) bool {
		makesPods := o.Type().RunsPods() || r.inv.Definition(o.Type()) != nil &&
			slices.ContainsFunc(r.inv.OfType(model.TypePod), func(pod *model.Object) bool {
				return !slices.Contains(r.cleared, pod.Namespace) && r.inv.Root(pod) == o
			})
		return makesPods && !slices.Contains(r.cleared, o.Namespace)
	}
	return release.Unreadable == "" && slices.Contains(r.cleared, release.Namespace) &&
		!slices.ContainsFunc(r.inv.OwnedBy(release), elsewhere)
}

func (r *Removal) callers() []*model.Object {
	return r.inv.OfType(model.TypeAPIService, model.TypeMutatingWebhooks, model.TypeValidatingWebhooks, model.TypeCRD)
}

// ownService reports whether a backend is a Service of the target, present or already deleted.
func (r *Removal) ownService(b model.Backend) bool { return r.serviceOwner(b) != nil }

func (r *Removal) serviceOwner(b model.Backend) *Part {
	service := r.inv.Get(b.Key())
	for _, p := range r.Parts {
		shipped := service == nil && p.Release != nil && slices.Contains(r.inv.Shippers(b.Key()), p.Release)
		if !p.Foreign && (shipped || slices.Contains(p.Objects, service)) {
			return p
		}
	}
	return nil
}

// BackendGoes reports whether the teardown removes the Service, or the namespace that it was in.
func (r *Removal) BackendGoes(b model.Backend) bool {
	service := r.inv.Get(b.Key())
	return r.goes[service] || r.ownService(b) || slices.Contains(r.cleared, b.Namespace) && r.pinned[service] == ""
}

// followReferences settles everything that calls a Service which goes.
func (r *Removal) followReferences() {
	for _, o := range r.callers() {
		backends := o.Backends()
		lost := slices.DeleteFunc(slices.Clone(backends), func(b model.Backend) bool { return !r.BackendGoes(b) })
		if len(lost) == 0 {
			continue
		}
		release := r.inv.ReleaseOf(o)
		entire := len(lost) == max(len(backends), len(o.Webhooks))
		callsOnlyOwn := entire && !slices.ContainsFunc(lost, func(b model.Backend) bool { return !r.ownService(b) })
		switch {
		case r.goes[o]:
			if release != nil && slices.ContainsFunc(r.Foreign, func(f *Foreign) bool { return f.Release == release }) {
				r.noteCaller(o, lost[0])
			}
		case o.CRD != nil || r.pinned[o] != "" || r.stays(o):
			r.Dangling = append(r.Dangling, o)
			if o.CRD != nil && !callsOnlyOwn {
				r.noteCaller(o, lost[0])
			}
		case callsOnlyOwn && r.inv.unattached(o):
			// Controllers register webhooks for themselves, with no label and in no manifest.
			r.goes[o] = true
			owner := r.serviceOwner(lost[0])
			owner.Objects = append(owner.Objects, o)
		case r.Choices.Foreign == Keep:
			r.Dangling = append(r.Dangling, o)
		case entire:
			r.noteCaller(o, lost[0])
			r.goes[o] = true
			r.loosePart().Objects = append(r.loosePart().Objects, o)
		default:
			r.noteCaller(o, lost[0])
			r.Trimmed = append(r.Trimmed, o)
		}
	}
}

func (r *Removal) stays(o *model.Object) bool {
	return slices.ContainsFunc(r.Scope.Staying, func(p *Part) bool { return slices.Contains(p.Objects, o) }) ||
		r.Scope.Partial && slices.Contains(r.Scope.Mesh.Leftovers, o)
}

// noteCaller files a pointer with the foreign Service that it calls, or else with its own release.
func (r *Removal) noteCaller(o *model.Object, b model.Backend) {
	subject := o
	if service := r.inv.Get(b.Key()); service != nil && !r.ownService(b) {
		subject = service
	}
	group := r.foreignGroup(subject, r.inv.Root(subject))
	group.Pointers = append(group.Pointers, o)
}
