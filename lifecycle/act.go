package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/cluster"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

// progress tells the operator what a step is waiting for.
type progress = func(pending []string)

// action performs one kind of step.
type action func(e *execution, ctx context.Context, step plan.Step, progress progress) error

var actions = map[plan.Action]action{
	plan.Delete:            (*execution).delete,
	plan.ForceDelete:       (*execution).forceDelete,
	plan.Wait:              (*execution).waitGone,
	plan.RemoveWebhooks:    (*execution).removeWebhooks,
	plan.RemoveFinalizer:   (*execution).removeFinalizer,
	plan.RemoveMarks:       (*execution).removeMarks,
	plan.RunHook:           (*execution).runHook,
	plan.ClearHooks:        (*execution).clearHooks,
	plan.Sweep:             (*execution).sweep,
	plan.WatchNodes:        (*execution).watchNodes,
	plan.Recheck:           (*execution).recheck,
	plan.Verify:            (*execution).verify,
	plan.Roll:              (*execution).roll,
	plan.WaitRollout:       (*execution).waitRollout,
	plan.WaitUnenrolled:    (*execution).waitUnenrolled,
	plan.Nudge:             (*execution).nudge,
	plan.WaitRepaired:      (*execution).waitRepaired,
	plan.ForceFinalize:     (*execution).forceFinalize,
	plan.CreateNamespace:   (*execution).createNamespace,
	plan.ApplyCRD:          (*execution).applyCRD,
	plan.Adopt:             (*execution).adopt,
	plan.RepairRecord:      (*execution).repairRecord,
	plan.Install:           (*execution).deploy,
	plan.Upgrade:           (*execution).deploy,
	plan.Rollback:          (*execution).rollback,
	plan.WaitReady:         (*execution).waitReady,
	plan.Probe:             (*execution).probe,
	plan.Create:            (*execution).create,
	plan.Replace:           (*execution).replace,
	plan.Merge:             (*execution).merge,
	plan.BindVolume:        (*execution).bindVolume,
	plan.AddRevision:       (*execution).addRevision,
	plan.ReviveNamespace:   (*execution).reviveNamespace,
	plan.DisableConversion: (*execution).disableConversion,
	plan.RestoreConversion: (*execution).restoreConversion,
}

func (e *execution) act(ctx context.Context, step plan.Step, progress progress) error {
	perform, known := actions[step.Action]
	if !known {
		return fmt.Errorf("unknown action %q", step.Action)
	}
	once := func() error {
		if err := e.stillMissing(ctx, step.Missing); err != nil {
			return err
		}
		return perform(e, ctx, step, progress)
	}
	if step.Action == plan.Install || step.Action == plan.Upgrade || step.Action == plan.Rollback {
		// A failed action of Helm's leaves a revision, which only a new plan can go on from.
		return once()
	}
	return e.pastFailingWebhooks(ctx, once)
}

// stillMissing rereads the evidence that something is an orphan, just before it is treated as one.
func (e *execution) stillMissing(ctx context.Context, services []model.Key) error {
	for _, key := range services {
		_, err := e.client.Get(ctx, coreRef("Service", key.Namespace, key.Name))
		if err == nil {
			return fmt.Errorf("%s has come back, so this is no orphan", key)
		} else if cluster.IgnoreGone(err) != nil {
			return err
		}
	}
	return nil
}

// pastFailingWebhooks repeats a write after deleting, ahead of its turn, a failing webhook that the plan deletes anyway.
// A bad certificate or a firewall shows only when the webhook is called.
func (e *execution) pastFailingWebhooks(ctx context.Context, write func() error) error {
	tried := map[string]bool{}
	for {
		err := write()
		name := cluster.FailedWebhook(err)
		if name == "" {
			return err
		}
		i := slices.IndexFunc(e.plan.Steps, func(s plan.Step) bool {
			o := e.inv.ByUID(s.UID)
			return s.Action == plan.Delete && o != nil && !tried[s.UID] &&
				slices.ContainsFunc(o.Webhooks, func(w model.Webhook) bool { return w.Name == name })
		})
		if i < 0 {
			return err
		}
		tried[e.plan.Steps[i].UID] = true
		if err := e.backUp(ctx); err != nil {
			return err
		}
		if err := e.deleteTarget(ctx, e.plan.Steps[i].Target()); err != nil {
			return err
		}
	}
}

// explain adds to the report what holds up the steps that failed.
func (e *execution) explain(ctx context.Context, err error) error {
	failures := e.failures
	if failed := (*stepError)(nil); len(failures) == 0 && errors.As(err, &failed) {
		failures = []*stepError{failed}
	}
	failures = slices.DeleteFunc(slices.Clone(failures), func(f *stepError) bool {
		return !errors.As(f, new(*cluster.TimeoutError)) && cluster.FailedWebhook(f) == "" && !errors.Is(f, errGaveUp)
	})
	if len(failures) == 0 || errors.Is(err, errRediagnosed) || ctx.Err() != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	if v, lookErr := e.observe(ctx, cluster.Look{Fields: cleanup.FieldsToRead(e.profiles)}, noRelease); lookErr == nil {
		e.addEvents(ctx, v.inv.Snapshot)
		const mostExplained = 20
		for _, failed := range failures[:min(len(failures), mostExplained)] {
			e.addFindings(plan.Diagnose(v.inv, failed.step)...)
		}
	}
	return err
}

// errGaveUp marks a wait that ended early because its object has failed for good.
var errGaveUp = errors.New("it will not become ready")
