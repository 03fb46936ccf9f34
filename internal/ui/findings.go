package ui

import (
	"fmt"
	"slices"
	"strings"

	"github.com/meshctl/meshctl/internal/gate"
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
			index[k] = len(groups)
			groups = append(groups, nil)
		}
		groups[index[k]] = append(groups[index[k]], item)
	}
	return groups
}

func (s *Screen) showFindings(findings model.Findings) {
	for _, group := range groupBy(findings, func(f model.Finding) string {
		return string(f.Severity) + string(f.Code)
	}) {
		s.blank()
		if group[0].Code == model.MissingPermission && group[0].Severity == model.Warning && len(group) > 1 &&
			!s.Verbose {
			s.line("", s.warn, fmt.Sprintf("! Warning: the run needs %d rights that you lack; -v lists them [%s]",
				len(group), group[0].Code))
			continue
		}
		s.showHeading(group[0], len(group))
		shown := group
		// The differences are all that a diff has to say.
		if isDifference := group[0].Severity == model.Error && (group[0].Code == model.Drift ||
			group[0].Code == model.HandEdit); !s.Verbose && !isDifference {
			shown = folded(group)
		}
		for i, f := range shown {
			message, _, _ := strings.Cut(f.Message, gate.LastLines)
			s.showMessage(message, f.Code)
			for _, line := range f.Output {
				s.verbatim("    │ ", s.dim, line)
			}
			if s.Verbose && len(f.Related) > 1 {
				for _, ref := range f.Related {
					s.line("      ", s.dim, ref.String())
				}
			}
			if rest := len(group) - len(shown); rest > 0 && i == len(shown)-1 {
				s.line("    ", s.dim, fmt.Sprintf("… and %d more; -v lists them all.", rest))
			}
			if i == len(shown)-1 || f.Advice.String() != shown[i+1].Advice.String() {
				s.showAdvice(f.Advice)
			}
		}
		s.showChoices(group)
		if group[0].Severity == model.Blocker && !slices.ContainsFunc(shown, offersCommand) {
			s.showCommand("learn more", "meshctl explain "+string(group[0].Code))
		}
	}
}

// folded returns the first findings of a group, and every blocker that asks for something else than they do.
// One flag accepts the whole group, so no other sort of harm may hide in it.
func folded(group model.Findings) (shown model.Findings) {
	for i, f := range group {
		advised := func(other model.Finding) bool { return other.Advice.Text == f.Advice.Text }
		if i < shownPerGroup || f.Severity == model.Blocker && !slices.ContainsFunc(shown, advised) {
			shown = append(shown, f)
		}
	}
	return shown
}

// showMessage gives each field of a long list of differences a line.
func (s *Screen) showMessage(message string, code model.Code) {
	const long = 200
	if len(message) <= long || code != model.Drift && code != model.HandEdit && code != model.SettingLost {
		s.line("    ", s.plain, message)
		return
	}
	indent := "    "
	for part := range strings.SplitAfterSeq(message, "; ") {
		s.line(indent, s.plain, strings.TrimSpace(part))
		indent = "      "
	}
}

func offersCommand(f model.Finding) bool { return len(f.Choices) > 0 || len(f.Advice.Command) > 0 }

// showAdvice gives a command a line of its own, which no wrapping or punctuation spoils.
func (s *Screen) showAdvice(advice model.Advice) {
	command := prose.Command(advice.Command...)
	switch {
	case advice.Text != "":
		s.line("    → ", s.plain, advice.Text)
		if command != "" {
			s.verbatim("      ", s.bold, command)
		}
	case command != "":
		s.verbatim("    → ", s.bold, command)
	}
}

func (s *Screen) showCommand(purpose, command string) {
	s.line("  ", s.dim, "To "+purpose+":")
	s.verbatim("    ", s.bold, command)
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
				s.showCommand(choice.Effect, command)
			} else {
				s.showCommand(choice.Effect+", plan with", flags)
			}
		}
	}
	if flags := allowOne(group); flags != nil {
		s.showCommand("accept only the first object, give instead", prose.Command(flags...))
	}
}

// allowOne returns the flags that accept the first object's blockers, where the code alone would accept others' too.
func allowOne(group model.Findings) []string {
	first := group[0]
	tried := model.Findings{first}
	tried.Accept([]model.Code{first.Code.For(first.Object.Kind, first.Object.Path())})
	if tried[0].Severity == first.Severity || first.Code.ChangesWholeRun() || first.Object.Name == "" ||
		!slices.ContainsFunc(group, func(f model.Finding) bool { return f.Object != first.Object }) {
		return nil
	}
	return []string{"--allow", string(first.Code) + "=" + first.Object.Kind + "/" + first.Object.Path()}
}
