package files

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func nested(levels int) string {
	return strings.Repeat(`{"a": `, levels) + "1" + strings.Repeat("}", levels)
}

func list(item string, n int) string { return "[" + strings.Repeat(item+",", n-1) + item + "]" }

func keys(n int) string {
	entries := make([]string, n)
	for i := range entries {
		entries[i] = fmt.Sprintf(`"k%d": 1`, i)
	}
	return "{" + strings.Join(entries, ",") + "}"
}

func expect(t *testing.T, name string, err error, want string) {
	t.Helper()
	if (err == nil) != (want == "") || !strings.Contains(fmt.Sprint(err), want) {
		t.Errorf("%s: got %v, want %q", name, err, want)
	}
}

func TestLimitsHoldForTextAndForDecodedValues(t *testing.T) {
	indented := func(word string) string {
		return strings.Replace(nested(90), "1", `"`+strings.Repeat(word, 100_000)+`"`, 1)
	}
	for name, c := range map[string]struct{ text, want string }{
		"deepest":           {nested(100), ""},
		"too deep":          {nested(101), "100 levels"},
		"longest":           {list("1", 99_999), ""},
		"too long":          {list("1", 100_000), "100,000 values"},
		"widest":            {keys(10_000), ""},
		"too wide":          {keys(10_001), "10,000 keys"},
		"deep lines":        {indented(`a\n`), "16 MiB"},
		"deep items":        {strings.Replace(nested(95), "1", list("1", 99_000), 1), "16 MiB"},
		"deep words":        {indented("a "), "16 MiB"},
		"JSON, but no YAML": {`["\ud83d\ude00", ` + nested(100) + "]", "100 levels"},
	} {
		var decoded any
		if err := json.Unmarshal([]byte(c.text), &decoded); err != nil {
			t.Fatal(name, err)
		}
		expect(t, name, new(Budget).Text(c.text), c.want)
		expect(t, name+", decoded", new(Budget).Decoded(decoded), c.want)
		expect(t, name+", which has no aliases", CheckAliases(c.text), "")
	}
}

func TestAliasesCountAsWhatTheyStandFor(t *testing.T) {
	multiplied := "a0: &a0 x\n"
	for i := range 10 {
		multiplied += fmt.Sprintf("a%d: &a%[1]d %s\n", i+1, list(fmt.Sprintf("*a%d", i), 9))
	}
	long := strings.Repeat("x", 500_000)
	for name, c := range map[string]struct{ text, want string }{
		"ordinary":            {"a: &a {b: 1}\nc: {<<: *a}", ""},
		"not YAML":            {"a: &a [*a", ""},
		"multiplied":          {multiplied, "line 7: more than 100,000 values"},
		"in a later document": {"a: 1\n---\n" + multiplied, "100,000 values"},
		"of a long text":      {"a: &a " + long + "\nb: " + list("*a", 20_000), "line 2: more than 16 MiB"},
		"of a long comment":   {"a: &a\n  b: 1 # " + long + "\nc: " + list("*a", 100), "16 MiB"},
		"of itself":           {"a: &a {b: *a}", "100 levels"},
		"stacked": {
			"a: &a " + nested(60) + "\nb: " + strings.Replace(nested(60), "1", "*a", 1), "line 2: nested more than",
		},
	} {
		expect(t, name, new(Budget).Text(c.text), c.want)
		path := filepath.Join(t.TempDir(), "config")
		if err := os.WriteFile(path, []byte(c.text), 0o600); err != nil {
			t.Fatal(err)
		}
		expect(t, name+", as settings", CheckSettings(path+".absent", path), c.want)
	}
}

func TestTextsShareABudget(t *testing.T) {
	for text, want := range map[string]string{list("1", 60_000): "100,000 values", strings.Repeat(" ", 9*MiB): "16 MiB"} {
		var budget Budget
		expect(t, "first", budget.Text(text), "")
		expect(t, "twice", new(Budget).Add(budget, 2), want)
		expect(t, "second", budget.Text(text), want)
	}
}

func TestMeasureJSON(t *testing.T) {
	for text, want := range map[string]Extent{
		`1`: {}, `{"a": "[[\"[,", "b": 2}`: {Levels: 1}, `]],`: {},
		`[{"a": 1, "b": [1, 2, 3]}, 2]`: {Levels: 3, Items: 5, LongestList: 3},
	} {
		if got := MeasureJSON([]byte(text)); got != want {
			t.Errorf("%s: got %+v, want %+v", text, got, want)
		}
	}
}
