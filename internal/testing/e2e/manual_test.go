package e2e

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/meshctl/meshctl/internal/testing/stage"
	"github.com/meshctl/meshctl/internal/testing/testcluster"
)

// example is a block of the manual. It belongs to the scene that the last comment before it names.
type example struct{ page, scene, text string }

func examples(t *testing.T, language string) (found []example) {
	pages, _ := filepath.Glob(filepath.Join(stage.Root(), "docs", "*.md"))
	part := regexp.MustCompile("(?sm)^<!-- scene: (\\w+) -->|```" + language + "\n(.*?)```")
	for _, page := range append(pages, filepath.Join(stage.Root(), "README.md")) {
		text, err := os.ReadFile(page)
		if err != nil {
			t.Fatal(err)
		}
		scene := "linkerd"
		for _, match := range part.FindAllStringSubmatch(string(text), -1) {
			if scene = cmp.Or(match[1], scene); match[2] != "" {
				found = append(found, example{filepath.Base(page), scene, match[2]})
			}
		}
	}
	return found
}

// playExamples runs the examples that have the same key in order, in one folder and on one cluster.
func playExamples(t *testing.T, all []example, key func(example) string, play func(s *scene, folder string, group []example)) {
	t.Parallel()
	groups := map[string][]example{}
	for _, e := range all {
		groups[key(e)] = append(groups[key(e)], e)
	}
	for name, group := range groups {
		t.Run(name, func(t *testing.T) {
			s := sampleScene(t)
			scenes[group[0].scene](s.Stage)
			play(s, t.TempDir(), group)
		})
	}
}

func (s *scene) shell(folder, line string) (stdout string, code int) {
	command := exec.Command("bash", "-c", line)
	var stderr strings.Builder
	command.Dir, command.Stderr = folder, &stderr
	command.Env = slices.Concat(s.Environment(s.Kubeconfig), s.env, []string{
		"PATH=" + filepath.Dir(binary) + ":" + os.Getenv(testcluster.ToolsVariable) + ":" + os.Getenv("PATH"),
		"CHARTS=" + samples, "XDG_STATE_HOME=" + s.backups,
	})
	out, err := command.Output()
	if err != nil {
		s.t.Logf("%s: %v\n%s", line, err, &stderr)
	}
	return string(out), command.ProcessState.ExitCode()
}

// A console block must be what its commands print, line breaks aside. In it, "…" stands for any text.
func TestManualShowsRealOutput(t *testing.T) {
	squeeze := func(text string) string { return strings.Join(strings.Fields(text), " ") }
	playExamples(t, examples(t, "console"), func(e example) string { return e.page }, func(s *scene, folder string, group []example) {
		for _, e := range group {
			for _, exchange := range strings.Split("\n"+e.text, "\n$ ")[1:] {
				line, shown, _ := strings.Cut(exchange, "\n")
				pattern := regexp.MustCompile(` ?… ?`).ReplaceAllString(regexp.QuoteMeta(squeeze(shown)), ".*")
				got, code := s.shell(folder, line)
				if !regexp.MustCompile("^"+pattern+"$").MatchString(squeeze(got)) || code != done && code != refused {
					s.t.Errorf("%s prints:\n%s", line, got)
				}
			}
		}
	})
}

// Each meshctl command in a sh block must succeed on its scene, as a plan and with the sample charts.
func TestManualCommandsWork(t *testing.T) {
	changing := regexp.MustCompile(`^meshctl (install|upgrade|uninstall|repair-namespace|cleanup|restart|rotate|migrate|apply|rollback|restore)\b`)
	rendering := regexp.MustCompile(`^meshctl (install|upgrade|(apply|diff|template|images) mesh\.yaml)`)
	all := slices.DeleteFunc(examples(t, "sh"), func(e example) bool { return !strings.Contains("\n"+e.text, "\nmeshctl ") })
	playExamples(t, all, func(e example) string { return e.scene }, func(s *scene, folder string, group []example) {
		s.Settle()
		s.furnish(folder, group[0].scene)
		for _, e := range group {
			for line := range strings.Lines(e.text) {
				line, comment, _ := strings.Cut(strings.TrimSpace(line), " #")
				if !strings.HasPrefix(line, "meshctl ") {
					continue
				}
				if changing.MatchString(line) {
					line += " --plan"
				}
				if rendering.MatchString(line) && !strings.Contains(line, "--charts") {
					line += " --charts $CHARTS"
				}
				if got, code := s.shell(folder, line); (code != done) != strings.Contains(comment, "blocks") {
					s.t.Errorf("%s: %s exits %d:\n%s", e.page, line, code, got)
				}
			}
		}
	})
}

// furnish supplies the files, variables and contexts that the examples mention.
func (s *scene) furnish(folder, name string) {
	fleet := filepath.Join(folder, "fleet")
	s.Must(testcluster.JoinKubeconfigs(fleet, map[string]string{"prod-eu": s.Kubeconfig}))
	key, recipient := s.ageKey()
	s.env = append(s.env, "KUBECONFIG="+s.Kubeconfig+":"+fleet, "RECIPIENT="+recipient)
	setUp := fmt.Sprintf(`cp %q key.txt && cp %q/docs/examples/*.yaml . && ln -s "$CHARTS" charts && echo {} > values.yaml &&
		mkdir -p ~/.local/share/bash-completion/completions ~/.config/fish/completions ~/.zfunc`, key, stage.Root())
	if name == "linkerd" {
		rotated := s.meshctl(done, "rotate anchor --yes")
		s.env = append(s.env, "BACKUP="+s.meshctl(done, "upgrade --yes --set proxy.logLevel=warn"+s.from(stage.LinkerdOld)).Backup)
		setUp += fmt.Sprintf(" && cp %q anchor.pem && meshctl export --out mesh.yaml", rotated.AnchorKey)
	}
	if _, code := s.shell(folder, setUp); code != done {
		s.t.FailNow()
	}
}

func TestExampleProgramsWork(t *testing.T) {
	s := newScene(t)
	s.InstallLinkerd(stage.Linkerd)
	folder := t.TempDir()
	if out, err := exec.Command("go", "build", "-ldflags=-s -w", "-o", folder, filepath.Join(stage.Root(), "docs", "examples", "...")).
		CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	out, code := s.shell(folder, "./survey test && ./teardown linkerd")
	expectContains(t, out, "test: linkerd edge-26.8.3", "backup: /")
	if code != done {
		t.Fatal(out)
	}
	s.expectLeft()
}
