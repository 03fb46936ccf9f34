// Package ui shows reports and progress, as text for people and as JSON for scripts.
package ui

import (
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/meshctl/meshctl/lifecycle"
)

func dangerous(r rune) bool {
	return unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r) || r == '\u2028' || r == '\u2029' ||
		r == utf8.RuneError
}

func escape(text string, escaped func(rune) string) string {
	if !strings.ContainsFunc(text, dangerous) {
		return text
	}
	var out strings.Builder
	for _, r := range text {
		if dangerous(r) {
			out.WriteString(escaped(r))
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}

// Harmless spells out the characters with which text could move the cursor, forge a line or reverse its reading.
func Harmless(text string) string {
	return escape(text, func(r rune) string { return strings.Trim(strconv.QuoteRuneToASCII(r), "'") })
}

// WriteJSON writes the report as one document, which is safe to show in a terminal too.
func WriteJSON(w io.Writer, report *lifecycle.Report) error {
	var document strings.Builder
	encoder := json.NewEncoder(&document)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	if err := encoder.Encode(report); err != nil {
		return err
	}
	_, err := io.WriteString(w, escape(document.String(), func(r rune) string {
		if r == '\n' {
			return "\n"
		}
		return fmt.Sprintf(`\u%04x`, r)
	}))
	return err
}
