package foresight_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/mesh"
	"github.com/meshctl/meshctl/internal/rules/foresight"
	"github.com/meshctl/meshctl/internal/rules/references"
	"github.com/meshctl/meshctl/internal/testing/sketch"
	"github.com/meshctl/meshctl/model"
)

const (
	breaks  = "blocker breaking-change & "
	invalid = "blocker config-invalid & "
)

// upgrade is a case. The run writes the objects that writes adds, and deletes those that deletes matches.
type upgrade struct {
	want, from, to string
	has, writes    sketch.Change
	deletes        model.Pattern
	given          []string
}

func judge(t *testing.T, name string, cases map[string]upgrade) {
	for title, c := range cases {
		t.Run(title, func(t *testing.T) {
			some := func(change sketch.Change) *model.Snapshot {
				if change == nil {
					change = sketch.All()
				}
				return sketch.Snapshot(t, "istio", sketch.Without("ConfigMap istio-system/istio*"), change)
			}
			inv := cleanup.NewInventory(some(c.has))
			before := references.Now(inv, cleanup.FindMesh(inv, sketch.Profile(t, name)), mesh.Facts(name))
			before.Planes, before.Version = []references.Plane{{Namespace: "istio-system", Revision: "default"}}, c.from
			change := foresight.Supposing(before,
				slices.DeleteFunc(some(c.writes).Objects(), func(o *model.Object) bool { return !strings.HasPrefix(o.UID, "new ") }),
				slices.DeleteFunc(slices.Clone(inv.Objects()), func(o *model.Object) bool { return !c.deletes.Matches(o.String()) }))
			change.After.Version, change.After.Revisions, change.Values = c.to, []string{"next"}, c.given
			sketch.ExpectFindings(t, change.Judge(), c.want)
		})
	}
}

func configMap(name, data string) sketch.Change {
	return sketch.Resource(model.TypeConfigMap, "istio-system/"+name, "metadata: {labels: {istio.io/rev: default}}, data: {"+data+"}")
}

func meshConfig(text string) sketch.Change { return configMap("istio", "mesh: '{"+text+"}'") }

func TestNamesThatNoAliasKeeps(t *testing.T) {
	corp, aliased := meshConfig("trustDomain: corp"), meshConfig("trustDomain: new, trustDomainAliases: [corp]")
	from := func(principals string) sketch.Change {
		return sketch.All(corp, sketch.Resource("AuthorizationPolicy.security.istio.io", "shop/it", "spec: {rules: [{from: [{source: {notPrincipals: ["+principals+"]}}]}]}"))
	}
	judge(t, "istio", map[string]upgrade{
		"a whole domain":    {want: breaks + "AuthorizationPolicy shop/it & No alias helps", has: from("'corp/*'"), writes: aliased},
		"a whole namespace": {want: breaks + "No alias helps", has: from("'corp/ns/a/*'"), writes: aliased},
		"any account":       {has: from("'corp/ns/a/sa/*'"), writes: aliased},
		"both domains":      {has: from("'corp/ns/a/*', 'new/ns/a/*'"), writes: aliased},
		"another namespace": {want: breaks + "notPrincipals[0]", has: from("'corp/ns/a/*', 'new/ns/b/*'"), writes: aliased},
		"a partner's":       {has: from("'partner/*'"), writes: aliased},
		"a server's name": {want: breaks + "DestinationRule shop/it", writes: aliased, has: sketch.All(corp,
			sketch.Resource("DestinationRule.networking.istio.io", "shop/it", "spec: {trafficPolicy: {tls: {subjectAltNames: ['spiffe://corp/ns/a/sa/b']}}}"))},
	})
}

func TestResourcesStayWithinReach(t *testing.T) {
	policy := func(path string) sketch.Change {
		return sketch.Resource("AuthorizationPolicy.security.istio.io", path, "spec: {action: DENY}")
	}
	plain := sketch.All(sketch.Without("PeerAuthentication *"), meshConfig("rootNamespace: istio-system"))
	rooted, moved := sketch.All(plain, policy("istio-system/deny")), meshConfig("rootNamespace: shop")
	narrowed := meshConfig("discoverySelectors: [{matchLabels: {mesh: a}}]")
	judge(t, "istio", map[string]upgrade{
		"another root":     {want: breaks + "AuthorizationPolicy istio-system/deny & would be shop", has: rooted, writes: moved},
		"copied there":     {has: sketch.All(rooted, policy("shop/deny")), writes: moved},
		"the default root": {has: rooted, writes: meshConfig("")},
		"narrower":         {want: breaks + "would no longer see namespace shop & no namespace default", has: plain, writes: narrowed},
		"chosen":           {want: breaks + "namespace istio-system & no namespace shop", has: sketch.All(rooted, sketch.Label("Namespace shop", "mesh", "a")), writes: narrowed},
		"wider":            {has: narrowed, writes: meshConfig("")},
		"beside it":        {has: rooted, writes: configMap("istio-b", "mesh: '{rootNamespace: shop}'")},
	})
}

func TestWhatHoldsMustGoOnHolding(t *testing.T) {
	policy := sketch.Resource("AuthorizationPolicy.security.istio.io", "shop/it", "spec: {rules: [{from: [{source: {principals: [corp/ns/a/sa/b]}}]}]}")
	corp := sketch.All(policy, meshConfig("trustDomain: corp"))
	service := func(kind string) sketch.Change {
		return sketch.Resource(model.TypeService, "shop/edge", "spec: {type: "+kind+"}, status: {loadBalancer: {ingress: [{ip: 203.0.113.7}]}}")
	}
	network := func(name string) sketch.Change {
		return configMap("istio-sidecar-injector", "values: '{global: {network: "+name+"}}'")
	}
	judge(t, "istio", map[string]upgrade{
		"nothing":        {},
		"trust domain":   {want: breaks + "AuthorizationPolicy shop/it & trustDomainAliases & warning breaking-change", has: corp, writes: meshConfig("trustDomain: new")},
		"with an alias":  {has: corp, writes: meshConfig("trustDomain: new, trustDomainAliases: [corp]")},
		"broken already": {want: "warning breaking-change & no blocker & in trustDomainAliases until", has: sketch.All(policy, meshConfig("trustDomain: old")), writes: meshConfig("trustDomain: new")},
		"revision": {want: breaks + "kubectl label -n shop & istio.io/rev-",
			has: sketch.All(policy, sketch.Label("AuthorizationPolicy shop/it", "istio.io/rev", "default"))},
		"a host goes": {want: breaks + "the host edge", deletes: "Service shop/edge",
			has: sketch.All(service("ClusterIP"), sketch.Resource("DestinationRule.networking.istio.io", "shop/it", "spec: {host: edge}"))},
		"address given up": {want: breaks + "203.0.113.7", has: service("LoadBalancer"), writes: service("ClusterIP")},
		"address deleted":  {want: breaks + "203.0.113.7", has: service("LoadBalancer"), deletes: "Service shop/edge"},
		"address kept":     {has: service("LoadBalancer"), writes: service("LoadBalancer"), deletes: "Service shop/edge"},
		"first network":    {has: network(`""`), writes: network("a")},
		"another network":  {want: breaks + `is "a", and would be "b"`, has: network("a"), writes: network("b")},
		"network unset":    {want: breaks + "would be unset", has: network("a"), writes: network(`""`)},
		"unread": {want: "warning unverified & any Sidecar",
			has: sketch.All(sketch.AddCRD("Sidecar", "networking.istio.io"), sketch.Forbidden("Sidecar.networking.istio.io"))},
	})
}

func TestMeshConfigIsJudgedByIstiosTypes(t *testing.T) {
	judge(t, "istio", map[string]upgrade{
		"valid": {writes: meshConfig("outboundTrafficPolicy: {mode: REGISTRY_ONLY}, connect_timeout: 1s, rootNamespace: null, " +
			"defaultConfig: {proxyMetadata: {A: b}, concurrency: 2}")},
		"constant":      {want: invalid + "REGISTRYONLY & It takes REGISTRY_ONLY", writes: meshConfig("outboundTrafficPolicy: {mode: REGISTRYONLY}")},
		"key":           {want: invalid + "Did you mean outboundTrafficPolicy", writes: meshConfig("outboundTraficPolicy: {}")},
		"key in a list": {want: invalid + "extensionProviders[0].nam", writes: meshConfig("extensionProviders: [{nam: a}]")},
		"type":          {want: invalid + "wrong type & no hunter2", writes: meshConfig("connectTimeout: hunter2")},
		"there already": {want: "warning config-invalid & novelty", has: meshConfig("novelty: true"), writes: meshConfig("novelty: true")},
		"retired":       {want: "warning config-invalid & retired", writes: meshConfig("disablePolicyChecks: true")},
		"newer Istio":   {want: "warning config-invalid & newer than", from: "1.30.3", to: "1.31.0", writes: meshConfig("novelty: true")},
	})
}

func TestNotesOfTheVersionsThatAreCrossed(t *testing.T) {
	pool := sketch.Resource("InferencePool.inference.networking.x-k8s.io", "shop/it", "")
	judge(t, "istio", map[string]upgrade{
		"crossed": {want: invalid + "From Istio 1.28 on & InferencePool shop/it & Source: ", from: "1.27.9", to: "1.29.6", has: pool},
		"behind":  {from: "1.28.0", to: "1.29.6", has: pool},
		"ahead":   {from: "1.26.0", to: "1.27.9", has: pool},
	})
	log := func(key string) sketch.Change {
		return sketch.Resource("MeshAccessLog.kuma.io", "shop/it", "spec: {to: [{default: {backends: [{openTelemetry: {attributes: [{key: "+key+"}]}}]}}]}")
	}
	judge(t, "kuma", map[string]upgrade{
		"refused": {want: invalid + "MeshAccessLog shop/it", from: "2.13.0", to: "2.14.0", has: log("A-b")},
		"spared":  {from: "2.13.0", to: "2.14.0", has: log("a.b")},
	})
	masquerade := func(on bool) sketch.Change {
		return configMap("cilium-config", fmt.Sprintf("enable-ipv4-masquerade: '%t'", on))
	}
	node := func(kernel string) sketch.Change {
		return sketch.Resource(model.TypeNode, "old", "status: {nodeInfo: {kernelVersion: "+kernel+"}}")
	}
	judge(t, "cilium", map[string]upgrade{
		"a default moves": {want: breaks + "masquerading", from: "1.17.0", to: "1.18.0", has: masquerade(true), writes: masquerade(false)},
		"by choice":       {from: "1.17.0", to: "1.18.0", has: masquerade(true), writes: masquerade(false), given: []string{"enableIPv4Masquerade"}},
		"old kernel":      {want: "blocker missing-prerequisite & old has 5.4.0-1", from: "1.19.0", to: "1.20.0", has: node("5.4.0-1")},
		"patched kernel":  {from: "1.19.0", to: "1.20.0", has: node("4.18.0-553.el8.x86_64")},
	})
}

func TestNotesThatDependOnTheRestOfTheCluster(t *testing.T) {
	workload := func(kind model.Type, component, container string) sketch.Change {
		return sketch.Resource(kind, "consul/it", "metadata: {labels: {app: consul, component: "+component+"}}, "+
			"spec: {template: {spec: {containers: [{"+container+"}]}}}")
	}
	injector := func(flags string) sketch.Change {
		return workload("Deployment.apps", "connect-injector", "command: [/bin/sh, 'exec inject-connect "+flags+"']")
	}
	routed := func(class string) sketch.Change {
		return sketch.All(sketch.Resource("TCPRoute.gateway.networking.k8s.io", "shop/db", ""),
			sketch.Resource("Gateway.gateway.networking.k8s.io", "shop/edge", "spec: {gatewayClassName: "+class+"}"))
	}
	linked := workload("StatefulSet.apps", "server", "env: [{name: HCP_RESOURCE_ID, value: a}]")
	intention := func(path string) sketch.Change {
		return sketch.Resource("ServiceIntentions.consul.hashicorp.com", "shop/it", "spec: {sources: [{permissions: [{http: {pathPrefix: "+path+"}}]}]}")
	}
	judge(t, "consul", map[string]upgrade{
		"routes unread":  {want: invalid + "TCPRoute shop/db & enableTcpRoute", from: "1.22.7", to: "2.0.3", has: routed("consul"), writes: injector("")},
		"routes read":    {from: "1.22.7", to: "2.0.3", has: routed("consul"), writes: injector("-enabe-tcp-route=true")},
		"others' routes": {from: "1.22.7", to: "2.0.3", has: routed("istio"), writes: injector("")},
		"link lost":      {want: "warning breaking-change & HCP", from: "1.22.7", to: "2.0.3", has: linked, writes: workload("StatefulSet.apps", "server", "name: a")},
		"link kept":      {from: "1.22.7", to: "2.0.3", has: linked, writes: linked},
		"dot segments":   {want: invalid + "ServiceIntentions shop/it", from: "1.19.2", to: "1.20.2", has: intention("/a/../b")},
		"plain path":     {from: "1.19.2", to: "1.20.2", has: intention("/a/b")},
	})
	config := func(data string) sketch.Change { return configMap("cilium-config", data) }
	policy := sketch.Resource("CiliumNetworkPolicy.cilium.io", "shop/it", "spec: {endpointSelector: {}}")
	const local, nodePort = "policy-default-local-cluster: 'true', ", "enable-node-port: 'true', kube-proxy-replacement: 'false'"
	bundle := func(version string) sketch.Change {
		return sketch.All(config("enable-gateway-api: 'true'"), sketch.AddCRD("Gateway", "gateway.networking.k8s.io"),
			sketch.Annotate("CustomResourceDefinition gateways.gateway.networking.k8s.io", "gateway.networking.k8s.io/bundle-version", version))
	}
	judge(t, "cilium", map[string]upgrade{
		"cluster mesh": {want: breaks + "policyDefaultLocalCluster", from: "1.18.0", to: "1.19.0",
			has: sketch.All(policy, config("cluster-id: '2'")), writes: config(local + "cluster-id: '2'")},
		"one cluster":     {from: "1.18.0", to: "1.19.0", has: sketch.All(policy, config("cluster-id: '0'")), writes: config(local + "cluster-id: '0'")},
		"no policy":       {from: "1.18.0", to: "1.19.0", has: config("cluster-id: '2'"), writes: config(local + "cluster-id: '2'")},
		"node ports":      {want: breaks + "data.enable-node-port", from: "1.18.0", to: "1.19.0", has: config(nodePort), writes: config("kube-proxy-replacement: 'false'")},
		"replacing":       {from: "1.18.0", to: "1.19.0", has: config(nodePort), writes: config("kube-proxy-replacement: 'true'")},
		"old Gateway API": {want: invalid + "1.6.1", from: "1.19.0", to: "1.20.0", has: bundle("v1.6.0")},
		"new Gateway API": {from: "1.19.0", to: "1.20.0", has: bundle("v1.6.1")},
		"netkit":          {want: invalid + "bpf.tproxy", from: "1.19.0", to: "1.20.0", writes: config("enable-bpf-tproxy: 'true', datapath-mode: netkit")},
		"veth":            {from: "1.19.0", to: "1.20.0", writes: config("enable-bpf-tproxy: 'true', datapath-mode: veth")},
	})
}

func TestCiliumBesideIstio(t *testing.T) {
	found := func(data string, roles ...model.ComponentRole) model.Findings {
		return foresight.Neighbours(sketch.Snapshot(t, "istio", configMap("cilium-config", data)), mesh.Facts("istio"), roles)
	}
	const exclusive, sockets = "cni-exclusive: 'true'", "kube-proxy-replacement: 'true'"
	sketch.ExpectFindings(t, found(exclusive, model.RoleControlPlane), "")
	sketch.ExpectFindings(t, found(sockets, model.RoleControlPlane), "warning missing-prerequisite & socketLB.hostNamespaceOnly")
	sketch.ExpectFindings(t, found(sockets+", bpf-lb-sock-hostns-only: 'true'", model.RoleControlPlane), "")
	sketch.ExpectFindings(t, foresight.BroughtAbout(nil, found(exclusive, model.RoleCNI)), "blocker missing-prerequisite & cni.exclusive=false")
	sketch.ExpectFindings(t, foresight.BroughtAbout(found(exclusive, model.RoleCNI), found(exclusive, model.RoleCNI)), "warning missing-prerequisite")
}

func TestValidatorObjectsAsTheAPIServerWould(t *testing.T) {
	structural, err := schema.NewStructural(&apiextensions.JSONSchemaProps{
		Type: "object", Properties: map[string]apiextensions.JSONSchemaProps{"retries": {Type: "integer"}},
		XValidations: apiextensions.ValidationRules{{Rule: "self.retries < 10", Message: "too many"}},
	})
	if err != nil {
		t.Fatal(err)
	}
	for retries, want := range map[string]string{"3": "", "12": "too many", "often": "must be of type integer & no often"} {
		o := sketch.Manifest(t, "{kind: A, retries: "+retries+"}")
		sketch.Expect(t, strings.Join(slices.Concat(foresight.Validator(t.Context(), structural)(o), foresight.Validator(t.Context(), nil)(o)), ""), want)
	}
}
