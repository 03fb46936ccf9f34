package references_test

import (
	"testing"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/mesh"
	"github.com/meshctl/meshctl/internal/rules/references"
	"github.com/meshctl/meshctl/internal/testing/sketch"
	"github.com/meshctl/meshctl/model"
)

const broken = "warning broken-reference & "

func world(t *testing.T, name string, s *model.Snapshot) references.World {
	inv := cleanup.NewInventory(s)
	return references.Now(inv, cleanup.FindMesh(inv, sketch.Profile(t, name)), mesh.Facts(name))
}

func check(t *testing.T, name string, table sketch.Table) {
	table.CheckFindings(t, "istio", func(s *model.Snapshot) model.Findings { return references.Check(world(t, name, s)) })
}

func networking(kind, spec string) sketch.Change {
	return sketch.Resource(model.Type(kind+".networking.istio.io"), "shop/it", "spec: {"+spec+"}")
}

func security(kind, path, spec string) sketch.Change {
	return sketch.Resource(model.Type(kind+".security.istio.io"), path, "spec: {"+spec+"}")
}

var cart = sketch.All(sketch.Resource(model.TypeService, "shop/cart", "spec: {selector: {app: cart}, ports: [{port: 80, targetPort: 8080}]}"),
	sketch.Resource(model.TypePod, "shop/cart", "metadata: {labels: {app: cart}}, spec: {containers: [{name: a}, {name: istio-proxy}]}"))

func TestHosts(t *testing.T) {
	to := func(destination string) sketch.Change {
		return sketch.All(cart, networking("VirtualService", "http: [{route: [{destination: {"+destination+"}}]}]"))
	}
	rule := func(host string) sketch.Change {
		return networking("DestinationRule", "host: '"+host+"', subsets: [{name: v1}]")
	}
	check(t, "istio", sketch.Table{
		"as installed":       sketch.Gives(""),
		"short":              sketch.Gives("", to("host: cart")),
		"another domain":     sketch.Gives("", to("host: cart.shop.svc.corp.example, port: {number: 80}")),
		"half qualified":     sketch.Gives(broken+"the host cart.shop", to("host: cart.shop")),
		"absent":             sketch.Gives(broken+"spec.http[0].route[0].destination & no more", to("host: till")),
		"twice":              sketch.Gives(broken+"and 1 more", networking("VirtualService", "tcp: [{route: [{destination: {host: a}}, {destination: {host: a}}]}]")),
		"an entry":           sketch.Gives("", to("host: pay.example.com"), networking("ServiceEntry", "hosts: ['*.example.com']")),
		"an entry for a pod": sketch.Gives("", to("host: a-0.a.data.svc.cluster.local"), networking("ServiceEntry", "hosts: [a-0.a.data.svc.cluster.local]")),
		"a company's domain": sketch.Gives(broken+"the host till", to("host: till"), networking("ServiceEntry", "hosts: ['*.corp.local']")),
		"entries unread":     sketch.Gives("", to("host: pay.example.com"), sketch.Forbidden("ServiceEntry.networking.istio.io")),
		"in a linked mesh":   sketch.Gives("", to("host: till"), sketch.Resource(model.TypeSecret, "istio-system/west", "metadata: {labels: {istio/multiCluster: 'true'}}")),
		"port":               sketch.Gives(broken+"has no port 81", to("host: cart, port: {number: 81}")),
		"subset":             sketch.Gives("", to("host: cart, subset: v1"), rule("cart.shop.svc.cluster.local")),
		"wildcard's":         sketch.Gives("", to("host: cart, subset: v1"), rule("*.local")),
		"absent subset":      sketch.Gives(broken+"subset v2", to("host: cart, subset: v2"), rule("cart")),
	})
}

func TestSubsetsWithoutPods(t *testing.T) {
	routed := func(labels, routes string) sketch.Change {
		return sketch.All(cart, networking("VirtualService", "http: [{route: ["+routes+"]}]"),
			networking("DestinationRule", "host: cart, subsets: [{name: all}, {name: next, labels: {"+labels+"}}]"))
	}
	const next, all = "{destination: {host: cart, subset: next}", "{destination: {host: cart, subset: all}, weight: 90}, "
	check(t, "istio", sketch.Table{
		"a pod has them": sketch.Gives("", routed("app: cart", next+"}")),
		"none has":       sketch.Gives(broken+"subset next of cart & that subset's labels", routed("version: v2", next+"}")),
		"a share":        sketch.Gives(broken+"route[1] & no more", routed("version: v2", all+next+", weight: 10}")),
		"no weight yet":  sketch.Gives("", routed("version: v2", all+next+"}")),
		"weight zero":    sketch.Gives("", routed("version: v2", all+next+", weight: 0}")),
		"by zone":        sketch.Gives("", routed("topology.kubernetes.io/zone: a", next+"}")),
		"a machine":      sketch.Gives("", routed("version: v2", next+"}"), networking("WorkloadEntry", "")),
		"another Service's pod": sketch.Gives(broken+"subset next", routed("version: v2", next+"}"),
			sketch.Resource(model.TypePod, "shop/till", "metadata: {labels: {app: till, version: v2}}, spec: {containers: [{name: a}]}")),
	})
}

func TestPlainTextTowardsStrictPods(t *testing.T) {
	off := sketch.All(cart, sketch.Without("PeerAuthentication *"), networking("DestinationRule", "host: cart, trafficPolicy: {tls: {mode: DISABLE}}"))
	strict := security("PeerAuthentication", "istio-system/all", "mtls: {mode: STRICT}")
	check(t, "istio", sketch.Table{
		"no policy": sketch.Gives("", off),
		"mesh-wide": sketch.Gives(broken+"istio-system/all is STRICT & Remove that TLS setting", off, strict),
		"a wildcard": sketch.Gives(broken+"*.shop.svc.cluster.local with TLS turned off", cart, sketch.Without("PeerAuthentication *"), strict,
			networking("DestinationRule", "host: '*.shop.svc.cluster.local', trafficPolicy: {tls: {mode: DISABLE}}")),
		"namespace relaxes": sketch.Gives("", off, strict, security("PeerAuthentication", "shop/own", "mtls: {mode: PERMISSIVE}")),
		"namespace unset":   sketch.Gives(broken+"istio-system/all", off, strict, security("PeerAuthentication", "shop/own", "mtls: {}")),
		"a port relaxes": sketch.Gives("", off, strict,
			security("PeerAuthentication", "shop/own", "selector: {matchLabels: {app: cart}}, portLevelMtls: {'80': {mode: DISABLE}}")),
	})
}

func TestGateways(t *testing.T) {
	gateway := func(app, server string) sketch.Change {
		return sketch.All(cart, networking("Gateway", "selector: {app: "+app+"}, servers: [{"+server+"}]"))
	}
	route := func(spec string) sketch.Change {
		return sketch.All(cart, sketch.Resource("HTTPRoute.gateway.networking.k8s.io", "shop/it", "spec: {"+spec+"}"),
			sketch.Resource("Gateway.gateway.networking.k8s.io", "early/front", "spec: {gatewayClassName: istio, listeners: [{name: http}]}"))
	}
	bound := func(host string) sketch.Change {
		return networking("VirtualService", "gateways: [it], hosts: ['"+host+"']")
	}
	const abroad = "rules: [{backendRefs: [{name: till, namespace: early}]}]"
	till := sketch.Resource(model.TypeService, "early/till", "spec: {}")
	grant := func(to string) sketch.Change {
		return sketch.Resource("ReferenceGrant.gateway.networking.k8s.io", "early/it", "spec: {from: [{kind: HTTPRoute, namespace: shop}], to: [{"+to+"}]}")
	}
	check(t, "istio", sketch.Table{
		"a served host":       sketch.Gives("", gateway("cart", "hosts: ['./*.example.com']"), bound("Shop.example.com")),
		"any host":            sketch.Gives("", gateway("cart", "hosts: [shop.example.com]"), bound("*")),
		"another host":        sketch.Gives(broken+"serves none of its hosts", gateway("cart", "hosts: [shop.example.com]"), bound("pay.example.com")),
		"another's host":      sketch.Gives(broken+"for this namespace", gateway("cart", "hosts: ['early/*']"), bound("pay.example.com")),
		"no grant":            sketch.Gives(broken+"Service early/till & ReferenceGrant there", till, route("parentRefs: [{name: front, namespace: early}], "+abroad)),
		"a grant":             sketch.Gives("", till, grant("kind: Service"), route("parentRefs: [{name: front, namespace: early}], "+abroad)),
		"a grant for another": sketch.Gives(broken+"Create one", till, grant("kind: Service, name: b"), route("parentRefs: [{name: front, namespace: early}], "+abroad)),
		"within the mesh":     sketch.Gives("", till, route("parentRefs: [{kind: Service, name: cart}], "+abroad)),
		"bound":               sketch.Gives("", gateway("cart", "port: {number: 8080}"), networking("VirtualService", "gateways: [mesh, it, shop/it, ./it]")),
		"unbound":             sketch.Gives(broken+"Gateway early/it", gateway("cart", ""), networking("VirtualService", "gateways: [early/it]")),
		"no pods":             sketch.Gives(broken+"app=nobody", gateway("nobody", "")),
		"port":                sketch.Gives(broken+"the port 443 & Service shop/cart", gateway("cart", "port: {number: 443}")),
		"certificate":         sketch.Gives("", gateway("cart", "tls: {credentialName: a}"), sketch.Add("v1", "Secret", "shop/a", "")),
		"one elsewhere":       sketch.Gives(broken+"Secret shop/a", gateway("cart", "tls: {credentialName: a}"), sketch.Add("v1", "Secret", "early/a", "")),
		"route":               sketch.Gives("", route("parentRefs: [{name: front, namespace: early, sectionName: http}, {group: core, kind: Service, name: cart}]")),
		"listener":            sketch.Gives(broken+"has no listener https", route("parentRefs: [{name: front, namespace: early, sectionName: https}]")),
		"backend":             sketch.Gives(broken+"Service shop/till & no idle", route("rules: [{backendRefs: [{name: till}, {name: idle, weight: 0}]}]")),
	})
}

func TestSettingsRevisionsAndVersions(t *testing.T) {
	config := sketch.All(sketch.Label("ConfigMap istio-system/istio", "istio.io/rev", "default"), sketch.Field("ConfigMap istio-system/istio",
		"data", `{"mesh": "{trustDomain: corp, trustDomainAliases: [old], extensionProviders: [{name: oauth}]}"}`))
	from := func(principals string) sketch.Change {
		return security("AuthorizationPolicy", "shop/it", "rules: [{from: [{source: {principals: ["+principals+"], namespaces: [early, 'x*']}}]}]")
	}
	revision := func(name string) sketch.Change {
		return sketch.All(networking("Sidecar", ""), sketch.Label("Sidecar *", "istio.io/rev", name))
	}
	check(t, "istio", sketch.Table{
		"known domains":   sketch.Gives("", config, from("corp/ns/a/sa/b, old/ns/a/sa/b, cluster.local/ns/a/sa/b, '*'")),
		"unknown domain":  sketch.Gives(broken+"trust domain other", config, from("other/ns/a/sa/b")),
		"provider":        sketch.Gives("", config, security("AuthorizationPolicy", "shop/it", "provider: {name: oauth}")),
		"absent provider": sketch.Gives(broken+"provider opa", config, security("AuthorizationPolicy", "shop/it", "provider: {name: opa}")),
		"revision":        sketch.Gives("", revision("default")),
		"absent revision": sketch.Gives(broken+"revision gone", revision("gone")),
	})
	patches := func(versions ...string) sketch.Change {
		spec := ""
		for _, version := range versions {
			spec += "{applyTo: CLUSTER, match: {proxy: {proxyVersion: '" + version + "'}}},"
		}
		return networking("EnvoyFilter", "configPatches: ["+spec+"]")
	}
	sketch.Table{
		"matches":            sketch.Gives("", patches(`^1\..*`)),
		"another takes over": sketch.Gives("", patches(`^0\.9`, `^1\..*`)),
		"matches none":       sketch.Gives("EnvoyFilter.networking.istio.io & proxyVersion version", patches(`^0\.9`)),
	}.Check(t, "istio", func(s *model.Snapshot) (text string) {
		w, inv := world(t, "istio", s), cleanup.NewInventory(s)
		for _, b := range references.Find(w.Under(inv, cleanup.FindMesh(inv, w.Profile).ControlPlanes()[0])) {
			text += string(b.From.Type()) + b.ID()
		}
		return text
	})
}

func TestOtherMeshes(t *testing.T) {
	linkerd := func(kind, spec string) sketch.Change {
		return sketch.Resource(model.Type(kind+".policy.linkerd.io"), "shop/it", "spec: {"+spec+"}")
	}
	server := sketch.All(cart, linkerd("Server", "podSelector: {matchLabels: {app: cart}}"))
	check(t, "linkerd", sketch.Table{
		"whole":          sketch.Gives("", server, linkerd("AuthorizationPolicy", "targetRef: {kind: Server, name: it}")),
		"absent account": sketch.Gives(broken+"ServiceAccount shop/gone", linkerd("MeshTLSAuthentication", "identities: [gone.shop.serviceaccount.identity.linkerd.cluster.local, '*.shop.serviceaccount.identity.linkerd.cluster.local']")),
		"absent Server":  sketch.Gives(broken+"Server shop/other", server, linkerd("AuthorizationPolicy", "targetRef: {kind: Server, name: other}")),
		"no pods":        sketch.Gives(broken+"app in (x)", linkerd("Server", "podSelector: {matchExpressions: [{key: app, operator: In, values: [x]}]}")),
	})
	permission := func(target string) sketch.Change {
		return sketch.All(cart, sketch.Resource("MeshTrafficPermission.kuma.io", "shop/it", "spec: {targetRef: {"+target+"}}"))
	}
	check(t, "kuma", sketch.Table{
		"by tag":         sketch.Gives("", permission("kind: MeshService, name: cart_shop_svc_80")),
		"absent service": sketch.Gives(broken+"Service early/cart", permission("kind: MeshService, name: cart_early_svc_80")),
		"absent route": sketch.Gives(broken+"MeshHTTPRoute shop/a", permission("kind: MeshHTTPRoute, name: a"),
			sketch.AddCRD("MeshHTTPRoute", "kuma.io")),
		"backend": sketch.Gives(broken+"backend b", sketch.Resource("Mesh.kuma.io", "shops", "spec: {mtls: {enabledBackend: b, backends: [{name: a}]}}")),
	})
}
