package store

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/mesh"
	"github.com/meshctl/meshctl/internal/rules/apiobject"
	"github.com/meshctl/meshctl/internal/rules/undo"
	"github.com/meshctl/meshctl/internal/testing/sketch"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

// The files in this folder were written by released versions.
// They are never regenerated: every later version must open them.
const formats = "../../testdata/formats/"

func sample(tb testing.TB, name string) []byte {
	tb.Helper()
	data, err := os.ReadFile(formats + name)
	if err != nil {
		tb.Fatal(err)
	}
	return data
}

// expectWhole requires that writing what was read gives back every field of the stored file.
func expectWhole[T any](t *testing.T, stored []byte, read *T) {
	t.Helper()
	written, err := json.Marshal(read)
	if err != nil {
		t.Fatal(err)
	}
	var was, is any
	if json.Unmarshal(stored, &was) != nil || json.Unmarshal(written, &is) != nil {
		t.Fatal("not JSON")
	}
	wasText, _ := json.Marshal(was)
	if isText, _ := json.Marshal(apiobject.Restrict(is, was)); string(wasText) != string(isText) {
		t.Fatalf("stored:\n%s\nread:\n%s", wasText, isText)
	}
}

func contentOf(t *testing.T, name string) []byte {
	t.Helper()
	var wrapped envelope
	if err := json.Unmarshal(sample(t, name), &wrapped); err != nil {
		t.Fatal(err)
	}
	return wrapped.Content
}

func TestStoredFilesOpenWhole(t *testing.T) {
	for _, name := range []string{
		"plan-v1-uninstall.json", "plan-v1-install.json", "plan-v1-installation.json", "plan-v1-upgrade.json",
	} {
		saved, err := ReadPlan(t.Context(), Files{}, formats+name)
		if err != nil || len(saved.Request) != 1 {
			t.Fatal(name, err)
		}
		expectWhole(t, contentOf(t, name), saved)
	}
	for _, name := range []string{"backup-v1.json", "backup-v1-purge.json", "backup-v1-upgrade.json"} {
		b, err := ReadBackup(t.Context(), Files{}, formats+name)
		if err != nil {
			t.Fatal(name, err)
		}
		expectWhole(t, contentOf(t, name), b)
		if saved, err := b.entries(); err != nil || len(saved) != len(b.Objects) {
			t.Fatalf("%s: %d of %d objects, %v", name, len(saved), len(b.Objects), err)
		}
	}
	for _, name := range []string{"record-v1.json", "record-v1-uninstall.json"} {
		record, err := parseRecord(sample(t, name))
		if err != nil {
			t.Fatal(name, err)
		}
		expectWhole(t, sample(t, name), record)
	}
}

func TestStoredFleetPlanOpensWhole(t *testing.T) {
	saved, err := ReadPlan(t.Context(), Files{}, formats+"plan-v1-fleet.json")
	if err != nil || len(saved.Clusters) != 2 {
		t.Fatalf("%+v, %v", saved, err)
	}
	for i, context := range []string{"prod-a", "prod-b"} {
		c := saved.Clusters[i]
		sketch.Expect(t, fmt.Sprintf("%s: %s %s %v", c.Context, c.Plan.Plan.Title, c.Plan.Request["rotate"], c.Plan.Later),
			context+`: Rotate the anchor of linkerd & "until": "trust-both" & {switch-issuer & {drop-old`)
	}
	if saved.Clusters[0].Plan.ClusterID == saved.Clusters[1].Plan.ClusterID {
		t.Error("both plans are for one cluster")
	}
	// The file holds a shared request only once.
	saved.Clusters[1].Plan.Request = nil
	expectWhole(t, contentOf(t, "plan-v1-fleet.json"), saved)
}

func TestDamagedFilesSayWhy(t *testing.T) {
	good := string(sample(t, "plan-v1-uninstall.json"))
	for text, want := range map[string]string{
		good[:len(good)/2]: "truncated",
		strings.Replace(good, "widgets", "gadgets", 1):                       "altered",
		strings.Replace(good, `"formatVersion": 1`, `"formatVersion": 2`, 1): "newer meshctl",
		string(sample(t, "backup-v1.json")):                                  `it is a "Backup"`,
		`{"apiVersion": "meshctl/v1", "command": "uninstall"}`:               "not a meshctl plan",
		strings.Repeat("[", 20_000):                                          "exceeded max depth",
		" \n":                                                                "empty",
	} {
		if _, err := unseal[Plan]("Plan", []byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
	if _, err := unseal[Plan]("Plan", []byte(strings.ReplaceAll(good, "\n ", "\n\n\t"))); err != nil {
		t.Errorf("white space counts as an alteration: %v", err)
	}
}

// resealed lets the fuzzer past the checksum, to the readers behind it.
func resealed(kind string, content []byte) []byte {
	if data, err := seal(kind, json.RawMessage(content), maxPlan); err == nil {
		return data
	}
	return content
}

func seed(f *testing.F, names ...string) {
	f.Helper()
	for _, name := range names {
		var wrapped envelope
		_ = json.Unmarshal(sample(f, name), &wrapped)
		f.Add([]byte(wrapped.Content))
		f.Add(sample(f, name)[:200])
	}
}

func emptyCluster() *cleanup.Inventory {
	s := &model.Snapshot{}
	s.Index(nil)
	return cleanup.NewInventory(s)
}

// A plan that can be read can be written, and then reads the same.
func FuzzPlan(f *testing.F) {
	seed(f, "plan-v1-uninstall.json", "plan-v1-install.json")
	f.Fuzz(func(t *testing.T, content []byte) {
		saved, err := unseal[Plan]("Plan", resealed("Plan", content))
		if err != nil {
			return
		}
		written, err := seal("Plan", saved, maxPlan)
		if err != nil {
			return
		}
		again, err := unseal[Plan]("Plan", written)
		if err != nil || again.ClusterID != saved.ClusterID || len(again.Plan.Steps) != len(saved.Plan.Steps) {
			t.Fatalf("%+v was read back as %+v, %v", saved, again, err)
		}
	})
}

// Restoring into an empty cluster only ever creates, whatever the backup holds.
func FuzzBackup(f *testing.F) {
	seed(f, "backup-v1.json")
	profiles, err := mesh.Profiles(nil)
	if err != nil {
		f.Fatal(err)
	}
	f.Fuzz(func(t *testing.T, content []byte) {
		b, err := unseal[Backup]("Backup", resealed("Backup", content))
		if err != nil || b.index() != nil {
			return
		}
		saved, err := b.entries()
		if err != nil {
			return
		}
		inv := emptyCluster()
		inv.Resources = map[model.Type]model.Resource{}
		for _, s := range saved {
			inv.Resources[s.Type()] = model.Resource{Type: s.Type()}
		}
		for _, step := range plan.Restore(inv, plan.RestoreRequest{Saved: saved}, plan.Setting{Profiles: profiles}).
			Steps {
			if step.Action == plan.Create && undo.Restorable(b.Objects[step.Index].Content(), false).GetUID() != "" ||
				step.Writes() && step.Action != plan.Create && step.Action != plan.Merge &&
					step.Action != plan.CreateNamespace {
				t.Fatalf("%+v", step)
			}
		}
	})
}
