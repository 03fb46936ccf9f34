package store

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/meshctl/meshctl/internal/cluster"
	"github.com/meshctl/meshctl/internal/files"
)

// JournalOf names the journal of a backup.
func JournalOf(path string) string { return path + ".journal" }

// journal takes what a run adds to a backup after it has written that out. In a bucket or with encryption nothing can
// be appended, so each addition is a piece of its own beside the journal.
type journal struct {
	to       Store
	name     string
	inPieces bool
	// series starts the names of the pieces that count, and count is how many of those there are.
	series string
	count  int
	// broken keeps each of many steps from waiting for a store that has gone away.
	broken error
}

// reset empties the journal in one write, which the pieces of an earlier series cannot outlast.
func (j *journal) reset(ctx context.Context) error {
	if !j.inPieces {
		return j.to.Write(ctx, j.name, nil)
	}
	j.series, j.count = "."+strings.ToLower(rand.Text()[:6])+"-", 0
	line, err := json.Marshal(addition{Pieces: j.series})
	if err != nil {
		return err
	}
	return j.to.Write(ctx, j.name, line)
}

// add writes some lines. Unless durable is set, a power cut may lose them.
func (j *journal) add(ctx context.Context, lines []byte, durable bool) error {
	if !j.inPieces {
		return files.AppendPrivate(j.name, lines, durable)
	}
	if j.broken == nil {
		j.count++
		j.broken = j.to.Write(ctx, pieceName(j.name, j.series, j.count), lines)
	}
	return j.broken
}

var isPiece = regexp.MustCompile(`\.journal\.\w+-\d+$`)

func pieceName(journal, series string, number int) string {
	return fmt.Sprintf("%s%s%06d", journal, series, number)
}

// remove deletes the journal first, without which its pieces mean nothing.
func (j *journal) remove(ctx context.Context) error {
	if err := j.to.Delete(ctx, j.name); err != nil || !j.inPieces {
		return err
	}
	pieces, err := j.to.List(ctx, j.name+".")
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(cluster.Parallel)
	for _, piece := range pieces {
		group.Go(func() error { return j.to.Delete(ctx, piece.Name) })
	}
	return errors.Join(err, group.Wait())
}

// replay applies a journal, or one of its pieces, to a backup.
func (b *Backup) replay(ctx context.Context, from Store, name string) error {
	text, err := from.Read(ctx, name, maxBackup)
	if err != nil {
		return err
	}
	// A piece is written whole.
	if isPiece.MatchString(name) && !bytes.HasSuffix(text, []byte("\n")) {
		return fmt.Errorf("%s is truncated", name)
	}
	for decoder := json.NewDecoder(bytes.NewReader(text)); ; {
		var a addition
		// Nothing relied on a last line that a kill cut short.
		if err := decoder.Decode(&a); errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			return nil
		} else if err != nil {
			return fmt.Errorf("%s is damaged: %w", name, err)
		} else if a.Pieces != "" {
			return b.replayPieces(ctx, from, name, a.Pieces)
		}
		b.apply(a)
	}
}

func (b *Backup) replayPieces(ctx context.Context, from Store, journal, series string) error {
	pieces, err := from.List(ctx, journal+series)
	for i, piece := range pieces {
		if want := pieceName(journal, series, i+1); piece.Name != want {
			return fmt.Errorf("the backup's journal lacks its piece %s", want)
		} else if err := b.replay(ctx, from, piece.Name); err != nil {
			return err
		}
	}
	return err
}
