package cli

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// manual returns the pages by path.
func manual(t *testing.T) map[string]string {
	t.Helper()
	paths, _ := filepath.Glob("../../docs/*.md")
	pages := map[string]string{}
	for _, path := range append(paths, "../../README.md") {
		pages[path] = read(t, path)
	}
	return pages
}

func TestHelpShowsOnlyCommandsThatParse(t *testing.T) {
	var lines []string
	for _, c := range commands() {
		lines = append(lines, c.examples...)
	}
	for _, line := range lines {
		if _, err := parseArguments(strings.Fields(line)); err != nil {
			t.Errorf("meshctl %s: %v", line, err)
		}
	}
}

func TestManualHasEveryFlagAndNoOtherAndItsLinksLead(t *testing.T) {
	var all string
	for path, text := range manual(t) {
		all += text
		for _, link := range regexp.MustCompile(`\]\(([^):#]+)(?:#([^)]+))?\)`).FindAllStringSubmatch(text, -1) {
			target := filepath.Join(filepath.Dir(path), link[1])
			heading := regexp.MustCompile(`(?mi)^#+ ` + strings.ReplaceAll(link[2], "-", `\W+`) + `$`)
			if _, err := os.Stat(target); err != nil || link[2] != "" && !heading.MatchString(read(t, target)) {
				t.Errorf("%s: %s leads nowhere", path, link[0])
			}
		}
	}
	for _, f := range everyFlag() {
		if !strings.Contains(all, "`--"+f.name) {
			t.Errorf("--%s is not in the manual", f.name)
		}
	}
	for _, match := range regexp.MustCompile("`--([a-z-]+)").FindAllStringSubmatch(all, -1) {
		if _, known := findFlag(everyFlag(), match[1]); !known && match[1] != "server-side" {
			t.Errorf("the manual has --%s, and the program does not", match[1])
		}
	}
}

func TestManualHasEveryActionAndProfileField(t *testing.T) {
	for page, source := range map[string][2]string{
		"scripting.md": {"plan/plan.go", `Action = "(.*)"`}, "profiles.md": {"model/profile.go", `yaml:"(\w+)"`},
	} {
		text := read(t, "../../docs/"+page)
		for _, match := range regexp.MustCompile(source[1]).FindAllStringSubmatch(read(t, "../../"+source[0]), -1) {
			if !strings.Contains(text, "`"+match[1]) {
				t.Errorf("%s lacks %s", page, match[1])
			}
		}
	}
}
