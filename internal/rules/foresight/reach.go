package foresight

import (
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/meshctl/meshctl/internal/prose"
	"github.com/meshctl/meshctl/internal/rules/facts"
	"github.com/meshctl/meshctl/internal/rules/references"
	"github.com/meshctl/meshctl/model"
)

// reach blocks where resources stay as they are, and the control plane would no longer look at them.
// One that is only added beside the present one takes nothing away.
func (c Change) reach() model.Findings {
	rules := c.Before.Facts.Reach
	if rules == nil || !slices.ContainsFunc(slices.Concat(c.Coming, c.Going), func(o *model.Object) bool {
		return rules.Root.Selects(o) && c.Before.OfPlanes(o) && c.Before.Get(o.Key()) != nil
	}) {
		return nil
	} else if _, stays := c.After.Settings(rules.Root); !stays {
		return nil
	}
	return slices.Concat(c.uprooted(rules), c.unseen(rules))
}

func (c Change) uprooted(rules *facts.Reach) (findings model.Findings) {
	rootOf := func(w references.World) string {
		given, _ := w.Settings(rules.Root)
		return append(slices.DeleteFunc(given, func(name string) bool { return name == "" }), w.Planes[0].Namespace)[0]
	}
	was, now := rootOf(c.Before), rootOf(c.After)
	for _, o := range rules.MeshWide.Objects(c.After.Snapshot) {
		copied := c.After.Get(model.Key{Type: o.Type(), Namespace: now, Name: o.Name}) != nil
		if o.Namespace == was && !copied && !c.After.Shipped(o) {
			findings = append(findings, breaking(o.Ref,
				fmt.Sprintf("%s counts for the whole mesh, since it lies in the root namespace. That would be %s.",
					o.Ref, now), "Copy it there first, under the same name."))
		}
	}
	return findings
}

func (c Change) unseen(rules *facts.Reach) (findings model.Findings) {
	saw, sees := discovery(c.Before, rules.Selectors), discovery(c.After, rules.Selectors)
	injection := c.Before.Profile.Injection
	for _, ns := range c.After.OfType(model.TypeNamespace) {
		if !saw(ns) || sees(ns) {
			continue
		}
		var lost []model.Ref
		for _, o := range c.After.In(ns.Name) {
			meshed := false
			if o.Pod != nil && o.Type() == model.TypePod {
				_, meshed = o.Pod.Container(injection.Proxies)
				meshed = meshed || injection.Ambient != nil && injection.Ambient.Enrolled.Matches(o)
			}
			if meshed || rules.Resources.Selects(o) {
				lost = append(lost, o.Ref)
			}
		}
		if len(lost) > 0 {
			findings = append(findings, breaking(ns.Ref,
				fmt.Sprintf("The control plane would no longer see namespace %s, which has %s.", ns.Name,
					prose.Some(lost, 3)), "Label the namespace so that the new selectors choose it."))
		}
	}
	return findings
}

// discovery returns the test for a namespace that a world's control plane sees.
func discovery(w references.World, place facts.Place) func(*model.Object) bool {
	var selectors []labels.Selector
	for _, o := range place.Objects(w.Snapshot) {
		for _, field := range place.In(facts.Root(o)) {
			var written metav1.LabelSelector
			if !w.OfPlanes(o) || field.Into(&written) != nil {
				continue
			} else if selector, err := metav1.LabelSelectorAsSelector(&written); err == nil {
				selectors = append(selectors, selector)
			}
		}
	}
	return func(ns *model.Object) bool {
		return len(selectors) == 0 ||
			slices.ContainsFunc(selectors, func(s labels.Selector) bool { return s.Matches(labels.Set(ns.Labels)) })
	}
}
