package installation

import (
	"errors"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/meshctl/meshctl/internal/input"
	"github.com/meshctl/meshctl/internal/shape"
)

// Text writes the file as YAML, after some lines of comment.
func (f *File) Text(comments []string) (string, error) {
	var text strings.Builder
	var errs []error
	write := func(indent string, value any) {
		encoded, err := yaml.Marshal(value)
		errs = append(errs, err)
		for line := range strings.Lines(string(encoded)) {
			if line != "\n" {
				text.WriteString(indent)
			}
			text.WriteString(line)
		}
	}
	for _, comment := range comments {
		text.WriteString("# " + strings.Join(strings.Fields(comment), " ") + "\n")
	}
	for _, field := range [][2]string{
		{"apiVersion", shape.APIVersion}, {"kind", kind}, {"mesh", f.Mesh}, {"version", f.Version},
		{"charts", f.Charts}, {"registry", f.Registry},
	} {
		if field[1] != "" {
			write("", map[string]string{field[0]: field[1]})
		}
	}
	text.WriteString("components:\n")
	for _, c := range f.Components {
		key := c.Key
		c.Key = ""
		if c.Component == key {
			c.Component = ""
		} else if c.Release == key {
			c.Release = ""
		}
		write("  ", map[string]Component{key: c})
	}
	return text.String(), errors.Join(errs...)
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
