package installation

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/meshctl/meshctl/internal/testing/sketch"
)

const staged = `components:
  istiod: {values: {a: {b: 1, c: 1}}, patches: [{patch: "[]", target: {kind: A}}]}
  edge: {component: gateway}
environments:
  - name: staging
    contexts: [staging-*, "*/shared"]
    version: 1.31
    components:
      istiod: {values: {a: {c: 2}}, patches: [{patch: "[]", target: {kind: B}}]}
      edge: {namespace: front}
      cni:
  - {name: prod, contexts: [prod, "arn:*"], registry: mirror.example}
`

func parsed(t *testing.T, text string) *File {
	t.Helper()
	file, err := Parse([]byte(header+text), "", sketch.Profiles(t))
	if err != nil {
		t.Fatal(err)
	}
	return file
}

func TestAContextPicksItsEnvironment(t *testing.T) {
	for choice, want := range map[[2]string]string{
		{"staging-eu", ""}: `"version":"1.31" & {"a":{"b":1,"c":2}} & {"kind":"A"}},{"patch":"[]","target":{"kind":"B"} & ` +
			`"component":"gateway","namespace":"front","release":"edge" & "key":"cni" & no mirror & no blocker`,
		{"arn:aws:eks:cluster/a", ""}:  `"version":"1.30" & {"a":{"b":1,"c":1}} & mirror.example & "turn":1 & no cni & no blocker`,
		{"prod-old", ""}:               "blocker & none of the file's environments & no --allow",
		{"arn:cluster/shared", ""}:     "blocker & several & no --allow",
		{"arn:cluster/shared", "prod"}: `"environment":"prod" & no blocker`,
		{"prod", "staging"}:            "blocker & but of prod & --allow",
		{"prod", "stagin"}:             `did you mean "staging"`,
	} {
		file, stray, err := parsed(t, staged).For(choice[0], choice[1])
		got, _ := json.Marshal([]any{file, stray})
		sketch.Expect(t, fmt.Sprint(string(got), err), want)
	}
}

func TestAnEnvironmentAmendsAnImageOfTheSameName(t *testing.T) {
	file, _, _ := parsed(t, `components: {istiod: {images: [{name: pilot, newName: mirror/pilot, newTag: one}]}}
environments: [{name: a, contexts: [a], components: {istiod: {images: [{name: pilot, newTag: two}, {name: other, newTag: three}]}}}]
`).For("a", "")
	sketch.Expect(t, fmt.Sprint(file.Components), "[{pilot mirror/pilot two } {other  three }]")
}

func TestLaterMistakesGetTheLinesOfTheirEnvironment(t *testing.T) {
	whole, err := parse([]byte(header+staged), "mesh.yaml", "", sketch.Profiles(t))
	if err != nil {
		t.Fatal(err)
	}
	for asked, want := range map[[2]string]string{
		{"prod", "version"}:                 "mesh.yaml: line 4: version: ",
		{"staging-eu", "version"}:           "mesh.yaml: line 11: environments[0].version, over line 4: ",
		{"prod", "components.istiod"}:       "mesh.yaml: line 6: components.istiod: ",
		{"staging-eu", "components.istiod"}: "mesh.yaml: line 13: environments[0].components.istiod, over line 6: ",
		{"staging-eu", "components.cni"}:    "mesh.yaml: line 15: environments[0].components.cni: ",
		{"prod", "components.base"}:         "",
	} {
		if file, _, _ := whole.For(asked[0], ""); file.Where(asked[1]) != want {
			t.Errorf("%v: got %q, want %q", asked, file.Where(asked[1]), want)
		}
	}
}

func TestMistakesInEnvironmentsHaveALine(t *testing.T) {
	for text, want := range map[string]string{
		"environments:":                                                         "line 5 & lists none",
		"environments:\n- contexts: [a]":                                        "line 6 & name",
		"environments:\n- name: a":                                              "line 6 & contexts",
		"environments:\n- {name: a, contexts: a}":                               "line 6 & expected a list",
		"environments:\n- {name: a, context: [a]}":                              `line 6 & did you mean "contexts"`,
		"environments:\n- {name: a, contexts: [a]}\n- {name: a, contexts: [b]}": "line 7 & two environments",
		"environments:\n- {name: a, contexts: [a], version: latest}":            "line 6 & one version",
		"environments:\n- name: a\n  contexts: [a]\n  components:\n    istod:":  `line 9 & did you mean "istiod"`,
		"components: {e: {component: gateway}}\nenvironments:\n- {name: a, contexts: [a], components: {e: {component: cni}}}": "line 7 & for component gateway",
		"strategy: canary\ncomponents:\n  istiod: {patches: [{patch: '[]', target: {name: istiod}}]}":                         "line 7 & name: istiod.*",
		"strategy: canery": `line 5 & did you mean "canary"`,
		"strategy: canary\ncomponents:\n  istiod: {values: {revision: a}}":      "line 7 & remove revision",
		"strategy: canary\ncomponents:\n  base: {values: {defaultRevision: a}}": "line 7 & remove defaultRevision",
		"strategy: canary\ncomponents:\n  istiod: {chartVersion: 1}":            "line 7 & chartVersion",
		"strategy: canary\ncomponents:\n  istiod:\n  b: {component: istiod}":    "line 8 & one control plane",
	} {
		_, err := Parse([]byte(header+text), "", sketch.Profiles(t))
		sketch.Expect(t, fmt.Sprint(err), want)
	}
}

func TestCombinedFileStatesOnceWhatIsShared(t *testing.T) {
	const shared = "components:\n  edge: {component: gateway, patches: [{patch: '[]', target: {kind: A}}%s]}\n  istiod: {values: {a: {same: 1, %s}}}\n"
	plain := parsed(t, fmt.Sprintf(shared, "", "own: [1], empty: {}"))
	text, err := CombinedText(map[string]*File{
		"arn:aws:eks:cluster/eu": plain, "us": plain,
		"other/eu": parsed(t, "registry: mirror.example\n"+fmt.Sprintf(shared, ", {patch: '[]', target: {kind: B}}", "own: null")+"  cni:\n"),
	}, nil, sketch.Profiles(t))
	if err != nil {
		t.Fatal(err)
	}
	for _, once := range []string{"same: 1", "kind: A", "component: gateway", "name: eu\n", "name: eu-2\n", "mirror.example"} {
		if strings.Count(text, once) != 1 {
			t.Errorf("%q should stand once in:\n%s", once, text)
		}
	}
}

func TestPairsNameWhatNoManifestShows(t *testing.T) {
	environments := func(entries ...string) string { return "environments: [" + strings.Join(entries, ", ") + "]" }
	a, b := "{name: a, contexts: [a]}", "{name: b, contexts: [b]}"
	for files, want := range map[[2]string]string{
		{environments(a, b), environments(a, b)}:                    "a true true [] & b true true []",
		{environments(a, b), environments(b, a)}:                    "b true true [The order",
		{environments(a), environments("{name: a, contexts: [c]}")}: "would be c",
		{environments(a), environments("{name: c, contexts: [a]}")}: "c true true [The environment is new & a true false [The environment is gone",
		{environments(a), environments(a, b)}:                       "b false true [The environment is new",
		{environments(a, "{name: b, contexts: [b*]}"), environments("{name: a, contexts: [a, b1]}", "{name: b, contexts: [b2]}")}: "a true true [It takes b1 from environment b",
		{environments(a, b), environments("{name: c, contexts: ['*']}")}:                                                          "c true true [It takes b from environment b & no takes a",
		{"", environments(a)}:    "a true true [The environment is new",
		{environments(a), ""}:    "a true true [The file no longer",
		{"", "strategy: canary"}: "would be canary",
	} {
		got := ""
		for _, c := range Pair(parsed(t, files[0]), parsed(t, files[1])) {
			got += fmt.Sprintln(c.Name, c.Old != nil, c.Next != nil, c.Differences)
		}
		sketch.Expect(t, got, want)
	}
}
