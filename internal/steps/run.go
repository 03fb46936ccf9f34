package steps

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/cluster"
	"github.com/meshctl/meshctl/internal/helm"
	"github.com/meshctl/meshctl/internal/jobs"
	"github.com/meshctl/meshctl/internal/observe"
	"github.com/meshctl/meshctl/internal/rules/apiobject"
	"github.com/meshctl/meshctl/internal/rules/verify"
	"github.com/meshctl/meshctl/internal/store"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

// Settings are the operator's choices that bear on how steps are carried out.
type Settings struct {
	// Timeout bounds each wait.
	Timeout time.Duration
	Allow   []model.Code
	// HelmDriver is "secret" or "configmap", and HelmMaxHistory is 0 to keep all revisions.
	HelmDriver     string
	HelmMaxHistory int
}

// Work is a plan, with what its steps need and what it cannot hold, since that is large or secret.
type Work struct {
	Plan *plan.Plan
	// Before is the look that the plan was made from.
	Before observe.View
	// Releases are those that the steps deploy, by "namespace/name".
	Releases map[string]*helm.Deployment
	// Job is the phase of a staged job that the plan is of.
	Job *jobs.Phase
	// Restoring holds the objects that the steps bring back.
	Restoring *store.Restoring
	// Removed, unless nil, is the operation's own part of a verify step.
	Removed func(context.Context, *Task) error
	// ClosingLook is what a probe step does, with its targets.
	ClosingLook func(ctx context.Context, t *Task, targets []model.Target) error
}

// Report hears what steps have to say. Its methods are called concurrently.
type Report interface {
	AddFindings(...model.Finding)
	AddNotes(...string)
	AddKept(...cleanup.Kept)
}

// Run is what the steps of one stage share.
type Run struct {
	*observe.Observer
	Settings
	Work
	Started time.Time
	Report  Report
	// Backup and Record are set before the first step that writes.
	Backup *store.BackupWriter
	Record *store.RecordWriter
	// Replan plans the same request from a fresh look.
	Replan func(context.Context) (*plan.Plan, error)
	// Gate says whether the run may go on after a wave.
	Gate func(ctx context.Context, step plan.Step, progress func(pending []string)) error

	// saved holds the UIDs that are in the backup, and gone those that the API server has confirmed as deleted.
	saved, gone table[string, bool]
	// created holds the UIDs of the objects that this run made, and done the IDs of the steps that succeeded.
	created table[model.Key, string]
	done    table[string, bool]
	// injected are the proxy versions that the mesh was proved to hand out.
	injected []string
	proved   bool
}

// table is a map for steps that run side by side.
type table[K comparable, V any] struct {
	mu      sync.Mutex
	entries map[K]V
}

func (t *table[K, V]) set(key K, value V) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.entries == nil {
		t.entries = map[K]V{}
	}
	t.entries[key] = value
}

func (t *table[K, V]) get(key K) V {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.entries[key]
}

func (t *table[K, V]) clone() map[K]V {
	t.mu.Lock()
	defer t.mu.Unlock()
	return maps.Clone(t.entries)
}

// Task is one step under way.
type Task struct {
	*Run
	// Progress tells the operator what the step is waiting for.
	Progress func(pending []string)
	step     plan.Step
}

// ErrSkipped says that a step had nothing to do.
var ErrSkipped = errors.New("skipped")

// ErrReplan ends a stage because a fresh look found a cause that was hidden when it was planned.
var ErrReplan = errors.New("another cause came to light")

// Perform carries out one step.
func (r *Run) Perform(ctx context.Context, step plan.Step, progress func(pending []string)) error {
	action, known := actions[step.Action]
	if !known {
		return fmt.Errorf("unknown action %q", step.Action)
	}
	attempt := func() error {
		if err := r.stillMissing(ctx, step.Missing); err != nil {
			return err
		}
		return action.do(ctx, &Task{Run: r, Progress: progress, step: step})
	}
	var err error
	if action.once {
		err = attempt()
	} else {
		err = r.PastFailingWebhooks(ctx, attempt, func() error { return nil })
	}
	r.done.set(step.ID, err == nil)
	return err
}

// Done reports whether a step has succeeded.
func (r *Run) Done(step plan.Step) bool { return r.done.get(step.ID) }

// Prove notes that the mesh injects proxies of these versions. From then on, a failure rolls nothing back.
func (r *Run) Prove(proxyVersions []string) {
	r.injected = proxyVersions
	r.proved = true
}

// Proved reports whether Prove has been called.
func (r *Run) Proved() bool { return r.proved }

// Teardown returns the rules for the later looks of a plan that deletes.
func (r *Run) Teardown() verify.Teardown {
	return verify.Teardown{Before: r.Before.Inv, Expected: r.Plan.Expected}
}

// stillMissing rereads the evidence that something is an orphan, just before it is treated as one.
func (r *Run) stillMissing(ctx context.Context, services []model.Key) error {
	for _, key := range services {
		_, err := r.Client.Get(ctx, apiobject.CoreRef("Service", key.Namespace, key.Name))
		if err == nil {
			return fmt.Errorf("%s has come back, so this is no orphan", key)
		} else if cluster.IgnoreGone(err) != nil {
			return err
		}
	}
	return nil
}

// PastFailingWebhooks repeats a write after deleting, ahead of its turn, a failing webhook that the plan deletes
// anyway. A bad certificate or a firewall shows only when the webhook is called. backUp precedes each deletion.
func (r *Run) PastFailingWebhooks(ctx context.Context, write, backUp func() error) error {
	tried := map[string]bool{}
	for {
		err := write()
		name := cluster.FailedWebhook(err)
		if name == "" {
			return err
		}
		i := slices.IndexFunc(r.Plan.Steps, func(s plan.Step) bool {
			o := r.Before.Inv.ByUID(s.UID)
			return s.Action == plan.Delete && o != nil && !tried[s.UID] &&
				slices.ContainsFunc(o.Webhooks, func(w model.Webhook) bool { return w.Name == name })
		})
		if i < 0 {
			return err
		}
		configuration := r.Plan.Steps[i].Target()
		tried[configuration.UID] = true
		if err := backUp(); err != nil {
			return err
		}
		if err := r.delete(ctx, configuration); err != nil {
			return err
		}
	}
}
