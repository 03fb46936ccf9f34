package facts

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/yaml"

	"github.com/meshctl/meshctl/internal/files"
	"github.com/meshctl/meshctl/model"
)

// Place is some fields of some objects.
type Place struct {
	Kind   model.Pattern            `yaml:"kind"`
	Name   model.Pattern            `yaml:"name"`
	Labels map[string]model.Pattern `yaml:"labels"`
	// At is a path, as Field.All takes it. Without one, the place is the whole object.
	At string `yaml:"at"`
	// First makes the paths fallbacks, of which only the first that has any text counts.
	First bool `yaml:"first"`
	// Is must match the field's text, and Where that of the fields below it. One that is absent has "".
	Is    model.Pattern            `yaml:"is"`
	Where map[string]model.Pattern `yaml:"where"`
}

func (p Place) match() model.Match { return model.Match{Kind: p.Kind, Name: p.Name, Labels: p.Labels} }

// Selects reports whether an object is one of the place's, whatever its content.
func (p Place) Selects(o *model.Object) bool { return p.Kind != "" && p.match().Matches(o) }

// Objects returns those of a snapshot that the place selects.
func (p Place) Objects(s *model.Snapshot) []*model.Object {
	var types []model.Type
	for kind := range strings.SplitSeq(string(p.Kind), "|") {
		if !strings.Contains(kind, "*") {
			types = append(types, model.Type(kind))
			continue
		}
		for _, t := range slices.Sorted(maps.Keys(s.Resources)) {
			if model.Pattern(kind).Matches(string(t)) {
				types = append(types, t)
			}
		}
	}
	return slices.DeleteFunc(s.OfType(types...), func(o *model.Object) bool { return !p.Selects(o) })
}

// In returns the place's fields in one object.
func (p Place) In(root Field) []Field {
	fields := root.All(p.At)
	if at := slices.IndexFunc(fields, func(f Field) bool { return f.Text("") != "" }); p.First && at >= 0 {
		fields = fields[at : at+1]
	}
	return slices.DeleteFunc(fields, func(f Field) bool {
		for path, pattern := range p.Where {
			if !pattern.Matches(f.Text(path)) {
				return true
			}
		}
		return p.Is != "" && !p.Is.Matches(f.Text(""))
	})
}

// Holders returns the objects of a snapshot that have any of the place's fields.
func (p Place) Holders(s *model.Snapshot) []*model.Object {
	return slices.DeleteFunc(p.Objects(s), func(o *model.Object) bool { return len(p.In(Root(o))) == 0 })
}

// contents are the parts of an object that a path can lead into, beside its labels and annotations.
var contents = []string{"spec", "specs", "data"}

func fieldsOf(places []Place) (wanted model.Matches) {
	for _, p := range places {
		m := p.match()
		m.Fields = map[string]model.Pattern{}
		for _, path := range append(strings.Split(p.At, "|"), slices.Collect(maps.Keys(p.Where))...) {
			if top, _, _ := strings.Cut(path, "."); slices.Contains(contents, top) {
				m.Fields[top] = "*"
			}
		}
		same := func(other model.Match) bool { return reflect.DeepEqual(m, other) }
		if len(m.Fields) > 0 && !slices.ContainsFunc(wanted, same) {
			wanted = append(wanted, m)
		}
	}
	return wanted
}

// Field is a part of an object's content.
type Field struct {
	Path  string
	Value any
}

// Root returns what a look has read of an object. A workload has the labels and annotations of its template too.
func Root(o *model.Object) Field {
	marks := func(own map[string]string, ofTemplate func(*model.Object) map[string]string) map[string]any {
		if o.Workload != nil {
			own = labels.Merge(own, ofTemplate(o.Workload.Template))
		}
		all := make(map[string]any, len(own))
		for key, value := range own {
			all[key] = value
		}
		return all
	}
	content := map[string]any{
		"name":        o.Name,
		"labels":      marks(o.Labels, func(t *model.Object) map[string]string { return t.Labels }),
		"annotations": marks(o.Annotations, func(t *model.Object) map[string]string { return t.Annotations }),
	}
	for _, top := range contents {
		var value any
		if json.Unmarshal([]byte(o.Fields[top]), &value) == nil {
			content[top] = value
		}
	}
	return Field{Value: content}
}

// All returns the fields at some paths, with "|" between. A path has keys with dots between, and "*" for any key. It
// leads through every item of a list, or with "[NAME]" through those of that name, and into text that is a document.
func (f Field) All(paths string) (found []Field) {
	for path := range strings.SplitSeq(paths, "|") {
		found = append(found, f.walk(path)...)
	}
	return found
}

func (f Field) walk(path string) (found []Field) {
	switch value := f.Value.(type) {
	case nil:
		return nil
	case []any:
		return f.walkList(value, path)
	case map[string]any:
		if path != "" {
			return f.walkMap(value, path)
		}
	case string:
		if path != "" {
			return f.Document().walk(path)
		}
	}
	if path != "" {
		return nil
	}
	return []Field{f}
}

func (f Field) walkList(items []any, path string) (found []Field) {
	name, named := "*", strings.HasPrefix(path, "[")
	if named {
		name, path, _ = strings.Cut(path[1:], "]")
	}
	for i, value := range items {
		item := Field{Path: fmt.Sprintf("%s[%d]", f.Path, i), Value: value}
		if named {
			item.Path = f.Path + "[" + item.Text("name") + "]"
		}
		if !named || model.Pattern(name).Matches(item.Text("name")) {
			found = append(found, item.walk(strings.TrimPrefix(path, "."))...)
		}
	}
	return found
}

func (f Field) walkMap(entries map[string]any, path string) (found []Field) {
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		rest, leads := strings.CutPrefix(path, key)
		if strings.HasPrefix(path, "*") {
			rest, leads = path[1:], true
		}
		if leads && (rest == "" || rest[0] == '.' || rest[0] == '[') {
			below := Field{Path: strings.TrimPrefix(f.Path+"."+key, "."), Value: entries[key]}
			found = append(found, below.walk(strings.TrimPrefix(rest, "."))...)
		}
	}
	return found
}

// Document reads a field's text as a YAML or JSON mapping. Any other text gives a field without a value.
func (f Field) Document() Field {
	var document map[string]any
	if text, isText := f.Value.(string); !isText || files.CheckAliases(text) != nil ||
		yaml.Unmarshal([]byte(text), &document) != nil || document == nil {
		return Field{Path: f.Path}
	}
	return Field{Path: f.Path, Value: document}
}

// Text returns the first scalar at a path, or "".
func (f Field) Text(path string) string {
	return append(f.Texts(path), "")[0]
}

// Texts returns the scalars at a path.
func (f Field) Texts(path string) (texts []string) {
	for _, found := range f.All(path) {
		if _, isMap := found.Value.(map[string]any); !isMap {
			texts = append(texts, fmt.Sprint(found.Value))
		}
	}
	return texts
}

// Into fills a Go type, such as a label selector, from the field.
func (f Field) Into(target any) error {
	text, err := json.Marshal(f.Value)
	if err != nil {
		return err
	}
	return json.Unmarshal(text, target)
}
