// Package shape reads a YAML file into a Go type, strictly, and points at the line of each mistake.
package shape

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"reflect"
	"slices"
	"strings"

	yamlv3 "go.yaml.in/yaml/v3"

	"github.com/meshctl/meshctl/internal/files"
	"github.com/meshctl/meshctl/internal/prose"
)

// APIVersion is that of the files which people write.
const APIVersion = "meshctl/v1"

// Decode fills in a struct from a file of one document. A field of type yaml.Node takes anything, without aliases.
func Decode[T any](text []byte, into *T) (*Document, error) {
	root, err := onlyDocument(text)
	if err != nil {
		return nil, err
	}
	d := &Document{lines: map[string]int{"": root.Line}}
	if err := d.Budget.Node(root); err != nil {
		return nil, err
	}
	if version := valueOf(root, "apiVersion"); version != nil && version.Value != APIVersion {
		return nil, fmt.Errorf("line %d: apiVersion: this meshctl reads %s, not %.60q", version.Line, APIVersion,
			version.Value)
	}
	if err := d.checkShape(root, reflect.TypeFor[T](), ""); err != nil {
		return nil, err
	}
	if err := root.Decode(into); err != nil {
		return nil, errors.New(strings.Join(strings.Fields(strings.TrimPrefix(err.Error(), "yaml: ")), " "))
	}
	return d, nil
}

func onlyDocument(text []byte) (*yamlv3.Node, error) {
	var root *yamlv3.Node
	for decoder := yamlv3.NewDecoder(bytes.NewReader(text)); ; {
		var node yamlv3.Node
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
			return nil, fmt.Errorf("line %d: a second document; give each its own file", node.Line)
		default:
			root = node.Content[0]
		}
	}
}

func valueOf(mapping *yamlv3.Node, key string) *yamlv3.Node {
	for i := 0; mapping.Kind == yamlv3.MappingNode && i+1 < len(mapping.Content); i += 2 {
		if mapping.Content[i].Value == key {
			return mapping.Content[i+1]
		}
	}
	return nil
}

// Document remembers the line of each field, so that a mistake can be pointed at.
type Document struct {
	// Budget has spent the file itself. The files that it names share the rest.
	Budget files.Budget
	lines  map[string]int
}

// Mistake blames a field, or the nearest enclosing one that the file has.
func (d *Document) Mistake(path, problem string) error {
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
func (d *Document) checkShape(node *yamlv3.Node, t reflect.Type, path string) error {
	if t == reflect.TypeFor[yamlv3.Node]() {
		return expand(node, path)
	}
	if node.Kind == yamlv3.AliasNode {
		node = node.Alias
	}
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	switch kind := t.Kind(); {
	case node.Tag == "!!null":
	case kind == reflect.Slice && node.Kind == yamlv3.SequenceNode:
		for i, item := range node.Content {
			itemPath := fmt.Sprintf("%s[%d]", path, i)
			d.lines[itemPath] = item.Line
			if item.Tag == "!!null" {
				return d.Mistake(itemPath, "an empty item")
			}
			if err := d.checkShape(item, t.Elem(), itemPath); err != nil {
				return err
			}
		}
	case (kind == reflect.Struct || kind == reflect.Map) && node.Kind == yamlv3.MappingNode:
		return d.checkFields(node, t, path)
	case kind == reflect.Slice:
		return d.Mistake(path, "expected a list")
	case kind == reflect.Struct || kind == reflect.Map:
		return d.Mistake(path, "expected keys and values")
	case node.Kind != yamlv3.ScalarNode || node.Decode(reflect.New(t).Interface()) != nil:
		return d.Mistake(path, "expected one "+kind.String()+" value")
	case node.Style&yamlv3.TaggedStyle != 0:
		return d.Mistake(path, `a pattern that starts with "!" needs quotes`)
	}
	return nil
}

func (d *Document) checkFields(node *yamlv3.Node, t reflect.Type, path string) error {
	fields := map[string]reflect.Type{}
	if t.Kind() == reflect.Struct {
		for field := range t.Fields() {
			name, _, _ := strings.Cut(field.Tag.Get("yaml"), ",")
			fields[name] = field.Type
		}
	}
	for i := 0; i+1 < len(node.Content); i += 2 {
		key := node.Content[i]
		if key.Tag == "!!null" || key.Kind != yamlv3.ScalarNode {
			return fmt.Errorf("line %d: a key must be a word", key.Line)
		}
		fieldPath := strings.TrimPrefix(path+"."+key.Value, ".")
		if _, repeated := d.lines[fieldPath]; repeated {
			return fmt.Errorf("line %d: %s: given twice", key.Line, fieldPath)
		}
		d.lines[fieldPath] = key.Line
		fieldType, known := fields[key.Value]
		if t.Kind() == reflect.Map {
			fieldType = t.Elem()
		} else if !known {
			return d.Mistake(fieldPath, prose.Unknown("field", key.Value, slices.Sorted(maps.Keys(fields))))
		}
		if err := d.checkShape(node.Content[i+1], fieldType, fieldPath); err != nil {
			return err
		}
	}
	return nil
}

// Line returns where a field is, or 0.
func (d *Document) Line(path string) int { return d.lines[path] }

// expand puts in place of each alias what it stands for, and refuses repeated keys.
func expand(node *yamlv3.Node, path string) error {
	if node.Kind == yamlv3.AliasNode {
		*node = *node.Alias
	}
	node.Anchor = ""
	keys := map[string]bool{}
	for i, child := range node.Content {
		if err := expand(child, path); err != nil {
			return err
		}
		if node.Kind == yamlv3.MappingNode && i%2 == 0 {
			if keys[child.Value] {
				return fmt.Errorf("line %d: %s: %.60q is given twice", child.Line, path, child.Value)
			}
			keys[child.Value] = true
		}
	}
	return nil
}
