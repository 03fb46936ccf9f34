package apiobject

import (
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// Edit names what a run takes from an object without touching the rest.
type Edit struct {
	Labels, Annotations []string
	// Webhooks are entries of a webhook configuration.
	Webhooks []string
}

// Empty reports whether the edit takes nothing.
func (e Edit) Empty() bool { return len(e.Labels)+len(e.Annotations)+len(e.Webhooks) == 0 }

func (e Edit) markPaths(o *unstructured.Unstructured) [][]string {
	metadata := MarksPath(RefOf(o).Type())
	var paths [][]string
	for _, key := range e.Labels {
		paths = append(paths, slices.Concat(metadata, []string{"labels", key}))
	}
	for _, key := range e.Annotations {
		paths = append(paths, slices.Concat(metadata, []string{"annotations", key}))
	}
	return paths
}

// ErrNoEntryLeft says that an edit would empty a webhook configuration.
var ErrNoEntryLeft = errors.New("no entry would be left")

// Apply takes the marks and the webhook entries from an object.
func (e Edit) Apply(o *unstructured.Unstructured) error {
	for _, path := range e.markPaths(o) {
		unstructured.RemoveNestedField(o.Object, path...)
	}
	if len(e.Webhooks) == 0 {
		return nil
	}
	entries, _, err := unstructured.NestedSlice(o.Object, "webhooks")
	if err != nil {
		return err
	}
	entries = slices.DeleteFunc(entries, func(entry any) bool { return slices.Contains(e.Webhooks, NameOf(entry)) })
	if len(entries) == 0 {
		return ErrNoEntryLeft
	}
	return unstructured.SetNestedSlice(o.Object, entries, "webhooks")
}

// Undo gives a live object back what the edit took from a saved one, where it has nothing of those names now.
func (e Edit) Undo(live, saved *unstructured.Unstructured) error {
	for _, path := range e.markPaths(live) {
		_, present, _ := unstructured.NestedString(live.Object, path...)
		value, had, _ := unstructured.NestedString(saved.Object, path...)
		if !had || present {
			continue
		}
		if err := unstructured.SetNestedField(live.Object, value, path...); err != nil {
			return err
		}
	}
	if len(e.Webhooks) == 0 {
		return nil
	}
	entries, _, _ := unstructured.NestedSlice(live.Object, "webhooks")
	had, _, _ := unstructured.NestedSlice(saved.Object, "webhooks")
	for _, entry := range had {
		name := NameOf(entry)
		present := slices.ContainsFunc(entries, func(other any) bool { return NameOf(other) == name })
		if slices.Contains(e.Webhooks, name) && !present {
			entries = append(entries, entry)
		}
	}
	return unstructured.SetNestedSlice(live.Object, entries, "webhooks")
}

// Overruled reports whether somebody has given another value to a mark that the edit took.
func (e Edit) Overruled(live, saved *unstructured.Unstructured) bool {
	return slices.ContainsFunc(e.markPaths(live), func(path []string) bool {
		now, present, _ := unstructured.NestedString(live.Object, path...)
		was, had, _ := unstructured.NestedString(saved.Object, path...)
		return present && had && now != was
	})
}

// NameOf returns the name of a list's item, or "".
func NameOf(item any) string {
	fields, _ := item.(map[string]any)
	name, _ := fields["name"].(string)
	return name
}
