package plan

import (
	"slices"

	"github.com/meshctl/meshctl/checks"
	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/model"
)

// forceSteps applies to an object that is going the force that the operator consented to, and no more.
func (b *builder) forceSteps(o *model.Object, force checks.Force, component string, prior after) after {
	var issued after
	named := slices.DeleteFunc(slices.Clone(o.Finalizers), func(f string) bool {
		return !slices.Contains(force.Finalizers, f)
	})
	if len(named) > 0 {
		step := on(RemoveFinalizer, o, component, "--remove-finalizer")
		step.Names = named
		b.affect(o)
		issued = b.add(step, prior)
	}
	if !force.Pods {
		return issued
	}
	for _, p := range cleanup.LingeringPods(b.inv, []*model.Object{o}) {
		if p.Fault == cleanup.PodOnDeadNode {
			b.affect(o)
			issued = append(issued, b.add(on(ForceDelete, o, component, "node "+o.Pod.Node+" is dead"), prior)...)
		}
	}
	return issued
}

// release removes from an object those of the mesh's finalizers that guard nothing once it is gone.
func (t *teardown) release(o *model.Object, component string, prior after) after {
	step := on(RemoveFinalizer, o, component, "nothing would release it once the mesh is gone")
	step.Names = slices.DeleteFunc(slices.Clone(o.Finalizers), func(name string) bool {
		return !t.r.Scope.Profile().Finalizer(name).Release
	})
	if len(step.Names) == 0 {
		return nil
	}
	t.affect(o)
	return t.add(step, prior)
}

// releaseStaying frees what stays, once the control plane can no longer put its finalizers back.
func (t *teardown) releaseStaying(prior after) after {
	scope, done := t.r.Scope, slices.Clone(prior)
	if scope.Mesh == nil || len(scope.Profile().Finalizers) == 0 || scope.Partial {
		return done
	}
	for _, o := range t.inv.Objects() {
		if !t.r.Goes(o) {
			done = append(done, t.release(o, "finalizers", prior)...)
		}
	}
	return done
}
