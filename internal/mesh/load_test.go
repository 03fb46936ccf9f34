package mesh

import (
	"os"
	"strings"
	"testing"
)

const minimal = `apiVersion: meshctl/v1
kind: Profile
name: sample
components:
  - name: plane
    role: control-plane
    chart: sample
    namespace: sample
`

func TestMistakesNameLineAndField(t *testing.T) {
	for text, want := range map[string]string{
		minimal +
			"    nedes: [x]\n": `line 9: components[0].nedes: unknown field "nedes"; did you mean "needs"`,
		minimal +
			"    needs: [plane]\n": "line 9: components[0].needs[0]: unknown earlier component",
		minimal + "    optional: maybe\n": "line 9: components[0].optional: expected one bool",
		minimal +
			"    markers: [{kind: Secret}]\n": "line 9: components[0].markers[0]: would match too much",
		minimal + "runtime:\n  anywhere:\n    - {name: x}\n":     "line 11: runtime.anywhere[0]: needs a kind",
		minimal + "runtime: {home: [{kind: Secret, name: '*'}]}": "line 9: runtime.home[0]: would match too much",
		minimal + "names: [{name: !x y}]":                        "line 9: names[0].name: a pattern that starts with",
		minimal + "name: again\n":                                "line 9: name: given twice",
		minimal + "crdGroups: example.com\n":                     "line 9: crdGroups: expected a list",
		minimal + "---\n" + minimal:                              "line 9: a second document",
		minimal + "\t- tab":                                      "line ",
		strings.Replace(minimal, "control-plane", "boss", 1):     `line 6: components[0].role: unknown role "boss"`,
		strings.Replace(minimal, "    chart: sample\n", "", 1):   "line 5: components[0].chart: missing",
		strings.Replace(minimal, "v1", "v2", 1) + "new: field":   "line 1: apiVersion: this meshctl reads meshctl/v1",
		minimal + "title:\u00a0Sample\nsource: x":                "line 9: a no-break space",
		"```yaml\n" + minimal:                                    "line 1: a Markdown fence",
		"# nothing\n":                                            "the file is empty",
	} {
		if _, err := Profiles([]Source{{File: "p.yaml", Text: text}}); err == nil ||
			!strings.Contains(err.Error(), "p.yaml: ") || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v\nwant %s", err, want)
		}
	}
}

func TestAliasesCannotBlowUp(t *testing.T) {
	labels := "{"
	for i := range 1000 {
		labels += "k" + strings.Repeat("x", i%10) + string(rune('a'+i/10%26)) + string(rune('a'+i/260)) + ": v, "
	}
	_, err := parse([]byte(minimal + "names: [&a {labels: " + labels + "}}" + strings.Repeat(", *a", 1000) + "]"))
	if err == nil || !strings.Contains(err.Error(), "counting aliases") {
		t.Fatal(err)
	}
}

func TestStoredProfileStillOpens(t *testing.T) {
	_, profiles, err := Read([]string{"../../testdata/formats/profile-v1.yaml"})
	if err != nil {
		t.Fatal(err)
	}
	if p := profiles[len(profiles)-1]; p.Name != "widgets" || p.ControlPlane().Release != "widget-operator" ||
		len(p.Runtime.Anywhere) != 1 {
		t.Fatalf("%+v", p)
	}
}

// A profile that is accepted must be safe to use: one control plane, and no loop among its components.
func FuzzProfile(f *testing.F) {
	f.Add([]byte(minimal))
	for _, name := range []string{"linkerd", "istio", "kuma"} {
		text, err := os.ReadFile("profiles/" + name + ".yaml")
		if err != nil {
			f.Fatal(err)
		}
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		profile, err := parse(text)
		if err != nil {
			return
		}
		for _, c := range profile.Components {
			if profile.ControlPlane().Chart == "" || profile.DependsOn(c.Name, c.Name) {
				t.Fatalf("accepted %+v", profile)
			}
		}
	})
}
