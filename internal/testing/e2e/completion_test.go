package e2e

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/meshctl/meshctl/internal/testing/testcluster"
)

// typing runs a shell in a terminal, types a line and a tab, and prints the arguments that this gives.
const typing = `zmodload zsh/zpty
zpty shell ${=1}
zpty -w shell "$2; source $3; meshctl() { echo \"<<\"\"\$*>>\"; }"
shift 3
for line in "$@"; do
  zpty -w shell "meshctl $line"$'\t'
  zpty -r -m shell got '*<<[a-z]*>>*' || exit 1
  print -r -- "${${got##*<<}%%>>*}"
done
zpty -d shell`

func TestCompletionWorksInEachShell(t *testing.T) {
	t.Parallel()
	typed := []string{"rot", "rotate anc", "mig", "migrate --amb", "migrate --to kum", "status --contexts x -o mark", "uninstall cons", "apply --encr", "rollback --allow hand-"}
	want := []string{"rotate", "anchor", "migrate", "--ambient", "kuma", "markdown", "consul", "--encrypt-to", "hand-edit"}
	tool := func(name string) string {
		path, err := testcluster.Tool(name)
		if err != nil {
			t.Fatal(err)
		}
		return path
	}
	for _, shell := range []string{"bash", "zsh", "fish"} {
		home := t.TempDir()
		script := filepath.Join(home, "script")
		text, err := exec.Command(binary, "completion", shell).Output()
		if err = errors.Join(err, os.WriteFile(script, text, 0o600)); err != nil {
			t.Fatal(err)
		}
		words := map[string][]string{
			"bash": {tool("zsh"), "-fc", typing, "-", "bash --norc -i", ":"},
			"zsh":  {tool("zsh"), "-fc", typing, "-", tool("zsh") + " -fi", "autoload -U compinit; compinit -u -D"},
			"fish": {tool("fish"), "--no-config", "-c", `source $argv[1]; for line in $argv[2..]; complete -C "meshctl $line" | string split -f1 \t | head -1; end`},
		}[shell]
		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
		command := exec.CommandContext(ctx, words[0], slices.Concat(words[1:], []string{script}, typed)...)
		command.Dir, command.Env = home, []string{"HOME=" + home, "TERM=dumb", "PATH=" + filepath.Dir(binary) + ":" + os.Getenv("PATH")}
		out, err := command.CombinedOutput()
		cancel()
		var got []string
		for line := range strings.Lines(string(out)) {
			line = strings.TrimSpace(line)
			got = append(got, line[strings.LastIndex(line, " ")+1:])
		}
		if err != nil || !slices.Equal(got, want) {
			t.Errorf("%s: %v\n%s", shell, err, out)
		}
	}
}
