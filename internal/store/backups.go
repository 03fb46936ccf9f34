package store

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
	"time"

	"github.com/meshctl/meshctl/internal/files"
)

// Backups is the place for backups, and for the keys that a run generates.
type Backups struct {
	Encrypted
	// Dir is a path or a URL. It defaults to meshctl/backups in the user's state folder.
	Dir string
}

func (b Backups) folder() (string, error) {
	if IsURL(b.Dir) {
		return b.Dir, nil
	} else if b.Dir != "" {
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
func (b Backups) Locate(ctx context.Context, path string) (string, error) {
	if IsURL(path) {
		return path, CheckPlace(path)
	}
	if _, err := os.Stat(path); err != nil && filepath.Base(path) == path {
		folder, _ := b.folder()
		if found, err := b.has(ctx, within(folder, path)); found || err != nil && IsURL(folder) {
			return within(folder, path), err
		}
	}
	return filepath.Abs(path)
}

func (b Backups) has(ctx context.Context, name string) (bool, error) {
	documents, err := b.List(ctx, name)
	return len(documents) > 0 && documents[0].Name == name, err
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
		ctx: context.WithoutCancel(ctx), to: b.Encrypted, Path: job.Record.Backup,
		pointer:  within(folder, fmt.Sprintf(".unfinished-%x", sum[:6])),
		versions: map[string]string{}, unwritten: map[string]time.Time{},
	}
	if w.Path == "" && !job.Afresh {
		pointed, _ := b.Read(ctx, w.pointer, files.MiB)
		w.Path = string(pointed)
	}
	if strings.HasSuffix(w.Path, ageSuffix) && !b.Keys.encrypt() {
		return nil, "", errWouldBePlain
	}
	if mayContinue(w.Path, folder) {
		if err := b.resume(ctx, w, job); err != nil {
			return nil, "", err
		}
	}
	if w.content == nil {
		w.content, unreachable = newBackup(job), w.Path
		if w.content.Continues = unreachable; b.Keys.encrypt() {
			w.content.Name += ageSuffix
		}
		w.Path = within(folder, w.content.Name)
	}
	w.file = cmp.Or(w.file, w.Path)
	w.journal = journal{to: b.Encrypted, name: JournalOf(w.file), inPieces: IsURL(w.file) || b.Keys.encrypt()}
	return w, unreachable, w.content.index()
}

var errWouldBePlain = errors.New("this job's backup is encrypted, and the rest of it must be too; give --encrypt-to")

// mayContinue keeps a run record, which others can write, from sending a backup to a bucket that nobody chose.
func mayContinue(earlier, folder string) bool {
	if IsURL(earlier) || IsURL(folder) {
		name, inside := strings.CutPrefix(earlier, within(folder, ""))
		return IsURL(folder) && inside && !strings.Contains(name, "/")
	}
	return earlier != ""
}

// resume gives the writer the earlier backup, or its next part. It leaves the writer empty if that is not here.
func (b Backups) resume(ctx context.Context, w *BackupWriter, job Job) error {
	found, err := b.has(ctx, w.Path)
	if err != nil && IsURL(w.Path) {
		return err
	} else if !found {
		return nil
	}
	last, err := lastPart(ctx, b, w.Path)
	switch {
	case err != nil:
		return err
	case b.Keys.encrypt():
		w.content, w.file = newBackup(job), partName(w.Path, last+1)
		w.content.Name, w.content.Part = filepath.Base(w.Path), last+1
		return nil
	case last > 1:
		return errWouldBePlain
	}
	earlier, err := ReadBackup(ctx, b, w.Path)
	if err != nil && IsURL(w.Path) {
		return fmt.Errorf("continue the earlier backup: %w", err)
	} else if err == nil && earlier.ClusterID == job.ClusterID && !earlier.LacksJournal {
		w.content = earlier
	}
	return nil
}

const stampLayout = "20060102-150405"

func newBackup(job Job) *Backup {
	stamp, tag := job.Started.UTC().Format(stampLayout), strings.ToLower(rand.Text()[:4])
	b := &Backup{
		Origin: job.Origin, Command: job.Record.Command, Title: job.Title, Objects: []*SavedObject{},
		Name: fmt.Sprintf("%s-%s-%s.json", job.Record.Command, stamp, tag),
	}
	baselines := job.Record.Ledger.Baselines
	for _, release := range slices.Sorted(maps.Keys(baselines)) {
		if baselines[release].Newest == 0 {
			b.Installs = append(b.Installs, release)
		}
	}
	return b
}

// LeavePointer leads a rerun to this backup for as long as no run record does. It holds only the name, in the clear.
func (f *BackupWriter) LeavePointer() error {
	return f.to.Store.Write(f.ctx, f.pointer, []byte(f.Path))
}

// DropPointer undoes LeavePointer. Only tidiness depends on it.
func (f *BackupWriter) DropPointer() { _ = f.to.Delete(f.ctx, f.pointer) }

// SaveAnchorKey keeps a trust anchor's key beside the backup, and returns its name.
func (f *BackupWriter) SaveAnchorKey(pem string, now time.Time) (string, error) {
	name := stemOf(f.Path) + "-trust-anchor-" + now.UTC().Format("150405.000") + ".key"
	if f.to.Keys.encrypt() {
		name += ageSuffix
	}
	if err := f.to.Write(f.ctx, name, []byte(pem)); err != nil {
		return "", fmt.Errorf("save the trust anchor's key: %w", err)
	}
	return name, nil
}
