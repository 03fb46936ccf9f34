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
	var onPath *fs.PathError
	if errors.As(err, &onPath) {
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

// Decode returns text as UTF-8 with Unix line ends. It accepts byte order marks, UTF-16, and Windows and old Mac
// line ends.
func Decode(data []byte) (_ []byte, err error) {
	if order, wide := utf16Order(data); wide {
		if len(data)%2 != 0 {
			return nil, errors.New("UTF-16 text that is cut short")
		}
		if data, err = unicode.UTF16(order, unicode.UseBOM).NewDecoder().Bytes(data); err != nil {
			return nil, fmt.Errorf("decode UTF-16: %w", err)
		}
	}
	data = bytes.TrimLeft(data, "\ufeff")
	if bytes.IndexByte(data, '\r') >= 0 {
		data = bytes.ReplaceAll(bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n"))
	}
	if utf8.Valid(data) && bytes.IndexByte(data, 0) < 0 {
		return data, nil
	}
	bad := bytes.IndexFunc(data, func(r rune) bool { return r == utf8.RuneError || r == 0 })
	return nil, fmt.Errorf("line %d: not UTF-8 or UTF-16 text; save the file as UTF-8",
		bytes.Count(data[:bad], []byte("\n"))+1)
}

// utf16Order goes by the byte order mark or, without one, by the zero half of a first ASCII character.
func utf16Order(data []byte) (unicode.Endianness, bool) {
	switch {
	case len(data) < 2:
	case data[0] == 0xff && data[1] == 0xfe, data[0] != 0 && data[1] == 0:
		return unicode.LittleEndian, true
	case data[0] == 0xfe && data[1] == 0xff, data[0] == 0 && data[1] != 0:
		return unicode.BigEndian, true
	}
	return unicode.LittleEndian, false
}
