package cleanup

import (
	"slices"
	"testing"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/meshctl/meshctl/internal/mesh"
	"github.com/meshctl/meshctl/model"
)

// The expected answers are the vendors' own precedence rules.
func TestInjectionRules(t *testing.T) {
	profiles, err := mesh.Profiles(nil)
	if err != nil {
		t.Fatal(err)
	}
	const linkerd, istio, kuma = "linkerd.io/inject=", "sidecar.istio.io/inject=", "kuma.io/sidecar-injection="
	for _, c := range []struct {
		mesh, namespace, pod string
		want                 bool
	}{
		{"linkerd", linkerd + "enabled", "", true},
		{"linkerd", linkerd + "enabled", linkerd + "disabled", false},
		{"linkerd", linkerd + "disabled", linkerd + "ingress", true},
		{"linkerd", linkerd + "yes", linkerd + "enabled", false},
		{"linkerd", "config.linkerd.io/admission-webhooks=disabled", linkerd + "enabled", false},
		{"istio", "istio-injection=enabled", "", true},
		{"istio", "istio-injection=disabled", istio + "true", false},
		{"istio", "istio.io/rev=canary", istio + "false", false},
		{"istio", "", "istio.io/rev=canary", true},
		{"istio", "", "", false},
		{"kuma", "", kuma + "enabled", false},
		{"kuma", kuma + "disabled", kuma + "enabled", true},
		{"kuma", kuma + "true", kuma + "no", false},
	} {
		marked := func(ref model.Ref, marks string) *model.Object {
			set, _ := labels.ConvertSelectorToLabelsMap(marks)
			return &model.Object{Ref: ref, Labels: set, Annotations: set, Pod: &model.Pod{}}
		}
		s := &model.Snapshot{}
		s.Index([]*model.Object{marked(model.NamespaceRef("shop"), c.namespace)})
		m := &Mesh{Profile: profiles[slices.IndexFunc(profiles, func(p *model.Profile) bool { return p.Name == c.mesh })]}
		if got := m.WantsSidecar(NewInventory(s), marked(model.Ref{APIVersion: "v1", Kind: "Pod", Namespace: "shop"}, c.pod)); got != c.want {
			t.Errorf("%+v: got %t", c, got)
		}
	}
}
