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
