package installation

import (
	"errors"
	"net/url"
	"os"
	"path/filepath"
	"reflect"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/meshctl/meshctl/internal/input"
	"github.com/meshctl/meshctl/internal/shape"
)

// writer writes YAML field by field, in the order in which people read the file.
type writer struct {
	strings.Builder
	err error
}

// field writes nothing for an empty text. first takes the place of the indent on its first line.
func field[T any](w *writer, first, name string, value T) {
	encoded, err := yaml.Marshal(map[string]T{name: value})
	if w.err = errors.Join(w.err, err); string(encoded) == name+": \"\"\n" {
		return
	}
	for line := range strings.Lines(string(encoded)) {
		if line != "\n" {
			w.WriteString(first)
		}
		w.WriteString(line)
		first = strings.Repeat(" ", len(first))
	}
}

// Text writes the file as YAML, after some lines of comment.
func (f *File) Text(comments []string) (string, error) {
	w := &writer{}
	for _, comment := range comments {
		w.WriteString("# " + strings.Join(strings.Fields(comment), " ") + "\n")
	}
	for _, pair := range [][2]string{
		{"apiVersion", shape.APIVersion}, {"kind", kind}, {"mesh", f.Mesh}, {"version", f.Version},
		{"charts", f.Charts}, {"registry", f.Registry},
	} {
		field(w, "", pair[0], pair[1])
	}
	w.components("", f, &File{})
	if len(f.Environments) > 0 {
		w.WriteString("environments:\n")
	}
	for _, e := range f.Environments {
		field(w, "  - ", "name", e.Environment)
		field(w, "    ", "contexts", e.Contexts)
		field(w, "    ", "version", unlessEqual(e.Version, f.Version))
		field(w, "    ", "registry", unlessEqual(e.Registry, f.Registry))
		w.components("    ", e.File, f)
	}
	return w.String(), w.err
}

// components writes what a file has beyond another.
func (w *writer) components(indent string, f, shared *File) {
	heading := indent + "components:\n"
	for _, c := range f.Components {
		key, below := c.Key, shared.component(c.Key)
		if reflect.DeepEqual(c, below) {
			continue
		}
		if c.Component != key && c.Release == key {
			c.Release = ""
		}
		c = c.beyond(below)
		c.Key, c.Component = "", unlessEqual(c.Component, key)
		w.WriteString(heading)
		field(w, indent+"  ", key, c)
		heading = ""
	}
}

// SourceFor returns how a file at some path names a source of charts. The path may be empty.
func SourceFor(path, source string) (string, error) {
	if address, err := url.Parse(source); err == nil && address.User != nil {
		return "", input.Badf("the address of the charts holds credentials, which do not belong in the file")
	}
	if _, err := os.Stat(source); err != nil || path == "" || filepath.IsAbs(source) {
		return source, nil //nolint:nilerr // It is an address, or a repository's name.
	}
	from, fromErr := filepath.Abs(filepath.Dir(path))
	to, toErr := filepath.Abs(source)
	relative, err := filepath.Rel(from, to)
	return filepath.ToSlash(relative), errors.Join(fromErr, toErr, err)
}
