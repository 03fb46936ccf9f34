package e2e

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/meshctl/meshctl/internal/cluster"
	"github.com/meshctl/meshctl/internal/observe"
	"github.com/meshctl/meshctl/internal/run"
	"github.com/meshctl/meshctl/internal/steps"
	"github.com/meshctl/meshctl/internal/store"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

// twoStagesVariable makes the test program run twoStages in place of the tests, so that a test can kill it.
const twoStagesVariable = "MESHCTL_TEST_TWO_STAGES"

// twoStages deletes the ConfigMap "first", waits for one named "approval", and then deletes each that starts
// with "second".
type twoStages struct{}

func (twoStages) Command() string                            { return "two-stages" }
func (twoStages) Kind() string                               { return "two-stages" }
func (twoStages) Prepare(context.Context, *run.Engine) error { return nil }
func (twoStages) Look() observe.Look                         { return observe.Workloads }

func (twoStages) Next(_ context.Context, now *run.Situation) (*run.Stage, error) {
	named := func(v observe.View, name model.Pattern) []*model.Object {
		return slices.DeleteFunc(v.Inv.OfType(model.TypeConfigMap), func(o *model.Object) bool {
			return o.Namespace != "default" || !name.Matches(o.Name)
		})
	}
	gate := func(v observe.View) []string {
		if len(named(v, "approval")) == 0 {
			return []string{"the approval"}
		}
		return nil
	}
	first, second := named(now.View, "first"), named(now.View, "second*")
	if len(first)+len(gate(now.View)) == 0 {
		stage := now.Stage(deleting(second))
		stage.Name = "two"
		return stage, nil
	}
	stage := now.Stage(deleting(first))
	stage.Name, stage.Later = "one", []store.Outline{{Name: "two"}}
	if len(first) == 0 {
		stage.Awaited = gate(now.View)
	}
	for _, o := range second {
		stage.Later[0].Affected = append(stage.Later[0].Affected, o.Key())
	}
	return stage, nil
}

func deleting(objects []*model.Object) *plan.Plan {
	targets := model.Targets(objects)
	p := &plan.Plan{Title: "Two stages", Backup: targets, Affected: targets}
	for _, o := range objects {
		p.Steps = append(p.Steps, plan.Step{ID: o.Name, Action: plan.Delete, Object: o.Ref, UID: o.UID})
	}
	return p
}

// runTwoStages notes in a file of the home folder that it waits at the gate, and prints its result.
func runTwoStages() error {
	config, err := clientcmd.BuildConfigFromFlags("", os.Getenv("KUBECONFIG"))
	if err != nil {
		return err
	}
	client, err := cluster.New(config, time.Minute)
	if err != nil {
		return err
	}
	engine := run.New(&observe.Observer{Client: client}, run.Options{
		Settings: steps.Settings{Timeout: time.Minute}, LockNamespace: "default",
		Confirm: func(*run.Result) bool { return true },
		OnEvent: func(event run.Event) {
			pending := event.Pending
			if len(pending) > 0 {
				_ = os.WriteFile(filepath.Join(os.Getenv("HOME"), "waiting"), nil, 0o600)
			}
		},
	}, store.Keys{})
	result, err := engine.Run(context.Background(), twoStages{}, nil)
	return errors.Join(err, json.NewEncoder(os.Stdout).Encode(result))
}

// machine is a home folder, and a run of twoStages in it.
type machine struct {
	*exec.Cmd
	home string
	out  bytes.Buffer
}

func (s *scene) startTwoStages() *machine {
	m := &machine{Cmd: exec.Command(os.Args[0]), home: s.t.TempDir()}
	m.Env = append(s.Environment(s.Kubeconfig), "HOME="+m.home, twoStagesVariable+"=1")
	m.Stdout = &m.out
	s.Must(m.Start())
	s.t.Cleanup(func() { _ = m.Process.Kill() })
	s.Eventually("the run waits at its gate", func() bool {
		_, err := os.Stat(filepath.Join(m.home, "waiting"))
		return err == nil
	})
	return m
}

// finishTwoStages opens the gate, and returns the run's result and the names in its backup.
func (s *scene) finishTwoStages(m *machine) (result *run.Result, saved string) {
	s.Apply(configMap("default/approval", ""))
	_ = m.Wait()
	s.Must(json.Unmarshal(m.out.Bytes(), &result))
	s.Kubectl("delete configmap approval")
	return result, s.savedNames(result.Backup)
}

func (s *scene) savedNames(path string) string {
	backup, err := store.ReadBackup(s.t.Context(), store.Files{}, path)
	s.Must(err)
	var names []string
	for _, o := range backup.Objects {
		names = append(names, o.Name)
	}
	return strings.Join(names, " ")
}

func TestStagesShareOneLockAndOneBackup(t *testing.T) {
	s := newScene(t)
	s.Apply(configMap("default/first", ""), configMap("default/second", ""))
	m := s.startTwoStages()
	s.expectGone("configmap first")
	s.expectPresent("configmap second", "lease meshctl")
	result, saved := s.finishTwoStages(m)
	if result.Status != run.Succeeded || len(result.Steps) != 2 || saved != "first second" {
		t.Fatalf("saved %q: %+v", saved, result)
	}
	s.expectLeft()
}

func TestJobKilledBetweenStagesIsFinishedFromAnotherHomeFolder(t *testing.T) {
	s := newScene(t)
	s.Apply(configMap("default/first", ""), configMap("default/second", ""))
	killed := s.startTwoStages()
	s.Must(killed.Process.Kill())
	_ = killed.Wait()
	expectContains(t, strings.Join(s.meshctl(done, "status").Notes, "\n"), `"two-stages" began`)
	// The other machine cannot reach this one's disk.
	moved := filepath.Join(t.TempDir(), "home")
	s.Must(os.Rename(killed.home, moved))

	result, saved := s.finishTwoStages(s.startTwoStages())
	if result.Status != run.Succeeded || saved != "second" {
		t.Fatalf("saved %q: %+v", saved, result)
	}
	expectContains(t, strings.Join(result.Notes, "\n"), "not readable here: "+killed.home)
	earlier, _ := filepath.Glob(filepath.Join(moved, ".local/state/meshctl/backups/*.json"))
	if len(earlier) != 1 || s.savedNames(earlier[0]) != "first" {
		t.Fatalf("the first machine has %q", earlier)
	}
	s.expectLeft()
}

func TestLaterStageStopsAtWhatItsOutlineLacked(t *testing.T) {
	s := newScene(t)
	s.Apply(configMap("default/first", ""), configMap("default/second", ""))
	m := s.startTwoStages()
	s.Apply(configMap("default/second-unseen", ""))
	result, saved := s.finishTwoStages(m)
	stale := slices.IndexFunc(result.Findings, func(f model.Finding) bool { return f.Code == model.StalePlan })
	if stale < 0 || result.Findings[stale].Object.Name != "second-unseen" || saved != "first" {
		t.Fatalf("saved %q: %+v", saved, result)
	}
	s.expectPresent("configmap second", "configmap second-unseen")
}

func TestStoresKeepTheirContract(t *testing.T) {
	s := newScene(t)
	client, err := cluster.New(s.Config, time.Minute)
	s.Must(err)
	for prefix, place := range map[string]store.Store{
		filepath.Join(t.TempDir(), "new", "doc-"): store.Files{MakeFolders: true},
		"doc-": store.ConfigMaps{Client: client, Namespace: "default"},
	} {
		ctx, a, b := t.Context(), prefix+"a", prefix+"b"
		if _, err := place.Read(ctx, a, 9); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("%T: a missing document gives %v", place, err)
		}
		s.Must(place.Write(ctx, a, []byte("old")))
		s.Must(place.Write(ctx, a, []byte("12")))
		s.Must(place.Write(ctx, b, []byte("3")))
		if data, err := place.Read(ctx, a, 9); err != nil || string(data) != "12" {
			t.Errorf("%T: read %q, %v", place, data, err)
		}
		listed, err := place.List(ctx, prefix)
		if err != nil || len(listed) != 2 || listed[0].Name != a || listed[1].Name != b {
			t.Errorf("%T: listed %+v, %v", place, listed, err)
		}
		if _, err := place.Read(ctx, a, 1); err == nil || errors.Is(err, fs.ErrNotExist) {
			t.Errorf("%T: a document past the limit gives %v", place, err)
		}
		s.Must(errors.Join(place.Delete(ctx, a), place.Delete(ctx, a), place.Delete(ctx, b)))
	}
	s.expectLeft()
}

func TestRuleThatOverreachesANarrowLookSeesEverything(t *testing.T) {
	s := newScene(t)
	client, err := cluster.New(s.Config, time.Minute)
	s.Must(err)
	var seen []bool
	s.Must((&observe.Observer{Client: client}).Inspect(t.Context(), observe.Workloads, func(v observe.View) error {
		if v.Inv.Absent(model.Key{Type: model.TypeServiceAccount, Namespace: "default", Name: "default"}) {
			t.Error("an account that was not read counts as absent")
		}
		seen = append(seen, len(v.Inv.OfType(model.TypeServiceAccount)) > 0)
		return nil
	}))
	if !slices.Equal(seen, []bool{false, true}) {
		t.Errorf("the rule saw accounts: %v", seen)
	}
}
