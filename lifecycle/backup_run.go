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
	"sync/atomic"
	"time"

	"k8s.io/utils/ptr"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/meshctl/meshctl/internal/cluster"
	"github.com/meshctl/meshctl/internal/files"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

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
	f := &backupFile{path: e.record.Backup, pointer: filepath.Join(folder, fmt.Sprintf(".unfinished-%x", job[:6])), versions: map[string]string{}, unwritten: map[string]time.Time{}}
	if pointed, err := os.ReadFile(f.pointer); f.path == "" && err == nil && len(e.obsolete) == 0 {
		f.path = string(pointed)
	}
	if f.path != "" {
		if f.content, err = readBackup(f.path); err == nil && f.content.ClusterID == e.inv.ClusterID() {
			return f, nil
		}
		e.report.Notes = append(e.report.Notes, "What an earlier run deleted is in its own backup, which is not readable here: "+f.path)
	}
	name := fmt.Sprintf("%s-%s-%s.json", e.record.Command, e.started.UTC().Format("20060102-150405"), strings.ToLower(rand.Text()[:4]))
	f.content = &backup{origin: e.origin(e.decision), Command: e.record.Command, Title: e.plan.Title, Objects: []*savedObject{}, Continues: f.path, Name: name}
	for _, release := range slices.Sorted(maps.Keys(e.plan.Ledger.Baselines)) {
		if e.plan.Ledger.Baselines[release].Newest == 0 {
			f.content.Installs = append(f.content.Installs, release)
		}
	}
	f.path = filepath.Join(folder, name)
	return f, f.content.index()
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

// removesOnly reports whether a step takes marks or entries from an object, which a restore can put back without touching the rest.
func removesOnly(step plan.Step) bool {
	return step.Action == plan.RemoveMarks || step.Action == plan.Roll || step.Action == plan.RemoveWebhooks
}

func (e *execution) fill(ctx context.Context, f *backupFile) error {
	earlier, err := f.content.entries()
	if err != nil {
		return err
	}
	f.content.markVanished(earlier, e.inv)
	objects, err := cluster.ReadAll(ctx, e.client, e.plan.Backup, newSavedObject)
	if err != nil {
		return err
	}
	for _, o := range objects {
		for _, a := range f.content.additionsFor(o, f.content.frozen(o.UID)) {
			f.content.apply(a)
		}
		f.versions[o.UID] = o.version
	}
	recorded := map[string]bool{}
	for _, edit := range f.content.Edits {
		recorded[edit.ID+edit.UID] = true
	}
	for _, step := range e.plan.Steps {
		if removesOnly(step) && !recorded[step.ID+step.UID] {
			step.After, step.Needs = nil, nil
			f.content.Edits = append(f.content.Edits, step)
		}
	}
	if err := f.open(); err != nil || e.held != nil {
		return err
	}
	// Before the lock there is no run record, so a file here leads a rerun to this backup.
	return files.WritePrivate(f.pointer, []byte(f.path))
}

// backUpLate saves objects as they are now, be they new since the plan was made or about to go with something else.
func (e *execution) backUpLate(ctx context.Context, objects []*model.Object) error {
	if len(objects) == 0 {
		return nil
	}
	content, err := e.client.GetAll(ctx, model.Targets(objects))
	if err != nil {
		return fmt.Errorf("add to the backup: %w", err)
	}
	if err := e.backup.save(content...); err != nil {
		return err
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, o := range objects {
		e.known[o.UID] = true
	}
	return nil
}

// follow keeps the backup in step with objects whose deletion cannot be made conditional. end reports a failure to save.
func (e *execution) follow(ctx context.Context, targets []model.Target) (end func(grace time.Duration) error) {
	var failure atomic.Pointer[error]
	follower := e.client.Follow(ctx, targets, func(o *unstructured.Unstructured) {
		if err := e.backup.save(o); err != nil {
			failure.Store(&err)
		}
	})
	return func(grace time.Duration) error {
		follower.Stop(grace)
		return ptr.Deref(failure.Load(), nil)
	}
}

// collected returns what a teardown leaves to garbage collection or to a namespace's deletion, and a restore would bring back.
func (e *execution) collected() []model.Target {
	if e.request.Uninstall == nil && e.request.Cleanup == nil {
		return nil
	}
	hasStep := map[string]bool{}
	for _, step := range e.plan.Steps {
		hasStep[step.UID] = true
	}
	return slices.DeleteFunc(slices.Clone(e.plan.Backup), func(target model.Target) bool {
		o := e.inv.ByUID(target.UID)
		_, controlled := o.Controller()
		return hasStep[target.UID] || o.Terminating() || o.Type() == model.TypeEndpoints || controlled && (o.Type().RunsPods() && o.Workload == nil || o.Endpoints != nil)
	})
}

// witness lets Helm's actions reach the backup. Their rendering begins before there is one.
type witness struct{ e *execution }

func (w witness) Overwriting(live *unstructured.Unstructured) error {
	if uid := string(live.GetUID()); len(w.e.releases) > 0 && w.e.inv.ByUID(uid) != nil && w.e.backup.version(uid) == "" {
		// The plan left it out of the backup, as the work of an interrupted attempt.
		return nil
	}
	return w.e.backup.overwriting(live)
}

func (w witness) Wrote(written *unstructured.Unstructured) error { return w.e.backup.wrote(written) }
