package store

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/cluster"
	"github.com/meshctl/meshctl/internal/helm"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

// BackupWriter is a backup that a run adds to. Its methods may be called concurrently.
type BackupWriter struct {
	mu sync.Mutex
	// ctx outlasts an interrupt, since what was saved must still be written.
	ctx context.Context
	to  Encrypted
	// Path is the backup's name in its store, and file that of the part which this run writes.
	Path, file string
	journal    journal
	pointer    string
	content    *Backup
	isOpen     bool
	// versions holds, by UID, the newest version that has been seen to need no saving.
	versions map[string]string
	// unwritten holds, for objects that the run is about to change and has not yet, when it or Helm last wrote to them.
	unwritten map[string]time.Time
}

// Version returns the version of an object that the backup answers for, or "".
func (f *BackupWriter) Version(uid string) string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.versions[uid]
}

// LacksBeginning reports whether an earlier attempt has saved objects where this one cannot read them.
func (f *BackupWriter) LacksBeginning() bool { return f.content.Part > 0 || f.content.Continues != "" }

// Find returns the saved copy of an object, or nil.
func (f *BackupWriter) Find(uid string) *unstructured.Unstructured {
	f.mu.Lock()
	defer f.mu.Unlock()
	if saved := f.content.find(uid); saved != nil {
		return saved.Content()
	}
	return nil
}

// Save makes the backup answer for these versions of some objects, before it returns.
func (f *BackupWriter) Save(objects ...*unstructured.Unstructured) error {
	return f.saveAnd(false, objects)
}

// Freeze is Save for objects that will not read as they are from here on, so that their saved copies no longer follow
// them.
func (f *BackupWriter) Freeze(objects ...*unstructured.Unstructured) error {
	return f.saveAnd(true, objects)
}

// Overwriting is Freeze for objects that the run is about to change.
// Their copies follow others' edits until its write has landed.
func (f *BackupWriter) Overwriting(objects ...*unstructured.Unstructured) error {
	f.mu.Lock()
	for _, o := range objects {
		if uid := string(o.GetUID()); !f.content.Overwritten[uid] {
			f.unwritten[uid] = lastOwnWrite(o)
		}
	}
	f.mu.Unlock()
	return f.Freeze(objects...)
}

// lastOwnWrite shows that a write has landed, even if its answer was lost.
func lastOwnWrite(o *unstructured.Unstructured) (last time.Time) {
	for _, entry := range o.GetManagedFields() {
		if (entry.Manager == helm.FieldManager || entry.Manager == cluster.FieldManager) && entry.Time != nil &&
			entry.Time.After(last) {
			last = entry.Time.Time
		}
	}
	return last
}

func (f *BackupWriter) saveAnd(overwrite bool, objects []*unstructured.Unstructured) error {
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
			additions = append(additions, f.content.additionsFor(NewSavedObject(o), frozen)...)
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

// Wrote notes what the run made of an object, so that a restore can tell that from a later change.
// Losing it costs only a question.
func (f *BackupWriter) Wrote(o *unstructured.Unstructured) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.versions[string(o.GetUID())] = o.GetResourceVersion()
	delete(f.unwritten, string(o.GetUID()))
	return f.append(false, addition{Written: NewSavedObject(o)})
}

// Deleting notes that the run deletes an object. A restore depends on that only if the run has edited it too.
func (f *BackupWriter) Deleting(uid string) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	edited := slices.ContainsFunc(f.content.Edits, func(edit plan.Step) bool {
		return edit.Action == plan.RemoveWebhooks && edit.UID == uid
	})
	return f.append(edited, addition{Deleted: uid})
}

// Revising notes a revision that the run is about to write, which also rewrites the release's earlier records.
func (f *BackupWriter) Revising(release string, revision int, records []*model.Object) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	additions := []addition{{Release: release, Revision: revision}}
	for _, record := range records {
		delete(f.unwritten, record.UID)
		additions = append(additions, addition{Overwritten: record.UID})
	}
	return f.append(true, additions...)
}

func (f *BackupWriter) append(durable bool, additions ...addition) (err error) {
	if len(additions) == 0 {
		return nil
	}
	var lines bytes.Buffer
	for _, a := range additions {
		err = errors.Join(err, json.NewEncoder(&lines).Encode(a))
	}
	if err == nil {
		err = f.journal.add(f.ctx, lines.Bytes(), durable)
	}
	if err != nil {
		return fmt.Errorf("add to the backup: %w", err)
	}
	for _, a := range additions {
		f.content.apply(a)
	}
	return nil
}

// Fill adds what a stage is about to delete or change, and writes the backup out. edits are the stage's steps that
// only take something from an object, and inv is the cluster as the stage found it.
func (f *BackupWriter) Fill(objects []*SavedObject, edits []plan.Step, inv *cleanup.Inventory) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	earlier, err := f.content.entries()
	if err != nil {
		return err
	}
	f.content.markVanished(earlier, inv)
	for _, o := range objects {
		for _, a := range f.content.additionsFor(o, f.content.frozen(o.UID)) {
			f.content.apply(a)
		}
		f.versions[o.UID] = o.version
	}
	f.content.addEdits(edits)
	return f.open()
}

// open writes the backup, and empties its journal. At no moment is an unfinished backup without one.
func (f *BackupWriter) open() error {
	hasJournal := f.content.Unfinished
	if !hasJournal {
		if err := f.journal.reset(f.ctx); err != nil {
			return err
		}
	}
	f.content.Unfinished = true
	if err := f.write(); err != nil {
		f.content.Unfinished = hasJournal
		return err
	}
	if f.isOpen = true; hasJournal {
		return f.journal.reset(f.ctx)
	}
	return nil
}

func (f *BackupWriter) write() error {
	data, err := seal("Backup", f.content, maxBackup)
	if err != nil {
		return err
	}
	return f.to.Write(f.ctx, f.file, data)
}

// Close merges the journal into the backup. The receiver may be nil.
func (f *BackupWriter) Close() error {
	if f == nil || !f.isOpen {
		return nil
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.content.Unfinished = false
	if err := f.write(); err != nil {
		return fmt.Errorf("the backup is whole only together with %s: %w", f.journal.name, err)
	}
	f.isOpen = false
	return f.journal.remove(f.ctx)
}
