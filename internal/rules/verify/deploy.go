package verify

import (
	"fmt"
	"slices"

	"github.com/meshctl/meshctl/checks"
	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/prose"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

// NewOrphans reports the registrations whose Service a run has taken away, unless that was accepted.
// saved holds the UIDs that the backup has.
func NewOrphans(before, now *cleanup.Inventory, saved map[string]bool, allowed []model.Code) model.Findings {
	findings := checks.APIServices(now)
	for _, hook := range checks.Hooks(now) {
		if now.Absent(hook.Webhook.Backend.Key()) {
			findings = append(findings, checks.DeadWebhook(now, hook, model.Error))
		}
	}
	taken := func(b model.Backend) bool {
		service := before.Get(b.Key())
		return now.Absent(b.Key()) && service != nil && saved[service.UID]
	}
	return slices.DeleteFunc(findings, func(f model.Finding) bool {
		return !slices.ContainsFunc(now.Get(f.Object.Key()).Backends(), taken) || slices.Contains(allowed, f.Code)
	})
}

// Upgrade is what an upgrade has done that bears on the proxies.
type Upgrade struct {
	Ledger plan.Ledger
	// Releases are those that it deployed, as "namespace/name".
	Releases []string
	// Revision is the one that was asked for, if any.
	Revision string
	// NewVersion is set if the control plane got another version.
	NewVersion bool
}

// OldProxies reports the workloads that the upgrade leaves on an old proxy, and sums that up in a note.
func (u Upgrade) OldProxies(inv *cleanup.Inventory, m *cleanup.Mesh) (findings model.Findings, note string) {
	outdated := slices.DeleteFunc(checks.Drifts(inv, m, u.newSettings(m)), func(d checks.Drift) bool {
		return d.Code != model.ProxyOutdated || d.Object != nil && slices.Contains(u.Ledger.Rolling, d.Object.UID)
	})
	return checks.DataPlane(m, outdated), u.note(inv, m, len(outdated))
}

// newSettings says since when the control plane hands out the proxy settings that the upgrade gave it.
func (u Upgrade) newSettings(m *cleanup.Mesh) checks.Upcoming {
	for _, plane := range m.ControlPlanes() {
		deployed := plane.Release != nil && slices.Contains(u.Releases, plane.Release.Path())
		if deployed && len(u.Ledger.ProxySettings) > 0 {
			return checks.Upcoming{Plane: plane, NewSettings: plane.Release.Updated}
		}
	}
	return checks.Upcoming{}
}

func (u Upgrade) note(inv *cleanup.Inventory, m *cleanup.Mesh, outdated int) string {
	advice := "To roll them: meshctl restart " + m.Profile.Name
	if changed := u.Ledger.ProxySettings; len(changed) > 0 && !u.NewVersion {
		advice = "They need a restart for the new proxy settings (" + prose.Some(changed, 3) +
			"). To roll them: meshctl restart " + m.Profile.Name + " --settings"
	}
	if u.Revision != "" && len(m.ControlPlanes()) > 1 {
		moved := func(w *cleanup.Workload) bool { return m.InjectedBy(w.Pods[0]) == u.Revision }
		outdated = len(slices.DeleteFunc(cleanup.MeshedWorkloads(inv, m), moved))
		advice = fmt.Sprintf("Label their namespaces %s=%s in place of any other opt-in label, then run: "+
			"meshctl restart %s", m.Profile.Revisions.Label, u.Revision, m.Profile.Name)
	}
	switch _, unread := inv.Unread(model.TypePod, ""); {
	case unread:
		return "Which workloads are still on the old proxy is unknown, since pods cannot be listed."
	case outdated > 0:
		return "Still on the old proxy: " + prose.Count(outdated, "workload") + ". " + advice
	case len(u.Ledger.Rolling) > 0:
		return "No other workload needs a restart for its proxy."
	}
	return "No application needs a restart for its proxy."
}

// Remaining turns what a check would say after a deployment into warnings, since a rollback would mend none of it.
// It leaves out what the run is about to mend by rolling the workloads with some UIDs.
func Remaining(inv *cleanup.Inventory, rolling []string, findings model.Findings) (remaining model.Findings) {
	stays := func(ref model.Ref) bool {
		o := inv.Get(ref.Key())
		return o == nil || !slices.Contains(rolling, o.UID)
	}
	for _, f := range findings {
		if !stays(f.Object) || len(f.Related) > 0 && !slices.ContainsFunc(f.Related, stays) {
			continue
		}
		if f.Severity == model.Error {
			f.Severity = model.Warning
		}
		remaining = append(remaining, f)
	}
	return remaining
}

// Unmet reports a setting that is not in force although it was written.
func Unmet(loss model.Loss) model.Finding {
	f := model.Finding{
		Code: model.SettingLost, Severity: model.Error, Object: loss.Object,
		Message: fmt.Sprintf("%s is not as it was written: %s.", loss.Object, loss.Change),
	}
	if loss.Editor != "" {
		f.Message += " It was changed by " + loss.Editor + "."
	}
	return f.Advised("Find what changes it, such as a GitOps tool or a mutating webhook, and stop that. " +
		"Then run the command again.")
}

// LateEdit reports a hand edit that the plan could not show.
func LateEdit(edit model.Loss) model.Finding {
	return model.Finding{
		Code: model.HandEdit, Severity: model.Error, Object: edit.Object,
		Message: fmt.Sprintf("%s was edited by %s after the plan was made, and deploying would erase that: %s.",
			edit.Object, edit.Editor, edit.Change),
	}.Advised("Run the command again, to plan with it.")
}

// WebhooksAmong returns the webhooks whose configuration and backend are both among some objects, and the mesh whose
// injector is among them, or nil.
func WebhooksAmong(
	inv *cleanup.Inventory, profiles []*model.Profile, own map[model.Key]bool,
) (*cleanup.Mesh, []cleanup.Interceptor) {
	configured := func(hook cleanup.Interceptor) bool { return own[hook.Configuration.Key()] }
	hooks := slices.DeleteFunc(checks.Hooks(inv), func(hook cleanup.Interceptor) bool {
		return !configured(hook) || !own[hook.Webhook.Backend.Key()]
	})
	for _, profile := range profiles {
		if m := cleanup.FindMesh(inv, profile); slices.ContainsFunc(m.Injectors(inv), configured) {
			return m, hooks
		}
	}
	return nil, hooks
}

// WebhookFaults judges the probes of what WebhooksAmong returned.
func WebhookFaults(
	inv *cleanup.Inventory, m *cleanup.Mesh, hooks []cleanup.Interceptor, own map[model.Key]bool,
) model.Findings {
	faults := checks.Webhooks(inv, m, hooks)
	if m == nil {
		return faults
	}
	injection, _ := checks.Injection(inv, m)
	return append(faults, slices.DeleteFunc(injection, func(f model.Finding) bool { return !own[f.Object.Key()] })...)
}
