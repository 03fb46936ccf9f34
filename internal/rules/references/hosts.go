package references

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/meshctl/meshctl/internal/rules/facts"
	"github.com/meshctl/meshctl/model"
)

const (
	typeServiceEntry       model.Type = "ServiceEntry.networking.istio.io"
	typeDestinationRule    model.Type = "DestinationRule.networking.istio.io"
	typeWorkloadEntry      model.Type = "WorkloadEntry.networking.istio.io"
	typePeerAuthentication model.Type = "PeerAuthentication.security.istio.io"
)

var serviceHost = regexp.MustCompile(`^([^.]+)\.([^.]+)\.svc\.`)

// qualify spells a host one way, whatever the cluster's domain. Istio completes only a name without a dot.
func qualify(host, namespace string) string {
	if !strings.ContainsAny(host, ".*") {
		return host + "." + namespace + ".svc."
	}
	return cmp.Or(serviceHost.FindString(host), host)
}

// declaredHost is one that a ServiceEntry or a DestinationRule is about.
type declaredHost struct {
	host model.Pattern
	by   *model.Object
}

// declaring returns the objects of a type that are about a host, and whether that is known.
func (r *resolver) declaring(t model.Type, host string) (objects []*model.Object, known bool) {
	if _, indexed := r.hosts[t]; !indexed {
		r.hosts[t] = nil
		for _, o := range r.OfType(t) {
			for _, name := range r.root(o).Texts("spec.hosts|spec.host") {
				pattern := qualify(name, o.Namespace)
				if name == "*.local" || name == "*.cluster.local" {
					pattern = "*.svc.|" + name
				} else if prefix, _, inCluster := strings.Cut(name, ".svc."); inCluster {
					pattern = prefix + ".svc.|" + name
				}
				r.hosts[t] = append(r.hosts[t], declaredHost{model.Pattern(pattern), o})
			}
		}
	}
	for _, declared := range r.hosts[t] {
		if declared.host.Matches(host) {
			objects = append(objects, declared.by)
		}
	}
	_, unread := r.Unread(t, "")
	return objects, !unread
}

func serviceOf(host string) (key model.Key, isService bool) {
	parts := serviceHost.FindStringSubmatch(host)
	if parts == nil {
		return key, false
	}
	return model.Key{Type: model.TypeService, Namespace: parts[2], Name: parts[1]}, true
}

func (r *resolver) host(ref reference) (names, lacks string) {
	given := ref.Text("host|")
	host := qualify(given, ref.from.Namespace)
	if given == "" || strings.Contains(given, "*") || strings.HasSuffix(given, ".clusterset.local") {
		return "", ""
	}
	key, isService := serviceOf(host)
	service := r.Get(key)
	entries, known := r.declaring(typeServiceEntry, host)
	switch names = "the host " + given; {
	case service == nil && len(entries) == 0 && known && (!isService || r.Absent(key)):
		return names, "no Service or ServiceEntry has that name"
	case service != nil && lacksPort(service, ref.Text("port.number")) != "":
		return names, lacksPort(service, ref.Text("port.number"))
	case ref.Text("subset") != "":
		return "the subset " + ref.Text("subset") + " of " + given, r.lacksSubset(ref, host, service)
	}
	return "", ""
}

func (r *resolver) lacksSubset(ref reference, host string, service *model.Object) string {
	rules, known := r.declaring(typeDestinationRule, host)
	var definitions []facts.Field
	for _, o := range rules {
		definitions = append(definitions, slices.DeleteFunc(r.root(o).All("spec.subsets"), func(f facts.Field) bool {
			return f.Text("name") != ref.Text("subset")
		})...)
	}
	switch {
	case !known:
	case len(definitions) == 0:
		return "no DestinationRule defines it"
	case !ref.idle() && !slices.ContainsFunc(definitions, func(f facts.Field) bool { return r.mayServe(service, f) }):
		return "none of the Service's pods has that subset's labels"
	}
	return ""
}

// idle reports whether a destination is one of several and has no weight, as before a new version is deployed.
func (ref reference) idle() bool {
	list := ref.Path[:max(strings.LastIndex(ref.Path, "["), 0)]
	routes := ref.root.All("spec.http.route|spec.tls.route|spec.tcp.route")
	routes = slices.DeleteFunc(routes, func(f facts.Field) bool { return !strings.HasPrefix(f.Path, list+"[") })
	return len(routes) > 1 && slices.ContainsFunc(routes, func(f facts.Field) bool {
		return f.Path+".destination" == ref.Path && cmp.Or(f.Text("weight"), "0") == "0"
	})
}

// mayServe reports whether a subset has pods behind a Service, or endpoints that no pod shows.
func (r *resolver) mayServe(service *model.Object, subset facts.Field) bool {
	var wanted labels.Set
	if found := subset.All("labels"); service == nil || service.Service == nil || len(service.Service.Selector) == 0 ||
		len(found) == 0 || found[0].Into(&wanted) != nil || r.hasMachines(service.Namespace) {
		return true
	}
	// istiod gives each endpoint these, from its node and its cluster.
	maps.DeleteFunc(wanted, func(key, _ string) bool {
		return strings.HasPrefix(key, "topology.") || key == corev1.LabelHostname
	})
	behind := r.matching(service.Namespace, labels.SelectorFromSet(service.Service.Selector))
	_, unread := r.Unread(model.TypePod, service.Namespace)
	return unread || len(behind) == 0 || slices.ContainsFunc(behind, func(pod *model.Object) bool {
		return wanted.AsSelector().Matches(labels.Set(pod.Labels))
	})
}

// plaintext judges a DestinationRule that turns TLS off, by the PeerAuthentications of the host's pods.
func (r *resolver) plaintext(ref reference) (names, lacks string) {
	given := ref.root.Text("spec.host")
	for _, pod := range r.governed(ref.from, given) {
		_, sidecar := pod.Pod.Container(r.Profile.Injection.Proxies)
		ambient := r.Profile.Injection.Ambient
		if policy := r.demanding(pod); policy != nil && (sidecar || ambient != nil && ambient.Enrolled.Matches(pod)) {
			return "the host " + given + " with TLS turned off", policy.String() + " is STRICT, so the calls fail"
		}
	}
	return "", ""
}

// governed returns the pods behind a DestinationRule's host. A wildcard yields to any other rule.
func (r *resolver) governed(rule *model.Object, host string) (pods []*model.Object) {
	key, _ := serviceOf(qualify(host, rule.Namespace))
	services := []*model.Object{r.Get(key)}
	if strings.Contains(host, "*") {
		services = slices.DeleteFunc(r.OfType(model.TypeService), func(o *model.Object) bool {
			rules, _ := r.declaring(typeDestinationRule, qualify(o.Name, o.Namespace))
			return !slices.Equal(rules, []*model.Object{rule})
		})
	}
	for _, o := range services {
		if o != nil && o.Service != nil && len(o.Service.Selector) > 0 {
			pods = append(pods, r.matching(o.Namespace, labels.SelectorFromSet(o.Service.Selector))...)
		}
	}
	return pods
}

// demanding returns the policy that makes a pod refuse plain text on every port, or nil. The narrowest decides.
func (r *resolver) demanding(pod *model.Object) *model.Object {
	var byWidth [3][]*model.Object
	for _, o := range r.OfType(typePeerAuthentication) {
		selectors := r.root(o).All("spec.selector.matchLabels")
		switch {
		case len(selectors) > 0:
			if o.Namespace == pod.Namespace && selectorIn(selectors[0]).Matches(labels.Set(pod.Labels)) {
				byWidth[0] = append(byWidth[0], o)
			}
		case o.Namespace == pod.Namespace:
			byWidth[1] = append(byWidth[1], o)
		case r.isHome(o.Namespace):
			byWidth[2] = append(byWidth[2], o)
		}
	}
	for _, o := range slices.Concat(byWidth[:]...) {
		relaxed := slices.ContainsFunc(r.root(o).All("spec.portLevelMtls.*"), func(f facts.Field) bool {
			return f.Text("mode") != "STRICT"
		})
		switch mode := r.root(o).Text("spec.mtls.mode"); {
		case mode == "STRICT" && !relaxed:
			return o
		case relaxed || mode != "" && mode != "UNSET":
			return nil
		}
	}
	return nil
}
