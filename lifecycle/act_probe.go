package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/meshctl/meshctl/checks"
	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/cluster"
	"github.com/meshctl/meshctl/internal/helm"
	"github.com/meshctl/meshctl/internal/prose"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

// probe ends a run with a fresh look at the whole cluster's health. Only faults in what the run touched fail it.
func (e *execution) probe(ctx context.Context, step plan.Step, progress progress) error {
	if step.Mesh == "" {
		return e.checkRestored(ctx, step)
	}
	var findings model.Findings
	var notes []string
	var last view
	err := e.untilAnswering(ctx, progress, func(ctx context.Context) (model.Findings, error) {
		v, m, err := e.findMesh(ctx, cluster.Look{Types: cluster.DetailedTypes}, step.Mesh, func(r *model.Release) bool { return e.releases[r.Path()] != nil })
		if err != nil {
			return nil, err
		}
		inv := v.inv
		last = v
		e.gatherEvidence(ctx, inv, m, m.Injectors(inv), "")
		findings, notes = checks.Injection(inv, m)
		faults := slices.Concat(findings, checks.Webhooks(inv, m, m.Injectors(inv)), e.newOrphans(inv))
		if e.proxyVersions = checks.InjectedVersions(inv, m); e.request.Deploy.Upgrade || len(e.plan.Ledger.ProxySettings) > 0 {
			outdated := slices.DeleteFunc(checks.Drifts(inv, m, e.newSettings(m)), func(d checks.Drift) bool {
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
	if err := e.confirmSettings(ctx, last); err != nil {
		return err
	}
	unproved := slices.ContainsFunc(findings, func(f model.Finding) bool { return f.Code == model.Unverified })
	if unproved && len(e.plan.Ledger.Rolling) > 0 && !slices.Contains(e.options.Allow, model.Unverified) {
		return errors.New("the upgrade is done, but injection is unverified, so no workload was restarted; --allow unverified restarts them regardless")
	}
	return nil
}

func (e *execution) oldProxies(inv *cleanup.Inventory, m *cleanup.Mesh, outdated int) string {
	sameVersion := !slices.ContainsFunc(slices.Collect(maps.Values(e.releases)), func(r *helm.Deployment) bool {
		return r.Component.Role == model.RoleControlPlane && r.ChangesVersion()
	})
	revision := e.request.Deploy.Revision
	advice := "To roll them: meshctl restart " + m.Profile.Name
	if changed := e.plan.Ledger.ProxySettings; len(changed) > 0 && sameVersion {
		advice = "They need a restart for the new proxy settings (" + prose.Some(changed, 3) + "), which --restart would have included."
	}
	if revision != "" && len(m.ControlPlanes()) > 1 {
		outdated = len(slices.DeleteFunc(cleanup.MeshedWorkloads(inv, m), func(w *cleanup.Workload) bool { return m.InjectedBy(w.Pods[0]) == revision }))
		advice = fmt.Sprintf("Label their namespaces %s=%s in place of any other opt-in label, then run: meshctl restart %s", m.Profile.Revisions.Label, revision, m.Profile.Name)
	}
	if _, unread := inv.Unread(model.TypePod, ""); unread {
		return "Which workloads are still on the old proxy is unknown, since pods cannot be listed."
	} else if outdated == 0 && len(e.plan.Ledger.Rolling) > 0 {
		return "No application but those that this run rolls needs a restart for its proxy."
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

// confirmSettings is the second witness of an install or upgrade: Helm's records and the live objects, read afresh, must say what was meant.
func (e *execution) confirmSettings(ctx context.Context, v view) error {
	var faults model.Findings
	for _, path := range slices.Sorted(maps.Keys(e.begun())) {
		if e.releases[path] == nil {
			continue
		}
		unmet, err := e.releases[path].Unmet(ctx, v.inv.Snapshot, v.records)
		if err != nil {
			return fmt.Errorf("read the settings in force: %w", err)
		}
		for _, loss := range unmet {
			f := model.Finding{
				Code: model.SettingLost, Severity: model.Error, Object: loss.Object, Message: fmt.Sprintf("%s is not as it was written: %s.", loss.Object, loss.Change),
				Remedy: "Find what changes it, such as a GitOps tool or a mutating webhook, and stop that. Then run the command again.",
			}
			if loss.Editor != "" {
				f.Message += " It was changed by " + loss.Editor + "."
			}
			faults = append(faults, f)
		}
	}
	if e.addFindings(faults...); len(faults) > 0 {
		return fmt.Errorf("the releases are written, but the cluster differs from them in %s", prose.Count(len(faults), "place"))
	}
	return nil
}

// newSettings says since when the control plane hands out the proxy settings that this job gave it.
func (e *execution) newSettings(m *cleanup.Mesh) checks.Upcoming {
	for _, plane := range m.ControlPlanes() {
		if len(e.plan.Ledger.ProxySettings) > 0 && plane.Release != nil && e.releases[plane.Release.Path()] != nil {
			return checks.Upcoming{Plane: plane, NewSettings: plane.Release.Updated}
		}
	}
	return checks.Upcoming{}
}
