package plan

import (
	"slices"

	"github.com/meshctl/meshctl/model"
)

// awaitReplaced is awaitUsable for objects that the job has written. An aggregator that has met an old pod's
// certificate tries again only after a minute, or when the APIService changes, so those that were there before get a
// nudge.
func (b *builder) awaitReplaced(component string, refs []model.Ref, when Trigger, prior after) after {
	var apis, rest []model.Ref
	for _, ref := range refs {
		if ref.Type() == model.TypeAPIService && b.inv.Get(ref.Key()) != nil {
			apis = append(apis, ref)
		} else {
			rest = append(rest, ref)
		}
	}
	prior = b.awaitUsable(component, rest, when, prior)
	var nudged after
	for _, api := range apis {
		nudged = append(nudged, b.add(Step{
			Action: Nudge, Object: api, Component: component, When: when, Reason: "until discovery finds its new pods",
		}, prior)...)
	}
	return slices.Concat(nudged, b.awaitUsable(component, apis, when, prior))
}

// awaitUsable waits for CRDs, rollouts and APIServices, then for webhooks to answer.
func (b *builder) awaitUsable(component string, refs []model.Ref, when Trigger, prior after) after {
	wait := Step{
		Action: WaitReady, Component: component, When: when,
		Reason: "CRDs established, rollouts complete, APIServices available, webhooks answering",
	}
	for _, ref := range refs {
		switch t := ref.Type(); {
		case t == model.TypeCRD, t == model.TypeDeployment, t == model.TypeDaemonSet, t == model.TypeStatefulSet,
			t == model.TypeService, t.IsRegistration():
			wait.Targets = append(wait.Targets, model.Target{Ref: ref})
		}
	}
	if len(wait.Targets) == 0 {
		return prior
	}
	return b.add(wait, prior)
}
