package steps

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/meshctl/meshctl/internal/cluster"
	"github.com/meshctl/meshctl/internal/observe"
	"github.com/meshctl/meshctl/internal/prose"
	"github.com/meshctl/meshctl/internal/rules/verify"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

// shortPause spaces the looks at what cannot be watched, and is about to change.
const shortPause = 50 * time.Millisecond

var _ = declare(action[[]model.Target]{
	traits: traits{
		name: plan.WaitReady,
		wording: Wording{Clause: says("wait until usable"), Line: func(s plan.Step) string {
			if len(s.Targets) == 0 {
				return "wait until usable"
			}
			return "wait until usable: " + prose.Some(s.Targets, 1)
		}},
	},
	args: targets,
	do:   awaitUsable,
})

func awaitUsable(ctx context.Context, t *Task, objects []model.Target) error {
	var types table[model.Type, bool]
	var groupVersions table[string, bool]
	// A Service is listed only to say which webhooks' backends are there by now.
	isService := func(target model.Target) bool { return target.Type() == model.TypeService }
	awaited := slices.DeleteFunc(slices.Clone(objects), isService)
	conditions := cluster.Each(awaited, func(o *model.Object) ([]string, error) {
		if o.CRD != nil && len(o.CRD.Served) > 0 {
			types.set(o.CRD.Type, true)
		} else if o.APIService != nil {
			groupVersions.set(o.APIService.GroupVersion, true)
		}
		return verify.UsablePending(o)
	})
	own := func() (refs []model.Ref) {
		for _, target := range awaited {
			// A restore waits for applications too, each by itself.
			if t.Restoring == nil {
				refs = append(refs, target.Ref)
			}
		}
		return refs
	}
	if err := t.awaitUnlessCrashing(ctx, conditions, own); err != nil {
		return err
	}
	err := awaitServed(ctx, t, slices.Collect(maps.Keys(types.clone())),
		slices.Collect(maps.Keys(groupVersions.clone())))
	hasWebhooks := slices.ContainsFunc(objects, func(target model.Target) bool {
		return target.Type() == model.TypeMutatingWebhooks || target.Type() == model.TypeValidatingWebhooks
	})
	if err != nil || !hasWebhooks {
		return err
	}
	return t.UntilAnswering(ctx, func() (model.Findings, error) { return webhookFaults(ctx, t, objects) })
}

// awaitServed waits until discovery lists new APIs. It cannot be watched.
func awaitServed(ctx context.Context, t *Task, types []model.Type, groupVersions []string) error {
	var err error
	served := len(types)+len(groupVersions) == 0 || cluster.Poll(ctx, shortPause, shortPause, func() (served bool) {
		served, err = t.Client.Serves(ctx, types, groupVersions)
		return served
	})
	if !served {
		return errors.Join(err, &cluster.TimeoutError{Pending: []string{"discovery to list the new APIs"}})
	}
	return nil
}

// denialTime is how long an injector may deny pods while it loads its settings. No meshed pod starts meanwhile.
const denialTime = 10 * time.Second

// UntilAnswering repeats a look until it shows no error. Whether a webhook answers cannot be watched.
func (t *Task) UntilAnswering(ctx context.Context, look func() (model.Findings, error)) error {
	var faults model.Findings
	var failure error
	var deniedSince time.Time
	pending := []string{"the webhooks to answer"}
	ended := cluster.Poll(ctx, shortPause, 2*time.Second, func() bool {
		found, err := look()
		if ctx.Err() != nil {
			// Probes that were cut short show nothing.
			return false
		}
		faults = slices.DeleteFunc(found, func(f model.Finding) bool { return f.Severity != model.Error })
		if err != nil || len(faults) == 0 {
			failure = err
			return true
		}
		at := slices.IndexFunc(faults, func(f model.Finding) bool { return f.Code == model.AdmissionRefused })
		if at < 0 {
			deniedSince = time.Time{}
		} else if deniedSince = cmp.Or(deniedSince, time.Now()); time.Since(deniedSince) > denialTime {
			t.Report.AddFindings(faults...)
			failure = fmt.Errorf("%w: %s", verify.ErrGaveUp, faults[at].Message)
			return true
		}
		pending = []string{faults[0].Message}
		t.Progress(pending)
		return false
	})
	if !ended {
		t.Report.AddFindings(faults...)
		return &cluster.TimeoutError{Pending: pending}
	}
	return failure
}

// webhookFaults probes the webhooks among some objects, but for those whose backend a later step brings.
func webhookFaults(ctx context.Context, t *Task, objects []model.Target) (faults model.Findings, err error) {
	own := map[model.Key]bool{}
	look := observe.Look{NoReleases: true, Types: func(r model.Resource) bool {
		return cluster.DetailedTypes(r) && r.Type != model.TypeCRD
	}}
	for _, target := range objects {
		own[target.Key()] = true
		if target.Namespace != "" && !slices.Contains(look.Namespaces, target.Namespace) {
			look.Namespaces = append(look.Namespaces, target.Namespace)
		}
	}
	if len(look.Namespaces) == 0 {
		return nil, nil
	}
	err = t.Inspect(ctx, look, func(now observe.View) error {
		m, hooks := verify.WebhooksAmong(now.Inv, t.Profiles, own)
		t.GatherEvidence(ctx, now.Inv, m, hooks, "")
		faults = verify.WebhookFaults(now.Inv, m, hooks, own)
		return nil
	})
	return faults, err
}
