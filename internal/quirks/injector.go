package quirks

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/yaml"
)

// InjectorPolicyField is where the ConfigMap that a profile's injection.configMap names keeps the policy.
const InjectorPolicyField = "data.config"

// InjectorPolicy decides, in Istio's format, about the pods that do not ask for a proxy themselves.
// The zero value injects them all.
type InjectorPolicy struct {
	Policy string                 `json:"policy"`
	Never  []metav1.LabelSelector `json:"neverInjectSelector"`
	Always []metav1.LabelSelector `json:"alwaysInjectSelector"`
}

// ParseInjectorPolicy reads a policy, and reports whether it leaves any pod out.
func ParseInjectorPolicy(text string) (policy InjectorPolicy, restricts bool) {
	if yaml.Unmarshal([]byte(text), &policy) != nil {
		return InjectorPolicy{}, false
	}
	return policy, policy.Policy == "disabled" || len(policy.Never) > 0
}

// Injects reports whether a pod with some labels gets a proxy.
func (p InjectorPolicy) Injects(podLabels map[string]string) bool {
	selects := func(selector metav1.LabelSelector) bool {
		parsed, err := metav1.LabelSelectorAsSelector(&selector)
		return err == nil && !parsed.Empty() && parsed.Matches(labels.Set(podLabels))
	}
	if slices.ContainsFunc(p.Never, selects) {
		return false
	}
	return p.Policy != "disabled" || slices.ContainsFunc(p.Always, selects)
}
