package lifecycle

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/meshctl/meshctl/checks"
	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/cluster"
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
}

// ComponentStatus describes one component of a mesh.
type ComponentStatus struct {
	Name      string `json:"name"`
	Namespace string `json:"namespace,omitempty"`
	Release   string `json:"release,omitempty"`
	Revision  string `json:"revision,omitempty"`
	Version   string `json:"version,omitempty"`
	// State is Helm's status, "no-record" for an install made without Helm, or "remnants".
	State string `json:"state"`
	// Ready is set if the component is installed, and each of its workloads has a ready pod.
	Ready bool `json:"ready"`
}

// Status lists the meshes in the cluster.
func (r *Runner) Status(ctx context.Context) (*Report, error) {
	report := r.newReport("status")
	v, err := r.observe(ctx, cluster.Look{Types: cluster.DetailedTypes}, noRelease)
	if err != nil {
		return report.fail(err)
	}
	report.Title, report.Status = "Meshes", Succeeded
	for _, profile := range r.profiles {
		if m := cleanup.FindMesh(v.inv, profile); m.Present() {
			if report.Meshes = append(report.Meshes, meshStatus(v.inv, m)); !m.Installed() {
				report.Notes = append(report.Notes, fmt.Sprintf("To see what is left of %s: meshctl cleanup --plan", profile.Title))
			} else if len(m.ControlPlanes()) == 0 {
				report.Notes = append(report.Notes, fmt.Sprintf("%s has no control plane. Finish with meshctl install or meshctl uninstall.", profile.Title))
			}
		}
	}
	for _, ns := range v.inv.OfType(model.TypeNamespace) {
		if ns.Terminating() {
			report.Notes = append(report.Notes, fmt.Sprintf("Namespace %s is terminating. If it hangs: meshctl repair-namespace %[1]s", ns.Name))
		}
	}
	report.add(checks.UnreadableReleases(v.inv, func(*model.Release) bool { return false }))
	report.add(checks.Gaps(v.inv, model.Error, model.TypeSecret, model.TypePod, model.TypeDeployment))
	runs, err := r.runRecords(ctx)
	if err != nil {
		return report.fail(err)
	}
	for _, run := range runs {
		if run.outlived(v.inv, r.profiles) {
			report.add(model.Findings{run.staleFinding()})
			continue
		}
		report.Notes = append(report.Notes, fmt.Sprintf("%q began at %s and has not finished; if it was interrupted, run it again. Its backup: %s", run.job(), run.Started.UTC().Format(time.RFC3339), run.Backup))
	}
	if report.Findings.Has(model.Error) {
		return report.fail(fmt.Errorf("the list may be incomplete: %s", report.Findings[0].Message))
	}
	if len(report.Meshes) == 0 {
		report.Notes = append(report.Notes, "No mesh is installed.")
	}
	return report, nil
}

func meshStatus(inv *cleanup.Inventory, m *cleanup.Mesh) MeshStatus {
	status := MeshStatus{Name: m.Profile.Name, Version: m.Version(), Installed: m.Installed(), Ready: len(m.ControlPlanes()) > 0, Components: []ComponentStatus{}}
	for _, w := range cleanup.MeshedWorkloads(inv, m) {
		status.MeshedPods += len(w.Pods)
	}
	for _, c := range m.Profile.Components {
		for _, p := range m.Parts {
			if p.Component.Name != c.Name {
				continue
			}
			component := ComponentStatus{Name: c.Name, Namespace: p.Namespace, Revision: p.Revision, Version: p.Version, State: "remnants"}
			if p.Release != nil {
				component.Release, component.State = p.Release.Name, p.Release.Status
			} else if p.Installed() || p.Role() == model.RoleCRDs && len(m.ControlPlanes()) > 0 {
				component.State = "no-record"
			}
			if component.State != "remnants" {
				component.Ready = ready(inv, p)
				status.Ready = status.Ready && component.Ready
			}
			status.Components = append(status.Components, component)
		}
	}
	return status
}

// ready reports whether each of a part's workloads serves. One that proves the component must also exist, and have pods.
func ready(inv *cleanup.Inventory, p *cleanup.Part) bool {
	for _, o := range p.Objects {
		if t := o.Type(); o.Workload == nil || t == model.TypeJob || t == model.TypeCronJob || inv.Serving(o.Key()) {
			continue
		}
		if o.Workload.Unfinished != "" || o.Type() == model.TypeDeployment && p.Component.Anchors.Any(o) {
			return false
		}
	}
	return p.Release == nil || p.Release.Status != "uninstalled" && !slices.ContainsFunc(p.Release.Objects, func(d model.Declared) bool {
		return p.Component.Anchors.Any(&model.Object{Ref: d.Ref, Labels: d.Labels}) && inv.Get(d.Key()) == nil
	})
}
