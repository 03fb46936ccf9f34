package ui

import (
	"os"
	"regexp"
	"strings"
)

// helpEntry is an indented name, then its description in a column.
var helpEntry = regexp.MustCompile(`^( +\S.*?  +)(\S.*)$`)

// Help writes a help text, fitted to the window.
func Help(f *os.File, text string) { newPage(f).help(text) }

func (p *page) help(text string) {
	const leastColumn, indent = 40, "        "
	for line := range strings.SplitSeq(strings.TrimRight(text, "\n"), "\n") {
		body := strings.TrimLeft(line, " ")
		switch entry := helpEntry.FindStringSubmatch(line); {
		case strings.HasPrefix(body, "$ ") && p.width() > 0 && len(line) > p.width():
			p.verbatim(indent, p.plain, body)
		case entry == nil && strings.Contains(body, " --") && !strings.HasSuffix(body, "."):
			// An example must survive being pasted.
			p.verbatim("", p.plain, line)
		case entry == nil:
			p.line(line[:len(line)-len(body)], p.plain, body)
		case p.width() == 0 || p.width() >= len(entry[1])+leastColumn:
			p.line(entry[1], p.plain, entry[2])
		default:
			p.verbatim("", p.plain, strings.TrimRight(entry[1], " "))
			p.line(indent, p.plain, entry[2])
		}
	}
}

// Say writes paragraphs, each fitted to the window if there is one.
func Say(f *os.File, paragraphs ...string) error {
	p := newPage(f)
	for _, text := range paragraphs {
		p.line("", p.plain, text)
	}
	return p.err
}

// Explain writes an entry of the manual, whose line breaks are not meant for a window.
func Explain(f *os.File, entry Entry) error {
	text := regexp.MustCompile(`(\S)\n([^\s|-])`).ReplaceAllString(entry.Text, "$1 $2")
	if !isTerminal(f) {
		text = entry.Text
	}
	return Say(f, append([]string{string(entry.Code) + ": " + entry.Title, ""}, strings.Split(text, "\n")...)...)
}
