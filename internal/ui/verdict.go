package ui

import (
	"fmt"
	"slices"
	"time"

	"github.com/meshctl/meshctl/internal/prose"
	"github.com/meshctl/meshctl/lifecycle"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

func (s *Screen) showVerdict(whole *lifecycle.Report, errors *page) {
	report := combined(whole)
	switch status := report.Status; {
	case slices.Contains([]string{"status", "history", "backups"}, report.Command) && status == lifecycle.Succeeded:
	case status == lifecycle.Failed:
		errors.line("", errors.bad, "✗ "+report.Error)
		s.showUnfinished(whole)
	case status == lifecycle.Blocked && s.asked && report.Error != "":
		s.line("", s.plain, "Not confirmed. Nothing was changed.")
	case status == lifecycle.Blocked && report.Error != "":
		s.line("", s.bad, "✗ Not confirmed: nothing was changed. Add --yes to carry out this plan.")
	case status == lifecycle.Blocked && report.Command == "review":
		s.line("", s.bad, "✗ Blocked: decide on the above before this is merged.")
	case report.Command == "review":
		s.line("", s.ok, "✓ Nothing blocks this change"+butWarnings(report)+".")
	case status == lifecycle.Blocked:
		s.line("", s.bad, "✗ Blocked: nothing was changed.")
	case status == lifecycle.Paused:
		s.line("", s.ok, "✓ Paused. The job is unfinished.")
	case status == lifecycle.Planned && len(report.Stages) > 0:
		s.line("", s.ok, "✓ Nothing blocks this plan"+butWarnings(report)+". Nothing was changed.")
	case report.Command == "check":
		s.line("", s.ok, "✓ No errors found.")
	case report.Command == "outdated":
		s.line("", s.ok, "✓ Nothing is due.")
	case report.Command == "diff":
		s.line("", s.ok, "✓ No differences.")
	case len(report.Steps) == 0:
		s.line("", s.ok, "✓ Nothing to do.")
	case status == lifecycle.Planned:
		s.line("", s.ok, "✓ Nothing blocks this plan"+butWarnings(report)+". Nothing was changed.")
	case slices.ContainsFunc(report.Findings, func(f model.Finding) bool { return f.Code == model.Unverified }):
		s.line("", s.ok, fmt.Sprintf("✓ Done in %.1f s, but not all of it is verified.",
			time.Since(s.started).Seconds()))
	default:
		s.line("", s.ok, fmt.Sprintf("✓ Done and verified in %.1f s.", time.Since(s.started).Seconds()))
	}
}

// showOpening puts the verdict at the top of a plan. Its end repeats that, where a terminal has scrolled.
func (s *Screen) showOpening(report *lifecycle.Report) {
	switch {
	case report.Status == lifecycle.Blocked && report.Findings.Has(model.Blocker):
		s.line("", s.bad, "✗ This plan is blocked.")
	case report.Status == lifecycle.Planned && len(report.Steps) > 0:
		s.line("", s.ok, "✓ This plan is not blocked"+butWarnings(report)+".")
	}
}

// butWarnings keeps "nothing blocks" from reading as "nothing to see".
func butWarnings(report *lifecycle.Report) string {
	if slices.ContainsFunc(report.Findings, func(f model.Finding) bool {
		return f.Severity == model.Warning && f.Code != model.MissingPermission
	}) {
		return ", but read its warnings"
	}
	return ""
}

// rolledBack reports whether a rollback changed something and ran to its end.
func rolledBack(steps []plan.Step) bool {
	return slices.ContainsFunc(steps, func(s plan.Step) bool {
		return s.Action == plan.Rollback && s.State == plan.Done
	}) &&
		!slices.ContainsFunc(steps, func(s plan.Step) bool {
			return s.When == plan.OnFailure && s.State != plan.Done && s.State != plan.Skipped
		})
}

// showUnfinished says where a failed run has left one cluster.
func (s *Screen) showUnfinished(report *lifecycle.Report) {
	switch done := countDone(report.Steps); {
	case report.TakenBack:
		s.line("", s.bold, "The change was taken back.")
	case rolledBack(report.Steps):
		s.line("", s.bold, "The change failed, and was rolled back.")
	case done > 0:
		s.line("", s.plain, fmt.Sprintf("%d of %s done. Still to do:", done, prose.Count(len(report.Steps), "step")))
		s.showComponents(slices.DeleteFunc(slices.Clone(report.Steps), func(step plan.Step) bool {
			return step.State == plan.Done || step.State == plan.Skipped
		}))
	}
}

func countDone(steps []plan.Step) int {
	return len(slices.DeleteFunc(slices.Clone(steps), func(step plan.Step) bool { return step.State != plan.Done }))
}

func (s *Screen) showFiles(report *lifecycle.Report) {
	for _, file := range [][2]string{
		{"Backup: ", report.Backup}, {"Plan saved: ", report.PlanFile},
		{"Trust anchor key, to keep safe: ", report.AnchorKey},
	} {
		if file[1] != "" {
			s.verbatim(file[0], s.plain, file[1])
		}
	}
}
