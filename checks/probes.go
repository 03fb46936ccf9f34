package checks

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/model"
)

// samples is how many pods an injection probe sends at once.
// The API server reuses connections, so one would meet one replica.
const samples = 5

// otherWebhooksTime is what the other webhooks on pods may take.
const otherWebhooksTime = 20 * time.Second

// callTime is how long the API server may take over a webhook, and a little more.
func callTime(w model.Webhook) time.Duration { return time.Duration(w.TimeoutSeconds+2) * time.Second }

// Hooks returns every webhook entry that has a Service and rules.
func Hooks(inv *cleanup.Inventory) []cleanup.Interceptor {
	var hooks []cleanup.Interceptor
	for _, configuration := range inv.WebhookConfigurations() {
		for _, w := range configuration.Webhooks {
			if w.Backend != nil && len(w.Rules) > 0 {
				hooks = append(hooks, cleanup.Interceptor{Configuration: configuration, Webhook: w})
			}
		}
	}
	return hooks
}

// backendOf is the zero value for a webhook that is reached by URL.
func backendOf(hook cleanup.Interceptor) model.Backend {
	return *cmp.Or(hook.Webhook.Backend, &model.Backend{})
}

// inCluster leaves out the webhooks that are reached by URL, of which only a dry run says anything.
func inCluster(hooks []cleanup.Interceptor) []cleanup.Interceptor {
	return slices.DeleteFunc(slices.Clone(hooks), func(hook cleanup.Interceptor) bool {
		return hook.Webhook.Backend == nil
	})
}

func probeOf(kind model.ProbeKind, hook cleanup.Interceptor) model.Probe {
	return model.Probe{
		Kind: kind, Configuration: hook.Configuration.Key(), Webhook: hook.Webhook.Name, Backend: backendOf(hook),
		Operation: "CREATE", Count: 1, Timeout: callTime(hook.Webhook),
	}
}

// WebhookProbes plans a connection to each backend and, where a safe one exists, a dry run that a fail-closed webhook
// must answer.
func WebhookProbes(inv *cleanup.Inventory, hooks []cleanup.Interceptor) []model.Probe {
	var probes []model.Probe
	for _, hook := range inCluster(hooks) {
		b := *hook.Webhook.Backend
		if inv.StateOf(b).Down() {
			continue
		}
		if !slices.ContainsFunc(probes, func(p model.Probe) bool {
			return p.Kind == model.ProbeReach && sameBackend(p.Backend, b)
		}) {
			reach := probeOf(model.ProbeReach, hook)
			reach.Timeout -= 2 * time.Second
			probes = append(probes, reach)
		}
		if call, safe := safeCall(inv, hook); safe && hook.Webhook.FailClosed {
			admission := probeOf(model.ProbeAdmission, hook)
			admission.Object = call.Object
			admission.Operation = string(call.Operation)
			probes = append(probes, admission)
		}
	}
	return probes
}

func sameBackend(a, b model.Backend) bool { return a.Key() == b.Key() && a.Port == b.Port }

// safeCall finds a dry run that the webhook matches: a bare new object, or a change of nothing to an existing one.
func safeCall(inv *cleanup.Inventory, hook cleanup.Interceptor) (cleanup.Call, bool) {
	types := []model.Type{
		model.TypeConfigMap, model.TypePod, model.TypeSecret, model.TypeServiceAccount, model.TypeNamespace,
	}
	for _, crd := range anyOfType(inv, model.TypeCRD) {
		types = append(types, crd.CRD.Type)
	}
	w := hook.Webhook
	anywhere := w
	anywhere.NamespaceSelector, anywhere.ObjectSelector = nil, nil
	for _, t := range append(types, model.TypeDeployment, model.TypeService) {
		resource := inv.Resources[t]
		bare := &model.Object{Ref: model.Ref{APIVersion: resource.APIVersion, Kind: t.Kind()}}
		bare.Labels = labelsFor(w.ObjectSelector)
		if inv.Intercepts(anywhere, cleanup.Call{Operation: "UPDATE", Object: bare}) && t != model.TypeSecret {
			for _, o := range anyOfType(inv, t) {
				if call := (cleanup.Call{Operation: "UPDATE", Object: o}); inv.Intercepts(w, call) {
					return call, true
				}
			}
		}
		create := cleanup.Call{Operation: "CREATE", Object: bare}
		if !inv.Intercepts(anywhere, create) {
			continue
		}
		for _, ns := range liveNamespaces(inv, "default") {
			if resource.Namespaced {
				bare.Namespace = ns.Name
			}
			if inv.Intercepts(w, create) {
				return create, true
			}
		}
	}
	return cleanup.Call{}, false
}

// labelsFor returns labels that give a selector what it asks for. The selector may be nil.
func labelsFor(selector *metav1.LabelSelector) map[string]string {
	if selector == nil {
		return nil
	}
	labels := map[string]string{}
	maps.Copy(labels, selector.MatchLabels)
	for _, e := range selector.MatchExpressions {
		if e.Operator == metav1.LabelSelectorOpIn && len(e.Values) > 0 {
			labels[e.Key] = e.Values[0]
		}
	}
	return labels
}

// anyOfType is for a rule that needs only examples, and so can do without a type that the look left out.
func anyOfType(inv *cleanup.Inventory, t model.Type) []*model.Object {
	if !inv.Resources[t].Removable {
		return nil
	}
	return inv.OfType(t)
}

// liveNamespaces returns those that accept new objects, the preferred ones first.
func liveNamespaces(inv *cleanup.Inventory, preferred ...string) []*model.Object {
	namespaces := slices.DeleteFunc(inv.OfType(model.TypeNamespace), (*model.Object).Terminating)
	place := func(ns *model.Object) int { return cmp.Or(slices.Index(preferred, ns.Name)+1, len(preferred)+1) }
	slices.SortStableFunc(namespaces, func(a, b *model.Object) int { return place(a) - place(b) })
	return namespaces
}

// InjectionProbes plans, for each control plane, dry-run pods that must come back with a proxy.
func InjectionProbes(inv *cleanup.Inventory, m *cleanup.Mesh, preferredNamespace string) []model.Probe {
	var probes []model.Probe
	for _, plane := range m.ControlPlanes() {
		if pod, injector, found := probePod(inv, m, plane, preferredNamespace); found {
			probe := probeOf(model.ProbeInjection, injector)
			probe.Object, probe.Count, probe.Timeout = pod, samples, probe.Timeout+otherWebhooksTime
			probes = append(probes, probe)
		}
	}
	return probes
}

func literal(patterns map[string]model.Pattern) map[string]string {
	values := map[string]string{}
	for key, pattern := range patterns {
		values[key] = string(pattern)
	}
	return values
}

func probePod(
	inv *cleanup.Inventory, m *cleanup.Mesh, plane *cleanup.Part, preferredNamespace string,
) (*model.Object, cleanup.Interceptor, bool) {
	asking := literal(m.Profile.Injection.Probe.Labels)
	variants := []map[string]string{asking}
	if revisions := m.Profile.Revisions; revisions != nil {
		variants = append(variants, maps.Clone(asking))
		variants[1][revisions.Label] = plane.Revision
	}
	selected := probeSelectors(inv, m.Profile)
	// A pinned namespace would not show which proxy the control plane hands out, so it is the last choice.
	for _, mayBePinned := range []bool{false, true} {
		selecting := slices.Sorted(maps.Keys(selected))
		preferred := slices.Concat([]string{preferredNamespace}, selecting, []string{"default"})
		for _, ns := range liveNamespaces(inv, preferred...) {
			for _, labels := range variants {
				labels = maps.Clone(labels)
				maps.Copy(labels, selected[ns.Name])
				pod := &model.Object{
					Ref:    model.Ref{APIVersion: "v1", Kind: "Pod", Namespace: ns.Name},
					Labels: labels, Annotations: literal(m.Profile.Injection.Probe.Annotations), Pod: &model.Pod{},
				}
				home := ns.Name != "default" && slices.Contains(m.Homes(), ns.Name)
				if home || !m.WantsSidecar(inv, pod) || m.Pin(inv, pod) != "" && !mayBePinned {
					continue
				}
				if injector, found := m.InjectorOf(inv, pod); found && m.PlaneBehind(inv, injector) == plane {
					return pod, injector, true
				}
			}
		}
	}
	return nil, cleanup.Interceptor{}, false
}

// probeSelectors returns, by namespace, labels with which a pod matches one of the resources that the injector demands.
func probeSelectors(inv *cleanup.Inventory, profile *model.Profile) map[string]map[string]string {
	selected := map[string]map[string]string{}
	for _, match := range profile.Injection.ProbeSelectors {
		for _, o := range anyOfType(inv, model.Type(match.Kind)) {
			for path := range match.Fields {
				var selector metav1.LabelSelector
				if json.Unmarshal([]byte(o.Fields[path]), &selector) == nil {
					selected[o.Namespace] = labelsFor(&selector)
				}
			}
		}
	}
	return selected
}

// CertificateSources names the Secrets and ConfigMaps whose certificates the rules read. The mesh may be nil.
func CertificateSources(inv *cleanup.Inventory, m *cleanup.Mesh, hooks []cleanup.Interceptor) []model.Key {
	var keys []model.Key
	for _, hook := range inCluster(hooks) {
		keys = append(keys, mountedSecrets(inv, *hook.Webhook.Backend)...)
	}
	for _, o := range meshCertificates(inv, m) {
		keys = append(keys, o.Key())
	}
	slices.SortFunc(keys, model.Key.Compare)
	return slices.Compact(keys)
}

func mountedSecrets(inv *cleanup.Inventory, b model.Backend) (keys []model.Key) {
	for _, pod := range inv.PodsBehind(b) {
		for _, name := range pod.Pod.Secrets {
			if key := (model.Key{Type: model.TypeSecret, Namespace: b.Namespace, Name: name}); inv.Get(key) != nil &&
				!slices.Contains(keys, key) {
				keys = append(keys, key)
			}
		}
	}
	return keys
}

func meshCertificates(inv *cleanup.Inventory, m *cleanup.Mesh) (objects []*model.Object) {
	if m == nil {
		return nil
	}
	for _, home := range m.Homes() {
		for _, o := range inv.In(home) {
			if m.Profile.Certificates.Any(o) {
				objects = append(objects, o)
			}
		}
	}
	return objects
}
