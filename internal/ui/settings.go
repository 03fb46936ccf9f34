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

// chartSettingsShown is how many of the changes that a chart's new version brings are shown without -v.
const chartSettingsShown = 8

// setting is one change, with an object in which it happens.
type setting struct {
	model.SettingChange
	in model.Ref
}

var (
	versionNumber = regexp.MustCompile(`\d+\.\d+\.\d+`)
	address       = regexp.MustCompile(`\d+\.\d+\.\d+\.\d+`)
	// versionLine tells a version from other numbers with dots.
	versionLine = regexp.MustCompile(`(?i)version|image|chart|created-by|tag\b|[a-z]-\d+\.\d+\.\d+"?$`)
)

// movesOnlyAVersion reports whether a change says no more than the plan's title.
func movesOnlyAVersion(c model.SettingChange) bool {
	return c.ByChart && c.Old != c.New && versionLine.MatchString(c.Path+" "+c.Old) && !address.MatchString(c.Old) &&
		versionNumber.ReplaceAllString(c.Old, "") == versionNumber.ReplaceAllString(c.New, "")
}

// showSettings shows each change once, with all the objects that it happens in. What was asked for, and what is a hand
// edit, comes first and is never cut.
func (s *Screen) showSettings(steps []plan.Step) {
	var asked, byChart []setting
	for _, step := range steps {
		for _, change := range step.Changes {
			for _, c := range change.Settings {
				if !c.ByChart {
					asked = append(asked, setting{c, change.Object})
				} else if s.Verbose || !movesOnlyAVersion(c) {
					byChart = append(byChart, setting{c, change.Object})
				}
			}
		}
	}
	// A value that is replaced says more than one that is new.
	slices.SortStableFunc(byChart, func(a, b setting) int {
		return strings.Count(a.Old, "unset") - strings.Count(b.Old, "unset")
	})
	s.showSettingGroups("Settings", asked, len(asked))
	s.showSettingGroups("Settings that the new charts change", byChart, s.limit(chartSettingsShown, len(byChart)))
}

func (s *Screen) showSettingGroups(title string, settings []setting, most int) {
	if len(settings) == 0 {
		return
	}
	s.blank()
	s.line("", s.bold, title)
	groups := groupBy(settings, func(one setting) model.SettingChange { return one.SettingChange })
	objectsOf := func(group []setting) string {
		refs := make([]model.Ref, len(group))
		for i, one := range group {
			refs[i] = one.in
		}
		return prose.Some(refs, s.limit(2, len(refs)))
	}
	for _, alike := range groupBy(groups[:min(most, len(groups))], objectsOf) {
		s.line("  ", s.dim, objectsOf(alike[0]))
		for _, group := range alike {
			c := group[0]
			text := fmt.Sprintf("%s: %s → %s", strings.TrimPrefix(c.Path, "spec.template.spec."), c.Old, c.New)
			if c.ByChart && !s.Verbose && strings.Contains(c.Old, `\n`) && strings.Contains(c.New, `\n`) {
				// Two scraps of a long template would only mislead.
				text = c.Path + ": its text changes; -v shows how"
			} else if c.Editor != "" {
				text += " (erases a hand edit)"
			}
			s.line("    ", s.plain, text)
		}
	}
	if len(groups) > most {
		s.line("  ", s.dim, fmt.Sprintf("… and %d more; -v lists them.", len(groups)-most))
	}
}
