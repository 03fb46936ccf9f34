package ui

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/meshctl/meshctl/lifecycle"
	"github.com/meshctl/meshctl/model"
)

// Settings say how to show an operation.
type Settings struct {
	// JSON or Markdown keeps standard output for the report in that format.
	JSON, Markdown bool
	Verbose        bool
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
	// foldsDiffs leaves a step's changes for a section of their own.
	foldsDiffs bool
	// clusters remember, by context, what has been shown of each cluster of a fleet.
	clusters map[string]*Screen
}

func (s Settings) formatted() bool { return s.JSON || s.Markdown }

// NewScreen writes to standard output and error. With JSON or Markdown, all other text goes to standard error.
func NewScreen(settings Settings) *Screen {
	s := &Screen{
		Settings: settings, page: newPage(os.Stdout), progress: newProgress(os.Stderr, settings.Verbose),
		started: time.Now(),
	}
	if settings.formatted() || settings.Document {
		s.page = newPage(os.Stderr)
	}
	return s
}

// Progress shows a step's change of state.
func (s *Screen) Progress(event lifecycle.Event) { s.progress.update(event) }

// Looking says that the first look has begun. The function that it returns clears that, if nothing else has.
func (s *Screen) Looking() (stop func()) {
	s.progress.announce("Looking…")
	return s.progress.stop
}

// Stopping acknowledges an interrupt. It may be called at any time.
func (s *Screen) Stopping() { s.progress.say("Stopping. Interrupt again to exit at once.") }

// Confirm shows the plan and, unless yes is set, asks at the terminal. Elsewhere it declines.
func (s *Screen) Confirm(ctx context.Context, report *lifecycle.Report, yes bool) bool {
	s.progress.stop()
	if !s.formatted() || !yes && isTerminal(os.Stdin) {
		s.showPlan(report)
		s.blank()
		s.showNotes(report)
	}
	s.progress.expect(combined(report).Steps)
	defer func() { s.started = time.Now() }()
	if yes || !isTerminal(os.Stdin) || !isTerminal(os.Stderr) {
		return yes
	}
	prompt := newPage(os.Stderr)
	if !s.formatted() && !isTerminal(os.Stdout) {
		// Nobody should confirm a plan that went into a pipe.
		(&Screen{Settings: s.Settings, page: prompt}).showPlan(report)
	}
	s.asked = true
	question := fmt.Sprintf("Carry out this plan on %s?", report.Cluster)
	if s.Document {
		question = "Replace the file?"
	}
	prompt.write(prompt.bold.Render(Harmless(question)) + " [y/N] ")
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

func titleOf(report *lifecycle.Report) string {
	return strings.TrimSuffix(report.Title+" on "+report.Cluster, " on ")
}

func identity(f model.Finding) string { return string(f.Severity) + f.Object.String() + f.Message }

func (s *Screen) showPlan(report *lifecycle.Report) {
	s.line("", s.bold, titleOf(report))
	s.showOpening(combined(report))
	s.shown, s.keptShown, s.clusters = nil, 0, nil
	s.showNews(report)
}

// showNews shows what a report has that its plan, if that was shown, had not.
func (s *Screen) showNews(report *lifecycle.Report) {
	first := s.shown == nil
	if first {
		s.shown = map[string]bool{}
	}
	s.showNewFindings(report)
	if first {
		s.showImpact(report.Impact, report.Steps)
		s.showSettings(report.Steps)
	}
	s.showStages(report.Stages)
	if first {
		s.showSteps(report.Steps, len(report.Stages) > 0)
		s.showWaves(report)
	}
	s.showKept(report.Kept[min(s.keptShown, len(report.Kept)):])
	s.keptShown = len(report.Kept)
	// A fleet's table sums these up.
	if report.Context == "" || s.Verbose {
		s.showMeshes(report.Meshes)
	}
	s.showRecords(report)
	s.showClusters(report)
	if report.Context == "" {
		s.showOutlook(report)
	}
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
		if report.Command == "check" && f.Severity == model.Info && f.Remedy == "" && !s.Verbose &&
			f.Code != model.WebhookOverloaded {
			return true
		}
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
	if s.formatted() {
		if report.Error != "" {
			s.line("Error: ", s.plain, report.Error)
		} else if s.Document {
			s.showNotes(report)
		}
		if s.JSON {
			return WriteJSON(os.Stdout, report)
		}
		return s.writeMarkdown(os.Stdout, byEnvironment(report))
	}
	report = byEnvironment(report)
	if s.Document && report.Status == lifecycle.Succeeded {
		return s.showDocument(report)
	}
	if s.Document {
		// Some clusters of a fleet may have answered.
		s.err = writeDocument(report)
	}
	if s.shown != nil {
		s.showNews(report)
	} else if report.Title != "" {
		s.showPlan(report)
	}
	if report.Title != "" {
		s.blank()
	}
	s.showNotes(report)
	s.showVerdict(report, newPage(os.Stderr))
	s.showFiles(report)
	return s.err
}

// limit is how many of some items to show.
func (s *Screen) limit(usual, all int) int {
	if s.Verbose {
		return all
	}
	return usual
}
