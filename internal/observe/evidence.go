package observe

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/meshctl/meshctl/checks"
	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/cluster"
	"github.com/meshctl/meshctl/internal/helm"
	"github.com/meshctl/meshctl/internal/rules/verify"
	"github.com/meshctl/meshctl/model"
)

// GatherEvidence adds to a snapshot what judging the webhooks takes: probes, certificates and events.
// The mesh may be nil.
func (o *Observer) GatherEvidence(
	ctx context.Context, inv *cleanup.Inventory, m *cleanup.Mesh, hooks []cleanup.Interceptor, probeNamespace string,
) {
	inv.Probes = checks.WebhookProbes(inv, hooks)
	if m != nil {
		inv.Probes = append(inv.Probes, checks.InjectionProbes(inv, m, probeNamespace)...)
	}
	var running sync.WaitGroup
	running.Go(func() { o.Client.Probe(ctx, inv.Probes) })
	running.Go(func() { o.AddEvents(ctx, inv.Snapshot) })
	o.ReadCertificates(ctx, inv.Snapshot, checks.CertificateSources(inv, m, hooks))
	running.Wait()
}

// AddProxySettings adds since when each control plane gives proxies the settings that it does.
// It reads a release's history only if a proxy is older than its last change.
func (o *Observer) AddProxySettings(
	ctx context.Context, inv *cleanup.Inventory, m *cleanup.Mesh,
) (unread model.Findings) {
	for _, plane := range m.ControlPlanes() {
		r := plane.Release
		if r == nil || len(r.Records) < 2 || r.Status != "deployed" || len(m.Profile.Settings.Proxy) == 0 ||
			!slices.ContainsFunc(inv.OfType(model.TypePod), func(pod *model.Object) bool {
				return m.Meshed(pod) && pod.Created.Before(r.Records[len(r.Records)-1].Created)
			}) {
			continue
		}
		if err := helm.ReadProxySettings(ctx, o.Client, inv.Snapshot, m.Profile, r); err != nil {
			unread = append(unread, model.Finding{
				Code: model.Unverified, Severity: model.Warning, Object: model.NamespaceRef(plane.Namespace),
				Message: "Whether running proxies have the present settings is unverified: " + err.Error() + ".",
			})
		}
	}
	return unread
}

// AddEvents adds the warning events. They only explain what other evidence shows, so a snapshot can do without.
func (o *Observer) AddEvents(ctx context.Context, s *model.Snapshot) {
	s.Events, _ = o.Client.Warnings(ctx)
}

// ReadHeldCertificates adds those that a mesh's releases hold, and that have not been read yet.
func (o *Observer) ReadHeldCertificates(ctx context.Context, inv *cleanup.Inventory, m *cleanup.Mesh) {
	holders := checks.CertificateHolders(inv, m)
	o.ReadCertificates(ctx, inv.Snapshot, slices.DeleteFunc(holders, func(key model.Key) bool {
		_, read := inv.Certificates[key]
		return read
	}))
}

// ReadCertificates keeps the public certificates of Secrets and ConfigMaps, and nothing else of them.
func (o *Observer) ReadCertificates(ctx context.Context, s *model.Snapshot, keys []model.Key) {
	found, faults := make([][]model.Certificate, len(keys)), make([][]model.CertificateFault, len(keys))
	var group errgroup.Group
	group.SetLimit(cluster.Parallel)
	for i, key := range keys {
		group.Go(func() error {
			if data, err := o.Client.Data(ctx, key); cluster.IgnoreGone(err) != nil {
				faults[i] = []model.CertificateFault{{Cause: err.Error()}}
			} else {
				found[i], faults[i] = verify.CertificatesIn(data, key.Type == model.TypeConfigMap)
			}
			return nil
		})
	}
	_ = group.Wait()
	if s.Certificates == nil {
		s.Certificates = map[model.Key][]model.Certificate{}
		s.CertificateFaults = map[model.Key][]model.CertificateFault{}
	}
	for i, key := range keys {
		s.Certificates[key], s.CertificateFaults[key] = found[i], faults[i]
	}
}

// Data returns the content of a Secret or a ConfigMap. One that has no name, or does not exist, has none.
func (o *Observer) Data(ctx context.Context, ref model.Ref) (map[string][]byte, error) {
	if ref.Name == "" {
		return nil, nil
	}
	data, err := o.Client.Data(ctx, ref.Key())
	if cluster.IgnoreGone(err) != nil {
		return nil, fmt.Errorf("read %s: %w", ref, err)
	}
	return data, nil
}
