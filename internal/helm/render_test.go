package helm

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/meshctl/meshctl/internal/testing/sketch"
	"github.com/meshctl/meshctl/model"
)

func offline(t *testing.T, template string) *Deployment {
	t.Helper()
	c := &Chart{Files: []File{
		{Name: "Chart.yaml", Data: []byte("{apiVersion: v2, name: sample, version: 1.0.0}")},
		{Name: "templates/all.yaml", Data: []byte(template)},
	}}
	s, err := NoCluster("1.34.0-gke.1")
	if err != nil || c.Open() != nil {
		t.Fatal(err, c.Open())
	}
	return new(Records).NewDeployment(nil, s, model.Rendering{Namespace: "home", Release: "sample"}, c)
}

func TestAPlansRenderingsTellWhatIsGenerated(t *testing.T) {
	for action, varies := range map[string]bool{
		`now | date "2006"`:                                            true,
		`tpl "{{ now | date \"2006\" }}" .`:                            true,
		`(genCA "ca" 1).Key`:                                           true,
		`(genSelfSignedCert "a" nil nil 1).Cert`:                       true,
		`(genSignedCert "a" nil (list "a.svc") 1 (genCA "ca" 1)).Cert`: true,
		`.Capabilities.KubeVersion | toString | contains "gke" | ternary "a" (now | date "2006")`: false,
	} {
		d := offline(t, "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {a: {{ "+action+" | quote }}}}")
		first, firstErr := d.render(t.Context(), renderOptions{}, false)
		twin, err := d.render(t.Context(), renderOptions{}, true)
		if firstErr != nil || err != nil {
			t.Fatal(action, firstErr, err)
		}
		if text := fmt.Sprint(first.objects[0]); sameValues(first.objects, twin.objects) == varies || strings.Contains(text, "RSA") {
			t.Errorf("%s renders %s", action, text)
		}
	}
}

func TestAnOverlayReachesHooks(t *testing.T) {
	const hook = `{apiVersion: v1, kind: Pod, metadata: {name: job, annotations: {helm.sh/hook: %s}}, spec: {containers: [{name: a, image: "a.example/b:1"}]}}
---
`
	const plain = "{apiVersion: v1, kind: ConfigMap, metadata: {name: plain}}"
	job := func(patch string) Overlay {
		return Overlay{Patches: []Patch{{Patch: patch, Target: &PatchTarget{Name: "job"}}}}
	}
	for want, overlay := range map[string]Overlay{
		"2 hooks, 1 running, unused [] & nodeName:n": job("- {op: add, path: /spec/nodeName, value: 'n'}"),
		"2 hooks, 2 running":                         job("- {op: add, path: /metadata/annotations/helm.sh~1hook, value: post-install}"),
		"0 hooks":                                    job("{apiVersion: v1, kind: Pod, metadata: {name: job}, $patch: delete}"),
		"hook job & removes its annotation":          job("- {op: remove, path: /metadata/annotations/helm.sh~1hook}"),
		"2 hooks & unused [1]":                       {Patches: []Patch{{Patch: "{apiVersion: v1, kind: Pod, metadata: {name: none}}"}}},
		"image:mirror.example/c:2":                   {Registry: "mirror.example", Images: []Image{{Name: "a.example/b", NewName: "own.example/c", NewTag: "2"}}},
	} {
		d := offline(t, fmt.Sprintf(hook+hook+plain, "pre-install", "pre-delete"))
		d.Overlay = overlay
		out, err := d.render(t.Context(), renderOptions{install: true}, false)
		got := fmt.Sprint(err)
		if err == nil {
			got = fmt.Sprintf("%d hooks, %d running, unused %v", len(out.hooks), len(out.running), out.unusedPatches)
			for _, o := range out.hooks {
				got += fmt.Sprint(" ", o.Object)
			}
		}
		sketch.Expect(t, got, want)
	}
}

func TestARemovedAPIIsReplacedInAnyLayout(t *testing.T) {
	s := &model.Snapshot{
		APIVersions: []string{"policy/v1/PodDisruptionBudget"},
		Resources:   map[model.Type]model.Resource{"PodDisruptionBudget.policy": {APIVersion: "policy/v1"}},
	}
	const gone = "---\n{apiVersion: policy/v1beta1, kind: PodSecurityPolicy, metadata: {name: a}}\n"
	for _, stored := range []string{
		"# Source: a/templates/b\napiVersion: policy/v1beta1\nkind: PodDisruptionBudget\nmetadata: {name: a}\n",
		"{kind: PodDisruptionBudget, apiVersion: 'policy/v1beta1', metadata: {name: a}}\n",
		"kind: PodDisruptionBudget\napiVersion:\n  policy/v1beta1\nmetadata: {name: a}\n",
	} {
		text := modernise(s, stored+gone)
		objects, err := parseObjects(text)
		if err != nil || len(objects) != 1 || objects[0].GetAPIVersion() != "policy/v1" || sourceChart(text) != sourceChart(stored) {
			t.Errorf("%q became %q: %v", stored, text, err)
		}
	}
}

func TestAPatchKeepsWhatOthersAddedAndTakesWhatTheChartDrops(t *testing.T) {
	for _, kind := range []string{"apiVersion: v1, kind: ConfigMap", "apiVersion: example.com/v1, kind: Widget"} {
		with := func(data string) *unstructured.Unstructured {
			objects, _ := parseObjects("{" + kind + ", metadata: {name: a}, data: {" + data + "}}")
			return objects[0]
		}
		_, after, err := patched(with("dropped: a, kept: a"), with("kept: a, new: a"), with("dropped: a, kept: edited, added: a"))
		if err != nil || !sameValues(after, with("kept: a, new: a, added: a")) {
			t.Errorf("%s: %v, %v", kind, after, err)
		}
	}
}

func TestNullDefaultsAreShownAsEitherHelmShowsThem(t *testing.T) {
	// These are what helm 3.19.0 and 4.2.0 print.
	for helm3, want := range map[bool]string{
		true:  `{"m":{"a":1,"x":null},"new":null,"top":null,"u":{"a":2,"w":null,"x":null}}`,
		false: `{"m":{"a":1},"new":null,"u":{"a":2,"w":null}}`,
	} {
		d := offline(t, "{apiVersion: v1, kind: ConfigMap, metadata: {name: {{ toJson .Values | quote }}}}")
		d.Chart.Files = append(d.Chart.Files, File{Name: "values.yaml", Data: []byte("{top: null, m: {x: null, a: 1}, u: {x: null, a: 1, z: 1}}")})
		d.Values = Values{"new": nil, "u": Values{"a": 2, "z": nil, "w": nil}}
		if out, err := d.render(t.Context(), renderOptions{helm3: helm3}, false); err != nil || out.objects[0].GetName() != want {
			t.Errorf("got %v, %v; want %s", out.objects, err, want)
		}
	}
}
