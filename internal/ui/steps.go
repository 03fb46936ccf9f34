package ui

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/prose"
	"github.com/meshctl/meshctl/internal/steps"
	"github.com/meshctl/meshctl/lifecycle"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

// showStages outlines a staged job. The steps that follow are only those of its next part.
func (s *Screen) showStages(stages []lifecycle.Stage) {
	if len(stages) == 0 {
		return
	}
	s.blank()
	s.line("", s.bold, "Stages")
	marks := map[plan.State]string{plan.Done: "✓", plan.Failed: "✗"}
	for _, stage := range stages {
		s.line("  "+cmp.Or(marks[stage.State], "·")+" ", s.plain, stage.Name+": "+stage.Summary)
	}
}

func (s *Screen) showSteps(steps []plan.Step, staged bool) {
	if len(steps) == 0 {
		return
	}
	s.blank()
	s.line("", s.bold, map[bool]string{false: "Plan",
		true: "First steps; the later ones are planned in their turn"}[staged])
	s.showComponents(steps)
}

func (s *Screen) showComponents(all []plan.Step) {
	groups := groupBy(all, func(step plan.Step) string { return step.Component })
	column := 0
	for _, group := range groups {
		column = min(max(column, len(group[0].Component)), 30)
	}
	for i, group := range groups {
		if prefix := fmt.Sprintf("%3d  %-*s  ", i+1, column, group[0].Component); s.width() == 0 ||
			s.width() > len(prefix)+40 {
			s.line(prefix, s.plain, summarise(group))
		} else {
			s.line(fmt.Sprintf("%3d  ", i+1), s.plain, group[0].Component+": "+summarise(group))
		}
		for _, step := range group {
			if s.Verbose {
				s.line("       ", s.dim, steps.Describe(step))
			}
			s.showChanges(step.Changes)
		}
	}
}

// summarise words a component's steps, with one clause for each run of like steps.
func summarise(group []plan.Step) string {
	oneKind := !slices.ContainsFunc(group, func(s plan.Step) bool {
		return s.Action != plan.Wait && s.Object.Kind != group[0].Object.Kind
	})
	rest := slices.DeleteFunc(slices.Clone(group), func(s plan.Step) bool {
		// Waits between objects of one kind tell a person nothing.
		return steps.WordingOf(s.Action).Implied || oneKind && s.Action == plan.Wait
	})
	var clauses []string
	previous := ""
	for len(rest) > 0 {
		first := rest[0]
		var objects []model.Ref
		for ; len(rest) > 0 && rest[0].Action == first.Action; rest = rest[1:] {
			objects = append(objects, rest[0].Object)
		}
		switch wording := steps.WordingOf(first.Action); {
		case wording.Verb == previous && previous != "":
			clauses = append(clauses, countKinds(objects))
		case wording.Verb != "":
			clauses = append(clauses, wording.Verb+" "+countKinds(objects))
			previous = wording.Verb
		case wording.Clause != nil:
			clauses = append(clauses, wording.Clause(first))
			previous = ""
		}
		// A rollback has the same pair of clauses for each layer of releases.
		if n := len(clauses); n >= 4 && slices.Equal(clauses[n-4:n-2], clauses[n-2:]) {
			clauses = clauses[:n-2]
		}
	}
	if len(clauses) == 0 {
		return steps.Describe(group[0])
	}
	return strings.Join(clauses, "; then ")
}

func shortKind(kind string) string {
	if strings.HasSuffix(kind, "WebhookConfiguration") {
		return "webhook configuration"
	}
	return strings.Replace(kind, "CustomResourceDefinition", "CRD", 1)
}

// countKinds names a few objects, and counts many by kind.
func countKinds(refs []model.Ref) string {
	groups := groupBy(refs, func(ref model.Ref) string { return shortKind(ref.Kind) })
	slices.SortStableFunc(groups, func(a, b []model.Ref) int { return len(b) - len(a) })
	var parts []string
	rest := len(refs)
	for _, group := range groups[:min(len(groups), 3)] {
		kind := shortKind(group[0].Kind)
		if len(refs) == 1 && kind != "Secret" || kind == "Namespace" {
			names := make([]string, len(group))
			for i, ref := range group {
				names[i] = ref.Path()
			}
			parts = append(parts, kind+" "+prose.Some(names, 5))
		} else {
			parts = append(parts, prose.Count(len(group), kind))
		}
		rest -= len(group)
	}
	if rest > 0 {
		return fmt.Sprintf("%s and %d more", strings.Join(parts, ", "), rest)
	}
	return strings.Join(parts, ", ")
}

func (s *Screen) showKept(objects []cleanup.Kept) {
	if len(objects) == 0 {
		return
	}
	s.blank()
	s.line("", s.bold, "Kept")
	for _, group := range groupBy(objects, func(k cleanup.Kept) string { return k.Reason }) {
		names := make([]string, len(group))
		for i, kept := range group {
			names[i] = shortKind(kept.Object.Kind) + " " + kept.Object.Path()
		}
		s.line("     ", s.plain, prose.Some(names, s.limit(3, len(names)))+" ("+group[0].Reason+")")
	}
}
