package cli

import (
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/meshctl/meshctl/internal/ui"
)

var (
	urfavesFlagText = cli.FlagStringer
	// repetition is how urfave/cli marks a repeatable flag, which doubles the width of the column.
	repetition = regexp.MustCompile(` \[ -.*? \](\t.*)`)
)

func describeFlag(f cli.Flag) string {
	return repetition.ReplaceAllString(urfavesFlagText(f), "$1 (repeatable)")
}

func printHelp(_ io.Writer, template string, data any) {
	var text strings.Builder
	cli.HelpPrinterCustom(&text, template, data, nil)
	ui.Help(os.Stdout, text.String())
}

// jobs groups the commands by what a person has come to do.
var jobs = []struct {
	title    string
	commands []string
}{
	{"Look at a cluster", []string{"status", "check", "outdated", "history"}},
	{"Install and upgrade", []string{"install", "upgrade", "rollback", "restart"}},
	{"Keep a mesh in a file", []string{"export", "diff", "apply", "template", "images", "review"}},
	{"Run a job in stages", []string{"rotate", "migrate"}},
	{"Remove and repair", []string{"uninstall", "repair-namespace", "cleanup", "backups", "restore"}},
	{"Get help", []string{"explain", "completion", "version"}},
}

func commandNamed(name string) command {
	all := commands()
	return all[slices.IndexFunc(all, func(c command) bool { return c.name == name })]
}

// overview is the help for the whole program.
func (s *session) overview() string {
	var text strings.Builder
	text.WriteString("meshctl installs, upgrades and removes service meshes safely. Every change is planned, shown, " +
		"backed up and verified. Add --plan to see it and change nothing.\n\nUsage: {{.Name}} COMMAND [flags]\n")
	for _, job := range jobs {
		fmt.Fprintf(&text, "\n%s:\n", job.title)
		for _, name := range job.commands {
			c := commandNamed(name)
			fmt.Fprintf(&text, "  %-18s%s\n%22s{{.Name}} %s\n", c.name, c.summary, "$ ", c.examples[0])
		}
	}
	return text.String() + describeFlags("Flags for every command", globalFlags) +
		"\nEach command has flags and examples of its own: {{.Name}} COMMAND --help\n"
}

// helpOf is the help for one command.
func (s *session) helpOf(c command) string {
	text := c.summary + ".\n\nUsage: " + strings.Join(strings.Fields(s.name+" "+c.name+" "+c.argsUsage), " ") +
		" [flags]\n\nExamples:\n  " + s.name + " " + strings.Join(c.examples, "\n  "+s.name+" ") + "\n" +
		describeFlags("Flags", c.flags)
	shared := c.allFlags()[len(c.flags):]
	if c.changes {
		text += describeFlags("Flags for commands that change things", changeFlags)
		shared = shared[len(changeFlags):]
	}
	return text + describeFlags("Flags for every command", shared)
}

func describeFlags(title string, flags []flag) (text string) {
	for _, f := range flags {
		text += "  " + describeFlag(f.forUrfave()) + "\n"
	}
	if text == "" {
		return ""
	}
	return "\n" + title + ":\n" + text
}
