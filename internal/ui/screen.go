package ui

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/meshctl/meshctl/internal/prose"
	"github.com/meshctl/meshctl/lifecycle"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

// Settings say how to show an operation.
type Settings struct {
	JSON    bool
	Verbose bool
	// Document is set if standard output is for a file or a list alone.
	Document bool
	Manual   Manual
	// Command returns the user's command line with more flags, or "" if it must not be repeated.
	Command func(flags []string) string
}

// Screen shows one operation: its plan, its progress and its end.
type Screen struct {
	Settings
	*page
	progress *progress
	// shown are the findings that the plan has shown already; nil until it has.
	shown     map[string]bool
	keptShown int
	started   time.Time
	asked     bool
}

// NewScreen writes to standard output and error. With JSON, all text goes to standard error.
func NewScreen(settings Settings) *Screen {
	s := &Screen{
		Settings: settings, page: newPage(os.Stdout), progress: newProgress(os.Stderr, settings.Verbose),
		started: time.Now(),
	}
	if settings.JSON || settings.Document {
		s.page = newPage(os.Stderr)
	}
	return s
}

// Progress shows a step's change of state.
func (s *Screen) Progress(event lifecycle.Event) { s.progress.update(event) }

// Stopping acknowledges an interrupt. It may be called at any time.
func (s *Screen) Stopping() { s.progress.say("Stopping. Interrupt again to exit at once.") }

// Confirm shows the plan and, unless yes is set, asks at the terminal. Elsewhere it declines.
func (s *Screen) Confirm(ctx context.Context, report *lifecycle.Report, yes bool) bool {
	s.progress.stop()
	if !s.JSON || !yes && isTerminal(os.Stdin) {
		s.showPlan(report)
		s.blank()
		s.showNotes(report)
	}
	s.progress.expect(report.Steps)
	defer func() { s.started = time.Now() }()
	if yes || !isTerminal(os.Stdin) || !isTerminal(os.Stderr) {
		return yes
	}
	prompt := newPage(os.Stderr)
	if !s.JSON && !isTerminal(os.Stdout) {
		// Nobody should confirm a plan that went into a pipe.
		(&Screen{Settings: s.Settings, page: prompt}).showPlan(report)
	}
	s.asked = true
	prompt.write(prompt.bold.Render(Harmless(fmt.Sprintf("Carry out this plan on %s?", report.Cluster))) + " [y/N] ")
	answer := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(os.Stdin).ReadString('\n')
		answer <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case <-ctx.Done():
		return false
	case word := <-answer:
		return word == "y" || word == "yes"
	}
}

func identity(f model.Finding) string { return string(f.Severity) + f.Object.String() + f.Message }

func (s *Screen) showPlan(report *lifecycle.Report) {
	s.line("", s.bold, report.Title+" on "+report.Cluster)
	s.shown = map[string]bool{}
	s.showNewFindings(report)
	s.showStages(report.Stages)
	s.showSteps(report.Steps)
	s.showKept(report.Kept)
	s.keptShown = len(report.Kept)
}

// showNotes shows each note once: a plan's belong before the prompt.
func (s *Screen) showNotes(report *lifecycle.Report) {
	for _, note := range report.Notes {
		if !s.shown[note] {
			s.line("", s.plain, note)
		}
		if s.shown != nil {
			s.shown[note] = true
		}
	}
}

func (s *Screen) showNewFindings(report *lifecycle.Report) {
	s.showFindings(slices.DeleteFunc(slices.Clone(report.Findings), func(f model.Finding) bool {
		// The list of what is kept says this more briefly.
		return s.shown[identity(f)] || f.Code == model.SharedCRD && f.Severity == model.Info && !s.Verbose &&
			len(report.Kept) > 0
	}))
	for _, f := range report.Findings {
		s.shown[identity(f)] = true
	}
}

// Finish shows how the operation ended.
func (s *Screen) Finish(report *lifecycle.Report) error {
	s.progress.stop()
	if s.JSON {
		if report.Error != "" {
			s.line("Error: ", s.plain, report.Error)
		} else if s.Document {
			s.showNotes(report)
		}
		return WriteJSON(os.Stdout, report)
	}
	if s.Document && report.Status == lifecycle.Succeeded {
		return s.showDocument(report)
	}
	if s.shown != nil {
		s.showNewFindings(report)
		s.showStages(report.Stages)
		s.showKept(report.Kept[min(s.keptShown, len(report.Kept)):])
	} else if report.Title != "" {
		s.showPlan(report)
		s.showMeshes(report.Meshes)
		s.showHistory(report.History)
	}
	if report.Title != "" {
		s.blank()
	}
	s.showNotes(report)
	s.showVerdict(report)
	for _, file := range [][2]string{
		{"Backup: ", report.Backup}, {"Plan saved: ", report.PlanFile},
		{"Trust anchor key, to keep safe: ", report.AnchorKey},
	} {
		if file[1] != "" {
			s.verbatim(file[0], s.plain, file[1])
		}
	}
	return s.err
}

func (s *Screen) showVerdict(report *lifecycle.Report) {
	done := len(slices.DeleteFunc(slices.Clone(report.Steps), func(step plan.Step) bool {
		return step.State != plan.Done
	}))
	switch status := report.Status; {
	case (report.Command == "status" || report.Command == "history") && status == lifecycle.Succeeded:
	case status == lifecycle.Failed:
		errors := newPage(os.Stderr)
		errors.line("", errors.bad, "✗ "+report.Error)
		if rolledBack(report.Steps) {
			s.line("", s.bold, "The change failed, and was rolled back.")
		} else if done > 0 {
			s.line("", s.plain, fmt.Sprintf("%d of %s done. Still to do:",
				done, prose.Count(len(report.Steps), "step")))
			s.showComponents(slices.DeleteFunc(slices.Clone(report.Steps), func(step plan.Step) bool {
				return step.State == plan.Done || step.State == plan.Skipped
			}))
		}
	case status == lifecycle.Blocked && s.asked && report.Error != "":
		s.line("", s.plain, "Not confirmed. Nothing was changed.")
	case status == lifecycle.Blocked && report.Error != "":
		s.line("", s.bad, "✗ Not confirmed: nothing was changed. Add --yes to carry out this plan.")
	case status == lifecycle.Blocked:
		s.line("", s.bad, "✗ Blocked: nothing was changed.")
	case status == lifecycle.Paused:
		s.line("", s.ok, "✓ Paused. The job is unfinished.")
	case status == lifecycle.Planned && len(report.Stages) > 0:
		s.line("", s.ok, "✓ Nothing blocks this plan. Nothing was changed.")
	case report.Command == "check":
		s.line("", s.ok, "✓ No errors found.")
	case report.Command == "diff":
		s.line("", s.ok, "✓ No differences.")
	case len(report.Steps) == 0:
		s.line("", s.ok, "✓ Nothing to do.")
	case status == lifecycle.Planned:
		s.line("", s.ok, "✓ Nothing blocks this plan. Nothing was changed.")
	case slices.ContainsFunc(report.Findings, func(f model.Finding) bool { return f.Code == model.Unverified }):
		s.line("", s.ok, fmt.Sprintf("✓ Done in %.1f s, but not all of it is verified.",
			time.Since(s.started).Seconds()))
	default:
		s.line("", s.ok, fmt.Sprintf("✓ Done and verified in %.1f s.", time.Since(s.started).Seconds()))
	}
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
