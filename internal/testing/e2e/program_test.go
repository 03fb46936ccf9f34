package e2e

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/meshctl/meshctl/internal/testing/stage"
	"github.com/meshctl/meshctl/internal/testing/testcluster"
	"github.com/meshctl/meshctl/lifecycle"
	"github.com/meshctl/meshctl/model"
)

// The exit codes, as the manual gives them.
const (
	done      = 0
	failed    = 1
	badUsage  = 2
	refused   = 3
	unhealthy = 4
)

var reportSchema = sync.OnceValues(func() (*jsonschema.Schema, error) {
	return jsonschema.NewCompiler().Compile(filepath.Join(stage.Root(), "docs", "report.schema.json"))
})

// result is how one run of meshctl ended.
type result struct {
	lifecycle.Report
	t              *testing.T
	stdout, stderr string
	// requests are those that the run made, by the API server's audit log.
	requests []testcluster.Request
}

// running is a meshctl that has been started.
type running struct {
	*exec.Cmd
	scene          *scene
	stdout, stderr bytes.Buffer
	audited        testcluster.AuditMark
}

func (s *scene) start(line string, more ...string) *running {
	if slices.Contains(more, "json") && !strings.Contains(line, "--timeout") {
		more = append(more, "--timeout=90s")
	}
	words := slices.Concat(s.launcher, []string{binary}, strings.Fields(line), more)
	r := &running{Cmd: exec.Command(words[0], words[1:]...), scene: s}
	r.Env = slices.Concat(s.Environment(s.Kubeconfig), []string{"XDG_STATE_HOME=" + s.backups, "GOGC=400"}, s.env)
	r.Stdout, r.Stderr = &r.stdout, &r.stderr
	r.audited = s.MarkAudit()
	s.Must(r.Start())
	return r
}

// finish waits for the end. Every JSON report is held to the schema, and every refusal to having written nothing.
func (r *running) finish(want ...int) *result {
	t := r.scene.t
	t.Helper()
	_ = r.Wait()
	if !r.ProcessState.Exited() {
		r.scene.shaken = true
	}
	res := &result{t: t, stdout: r.stdout.String(), stderr: r.stderr.String()}
	isJSON := slices.Contains(r.Args, "json") && r.ProcessState.Exited()
	if isJSON {
		res.decode()
	}
	if got := r.ProcessState.ExitCode(); !slices.Contains(want, got) {
		t.Fatalf("meshctl %s: exit %d, want %v\n%s", strings.Join(r.Args[1:], " "), got, want, res)
	}
	var err error
	res.requests, err = r.scene.RequestsSince(r.audited)
	r.scene.Must(err)
	expectLacks(t, res.stdout+res.stderr, "PRIVATE KEY", "LS0tLS1CRUdJTi")
	return res
}

func (res *result) decode() {
	res.t.Helper()
	schema, err := reportSchema()
	if err != nil {
		res.t.Fatal(err)
	}
	document, err := jsonschema.UnmarshalJSON(strings.NewReader(res.stdout))
	if err == nil {
		err = schema.Validate(document)
	}
	if err == nil {
		err = json.Unmarshal([]byte(res.stdout), &res.Report)
	}
	if err != nil {
		res.t.Fatalf("standard output is not one valid report: %v\n%s\n%s", err, res.stdout, res.stderr)
	}
}

// meshctl runs a command with JSON output, and expects an exit code. A plan, a refusal and a check must write nothing.
func (s *scene) meshctl(want int, line string, more ...string) *result {
	s.t.Helper()
	before := map[*scene]holdings{}
	for _, member := range append(slices.Collect(maps.Values(s.contexts)), s) {
		if want == done && strings.Contains(line, "--yes") && !s.shaken {
			var err error
			before[member], err = member.holdings()
			s.Must(err)
		}
	}
	res := s.start(line, slices.Concat(more, []string{"-o", "json"})...).finish(want)
	for _, report := range append([]*lifecycle.Report{&res.Report}, res.Clusters...) {
		member := cmp.Or(s.contexts[cmp.Or(report.Context, report.Cluster)], s)
		if held, looked := before[member]; looked && report.Impact != nil && len(report.Clusters) == 0 && res.Status != lifecycle.Planned {
			member.expectImpact(report, held)
		}
	}
	if want == refused || want == badUsage || res.Status == lifecycle.Planned ||
		slices.Contains([]string{"check", "status", "diff", "export", "history", "outdated", "backups", "review"}, res.Command) {
		res.expectNoWrites()
	}
	return res
}

func (s *scene) text(want int, line string) string {
	s.t.Helper()
	res := s.start(line).finish(want)
	return res.stdout + res.stderr
}

func (res *result) String() string {
	if res.APIVersion == "" {
		return res.stdout + res.stderr
	}
	var text strings.Builder
	for _, f := range res.Findings {
		if f.Code == model.OwnershipConflict && f.Severity == model.Warning {
			continue
		}
		fmt.Fprintf(&text, "%s %s %s: %s | %s\n", f.Severity, f.Code, f.Object, f.Message, f.Remedy)
	}
	for _, one := range res.Clusters {
		fmt.Fprintf(&text, "── %s\n%s", one.Context, &result{Report: *one})
	}
	return fmt.Sprintf("%s%s\nnotes: %q\nerror: %s\n%s",
		text.String(), res.Status, res.Notes, res.Error, res.stderr[max(0, len(res.stderr)-800):])
}

func (res *result) expectNoWrites() {
	res.t.Helper()
	if i := slices.IndexFunc(res.requests, testcluster.Request.Writes); i >= 0 {
		res.t.Fatalf("the run wrote: %+v", res.requests[i])
	}
}

// expect requires a finding whose object, message and remedy together mention all the parts.
func (res *result) expect(severity model.Severity, code model.Code, parts ...string) *result {
	res.t.Helper()
	if !slices.ContainsFunc(res.Findings, func(f model.Finding) bool {
		text := f.Object.String() + " " + f.Message + " " + f.Remedy
		return f.Severity == severity && f.Code == code &&
			!slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(text, part) })
	}) {
		res.t.Fatalf("no %s %s mentions %q:\n%s", severity, code, parts, res)
	}
	return res
}

// expectCount requires that many findings with the code.
func (res *result) expectCount(code model.Code, want int) *result {
	res.t.Helper()
	if got := len(slices.DeleteFunc(slices.Clone(res.Findings), func(f model.Finding) bool {
		return f.Code != code
	})); got != want {
		res.t.Fatalf("%d findings of %s, want %d:\n%s", got, code, want, res)
	}
	return res
}

func (res *result) expectQuiet() *result {
	res.t.Helper()
	if res.Findings.Has(model.Blocker, model.Error, model.Warning) {
		res.t.Fatalf("a false alarm:\n%s", res)
	}
	return res
}

func (res *result) expectNothingToDo() {
	res.t.Helper()
	if len(res.Steps) > 0 {
		res.t.Fatalf("there are steps, such as %+v", res.Steps[0])
	}
	res.expectNoWrites()
}

// expectOrder requires that all writes like each pattern came before any like the next.
// A pattern is a prefix of "verb resource namespace/name".
func (res *result) expectOrder(patterns ...string) {
	res.t.Helper()
	previous := -1
	for _, pattern := range patterns {
		first, last := -1, -1
		for i, r := range res.requests {
			if strings.HasPrefix(r.Verb+" "+r.Resource+" "+r.Namespace+"/"+r.Name, pattern) && !r.DryRun {
				last = i
				if first < 0 {
					first = i
				}
			}
		}
		if first <= previous {
			res.t.Fatalf("%q is missing or too early in %q", pattern, patterns)
		}
		previous = last
	}
}

// backup returns the text of the run's backup, which must be private.
func (res *result) backup() string {
	res.t.Helper()
	info, err := os.Stat(res.Backup)
	if err != nil || info.Mode().Perm() != 0o600 {
		res.t.Fatalf("backup %q: %v, %v", res.Backup, info, err)
	}
	content, err := os.ReadFile(res.Backup)
	if err != nil {
		res.t.Fatal(err)
	}
	return string(content)
}

// expectBackedUp requires the backup to hold each object that the later census lacks.
func (res *result) expectBackedUp(before, after map[string]string) {
	res.t.Helper()
	backup := res.backup()
	for name, uid := range before {
		// Kubernetes keeps these in step with CRDs by itself.
		derived := strings.HasPrefix(name, "apiservices ") && !strings.Contains(backup, name[len("apiservices /"):])
		if after[name] != uid && !derived && !strings.Contains(backup, `"uid": "`+uid+`"`) {
			res.t.Errorf("%s was deleted and is not in the backup", name)
		}
	}
}
