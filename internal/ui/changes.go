package ui

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/meshctl/meshctl/internal/prose"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

// diffLines is how much of a diff shows without -v.
const diffLines = 12

var changeMarks = map[string]string{"create": "+", "change": "~", "delete": "-", "keep": "="}

// showChanges lists what a release's objects undergo. Unless verbose, objects with the same fate share an entry.
func (s *Screen) showChanges(changes []plan.Change) {
	for _, group := range groupBy(changes, func(c plan.Change) string {
		if s.Verbose || c.Action == "delete" {
			return c.Object.String()
		}
		return c.Action + strings.Join(editsOf(c.Diff), "")
	}) {
		refs := make([]model.Ref, len(group))
		for i, change := range group {
			refs[i] = change.Object
		}
		subject := prose.Some(refs, 3)
		if len(refs) > 3 {
			subject = countKinds(refs) + "; -v lists them"
		}
		if group[0].Diff != "" && len(editsOf(group[0].Diff)) == 0 && !s.Verbose {
			subject = "only version numbers: " + subject
		}
		s.line("       "+changeMarks[group[0].Action]+" ", s.plain, subject)
		s.showDiff(group[0].Diff)
	}
}

func linesOf(diff string) []string {
	return strings.FieldsFunc(diff, func(r rune) bool { return r == '\n' })
}

var (
	versionNumber = regexp.MustCompile(`\d+\.\d+\.\d+`)
	address       = regexp.MustCompile(`\d+\.\d+\.\d+\.\d+`)
	// versionLine tells a version from other numbers with dots.
	versionLine = regexp.MustCompile(`(?i)version|image|chart|created-by|tag\b|[a-z]-\d+\.\d+\.\d+$`)
)

// editsOf returns a diff's changed lines, without those in which only a version number moves.
func editsOf(diff string) []string {
	edits := slices.DeleteFunc(linesOf(diff), func(line string) bool { return line[0] != '+' && line[0] != '-' })
	balance := map[string]int{}
	shape := func(line string) string {
		if !versionNumber.MatchString(line) || !versionLine.MatchString(line) || address.MatchString(line) {
			return line
		}
		return versionNumber.ReplaceAllString(line[1:], "")
	}
	for _, line := range edits {
		balance[shape(line)] += map[byte]int{'+': 1, '-': -1}[line[0]]
	}
	return slices.DeleteFunc(edits, func(line string) bool { return balance[shape(line)] == 0 })
}

func (s *Screen) showDiff(diff string) {
	const indent = "           "
	lines := linesOf(diff)
	if !s.Verbose {
		lines = editsOf(diff)
	}
	for i, line := range lines {
		style := s.dim
		switch {
		case i == diffLines && !s.Verbose:
			s.line(indent, s.dim, fmt.Sprintf("… and %s; -v shows them.", prose.Count(len(lines)-i, "more line")))
			return
		case line[0] == '+':
			style = s.ok
		case line[0] == '-':
			style = s.bad.UnsetBold()
		}
		s.verbatim(indent, style, line)
	}
}
