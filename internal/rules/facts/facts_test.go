package facts_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/meshctl/meshctl/checks"
	"github.com/meshctl/meshctl/internal/mesh"
	"github.com/meshctl/meshctl/internal/rules/facts"
	"github.com/meshctl/meshctl/internal/testing/sketch"
	"github.com/meshctl/meshctl/model"
)

func TestPathsLeadThroughListsAndDocuments(t *testing.T) {
	root := facts.Field{Value: sketch.Manifest(t, `{kind: A, labels: {istio.io/rev: old}, none: null, text: not a mapping,
		env: [{name: A, value: one}, {name: B, value: two}], data: {mesh: "tls: {mode: STRICT}", server.json: '{"zone": 7}'}}`).Object}
	for path, want := range map[string]string{
		"labels.istio.io/rev":   "labels.istio.io/rev=old",
		"env.value":             "env[0].value=one env[1].value=two",
		"env[B].value":          "env[B].value=two",
		"env[C]":                "",
		"data.mesh.tls.mode":    "data.mesh.tls.mode=STRICT",
		"data.*.zone":           "data.server.json.zone=7",
		"kind|data.*.zone":      "kind=A data.server.json.zone=7",
		"kin|none|text.a":       "",
		"data.*.zone.and.below": "",
	} {
		var found []string
		for _, f := range root.All(path) {
			found = append(found, f.Path+"="+f.Text(""))
		}
		if got := strings.Join(found, " "); got != want {
			t.Errorf("%s gives %q, want %q", path, got, want)
		}
	}
	var labels map[string]string
	if err := root.All("labels")[0].Into(&labels); err != nil || labels["istio.io/rev"] != "old" {
		t.Errorf("%v, %v", labels, err)
	}
}

func TestPlacesPickObjectsAndFields(t *testing.T) {
	s := sketch.Snapshot(t, "istio", sketch.Resource("Route.example.com", "shop/a", "spec: {to: [{host: x, weight: 0}, {host: z}], other: w}"),
		sketch.Edit("Deployment shop/web", func(o *model.Object) { o.Workload.Template.Annotations = map[string]string{"a": "b"} }))
	for want, place := range map[string]facts.Place{
		"a [x z]": {Kind: "*.example.com", At: "spec.to.host"},
		"a [z]":   {Kind: "Route.example.com", At: "spec.to.host", Is: "z"},
		"a [w]":   {Kind: "Route.example.com", At: "spec.absent|spec.other|spec.to.host", First: true},
		"a []":    {Kind: "Route.example.com", At: "spec.to", Where: map[string]model.Pattern{"weight": "!0"}},
		"web [b]": {Kind: "Deployment.apps", At: "annotations.a"},
		"":        {Kind: "Route.example.com", Name: "b"},
	} {
		got := ""
		for _, o := range place.Holders(s) {
			var texts []string
			for _, f := range place.In(facts.Root(o)) {
				texts = append(texts, f.Text(""))
			}
			got += fmt.Sprint(o.Name, " ", texts)
		}
		if got != want {
			t.Errorf("%+v gives %q, want %q", place, got, want)
		}
	}
}

func TestALookReadsWhatTheFactsNeed(t *testing.T) {
	sketch.Expect(t, fmt.Sprint(mesh.Facts("istio").Fields()), "VirtualService.networking.istio.io & cilium-config & data:* & spec:*")
	sketch.Expect(t, fmt.Sprint(mesh.Facts("consul").Joining.Fields()), "connect-injector")
	sketch.Expect(t, fmt.Sprint(mesh.Facts("istio").Joining.Fields()), "istio|istio-* & no Deployment")
}

func TestBuiltInFactsAreWellFormed(t *testing.T) {
	for _, profile := range sketch.Profiles(t) {
		known := mesh.Facts(profile.Name)
		for _, note := range known.Notes {
			if _, err := regexp.Compile(note.Not); err != nil || note.Source == "" || note.Advice == "" ||
				!checks.AtLeast(profile, note.Since, note.Since) {
				t.Errorf("%s: %+v lacks a source, advice or a version", profile.Name, note)
			}
		}
		for _, reference := range known.References {
			if e, err := regexp.Compile(reference.Extract); err != nil || reference.Extract != "" && e.SubexpIndex("name") < 0 {
				t.Errorf("%s: %q extracts no name", profile.Name, reference.Extract)
			}
		}
		for _, line := range known.Support.Lines {
			_, ageErr := time.Parse(time.DateOnly, known.Support.AsOf)
			if _, err := time.Parse(time.DateOnly, line.Ends); ageErr != nil || err != nil && line.Ends != "" || len(line.Kubernetes)%2 > 0 {
				t.Errorf("%s: %+v has a bad date or range", profile.Name, line)
			}
		}
	}
}
