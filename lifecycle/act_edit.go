package lifecycle

import (
	"context"
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/meshctl/meshctl/internal/cluster"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

// edit changes a step's object. One that has gone meanwhile needs no change.
func (e *execution) edit(ctx context.Context, step plan.Step, change func(*unstructured.Unstructured) error) error {
	if err := e.rewrite(ctx, step, change); !errors.Is(err, cluster.ErrGone) {
		return err
	}
	return nil
}

// rewrite changes a step's object, once the backup has the version that is changed.
func (e *execution) rewrite(ctx context.Context, step plan.Step, change func(*unstructured.Unstructured) error) error {
	save := witness{e}.Overwriting
	if removesOnly(step) {
		save = func(live *unstructured.Unstructured) error { return e.backup.save(live) }
	}
	written, err := e.client.Rewrite(ctx, step.Target(), func(live *unstructured.Unstructured) error {
		if err := save(live); err != nil {
			return err
		}
		return change(live)
	})
	if err != nil || removesOnly(step) {
		return err
	}
	return e.backup.wrote(written)
}

func (e *execution) removeFinalizer(ctx context.Context, step plan.Step, _ progress) error {
	return e.dropFinalizers(ctx, step, func(finalizer string) bool { return slices.Contains(step.Names, finalizer) })
}

func (e *execution) dropFinalizers(ctx context.Context, step plan.Step, remove func(string) bool) error {
	err := e.edit(ctx, step, func(o *unstructured.Unstructured) error {
		o.SetFinalizers(slices.DeleteFunc(o.GetFinalizers(), remove))
		return nil
	})
	if err != nil || step.Object.Type() != model.TypeNamespace {
		return err
	}
	// A namespace has a second list, in its spec.
	return e.client.Finalize(ctx, step.Target(), remove)
}

// marksPath leads to the metadata that carries an object's opt-in: that of its pod template, if it has one.
func marksPath(t model.Type) []string {
	switch t {
	case model.TypeDeployment, model.TypeStatefulSet, model.TypeDaemonSet:
		return []string{"spec", "template", "metadata"}
	case model.TypeCronJob:
		return []string{"spec", "jobTemplate", "spec", "template", "metadata"}
	}
	return []string{"metadata"}
}

// markPaths returns the full path of each label and annotation that a step names.
func markPaths(step plan.Step) [][]string {
	var paths [][]string
	for _, key := range step.Labels {
		paths = append(paths, append(marksPath(step.Object.Type()), "labels", key))
	}
	for _, key := range step.Annotations {
		paths = append(paths, append(marksPath(step.Object.Type()), "annotations", key))
	}
	return paths
}

func (e *execution) removeMarks(ctx context.Context, step plan.Step, _ progress) error {
	return e.edit(ctx, step, func(o *unstructured.Unstructured) error {
		for _, path := range markPaths(step) {
			unstructured.RemoveNestedField(o.Object, path...)
		}
		return nil
	})
}

var errNoEntryLeft = errors.New("no entry would be left")

func nameOf(entry any) string {
	fields, _ := entry.(map[string]any)
	name, _ := fields["name"].(string)
	return name
}

// removeWebhooks removes entries from a configuration, or the configuration if it has no others.
func (e *execution) removeWebhooks(ctx context.Context, step plan.Step, _ progress) error {
	err := e.edit(ctx, step, func(o *unstructured.Unstructured) error {
		entries, _, err := unstructured.NestedSlice(o.Object, "webhooks")
		if err != nil {
			return err
		}
		if entries = slices.DeleteFunc(entries, func(entry any) bool { return slices.Contains(step.Names, nameOf(entry)) }); len(entries) == 0 {
			return errNoEntryLeft
		}
		return unstructured.SetNestedSlice(o.Object, entries, "webhooks")
	})
	if errors.Is(err, errNoEntryLeft) {
		return e.deleteTarget(ctx, step.Target())
	}
	return err
}

// undoEdit gives a live object back the marks and webhook entries that a step removed, where it has none of those names now.
func undoEdit(live, saved *unstructured.Unstructured, edit plan.Step) error {
	for _, path := range markPaths(edit) {
		_, present, _ := unstructured.NestedString(live.Object, path...)
		if value, had, _ := unstructured.NestedString(saved.Object, path...); had && !present {
			if err := unstructured.SetNestedField(live.Object, value, path...); err != nil {
				return err
			}
		}
	}
	if len(edit.Names) == 0 {
		return nil
	}
	entries, _, _ := unstructured.NestedSlice(live.Object, "webhooks")
	had, _, _ := unstructured.NestedSlice(saved.Object, "webhooks")
	for _, entry := range had {
		name := nameOf(entry)
		if slices.Contains(edit.Names, name) && !slices.ContainsFunc(entries, func(other any) bool { return nameOf(other) == name }) {
			entries = append(entries, entry)
		}
	}
	return unstructured.SetNestedSlice(live.Object, entries, "webhooks")
}

// overruled reports whether somebody has given another value to a mark that a step removed.
func overruled(live, saved *unstructured.Unstructured, edit plan.Step) bool {
	return slices.ContainsFunc(markPaths(edit), func(path []string) bool {
		now, present, _ := unstructured.NestedString(live.Object, path...)
		was, had, _ := unstructured.NestedString(saved.Object, path...)
		return present && had && now != was
	})
}
