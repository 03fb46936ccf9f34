package cleanup

import (
	"fmt"
	"strings"
	"testing"

	"github.com/meshctl/meshctl/internal/testing/sketch"
	"github.com/meshctl/meshctl/model"
)

var purge = Choices{Foreign: Delete, CRDs: Delete, Workloads: Unmesh}

func describeRemoval(r *Removal) string {
	text := sketch.Lines("goes", r.Going()) + sketch.Lines("trimmed", r.Trimmed) + sketch.Lines("dangling",
		r.Dangling) +
		sketch.Lines("shared", r.Shared) + sketch.Lines("affected", r.Affected())
	for _, kept := range r.Kept {
		text += fmt.Sprintf("kept %s: %s\n", kept.Object, kept.Reason)
	}
	for _, data := range r.Data {
		text += sketch.Lines("data", data.Instances) + sketch.Lines("with data", data.Dependents)
	}
	for _, f := range r.Foreign {
		text += sketch.Lines("foreign", f.Objects) + sketch.Lines("caller", f.Pointers)
	}
	for _, w := range r.Meshed() {
		text += "meshed " + w.Ref.String() + "\n"
	}
	return text
}

func removing(t *testing.T, mesh, revision string, choices Choices) func(*model.Snapshot) string {
	return func(s *model.Snapshot) string {
		inv, m := meshIn(t, s, mesh)
		return describeRemoval(Remove(inv, MeshScope(m, "", revision), choices))
	}
}

func keep(pattern model.Pattern) sketch.Change {
	return sketch.Annotate(pattern, model.ResourcePolicyAnnotation, "keep")
}

func TestWhatAPurgeTakes(t *testing.T) {
	const profile = "ServiceProfile shop/*"
	note := sketch.Add("v1", "ConfigMap", "shop/note", "")
	widgets := sketch.All(sketch.AddCRD("Widget", "example.com"), sketch.Shipped("* widgets.example.com", "adapter"))
	sketch.Table{
		"as installed": sketch.Gives("goes Namespace linkerd-viz & foreign Secret linkerd/mine & data " +
			"ServiceProfile shop/web & " +
			"caller APIService v1beta1.custom & meshed Pod shop/bare & no goes Namespace shop & no affected Pod & " +
			"no kept"),
		"Helm's keep policy": sketch.Gives("kept ConfigMap linkerd/linkerd-config: marked & kept Namespace linkerd: "+
			"it holds",
			keep("ConfigMap linkerd/linkerd-config")),
		"on a namespace": sketch.Gives("kept Namespace linkerd: marked & no goes Secret linkerd/mine",
			keep("Namespace linkerd")),
		"on a foreign object": sketch.Gives("kept Namespace linkerd: it holds Secret mine & goes Deployment "+
			"linkerd/adapter",
			keep("Secret linkerd/mine")),
		"a shared CRD": sketch.Gives("shared CustomResourceDefinition httproutes & no goes CustomResourceDefinition "+
			"httproutes",
			sketch.AddCRD("HTTPRoute", "gateway.networking.k8s.io"), sketch.Shipped("* httproutes.*", "linkerd-crds")),
		"a dependent of data": sketch.Gives("with data ConfigMap shop/note", note, sketch.Owned("ConfigMap shop/note",
			profile)),
		"a kept dependent saves its owner": sketch.Gives("kept CustomResourceDefinition serviceprofiles & no goes "+
			"ConfigMap shop/note",
			note, sketch.Owned("ConfigMap shop/note", profile), keep("ConfigMap shop/note")),
		"a dependent with another owner": sketch.Gives("goes ServiceProfile shop/web & no goes ConfigMap shop/note",
			note, sketch.Owned("ConfigMap shop/note", profile), sketch.Owned("ConfigMap shop/note",
				"Deployment shop/web")),
		"an owned namespace": sketch.Gives("no goes Namespace shop & it owns Namespace shop",
			sketch.Owned("Namespace shop", "ClusterRole linkerd-linkerd-identity")),
		"a dependent of a mesh's own resource": sketch.Gives("foreign ConfigMap shop/note", note,
			sketch.Owned("ConfigMap shop/note", "Server *")),
		"a dependent of the namespace": sketch.Gives("foreign ClusterRole mine", sketch.Add(rbac, "ClusterRole",
			"mine", ""),
			sketch.Owned("ClusterRole mine", "Namespace linkerd")),
		"a webhook that it registered": sketch.Gives("goes ValidatingWebhookConfiguration own & no caller "+
			"ValidatingWebhookConfiguration own",
			sketch.AddWebhook("own", "pods", "linkerd/linkerd-sp-validator")),
		"a foreign webhook": sketch.Gives("caller ValidatingWebhookConfiguration theirs & goes "+
			"ValidatingWebhookConfiguration theirs",
			sketch.AddWebhook("theirs", "pods", "linkerd/adapter-prometheus-adapter")),
		"one with other entries": sketch.Gives("trimmed ValidatingWebhookConfiguration mixed",
			sketch.AddWebhook("mixed", "pods", "linkerd/adapter-prometheus-adapter", "shop/other")),
		"a conversion webhook": sketch.Gives("dangling CustomResourceDefinition gadgets", sketch.AddCRD("Gadget",
			"example.com"),
			sketch.Converted("* gadgets.*", "linkerd", "adapter-prometheus-adapter")),
		"instances of a foreign CRD": sketch.Gives("data Widget shop/outside & no data Widget linkerd/inside", widgets,
			sketch.Add("example.com/v1", "Widget", "shop/outside", ""), sketch.Add("example.com/v1", "Widget",
				"linkerd/inside", "")),
		"a release that also lives elsewhere": sketch.Gives(
			"goes Deployment linkerd/adapter & no goes ClusterRole adapter & no goes Deployment shop",
			sketch.Shipped("Deployment shop/web", "adapter")),
	}.Check(t, "linkerd", removing(t, "linkerd", "", purge))
}

func TestWhatTheChoicesKeep(t *testing.T) {
	for want, choices := range map[string]Choices{
		"kept Namespace linkerd: --foreign keep & goes Namespace linkerd-viz & no goes Secret linkerd/mine": {
			Foreign: Keep,
		},
		"kept CustomResourceDefinition serviceprofiles.linkerd.io: --crds keep & no goes ServiceProfile": {
			CRDs: Keep,
		},
		"kept Namespace linkerd-viz: --keep-namespace & no foreign": {
			KeepNamespace: true,
		},
		"goes Secret linkerd/mine & no foreign Secret linkerd/mine": {
			Ignore: model.Matches{{Name: "mine"}},
		},
	} {
		sketch.Expect(t, removing(t, "linkerd", "", choices)(sketch.Snapshot(t, "linkerd")), want)
	}
	sketch.Table{
		"a mounted root": sketch.Gives("kept ConfigMap shop/istio-ca-root-cert: meshed pods & goes ConfigMap "+
			"default/istio-ca-root-cert",
			sketch.Add("v1", "ConfigMap", "shop/istio-ca-root-cert", "")),
		"a class of the user's": sketch.Gives("kept GatewayClass mine: it refers to Istio",
			sketch.Add("gateway.networking.k8s.io/v1", "GatewayClass", "mine", ""),
			sketch.Field("GatewayClass mine", "spec.controllerName", "istio.io/gateway-controller")),
	}.Check(t, "istio", removing(t, "istio", "", Choices{Workloads: Keep}))
}

func TestOneRevisionGoesAlone(t *testing.T) {
	sketch.Table{
		"the canary": sketch.Gives("goes Deployment istio-system/istiod-canary & meshed Deployment early/api & no " +
			"meshed Deployment shop & " +
			"no goes CustomResourceDefinition & no goes Secret istio-system/istio-ca-secret & kept Namespace " +
			"istio-system"),
		"its own lock": sketch.Gives("goes ConfigMap istio-system/istio-gateway-deployment-canary",
			sketch.Add("v1", "ConfigMap", "istio-system/istio-gateway-deployment-canary", "")),
		"the validator that stays": sketch.Gives("dangling ValidatingWebhookConfiguration istiod-default-validator",
			sketch.Edit("* istiod-default-validator", func(o *model.Object) {
				o.Webhooks[0].Backend.Name = "istiod-canary"
			})),
	}.Check(t, "istio", removing(t, "istio", "canary", Choices{}))
}

func TestArrivalsInANamespace(t *testing.T) {
	sketch.Table{
		"none":      sketch.Gives(""),
		"an object": sketch.Gives("ConfigMap linkerd/new", sketch.Add("v1", "ConfigMap", "linkerd/new", "")),
		"expected":  sketch.Gives("", sketch.Add("v1", "ConfigMap", "linkerd/leader", "")),
		"a dependent": sketch.Gives("", sketch.Add("v1", "ConfigMap", "linkerd/new", ""),
			sketch.Owned("* linkerd/new", "Secret linkerd/mine")),
		"a new caller": sketch.Gives("ValidatingWebhookConfiguration new", sketch.AddWebhook("new", "pods",
			"linkerd/any")),
	}.Check(t, "linkerd", func(s *model.Snapshot) string {
		known := map[string]bool{}
		for _, o := range s.Objects() {
			known[o.UID] = !strings.HasPrefix(o.UID, "new ")
		}
		return sketch.Lines("", Arrivals(NewInventory(s), "linkerd", known, model.Matches{{Name: "leader"}}))
	})
}
