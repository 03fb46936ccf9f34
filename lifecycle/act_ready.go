package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/meshctl/meshctl/checks"
	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/cluster"
	"github.com/meshctl/meshctl/internal/prose"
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

// probe ends a run with a fresh look at the whole cluster's health. Only faults in what the run touched fail it.
func (e *execution) probe(ctx context.Context, step plan.Step, progress progress) error {
	if step.Mesh == "" {
		return e.checkRestored(ctx)
	}
	var findings model.Findings
	var notes []string
	err := e.untilAnswering(ctx, progress, func(ctx context.Context) (model.Findings, error) {
		v, m, err := e.findMesh(ctx, cluster.Look{Types: cluster.DetailedTypes}, step.Mesh, noRelease)
		if err != nil {
			return nil, err
		}
		inv := v.inv
		e.gatherEvidence(ctx, inv, m, m.Injectors(inv), "")
		findings, notes = checks.Injection(inv, m)
		faults := slices.Concat(findings, checks.Webhooks(inv, m, m.Injectors(inv)), e.newOrphans(inv))
		if e.proxyVersions = checks.InjectedVersions(inv, m); e.request.Deploy.Upgrade {
			outdated := slices.DeleteFunc(checks.Drifts(inv, m, checks.Upcoming{}), func(d checks.Drift) bool {
				return d.Code != model.ProxyOutdated || d.Object != nil && slices.Contains(e.plan.Ledger.Rolling, d.Object.UID)
			})
			findings = append(findings, checks.DataPlane(m, outdated)...)
			notes = append(notes, e.oldProxies(inv, m, len(outdated)))
		}
		return faults, nil
	})
	if err != nil {
		return err
	}
	e.addFindings(findings...)
	e.report.Notes, e.proved = append(e.report.Notes, notes...), true
	unproved := slices.ContainsFunc(findings, func(f model.Finding) bool { return f.Code == model.Unverified })
	if unproved && len(e.plan.Ledger.Rolling) > 0 && !slices.Contains(e.options.Allow, model.Unverified) {
		return errors.New("the upgrade is done, but injection is unverified, so no workload was restarted; --allow unverified restarts them regardless")
	}
	return nil
}

func (e *execution) oldProxies(inv *cleanup.Inventory, m *cleanup.Mesh, outdated int) string {
	revision := e.request.Deploy.Revision
	advice := "meshctl restart " + m.Profile.Name + " rolls them."
	if revision != "" && len(m.ControlPlanes()) > 1 {
		outdated = len(slices.DeleteFunc(cleanup.MeshedWorkloads(inv, m), func(w *cleanup.Workload) bool { return m.InjectedBy(w.Pods[0]) == revision }))
		advice = fmt.Sprintf("Label their namespaces %s=%s in place of any other opt-in label, then run meshctl restart %s.", m.Profile.Revisions.Label, revision, m.Profile.Name)
	}
	if _, unread := inv.Unread(model.TypePod, ""); unread {
		return "Which workloads are still on the old proxy is unknown, since pods cannot be listed."
	} else if outdated == 0 {
		return "No application needs a restart for its proxy."
	}
	return "Still on the old proxy: " + prose.Count(outdated, "workload") + ". " + advice
}

// newOrphans reports the registrations whose Service this run has taken away, unless that was accepted.
func (e *execution) newOrphans(inv *cleanup.Inventory) model.Findings {
	findings := checks.APIServices(inv)
	for _, hook := range checks.Hooks(inv) {
		if inv.Absent(hook.Webhook.Backend.Key()) {
			findings = append(findings, checks.DeadWebhook(inv, hook, model.Error))
		}
	}
	return slices.DeleteFunc(findings, func(f model.Finding) bool {
		lost := slices.ContainsFunc(inv.Get(f.Object.Key()).Backends(), func(b model.Backend) bool {
			before := e.inv.Get(b.Key())
			return inv.Absent(b.Key()) && before != nil && e.known[before.UID]
		})
		return !lost || slices.Contains(e.options.Allow, f.Code)
	})
}
