package ui

import (
	"fmt"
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
		subject := prose.Some(refs, 2)
		if len(refs) > 2 {
			subject = countKinds(refs) + "; -v lists them"
		}
		s.line("       "+changeMarks[group[0].Action]+" ", s.plain, subject)
		s.showDiff(group[0].Diff)
	}
}

func linesOf(diff string) []string {
	return strings.FieldsFunc(diff, func(r rune) bool { return r == '\n' })
}

func editsOf(diff string) []string {
	return slices.DeleteFunc(linesOf(diff), func(line string) bool { return line[0] != '+' && line[0] != '-' })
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
