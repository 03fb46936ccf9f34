package store

import (
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/meshctl/meshctl/internal/files"
)

const (
	// maxDocument is what a ConfigMap can hold, and partSize what one is given.
	maxDocument = files.MiB
	partSize    = maxDocument / 2
	maxRecord   = 64 * files.MiB
	// partedVersion makes a release that knows no parts refuse the record, which it would otherwise take for empty.
	partedVersion = 2
)

var errDamaged = errors.New("is damaged; delete it to start afresh")

// parted stands in place of a record that outgrew one document. Its parts hold the record, in gzip and base64.
type parted struct {
	FormatVersion int      `json:"formatVersion"`
	Parts         []string `json:"parts"`
}

func partPrefix(name string) string {
	return "meshctl-part-" + strings.TrimPrefix(name, recordPrefix) + "-"
}

// writeRecord names parts by their content and writes them first, so the earlier record is whole until it is replaced.
func writeRecord(ctx context.Context, to Store, name string, data []byte) error {
	if len(data) <= partSize {
		return to.Write(ctx, name, data)
	} else if len(data) > maxRecord {
		return fmt.Errorf("the run record would pass the limit of %d MiB", maxRecord/files.MiB)
	}
	var zipped bytes.Buffer
	zip := gzip.NewWriter(&zipped)
	// Writing to memory cannot fail.
	_, _ = zip.Write(data)
	_ = zip.Close()
	head := parted{FormatVersion: partedVersion}
	for part := range slices.Chunk(base64.StdEncoding.AppendEncode(nil, zipped.Bytes()), partSize) {
		sum := sha256.Sum256(part)
		partName := fmt.Sprintf("%s%x", partPrefix(name), sum[:8])
		if err := to.Write(ctx, partName, part); err != nil {
			return err
		}
		head.Parts = append(head.Parts, partName)
	}
	encoded, err := json.Marshal(head)
	if err != nil {
		return err
	} else if err := to.Write(ctx, name, encoded); err != nil {
		return err
	}
	return deleteParts(ctx, to, name, head.Parts)
}

// readRecord returns a record's JSON, whether or not it is in parts.
func readRecord(ctx context.Context, from Store, name string) ([]byte, error) {
	for earlier := []byte(nil); ; {
		data, err := from.Read(ctx, name, maxDocument)
		var head parted
		if err != nil || json.Unmarshal(data, &head) != nil || head.FormatVersion != partedVersion ||
			len(head.Parts) == 0 {
			return data, err
		}
		whole, err := head.join(ctx, from)
		if !errors.Is(err, fs.ErrNotExist) {
			return whole, err
		} else if bytes.Equal(data, earlier) {
			return nil, fmt.Errorf("%w: it lacks a part", errDamaged)
		}
		// Its run may have replaced it meanwhile.
		earlier = data
	}
}

func (p parted) join(ctx context.Context, from Store) ([]byte, error) {
	var packed bytes.Buffer
	for _, name := range p.Parts {
		part, err := from.Read(ctx, name, maxDocument)
		if err != nil {
			return nil, err
		} else if packed.Write(part); packed.Len() > maxRecord {
			return nil, fmt.Errorf("%w: it has too many parts", errDamaged)
		}
	}
	var whole []byte
	unzip, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, &packed))
	if err == nil {
		whole, err = files.Limited(unzip, maxRecord)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errDamaged, err)
	}
	return whole, nil
}

// deleteRecord also removes the parts that a killed run left.
func deleteRecord(ctx context.Context, from Store, name string) error {
	if err := from.Delete(ctx, name); err != nil {
		return err
	}
	return deleteParts(ctx, from, name, nil)
}

func deleteParts(ctx context.Context, from Store, name string, keep []string) error {
	parts, err := from.List(ctx, partPrefix(name))
	for _, part := range parts {
		if !slices.Contains(keep, part.Name) {
			err = errors.Join(err, from.Delete(ctx, part.Name))
		}
	}
	return err
}
