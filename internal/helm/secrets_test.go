package helm

import (
	"fmt"
	"slices"
	"testing"

	"helm.sh/helm/v3/pkg/chart"
)

func TestWhichValuesAreWithheld(t *testing.T) {
	objects, err := parseObjects(`{apiVersion: v1, kind: Secret, stringData: {a: "user=hunter22 level=verbose"}}
---
{apiVersion: v1, kind: ConfigMap, data: {level: verbose}}`)
	if err != nil {
		t.Fatal(err)
	}
	for text, want := range map[string]string{
		"{db: {password: a, port: 1}, apiKey: 12345}":                                                     "[apiKey db.password]",
		"env: [{name: AUTH_TOKEN, value: a}, {name: MODE, value: a}]":                                     "[env[0].value]",
		"{url: 'https://a:b@example.com', header: Bearer abcdefghijklm}":                                  "[header url]",
		"pem: '-----BEGIN EC PRIVATE KEY-----'":                                                           "[pem]",
		"{phrase: hunter22, level: verbose}":                                                              "[phrase]",
		"{existingSecret: mine, secretName: mine, imagePullSecrets: [mine], mountToken: true, token: ''}": "[]",
	} {
		values, err := ParseValues(text)
		withheld, paths := secretsOf(objects).withhold(values, FromCluster)
		if got := fmt.Sprint(paths); err != nil || got != want {
			t.Errorf("%s: %s, %v", text, got, err)
		}
		d := &Deployment{mask: &mask{}, base: &record{Config: values}}
		d.base.Chart.Metadata = &chart.Metadata{}
		if back, _, missing := d.CarryOver(withheld, nil); len(missing) > 0 || !sameValues(back, values) {
			t.Errorf("%s comes back as %v", text, back)
		}
		if _, _, missing := (&Deployment{mask: &mask{}}).CarryOver(withheld, nil); !slices.Equal(missing, paths) {
			t.Errorf("%s: without a release, %v are missing", text, missing)
		}
	}
}

func TestMinimalValues(t *testing.T) {
	defaults, _ := ParseValues("_hidden: {a: 1, hub: docker.io/a, m: {b: 1}}")
	c := &Chart{defaults: defaults, Files: []*chart.File{{Name: "files/profile-big.yaml", Data: []byte("a: 2")}}}
	for text, want := range map[string]string{
		"{a: 1, m: {b: 1}}":         "map[]",
		"{a: 1, profile: big}":      "map[a:1 profile:big]",
		"{m: {b: null, empty: {}}}": "map[m:map[b:<nil> empty:map[]]]",
	} {
		values, _ := ParseValues(text)
		if got := fmt.Sprint(c.minimal(values)); got != want {
			t.Errorf("%s: %s", text, got)
		}
	}
	for text, want := range map[string]string{
		"a: 1": "map[a:1 hub:m/a]", "global: {hub: quay.io/b}": "map[global:map[hub:m/b]]",
	} {
		values, _ := ParseValues(text)
		if got, _ := c.mirror(values, "m"); fmt.Sprint(got) != want {
			t.Errorf("%s is mirrored as %v", text, got)
		}
	}
}

func TestUnknownValuesOfAFile(t *testing.T) {
	values, _ := ParseValues("{plane: {anything: 1}, resources: {anything: 1}}")
	c := &Chart{Files: []*chart.File{{Data: []byte("{{ .Values.plane.size }} {{ toYaml .Values.resources }}")}}}
	c.defaults, _ = ParseValues("{plane: {size: 1}, resources: {cpu: 1}}")
	if got := fmt.Sprint(c.Unknown(values)); got != "[plane.anything]" {
		t.Error(got)
	}
}
