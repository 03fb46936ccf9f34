package cli

import (
	goflag "flag"
	"os"
	"strings"
	"testing"
)

var update = goflag.Bool("update", false, "rewrite docs/commands.md")

func flagTable(flags []flag) string {
	if len(flags) == 0 {
		return ""
	}
	text := "\n| Flag | Meaning |\n|---|---|\n"
	for _, f := range flags {
		names := "`--" + f.name
		if parts := strings.Split(f.usage, "`"); len(parts) > 1 {
			names += " " + parts[1]
		}
		names += "`"
		for _, alias := range f.aliases {
			names += ", `" + dashed(alias) + "`"
		}
		usage := strings.ToUpper(f.usage[:1]) + strings.ReplaceAll(f.usage[1:], "*", `\*`) + "."
		if f.arity == repeated {
			usage += " You can repeat it."
		}
		text += "| " + names + " | " + usage + " |\n"
	}
	return text
}

func reference() string {
	text := `# Commands and flags

<!-- This page is generated from internal/cli by "make reference". -->

Flags work before or after the command and its arguments. An empty value, or two different values for one flag, is an error.
Where MESH is optional, leaving it out means the one mesh that is installed.

## Flags for every command
` + flagTable(globalFlags) + "\n## Flags for commands that change things\n" + flagTable(changeFlags)
	for _, job := range jobs {
		text += "\n## " + job.title + "\n"
		for _, name := range job.commands {
			c := commandNamed(name)
			text += "\n### " + name + "\n\n`" + strings.TrimSpace("meshctl "+name+" "+c.argsUsage) + "`: " + c.summary + "."
			if c.changes {
				text += " It takes the [flags for commands that change things](#flags-for-commands-that-change-things)."
			}
			text += "\n" + flagTable(c.flags)
		}
	}
	return text
}

func TestReferenceIsCurrent(t *testing.T) {
	const path = "../../docs/commands.md"
	if *update {
		if err := os.WriteFile(path, []byte(reference()), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if read(t, path) != reference() {
		t.Error("docs/commands.md is stale; run make reference")
	}
}

func TestHelpListsEachCommandUnderOneJob(t *testing.T) {
	help := (&session{}).overview()
	for _, c := range commands() {
		if strings.Count(help, "\n  "+c.name+" ") != 1 || !strings.Contains(help, c.examples[0]) {
			t.Errorf("%s should appear once, with an example", c.name)
		}
	}
}
