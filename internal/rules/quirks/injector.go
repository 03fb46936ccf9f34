package quirks

import (
	"regexp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/meshctl/meshctl/internal/files"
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
	if files.CheckAliases(text) != nil || yaml.Unmarshal([]byte(text), &policy) != nil {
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

// InjectorFlagsField is where the workload that a profile's injection.command selects has its command line.
const InjectorFlagsField = "spec.template.spec.containers"

// InjectorFlags are an injector's settings, in Consul's format. The zero value serves every namespace.
type InjectorFlags struct {
	ByDefault       bool
	allowed, denied []string
}

var namespaceFlag = regexp.MustCompile(`-(allow|deny)-k8s-namespace=[\\"]*([a-z0-9*-]+)`)

// ParseInjectorFlags reads them from the JSON of some containers, in which they are part of a shell script.
func ParseInjectorFlags(containers string) InjectorFlags {
	flags := InjectorFlags{ByDefault: strings.Contains(containers, "-default-inject=true")}
	for _, match := range namespaceFlag.FindAllStringSubmatch(containers, -1) {
		if match[1] == "allow" {
			flags.allowed = append(flags.allowed, match[2])
		} else {
			flags.denied = append(flags.denied, match[2])
		}
	}
	return flags
}

// Serves reports whether any pod in a namespace can get a proxy.
func (f InjectorFlags) Serves(namespace string) bool {
	allowed := f.allowed == nil || slices.Contains(f.allowed, "*") || slices.Contains(f.allowed, namespace)
	return allowed && !slices.Contains(f.denied, namespace)
}
