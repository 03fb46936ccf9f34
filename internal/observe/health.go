package observe

import (
	"context"
	"slices"

	"github.com/meshctl/meshctl/checks"
	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/rules/verify"
	"github.com/meshctl/meshctl/model"
)

// Probing says where dry-run pods go first, and how many a burst has. The zero value sends no burst.
type Probing struct {
	Namespace string
	Burst     int
}

// Health is how the cluster's webhooks, APIServices and meshes answered.
type Health struct {
	// Injection says whether each control plane was proved to inject, and Notes word the proofs.
	Injection model.Findings
	Notes     []string
	// Findings are all that were made, those on injection included.
	Findings model.Findings
}

// Health probes every webhook and the given meshes, and applies every health rule.
func (o *Observer) Health(ctx context.Context, inv *cleanup.Inventory, meshes []*cleanup.Mesh, how Probing) Health {
	h := Health{Findings: checks.APIServices(inv)}
	if len(meshes) == 0 {
		hooks := checks.Hooks(inv)
		o.GatherEvidence(ctx, inv, nil, hooks, how.Namespace)
		h.Findings = append(h.Findings, verify.Webhooks(inv, nil, hooks)...)
	}
	for i, m := range meshes {
		hooks := verify.HooksOf(inv, meshes, i)
		o.GatherEvidence(ctx, inv, m, hooks, how.Namespace)
		o.ReadHeldCertificates(ctx, inv, m)
		o.AddLastWords(ctx, inv, m)
		h.Findings = append(h.Findings, o.AddProxySettings(ctx, inv, m)...)
		o.ProbeStarts(ctx, inv, m, how.Namespace)
		webhooks := verify.Webhooks(inv, m, hooks)
		// The burst comes after the other probes, so as not to colour their results.
		if how.Burst > 0 {
			o.burst(ctx, inv, m, how)
		}
		injection, notes := checks.Injection(inv, m)
		h.Injection = append(h.Injection, injection...)
		h.Notes = append(h.Notes, notes...)
		h.Findings = slices.Concat(h.Findings, injection, webhooks, verify.Mesh(inv, m))
	}
	return h
}

func (o *Observer) burst(ctx context.Context, inv *cleanup.Inventory, m *cleanup.Mesh, how Probing) {
	for _, probe := range checks.InjectionProbes(inv, m, how.Namespace) {
		probe.Kind, probe.Count = model.ProbeBurst, how.Burst
		o.probe(ctx, inv, probe)
	}
}

// ProbeStarts adds whether meshed pods can start in the namespaces that have rules on pods, and in a chosen one.
func (o *Observer) ProbeStarts(ctx context.Context, inv *cleanup.Inventory, m *cleanup.Mesh, chosen string) {
	o.probe(ctx, inv, checks.StartProbes(inv, m, chosen)...)
}

func (o *Observer) probe(ctx context.Context, inv *cleanup.Inventory, probes ...model.Probe) {
	o.Client.Probe(ctx, probes)
	inv.Probes = append(inv.Probes, probes...)
}
