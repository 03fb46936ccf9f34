package ui

import (
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/prose"
	"github.com/meshctl/meshctl/lifecycle"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

// verbs word the actions that are worth a place in a component's one-line summary.
var verbs = map[plan.Action]string{
	plan.Delete: "delete", plan.ForceDelete: "force-delete", plan.RemoveWebhooks: "remove dead entries from", plan.RemoveFinalizer: "remove the finalizer from",
	plan.RemoveMarks: "unmark", plan.RunHook: "run hooks:", plan.Roll: "roll", plan.Nudge: "wake", plan.ForceFinalize: "force-finalize",
	plan.ReviveNamespace: "create and delete", plan.DisableConversion: "turn off conversion for", plan.RestoreConversion: "restore conversion for",
	plan.CreateNamespace: "create", plan.ApplyCRD: "apply", plan.Adopt: "adopt", plan.RepairRecord: "repair", plan.Create: "create", plan.Replace: "put back",
}

// phrases word the actions that need no object.
var phrases = map[plan.Action]string{
	plan.Sweep: "delete what was made at run time since", plan.Recheck: "look again", plan.Verify: "confirm with a fresh look",
	plan.WaitRepaired: "wait until gone", plan.WaitReady: "wait until usable", plan.WaitUnenrolled: "wait until ambient pods have left",
	plan.Probe: "prove that injection works", plan.Rollback: "roll back on failure",
}

func (s *Screen) showSteps(steps []plan.Step) {
	if len(steps) == 0 {
		return
	}
	s.blank()
	s.line("", s.bold, "Plan")
	s.showComponents(steps)
}

func (s *Screen) showComponents(steps []plan.Step) {
	groups := groupBy(steps, func(step plan.Step) string { return step.Component })
	column := 0
	for _, group := range groups {
		column = min(max(column, len(group[0].Component)), 28)
	}
	for i, group := range groups {
		if prefix := fmt.Sprintf("%3d  %-*s  ", i+1, column, group[0].Component); s.width() == 0 || s.width() > len(prefix)+40 {
			s.line(prefix, s.plain, summarise(group))
		} else {
			s.line(fmt.Sprintf("%3d  ", i+1), s.plain, group[0].Component+": "+summarise(group))
		}
		for _, step := range group {
			if s.Verbose {
				s.line("       ", s.dim, describe(step))
			}
			s.showChanges(step.Changes)
		}
	}
}

// summarise words a component's steps, with one clause for each run of like steps.
func summarise(steps []plan.Step) string {
	var clauses []string
	previous := ""
	for len(steps) > 0 {
		step := steps[0]
		n := slices.IndexFunc(steps, func(s plan.Step) bool {
			return s.Action != step.Action && (step.Action != plan.Roll || s.Action != plan.WaitRollout)
		})
		if n < 0 {
			n = len(steps)
		}
		switch verb := verbs[step.Action]; {
		case verb != "":
			clauses, previous = append(clauses, strings.TrimPrefix(verb+" ", previous+" ")+census(steps[:n])), verb
		case step.Action == plan.Install || step.Action == plan.Upgrade:
			clauses, previous = append(clauses, step.Reason), ""
		case phrases[step.Action] != "":
			clauses, previous = append(clauses, phrases[step.Action]), ""
		}
		steps = steps[n:]
	}
	if len(clauses) == 0 {
		return "wait"
	}
	return strings.Join(clauses, "; then ")
}

// census names a few objects, and counts many by kind.
func census(steps []plan.Step) string {
	var refs []model.Ref
	for _, step := range steps {
		if step.Action != plan.WaitRollout {
			refs = append(refs, step.Object)
		}
	}
	return countKinds(refs)
}

func shortKind(kind string) string {
	if strings.HasSuffix(kind, "WebhookConfiguration") {
		return "webhook configuration"
	}
	return strings.Replace(kind, "CustomResourceDefinition", "CRD", 1)
}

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

// describe words one step.
func describe(step plan.Step) string {
	switch {
	case step.Action == plan.Wait:
		return "wait until gone: " + step.Reason
	case step.Action == plan.Install || step.Action == plan.Upgrade || step.Action == plan.Rollback:
		return step.Reason
	case phrases[step.Action] != "":
		return phrases[step.Action]
	case step.Object.Name == "":
		return strings.ReplaceAll(string(step.Action), "-", " ")
	}
	return strings.ReplaceAll(string(step.Action), "-", " ") + " " + step.Object.String()
}

// showChanges lists what a release's objects undergo. New objects are only counted, and long diffs cut, unless verbose.
func (s *Screen) showChanges(changes []plan.Change) {
	const diffLines = 12
	marks := map[string]string{"create": "+", "change": "~", "delete": "-", "keep": "="}
	var created []model.Ref
	for _, change := range changes {
		if change.Action == "create" && !s.Verbose {
			created = append(created, change.Object)
			continue
		}
		s.line("       "+marks[change.Action]+" ", s.plain, change.Object.String())
		lines := strings.FieldsFunc(change.Diff, func(r rune) bool { return r == '\n' })
		for i, line := range lines {
			style := s.dim
			if i == diffLines && !s.Verbose {
				s.line("           ", s.dim, fmt.Sprintf("… %s more; -v shows them.", prose.Count(len(lines)-i, "line")))
				break
			} else if line[0] == '+' {
				style = s.ok
			} else if line[0] == '-' {
				style = s.bad.UnsetBold()
			}
			s.verbatim("           ", style, line)
		}
	}
	if len(created) > 5 {
		s.line("       + ", s.plain, countKinds(created)+"; -v lists them")
	} else if len(created) > 0 {
		s.line("       + ", s.plain, prose.Some(created, 5))
	}
}

func (s *Screen) showKept(report *lifecycle.Report) {
	if len(report.Kept) == 0 {
		return
	}
	s.blank()
	s.line("", s.bold, "Kept")
	for _, group := range groupBy(report.Kept, func(k cleanup.Kept) string { return k.Reason }) {
		names := make([]string, len(group))
		for i, kept := range group {
			names[i] = shortKind(kept.Object.Kind) + " " + kept.Object.Path()
		}
		limit := 3
		if s.Verbose {
			limit = len(names)
		}
		s.line("     ", s.plain, prose.Some(names, limit)+" ("+group[0].Reason+")")
	}
}

func (s *Screen) showMeshes(meshes []lifecycle.MeshStatus) {
	for _, m := range meshes {
		s.blank()
		if m.Installed {
			s.line("", s.bold, fmt.Sprintf("%s %s, with %s", m.Name, m.Version, prose.Count(m.MeshedPods, "meshed pod")))
		} else {
			s.line("", s.bold, fmt.Sprintf("%s is gone, but has left remnants and %s; see meshctl cleanup --plan", m.Name, prose.Count(m.MeshedPods, "meshed pod")))
			continue
		}
		var table strings.Builder
		columns := tabwriter.NewWriter(&table, 0, 0, 2, ' ', 0)
		_, _ = fmt.Fprintln(columns, "COMPONENT\tNAMESPACE\tRELEASE\tVERSION\tSTATE")
		for _, c := range m.Components {
			cells := []string{c.Name, c.Namespace, c.Release, c.Version, c.State}
			for i, cell := range cells {
				if cells[i] = Harmless(cell); cell == "" {
					cells[i] = "-"
				}
			}
			_, _ = fmt.Fprintln(columns, strings.Join(cells, "\t"))
		}
		_ = columns.Flush()
		for line := range strings.Lines(table.String()) {
			s.verbatim("  ", s.plain, strings.TrimSuffix(line, "\n"))
		}
	}
}
