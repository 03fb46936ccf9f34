package ui

import (
	"fmt"
	"slices"
	"strings"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/prose"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

// verbs word the actions that are worth a place in a component's one-line summary.
var verbs = map[plan.Action]string{
	plan.Delete: "delete", plan.ForceDelete: "force-delete", plan.RemoveWebhooks: "remove entries from", plan.RemoveFinalizer: "remove the finalizer from",
	plan.RemoveMarks: "remove the marks from", plan.RunHook: "run hooks:", plan.Roll: "roll", plan.Nudge: "prompt the controller of", plan.ForceFinalize: "force-finalize",
	plan.ReviveNamespace: "create and delete", plan.DisableConversion: "turn off conversion for", plan.RestoreConversion: "restore conversion for",
	plan.CreateNamespace: "create", plan.ApplyCRD: "apply", plan.Adopt: "adopt", plan.RepairRecord: "repair", plan.Create: "create", plan.Replace: "put back",
	plan.Merge: "give your additions back to", plan.BindVolume: "free for its claim", plan.AddRevision: "add the revision",
}

// phrases word the actions that need no object.
var phrases = map[plan.Action]string{
	plan.Sweep: "sweep up what controllers made meanwhile", plan.Recheck: "look again", plan.Verify: "confirm with a fresh look",
	plan.WaitRepaired: "wait until gone", plan.WaitReady: "wait until usable", plan.WaitUnenrolled: "wait until ambient pods have left",
	plan.Probe: "prove that injection works", plan.Rollback: "roll back",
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
		column = min(max(column, len(group[0].Component)), 30)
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
	first := steps[0]
	if !slices.ContainsFunc(steps, func(s plan.Step) bool { return s.Action != plan.Wait && s.Object.Kind != steps[0].Object.Kind }) {
		// Waits between objects of one kind tell a person nothing.
		steps = slices.DeleteFunc(slices.Clone(steps), func(s plan.Step) bool { return s.Action == plan.Wait })
	}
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
		return describe(first)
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
	case verbs[step.Action] != "":
		return strings.TrimSuffix(verbs[step.Action], "s:") + " " + step.Object.String()
	case step.Object.Name == "":
		return strings.ReplaceAll(string(step.Action), "-", " ")
	}
	return "wait for the rollout of " + step.Object.String()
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
		limit := 3
		if s.Verbose {
			limit = len(names)
		}
		s.line("     ", s.plain, prose.Some(names, limit)+" ("+group[0].Reason+")")
	}
}
