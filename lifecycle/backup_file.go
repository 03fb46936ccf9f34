package lifecycle

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/meshctl/meshctl/internal/cluster"
	"github.com/meshctl/meshctl/internal/files"
	"github.com/meshctl/meshctl/internal/helm"
	"github.com/meshctl/meshctl/internal/settings"
)

// backupFile is a backup that a run adds to.
type backupFile struct {
	mu      sync.Mutex
	path    string
	pointer string
	content *backup
	journal *os.File
	// versions holds, by UID, the newest version that has been seen to need no saving.
	versions map[string]string
	// unwritten holds, for objects that the run is about to change and has not yet, when it or Helm last wrote to them.
	unwritten map[string]time.Time
}

// version returns the version of an object that the backup answers for, or "".
func (f *backupFile) version(uid string) string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.versions[uid]
}

// find returns the saved copy of an object, or nil.
func (f *backupFile) find(uid string) *unstructured.Unstructured {
	f.mu.Lock()
	defer f.mu.Unlock()
	if saved := f.content.find(uid); saved != nil {
		return saved.content()
	}
	return nil
}

// save makes the backup answer for these versions of some objects, before it returns.
func (f *backupFile) save(objects ...*unstructured.Unstructured) error {
	return f.saveAnd(false, objects)
}

// freeze is save for objects that will not read as they are from here on, so that their saved copies no longer follow them.
func (f *backupFile) freeze(objects ...*unstructured.Unstructured) error {
	return f.saveAnd(true, objects)
}

// overwriting is freeze for objects that the run is about to change. Their copies follow others' edits until its write has landed.
func (f *backupFile) overwriting(objects ...*unstructured.Unstructured) error {
	f.mu.Lock()
	for _, o := range objects {
		if uid := string(o.GetUID()); !f.content.Overwritten[uid] {
			f.unwritten[uid] = lastOwnWrite(o)
		}
	}
	f.mu.Unlock()
	return f.freeze(objects...)
}

// lastOwnWrite shows that a write has landed, even if its answer was lost.
func lastOwnWrite(o *unstructured.Unstructured) (last time.Time) {
	for _, entry := range o.GetManagedFields() {
		if (entry.Manager == helm.FieldManager || entry.Manager == cluster.FieldManager) && entry.Time != nil && entry.Time.After(last) {
			last = entry.Time.Time
		}
	}
	return last
}

func (f *backupFile) saveAnd(overwrite bool, objects []*unstructured.Unstructured) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	var additions []addition
	for _, o := range objects {
		uid := string(o.GetUID())
		if _, own := f.content.Written[uid]; own && f.content.find(uid) == nil {
			// The run made it, so there is no earlier state.
			continue
		}
		if f.versions[uid] != o.GetResourceVersion() {
			last, unwritten := f.unwritten[uid]
			frozen := f.content.frozen(uid) && (!unwritten || !last.Equal(lastOwnWrite(o)))
			additions = append(additions, f.content.additionsFor(newSavedObject(o), frozen)...)
		}
		if overwrite && !f.content.Overwritten[uid] {
			additions = append(additions, addition{Overwritten: uid})
		}
	}
	if err := f.append(true, additions...); err != nil {
		return err
	}
	for _, o := range objects {
		f.versions[string(o.GetUID())] = o.GetResourceVersion()
	}
	return nil
}

// frozen reports whether an object may have been written over. A backup without a name does not say.
func (b *backup) frozen(uid string) bool {
	return b.Overwritten[uid] || b.Name == "" && b.Command != "uninstall"
}

// additionsFor decides what a version of an object adds to the backup.
func (b *backup) additionsFor(now *savedObject, frozen bool) []addition {
	held := b.find(now.UID)
	if held == nil {
		return []addition{{Object: now}}
	} else if held.version == now.version {
		return nil
	}
	live, saved := now.content(), held.content()
	switch {
	case live.GetDeletionTimestamp() != nil && saved.GetDeletionTimestamp() == nil:
		// A deletion changes an object by itself. What counts is an edit that came with it or before it.
		live.SetDeletionTimestamp(nil)
		live.SetDeletionGracePeriodSeconds(nil)
		live.SetFinalizers(saved.GetFinalizers())
	case live.GetDeletionTimestamp() != nil:
		return nil
	}
	// The status from before the run says what was healthy.
	if cluster.SameButForStatus(live, saved) && (cluster.BuiltIn(live) || reflect.DeepEqual(live.Object["status"], saved.Object["status"])) {
		return nil
	}
	if frozen {
		written := cmp.Or(b.Written[now.UID], held).content()
		edits := settings.Write{Live: settings.NewLive(live), Rendered: settings.Flatten(written), After: settings.Flatten(saved)}.EditedSince()
		if len(edits) == 0 || helm.IsRecord(live) {
			return nil
		}
		return []addition{{Later: now}}
	}
	for _, edit := range b.Edits {
		if edit.UID == now.UID && undoEdit(live, saved, edit) != nil {
			return []addition{{Later: now}}
		}
	}
	return []addition{{Object: newSavedObject(live)}}
}

// wrote notes what the run made of an object, so that a restore can tell that from a later change. Losing it costs only a question.
func (f *backupFile) wrote(o *unstructured.Unstructured) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.versions[string(o.GetUID())] = o.GetResourceVersion()
	delete(f.unwritten, string(o.GetUID()))
	return f.append(false, addition{Written: newSavedObject(o)})
}

// deleting notes that the run deletes an object. A restore depends on that only if the run has edited it too.
func (f *backupFile) deleting(uid string) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	edited := slices.ContainsFunc(f.content.Edits, func(edit plan.Step) bool { return edit.Action == plan.RemoveWebhooks && edit.UID == uid })
	return f.append(edited, addition{Deleted: uid})
}

// revising notes a revision that the run is about to write, which also rewrites the release's earlier records.
func (f *backupFile) revising(release string, revision int, records []*model.Object) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	additions := []addition{{Release: release, Revision: revision}}
	for _, record := range records {
		delete(f.unwritten, record.UID)
		additions = append(additions, addition{Overwritten: record.UID})
	}
	return f.append(true, additions...)
}

func (f *backupFile) append(durably bool, additions ...addition) (err error) {
	if len(additions) == 0 {
		return nil
	}
	var lines bytes.Buffer
	for _, a := range additions {
		err = errors.Join(err, json.NewEncoder(&lines).Encode(a))
	}
	if err == nil {
		_, err = f.journal.Write(lines.Bytes())
	}
	if err == nil && durably {
		err = f.journal.Sync()
	}
	if err != nil {
		return fmt.Errorf("add to the backup: %w", err)
	}
	for _, a := range additions {
		f.content.apply(a)
	}
	return nil
}

// open writes the file, and begins an empty journal.
func (f *backupFile) open() (err error) {
	f.content.Unfinished = true
	if err = f.write(); err == nil {
		f.journal, err = files.CreatePrivate(journalOf(f.path))
	}
	return err
}

// write puts everything into the one file, after which no journal is needed.
func (f *backupFile) write() error {
	data, err := seal("Backup", f.content, maxBackup)
	if err == nil {
		err = files.WritePrivate(f.path, data)
	}
	if err != nil {
		return err
	}
	if err := os.Remove(journalOf(f.path)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// close merges the journal into the file. The receiver may be nil.
func (f *backupFile) close() error {
	if f == nil || f.journal == nil {
		return nil
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.content.Unfinished = false
	if err := errors.Join(f.journal.Close(), f.write()); err != nil {
		return fmt.Errorf("the backup is whole only together with %s: %w", journalOf(f.path), err)
	}
	f.journal = nil
	return nil
}
