package steps

import (
	"context"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/meshctl/meshctl/internal/cluster"
	"github.com/meshctl/meshctl/internal/helm"
	"github.com/meshctl/meshctl/internal/rules/apiobject"
	"github.com/meshctl/meshctl/internal/rules/undo"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

// editing is an object that a stage edits, or creates if it has no UID. A workload can be restarted in the same write.
type editing struct {
	model.Target
	restart bool
	budgets []model.Target
}

var _ = declare(action[editing]{
	traits: traits{name: plan.Edit, wording: Wording{Verb: "edit"}},
	args:   func(s plan.Step) editing { return editing{s.Target(), s.Proxy != nil, s.Targets} },
	do:     editObject,
})

func editObject(ctx context.Context, t *Task, e editing) error {
	alter := t.Job.Behind(t.step).Change
	if e.UID == "" {
		o := apiobject.New(e.Ref)
		if err := alter(o); err != nil {
			return err
		}
		_, err := t.Client.Create(ctx, o)
		return err
	}
	if err := awaitBudgets(ctx, t, e.budgets); err != nil {
		return err
	}
	release := t.Before.Inv.ReleaseOf(t.Before.Inv.ByUID(e.UID))
	if release != nil {
		// The release's record is amended to match, and Helm 4 would find another manager in its way.
		ctx = cluster.WithFieldManager(ctx, helm.FieldManager)
	}
	err := t.edit(ctx, e.Target, func(o *unstructured.Unstructured) error {
		if err := alter(o); err != nil || !e.restart {
			return err
		}
		return markRestarted(t, o)
	})
	if err != nil || release == nil || !release.ServerSide {
		return err
	}
	return t.reassign(ctx, e.Target, func(o *unstructured.Unstructured) error {
		return apiobject.FoldIntoApply(o, helm.FieldManager)
	})
}

// amendment is a release's next revision, and its records that say that they are deployed, oldest first.
type amendment struct {
	release string
	// revision is 0 if an interrupted run has stored it already.
	revision int
	deployed []model.Target
}

var _ = declare(action[amendment]{
	traits: traits{
		name:    plan.AmendRelease,
		wording: Wording{Clause: func(s plan.Step) string { return "record the same in release " + s.Release }},
	},
	args: func(s plan.Step) amendment { return amendment{s.Release, s.Index, s.Targets} },
	do:   amendRelease,
})

// amendRelease stores a revision without acting on it, so that what people have edited in its objects stays.
func amendRelease(ctx context.Context, t *Task, a amendment) error {
	if a.revision > 0 {
		newest, err := t.Client.Get(ctx, a.deployed[len(a.deployed)-1].Ref)
		if err != nil {
			return err
		}
		record := undo.Restorable(newest, false)
		if err := t.Releases[a.release].Store(record, a.revision, t.Record.Current().ID(), t.Client.Now()); err != nil {
			return err
		}
		if err := t.Backup.Revising(a.release, a.revision, nil); err != nil {
			return err
		}
		if _, err := t.Client.Create(ctx, record); apierrors.IsAlreadyExists(err) {
			return helm.ErrMovedOn
		} else if err != nil {
			return err
		}
	}
	for _, earlier := range a.deployed {
		if err := t.edit(ctx, earlier, helm.Supersede); err != nil {
			return err
		}
	}
	return nil
}

var _ = declare(action[model.Target]{
	traits: traits{name: plan.KeepState, wording: Wording{Clause: reason}},
	args:   target,
	do:     keepState,
})

// keepState backs nothing up: a restore must not bring a job back to life.
func keepState(ctx context.Context, t *Task, s model.Target) error {
	state := t.Job.Behind(t.step)
	data := state.Data
	live, err := t.Client.Get(ctx, s.Ref)
	switch {
	case cluster.IgnoreGone(err) != nil:
		return err
	case data == nil && err != nil:
		return cluster.IgnoreGone(err)
	case data == nil:
		_, err := t.Client.Delete(ctx, apiobject.TargetOf(live), "")
		return err
	case err == nil:
		err = t.Client.Edit(ctx, apiobject.TargetOf(live), func(o *unstructured.Unstructured) error {
			return apiobject.SetData(o, data)
		})
	default:
		o := apiobject.New(s.Ref)
		if err = apiobject.SetData(o, data); err == nil {
			_, err = t.Client.Create(ctx, o)
		}
	}
	if state.Dated {
		// Timestamps have whole seconds.
		select {
		case <-ctx.Done():
		case <-time.After(time.Second):
		}
	}
	return err
}

var _ = declare(action[[]model.Target]{
	traits: traits{
		name:    plan.WaitPublished,
		wording: Wording{Clause: says("wait until the roots are published")},
	},
	args: targets,
	do:   awaitPublished,
})

// awaitPublished polls, since a watch of metadata shows no content.
func awaitPublished(ctx context.Context, t *Task, configMaps []model.Target) error {
	var pending []string
	published := cluster.Poll(ctx, shortPause, 5*time.Second, func() bool {
		live, err := t.Client.GetAll(ctx, configMaps)
		if err != nil {
			return false
		}
		configMaps, pending = nil, nil
		for _, o := range slices.DeleteFunc(live, t.Job.Behind(t.step).Holds) {
			configMaps = append(configMaps, apiobject.TargetOf(o))
			pending = append(pending, apiobject.RefOf(o).String()+" to hold the new roots")
		}
		t.Progress(pending)
		return len(pending) == 0
	})
	if !published {
		return &cluster.TimeoutError{Pending: pending}
	}
	return nil
}
