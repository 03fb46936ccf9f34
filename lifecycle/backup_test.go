package lifecycle

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/meshctl/meshctl/plan"
)

func parsed(t *testing.T, text string) *unstructured.Unstructured {
	t.Helper()
	o := &unstructured.Unstructured{}
	if err := yaml.Unmarshal([]byte(text), o); err != nil {
		t.Fatal(err)
	}
	return o
}

// settingsAt is one ConfigMap at a resource version. metadata holds further fields.
func settingsAt(t *testing.T, version, value, metadata string) *unstructured.Unstructured {
	t.Helper()
	return parsed(t, `{apiVersion: v1, kind: ConfigMap, data: {key: `+value+`},
  metadata: {name: settings, uid: u, resourceVersion: "`+version+`", `+metadata+`}}`)
}

func newBackupFile(t *testing.T, edits ...plan.Step) *backupFile {
	t.Helper()
	f := &backupFile{
		path: filepath.Join(t.TempDir(), "backup.json"), content: &backup{Name: "backup.json", Edits: edits},
		versions: map[string]string{}, unwritten: map[string]time.Time{},
	}
	if err := f.content.index(); err != nil {
		t.Fatal(err)
	}
	if err := f.open(); err != nil {
		t.Fatal(err)
	}
	return f
}

func savedValues(t *testing.T, path string) string {
	t.Helper()
	b, err := readBackup(path)
	if err != nil {
		t.Fatal(err)
	}
	var values []string
	for _, saved := range b.Objects {
		value, _, _ := unstructured.NestedString(saved.content().Object, "data", "key")
		values = append(values, value)
	}
	return strings.Join(values, " ")
}

func TestWhichVersionsABackupKeeps(t *testing.T) {
	const ownWrite = `managedFields: [{manager: helm, time: "2026-01-02T15:04:05Z"}]`
	const deleting = `deletionTimestamp: "2026-01-02T15:04:05Z"`
	save, overwriting, freeze := (*backupFile).save, (*backupFile).overwriting, (*backupFile).freeze
	wrote := func(f *backupFile, o ...*unstructured.Unstructured) error { return f.wrote(o[0]) }
	type event struct {
		do              func(*backupFile, ...*unstructured.Unstructured) error
		value, metadata string
	}
	for name, c := range map[string]struct {
		events []event
		want   string
	}{
		"an edit replaces the copy":         {[]event{{save, "a", ""}, {save, "b", ""}}, "b"},
		"an edit ahead of the write too":    {[]event{{overwriting, "a", ""}, {overwriting, "b", ""}, {wrote, "c", ""}}, "b"},
		"a write whose answer was lost":     {[]event{{overwriting, "a", ""}, {overwriting, "b", ownWrite}}, "a b"},
		"the run's own write is not saved":  {[]event{{overwriting, "a", ""}, {wrote, "b", ""}, {save, "b", ""}}, "a"},
		"an edit after the write is beside": {[]event{{overwriting, "a", ""}, {wrote, "b", ""}, {save, "c", ""}}, "a c"},
		"a frozen copy stays first":         {[]event{{freeze, "a", ""}, {save, "b", ""}}, "a b"},
		"what the run made has no past":     {[]event{{wrote, "a", ""}, {overwriting, "b", ""}}, ""},
		"an edit seen with the deletion":    {[]event{{save, "a", ""}, {save, "b", deleting}}, "b"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newBackupFile(t)
			for i, e := range c.events {
				if err := e.do(f, settingsAt(t, string(rune('1'+i)), e.value, e.metadata)); err != nil {
					t.Fatal(err)
				}
			}
			killed := savedValues(t, f.path)
			if err := f.close(); err != nil {
				t.Fatal(err)
			}
			if ended := savedValues(t, f.path); killed != c.want || ended != c.want {
				t.Errorf("after a kill %q, at the end %q, want %q", killed, ended, c.want)
			}
			if _, err := os.Stat(journalOf(f.path)); err == nil {
				t.Error("the journal is left")
			}
		})
	}
}

func TestSavedCopyKeepsTheMarkThatTheRunRemoved(t *testing.T) {
	f := newBackupFile(t, plan.Step{Action: plan.RemoveMarks, UID: "u", Labels: []string{"inject"}})
	if err := f.save(settingsAt(t, "1", "a", "labels: {inject: enabled}")); err != nil {
		t.Fatal(err)
	}
	if err := f.save(settingsAt(t, "2", "b", "")); err != nil {
		t.Fatal(err)
	}
	if got := savedValues(t, f.path); got != "b" || f.find("u").GetLabels()["inject"] != "enabled" {
		t.Errorf("values %q, labels %v", got, f.find("u").GetLabels())
	}
}

func TestJournalThatAKillCutShortIsRead(t *testing.T) {
	f := newBackupFile(t)
	if err := f.save(settingsAt(t, "1", "a", "")); err != nil {
		t.Fatal(err)
	}
	if _, err := f.journal.WriteString(`{"object":{"apiVer`); err != nil {
		t.Fatal(err)
	}
	if got := savedValues(t, f.path); got != "a" {
		t.Errorf("got %q", got)
	}
	if _, err := f.journal.WriteString("\n}"); err != nil {
		t.Fatal(err)
	}
	if _, err := readBackup(f.path); err == nil || !strings.Contains(err.Error(), ".journal is damaged") {
		t.Errorf("got %v", err)
	}
}

func TestRestoreDropsOnlyWhatTheServerSet(t *testing.T) {
	for _, c := range []struct {
		kind, saved, want string
		ownStatus         bool
	}{
		{"batch/v1, kind: Job", "spec: {selector: {a: b}}, status: {active: 1}", "spec: {}", false},
		{"batch/v1, kind: Job", "spec: {selector: {a: b}, manualSelector: true}", "spec: {selector: {a: b}, manualSelector: true}", false},
		{"example.com/v1, kind: Job", "spec: {selector: {a: b}}, status: {a: b}", "spec: {selector: {a: b}}, status: {a: b}", true},
		{"example.com/v1, kind: Pod", "spec: {nodeName: mine}, status: {a: b}", "spec: {nodeName: mine}", false},
		{"v1, kind: Pod", "spec: {nodeName: assigned}", "spec: {}", false},
		{"v1, kind: Service", "spec: {clusterIP: 192.0.2.1}", "spec: {clusterIP: 192.0.2.1}", false},
		{"v1, kind: ServiceAccount", "secrets: [{name: key}]", "secrets: [{name: key}]", false},
		{"v1, kind: Secret", "type: kubernetes.io/service-account-token, data: {token: eA==, mine: eA==}", "type: kubernetes.io/service-account-token, data: {mine: eA==}", false},
	} {
		saved := parsed(t, "{apiVersion: "+c.kind+`, metadata: {name: x, uid: u, resourceVersion: "1"}, `+c.saved+"}")
		want := parsed(t, "{apiVersion: "+c.kind+", metadata: {name: x}, "+c.want+"}")
		if got := restorable(saved, c.ownStatus); !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %v, want %v", c.kind, got.Object, want.Object)
		}
	}
}
