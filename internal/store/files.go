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
func (Files) List(_ context.Context, prefix string) (documents []Document, err error) {
	folder, start := filepath.Split(prefix)
	entries, err := os.ReadDir(cmp.Or(folder, "."))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for _, entry := range entries {
		if !entry.IsDir() && strings.HasPrefix(entry.Name(), start) {
			documents = append(documents, Document{Name: folder + entry.Name()})
		}
	}
	return documents, nil
}

// Write implements Store.
func (f Files) Write(_ context.Context, path string, data []byte) error {
	if f.MakeFolders {
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			return err
		}
	}
	return files.WritePrivate(path, data)
}

// Delete implements Store.
func (Files) Delete(_ context.Context, path string) error {
	if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
