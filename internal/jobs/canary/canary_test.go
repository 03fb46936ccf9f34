package canary

import (
	"fmt"
	"maps"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/rules/apiobject"
	"github.com/meshctl/meshctl/internal/testing/sketch"
	"github.com/meshctl/meshctl/model"
)

func find(t *testing.T, s *model.Snapshot) (*cleanup.Inventory, *cleanup.Mesh) {
	inv := cleanup.NewInventory(s)
	return inv, cleanup.FindMesh(inv, sketch.Profile(t, "istio"))
}

func TestRevisionFor(t *testing.T) {
	for version, want := range map[string]string{"1.30.3": "1-30-3", "v1.31.0-RC.1+x": "1-31-0-rc-1-x"} {
		if got := RevisionFor(version); got != want {
			t.Errorf("%s gives %s", version, got)
		}
	}
}

func TestRelabel(t *testing.T) {
	_, m := find(t, sketch.Snapshot(t, "istio"))
	type set = map[string]string
	const rev = "istio.io/rev"
	enabled, forward := set{"istio-injection": "enabled"}, Job{From: "old", To: "new"}
	moved := func(back bool, original set) Job {
		return Job{From: "old", To: "new", Back: back, Labels: map[string]set{"shop": original}}
	}
	for name, c := range map[string]struct {
		job          Job
		only         []string
		labels, want set
	}{
		"it names the old one":     {forward, nil, set{rev: "old"}, set{rev: "new"}},
		"it names a tag":           {forward, nil, set{rev: "prod"}, set{rev: "prod"}},
		"it follows the default":   {forward, nil, enabled, enabled},
		"it goes ahead":            {forward, []string{"shop"}, enabled, set{rev: "new"}},
		"another goes ahead":       {forward, []string{"bank"}, set{rev: "old"}, set{rev: "old"}},
		"it is in no mesh":         {forward, []string{"shop"}, set{"a": "b"}, set{"a": "b"}},
		"the rest has caught up":   {moved(false, enabled), nil, set{rev: "new"}, enabled},
		"it had named the old one": {moved(false, set{rev: "old"}), nil, set{rev: "new"}, set{rev: "new"}},
		"back":                     {moved(true, set{rev: "prod"}), nil, set{rev: "new"}, set{rev: "prod"}},
	} {
		o := apiobject.NewNamespace("shop")
		o.SetLabels(c.labels)
		err := SetLabels(c.job.Relabel(m, &model.Object{Ref: apiobject.RefOf(o), Labels: c.labels}, c.only))(o)
		if err != nil || !maps.Equal(o.GetLabels(), c.want) {
			t.Errorf("%s: %v, %v", name, o.GetLabels(), err)
		}
	}
}

func TestWebhooksAndTags(t *testing.T) {
	retarget := Job{From: "old", To: "new"}.Retarget(sketch.Profile(t, "istio").Revisions, func(r string) string {
		return "istiod-" + r
	}, map[string]string{"to": "new"})
	const hooks = "{apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration, metadata: " +
		"{labels: {istio.io/rev: %s}}, " +
		"webhooks: [{objectSelector: null, clientConfig: {service: {name: istiod-old}}}, {clientConfig: {service: " +
		"{name: other}}}]}"
	for _, c := range []struct {
		alter          func(*unstructured.Unstructured) error
		manifest, want string
	}{
		{retarget, fmt.Sprintf(hooks, "old"), "istiod-new & other & no old"},
		{retarget, fmt.Sprintf(hooks, "third"), "no new"},
		{retarget, "{kind: Service, metadata: {labels: {istio.io/rev: old}}}", "to:new & no old"},
		{Deactivate, fmt.Sprintf(hooks, "old"), "never-match"},
		{Deactivate, "{kind: Service}", "no never-match"},
	} {
		o := sketch.Manifest(t, c.manifest)
		err := c.alter(o)
		sketch.Expect(t, fmt.Sprint(err, o), "<nil> & "+c.want)
	}
}

func TestWorkloadsThatMove(t *testing.T) {
	moving := func(job Job, only ...string) func(*model.Snapshot) string {
		return func(s *model.Snapshot) (answer string) {
			inv, m := find(t, s)
			for _, w := range cleanup.Workloads(inv, job.Stale(inv, m, only)) {
				why, _ := job.WhyUnrollable(inv, m, w)
				answer += fmt.Sprintf("%s edited %t (%s)\n", w.Ref, job.NamesSource(inv, m, w.Object), why)
			}
			return answer + fmt.Sprint(len(Tags(inv, m.Profile.Revisions, job.From)), " tags")
		}
	}
	template := func(edit func(*model.Workload)) sketch.Change {
		return sketch.Edit("Deployment early/api", func(o *model.Object) { edit(o.Workload) })
	}
	named := template(func(w *model.Workload) { w.Template.Labels = map[string]string{"istio.io/rev": "canary"} })
	sketch.Table{
		"by its namespace": sketch.Gives("early/api edited false () & no shop & 0 tags",
			sketch.Label("Namespace early", "istio.io/rev", "default")),
		"by its template": sketch.Gives("early/api edited true ()", named),
		"by its selector": sketch.Gives("its selector names", named, template(func(w *model.Workload) {
			w.SelectorKeys = []string{"istio.io/rev"}
		})),
		"pinned": sketch.Gives("holds its proxy", template(func(w *model.Workload) {
			w.Template.Annotations = map[string]string{"sidecar.istio.io/proxyImage": "p:1"}
		})),
		"frozen": sketch.Gives("(it is paused)", template(func(w *model.Workload) {
			w.Frozen = "it is paused"
		})),
		"opted out since": sketch.Gives("longer opts in", sketch.Label("Namespace early", "istio.io/rev", "")),
		"a tag": sketch.Gives("1 tags",
			sketch.Label("MutatingWebhookConfiguration istio-sidecar-injector-canary", "istio.io/tag", "prod")),
	}.Check(t, "istio", moving(Job{From: "canary", To: "default"}))
	sketch.Table{"with its gateway": sketch.Gives("shop/web & ingress/ingress")}.Check(t, "istio",
		moving(Job{From: "default", To: "canary"}))
	sketch.Table{"ahead of it": sketch.Gives("shop/web & no ingress")}.Check(t, "istio",
		moving(Job{From: "default", To: "canary"}, "shop", "ingress"))
}
