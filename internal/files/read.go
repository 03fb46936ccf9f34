// Package files reads the text files that people hand to meshctl, and writes the private ones that it hands back.
package files

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MiB is the unit of the limits on files.
const MiB = 1 << 20

// Read reads a file of at most limit bytes.
func Read(path string, limit int64) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, cause(err))
	}
	defer file.Close() //nolint:errcheck // Nothing was written.
	if info, err := file.Stat(); err == nil && info.Size() > limit {
		return nil, fmt.Errorf("%s: %w", path, tooLarge(limit))
	}
	data, err := Limited(file, limit)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, cause(err))
	}
	return data, nil
}

// ReadText is Read, and then Decode.
func ReadText(path string, limit int64) ([]byte, error) {
	data, err := Read(path, limit)
	if err != nil {
		return nil, err
	}
	text, err := Decode(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return text, nil
}

// ReadRegular is Read for a file that a library reads next. It returns nothing for one that is missing, or is a pipe,
// which could be read only once.
func ReadRegular(path string, limit int64) ([]byte, error) {
	if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
		return Read(path, limit)
	}
	return nil, nil
}

func cause(err error) error {
	if onPath, found := errors.AsType[*fs.PathError](err); found {
		return onPath.Err
	}
	return err
}

func tooLarge(limit int64) error { return fmt.Errorf("larger than the limit of %d MiB", limit/MiB) }

// Limited reads all of r, and fails as soon as there is more than limit.
func Limited(r io.Reader, limit int64) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r, limit+1))
	if err == nil && int64(len(data)) > limit {
		return nil, tooLarge(limit)
	}
	return data, err
}

// Text is ReadText for a stream.
func Text(r io.Reader, limit int64) ([]byte, error) {
	data, err := Limited(r, limit)
	if err != nil {
		return nil, err
	}
	return Decode(data)
}

// Decode returns text as UTF-8 with Unix line ends. It takes UTF-8, or UTF-16 that starts with its byte order mark.
func Decode(data []byte) ([]byte, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return nil, err
	}
	text = bytes.ReplaceAll(bytes.TrimLeft(text, "\ufeff"), []byte("\r\n"), []byte("\n"))
	text = bytes.ReplaceAll(text, []byte("\r"), []byte("\n"))
	switch {
	case bytes.IndexByte(text, 0) >= 0:
		return nil, errors.New("has zero bytes, as UTF-16 without a byte order mark does; save the file as UTF-8")
	case !utf8.Valid(text):
		line := bytes.Count(text[:bytes.IndexRune(text, utf8.RuneError)], []byte("\n")) + 1
		return nil, fmt.Errorf("line %d: not UTF-8 or UTF-16 text; save the file as UTF-8", line)
	case bytes.HasSuffix(text, []byte("\ufffd")):
		return nil, errors.New("text that is cut short in the middle of a character")
	}
	return text, nil
}
