// Package migrate holds the rules for moving workloads from one mesh to another, so that every pod that starts
// meanwhile gets exactly one proxy. It knows meshes only by their profiles. It takes values and returns values.
package migrate

import (
	"maps"
	"slices"
	"strings"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/rules/facts"
	"github.com/meshctl/meshctl/internal/rules/quirks"
	"github.com/meshctl/meshctl/model"
)

// Side is one end of a migration: a mesh's sidecars, or its node proxies.
type Side struct {
	*cleanup.Mesh
	Ambient bool
	Facts   facts.Facts
}

// Name is what messages call the side.
func (s Side) Name() string {
	if s.Ambient {
		return s.Profile.Name + " ambient"
	}
	return s.Profile.Name
}

// Has reports whether a running pod is on this side.
func (s Side) Has(pod *model.Object) bool {
	_, sidecar := s.Proxy(pod)
	if s.Ambient {
		return s.Meshed(pod) && !sidecar
	}
	return sidecar
}

// Takes reports whether a new pod from a template would be on this side.
func (s Side) Takes(inv *cleanup.Inventory, template *model.Object) bool {
	_, called := s.InjectorOf(inv, template)
	injected := s.WantsSidecar(inv, template) && (called || s.Profile.Injection.Webhooks == "")
	if s.Ambient {
		return !injected && s.WantsAmbient(inv, template)
	}
	proxy, written := s.Proxy(template)
	return injected || written && !quirks.AsksForProxy(proxy.Image)
}

func (s Side) rules() ([]model.InjectionRule, model.Marks) {
	if injection := s.Profile.Injection; !s.Ambient {
		return injection.Rules, injection.OptIn
	}
	return s.Profile.Injection.Ambient.Rules, s.Profile.Injection.Ambient.OptIn
}

// optIns lists the ways in which a namespace, or else a pod, can ask for this side, the usual one first.
func (s Side) optIns(inv *cleanup.Inventory, ofNamespace bool) (ways []Marks) {
	rules, _ := s.rules()
	for _, rule := range rules {
		own, other := marksOf(rule.Pod.Labels, rule.Pod.Annotations), marksOf(rule.Namespace.Labels,
			rule.Namespace.Annotations)
		if ofNamespace {
			own, other = other, own
		}
		literal := !slices.ContainsFunc(slices.Collect(maps.Values(own)), func(value string) bool {
			return strings.ContainsAny(value, "*!")
		})
		if rule.Inject && len(own) > 0 && literal && (!ofNamespace || len(other) == 0) {
			ways = append(ways, own)
		}
	}
	if revisions := s.Profile.Revisions; revisions != nil && !s.Ambient {
		// Without a default, one must be named. A tag outlasts its revision.
		var tags, names []Marks
		for _, injector := range s.Injectors(inv) {
			if tag := injector.Configuration.Labels[revisions.TagLabel]; tag != "" {
				tags = append(tags, Marks{"labels/" + revisions.Label: tag})
			}
			names = append(names, Marks{"labels/" + revisions.Label: injector.Configuration.Labels[revisions.Label]})
		}
		ways = slices.Concat(ways, tags, names)
	}
	return ways
}

// optOut is how a pod declines this side, or empty if the profile shows no way.
func (s Side) optOut(inv *cleanup.Inventory) Marks {
	if ways := s.optIns(inv, false); len(ways) > 0 {
		return ways[0].opposite()
	}
	return Marks{}
}

// leaving takes this side's opt-ins from an object.
func (s Side) leaving(o *model.Object) Marks {
	_, optIn := s.rules()
	return removing(optIn, o)
}

// supposing returns a cluster that has only the injectors, and a namespace with other marks.
func supposing(inv *cleanup.Inventory, ns *model.Object, marks Marks) *cleanup.Inventory {
	s := &model.Snapshot{Resources: inv.Resources, APIVersions: inv.APIVersions}
	s.Index(append(inv.OfType(model.TypeMutatingWebhooks), marks.On(ns)))
	return cleanup.NewInventory(s)
}
