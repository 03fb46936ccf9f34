package store

import (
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
	"time"

	"github.com/meshctl/meshctl/internal/files"
)

// Backups is the place for backups, and for the keys that a run generates.
type Backups struct {
	Store
	// Dir defaults to meshctl/backups in the user's state folder.
	Dir string
}

func (b Backups) folder() (string, error) {
	if b.Dir != "" {
		return filepath.Abs(b.Dir)
	}
	state := os.Getenv("XDG_STATE_HOME")
	if state == "" {
		home, err := os.UserHomeDir()
		if err != nil {
			return "", errors.New("there is no home folder to keep it in; give --backup-dir")
		}
		state = filepath.Join(home, ".local", "state")
	}
	return filepath.Abs(filepath.Join(state, "meshctl", "backups"))
}

// Locate returns a backup's full name. A bare one may be that of a file in the backup folder.
func (b Backups) Locate(path string) (string, error) {
	if _, err := os.Stat(path); err != nil && filepath.Base(path) == path {
		folder, _ := b.folder()
		if _, err := os.Stat(filepath.Join(folder, path)); err == nil {
			path = filepath.Join(folder, path)
		}
	}
	return filepath.Abs(path)
}

// Job describes the run that a backup is for.
type Job struct {
	Origin
	Record  *Record
	Title   string
	Started time.Time
	// Afresh is set if an earlier attempt was of an installation that has since been replaced.
	Afresh bool
}

// Open continues the backup of an interrupted run if this place has all of it, and otherwise names a new one.
// It writes nothing. unreachable is the earlier backup, if there is one that cannot be continued.
func (b Backups) Open(ctx context.Context, job Job) (w *BackupWriter, unreachable string, err error) {
	folder, err := b.folder()
	if err != nil {
		return nil, "", err
	}
	sum := sha256.Sum256([]byte(job.ClusterID + job.Record.Job()))
	w = &BackupWriter{
		ctx: context.WithoutCancel(ctx), to: b.Store, Path: job.Record.Backup,
		pointer:  filepath.Join(folder, fmt.Sprintf(".unfinished-%x", sum[:6])),
		versions: map[string]string{}, unwritten: map[string]time.Time{},
	}
	if pointed, err := b.Read(ctx, w.pointer, files.MiB); err == nil && w.Path == "" && !job.Afresh {
		w.Path = string(pointed)
	}
	if w.Path != "" {
		w.content, err = ReadBackup(ctx, b.Store, w.Path)
		if err == nil && w.content.ClusterID == job.ClusterID && !w.content.LacksJournal {
			return w, "", nil
		}
	}
	w.content = newBackup(job, w.Path)
	w.Path = filepath.Join(folder, w.content.Name)
	return w, w.content.Continues, w.content.index()
}

func newBackup(job Job, continues string) *Backup {
	stamp, tag := job.Started.UTC().Format("20060102-150405"), strings.ToLower(rand.Text()[:4])
	b := &Backup{
		Origin: job.Origin, Command: job.Record.Command, Title: job.Title, Objects: []*SavedObject{},
		Continues: continues, Name: fmt.Sprintf("%s-%s-%s.json", job.Record.Command, stamp, tag),
	}
	baselines := job.Record.Ledger.Baselines
	for _, release := range slices.Sorted(maps.Keys(baselines)) {
		if baselines[release].Newest == 0 {
			b.Installs = append(b.Installs, release)
		}
	}
	return b
}

// LeavePointer leads a rerun to this backup for as long as no run record does.
func (f *BackupWriter) LeavePointer() error { return f.to.Write(f.ctx, f.pointer, []byte(f.Path)) }

// DropPointer undoes LeavePointer. Only tidiness depends on it.
func (f *BackupWriter) DropPointer() { _ = f.to.Delete(f.ctx, f.pointer) }

// SaveAnchorKey keeps a trust anchor's key beside the backup, and returns its name.
func (f *BackupWriter) SaveAnchorKey(pem string, now time.Time) (string, error) {
	stem := strings.TrimSuffix(f.Path, filepath.Ext(f.Path))
	name := stem + "-trust-anchor-" + now.UTC().Format("150405.000") + ".key"
	if err := f.to.Write(f.ctx, name, []byte(pem)); err != nil {
		return "", fmt.Errorf("save the trust anchor's key: %w", err)
	}
	return name, nil
}
