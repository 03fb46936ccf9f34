package files

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

// WritePrivate replaces a file atomically and durably, with mode 0600.
func WritePrivate(path string, data []byte) error {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("write %s: not a regular file", path)
	}
	folder := filepath.Dir(path)
	temporary, err := os.CreateTemp(folder, "."+filepath.Base(path)+".*")
	if err != nil {
		return fmt.Errorf("write %s: %w", path, cause(err))
	}
	_, err = temporary.Write(data)
	if err = errors.Join(err, temporary.Sync(), temporary.Close()); err == nil {
		err = os.Rename(temporary.Name(), path)
	}
	if err != nil {
		_ = os.Remove(temporary.Name())
		return fmt.Errorf("write %s: %w", path, cause(err))
	}
	syncFolder(folder)
	return nil
}

// AppendPrivate adds to a file, which gets mode 0600 if it is new. With durable, it waits for the disk.
func AppendPrivate(path string, data []byte, durable bool) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return fmt.Errorf("write %s: %w", path, cause(err))
	}
	_, err = file.Write(data)
	if err == nil && durable {
		err = file.Sync()
	}
	return errors.Join(err, file.Close())
}

// syncFolder makes a file's name survive a power cut. Windows cannot do that, and does not need it.
func syncFolder(folder string) {
	if parent, err := os.Open(folder); err == nil {
		_ = parent.Sync()
		_ = parent.Close()
	}
}
