package plan

import (
	"cmp"
	"slices"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/model"
)

// rank orders parts that do not depend on each other by name. Parts of one rank go side by side.
func rank(p *cleanup.Part) int {
	switch role := p.Role(); {
	case p.Foreign && p.Release == nil:
		return 0
	case p.Foreign, role == model.RoleGateway, role == model.RoleExtension:
		return 1
	case role == model.RoleNodeProxy:
		return 2
	case role == model.RoleCRDs:
		return 4
	case role == model.RoleCNI:
		return 5
	}
	return 3
}

// needs reports whether part a must go before part b. A network plugin goes last whatever it needed at install.
func needs(profile *model.Profile, a, b *cleanup.Part) bool {
	return a.Component != nil && b.Component != nil && a.Role() != model.RoleCNI &&
		profile.DependsOn(a.Component.Name, b.Component.Name)
}

// orderParts sorts by rank, then moves each part behind those that need it.
func orderParts(profile *model.Profile, parts []*cleanup.Part) []*cleanup.Part {
	slices.SortStableFunc(parts, func(a, b *cleanup.Part) int {
		return cmp.Or(rank(a)-rank(b), cmp.Compare(a.Name, b.Name))
	})
	var ordered []*cleanup.Part
	for len(parts) > 0 {
		next := max(0, slices.IndexFunc(parts, func(p *cleanup.Part) bool {
			return !slices.ContainsFunc(parts, func(other *cleanup.Part) bool { return needs(profile, other, p) })
		}))
		ordered = append(ordered, parts[next])
		parts = slices.Delete(parts, next, next+1)
	}
	return ordered
}

// components removes each part once the pods of those before it have ended.
// plugins are network plugins that a control plane's chart bundles; they outlast its other workloads.
func (t *teardown) components(plugins []*model.Object, prior after) after {
	t.moveRegistrations()
	stopped := make([]after, len(t.parts))
	finished := slices.Clone(prior)
	for i, p := range t.parts {
		ready := slices.Clone(prior)
		for j, earlier := range t.parts[:i] {
			if rank(earlier) < rank(p) || needs(t.r.Scope.Profile(), earlier, p) {
				ready = append(ready, stopped[j]...)
			}
		}

		registrations, rest := split(p.Objects, func(o *model.Object) bool { return o.Type().IsRegistration() })
		ready = t.stage(p.Name, "APIServices and webhooks", "it goes before its backend", registrations, nil, ready)

		// A cloud load balancer can take minutes to go, and needs nothing that goes after it.
		workloads, rest := split(rest, func(o *model.Object) bool {
			return o.Type().RunsPods() || o.Service != nil && o.Service.LoadBalancer
		})
		ready = t.stage(p.Name, "workloads and their pods", "it stops before the RBAC and configuration that it uses",
			workloads, t.podMakers(p, workloads, plugins), ready)
		if p.Role() == model.RoleControlPlane && len(plugins) > 0 {
			ready = t.stage(p.Name, "network plugin", "other pods needed it to end", plugins, keys(plugins), ready)
			ready = t.watchNodes(p, plugins, ready)
			plugins = nil
		}
		if p.Role() == model.RoleCNI {
			ready = t.watchNodes(p, workloads, ready)
		}
		stopped[i] = ready

		done := t.stage(p.Name, "remaining objects", "nothing uses it any more", rest, nil, ready)
		if p.Foreign {
			// Its hooks' pods may need the mesh that is about to go.
			if hooked := t.hooks(p, postDelete, done); !slices.Equal(hooked, done) {
				done, stopped[i] = hooked, hooked
			}
		}
		finished = append(finished, done...)
	}
	return finished
}

// moveRegistrations hands each APIService and webhook to the part that serves it, if that part goes first.
func (t *teardown) moveRegistrations() {
	for i, p := range t.parts {
		served := func(o *model.Object) bool {
			return o.Type().IsRegistration() && slices.ContainsFunc(o.Backends(), func(b model.Backend) bool {
				return slices.Contains(p.Objects, t.inv.Get(b.Key()))
			})
		}
		var moved []*model.Object
		for j, other := range t.parts {
			if j > i || j < i && rank(other) == rank(p) {
				moved, other.Objects = split(other.Objects, served)
				p.Objects = slices.Concat(p.Objects, moved)
			}
		}
		moved, t.leftovers = split(t.leftovers, served)
		p.Objects = slices.Concat(p.Objects, moved)
	}
}

// podMakers names the part's workloads, and those that an interrupted run deleted whose pods are still ending.
func (t *teardown) podMakers(p *cleanup.Part, workloads, later []*model.Object) []model.Key {
	makers := keys(slices.DeleteFunc(slices.Clone(workloads), func(o *model.Object) bool {
		return !o.Type().RunsPods()
	}))
	for _, pod := range t.inv.OfType(model.TypePod) {
		maker := model.WorkloadOf(pod)
		if t.inv.Get(maker) != nil || slices.Contains(makers, maker) || slices.Contains(keys(later), maker) {
			continue
		}
		shipped := p.Release != nil && slices.Contains(t.inv.Shippers(maker), p.Release)
		account := t.inv.Get(model.Key{
			Type: model.TypeServiceAccount, Namespace: pod.Namespace, Name: pod.Pod.ServiceAccount,
		})
		if shipped || pod.Terminating() && slices.Contains(p.Objects, account) {
			makers = append(makers, maker)
		}
	}
	return makers
}

func keys(objects []*model.Object) []model.Key {
	list := make([]model.Key, len(objects))
	for i, o := range objects {
		list[i] = o.Key()
	}
	return list
}

func (t *teardown) watchNodes(p *cleanup.Part, plugins []*model.Object, prior after) after {
	if t.isNetwork() {
		// The nodes are known to go on calling it, and the findings have said so.
		return prior
	}
	step := Step{
		Action: WatchNodes, Component: p.Name,
		Reason: "a node that still calls the plugin needs the plugin's credentials",
	}
	for _, o := range plugins {
		step.Names = append(step.Names, o.Name)
	}
	if p.Role() == model.RoleCNI {
		step.Names = append(step.Names, p.Component.Release)
	}
	return t.add(step, prior)
}

// stage deletes objects side by side, then waits until they, their dependents and the pods of podsOf are gone.
func (t *teardown) stage(
	component, what, reason string, objects []*model.Object, podsOf []model.Key, prior after,
) after {
	if len(objects)+len(podsOf) == 0 {
		return prior
	}
	wait := Step{ID: "wait:" + component + "/" + what, Action: Wait, Component: component, Reason: what, PodsOf: podsOf}
	var issued after
	var released []*model.Object
	for _, o := range objects {
		t.planned[o] = true
	}
	for _, o := range objects {
		deleted := t.add(on(Delete, o, component, reason), prior)
		issued = append(issued, deleted...)
		family, left := t.withDependents(o)
		released = append(released, left...)
		for _, member := range family {
			issued = slices.Concat(issued, t.forceSteps(member, t.force, component, deleted),
				t.release(member, component, deleted))
			// Waiting for the garbage collector matters only where something must happen before its object goes.
			if member == o || member.Pod != nil || len(member.Finalizers) > 0 {
				wait.Targets = append(wait.Targets, member.Target())
			}
			t.deleted = append(t.deleted, member)
		}
	}
	if len(objects) == 0 {
		issued = prior
	}
	return t.stage(component, "dependents of "+what, "its owner is gone", released, nil, t.add(wait, issued))
}

// withDependents returns an object with what the garbage collector takes along, and the dependents that cannot be left
// to it: it never collects for a custom resource once the CRD is gone.
func (t *teardown) withDependents(o *model.Object) (family, left []*model.Object) {
	family = []*model.Object{o}
	for i := 0; i < len(family); i++ {
		dependents := t.inv.Dependents(family[i])
		if family[i].Type() == model.TypeNamespace {
			dependents = t.inv.In(o.Name)
		}
		for _, dependent := range dependents {
			// One with several owners goes only with the last of them.
			lastOwner := !slices.ContainsFunc(dependent.Owners, func(owner model.Owner) bool {
				parent := t.inv.ByUID(owner.UID)
				return parent != nil && !t.planned[parent]
			})
			if t.planned[dependent] || !lastOwner || !t.collected[dependent] {
				continue
			}
			t.planned[dependent] = true
			if t.inv.Definition(family[i].Type()) == nil {
				family = append(family, dependent)
			} else {
				left = append(left, dependent)
			}
		}
	}
	return family, left
}
