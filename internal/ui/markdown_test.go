package ui

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/yuin/goldmark"

	"github.com/meshctl/meshctl/lifecycle"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

// outsideCode renders a comment, and returns the page without its code blocks.
func outsideCode(t *testing.T, report *lifecycle.Report) (comment, page string) {
	t.Helper()
	var text, html strings.Builder
	if err := WriteMarkdown(&text, report, Settings{Verbose: true}); err != nil {
		t.Fatal(err)
	}
	if err := goldmark.Convert([]byte(text.String()), &html); err != nil {
		t.Fatal(err)
	}
	return text.String(), regexp.MustCompile(`(?s)<pre><code.*?</code></pre>`).ReplaceAllString(html.String(), "")
}

func reportWith(text string, count int) *lifecycle.Report {
	report := &lifecycle.Report{Command: "upgrade", Status: lifecycle.Blocked, Title: text, Cluster: text, Notes: []string{text}}
	for i := range count {
		ref := model.Ref{Kind: "ConfigMap", Name: fmt.Sprint(text, i)}
		report.Findings = append(report.Findings, model.Finding{Code: model.HandEdit, Severity: model.Blocker, Message: ref.Name})
		report.Steps = append(report.Steps, plan.Step{
			Action: plan.Upgrade, Component: ref.Name, Changes: []plan.Change{{Action: "change", Object: ref, Diff: "+" + text + "\n", Settings: []model.SettingChange{{Path: text}}}},
		})
	}
	return report
}

func TestTextFromTheClusterStaysInCodeBlocks(t *testing.T) {
	for _, attack := range []string{"\n```\n", "\r````\r", strings.Repeat("x ", 49) + "``` ", "</details></code></pre>", "\n~~~\n", " | "} {
		one := reportWith(attack+"@everyone <img src=x> [a](b)", 2)
		one.Context, one.Document = one.Title, one.Title
		for _, report := range []*lifecycle.Report{one, {Title: one.Title, Clusters: []*lifecycle.Report{one}}} {
			if comment, page := outsideCode(t, report); strings.Contains(page, "everyone") || !strings.Contains(comment, "everyone") {
				t.Errorf("%q gives:\n%s", attack, page)
			}
		}
	}
}

func TestCommentFitsAndSaysWhatItCut(t *testing.T) {
	for _, c := range []struct {
		text  string
		count int
		cut   bool
	}{{"short", 3, false}, {"many", 20000, true}, {strings.Repeat("é", 50000), 3, true}} {
		comment, page := outsideCode(t, reportWith(c.text, c.count))
		order := regexp.MustCompile(`(?s)^### meshctl upgrade: blocked\n.*#### Blockers.*#### Steps.*<details><summary>Diffs`)
		if len(comment) > commentSize || !utf8.ValidString(comment) || !order.MatchString(comment) || strings.Contains(page, "was cut") != c.cut {
			t.Errorf("%d of %.10s: %d bytes:\n%s", c.count, c.text, len(comment), page)
		}
	}
}
