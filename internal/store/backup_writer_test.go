package store

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/meshctl/meshctl/internal/testing/sketch"
	"github.com/meshctl/meshctl/plan"
)

// settingsAt is one ConfigMap at a resource version. metadata holds further fields.
func settingsAt(t *testing.T, version, value, metadata string) *unstructured.Unstructured {
	t.Helper()
	return sketch.Manifest(t, `{apiVersion: v1, kind: ConfigMap, data: {key: `+value+`},
  metadata: {name: settings, uid: u, resourceVersion: "`+version+`", `+metadata+`}}`)
}

func newWriter(t *testing.T, edits ...plan.Step) *BackupWriter {
	t.Helper()
	f := &BackupWriter{
		ctx: t.Context(), to: Encrypted{Store: Files{}},
		Path: filepath.Join(t.TempDir(), "backup.json"), content: &Backup{Name: "backup.json", Edits: edits},
		versions: map[string]string{}, unwritten: map[string]time.Time{},
	}
	f.file, f.journal = f.Path, journal{to: f.to, name: JournalOf(f.Path)}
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
	b, err := ReadBackup(t.Context(), Files{}, path)
	if err != nil {
		t.Fatal(err)
	}
	var values []string
	for _, saved := range b.Objects {
		value, _, _ := unstructured.NestedString(saved.Content().Object, "data", "key")
		values = append(values, value)
	}
	return strings.Join(values, " ")
}

func TestWhichVersionsABackupKeeps(t *testing.T) {
	const ownWrite = `managedFields: [{manager: helm, time: "2026-01-02T15:04:05Z"}]`
	const deleting = `deletionTimestamp: "2026-01-02T15:04:05Z"`
	save, overwriting, freeze := (*BackupWriter).Save, (*BackupWriter).Overwriting, (*BackupWriter).Freeze
	wrote := func(f *BackupWriter, o ...*unstructured.Unstructured) error { return f.Wrote(o[0]) }
	type event struct {
		do              func(*BackupWriter, ...*unstructured.Unstructured) error
		value, metadata string
	}
	for name, c := range map[string]struct {
		events []event
		want   string
	}{
		"an edit replaces the copy": {[]event{{save, "a", ""}, {save, "b", ""}}, "b"},
		"an edit ahead of the write too": {
			[]event{{overwriting, "a", ""}, {overwriting, "b", ""}, {wrote, "c", ""}}, "b",
		},
		"a write whose answer was lost":    {[]event{{overwriting, "a", ""}, {overwriting, "b", ownWrite}}, "a b"},
		"the run's own write is not saved": {[]event{{overwriting, "a", ""}, {wrote, "b", ""}, {save, "b", ""}}, "a"},
		"an edit after the write is beside": {
			[]event{{overwriting, "a", ""}, {wrote, "b", ""}, {save, "c", ""}}, "a c",
		},
		"a frozen copy stays first":      {[]event{{freeze, "a", ""}, {save, "b", ""}}, "a b"},
		"what the run made has no past":  {[]event{{wrote, "a", ""}, {overwriting, "b", ""}}, ""},
		"an edit seen with the deletion": {[]event{{save, "a", ""}, {save, "b", deleting}}, "b"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newWriter(t)
			for i, e := range c.events {
				if err := e.do(f, settingsAt(t, string(rune('1'+i)), e.value, e.metadata)); err != nil {
					t.Fatal(err)
				}
			}
			killed := savedValues(t, f.Path)
			if err := f.Close(); err != nil {
				t.Fatal(err)
			}
			if ended := savedValues(t, f.Path); killed != c.want || ended != c.want {
				t.Errorf("after a kill %q, at the end %q, want %q", killed, ended, c.want)
			}
			if _, err := os.Stat(JournalOf(f.Path)); err == nil {
				t.Error("the journal is left")
			}
		})
	}
}

func TestSavedCopyKeepsTheMarkThatTheRunRemoved(t *testing.T) {
	f := newWriter(t, plan.Step{Action: plan.RemoveMarks, UID: "u", Labels: []string{"inject"}})
	if err := f.Save(settingsAt(t, "1", "a", "labels: {inject: enabled}")); err != nil {
		t.Fatal(err)
	}
	if err := f.Save(settingsAt(t, "2", "b", "")); err != nil {
		t.Fatal(err)
	}
	if got := savedValues(t, f.Path); got != "b" || f.Find("u").GetLabels()["inject"] != "enabled" {
		t.Errorf("values %q, labels %v", got, f.Find("u").GetLabels())
	}
}

func TestJournalThatAKillCutShortIsRead(t *testing.T) {
	f := newWriter(t)
	if err := f.Save(settingsAt(t, "1", "a", "")); err != nil {
		t.Fatal(err)
	}
	if err := f.journal.add(t.Context(), []byte(`{"object":{"apiVer`), false); err != nil {
		t.Fatal(err)
	}
	if got := savedValues(t, f.Path); got != "a" {
		t.Errorf("got %q", got)
	}
	if err := f.journal.add(t.Context(), []byte("\n}"), false); err != nil {
		t.Fatal(err)
	}
	if _, err := ReadBackup(t.Context(), f.to, f.Path); err == nil ||
		!strings.Contains(err.Error(), ".journal is damaged") {
		t.Errorf("got %v", err)
	}
}
