package ui

import (
	"encoding/json"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/charmbracelet/x/ansi"

	"github.com/meshctl/meshctl/internal/prose"
	"github.com/meshctl/meshctl/lifecycle"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

const hostile = "a\x1b]0;title\x07\x1b[2J\u009b31m\r\n✓ forged\u202e"

func hostileReport() *lifecycle.Report {
	ref := model.Ref{Kind: "ClusterRole", Name: hostile}
	return &lifecycle.Report{
		Title: hostile, Cluster: hostile,
		Findings: model.Findings{
			{
				Code: model.ForeignResource, Severity: model.Blocker, Object: ref,
				Message: hostile + strings.Repeat(" word", 40), Remedy: hostile,
				Advice: model.Advice{Text: hostile, Command: []string{hostile}},
			},
		},
		Steps: []plan.Step{
			{
				Action: plan.Delete, Object: ref, Component: hostile,
				Changes: []plan.Change{{Action: "change", Object: ref, Diff: "+\x1b[2J"}},
			},
		},
	}
}

func render(colour bool, width int) string {
	var out strings.Builder
	s := &Screen{Settings: Settings{Verbose: true}, page: styledPage(&out, colour, func() int { return width })}
	s.showPlan(hostileReport())
	return out.String()
}

func TestNoOtherSortOfBlockerIsFoldedAway(t *testing.T) {
	for severity, want := range map[model.Severity]int{model.Blocker: shownPerGroup + 1, model.Warning: shownPerGroup} {
		var group model.Findings
		for _, advice := range "aaaaaaabb" {
			group = append(group, model.Finding{Severity: severity}.Advised(string(advice)))
		}
		if got := len(folded(group)); got != want {
			t.Errorf("%d of nine of severity %s are shown, want %d", got, severity, want)
		}
	}
}

func TestBlockersOfSeveralObjectsCanBeAcceptedOneByOne(t *testing.T) {
	blocker := func(code model.Code, name string) model.Finding {
		return model.Finding{Code: code, Severity: model.Blocker, Object: model.Ref{Kind: "Sidecar", Namespace: "shop", Name: name}}.
			Offering(model.Allow(code, "go on"))
	}
	a, b := blocker(model.BreakingChange, "a"), blocker(model.BreakingChange, "b")
	withOthers := a
	withOthers.Related = []model.Ref{b.Object}
	for name, c := range map[string]struct {
		group model.Findings
		want  string
	}{
		"two objects":           {model.Findings{a, b}, "--allow breaking-change=Sidecar/shop/a"},
		"one object":            {model.Findings{a, a}, ""},
		"no such flag":          {model.Findings{a.Offering(), b}, ""},
		"one finding of two":    {model.Findings{withOthers, b}, ""},
		"a choice for the plan": {model.Findings{blocker(model.VolumeData, "a"), blocker(model.VolumeData, "b")}, ""},
	} {
		if got := strings.Join(allowOne(c.group), " "); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestClusterTextStaysText(t *testing.T) {
	report := hostileReport()
	var document strings.Builder
	if err := WriteJSON(&document, report); err != nil {
		t.Fatal(err)
	}
	for _, out := range []string{render(false, 0), document.String()} {
		if strings.ContainsAny(out, "\x1b\x07\r\u009b\u202e") || strings.Contains(out, "\n✓") {
			t.Errorf("%q", out)
		}
	}
	var decoded lifecycle.Report
	if err := json.Unmarshal([]byte(document.String()), &decoded); err != nil || decoded.Title != hostile {
		t.Errorf("JSON does not give the text back: %q, %v", decoded.Title, err)
	}
}

func TestNarrowWindowWrapsAndColourChangesNoText(t *testing.T) {
	plain, coloured := render(false, 60), render(true, 60)
	if plain == coloured || ansi.Strip(coloured) != plain {
		t.Fatalf("%q\n%q", plain, coloured)
	}
	for line := range strings.Lines(plain) {
		if strings.Contains(line, "word") && ansi.StringWidth(line) > 60 {
			t.Errorf("too wide: %s", line)
		}
	}
}

func TestEveryBlockerHasALineThatCanBePasted(t *testing.T) {
	allow := model.Allow(model.VolumeData, "lose the data")
	patch := []string{
		"kubectl", "patch", "pv", "data", "-p", `{"spec": "a value that is too long for a narrow window"}`,
	}
	for want, f := range map[string]model.Finding{
		prose.Command(patch...):       model.Finding{}.Advised("To keep the data:", patch...).Offering(allow),
		"kubectl edit clusterrole/a.": model.Finding{}.Advised("Mend it:", "kubectl", "edit", "clusterrole/a."),
		"--allow volume-data":         model.Finding{}.Offering(allow),
		"meshctl explain volume-data": model.Finding{}.Advised("Wait for it."),
	} {
		var out strings.Builder
		s := &Screen{
			Settings: Settings{Command: func([]string) string { return "" }},
			page:     styledPage(&out, false, func() int { return 40 }),
		}
		f.Code, f.Severity = model.VolumeData, model.Blocker
		s.showFindings(model.Findings{f})
		if !strings.Contains(out.String(), "\n    "+want+"\n") &&
			!strings.Contains(out.String(), "\n      "+want+"\n") {
			t.Errorf("no line is just %s:\n%s", want, out.String())
		}
	}
}

func TestOnlyVersionNumbersFold(t *testing.T) {
	for change, folds := range map[model.SettingChange]bool{
		{Path: "image", Old: "proxy:1.2.3", New: "proxy:1.3.0", ByChart: true}:             true,
		{Path: "tag", Old: "1.2.3", New: "1.3.0", ByChart: true}:                           true,
		{Path: "tag", Old: "1.2.3", New: "1.3.0"}:                                          false,
		{Path: "imageRegistry", Old: "10.0.0.5:5000", New: "10.1.0.5:5000", ByChart: true}: false,
		{Path: "staging", Old: "1.2.3", New: "1.2.4", ByChart: true}:                       false,
		{Path: "image", Old: "proxy:1.2.3", New: "other:1.2.4", ByChart: true}:             false,
	} {
		if movesOnlyAVersion(change) != folds {
			t.Errorf("%+v should fold: %t", change, folds)
		}
	}
}

func TestHelpFitsTheWindowAndKeepsItsExamples(t *testing.T) {
	const example = "     meshctl uninstall linkerd --foreign keep --workloads unmesh\n"
	const text = example + "   --foreign POLICY        what to do about other software in the mesh's namespaces\n"
	for width, want := range map[int]string{
		0: text,
		70: example + "   --foreign POLICY        what to do about other software in the\n                          " +
			" mesh's namespaces\n",
		50: example + "   --foreign POLICY\n        what to do about other software in the\n        mesh's " +
			"namespaces\n",
	} {
		var out strings.Builder
		styledPage(&out, false, func() int { return width }).help(text)
		if out.String() != want {
			t.Errorf("at %d columns:\n%s", width, out.String())
		}
	}
}

func TestManualExplainsExactlyTheCodes(t *testing.T) {
	page, pageErr := os.ReadFile("../../docs/findings.md")
	source, sourceErr := os.ReadFile("../../model/finding.go")
	if pageErr != nil || sourceErr != nil {
		t.Fatal(pageErr, sourceErr)
	}
	manual := ParseManual(string(page))
	codes := regexp.MustCompile(`Code = "(.*)"`).FindAllStringSubmatch(string(source), -1)
	for _, code := range codes {
		if entry, err := manual.Lookup(code[1]); err != nil || entry.Title == "" || entry.Text == "" {
			t.Errorf("%s: %v", code[1], err)
		}
	}
	if len(manual) != len(codes) {
		t.Errorf("%d entries for %d codes", len(manual), len(codes))
	}
}

func TestAPlanOpensWithItsVerdict(t *testing.T) {
	for want, report := range map[string]*lifecycle.Report{
		"✓ This plan is not blocked.": {Status: lifecycle.Planned},
		"✓ This plan is not blocked, but read its warnings.": {
			Status: lifecycle.Planned, Findings: model.Findings{{Severity: model.Warning}},
		},
		"✗ This plan is blocked.": {Status: lifecycle.Blocked, Findings: model.Findings{{Severity: model.Blocker}}},
	} {
		var out strings.Builder
		report.Title, report.Steps = "Title", []plan.Step{{Action: plan.Delete}}
		(&Screen{page: styledPage(&out, false, func() int { return 0 })}).showPlan(report)
		if !strings.HasPrefix(out.String(), "Title\n"+want+"\n") {
			t.Errorf("want %q at the top of:\n%s", want, &out)
		}
	}
}

func TestTheBarShowsWorkloadsWavesAndTimeLeft(t *testing.T) {
	start := time.Now()
	at := func(done, wave int) lifecycle.Event {
		return lifecycle.Event{Step: plan.Step{Wave: wave}, Workloads: 8, WorkloadsDone: done, Waves: 4}
	}
	for want, r := range map[string]rollout{
		"": {Event: at(8, 4)},
		"  ░░░░░░░░░░░░░░░░░░░░ 0 of 8 workloads, wave 1 of 4": {Event: at(0, 1), began: start},
		"  █████░░░░░░░░░░░░░░░ 2 of 8 workloads, wave 2 of 4, about " + prose.Age(30*time.Minute) + " left": {
			Event: at(2, 2), began: start.Add(-10 * time.Minute), lastWave: start,
		},
	} {
		if got := r.bar(start); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
