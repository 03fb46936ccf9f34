package model

import (
	"strings"

	"github.com/meshctl/meshctl/internal/prose"
)

// Advice says what to do about a finding, other than adding a flag.
type Advice struct {
	// Text is whole sentences. If a command follows, it is empty or ends in a colon.
	Text string
	// Command holds the words of a command to run.
	Command []string
}

func (a Advice) String() string { return strings.TrimSpace(a.Text + " " + prose.Command(a.Command...)) }

// Advised returns the finding with some advice, and with its remedy worded anew.
func (f Finding) Advised(text string, command ...string) Finding {
	f.Advice = Advice{Text: text, Command: command}
	return f.Offering(f.Choices...)
}

// Offering returns the finding with the ways past it, and with its remedy worded anew.
func (f Finding) Offering(choices ...Choice) Finding {
	f.Choices = choices
	f.Remedy = f.Advice.String()
	if len(choices) == 0 {
		return f
	}
	if f.Remedy != "" && !strings.HasSuffix(f.Remedy, ".") {
		f.Remedy += "."
	}
	ways := make([]string, len(choices))
	for i, c := range choices {
		ways[i] = prose.Command(c.Flags...) + " to " + c.Effect
	}
	f.Remedy = strings.TrimSpace(f.Remedy + " Add " + strings.Join(ways, ", or ") + ".")
	return f
}
