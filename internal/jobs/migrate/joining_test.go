package migrate

import (
	"slices"
	"testing"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/mesh"
	"github.com/meshctl/meshctl/internal/testing/sketch"
	"github.com/meshctl/meshctl/model"
)

// lost judges the move of shop out of the scene's Istio, by the facts of any two meshes.
func lost(t *testing.T, from, to string, ambient bool) func(*model.Snapshot) model.Findings {
	return func(s *model.Snapshot) model.Findings {
		inv := cleanup.NewInventory(s)
		istio := cleanup.FindMesh(inv, sketch.Profile(t, "istio"))
		m := Move{Inv: inv, From: Side{Mesh: istio, Facts: *mesh.Facts(from)}, To: Side{Mesh: istio, Facts: *mesh.Facts(to), Ambient: ambient}}
		return slices.Concat(m.Unwelcome([]string{"shop"}), m.lapsing([]string{"shop"}))
	}
}

const blocks = "blocker untranslated-policy & "

func TestWhatAmbientModeWouldCutOff(t *testing.T) {
	admits := func(name, direction, rule string) sketch.Change {
		return sketch.Resource(typeNetworkPolicy, name, "spec: {podSelector: {}, policyTypes: [Ingress, Egress], "+direction+": [{"+rule+"}]}")
	}
	only := admits("shop/a", "ingress", "ports: [{port: 8080}]")
	sketch.Table{
		"no policy":         sketch.Gives(""),
		"one port":          sketch.Gives(blocks+"NetworkPolicy shop/a & 15008 & Deployment shop/web", only),
		"another opens it":  sketch.Gives("", only, admits("shop/b", "ingress", "ports: [{port: 15000, endPort: 15100}]")),
		"another namespace": sketch.Gives("", admits("early/a", "ingress", "ports: [{port: 8080}]")),
		"open to all pods":  sketch.Gives("", only, admits("shop/b", "ingress", "from: [{namespaceSelector: {}}]")),
		"open to some":      sketch.Gives(blocks+"shop/a", only, admits("shop/b", "ingress", "from: [{podSelector: {matchLabels: {a: b}}}]")),
		"istiod alone":      sketch.Gives("", admits("shop/a", "egress", "ports: [{port: 15012}]")),
		"DNS alone":         sketch.Gives("", admits("shop/a", "egress", "ports: [{port: 53}]")),
		"outside addresses": sketch.Gives("", admits("shop/a", "egress", "to: [{ipBlock: {cidr: 203.0.113.0/24}}], ports: [{port: 443}]")),
		"REGISTRY_ONLY": sketch.Gives(blocks+"ztunnel ignores", sketch.Label("ConfigMap istio-system/istio", "istio.io/rev", "default"),
			sketch.Field("ConfigMap istio-system/istio", "data", `{"mesh": "outboundTrafficPolicy: {mode: REGISTRY_ONLY}"}`)),
	}.CheckFindings(t, "istio", lost(t, "istio", "istio", true))
}

func TestAnnotationsThatLapse(t *testing.T) {
	has := func(keys ...string) sketch.Change {
		return template(func(o *model.Object) {
			o.Annotations = map[string]string{}
			for _, key := range keys {
				o.Annotations[key] = "1"
			}
		})
	}
	const skip, exclude = "config.linkerd.io/skip-outbound-ports", "traffic.sidecar.istio.io/excludeOutboundPorts"
	sketch.Table{
		"with an equivalent": sketch.Gives(blocks+"Its equivalent is "+exclude, has(skip)),
		"given already":      sketch.Gives("", has(skip, exclude)),
		"without one":        sketch.Gives(blocks+"Namespace shop & No annotation there", sketch.Annotate("Namespace shop", "retry.linkerd.io/http", "5xx")),
		"not of traffic":     sketch.Gives("warning untranslated-policy & proxyCPU", has("config.linkerd.io/proxy-cpu-request")),
	}.CheckFindings(t, "istio", lost(t, "linkerd", "istio", false))
	sketch.Table{"unseen": sketch.Gives("info untranslated-policy & Intentions")}.CheckFindings(t, "istio", lost(t, "consul", "istio", false))
}

func TestWhatKumaAndConsulAsk(t *testing.T) {
	encrypted := sketch.Resource("Mesh.kuma.io", "default", "spec: {mtls: {enabledBackend: ca}}")
	sketch.Table{
		"without mTLS":       sketch.Gives(blocks+"plaintext for good", sketch.Resource("Mesh.kuma.io", "default", "spec: {}")),
		"without permission": sketch.Gives(blocks+"would deny", encrypted),
		"with both":          sketch.Gives("", encrypted, sketch.Resource("MeshTrafficPermission.kuma.io", "shop/all", "")),
	}.CheckFindings(t, "istio", lost(t, "istio", "kuma", false))

	service := func(name string) sketch.Change {
		return sketch.All(sketch.Label("Pod shop/web-*", "tier", "front"), sketch.Resource(model.TypeService, "shop/"+name, "spec: {selector: {tier: front}}"))
	}
	const lacks = "blocker missing-prerequisite & "
	sketch.Table{
		"no Service": sketch.Gives(lacks + "has 0"),
		"one":        sketch.Gives("", service("a")),
		"two":        sketch.Gives(lacks+"has 2", service("a"), service("b")),
		"one chosen": sketch.Gives("", service("a"), service("b"), sketch.Annotate("Pod shop/web-*", "consul.hashicorp.com/kubernetes-service", "b")),
		"with ACLs": sketch.Gives(lacks+"ServiceAccount named a", service("a"), sketch.Resource(model.TypeDeployment, "default/injector",
			"metadata: {labels: {app: consul, component: connect-injector}}, spec: {template: {spec: {containers: [{command: ['x -acl-auth-method=k']}]}}}")),
	}.CheckFindings(t, "istio", lost(t, "istio", "consul", false))
}

func TestRoutesOfAGatewayThatStays(t *testing.T) {
	bound := func(gateways string) sketch.Change {
		return sketch.All(sketch.Without("PeerAuthentication *|VirtualService *"), sketch.Label("Pod shop/web-*", "tier", "front"),
			sketch.Resource(typeVirtualService, "shop/route", "spec: {gateways: ["+gateways+"]}"),
			sketch.Resource(typeGateway, "early/moves", "spec: {selector: {tier: front}}"), sketch.Resource(typeGateway, "early/stays", "spec: {selector: {a: b}}"))
	}
	sketch.Table{
		"stays":        sketch.Gives("", bound("early/stays")),
		"and the mesh": sketch.Gives(blocks+"shop/route", bound("early/stays, mesh")),
		"moves":        sketch.Gives(blocks+"shop/route", bound("early/moves")),
	}.CheckFindings(t, "istio", func(s *model.Snapshot) model.Findings { return toLinkerd(t, s).Untranslated([]string{"shop"}) })
}
