package installation

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"sigs.k8s.io/yaml"

	"github.com/meshctl/meshctl/internal/helm"
	"github.com/meshctl/meshctl/internal/testing/sketch"
)

const (
	sample = "../../testdata/formats/installation-v1.yaml"
	header = "apiVersion: meshctl/v1\nkind: Installation\nmesh: istio\nversion: 1.30\n"
)

func TestWhatAFileMeans(t *testing.T) {
	folder := t.TempDir()
	if err := os.WriteFile(filepath.Join(folder, "more.yaml"), []byte("\ufeffa: {b: 1, c: 1}\r\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	for text, want := range map[string]string{
		"":                      `"version":"1.30"`,
		"components:\n  cni:\n": `"key":"cni"`,
		"components: {istiod: {valuesFiles: [more.yaml], values: {a: {c: 2}}}}":    `{"a":{"b":1,"c":2}}`,
		"components: {istiod: {values: {tag: 1.30, rate: 0.50, flag: yes}}}":       `{"flag":true,"rate":0.5,"tag":"1.30"}`,
		"components: {istiod: {values: &v {a: 1}}, cni: {values: {<<: *v, b: 2}}}": `{"a":1,"b":2}`,
		"components: {edge: {component: gateway}}":                                 `"release":"edge"`,
		"components: {istiod: {patches: [{path: more.yaml}]}}":                     `"patch":"a: {b: 1, c: 1}\n"`,
		"regstri: a":                                                        `line 5 & did you mean "registry"`,
		"components:\n  istod: {}":                                          `line 6 & did you mean "istiod"`,
		"components:\n  a:\n    component: gatway":                          `line 7 & did you mean "gateway"`,
		"components:\n  cni:\n    value: {}":                                `line 7 & did you mean "values"`,
		"components:\n  cni:\n    values: [a]":                              "line 7 & expected keys and values",
		"components:\n  cni:\n    values:\n      a: 1\n      a: 2":          "line 9 & given twice",
		"components:\n  cni:\n    values: &a {b: *a}":                       "counting aliases",
		"components:\n  cni: {valuesFiles: [none.yaml]}":                    "line 6 & none.yaml",
		"components:\n  cni: {patches: [{target: {kind: A}}]}":              "either patch or path",
		"components:\n  cni: {namespace: A}":                                "name of a namespace",
		"components:\n  cni: {release: A}":                                  "lower-case",
		"components:\n  gateway: {}\n  istio-ingress: {component: gateway}": "line 7 & component gateway is release",
		"registry: https://mirror.example.com":                              "must be a host",
		"---\nkind: Other":                                                  "a second document",
	} {
		file, err := Parse([]byte(header+text), folder, sketch.Profiles(t))
		got, _ := json.Marshal(file)
		if err != nil {
			got = []byte(err.Error())
		}
		sketch.Expect(t, string(got), want)
	}
	for _, version := range []string{"", "latest"} {
		_, err := Parse([]byte(strings.Replace(header, "1.30", version, 1)), folder, sketch.Profiles(t))
		sketch.Expect(t, fmt.Sprint(err), "never means the newest")
	}
}

func TestAFileThatAReleaseExportedOpens(t *testing.T) {
	file, err := Read("../../testdata/formats/installation-v1-exported.yaml", sketch.Profiles(t))
	if err != nil {
		t.Fatal(err)
	}
	got, _ := json.Marshal(file)
	sketch.Expect(t, string(got), `"mesh":"istio","version":"1.29.6" & "registry":"mirror.example.com/k8s" & `+
		`"key":"base" & {"meshConfig":{"trustDomain":"corp.example"}} & /spec/minReadySeconds & `+
		`"target":{"kind":"Deployment","name":"istiod"} & "namespace":"ingress","release":"ingress"`)
}

func TestAFileReadsBackAsItWasWritten(t *testing.T) {
	file, err := Read(sample, sketch.Profiles(t))
	if err != nil || !Is(sample) || Is("../../testdata/formats/plan-v1-install.json") {
		t.Fatal(err)
	}
	text, err := file.Text([]string{"two\nlines"})
	if err != nil {
		t.Fatal(err)
	}
	// Where the fields stood is no part of what is written.
	file.path, file.document = "", nil
	if again, err := Parse([]byte(text), "", sketch.Profiles(t)); err != nil || !reflect.DeepEqual(again, file) {
		t.Errorf("%v\n%s", err, text)
	}
}

func TestTheSchemaKnowsEveryField(t *testing.T) {
	const path = "../../docs/installation.schema.json"
	schema, schemaErr := jsonschema.NewCompiler().Compile(path)
	schemaText, readErr := os.ReadFile(path)
	text, err := os.ReadFile(sample)
	var content any
	if err := errors.Join(schemaErr, readErr, err, yaml.Unmarshal(text, &content)); err != nil {
		t.Fatal(err)
	}
	if err := schema.Validate(content); err != nil {
		t.Error(err)
	}
	for _, shape := range []any{
		written{}, writtenComponent{}, writtenPatch{}, helm.PatchTarget{}, helm.PatchOptions{},
	} {
		for field := range reflect.TypeOf(shape).Fields() {
			name, _, _ := strings.Cut(field.Tag.Get("yaml"), ",")
			sketch.Expect(t, string(schemaText), `"`+name+`":`)
		}
	}
}

func FuzzInstallation(f *testing.F) {
	seed, err := os.ReadFile(sample)
	if err != nil {
		f.Fatal(err)
	}
	f.Add(seed)
	f.Add([]byte(header + "components: {istiod: {values: &v {a: [1, {b: 2}]}}, cni: {values: *v}}"))
	profiles, folder := sketch.Profiles(f), f.TempDir()
	f.Fuzz(func(t *testing.T, text []byte) {
		if bytes.Contains(text, []byte("valuesFiles")) || bytes.Contains(text, []byte("path:")) &&
			!bytes.Equal(text, seed) {
			t.Skip("it could name any file of this machine")
		}
		if file, err := Parse(text, folder, profiles); err == nil {
			if _, err := file.Text(nil); err != nil {
				t.Errorf("what was read cannot be written: %v", err)
			}
		}
	})
}

func TestAFileSharesItsLimitsWithThoseThatItNames(t *testing.T) {
	folder := t.TempDir()
	aliases := "{t: &t " + strings.Repeat("x", 500_000) + ", l: [" + strings.Repeat("*t,", 20_000) + "]}"
	for name, text := range map[string]string{
		"aliases": aliases, "long": "a: [" + strings.Repeat("1,", 60_000) + "]",
		"deep": strings.Repeat("{a: ", 9000) + strings.Repeat("}", 9000),
	} {
		if err := os.WriteFile(filepath.Join(folder, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	for components, want := range map[string]string{
		"istiod: {images: [{name: a, newTag: 1.10}]}":                              "<nil>",
		"istiod: {images: [{name: a}]}":                                            "line 5 & needs a name, and a newName",
		"istiod: {images: [" + strings.Repeat("{name: a, newTag: b},", 101) + "]}": "more than 100",
		"istiod: {valuesFiles: [long]}":                                            "<nil>",
		"istiod: {valuesFiles: [long]}, cni: {valuesFiles: [long]}":                "100,000 values & shares the limits",
		"istiod: {valuesFiles: [long], patches: [{path: long}]}":                   "patches[0] & 100,000 values",
		"istiod: {valuesFiles: [deep]}":                                            "deep: line 1 & 100 levels",
		"istiod: {patches: [{path: aliases}]}":                                     "patches[0] & 16 MiB",
		"istiod: {patches: [{patch: 'a: &a [*a]'}]}":                               "patches[0] & 100 levels",
		"istiod: {values: " + aliases + "}":                                        "line 5 & 16 MiB",
	} {
		_, err := Parse([]byte(header+"components: {"+components+"}"), folder, sketch.Profiles(t))
		sketch.Expect(t, fmt.Sprint(err), want)
	}
}

func TestAFileInASavedPlanHasTheLimitsToo(t *testing.T) {
	for component, want := range map[string]string{
		`{"values": {"a": 1}}`:                                                        "<nil>",
		`{"patches": [{"patch": "&a [*a]"}]}`:                                         "patch 1 & 100 levels",
		strings.Repeat("{},", maxItems) + "{}":                                        "100 components",
		`{"values": ` + strings.Repeat(`{"a":`, 101) + "1" + strings.Repeat("}", 102): "100 levels",
	} {
		sketch.Expect(t, fmt.Sprint(json.Unmarshal([]byte(`{"components": [`+component+"]}"), new(File))), want)
	}
}
