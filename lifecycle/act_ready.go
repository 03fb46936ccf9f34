package lifecycle

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/meshctl/meshctl/checks"
	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/cluster"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

// waitReady waits until the targets are usable, which is more than Helm's "ready".
func (e *execution) waitReady(ctx context.Context, step plan.Step, progress progress) error {
	var types []model.Type
	var groupVersions []string
	awaited := slices.DeleteFunc(slices.Clone(step.Targets), func(t model.Target) bool { return t.Type() == model.TypeService })
	conditions := cluster.Each(awaited, func(o *model.Object) ([]string, error) {
		switch {
		case o.Workload != nil:
			return rolloutPending(o)
		case o.Claim != nil && !o.Claim.Bound:
			return []string{o.String() + " to be bound"}, nil
		case o.CRD != nil && !o.CRD.Established:
			return []string{o.String() + " to be established"}, nil
		case o.APIService != nil && !o.APIService.Available:
			return []string{o.String() + " to be available: " + o.APIService.Reason}, nil
		}
		e.mu.Lock()
		defer e.mu.Unlock()
		if o.CRD != nil && len(o.CRD.Served) > 0 {
			types = append(types, o.CRD.Type)
		} else if o.APIService != nil {
			groupVersions = append(groupVersions, o.APIService.GroupVersion)
		}
		return nil, nil
	})
	if err := e.client.Await(ctx, conditions, progress); err != nil {
		return err
	}
	if err := e.awaitServed(ctx, types, groupVersions); err != nil {
		return err
	}
	if !slices.ContainsFunc(step.Targets, func(t model.Target) bool {
		return t.Type() == model.TypeMutatingWebhooks || t.Type() == model.TypeValidatingWebhooks
	}) {
		return nil
	}
	return e.untilAnswering(ctx, progress, func(ctx context.Context) (model.Findings, error) { return e.webhookFaults(ctx, step) })
}

// awaitServed waits until discovery lists new APIs. It cannot be watched.
func (e *execution) awaitServed(ctx context.Context, types []model.Type, groupVersions []string) error {
	for len(types)+len(groupVersions) > 0 {
		served, err := e.client.Serves(ctx, types, groupVersions)
		if served {
			break
		}
		if !pause(ctx, 50*time.Millisecond) {
			return errors.Join(err, &cluster.TimeoutError{Pending: []string{"discovery to list the new APIs"}})
		}
	}
	return nil
}

// untilAnswering repeats a look until it shows no error. Whether a webhook answers cannot be watched.
func (e *execution) untilAnswering(ctx context.Context, progress progress, look func(context.Context) (model.Findings, error)) error {
	var faults model.Findings
	pending := []string{"the webhooks to answer"}
	for wait := 50 * time.Millisecond; ; wait = min(2*wait, 2*time.Second) {
		found, err := look(ctx)
		if ctx.Err() == nil {
			if faults = slices.DeleteFunc(found, func(f model.Finding) bool { return f.Severity != model.Error }); err != nil || len(faults) == 0 {
				return err
			}
			pending = []string{faults[0].Message}
			progress(pending)
		}
		if !pause(ctx, wait) {
			e.addFindings(faults...)
			return &cluster.TimeoutError{Pending: pending}
		}
	}
}

// webhookFaults probes the step's webhooks, but for those whose backend a later step brings.
func (e *execution) webhookFaults(ctx context.Context, step plan.Step) (model.Findings, error) {
	own := map[model.Key]bool{}
	var namespaces []string
	for _, target := range step.Targets {
		if own[target.Key()] = true; target.Namespace != "" && !slices.Contains(namespaces, target.Namespace) {
			namespaces = append(namespaces, target.Namespace)
		}
	}
	if len(namespaces) == 0 {
		return nil, nil
	}
	s, err := e.client.Observe(ctx, cluster.Look{Namespaces: namespaces, Types: func(r model.Resource) bool {
		return cluster.DetailedTypes(r) && r.Type != model.TypeCRD
	}})
	if err != nil {
		return nil, err
	}
	inv := cleanup.NewInventory(s)
	hooks := slices.DeleteFunc(checks.Hooks(inv), func(hook cleanup.Interceptor) bool {
		return !own[hook.Configuration.Key()] || !own[hook.Webhook.Backend.Key()]
	})
	for _, profile := range e.profiles {
		m := cleanup.FindMesh(inv, profile)
		injects := slices.ContainsFunc(m.Injectors(inv), func(hook cleanup.Interceptor) bool { return own[hook.Configuration.Key()] })
		if injects {
			e.gatherEvidence(ctx, inv, m, hooks, "")
			injection, _ := checks.Injection(inv, m)
			return slices.Concat(checks.Webhooks(inv, m, hooks), ownFindings(injection, own)), nil
		}
	}
	e.gatherEvidence(ctx, inv, nil, hooks, "")
	return checks.Webhooks(inv, nil, hooks), nil
}

func ownFindings(findings model.Findings, own map[model.Key]bool) model.Findings {
	return slices.DeleteFunc(findings, func(f model.Finding) bool { return !own[f.Object.Key()] })
}
