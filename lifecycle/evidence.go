package lifecycle

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/util/cert"

	"github.com/meshctl/meshctl/checks"
	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/cluster"
	"github.com/meshctl/meshctl/model"
)

// gatherEvidence adds to a snapshot what judging the webhooks takes: probes, certificates and events. The mesh may be nil.
func (r *Runner) gatherEvidence(ctx context.Context, inv *cleanup.Inventory, m *cleanup.Mesh, hooks []cleanup.Interceptor, probeNamespace string) {
	inv.Probes = checks.WebhookProbes(inv, hooks)
	if m != nil {
		inv.Probes = append(inv.Probes, checks.InjectionProbes(inv, m, probeNamespace)...)
	}
	var running sync.WaitGroup
	running.Go(func() { r.client.Probe(ctx, inv.Probes) })
	running.Go(func() { r.addEvents(ctx, inv.Snapshot) })
	r.readCertificates(ctx, inv.Snapshot, checks.CertificateSources(inv, m, hooks))
	running.Wait()
}

// addEvents adds the warning events. They only explain what other evidence shows, so a snapshot can do without.
func (r *Runner) addEvents(ctx context.Context, s *model.Snapshot) {
	s.Events, _ = r.client.Warnings(ctx)
}

// readCertificates keeps the public certificates of Secrets and ConfigMaps, and nothing else of them. What cannot be read gives no evidence.
func (r *Runner) readCertificates(ctx context.Context, s *model.Snapshot, keys []model.Key) {
	found := make([][]model.Certificate, len(keys))
	var group errgroup.Group
	group.SetLimit(cluster.Parallel)
	for i, key := range keys {
		group.Go(func() error {
			data, _ := r.client.Data(ctx, key)
			for _, dataKey := range slices.Sorted(maps.Keys(data)) {
				certificates, _ := cert.ParseCertsPEM(data[dataKey])
				for _, c := range certificates {
					entry := model.Certificate{DataKey: dataKey, Certificate: c}
					if key.Type == model.TypeConfigMap && !strings.Contains(string(data[dataKey]), "PRIVATE KEY") {
						entry.Bundle = string(data[dataKey])
					}
					found[i] = append(found[i], entry)
				}
			}
			return nil
		})
	}
	_ = group.Wait()
	if s.Certificates == nil {
		s.Certificates = map[model.Key][]model.Certificate{}
	}
	for i, key := range keys {
		s.Certificates[key] = found[i]
	}
}

// probeSuspects blocks a plan whose writes a webhook would refuse although its pods look healthy.
func (r *Runner) probeSuspects(ctx context.Context, d *decision) {
	if len(d.plan.Suspects) == 0 || len(d.plan.Steps) == 0 {
		return
	}
	r.gatherEvidence(ctx, d.inv, nil, d.plan.Suspects, "")
	for _, hook := range d.plan.Suspects {
		for _, f := range checks.Webhooks(d.inv, nil, []cleanup.Interceptor{hook}) {
			if f.Severity != model.Error {
				continue
			}
			if f.Severity = model.Blocker; hook.Webhook.Conditional {
				f.Severity = model.Warning
			}
			f.Message += fmt.Sprintf(" It would refuse to %s %s.", strings.ToLower(string(hook.Call.Operation)), hook.Call.Object.Ref)
			f.Choices = []model.Choice{model.Allow(f.Code, "try anyway")}
			d.plan.Findings = append(d.plan.Findings, f)
		}
	}
	d.plan.Findings.Accept(r.options.Allow)
}
