package cleanup

import (
	"slices"

	"github.com/meshctl/meshctl/internal/rules/quirks"
	"github.com/meshctl/meshctl/model"
)

// WantsSidecar applies the mesh's own injection rules to a pod or a pod template.
func (m *Mesh) WantsSidecar(inv *Inventory, pod *model.Object) bool {
	injection := m.Profile.Injection
	if _, skipped := pod.Pod.Container(injection.SkipContainers); skipped ||
		injection.SkipHostNetwork && pod.Pod.HostNetwork {
		return false
	}
	inject, ruled := decide(injection.Rules, pod, inv.Namespace(pod.Namespace))
	return (inject || !ruled && m.injectsByDefault[pod.Namespace]) && !m.exempted(inv, pod) &&
		m.injectorFlags.Serves(pod.Namespace)
}

// WantsAmbient reports whether a pod should be enrolled without a sidecar.
func (m *Mesh) WantsAmbient(inv *Inventory, pod *model.Object) bool {
	ambient := m.Profile.Injection.Ambient
	_, sidecar := m.Proxy(pod)
	if ambient == nil || sidecar || pod.Pod.HostNetwork {
		return false
	}
	enrol, _ := decide(ambient.Rules, pod, inv.Namespace(pod.Namespace))
	return enrol
}

func decide(rules []model.InjectionRule, pod, namespace *model.Object) (inject, ruled bool) {
	if namespace == nil {
		namespace = &model.Object{Ref: model.NamespaceRef(pod.Namespace)}
	}
	for _, rule := range rules {
		if rule.Pod.Matches(pod) && rule.Namespace.Matches(namespace) {
			return rule.Inject, true
		}
	}
	return false, false
}

// Injectors returns the webhook entries through which the mesh injects its proxy.
// One that is reached by URL has no backend.
func (m *Mesh) Injectors(inv *Inventory) []Interceptor {
	var injectors []Interceptor
	for _, configuration := range inv.OfType(model.TypeMutatingWebhooks) {
		for _, w := range configuration.Webhooks {
			off := w.ObjectSelector != nil && w.ObjectSelector.MatchLabels[quirks.DeactivatedLabel] != ""
			if m.Profile.Injection.Webhooks != "" && m.Profile.Injection.Webhooks.Matches(w.Name) && !off {
				injectors = append(injectors, Interceptor{Configuration: configuration, Webhook: w})
			}
		}
	}
	return injectors
}

// InjectorOf returns the injector that the API server would call for a new pod like this one.
func (m *Mesh) InjectorOf(inv *Inventory, pod *model.Object) (Interceptor, bool) {
	for _, injector := range m.Injectors(inv) {
		if inv.Intercepts(injector.Webhook, Call{Operation: "CREATE", Object: pod}) {
			return injector, true
		}
	}
	return Interceptor{}, false
}

// PlaneBehind returns the control plane that serves a webhook, or nil.
func (m *Mesh) PlaneBehind(inv *Inventory, injector Interceptor) *Part {
	backend := injector.Webhook.Backend
	for _, p := range m.ControlPlanes() {
		if (backend == nil || p.Namespace == backend.Namespace) && p.Revision == m.revisionOf(injector.Configuration) {
			return p
		}
	}
	if backend == nil {
		return nil
	}
	if service := inv.Get(backend.Key()); service != nil {
		return m.PartOf(inv, service)
	}
	return nil
}

// readInjectors notes the settings that make an injector depart from the profile's rules.
func (m *Mesh) readInjectors(inv *Inventory) {
	name := m.Profile.Injection.ConfigMap
	for _, plane := range m.ControlPlanes() {
		for _, o := range plane.Objects {
			if command := m.Profile.Injection.Command; command != nil && command.Matches(o) {
				m.injectorFlags = quirks.ParseInjectorFlags(o.Fields[quirks.InjectorFlagsField])
			}
		}
	}
	if !m.CanInjectByDefault() || len(m.Injectors(inv)) == 0 {
		return
	}
	m.injectsByDefault, m.injectorPolicies = map[string]bool{}, map[string]quirks.InjectorPolicy{}
	for _, ns := range inv.OfType(model.TypeNamespace) {
		pod := &model.Object{Ref: model.Ref{APIVersion: "v1", Kind: "Pod", Namespace: ns.Name}}
		if _, ruled := decide(m.Profile.Injection.Rules, pod, ns); !ruled {
			_, m.injectsByDefault[ns.Name] = m.InjectorOf(inv, pod)
		}
	}
	for _, plane := range m.ControlPlanes() {
		o := inv.Get(model.Key{
			Type: model.TypeConfigMap, Namespace: plane.Namespace,
			Name: m.Profile.Revisions.Qualify(name, plane.Revision),
		})
		if o == nil {
			continue
		}
		if policy, restricts := quirks.ParseInjectorPolicy(o.Fields[quirks.InjectorPolicyField]); restricts {
			m.injectorPolicies[plane.Revision] = policy
		}
	}
}

// CanInjectByDefault reports whether the injector gives a proxy to a pod without marks, if it is called for one.
func (m *Mesh) CanInjectByDefault() bool {
	return m.Profile.Injection.ConfigMap != "" || m.injectorFlags.ByDefault
}

// exempted reports whether the injector that a pod meets would leave it alone, although its namespace opts in.
func (m *Mesh) exempted(inv *Inventory, pod *model.Object) bool {
	if len(m.injectorPolicies) == 0 {
		return false
	}
	injection := m.Profile.Injection
	asking, _ := MarksOn(injection.Probe, pod)
	_, annotated := MarksOn(injection.OptIn, pod)
	annotated = slices.DeleteFunc(annotated, func(key string) bool {
		_, outranked := pod.Labels[key]
		return outranked
	})
	injector, called := m.InjectorOf(inv, pod)
	return called && len(asking)+len(annotated) == 0 &&
		!m.injectorPolicies[m.revisionOf(injector.Configuration)].Injects(pod.Labels)
}
