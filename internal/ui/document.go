package ui

import (
	"os"
	"strings"

	"github.com/meshctl/meshctl/lifecycle"
)

// showDocument writes a file or a list to standard output as it is, and all else to standard error.
func (s *Screen) showDocument(report *lifecycle.Report) error {
	s.showFindings(report.Findings)
	s.showByCluster(report.Clusters, func(one *lifecycle.Report) {
		s.showFindings(one.Findings)
		s.showNotes(one)
	})
	s.showNotes(report)
	return writeDocument(report)
}

func writeDocument(report *lifecycle.Report) error {
	text := documentOf(report)
	out := newPage(os.Stdout)
	if !isTerminal(os.Stdout) {
		out.write(text)
		return out.err
	}
	for line := range strings.Lines(text) {
		out.write(Harmless(strings.TrimSuffix(line, "\n")) + "\n")
	}
	return out.err
}

func documentOf(report *lifecycle.Report) string {
	text := report.Document
	for _, image := range report.Images {
		text += image + "\n"
	}
	for _, one := range report.Clusters {
		if one.Document != "" && report.Document == "" {
			text += "---\n# Context: " + Harmless(one.Context) + "\n" + one.Document
		}
	}
	return text
}
