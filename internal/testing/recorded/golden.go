package recorded

import (
	"bytes"
	"encoding/json"
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"
)

var update = flag.Bool("update", false, "rewrite the golden files")

// Lines gives a JSON document a line for each field, or for each item of a list.
func Lines(tb testing.TB, document []byte) string {
	tb.Helper()
	var indented bytes.Buffer
	if err := json.Indent(&indented, document, "", "\t"); err != nil {
		tb.Fatal(err)
	}
	joined := strings.NewReplacer("\n\t\t\t", "", "\n\t\t}", "}", "\n\t\t]", "]").Replace(indented.String())
	return strings.ReplaceAll(joined, "\t", "") + "\n"
}

// ExpectGolden compares some text with a golden file, which the flag -update rewrites first.
func ExpectGolden(tb testing.TB, name, got string) {
	tb.Helper()
	path := filepath.Join(Folder(), "golden", name)
	if *update {
		if err := os.WriteFile(path, []byte(got), 0o600); err != nil {
			tb.Fatal(err)
		}
	}
	want, err := os.ReadFile(path)
	if err != nil {
		tb.Fatal(err)
	}
	if difference := gocmp.Diff(string(want), got); difference != "" {
		tb.Errorf("%s differs; if that is meant, run this test with -update:\n%s", name, difference)
	}
}
