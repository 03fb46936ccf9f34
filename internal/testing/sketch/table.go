package sketch

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/meshctl/meshctl/model"
)

// Case is some changes to a scene, and what a rule must then say.
type Case struct {
	want    string
	changes []Change
}

// Table holds cases by name.
type Table map[string]Case

// Gives makes a case. want is "" for no answer at all, or else phrases joined by " & ". The answer must have each,
// but for those that start with "no ", whose rest it must lack. At least one must be of the first sort.
func Gives(want string, changes ...Change) Case { return Case{want, changes} }

// Check runs a rule on each case of a scene.
func (table Table) Check(t *testing.T, scene string, rule func(*model.Snapshot) string) {
	t.Helper()
	for name, c := range table {
		t.Run(name, func(t *testing.T) { Expect(t, rule(Snapshot(t, scene, c.changes...)), c.want) })
	}
}

// CheckFindings is Check for a rule that gives findings. Each must be wanted by its severity and code.
func (table Table) CheckFindings(t *testing.T, scene string, rule func(*model.Snapshot) model.Findings) {
	t.Helper()
	for name, c := range table {
		t.Run(name, func(t *testing.T) { ExpectFindings(t, rule(Snapshot(t, scene, c.changes...)), c.want) })
	}
}

// Expect compares an answer with what Gives describes.
func Expect(tb testing.TB, answer, want string) {
	tb.Helper()
	phrases := strings.Split(want, " & ")
	if want != "" && !slices.ContainsFunc(phrases, isPositive) {
		tb.Errorf("%q would pass on an empty answer; add a phrase that this one has:\n%s", want, answer)
	}
	for _, phrase := range phrases {
		rest, lacks := strings.CutPrefix(phrase, "no ")
		if strings.Contains(answer, rest) == lacks || want == "" && answer != "" {
			tb.Errorf("want %q, got:\n%s", phrase, answer)
		}
	}
}

func isPositive(phrase string) bool {
	return strings.TrimSpace(phrase) != "" && !strings.HasPrefix(phrase, "no ")
}

// ExpectFindings is Expect for findings.
func ExpectFindings(tb testing.TB, findings model.Findings, want string) {
	tb.Helper()
	Expect(tb, Worded(findings), want)
	for _, f := range findings {
		if want != "" && !strings.Contains(want, string(f.Severity)+" "+string(f.Code)) {
			tb.Errorf("not wanted: %s", Worded(model.Findings{f}))
		}
	}
}

// Worded gives each finding a line.
func Worded(findings model.Findings) string {
	var text strings.Builder
	for _, f := range findings {
		fmt.Fprintf(&text, "%s %s %s: %s %s\n", f.Severity, f.Code, f.Object, f.Message, f.Remedy)
	}
	return text.String()
}

// Lines gives each item a line, after a prefix.
func Lines[T any](prefix string, items []T) string {
	var text strings.Builder
	for _, item := range items {
		fmt.Fprintln(&text, prefix, item)
	}
	return text.String()
}
