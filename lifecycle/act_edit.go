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
	if err := e.client.Edit(ctx, step.Target(), change); !errors.Is(err, cluster.ErrGone) {
		return err
	}
	return nil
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

func webhookName(entry any) string {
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
		if entries = slices.DeleteFunc(entries, func(entry any) bool { return slices.Contains(step.Names, webhookName(entry)) }); len(entries) == 0 {
			return errNoEntryLeft
		}
		return unstructured.SetNestedSlice(o.Object, entries, "webhooks")
	})
	if errors.Is(err, errNoEntryLeft) {
		return e.deleteTarget(ctx, step.Target())
	}
	return err
}
