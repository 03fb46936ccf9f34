package gitops

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/meshctl/meshctl/internal/helm"
	"github.com/meshctl/meshctl/internal/testing/sketch"
	"github.com/meshctl/meshctl/model"
)

const sources = `
---
{apiVersion: source.toolkit.fluxcd.io/v1, kind: HelmRepository, metadata: {name: r, namespace: n1}, spec: {url: "https://charts.example"}}
---
{apiVersion: source.toolkit.fluxcd.io/v1, kind: OCIRepository, metadata: {name: o}, spec: {url: "oci://r.example/charts/istiod", ref: {semver: 1.x}}}
---
{apiVersion: source.toolkit.fluxcd.io/v1, kind: GitRepository, metadata: {name: g}, spec: {url: "https://git.example/a", ref: {tag: 1.30.3}}}
---
{apiVersion: source.toolkit.fluxcd.io/v1, kind: HelmChart, metadata: {name: c}, spec: {chart: base, version: "2", sourceRef: {kind: HelmRepository, name: r}}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: v}, data: {values.yaml: "a: {b: 1, c: 1}", n1: "7", quoted: "'7'", list: "a,b"}}
---
{apiVersion: v1, kind: Secret, metadata: {name: locked}, stringData: {values.yaml: "ENC[x]"}, sops: {}}
---
{apiVersion: v1, kind: Secret, metadata: {name: listed}, stringData: {values.yaml: "a: [{b: hunter2}]"}}
---
a plain text
`

// resolved words all that some objects come to.
func resolved(text string, roots ...string) string {
	in, err := Read([]string{"-"}, strings.NewReader(text+sources))
	if err != nil {
		return err.Error()
	}
	in.Roots = roots
	got := ""
	for _, r := range (Resolver{Input: in, Place: func(model.Ref) string { return "" }, Live: func(key model.Key) (*unstructured.Unstructured, error) {
		if key.Name != "locked" {
			return nil, nil
		}
		return &unstructured.Unstructured{Object: helm.Values{"kind": "ConfigMap", "data": helm.Values{"values.yaml": "live: 1"}}}, nil
	}}).Releases() {
		values, err := r.Values(&helm.Chart{Files: []helm.File{{Name: "ha.yaml", Data: []byte("ha: true")}}})
		encoded, _ := json.Marshal(values)
		got += fmt.Sprintf("%s %s@%s from %s%s %s %v lacks%q assumes%q %+v %v secrets%s\n", r.Path(), r.Chart, r.Version, r.Source, r.Unreachable,
			encoded, err, r.Unresolved, r.Assumed, r.Declaration, r.Overlay, r.Secrets)
	}
	return got
}

func TestWhatAHelmReleaseUses(t *testing.T) {
	const chart = "chart: {spec: {chart: istiod, sourceRef: {kind: HelmRepository, name: r}}}, "
	const from = chart + "valuesFrom: [{kind: ConfigMap, name: v"
	for spec, want := range map[string]string{
		chart: "n1/h istiod@* from https://charts.example {} <nil> lacks[] & Storage:n1 & CreatesCRDs:true AddsCRDs:false ReplacesCRDs:false",
		chart + "targetNamespace: t, upgrade: {crds: CreateReplace}":                                                       "t/t-h & Storage:n1 & ReplacesCRDs:true",
		chart + "releaseName: x, storageNamespace: s, dependsOn: [{name: d}]":                                              "n1/x & Storage:s & DependsOn:[n1/d]",
		chart + "targetNamespace: " + strings.Repeat("t", 60):                                                              "/" + strings.Repeat("t", 40) + "- & no -h ",
		chart + "kubeConfig: {secretRef: {name: far}}":                                                                     "Destination:far",
		"chartRef: {kind: OCIRepository, name: o}":                                                                         "istiod@1.x from oci://r.example/charts/",
		"chartRef: {kind: HelmChart, name: c}":                                                                             "base@2 from https://charts.example",
		"chartRef: {kind: OCIRepository, name: istiod}":                                                                    "istiod@ & neither the files nor the cluster",
		"chart: {spec: {chart: ./x/istiod, valuesFiles: [./x/istiod/ha.yaml], sourceRef: {kind: GitRepository, name: g}}}": `istiod@1.30.3 from its chart comes from a GitRepository {"ha":true}`,
		"chart: {spec: {chart: istiod, valuesFiles: [no.yaml], sourceRef: {kind: HelmRepository, name: r}}}":               "has no file no.yaml",
		"":                               "neither chart nor chartRef",
		from + "}], values: {a: {c: 2}}": `{"a":{"b":1,"c":2}}`,
		from + ", valuesKey: n1, targetPath: a.c}], values: {a: {c: 2}}": `{"a":{"c":7}}`,
		from + ", valuesKey: quoted, targetPath: a}]":                    `{"a":"7"}`,
		from + ", valuesKey: list, targetPath: a, literal: true}]":       `{"a":"a,b"}`,
		from + ", valuesKey: none}]":                                     `lacks["none of ConfigMap n1/v`,
		from + "2, optional: true}]":                                     "{} <nil> lacks[]",
		chart + "valuesFrom: [{kind: Secret, name: locked}]":             `{"live":1} & encrypted`,
		chart + "values: {a: '${name:=hunter2}'}":                        `substituted: name"`,
		chart + "values: {a: '$(POD_IP) ${1} $${escaped}'}":              "lacks[]",
		chart + "values: [a]":                                            "lacks[\" & no lacks[]",
		chart + "postRenderers: [{kustomize: {images: [{name: a, newTag: b}]}}], commonMetadata: {labels: {team: x}}": "{a  b } & team:x",
		chart + "postRenderers: [{kustomize: {patchesJson6902: [{}]}}]":                                               "Flux has dropped",
		chart + "valuesFrom: [{kind: Secret, name: listed}]":                                                          "secrets[hunter2]",
	} {
		t.Log(spec)
		sketch.Expect(t, resolved("{apiVersion: helm.toolkit.fluxcd.io/v2, kind: HelmRelease, metadata: {name: h, namespace: n1}, spec: {"+spec+"}}"), want)
	}
}

func TestWhatAnApplicationUses(t *testing.T) {
	checkout := t.TempDir()
	if err := os.WriteFile(filepath.Join(checkout, "v.yaml"), []byte("\ufeffa: 1\r\nb: 1\r\nc: 1\r\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	source := func(helm string) string {
		return "source: {repoURL: 'https://charts.example', chart: istiod, targetRevision: 1.30.*, helm: {" + helm + "}}"
	}
	for spec, want := range map[string]string{
		source(""): "d/app istiod@1.30.* from https://charts.example {} <nil> lacks[] & Destination: & Prunes:false",
		source("releaseName: x, skipCrds: true") + ", syncPolicy: {automated: {prune: true}}":                                "d/x & CreatesCRDs:false & Prunes:true",
		source("valueFiles: [$v/v.yaml, ha.yaml], values: 'b: 2', parameters: [{name: c, value: '3'}]"):                      `{"a":1,"b":2,"c":3,"ha":true}`,
		source("values: 'a: 1', valuesObject: {b: 2}"):                                                                       `{"b":2}`,
		source("parameters: [{name: a, value: 'x,y'}, {name: b, value: '{x,y}'}, {name: c, value: '1', forceString: true}]"): `{"a":"x,y","b":["x","y"],"c":"1"}`,
		source("fileParameters: [{name: a, path: $v/v.yaml}]"):                                                               `{"a":"a: 1`,
		source("valueFiles: [$v/no.yaml]"):                                                                                   "lacks[\"$v/no.yaml",
		source("valueFiles: [$v/no.yaml], ignoreMissingValueFiles: true"):                                                    "lacks[] & optional file",
		source("valueFiles: [$v/../v.yaml]"):                                                                                 "is no plain path",
		source("valueFiles: ['https://me:hunter2@a.example/v.yaml']"):                                                        "is no plain path & no hunter2",
		source("parameters: [{name: a, value: $ARGOCD_APP_NAME}]"):                                                           "substituted: ARGOCD_APP_NAME",
		"sources: [{repoURL: r.example/charts, chart: base, targetRevision: '1'}, {repoURL: x, ref: v}], " + source(""):      "base@1 from oci://r.example/charts & no istiod",
		"source: {repoURL: 'oci://r.example/charts/istiod', path: ., targetRevision: '1'}":                                   "istiod@1 from oci://r.example/charts/",
		"source: {repoURL: 'https://git.example/a', path: charts/istiod}":                                                    "istiod@ from its manifests come from",
	} {
		t.Log(spec)
		sketch.Expect(t, resolved("{apiVersion: argoproj.io/v1alpha1, kind: Application, metadata: {name: app, namespace: a}, "+
			"spec: {destination: {name: in-cluster, namespace: d}, "+spec+"}}", checkout), want)
	}
}

func TestInputAsPeopleGiveIt(t *testing.T) {
	release := func(metadata, version string) string {
		return "{apiVersion: helm.toolkit.fluxcd.io/v2beta1, kind: HelmRelease, metadata: {" + metadata + "}, spec: {chart: {spec: {chart: base, version: " + version + "}}}}"
	}
	one := release("name: h, namespace: n1", "'1'")
	for text, want := range map[string]string{
		"\ufeff---\r\n# A comment.\r\n---\r\n" + one:               "n1/h base@1 & lacks[]",
		"{apiVersion: v1, kind: List, items: [" + one + "]}":       "n1/h base@1",
		one + "\n---\n" + one:                                      "lacks[]",
		one + "\n---\n" + release("name: h, namespace: n1", "'2'"): "have it twice & no lacks[]",
		release("name: h", "'1'"):                                  "names no namespace",
		release("name: h, namespace: n1", "1.30"):                  "version must not be of type number",
		one + "\n---\na: [hunter2":                                 "document 2 & no hunter2",
		"{apiVersion: argoproj.io/v1alpha1, kind: ApplicationSet, metadata: {name: s}, spec: {template: {spec: {source: {chart: istiod}}}}}": "appset generate",
	} {
		t.Log(text)
		sketch.Expect(t, resolved(text), want)
	}
}

func TestWrittenObjectsReadBackAndHoldNoSecret(t *testing.T) {
	mesh := Mesh{Name: "istio", Repository: "oci://r.example/charts", Releases: []Written{
		{Namespace: "a", Name: "base", Chart: "base", Version: "1.30.3", Storage: "s"},
		{Namespace: "a", Name: "istiod", Chart: "istiod", Version: "1.30.3", Needs: []int{0}, Values: helm.Values{"plain": true}},
	}}
	for format, want := range map[Format]string{
		ForFlux:   `a/istiod istiod@1.30.3 from oci://r.example/charts {"plain":true} <nil> lacks[] & Storage:s & DependsOn:[a/base]`,
		ForArgoCD: `a/istiod istiod@1.30.3 from oci://r.example/charts {"plain":true} <nil> lacks[] & Wave:1`,
	} {
		text, _, err := format.Write(mesh)
		sketch.Expect(t, fmt.Sprint(resolved(text), err), want)
		text, notes, _ := format.Write(Mesh{Name: "istio", Releases: []Written{{Namespace: "a", Name: "istiod", Values: helm.Values{
			"db": helm.Values{"user": "me", "password": helm.FromCluster}, "env": []any{"plain", helm.Placeholder},
		}}}})
		sketch.Expect(t, text+fmt.Sprint(len(notes)), "db.password, env & user: me & no plain & no from the cluster) & no PLACEHOLDER")
	}
}
