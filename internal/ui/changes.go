package ui

import (
	"strings"

	"github.com/meshctl/meshctl/internal/prose"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

var changeMarks = map[string]string{"create": "+", "change": "~", "delete": "-", "keep": "="}

// showChanges lists the objects that a release creates, deletes and keeps. Those that it changes are among the
// settings, so only -v lists them, with their diffs.
func (s *Screen) showChanges(changes []plan.Change) {
	for _, group := range groupBy(changes, func(c plan.Change) string {
		if s.Verbose || c.Action == "delete" {
			return c.Object.String()
		}
		return c.Action
	}) {
		if group[0].Action == "change" && !s.Verbose {
			continue
		}
		refs := make([]model.Ref, len(group))
		for i, change := range group {
			refs[i] = change.Object
		}
		subject := prose.Some(refs, 3)
		if len(refs) > 3 {
			subject = countKinds(refs) + "; -v lists them"
		}
		s.line("       "+changeMarks[group[0].Action]+" ", s.plain, subject)
		if !s.foldsDiffs {
			s.showDiff(group[0].Diff)
		}
	}
}

func linesOf(diff string) []string {
	return strings.FieldsFunc(diff, func(r rune) bool { return r == '\n' })
}

func (s *Screen) showDiff(diff string) {
	for _, line := range linesOf(diff) {
		style := s.dim
		switch line[0] {
		case '+':
			style = s.ok
		case '-':
			style = s.bad.UnsetBold()
		}
		s.verbatim("           ", style, line)
	}
}
