package cleanup

import (
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/meshctl/meshctl/model"
)

// Call is a write, as admission sees it.
type Call struct {
	Operation   admissionv1.OperationType
	Object      *model.Object
	Subresource string
}

// Interceptor is a webhook and the first call found to reach it.
type Interceptor struct {
	Configuration *model.Object
	Webhook       model.Webhook
	Call          Call
}

// Intercepts reports whether the API server would send the call to the webhook.
// CEL match conditions are not evaluated, and count as true.
func (inv *Inventory) Intercepts(w model.Webhook, call Call) bool {
	o := call.Object
	resource, served := inv.Resources[o.Type()]
	if !served || o.Type().Group() == admissionv1.GroupName {
		return false
	}
	if !slices.ContainsFunc(w.Rules, func(rule admissionv1.RuleWithOperations) bool {
		return inv.ruleMatches(rule, resource, call)
	}) {
		return false
	}
	if !Selects(w.ObjectSelector, o.Labels) {
		return false
	}
	if o.Type() == model.TypeNamespace {
		return Selects(w.NamespaceSelector, namespaceLabels(o.Name, o))
	}
	return o.Namespace == "" || Selects(w.NamespaceSelector, namespaceLabels(o.Namespace, inv.Namespace(o.Namespace)))
}

func namespaceLabels(name string, ns *model.Object) map[string]string {
	implied := labels.Set{"kubernetes.io/metadata.name": name}
	if ns == nil {
		return implied
	}
	return labels.Merge(ns.Labels, implied)
}

func (inv *Inventory) ruleMatches(rule admissionv1.RuleWithOperations, resource model.Resource, call Call) bool {
	if rule.Scope != nil && *rule.Scope != admissionv1.AllScopes &&
		(*rule.Scope == admissionv1.NamespacedScope) != resource.Namespaced {
		return false
	}
	group := resource.Type.Group()
	// Under the default match policy, a rule for any served version catches writes in all of them.
	servedVersion := func(version string) bool {
		return version == "*" || slices.Contains(inv.APIVersions,
			strings.TrimPrefix(group+"/", "/")+version+"/"+resource.Type.Kind())
	}
	sameResource := func(pattern string) bool {
		plural, subresource, _ := strings.Cut(pattern, "/")
		return (plural == "*" || plural == resource.Plural) && (subresource == "*" || subresource == call.Subresource)
	}
	return (slices.Contains(rule.Operations, admissionv1.OperationAll) ||
		slices.Contains(rule.Operations, call.Operation)) &&
		(slices.Contains(rule.APIGroups, "*") || slices.Contains(rule.APIGroups, group)) &&
		slices.ContainsFunc(rule.Resources, sameResource) && slices.ContainsFunc(rule.APIVersions, servedVersion)
}

// Selects reports whether a label selector matches; nil matches everything.
func Selects(selector *metav1.LabelSelector, set map[string]string) bool {
	if selector == nil {
		return true
	}
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	return err == nil && parsed.Matches(labels.Set(set))
}

// MayRefuse reports whether a policy, a quota or a working webhook would be asked about a call. moot leaves some out.
func (inv *Inventory) MayRefuse(call Call, moot func(gatekeeper *model.Object) bool) bool {
	return slices.ContainsFunc(inv.gatekeeping(), func(o *model.Object) bool {
		asked := o.Policy != nil && inv.Intercepts(*o.Policy, call) ||
			o.Namespace != "" && o.Namespace == call.Object.Namespace && call.Operation != admissionv1.Delete ||
			slices.ContainsFunc(o.Webhooks, func(w model.Webhook) bool {
				return inv.Intercepts(w, call) && (w.Backend == nil || !inv.StateOf(*w.Backend).Down())
			})
		return asked && !moot(o)
	})
}

const typeAdmissionPolicy model.Type = "ValidatingAdmissionPolicy.admissionregistration.k8s.io"

// Refusers returns the fail-closed webhooks whose backend is down and that one of the calls would reach.
func (inv *Inventory) Refusers(calls []Call) []Interceptor { return inv.gatekeepers(calls, true) }

// Gatekeepers returns the fail-closed webhooks whose backend seems up and that one of the calls would reach.
func (inv *Inventory) Gatekeepers(calls []Call) []Interceptor { return inv.gatekeepers(calls, false) }

func (inv *Inventory) gatekeepers(calls []Call, down bool) []Interceptor {
	var refusers []Interceptor
	for _, configuration := range inv.WebhookConfigurations() {
		for _, w := range configuration.Webhooks {
			if !w.FailClosed || w.Backend == nil || inv.StateOf(*w.Backend).Down() != down {
				continue
			}
			if i := slices.IndexFunc(calls, func(call Call) bool { return inv.Intercepts(w, call) }); i >= 0 {
				refusers = append(refusers, Interceptor{Configuration: configuration, Webhook: w, Call: calls[i]})
			}
		}
	}
	return refusers
}
