package e2e

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/meshctl/meshctl/internal/testing/stage"
)

// pipelineScripts returns the commands of some jobs of an example, in their order.
func pipelineScripts(t *testing.T, name string, jobs ...string) (scripts []string) {
	type job struct {
		Steps  []struct{ Run string }
		Script []string
		After  []string `yaml:"after_script"`
	}
	var file struct {
		GitHub map[string]job       `yaml:"jobs"`
		GitLab map[string]yaml.Node `yaml:",inline"`
	}
	text, err := os.ReadFile(filepath.Join(stage.Root(), "docs", "examples", "pipelines", name+".yaml"))
	if err == nil {
		err = yaml.Unmarshal(text, &file)
	}
	for _, name := range jobs {
		j := file.GitHub[name]
		if node, found := file.GitLab[name]; found {
			err = node.Decode(&j)
		}
		if err != nil || len(j.Steps)+len(j.Script) == 0 {
			t.Fatalf("job %s: %v", name, err)
		}
		for _, step := range j.Steps {
			scripts = append(scripts, step.Run)
		}
		scripts = slices.Concat(scripts, j.Script, j.After)
	}
	return slices.DeleteFunc(scripts, func(script string) bool { return script == "" || strings.HasPrefix(script, "go install") })
}

func TestExamplePipelinesWork(t *testing.T) {
	t.Parallel()
	for name, nightly := range map[string][]string{"github": {"nightly"}, "gitlab": {"drift", "outdated"}} {
		t.Run(name, func(t *testing.T) {
			s := sampleScene(t)
			comments := make(chan string, 2)
			forge := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
				comments <- r.FormValue("body")
				_, _ = io.Copy(io.Discard, r.Body)
			}))
			defer forge.Close()
			clusters, err := os.ReadFile(s.Kubeconfig)
			s.Must(err)
			_, recipient := s.ageKey()
			folder := filepath.Join(t.TempDir(), "repository")
			s.Must(os.Mkdir(folder, 0o700))
			file := s.istioFile("1.30.3", "environments: [{name: staging, contexts: [test]}]\n")
			s.meshctl(done, "apply --yes "+file)
			s.env = append(s.env, "CLUSTERS="+string(clusters), "KUBECONFIG="+s.file("kubeconfig", string(clusters)),
				"BASE=HEAD", "CI_MERGE_REQUEST_DIFF_BASE_SHA=HEAD", "CI_API_V4_URL="+forge.URL, "GITHUB_STEP_SUMMARY=summary.md",
				"RECIPIENT="+recipient, "MESH_AGE_RECIPIENT="+recipient, "GITHUB_SHA=abc123", "CI_COMMIT_SHA=abc123")
			const gh = `gh() { curl --silent --data-urlencode "body@$5" "$CI_API_V4_URL"; }; `
			for _, script := range slices.Concat([]string{
				"cp " + file + " . && echo true > smoke-test.sh && chmod +x smoke-test.sh && git init -q && git add . && " +
					"git -c user.name=test -c user.email=test@example.com commit -qm first",
				"echo 'components: {istiod: {values: {meshConfig: {accessLogFile: /dev/stdout}}}}' >> mesh.yaml",
			}, pipelineScripts(t, name, append([]string{"compare", "plan", "apply"}, nightly...)...)) {
				// Support for the sample's version ends some day.
				if out, code := s.shell(folder, gh+script); code != done && (code != unhealthy || !strings.Contains(script, "outdated")) {
					t.Fatalf("%s exits %d:\n%s", script, code, out)
				}
			}
			expectContains(t, <-comments, "### meshctl diff", "── staging", "accessLogFile")
			expectContains(t, <-comments, "### meshctl apply: planned", "accessLogFile")
			expectContains(t, s.text(done, "history"), "commit abc123")
		})
	}
}
