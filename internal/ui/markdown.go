package ui

import (
	"fmt"
	"io"
	"regexp"
	"slices"
	"sort"
	"strings"
	"time"

	"github.com/charmbracelet/x/ansi"

	"github.com/meshctl/meshctl/lifecycle"
	"github.com/meshctl/meshctl/model"
)

// Whatever comes from a cluster stands in a code block, where it is neither markup nor a mention.
const (
	// commentSize is a little under GitHub's limit for a comment, which is the lowest of the common ones.
	commentSize  = 65000
	commentWidth = 100
	longestLine  = 1000
)

// section is one part of a comment.
type section struct {
	title, language string
	folded          bool
	// full is used if it fits, and otherwise brief, which is cut if need be.
	full, brief string
}

// WriteMarkdown writes a report as a comment for a pull request.
func WriteMarkdown(w io.Writer, report *lifecycle.Report, settings Settings) error {
	return (&Screen{Settings: settings, started: time.Now()}).writeMarkdown(w, report)
}

func (s *Screen) writeMarkdown(w io.Writer, report *lifecycle.Report) error {
	status := string(report.Status)
	if report.Command == "diff" && report.Status == lifecycle.Failed && report.Cluster == "" && report.Title != "" {
		// Two files were compared, and that they differ is no failure.
		status = "the files differ"
	}
	text := fmt.Sprintf("### %s: %s\n", strings.TrimSpace("meshctl "+report.Command), status)
	sections := slices.DeleteFunc(s.sections(report), func(part section) bool { return part.full == "" })
	for i, part := range sections {
		room, wanted := commentSize-len(text), 0
		for _, later := range sections[i+1:] {
			wanted += len(later.render(later.brief, ""))
		}
		// An earlier section comes first, but leaves the later ones up to half.
		text += part.fit(room - min(wanted, room/2))
	}
	_, err := io.WriteString(w, text)
	return err
}

func (s *Screen) sections(report *lifecycle.Report) []section {
	text := func(verbose bool, show func(*Screen, *lifecycle.Report), each bool) string {
		own := *s
		own.page, own.shown = styledPage(io.Discard, false, func() int { return commentWidth }), nil
		own.Verbose, own.foldsDiffs = verbose, true
		return strings.Trim(own.capture(func() {
			if show(&own, report); each {
				own.showByCluster(report.Clusters, func(one *lifecycle.Report) { show(&own, one) })
			}
		}), "\n")
	}
	part := func(title string, verbose bool, show func(*Screen, *lifecycle.Report)) section {
		return section{title: title, language: "text", full: text(verbose, show, true), brief: text(false, show, true)}
	}
	verdict := text(false, (*Screen).showSummary, false)
	document := text(false, func(own *Screen, r *lifecycle.Report) {
		for line := range strings.Lines(documentOf(r)) {
			own.verbatim("", own.plain, strings.TrimSuffix(line, "\n"))
		}
	}, false)
	var diffs section
	if s.Verbose {
		diffs = part("Diffs", true, (*Screen).showDiffs)
	}
	diffs.language, diffs.folded = "diff", true
	return []section{
		{language: "text", full: verdict, brief: verdict},
		part("Blockers", true, findingsOf(model.Blocker)),
		part("Errors", true, findingsOf(model.Error)),
		part("Warnings", s.Verbose, findingsOf(model.Warning)),
		part("", s.Verbose, func(own *Screen, r *lifecycle.Report) {
			own.showImpact(r.Impact, r.Steps)
			own.showSettings(r.Steps)
		}),
		part("Steps", s.Verbose, func(own *Screen, r *lifecycle.Report) {
			if own.showStages(r.Stages); len(r.Steps) > 0 {
				own.blank()
				own.showComponents(r.Steps)
			}
			own.showWaves(r)
			own.showKept(r.Kept)
		}),
		part("Details", s.Verbose, func(own *Screen, r *lifecycle.Report) {
			own.showMeshes(r.Meshes)
			own.showRecords(r)
			findingsOf(model.Info)(own, r)
			own.showNotes(r)
			own.showFiles(r)
		}),
		{title: "Document", language: "yaml", folded: true, full: document, brief: document},
		diffs,
	}
}

func (s *Screen) showSummary(report *lifecycle.Report) {
	if report.Title != "" {
		s.line("", s.plain, titleOf(report))
	}
	s.showVerdict(report, s.page)
	s.showFleetTable(report)
	s.showOutlook(report)
}

func findingsOf(severity model.Severity) func(*Screen, *lifecycle.Report) {
	return func(s *Screen, report *lifecycle.Report) {
		s.showFindings(slices.DeleteFunc(slices.Clone(report.Findings), func(f model.Finding) bool {
			return f.Severity != severity
		}))
	}
}

// showDiffs starts each line with its mark, by which a page colours it.
func (s *Screen) showDiffs(report *lifecycle.Report) {
	for _, step := range report.Steps {
		for _, change := range step.Changes {
			s.verbatim("", s.plain, "@@ "+change.Action+" "+change.Object.String()+" @@")
			for _, line := range linesOf(change.Diff) {
				s.verbatim("", s.plain, line)
			}
		}
	}
}

// fit renders the section in at most room bytes, and says what that has cost.
func (part section) fit(room int) string {
	if whole := part.render(part.full, ""); len(whole) <= room {
		return whole
	}
	const notice = "This part was cut to fit a comment: %s left out. `-o json` has all of it."
	all := strings.Count(part.full, "\n") + 1
	lines := strings.Split(part.brief, "\n")
	for i, line := range lines {
		lines[i] = ansi.Truncate(line, longestLine, "…")
	}
	first := func(count int) string {
		lost := "the ends of long lines are"
		if count < all {
			lost = fmt.Sprintf("%d of %d lines are", all-count, all)
		}
		return part.render(strings.Join(lines[:count], "\n"), fmt.Sprintf(notice, lost))
	}
	return first(sort.Search(len(lines), func(count int) bool { return len(first(count+1)) > room }))
}

func (part section) render(body, notice string) string {
	if body != "" {
		body = "\n" + Fenced(part.language, body+"\n")
	}
	if notice != "" {
		notice = "\n" + notice + "\n"
	}
	switch {
	case part.folded:
		return "\n<details><summary>" + part.title + "</summary>\n" + body + "\n</details>\n" + notice
	case part.title != "":
		return "\n#### " + part.title + "\n" + body + notice
	}
	return body + notice
}

var backticks = regexp.MustCompile("`+")

// Fenced puts whole lines into a code block that none of them can close.
func Fenced(language, lines string) string {
	fence := "```"
	for _, run := range backticks.FindAllString(lines, -1) {
		fence = max(fence, run+"`")
	}
	return fence + language + "\n" + lines + fence + "\n"
}
