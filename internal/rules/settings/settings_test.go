package settings

import (
	"cmp"
	"maps"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"
)

func parse(t *testing.T, text string) *unstructured.Unstructured {
	t.Helper()
	o := &unstructured.Unstructured{}
	if err := yaml.Unmarshal([]byte(text), o); err != nil {
		t.Fatal(err)
	}
	return o
}

func TestFlatten(t *testing.T) {
	for _, test := range []struct {
		name, object string
		want         Fields
	}{
		{"a document is opened, with its comments",
			`{apiVersion: v1, kind: ConfigMap, data: {mesh: "# ours\na: {b: 1}", plain: text}}`,
			Fields{"data.mesh.a.b": "1", "data.mesh[# ours]": Listed, "data.plain": "text"}},
		{
			"stringData is data, without a line end", `{apiVersion: v1, kind: Secret, stringData: {a: "b\n"}}`,
			Fields{"data.a": "Yg=="},
		},
		{
			"quantities are canonical, and unknown fields go",
			`{apiVersion: v1, kind: ResourceQuota, spec: {hard: {cpu: "0.5"}, typo: 1}}`,
			Fields{"spec.hard.cpu": "500m"},
		},
		{"items go by name, and flags with their values",
			`{apiVersion: a/v1, kind: A, status: {x: 1}, spec: {c: [{name: m, args: [run, -a=1, --b, two, -c]}, {x: 1}]}}`,
			Fields{
				"spec.c[m].name": "m", "spec.c[m].args[run]": Listed, "spec.c[m].args[-a]": "1",
				"spec.c[m].args[--b]": "two", "spec.c[m].args[-c]": Listed, "spec.c[1].x": "1",
			}},
	} {
		if got := Flatten(parse(t, test.object)); !maps.Equal(got, test.want) {
			t.Errorf("%s: %v", test.name, got)
		}
	}
}

func TestManagersAreFoundThroughListsAndDocuments(t *testing.T) {
	live := NewLive(parse(t, `
apiVersion: example.com/v1
kind: Thing
metadata:
  managedFields:
  - {manager: helm, fieldsV1: {"f:spec": {"f:dropped": {}, "f:limits": {}, "f:items": {'k:{"name":"a"}': {".": {}, "f:name": {}}}}}}
  - {manager: kubectl-edit, fieldsV1: {"f:spec": {"f:args": {}, "f:items": {'k:{"name":"a"}': {"f:value": {}}}}}}
spec: {limits: {}, args: [-x], items: [{name: a, value: b}]}`))
	for path, want := range map[string]string{
		"spec.items[a].name": "", "spec.items[a].value": "kubectl-edit", "spec.args[-x]": "kubectl-edit",
		"spec.args[-removed]": "kubectl-edit",
		"spec.dropped":        "", "spec.limits.cpu": Somebody,
	} {
		if got := live.editorOf(path, true); got != want {
			t.Errorf("%s: edited by %q, want %q", path, got, want)
		}
	}
}

func TestLosses(t *testing.T) {
	const replicas, rule, variable = "spec.replicas", "rules[0].verbs[get]", "spec.containers[a].env[HTTP_PROXY].value"
	// Each form of the one field is its value, or "" if it is absent.
	// earlier is the installed chart's, and "-" for stored means no record.
	for _, test := range []struct {
		name, path, manager                   string
		stored, earlier, live, unasked, chart string
		adjust                                func(*Write)
		want                                  string
	}{
		{"the new chart changes it", replicas, "helm", "1", "1", "1", "2", "2", nil, ""},
		{"the request changes it", replicas, "helm", "3", "1", "3", "1", "2", nil, ""},
		{"a post-renderer set it", replicas, "helm", "3", "1", "3", "1", "1", nil, "lost"},
		{"a post-renderer added it", rule, "helm", "x", "", "x", "", "", nil, "lost"},
		{"with subcharts unknown, only a tunable counts", rule, "helm", "x", "", "x", "", "", inexact, ""},
		{"a variable of nobody's prefix counts too", variable, "helm", "x", "", "x", "", "", inexact, "lost"},
		{
			"a vital field outranks the chart", rule, "helm", "a", "a", "a", "b", "b", func(w *Write) {
				w.Vital = "rules*"
			}, "lost",
		},
		{"a person edited it", replicas, "kubectl-edit", "1", "1", "3", "1", "1", nil, "kubectl-edit"},
		{"a person removed it", replicas, "", "1", "1", "", "1", "1", nil, Somebody},
		{
			"a GitOps tool speaks for a person", replicas, "kustomize-controller", "1", "1", "3", "1", "1", nil,
			"kustomize-controller",
		},
		{"the edit survives", replicas, "kubectl-edit", "1", "1", "3", "1", "3", nil, ""},
		{
			"the request replaces the edit", replicas, "kubectl-edit", "1", "1", "3", "1", "2", nil,
			"kubectl-edit, as requested",
		},
		{
			"an autoscaler decides", replicas, "kubectl", "1", "1", "3", "1", "1", func(w *Write) {
				w.Autoscaled = true
			}, "",
		},
		{"a controller wrote it", replicas, "kube-controller-manager", "1", "1", "3", "1", "1", nil, ""},
		{"admission changed it as Helm wrote it", replicas, "helm", "1", "1", "3", "1", "1", nil, ""},
		{
			"it is generated", rule, "kubectl-edit", "a", "b", "c", "d", "d", func(w *Write) {
				w.Twin = Fields{rule: "e"}
			}, "",
		},
		{"it is a bundle", "webhooks[a].clientConfig.caBundle", "kubectl-edit", "a", "a", "b", "a", "a", nil, ""},
		{
			"a failed revision set it", replicas, "helm", "1", "1", "3", "1", "1", func(w *Write) {
				w.Stored = append(w.Stored, Fields{replicas: "3"})
			}, "",
		},
		{"adopted at the same version", rule, "kubectl", "-", "", "x", "", "", nil, "lost"},
		{"adopted, with a default left out", "ports[80].protocol", "kubectl", "-", "", "TCP", "", "", nil, ""},
		{"adopted at another version", rule, "kubectl", "-", "", "x", "", "", inexact, ""},
		{"adopted at another version, a tunable", replicas, "kubectl", "-", "", "3", "1", "1", inexact, "lost"},
		{
			"adopted at another version, a switch", "data.AMBIENT", "kubectl", "-", "", "true", "false", "false",
			inexact, "lost",
		},
		{
			"adopted with the installed chart at hand, an old default", replicas, "kubectl", "-", "3", "3", "1",
			"1", nil, "",
		},
		{"adopted with the installed chart at hand, a choice", rule, "kubectl", "-", "a", "b", "c", "c", nil, "lost"},
		{"adopted at another version, a variant", "c[a].image", "kubectl", "-", "", "r/p:1-slim", "r/p:2", "r/p:2",
			func(w *Write) {
				w.Exact = false
				w.Updated = strings.NewReplacer("1", "2")
			}, "lost"},
		{
			"adopted at another version, an image", "c[a].image", "kubectl", "-", "", "r/p:1", "r/p:2", "r/p:2",
			inexact, "",
		},
		{
			"adopted at another version, a mirror", "c[a].image", "kubectl", "-", "", "m/p:1", "r/p:2", "r/p:2",
			inexact, "lost",
		},
	} {
		form := func(value string) Fields {
			if value == "" {
				return Fields{}
			}
			return Fields{test.path: value}
		}
		w := Write{
			Live:  Live{Fields: form(test.live), managers: map[string][]string{"other": {"helm"}}, creator: "helm"},
			After: form(test.chart), Rendered: form(test.chart), Exact: true,
			Unasked: func() Fields { return form(test.unasked) }, Earlier: func() []Fields {
				return []Fields{form(test.earlier)}
			},
		}
		if test.manager != "" {
			w.Live.managers[test.path] = []string{test.manager}
		}
		w.Stored = []Fields{form(test.stored)}
		if test.stored == "-" {
			w.Stored, w.Live.creator = nil, test.manager
			if test.earlier == "" {
				w.Earlier = func() []Fields { return nil }
			}
		}
		if test.adjust != nil {
			test.adjust(&w)
		}
		got := ""
		for _, loss := range w.Losses() {
			got = cmp.Or(loss.Editor, "lost")
			if loss.Requested {
				got += ", as requested"
			}
		}
		if got != test.want {
			t.Errorf("%s: %q, want %q", test.name, got, test.want)
		}
	}
}

func inexact(w *Write) { w.Exact = false }

func TestUnmet(t *testing.T) {
	for _, test := range []struct {
		path, manager string
		unmet         bool
	}{
		{"data.a", "helm", true}, {"spec.a", "helm", false}, {"spec.a", "argocd-controller", true},
		{"spec.a", "pilot-discovery", false},
	} {
		w := Write{
			Live: Live{
				Fields:   Fields{test.path: "theirs", "spec.extra": "x"},
				managers: map[string][]string{test.path: {test.manager}},
			}, Rendered: Fields{test.path: "ours"},
		}
		if got := w.Unmet(); len(got) > 1 || (len(got) == 1) != test.unmet {
			t.Errorf("%+v: %+v", test, got)
		}
	}
}

func TestWhatAWriteShows(t *testing.T) {
	const policy, limit = "webhooks[a].failurePolicy", "spec.template.spec.containers[a].resources.limits.memory"
	live, after := Fields{policy: "Fail", limit: "1Gi", "spec.replicas": "1"}, Fields{limit: "2Gi", "spec.replicas": "2"}
	w := Write{Live: Live{Fields: live}, Stored: []Fields{live}, After: after, Rendered: after, Unasked: func() Fields {
		return Fields{limit: "2Gi", "spec.replicas": "1"}
	}}
	requested := map[string]bool{}
	for _, c := range w.Shown() {
		requested[c.Path] = c.Requested
	}
	if !maps.Equal(requested, map[string]bool{limit: false, "spec.replicas": true}) {
		t.Errorf("shown, and whether requested: %v", requested)
	}
	if !w.ReplacesPods() {
		t.Error("a new template replaces pods")
	}
	if w.After["spec.updateStrategy.type"] = "OnDelete"; w.ReplacesPods() {
		t.Error("no template does under OnDelete")
	}
}
