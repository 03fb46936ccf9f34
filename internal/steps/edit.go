package steps

import (
	"context"
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/meshctl/meshctl/internal/rules/apiobject"
	"github.com/meshctl/meshctl/internal/rules/undo"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

// removal is an object, and the marks or webhook entries to take from it.
type removal struct {
	from model.Target
	apiobject.Edit
}

func removalOf(s plan.Step) removal { return removal{s.Target(), undo.EditOf(s)} }

var _ = declare(action[removal]{
	traits: traits{name: plan.RemoveMarks, takesOnly: true, wording: Wording{Verb: "remove the marks from"}},
	args:   removalOf,
	do:     func(ctx context.Context, t *Task, r removal) error { return t.edit(ctx, r.from, r.Apply) },
})

var _ = declare(action[removal]{
	traits: traits{name: plan.RemoveWebhooks, takesOnly: true, wording: Wording{Verb: "remove entries from"}},
	args:   removalOf,
	do:     removeWebhooks,
})

// removeWebhooks removes entries from a configuration, or the configuration if it has no others.
func removeWebhooks(ctx context.Context, t *Task, r removal) error {
	err := t.edit(ctx, r.from, r.Apply)
	if errors.Is(err, apiobject.ErrNoEntryLeft) {
		return t.delete(ctx, r.from)
	}
	return err
}

// finalizerRemoval is an object, and which of its finalizers go.
type finalizerRemoval struct {
	from model.Target
	goes func(finalizer string) bool
}

var _ = declare(action[finalizerRemoval]{
	traits: traits{name: plan.RemoveFinalizer, wording: Wording{Verb: "remove the finalizer from"}},
	args: func(s plan.Step) finalizerRemoval {
		return finalizerRemoval{s.Target(), func(finalizer string) bool { return slices.Contains(s.Names, finalizer) }}
	},
	do: removeFinalizers,
})

var _ = declare(action[finalizerRemoval]{
	traits: traits{name: plan.ForceFinalize, wording: Wording{Verb: "force-finalize"}},
	args: func(s plan.Step) finalizerRemoval {
		return finalizerRemoval{s.Target(), func(string) bool { return true }}
	},
	do: removeFinalizers,
})

func removeFinalizers(ctx context.Context, t *Task, r finalizerRemoval) error {
	err := t.edit(ctx, r.from, func(o *unstructured.Unstructured) error {
		o.SetFinalizers(slices.DeleteFunc(o.GetFinalizers(), r.goes))
		return nil
	})
	if err != nil || r.from.Type() != model.TypeNamespace {
		return err
	}
	// A namespace has a second list, in its spec.
	return t.Client.Finalize(ctx, r.from, r.goes)
}
