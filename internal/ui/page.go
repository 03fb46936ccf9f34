package ui

import (
	"io"
	"os"
	"strings"

	"github.com/charmbracelet/lipgloss"
	"github.com/charmbracelet/x/ansi"
	"github.com/muesli/termenv"
	"golang.org/x/term"
)

// page writes styled lines to one stream. Every text that reaches it is made harmless.
type page struct {
	out io.Writer
	// width is 0 off a terminal, where lines are never wrapped.
	width                           func() int
	plain, bold, dim, bad, warn, ok lipgloss.Style
	err                             error
}

func isTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }

func capable(f *os.File) bool { return isTerminal(f) && os.Getenv("TERM") != "dumb" }

func newPage(f *os.File) *page {
	return styledPage(f, capable(f) && os.Getenv("NO_COLOR") == "", func() int {
		width, _, _ := term.GetSize(int(f.Fd()))
		return max(width, 0)
	})
}

func styledPage(out io.Writer, colour bool, width func() int) *page {
	renderer := lipgloss.NewRenderer(out)
	renderer.SetColorProfile(termenv.Ascii)
	if colour {
		renderer.SetColorProfile(termenv.ANSI)
	}
	// The terminal's own basic colours suit its background, light or dark, without asking it which that is.
	style := renderer.NewStyle()
	return &page{
		out: out, width: width, plain: style, bold: style.Bold(true), dim: style.Faint(true),
		bad: style.Foreground(lipgloss.Color("1")).Bold(true), warn: style.Foreground(lipgloss.Color("3")).Bold(true),
		ok: style.Foreground(lipgloss.Color("2")),
	}
}

func (p *page) write(text string) {
	if _, err := io.WriteString(p.out, text); err != nil {
		p.err = err
	}
}

func (p *page) blank() { p.write("\n") }

// line writes text after a prefix, wrapped so that it stays clear of the prefix.
func (p *page) line(prefix string, style lipgloss.Style, text string) {
	prefix, text = Harmless(prefix), Harmless(text)
	const narrowest, widest = 20, 120
	if width := min(p.width(), widest); width > 0 {
		text = wrap(text, max(width-lipgloss.Width(prefix), narrowest))
	}
	for line := range strings.SplitSeq(text, "\n") {
		p.write(prefix + style.Render(line) + "\n")
		prefix = strings.Repeat(" ", lipgloss.Width(prefix))
	}
}

// wrap breaks at spaces only, so that names and flags stay whole.
func wrap(text string, width int) string {
	var out strings.Builder
	column := 0
	for i, word := range strings.Split(text, " ") {
		size := ansi.StringWidth(word)
		// A number keeps its unit.
		if i > 0 && column+1+size > width-2*strings.Count(word, "(") {
			out.WriteByte('\n')
			column = 0
		} else if i > 0 {
			out.WriteByte(' ')
			column++
		}
		out.WriteString(word)
		column += size
	}
	return out.String()
}

// verbatim writes a line that must survive being pasted, so it is never wrapped.
func (p *page) verbatim(prefix string, style lipgloss.Style, text string) {
	p.write(prefix + style.Render(Harmless(text)) + "\n")
}
