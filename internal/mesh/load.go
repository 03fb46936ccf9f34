// Package mesh holds the built-in mesh profiles and reads those that users write.
package mesh

import (
	"bytes"
	"cmp"
	"embed"
	"errors"
	"fmt"
	"io"
	"maps"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/meshctl/meshctl/internal/files"
	"github.com/meshctl/meshctl/internal/prose"
	"github.com/meshctl/meshctl/model"
)

const (
	apiVersion = "meshctl/v1"
	// maxSize is the limit on a profile file.
	maxSize = 1 * files.MiB
	// maxNodes bounds what aliases can expand to.
	maxNodes = 100_000
)

//go:embed profiles/*.yaml
var builtIn embed.FS

// Source is the text of a profile and where it came from.
type Source struct {
	File string `json:"file"`
	Text string `json:"text"`
}

// Read reads profile files without judging them.
func Read(paths []string) ([]Source, error) {
	sources := make([]Source, len(paths))
	for i, path := range paths {
		text, err := files.ReadText(path, maxSize)
		if err != nil {
			return nil, fmt.Errorf("profile %w", err)
		}
		sources[i] = Source{File: path, Text: string(text)}
	}
	return sources, nil
}

// Profiles returns the built-in profiles and those from the sources, by name. A source replaces a built-in of its name.
func Profiles(sources []Source) ([]*model.Profile, error) {
	entries, err := builtIn.ReadDir("profiles")
	if err != nil {
		return nil, err
	}
	var all []Source
	for _, entry := range entries {
		text, err := builtIn.ReadFile("profiles/" + entry.Name())
		if err != nil {
			return nil, err
		}
		all = append(all, Source{File: entry.Name(), Text: string(text)})
	}
	byName := map[string]*model.Profile{}
	for _, source := range append(all, sources...) {
		profile, err := parse([]byte(source.Text))
		if err != nil {
			return nil, fmt.Errorf("profile %s: %w", source.File, err)
		}
		byName[profile.Name] = profile
	}
	return slices.SortedFunc(maps.Values(byName), func(a, b *model.Profile) int {
		return strings.Compare(a.Name, b.Name)
	}), nil
}

func parse(text []byte) (*model.Profile, error) {
	root, err := onlyDocument(text)
	if err != nil {
		return nil, err
	}
	d := &document{lines: map[string]int{"": root.Line}}
	if version := valueOf(root, "apiVersion"); version != nil && version.Value != apiVersion {
		return nil, fmt.Errorf("line %d: apiVersion: this meshctl reads %s, not %q",
			version.Line, apiVersion, version.Value)
	}
	if err := d.checkShape(root, reflect.TypeFor[model.Profile](), ""); err != nil {
		return nil, err
	}
	profile := &model.Profile{}
	if err := root.Decode(profile); err != nil {
		return nil, errors.New(strings.Join(strings.Fields(strings.TrimPrefix(err.Error(), "yaml: ")), " "))
	}
	return profile, d.validate(profile)
}

func onlyDocument(text []byte) (*yaml.Node, error) {
	var root *yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var node yaml.Node
		switch err := decoder.Decode(&node); {
		case errors.Is(err, io.EOF) && root == nil:
			return nil, errors.New("line 1: the file is empty")
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return nil, cmp.Or(files.CheckYAML(string(text)), files.ExplainYAML(string(text), err),
				errors.New(strings.TrimPrefix(err.Error(), "yaml: ")))
		case len(node.Content) == 0 || node.Content[0].Tag == "!!null":
		case root != nil:
			return nil, fmt.Errorf("line %d: a second document; give each profile its own file", node.Line)
		default:
			root = node.Content[0]
		}
	}
}

func valueOf(mapping *yaml.Node, key string) *yaml.Node {
	for i := 0; mapping.Kind == yaml.MappingNode && i+1 < len(mapping.Content); i += 2 {
		if mapping.Content[i].Value == key {
			return mapping.Content[i+1]
		}
	}
	return nil
}

// document remembers the line of each field, so that a mistake can be pointed at.
type document struct {
	lines map[string]int
	nodes int
}

// mistake blames a field, or the nearest enclosing one that the file has.
func (d *document) mistake(path, problem string) error {
	known := path
	for d.lines[known] == 0 && known != "" {
		known = known[:max(strings.LastIndexAny(known, ".["), 0)]
	}
	if path == "" {
		return fmt.Errorf("line %d: %s", d.lines[known], problem)
	}
	return fmt.Errorf("line %d: %s: %s", d.lines[known], path, problem)
}

// checkShape compares the YAML with the Go type, since the decoder's own errors name neither the field nor its
// alternatives.
func (d *document) checkShape(node *yaml.Node, t reflect.Type, path string) error {
	d.nodes++
	if d.nodes > maxNodes {
		return d.mistake(path, fmt.Sprintf("more than %d values, counting aliases", maxNodes))
	}
	if node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	switch kind := t.Kind(); {
	case node.Tag == "!!null":
	case kind == reflect.Slice && node.Kind == yaml.SequenceNode:
		for i, item := range node.Content {
			itemPath := fmt.Sprintf("%s[%d]", path, i)
			d.lines[itemPath] = item.Line
			if item.Tag == "!!null" {
				return d.mistake(itemPath, "an empty item")
			}
			if err := d.checkShape(item, t.Elem(), itemPath); err != nil {
				return err
			}
		}
	case (kind == reflect.Struct || kind == reflect.Map) && node.Kind == yaml.MappingNode:
		return d.checkFields(node, t, path)
	case kind == reflect.Slice:
		return d.mistake(path, "expected a list")
	case kind == reflect.Struct || kind == reflect.Map:
		return d.mistake(path, "expected keys and values")
	case node.Kind != yaml.ScalarNode || node.Decode(reflect.New(t).Interface()) != nil:
		return d.mistake(path, "expected one "+kind.String()+" value")
	case node.Style&yaml.TaggedStyle != 0:
		return d.mistake(path, `a pattern that starts with "!" needs quotes`)
	}
	return nil
}

func (d *document) checkFields(node *yaml.Node, t reflect.Type, path string) error {
	fields := map[string]reflect.Type{}
	if t.Kind() == reflect.Struct {
		for field := range t.Fields() {
			fields[field.Tag.Get("yaml")] = field.Type
		}
	}
	for i := 0; i+1 < len(node.Content); i += 2 {
		key := node.Content[i]
		fieldPath := strings.TrimPrefix(path+"."+key.Value, ".")
		if _, repeated := d.lines[fieldPath]; repeated {
			return fmt.Errorf("line %d: %s: given twice", key.Line, fieldPath)
		}
		d.lines[fieldPath] = key.Line
		fieldType, known := fields[key.Value]
		if t.Kind() == reflect.Map {
			fieldType = t.Elem()
		} else if !known {
			return d.mistake(fieldPath, prose.Unknown("field", key.Value, slices.Sorted(maps.Keys(fields))))
		}
		if err := d.checkShape(node.Content[i+1], fieldType, fieldPath); err != nil {
			return err
		}
	}
	return nil
}
