package helm

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	chart "helm.sh/helm/v4/pkg/chart/v2"
)

func deployed(t *testing.T, values string, patches ...Patch) *Deployment {
	t.Helper()
	config, err := ParseValues(values)
	overlay, overlayErr := json.Marshal(Overlay{Patches: patches})
	if err := errors.Join(err, overlayErr); err != nil {
		t.Fatal(err)
	}
	metadata := &chart.Metadata{Version: "1.0.0", Annotations: map[string]string{overlayAnnotation: string(overlay)}}
	d := &Deployment{mask: &mask{}, base: &record{Config: config}, Chart: &Chart{metadata: metadata}, stored: []manifest{{}}}
	d.base.Chart.Metadata = metadata
	return d
}

func TestMarkersAreFilledOnlyWhereCertain(t *testing.T) {
	const servers = "a: [{url: x, password: one}, {url: z, password: two}]"
	for name, c := range map[string]struct{ stored, given, want string }{
		"unchanged":          {servers, "a: [{url: x, password: ?}, {url: z, password: ?}]", "one two"},
		"the first deleted":  {servers, "a: [{url: z, password: ?}]", "two"},
		"exchanged":          {servers, "a: [{url: z, password: ?}, {url: x, password: ?}]", "two one"},
		"another field":      {servers, "a: [{url: z, password: ?, timeout: 1}]", "two"},
		"another server":     {servers, "a: [{url: new, password: ?}, {url: z, password: ?}]", "uncertain a[0]"},
		"copied":             {servers, "a: [{url: z, password: ?}, {url: z, password: ?}]", "uncertain a[1]"},
		"nothing but secret": {"tokens: [one, two]", "tokens: [?]", "uncertain tokens[0]"},
		"all of those":       {"tokens: [one, two]", "tokens: [?, ?]", "one two"},
		"the one secret":     {"args: [-v, --token=one]", "args: [?, -q]", "one"},
		"by name":            {"env: [{name: A, value: one}, {name: B, value: two}]", "env: [{name: B, value: ?}]", "two"},
		"a name twice":       {"env: [{name: A, value: one}, {name: A, value: two}]", "env: [{name: A, value: ?}]", "uncertain env[0]"},
		"in a map":           {"db: {host: a, password: one}", "db: {host: b, password: ?}", "one"},
		"not there":          {"db: {}", "{db: {password: ?}, list: [?]}", "missing db.password list[0]"},
	} {
		given, err := ParseValues(strings.ReplaceAll(c.given, "?", FromCluster))
		if err != nil {
			t.Fatal(err)
		}
		filled, _, unfilled := deployed(t, c.stored).CarryOver(given, nil)
		got := strings.Join(regexp.MustCompile(`one|two`).FindAllString(fmt.Sprint(filled), -1), " ")
		if len(unfilled.Uncertain) > 0 {
			got = "uncertain " + strings.Join(unfilled.Uncertain, " ")
		} else if len(unfilled.Missing) > 0 {
			got = "missing " + strings.Join(unfilled.Missing, " ")
		}
		if got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestSecretPatchesOfOneTargetAreNotConfused(t *testing.T) {
	target := &PatchTarget{Kind: "Deployment"}
	first := Patch{Target: target, Patch: "[{op: add, path: /a/password, value: one}]"}
	second := Patch{Target: target, Patch: "[{op: add, path: /b/password, value: two}]"}
	marker, d := Patch{Target: target, Patch: FromCluster}, deployed(t, "", first, second)
	for _, given := range [][]Patch{{marker, marker}, {first, marker}} {
		if _, filled, _ := d.CarryOver(nil, given); !sameValues(filled, []Patch{first, second}) {
			t.Errorf("%v is filled as %v", given, filled)
		}
	}
	if _, _, unfilled := d.CarryOver(nil, []Patch{marker}); !slices.Equal(unfilled.Uncertain, []string{"patches[0]"}) {
		t.Errorf("one of two: %+v", unfilled)
	}
}

func TestReusedDefaultsCountAsValues(t *testing.T) {
	d := deployed(t, "given: mine")
	d.Chart.defaults, _ = ParseValues("{given: a, same: a, moved: new, added: {b: 1}, empty: null}")
	d.base.Chart.Values, _ = ParseValues("{given: mine, same: a, moved: old, subchart: {c: 1}}")
	if got := fmt.Sprint(d.deployedValues()); got != "map[added:<nil> given:mine moved:old]" {
		t.Error(got)
	}
}

func TestLargeWholeNumbersStayWhole(t *testing.T) {
	values, err := ParseValues("{long: 9007199254740993, large: 1000000, small: 3, part: 1.5}")
	if got := fmt.Sprintf("%v %T", values, values["small"]); err != nil ||
		got != "map[large:1000000 long:9007199254740993 part:1.5 small:3] float64" {
		t.Error(got, err)
	}
	stored := &record{RawConfig: []byte(`{"set": 2000000, "file": 1000000}`), Manifest: "a: 2000000\nb: 1e+06"}
	if err := stored.readConfig(); err != nil || fmt.Sprint(stored.Config) != "map[file:1e+06 set:2000000]" {
		t.Error(stored.Config, err)
	}
}

func TestMinimalValues(t *testing.T) {
	defaults, _ := ParseValues("_hidden: {a: 1, hub: docker.io/a, m: {b: 1}}")
	c := &Chart{defaults: defaults, Files: []File{{Name: "files/profile-big.yaml", Data: []byte("a: 2")}}}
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
	c := &Chart{Files: []File{{Data: []byte("{{ .Values.plane.size }} {{ toYaml .Values.resources }}")}}}
	c.defaults, _ = ParseValues("{plane: {size: 1}, resources: {cpu: 1}}")
	if got := fmt.Sprint(c.Unknown(values)); got != "[plane.anything]" {
		t.Error(got)
	}
}
