package store

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/meshctl/meshctl/internal/files"
)

// Files keeps documents on this machine, for their owner's eyes only. A document's name is its path.
type Files struct {
	// MakeFolders lets a write create the document's folder.
	MakeFolders bool
}

// Read implements Store.
func (Files) Read(_ context.Context, path string, limit int64) ([]byte, error) {
	return files.Read(path, limit)
}

// List implements Store.
func (Files) List(_ context.Context, prefix string, limit int64) ([]Document, error) {
	folder, start := filepath.Split(prefix)
	entries, err := os.ReadDir(cmp.Or(folder, "."))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var documents []Document
	for _, entry := range entries {
		if entry.IsDir() || !strings.HasPrefix(entry.Name(), start) {
			continue
		}
		data, err := files.Read(folder+entry.Name(), limit)
		if err != nil {
			return nil, err
		}
		documents = append(documents, Document{Name: folder + entry.Name(), Data: data})
	}
	return documents, nil
}

// Write implements Store.
func (f Files) Write(_ context.Context, path string, data []byte) error {
	if err := f.makeFolder(path); err != nil {
		return err
	}
	return files.WritePrivate(path, data)
}

// Append implements Store.
func (f Files) Append(_ context.Context, path string, data []byte, durable bool) error {
	if err := f.makeFolder(path); err != nil {
		return err
	}
	return files.AppendPrivate(path, data, durable)
}

// Delete implements Store.
func (Files) Delete(_ context.Context, path string) error {
	if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func (f Files) makeFolder(path string) error {
	if !f.MakeFolders {
		return nil
	}
	return os.MkdirAll(filepath.Dir(path), 0o700)
}
