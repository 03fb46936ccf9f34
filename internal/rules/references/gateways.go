package references

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/meshctl/meshctl/internal/rules/facts"
	"github.com/meshctl/meshctl/model"
)

const (
	typeGateway        model.Type = "Gateway.networking.istio.io"
	typeReferenceGrant model.Type = "ReferenceGrant.gateway.networking.k8s.io"
)

// GatewayPods returns those that an Istio Gateway's selector chooses.
func GatewayPods(s *model.Snapshot, gateway *model.Object) []*model.Object {
	return newResolver(World{Snapshot: s}).gatewayPods(facts.Root(gateway))
}

func (r *resolver) gatewayPods(gateway facts.Field) (pods []*model.Object) {
	for _, selector := range gateway.All("spec.selector") {
		pods = r.matching("", selectorIn(selector))
	}
	return pods
}

// gatewaySecret looks beside the gateway's pods, since those read it, or else beside the resource.
func (r *resolver) gatewaySecret(ref reference) (names, lacks string) {
	namespaces := []string{ref.from.Namespace}
	if pods := r.gatewayPods(ref.root); len(pods) > 0 {
		namespaces = nil
		for _, pod := range pods {
			namespaces = append(namespaces, pod.Namespace)
		}
	}
	for _, namespace := range namespaces {
		key := model.Key{Type: model.TypeSecret, Namespace: namespace, Name: ref.name}
		if !r.Absent(key) {
			return "", ""
		}
		names = key.String()
	}
	return names, "that does not exist"
}

func (r *resolver) gatewayPort(ref reference) (names, lacks string) {
	for _, pod := range r.gatewayPods(ref.root) {
		for _, o := range r.In(pod.Namespace) {
			if o.Service == nil || len(o.Service.Selector) == 0 ||
				!labels.SelectorFromSet(o.Service.Selector).Matches(labels.Set(pod.Labels)) {
				continue
			}
			if pod.Pod.HostNetwork || slices.ContainsFunc(o.Service.Ports, func(p model.ServicePort) bool {
				return strconv.Itoa(int(p.Port)) == ref.name || p.Target == ref.name
			}) {
				return "", ""
			}
			names, lacks = "the port "+ref.name, fmt.Sprintf("%s, in front of its pods, lacks it", o.Ref)
		}
	}
	return names, lacks
}

// gatewayHosts judges a VirtualService by the servers of a Gateway that it is bound to.
func (r *resolver) gatewayHosts(ref reference) (names, lacks string) {
	namespace, name, qualified := strings.Cut(ref.name, "/")
	if !qualified || namespace == "." {
		namespace, name = ref.from.Namespace, cmp.Or(name, ref.name)
	}
	gateway, own := r.Get(model.Key{Type: typeGateway, Namespace: namespace, Name: name}), ref.root.Texts("spec.hosts")
	if gateway == nil || len(own) == 0 {
		return "", ""
	}
	for _, served := range r.root(gateway).Texts("spec.servers.hosts") {
		if from, host, restricted := strings.Cut(served, "/"); restricted {
			if served = host; from != "*" && from != ref.from.Namespace &&
				(from != "." || namespace != ref.from.Namespace) {
				continue
			}
		}
		if slices.ContainsFunc(own, func(host string) bool {
			host, served := strings.ToLower(host), strings.ToLower(served)
			return model.Pattern(served).Matches(host) || model.Pattern(host).Matches(served) ||
				qualify(host, ref.from.Namespace) == qualify(served, namespace)
		}) {
			return "", ""
		}
	}
	return gateway.String(), "that serves none of its hosts for this namespace"
}

// grant judges a reference into another namespace. A route whose parents are all Services needs no leave.
func (r *resolver) grant(ref reference) (names, lacks string) {
	parents := ref.root.All("spec.parentRefs")
	forGateway := len(parents) == 0 || slices.ContainsFunc(parents, func(parent facts.Field) bool {
		return cmp.Or(parent.Text("kind"), "Gateway") == "Gateway"
	})
	if _, unread := r.Unread(typeReferenceGrant, ref.namespace); unread || !forGateway || ref.namespace == "" ||
		ref.namespace == ref.from.Namespace {
		return "", ""
	}
	kind := cmp.Or(ref.Text("kind"), ref.rule.Of[0].Kind())
	for _, o := range r.OfType(typeReferenceGrant) {
		if o.Namespace == ref.namespace && slices.ContainsFunc(r.root(o).All("spec.from"), func(f facts.Field) bool {
			return f.Text("kind") == ref.from.Kind && f.Text("namespace") == ref.from.Namespace
		}) && slices.ContainsFunc(r.root(o).All("spec.to"), func(f facts.Field) bool {
			return f.Text("kind") == kind && cmp.Or(f.Text("name"), ref.name) == ref.name
		}) {
			return "", ""
		}
	}
	return kind + " " + ref.namespace + "/" + ref.name, "no ReferenceGrant there allows that"
}
