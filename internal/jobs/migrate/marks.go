package migrate

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/rules/apiobject"
	"github.com/meshctl/meshctl/model"
)

// Marks are labels and annotations, each under its key with "labels/" or "annotations/" in front. "" means absent.
type Marks map[string]string

func marksOf(labels, annotations map[string]model.Pattern) Marks {
	marks := Marks{}
	for kind, patterns := range map[string]map[string]model.Pattern{"labels/": labels, "annotations/": annotations} {
		for key, pattern := range patterns {
			marks[kind+key], _, _ = strings.Cut(string(pattern), "|")
		}
	}
	return marks
}

// removing returns what takes some marks from an object.
func removing(marks model.Marks, o *model.Object) Marks {
	labels, annotations := cleanup.MarksOn(marks, o)
	gone := Marks{}
	for _, key := range labels {
		gone["labels/"+key] = ""
	}
	for _, key := range annotations {
		gone["annotations/"+key] = ""
	}
	return gone
}

func (m Marks) with(others ...Marks) Marks {
	all := Marks{}
	for _, marks := range append([]Marks{m}, others...) {
		maps.Copy(all, marks)
	}
	return all
}

// opposite turns an opt-in into an opt-out.
func (m Marks) opposite() Marks {
	out := Marks{}
	for key, value := range m {
		if no := map[string]string{"true": "false", "enabled": "disabled", "ambient": "none"}[value]; no != "" {
			out[key] = no
		}
	}
	return out
}

// In returns what an object has under these marks' keys.
func (m Marks) In(o *model.Object) Marks {
	held := Marks{}
	for path := range m {
		if key, isLabel := strings.CutPrefix(path, "labels/"); isLabel {
			held[path] = o.Labels[key]
		} else {
			held[path] = o.Annotations[strings.TrimPrefix(path, "annotations/")]
		}
	}
	return held
}

// Change reports whether an object differs from the marks.
func (m Marks) Change(o *model.Object) bool { return !maps.Equal(m, m.In(o)) }

// On returns a copy of an object with the marks.
func (m Marks) On(o *model.Object) *model.Object {
	marked := *o
	marked.Labels, marked.Annotations = labels.Merge(o.Labels, nil), labels.Merge(o.Annotations, nil)
	for path, value := range m {
		kind, key, _ := strings.Cut(path, "/")
		entries := map[string]map[string]string{"labels": marked.Labels, "annotations": marked.Annotations}[kind]
		if delete(entries, key); value != "" {
			entries[key] = value
		}
	}
	return &marked
}

// Apply gives the marks to a namespace, or to a workload's template.
func (m Marks) Apply(o *unstructured.Unstructured) (err error) {
	for path, value := range m {
		fields := append(apiobject.MarksPath(apiobject.RefOf(o).Type()), strings.SplitN(path, "/", 2)...)
		if unstructured.RemoveNestedField(o.Object, fields...); value != "" {
			err = errors.Join(err, unstructured.SetNestedField(o.Object, value, fields...))
		}
	}
	return err
}

// Describe words what the marks would do to an object.
func (m Marks) Describe(o *model.Object) string {
	var changes []string
	held := m.In(o)
	for _, path := range slices.Sorted(maps.Keys(m)) {
		name := strings.Replace(path, "s/", " ", 1)
		if m[path] == "" && held[path] != "" {
			changes = append(changes, "loses the "+name)
		} else if m[path] != held[path] {
			changes = append(changes, "gets the "+name+"="+m[path])
		}
	}
	return o.String() + " " + strings.Join(changes, ", and ") + "."
}
