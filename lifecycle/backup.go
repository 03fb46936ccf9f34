package lifecycle

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/meshctl/meshctl/internal/files"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

const maxBackup = 1024 * files.MiB

// backup is the content of a backup file.
type backup struct {
	origin
	Command string `json:"command"`
	Title   string `json:"title"`
	// Objects are as the API server returned them, before the first change.
	Objects []*unstructured.Unstructured `json:"objects"`
	// Edits are the steps that changed objects without deleting them.
	Edits []plan.Step `json:"edits,omitempty"`
	// Installs are the releases, as "namespace/name", that did not exist before the run.
	Installs []string `json:"installs,omitempty"`
	// Continues is the path of an interrupted run's backup that could not be added to.
	Continues string `json:"continues,omitempty"`
}

func readBackup(path string) (*backup, error) {
	b, err := readSealed[backup]("Backup", path, maxBackup)
	if err == nil && slices.Contains(b.Objects, nil) {
		return nil, fmt.Errorf("%s: the backup is malformed: an object is empty", path)
	}
	return b, err
}

// backupFile is a backup that a run adds to.
type backupFile struct {
	mu      sync.Mutex
	path    string
	pointer string
	content *backup
	written bool
}

// add saves objects that are not in the backup yet. An earlier copy always wins, since it predates more changes.
func (f *backupFile) add(objects []*unstructured.Unstructured) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	held := map[string]bool{}
	for _, o := range f.content.Objects {
		held[string(o.GetUID())] = true
	}
	for _, o := range objects {
		if !held[string(o.GetUID())] {
			o.SetManagedFields(nil)
			f.content.Objects, f.written = append(f.content.Objects, o), false
		}
	}
	if f.written {
		return nil
	}
	data, err := seal("Backup", f.content, maxBackup)
	if err == nil {
		err = files.WritePrivate(f.path, data)
	}
	f.written = err == nil
	return err
}

// forgetOutdated makes room for objects that others have changed since an earlier run saved them, such as a rotated issuer.
func (f *backupFile) forgetOutdated(current []*unstructured.Unstructured) {
	untouched := map[string]bool{}
	for _, o := range current {
		untouched[string(o.GetUID())] = o.GetDeletionTimestamp() == nil
	}
	for _, edit := range f.content.Edits {
		untouched[edit.UID] = false
	}
	f.content.Objects = slices.DeleteFunc(f.content.Objects, func(o *unstructured.Unstructured) bool { return untouched[string(o.GetUID())] })
}

// find returns the saved copy of an object, or nil.
func (f *backupFile) find(uid string) *unstructured.Unstructured {
	f.mu.Lock()
	defer f.mu.Unlock()
	if i := slices.IndexFunc(f.content.Objects, func(o *unstructured.Unstructured) bool { return string(o.GetUID()) == uid }); i >= 0 {
		return f.content.Objects[i]
	}
	return nil
}

func (f *backupFile) finish() {
	if f != nil {
		_ = os.Remove(f.pointer)
	}
}

// backupFolder returns the folder for backups and generated keys.
func (r *Runner) backupFolder() (string, error) {
	folder := r.options.BackupDir
	if folder == "" {
		home, err := os.UserHomeDir()
		if err != nil && os.Getenv("XDG_STATE_HOME") == "" {
			return "", errors.New("there is no home folder to keep it in; give --backup-dir")
		}
		folder = filepath.Join(cmp.Or(os.Getenv("XDG_STATE_HOME"), filepath.Join(home, ".local", "state")), "meshctl", "backups")
	}
	return filepath.Abs(folder)
}

// openBackup continues the backup of an interrupted run if this machine has it, and otherwise names a new one.
func (e *execution) openBackup() (*backupFile, error) {
	folder, err := e.backupFolder()
	if err == nil {
		err = os.MkdirAll(folder, 0o700)
	}
	if err != nil {
		return nil, err
	}
	job := sha256.Sum256([]byte(e.inv.ClusterID() + e.record.job()))
	f := &backupFile{path: e.record.Backup, pointer: filepath.Join(folder, fmt.Sprintf(".unfinished-%x", job[:6]))}
	if pointed, err := os.ReadFile(f.pointer); f.path == "" && err == nil {
		f.path = string(pointed)
	}
	if f.path != "" {
		if f.content, err = readBackup(f.path); err == nil && f.content.ClusterID == e.inv.ClusterID() {
			return f, nil
		}
		e.report.Notes = append(e.report.Notes, "What an earlier run deleted is in its own backup, which is not readable here: "+f.path)
	}
	name := fmt.Sprintf("%s-%s-%s.json", e.record.Command, e.started.UTC().Format("20060102-150405"), strings.ToLower(rand.Text()[:4]))
	f.content = &backup{origin: e.origin(e.decision), Command: e.record.Command, Title: e.plan.Title, Objects: []*unstructured.Unstructured{}, Continues: f.path}
	for _, release := range slices.Sorted(maps.Keys(e.plan.Ledger.Baselines)) {
		if e.plan.Ledger.Baselines[release].Newest == 0 {
			f.content.Installs = append(f.content.Installs, release)
		}
	}
	f.path = filepath.Join(folder, name)
	return f, nil
}

// backUp saves everything that the plan deletes or changes. It does its work once.
func (e *execution) backUp(ctx context.Context) error {
	if e.backup != nil {
		return nil
	}
	f, err := e.openBackup()
	if err == nil {
		err = e.fill(ctx, f)
	}
	if err != nil {
		return fmt.Errorf("the backup failed, so nothing was changed: %w", err)
	}
	e.backup, e.record.Backup, e.report.Backup = f, f.path, f.path
	return nil
}

func (e *execution) fill(ctx context.Context, f *backupFile) error {
	objects, err := e.client.GetAll(ctx, e.plan.Backup)
	if err != nil {
		return err
	}
	for _, step := range e.plan.Steps {
		edits := step.Action == plan.RemoveMarks || step.Action == plan.Roll || step.Action == plan.RemoveWebhooks
		if edits && !slices.ContainsFunc(f.content.Edits, func(known plan.Step) bool { return known.ID == step.ID }) {
			step.After = nil
			f.content.Edits = append(f.content.Edits, step)
		}
	}
	if e.request.Uninstall != nil {
		f.forgetOutdated(objects)
	}
	if err := f.add(objects); err != nil || e.held != nil {
		return err
	}
	// Before the lock there is no run record, so a file here leads a rerun to this backup.
	return files.WritePrivate(f.pointer, []byte(f.path))
}

// backUpLate saves objects that appeared after the plan was made, before they are deleted.
func (e *execution) backUpLate(ctx context.Context, objects []*model.Object) error {
	if len(objects) == 0 {
		return nil
	}
	content, err := e.client.GetAll(ctx, model.Targets(objects))
	if err == nil {
		err = e.backup.add(content)
	}
	if err != nil {
		return fmt.Errorf("add to the backup: %w", err)
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, o := range objects {
		e.known[o.UID] = true
	}
	return nil
}
