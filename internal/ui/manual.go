package ui

import (
	"errors"
	"fmt"
	"strings"

	"github.com/meshctl/meshctl/internal/prose"
	"github.com/meshctl/meshctl/model"
)

// Entry explains one finding code.
type Entry struct {
	Code  model.Code
	Title string
	Text  string
}

// Manual is the explanation of every finding code.
type Manual []Entry

// ParseManual reads the manual's page, in which each code has a heading "### code: title".
func ParseManual(page string) Manual {
	var manual Manual
	for _, section := range strings.Split(strings.ReplaceAll(page, "\r\n", "\n"), "\n### ")[1:] {
		heading, text, _ := strings.Cut(section, "\n")
		code, title, _ := strings.Cut(heading, ": ")
		text, _, _ = strings.Cut(text, "\n## ")
		manual = append(manual, Entry{Code: model.Code(code), Title: title, Text: strings.TrimSpace(text)})
	}
	return manual
}

// Lookup finds a code's entry, or suggests the nearest code.
func (m Manual) Lookup(code string) (Entry, error) {
	codes := make([]string, len(m))
	for i, entry := range m {
		codes[i] = string(entry.Code)
		if codes[i] == code {
			return entry, nil
		}
	}
	return Entry{}, errors.New(prose.Unknown("finding code", code, codes))
}

// Index lists each code with its title.
func (m Manual) Index() []string {
	lines := make([]string, len(m))
	for i, entry := range m {
		lines[i] = fmt.Sprintf("%-24s %s", entry.Code, entry.Title)
	}
	return lines
}
