package cleanup

import (
	"testing"

	"github.com/meshctl/meshctl/internal/testing/sketch"
	"github.com/meshctl/meshctl/model"
)

func TestWhichProxyAPodShouldHave(t *testing.T) {
	const pod, shop = "Pod shop/web-*", "Namespace shop"
	policy := func(text string) sketch.Change {
		return sketch.Field("ConfigMap istio-system/istio-sidecar-injector", "data.config", text)
	}
	plain := sketch.Edit(pod, func(o *model.Object) { o.Pod.Containers = nil })
	sketch.Table{
		"its namespace opts in": sketch.Gives("sidecar from istiod;"),
		"or names a revision": sketch.Gives("sidecar from istiod-canary;", sketch.Label(shop, "istio-injection", ""),
			sketch.Label(shop, "istio.io/rev", "canary")),
		"it does not":           sketch.Gives("", sketch.Label(shop, "istio-injection", "")),
		"the pod opts out":      sketch.Gives("", sketch.Label(pod, "sidecar.istio.io/inject", "false")),
		"on the host's network": sketch.Gives("", sketch.Edit(pod, func(o *model.Object) { o.Pod.HostNetwork = true })),
		"the policy is off":     sketch.Gives("", policy("policy: disabled")),
		"and the pod asks": sketch.Gives("sidecar", policy("policy: disabled"),
			sketch.Label(pod, "sidecar.istio.io/inject", "true")),
		"or is always selected": sketch.Gives("sidecar",
			policy("{policy: disabled, alwaysInjectSelector: [{matchLabels: {app: web}}]}")),
		"it is never selected": sketch.Gives("", policy("neverInjectSelector: [{matchLabels: {app: web}}]")),
		"ambient": sketch.Gives("ambient & no sidecar", plain, sketch.Label(shop, "istio-injection", ""),
			sketch.Label(shop, "istio.io/dataplane-mode", "ambient")),
		"a pin": sketch.Gives("pinned to old", sketch.Annotate(shop, "sidecar.istio.io/proxyImage",
			"old")),
	}.Check(t, "istio", func(s *model.Snapshot) (text string) {
		inv, m := meshIn(t, s, "istio")
		web := inv.PodsOf(model.Key{Type: model.TypeDeployment, Namespace: "shop", Name: "web"})[0]
		if injector, called := m.InjectorOf(inv, web); called && m.WantsSidecar(inv, web) {
			text = "sidecar from " + m.PlaneBehind(inv, injector).Name + ";"
		} else if m.WantsAmbient(inv, web) {
			text = "ambient"
		}
		if pin := m.Pin(inv, web); pin != "" {
			text += "pinned to " + pin
		}
		return text
	})
}
