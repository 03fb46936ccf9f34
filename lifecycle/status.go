package lifecycle

import (
	"context"
	"slices"

	"github.com/meshctl/meshctl/checks"
	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/ops"
	"github.com/meshctl/meshctl/internal/rules/verify"
	"github.com/meshctl/meshctl/model"
)

// MeshStatus describes what a cluster holds of one mesh.
type MeshStatus struct {
	Name    string `json:"name"`
	Version string `json:"version,omitempty"`
	// Installed is false if only remnants are left.
	Installed bool `json:"installed"`
	// Ready is set if there is a control plane, and every installed component is ready.
	Ready      bool              `json:"ready"`
	MeshedPods int               `json:"meshedPods"`
	Components []ComponentStatus `json:"components"`
	// Identity holds the trust anchors and the issuer, as far as they can be read.
	Identity []model.HeldCertificate `json:"identity,omitempty"`
	// Revisions lists, for a mesh that has them, the namespaces with pods that each has injected.
	Revisions map[string][]string `json:"revisions,omitempty"`
}

// ComponentStatus describes one component of a mesh.
type ComponentStatus struct {
	Name      string `json:"name"`
	Namespace string `json:"namespace,omitempty"`
	Release   string `json:"release,omitempty"`
	Revision  string `json:"revision,omitempty"`
	Version   string `json:"version,omitempty"`
	// State is Helm's status, "no-record" for an install made without Helm, "remnants", or "unknown" where
	// Helm's records cannot be read.
	State string `json:"state"`
	// Ready is set if the component is installed, and each of its workloads has a ready pod.
	Ready bool `json:"ready"`
}

// Status lists the meshes in the cluster.
func (r *Runner) Status(ctx context.Context) (*Report, error) {
	if r.fleet != nil {
		return r.everywhere(ctx, "status", func(one *Runner) (*Report, error) { return one.Status(ctx) })
	}
	var meshes []MeshStatus
	result, err := ops.Status(ctx, r.engine, func(inv *cleanup.Inventory, found []*cleanup.Mesh) {
		meshes = nil
		for _, m := range found {
			meshes = append(meshes, meshStatus(inv, m))
		}
	})
	report, err := r.finish("status", result, err)
	report.Meshes = meshes
	return report, err
}

func meshStatus(inv *cleanup.Inventory, m *cleanup.Mesh) MeshStatus {
	status := MeshStatus{
		Name: m.Profile.Name, Version: m.InForce(inv), Installed: m.Installed(), Ready: len(m.ControlPlanes()) > 0,
		Components: []ComponentStatus{}, Revisions: map[string][]string{},
	}
	for _, w := range cleanup.MeshedWorkloads(inv, m) {
		status.MeshedPods += len(w.Pods)
		for _, pod := range w.Pods {
			if revision := m.InjectedBy(pod); revision != "" &&
				!slices.Contains(status.Revisions[revision], pod.Namespace) {
				status.Revisions[revision] = append(status.Revisions[revision], pod.Namespace)
			}
		}
	}
	for _, held := range checks.HeldCertificates(inv, m) {
		if held.Role != "serving" {
			status.Identity = append(status.Identity, held.Summary())
		}
	}
	for _, c := range m.Profile.Components {
		for _, p := range m.Parts {
			if p.Component.Name != c.Name {
				continue
			}
			component := ComponentStatus{
				Name: c.Name, Namespace: p.Namespace, Revision: p.Revision, Version: p.InForce(inv),
				State: "remnants",
			}
			if p.Release != nil {
				component.Release, component.State = p.Release.Name, p.Release.Status
			} else if p.Installed() || p.Role() == model.RoleCRDs && len(m.ControlPlanes()) > 0 {
				component.State = "no-record"
				if _, unread := inv.Unread(model.TypeSecret, p.Namespace); unread {
					component.State = "unknown"
				}
			}
			if component.State != "remnants" {
				component.Ready = verify.Ready(inv, p)
				status.Ready = status.Ready && component.Ready
			}
			status.Components = append(status.Components, component)
		}
	}
	return status
}
