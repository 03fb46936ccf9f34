package cleanup

import (
	"fmt"
	"slices"
	"testing"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/meshctl/meshctl/internal/mesh"
	"github.com/meshctl/meshctl/internal/testing/sketch"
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
		m := &Mesh{
			Profile: profiles[slices.IndexFunc(profiles, func(p *model.Profile) bool { return p.Name == c.mesh })],
		}
		if got := m.WantsSidecar(NewInventory(s),
			marked(model.Ref{APIVersion: "v1", Kind: "Pod", Namespace: "shop"}, c.pod)); got != c.want {
			t.Errorf("%+v: got %t", c, got)
		}
	}
}

func TestIstiosLabelOutranksItsAnnotationWhateverItSays(t *testing.T) {
	const inject = "sidecar.istio.io/inject"
	m := &Mesh{Profile: sketch.Profile(t, "istio")}
	for optIn, want := range map[string]bool{"istio-injection": true, "istio.io/rev": true, "team": false} {
		s := &model.Snapshot{}
		s.Index([]*model.Object{{Ref: model.NamespaceRef("shop"), Labels: labels.Set{optIn: "enabled"}}})
		pod := &model.Object{
			Ref: model.Ref{APIVersion: "v1", Kind: "Pod", Namespace: "shop"}, Pod: &model.Pod{},
			Labels: labels.Set{inject: "no"}, Annotations: labels.Set{inject: "false"},
		}
		if got := m.WantsSidecar(NewInventory(s), pod); got != want {
			t.Errorf("in a namespace with %s: got %t", optIn, got)
		}
	}
}

func TestWhyAWorkloadCannotBeRolled(t *testing.T) {
	const web = "Deployment shop/web"
	madeBy := func(kind model.Type) sketch.Change {
		return sketch.Edit("Pod shop/bare", func(o *model.Object) {
			o.Owners = []model.Owner{{Type: kind, Name: "maker", Controller: true}}
		})
	}
	withProxy := func(image string) sketch.Change {
		return sketch.Edit(web, func(o *model.Object) {
			o.Workload.Template.Pod.Containers = []model.Container{{Name: "linkerd-proxy", Image: image}}
		})
	}
	sketch.Table{
		"a bare pod":   sketch.Gives("bare: no controller & no web"),
		"a Job":        sketch.Gives("a running Job", madeBy(model.TypeJob)),
		"a Rollout":    sketch.Gives("kubectl argo rollouts restart maker", madeBy("Rollout.argoproj.io")),
		"another kind": sketch.Gives("cannot roll a Database", madeBy("Database.example.com")),
		"paused": sketch.Gives("web: it is paused", sketch.Edit(web, func(o *model.Object) {
			o.Workload.Frozen = "it is paused"
		})),
		"injected by hand":     sketch.Gives("web: the proxy is written", withProxy("proxy:1")),
		"it asks the injector": sketch.Gives("Pod shop/bare & no web", withProxy("auto")),
	}.Check(t, "linkerd", func(s *model.Snapshot) (text string) {
		inv, m := meshIn(t, s, "linkerd")
		for _, w := range Workloads(inv, m.Meshed) {
			if why, advice := w.WhyUnrollable(m, false); why != "" && w.HasSidecar(m) {
				text += fmt.Sprintf("%s: %s. %s\n", w.Ref, why, advice)
			}
		}
		return text
	})
}
