package verify

import (
	"fmt"
	"slices"
	"strings"

	"github.com/meshctl/meshctl/checks"
	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/prose"
	"github.com/meshctl/meshctl/model"
)

// HooksOf returns the webhooks that are judged along with meshes[i]: its own injectors and, for the first mesh,
// all that are no mesh's injector.
func HooksOf(inv *cleanup.Inventory, meshes []*cleanup.Mesh, i int) []cleanup.Interceptor {
	return slices.DeleteFunc(checks.Hooks(inv), func(hook cleanup.Interceptor) bool {
		owner := slices.IndexFunc(meshes, func(m *cleanup.Mesh) bool {
			return m.Profile.Injection.Webhooks.Matches(hook.Webhook.Name)
		})
		return max(owner, 0) != i
	})
}

// Webhooks judges some webhooks, their pods and their certificates. The mesh may be nil.
func Webhooks(inv *cleanup.Inventory, m *cleanup.Mesh, hooks []cleanup.Interceptor) model.Findings {
	return slices.Concat(checks.Webhooks(inv, m, hooks), checks.Unstable(inv, hooks), checks.Expiry(inv, m, hooks))
}

// Mesh judges all of a mesh but its injection and its webhooks.
func Mesh(inv *cleanup.Inventory, m *cleanup.Mesh) model.Findings {
	findings := slices.Concat(
		checks.Burst(inv, m), checks.DataPlane(m, checks.Drifts(inv, m, checks.Upcoming{})),
		checks.IgnoredRevisions(inv, m), checks.Integrity(inv, m), checks.Issuers(inv, m),
		checks.RetiredRegistries(inv, m.Profile), checks.Unstartable(inv, m), InForce(inv, m),
	)
	isJob := func(o *model.Object) bool { return o.Type() == model.TypeJob }
	for _, p := range m.Parts {
		for _, f := range checks.UnreadyWorkloads(inv, slices.DeleteFunc(slices.Clone(p.Objects), isJob)) {
			key := f.Object.Key()
			if inv.Serving(key) && !lastGood(inv, inv.Get(key)) || p.Role() != model.RoleControlPlane {
				f.Severity = model.Warning
			}
			findings = append(findings, f)
		}
	}
	return findings
}

// InForce reports where what runs of a mesh is not what its objects say.
func InForce(inv *cleanup.Inventory, m *cleanup.Mesh) model.Findings {
	return slices.Concat(checks.SplitTrust(inv, m), checks.NotInForce(m, checks.Lags(inv, m, nil)),
		checks.HeldRollouts(inv, m), checks.PinnedVersions(inv, m))
}

// Problems counts the findings that fail a check.
func Problems(findings model.Findings, strict bool) (count int) {
	for _, f := range findings {
		if f.Severity != model.Info && (f.Severity != model.Warning || strict) {
			count++
		}
	}
	return count
}

// Ready reports whether each of a part's workloads serves.
// One that proves the component must also exist, and have pods.
func Ready(inv *cleanup.Inventory, p *cleanup.Part) bool {
	for _, o := range p.Objects {
		if t := o.Type(); o.Workload == nil || t == model.TypeJob || t == model.TypeCronJob || inv.Serving(o.Key()) {
			continue
		}
		if o.Workload.Unfinished != "" || o.Type() == model.TypeDeployment && p.Component.Anchors.Any(o) {
			return false
		}
	}
	return p.Release == nil || p.Release.Status != "uninstalled" &&
		!slices.ContainsFunc(p.Release.Objects, func(d model.Declared) bool {
			return p.Component.Anchors.Any(&model.Object{Ref: d.Ref, Labels: d.Labels}) && inv.Get(d.Key()) == nil
		})
}

// BlindSpots reports what could not be read: as an error if a control plane, or its state, could lie unseen there.
func BlindSpots(inv *cleanup.Inventory, found bool) model.Findings {
	vital := []model.Type{model.TypeDeployment, model.TypePod}
	if found {
		vital = append(vital, model.TypeMutatingWebhooks)
	}
	findings := checks.Gaps(inv, model.Error, vital...)
	for i, f := range checks.Gaps(inv, model.Warning, model.TypeAPIService, model.TypeMutatingWebhooks,
		model.TypeValidatingWebhooks, model.TypeSecret) {
		if findings[i].Severity == model.Info {
			findings[i] = f
		}
	}
	return findings
}

// Coverage says what a check has looked at, so that silence about a thing can be told from not having seen it.
func Coverage(inv *cleanup.Inventory, meshes []*cleanup.Mesh) string {
	aggregated := slices.DeleteFunc(inv.OfType(model.TypeAPIService), func(o *model.Object) bool {
		return o.APIService.Backend == nil
	})
	certificates := 0
	for _, held := range inv.Certificates {
		certificates += len(held)
	}
	seen := []string{
		prose.Count(len(checks.Hooks(inv)), "webhook"), prose.Count(len(aggregated), "aggregated API"),
		prose.Count(certificates, "certificate"),
	}
	parts, workloads := 0, 0
	for _, m := range meshes {
		parts += len(m.Parts)
		workloads += len(cleanup.MeshedWorkloads(inv, m))
	}
	if len(meshes) > 0 {
		seen = append(seen, prose.Count(parts, "mesh component"), prose.Count(workloads, "meshed workload"))
	}
	return "Looked at " + prose.Some(seen, len(seen)) + "."
}

// Suspects blocks a plan whose writes a webhook would refuse, as its probes show, although its pods look healthy.
func Suspects(inv *cleanup.Inventory, suspects []cleanup.Interceptor) model.Findings {
	var findings model.Findings
	for _, hook := range suspects {
		for _, f := range checks.Webhooks(inv, nil, []cleanup.Interceptor{hook}) {
			if f.Severity != model.Error {
				continue
			}
			f.Severity = model.Blocker
			if hook.Webhook.Conditional {
				f.Severity = model.Warning
			}
			verb := strings.ToLower(string(hook.Call.Operation))
			f.Message += fmt.Sprintf(" It would refuse to %s %s.", verb, hook.Call.Object.Ref)
			findings = append(findings, f.Offering(model.Allow(f.Code, "try anyway")))
		}
	}
	return findings
}
