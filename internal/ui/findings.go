package ui

import (
	"fmt"
	"slices"
	"strings"

	"github.com/meshctl/meshctl/internal/prose"
	"github.com/meshctl/meshctl/model"
)

// shownPerGroup is how many like findings are shown before the rest fold into a count.
const shownPerGroup = 5

// groupBy keeps the order of first appearance.
func groupBy[T any, K comparable](items []T, key func(T) K) [][]T {
	var groups [][]T
	index := map[K]int{}
	for _, item := range items {
		k := key(item)
		if _, seen := index[k]; !seen {
			index[k], groups = len(groups), append(groups, nil)
		}
		groups[index[k]] = append(groups[index[k]], item)
	}
	return groups
}

func (s *Screen) showFindings(findings model.Findings) {
	for _, group := range groupBy(findings, func(f model.Finding) string { return string(f.Severity) + string(f.Code) }) {
		s.blank()
		s.showHeading(group[0], len(group))
		shown := group
		if !s.Verbose {
			shown = group[:min(len(group), shownPerGroup)]
		}
		for i, f := range shown {
			s.line("    ", s.plain, f.Message)
			if s.Verbose && len(f.Related) > 1 {
				for _, ref := range f.Related {
					s.line("      ", s.dim, ref.String())
				}
			}
			if advice := adviceOf(f); advice != "" && (i == len(shown)-1 || advice != adviceOf(shown[i+1])) {
				s.verbatim("    → ", s.plain, advice)
			}
		}
		if rest := len(group) - len(shown); rest > 0 {
			s.line("    ", s.dim, fmt.Sprintf("… and %d more; -v lists them all.", rest))
		}
		s.showChoices(group)
	}
}

func (s *Screen) showHeading(f model.Finding, count int) {
	label, style := "· Note", s.dim
	switch f.Severity {
	case model.Blocker:
		label, style = "✗ Blocked", s.bad
	case model.Error:
		label, style = "✗ Error", s.bad
	case model.Warning:
		label, style = "! Warning", s.warn
	case model.Info:
	}
	entry, _ := s.Manual.Lookup(string(f.Code))
	code := string(f.Code)
	if count > 1 {
		code += fmt.Sprintf(" × %d", count)
	}
	s.line("", style, fmt.Sprintf("%s: %s [%s]", label, entry.Title, code))
}

// adviceOf is the remedy without the flags that showChoices spells out.
func adviceOf(f model.Finding) string {
	advice, _, _ := strings.Cut(f.Remedy, "Add --")
	if len(f.Choices) == 0 && advice != "" {
		return f.Remedy
	}
	return strings.TrimSpace(advice)
}

func (s *Screen) showChoices(group model.Findings) {
	var offered []string
	for _, f := range group {
		for _, choice := range f.Choices {
			flags := prose.Command(choice.Flags...)
			if slices.Contains(offered, flags) {
				continue
			}
			offered = append(offered, flags)
			if command := s.Command(choice.Flags); command != "" {
				s.line("  ", s.dim, "To "+choice.Effect+":")
				s.verbatim("    ", s.bold, command)
			} else {
				s.line("  ", s.dim, "To "+choice.Effect+", plan with:")
				s.verbatim("    ", s.bold, flags)
			}
		}
	}
}
