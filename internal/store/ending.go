package store

import (
	"context"
	"crypto/sha256"
	"fmt"
	"time"
)

// Ending is a note beside the backups that a job is over. It lasts from before the run's last writes until after them,
// so that it is left only by a run that could not say so.
type Ending struct {
	in   Store
	name string
}

// EndingOf returns the note for a job on a cluster.
func (b Backups) EndingOf(clusterID, job string) Ending {
	// Without a folder, the run has stopped at its backup.
	folder, _ := b.folder()
	return Ending{b.Store, within(folder, fmt.Sprintf(".ending-%.6x", sha256.Sum256([]byte(clusterID+job))))}
}

// Leave writes the note.
func (e Ending) Leave(ctx context.Context, now time.Time) error {
	return e.in.Write(ctx, e.name, []byte(now.Format(time.RFC3339)))
}

// Time returns when the note was left, or the zero time.
func (e Ending) Time(ctx context.Context) time.Time {
	const longest = 100
	text, _ := e.in.Read(ctx, e.name, longest)
	ended, _ := time.Parse(time.RFC3339, string(text))
	return ended
}

// Drop removes the note. One that stays is heeded for a day.
func (e Ending) Drop(ctx context.Context) { _ = e.in.Delete(ctx, e.name) }
