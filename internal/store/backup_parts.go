package store

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"regexp"
	"strconv"
	"strings"
)

// A rerun that has only the recipient cannot read an encrypted backup, so it writes a further part beside it.

func stemOf(backup string) string {
	return strings.TrimSuffix(strings.TrimSuffix(backup, ageSuffix), ".json")
}

func partName(backup string, number int) string {
	return fmt.Sprintf("%s.part-%d.json%s", stemOf(backup), number, ageSuffix)
}

var partNumber = regexp.MustCompile(`\.part-(\d{1,6})\.json\.age$`)

// lastPart returns the number of a backup's last part. The backup itself is the first.
func lastPart(ctx context.Context, in Store, backup string) (int, error) {
	documents, err := in.List(ctx, stemOf(backup)+".part-")
	if errors.Is(err, fs.ErrPermission) && !strings.HasSuffix(backup, ageSuffix) {
		// A file can be readable in a folder that is not.
		return 1, nil
	}
	last := 1
	for _, document := range documents {
		if match := partNumber.FindStringSubmatch(document.Name); match != nil {
			number, _ := strconv.Atoi(match[1])
			last = max(last, number)
		}
	}
	return last, err
}

// ReadBackup reads a backup with all its parts, and with the journals that killed runs have left beside them.
func ReadBackup(ctx context.Context, from Store, name string) (*Backup, error) {
	b, err := readPart(ctx, from, name)
	if err != nil {
		return nil, err
	} else if b.Part > 0 {
		return nil, fmt.Errorf("%s is only part %d of a backup; name its first file, %s", name, b.Part, b.Name)
	}
	last, err := lastPart(ctx, from, name)
	for number := 2; number <= last; number++ {
		part, err := readPart(ctx, from, partName(name, number))
		if err != nil {
			return nil, fmt.Errorf("part %d of the backup: %w", number, err)
		} else if part.Part != number || part.ClusterID != b.ClusterID || b.Name != "" && part.Name != b.Name {
			return nil, fmt.Errorf("%s is not part %d of this backup", partName(name, number), number)
		}
		b.merge(part)
	}
	return b, err
}

func readPart(ctx context.Context, from Store, name string) (*Backup, error) {
	b, err := readSealed[Backup](ctx, from, "Backup", name, maxBackup)
	if err != nil {
		return nil, err
	}
	if err := b.index(); err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	err = b.replay(ctx, from, JournalOf(name))
	if errors.Is(err, fs.ErrNotExist) {
		b.LacksJournal, err = b.Unfinished, nil
	}
	return b, err
}

// merge adds a later part, as its run would have if it could have read this one.
func (b *Backup) merge(part *Backup) {
	for i, o := range part.Objects {
		if _, own := b.Written[o.UID]; own && b.find(o.UID) == nil {
			continue
		}
		additions := []addition{{Later: o}}
		if part.first[o.UID] == i {
			additions = b.additionsFor(o, b.frozen(o.UID))
		}
		for _, a := range additions {
			b.apply(a)
		}
	}
	b.addEdits(part.Edits)
	maps.Copy(b.Overwritten, part.Overwritten)
	maps.Copy(b.Deleted, part.Deleted)
	maps.Copy(b.Written, part.Written)
	maps.Copy(b.Revisions, part.Revisions)
	b.LacksJournal = b.LacksJournal || part.LacksJournal
}
