package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/meshctl/meshctl/internal/identity"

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

// readCertificates keeps the public certificates of Secrets and ConfigMaps, and nothing else of them.
func (r *Runner) readCertificates(ctx context.Context, s *model.Snapshot, keys []model.Key) {
	found, faults := make([][]model.Certificate, len(keys)), make([][]model.CertificateFault, len(keys))
	var group errgroup.Group
	group.SetLimit(cluster.Parallel)
	for i, key := range keys {
		group.Go(func() error {
			if data, err := r.client.Data(ctx, key); cluster.IgnoreGone(err) != nil {
				faults[i] = []model.CertificateFault{{Cause: err.Error()}}
			} else {
				found[i], faults[i] = certificatesIn(data, key.Type == model.TypeConfigMap)
			}
			return nil
		})
	}
	_ = group.Wait()
	if s.Certificates == nil {
		s.Certificates, s.CertificateFaults = map[model.Key][]model.Certificate{}, map[model.Key][]model.CertificateFault{}
	}
	for i, key := range keys {
		s.Certificates[key], s.CertificateFaults[key] = found[i], faults[i]
	}
}

// certificateKeys are the data keys that say that they hold certificates.
const certificateKeys model.Pattern = "*.crt|*crt.pem|*cert.pem|cert-chain.pem"

func certificatesIn(data map[string][]byte, public bool) (found []model.Certificate, faults []model.CertificateFault) {
	for _, dataKey := range slices.Sorted(maps.Keys(data)) {
		text := string(data[dataKey])
		certificates, err := cert.ParseCertsPEM(data[dataKey])
		// The parser passes over a block that is cut short or garbled.
		if err == nil && len(certificates) < strings.Count(text, "-----BEGIN CERTIFICATE-----") {
			err = errors.New("one of its blocks is damaged")
		}
		if err != nil && strings.TrimSpace(text) != "" && certificateKeys.Matches(dataKey) {
			faults = append(faults, model.CertificateFault{DataKey: dataKey, Cause: err.Error()})
		}
		for i, c := range certificates {
			entry := model.Certificate{DataKey: dataKey, Certificate: c}
			if public && !strings.Contains(text, "PRIVATE KEY") {
				entry.Bundle = text
			}
			for _, other := range data {
				entry.HasKey = entry.HasKey || i == 0 && c.IsCA && identity.Matches(text, string(other))
			}
			found = append(found, entry)
		}
	}
	return found, faults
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
