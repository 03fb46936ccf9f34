package canary

import (
	"slices"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/jobs"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

// Stale returns the test for a pod whose sidecar is of the revision that is being left.
func (j Job) Stale(inv *cleanup.Inventory, m *cleanup.Mesh, only []string) func(*model.Object) bool {
	source, _ := j.Ends()
	return func(pod *model.Object) bool {
		if _, meshed := m.Proxy(pod); !meshed || m.InjectedBy(pod) != source || len(only) > 0 &&
			!slices.Contains(only, pod.Namespace) {
			return false
		}
		// A gateway's release moves it, with all the rest.
		part := m.PartOf(inv, pod)
		return part == nil || part.Role() == model.RoleGateway && len(only) == 0
	}
}

// NamesSource reports whether a template must be given the target revision, since its new pods would not get there.
func (j Job) NamesSource(inv *cleanup.Inventory, m *cleanup.Mesh, o *model.Object) bool {
	source, _ := j.Ends()
	if o.Workload == nil || m.PartOf(inv, o) != nil || len(o.Owners) > 0 {
		return false
	}
	rules, template := m.Profile.Revisions, o.Workload.Template
	injector, injected := m.InjectorOf(inv, template)
	return template.Labels[rules.Label] == source && source != rules.Default ||
		injected && Plane(m, source) != nil && m.PlaneBehind(inv, injector) == Plane(m, source)
}

// WhyUnrollable says why a restart would not bring a workload to the other revision, and what to do instead.
func (j Job) WhyUnrollable(inv *cleanup.Inventory, m *cleanup.Mesh, w *cleanup.Workload) (string, model.Advice) {
	why, advice := w.WhyUnrollable(m, false)
	if part := m.PartOf(inv, w.Pods[0]); why != "" && (part == nil || w.Object.Workload == nil ||
		w.Object.Workload.Frozen != "") {
		return why, advice
	}
	source, _ := j.Ends()
	label, template := m.Profile.Revisions.Label, w.Object.Workload.Template
	switch pin := m.Pin(inv, w.Pods[0]); {
	case pin != "":
		return m.Profile.Injection.PinAnnotation + " holds its proxy at " + pin, model.Advice{
			Text: "Remove the pin, or restart it yourself.",
		}
	case template.Labels[label] == source && source != m.Profile.Revisions.Default &&
		slices.Contains(w.Object.Workload.SelectorKeys, label):
		return "its selector names the revision", model.Advice{Text: "Recreate it with another selector."}
	case !m.WantsSidecar(inv, template):
		return "it no longer opts in, so a restart would take it out of the mesh", model.Advice{
			Text: "Opt it in again, or restart it yourself.",
		}
	}
	return "", model.Advice{}
}

func (j Job) findStale(s Snapshot) jobs.Stale {
	return jobs.FindStale(s.Inv, j.Stale(s.Inv, s.Mesh, s.Only), func(w *cleanup.Workload) (string, model.Advice) {
		return j.WhyUnrollable(s.Inv, s.Mesh, w)
	})
}

// restart rolls the workloads that the source revision has injected.
func (j Job) restart(s Snapshot) jobs.Phase {
	source, target := j.Ends()
	p, stale := j.phase(s, "restart"), j.findStale(s)
	p.Restarts, p.Injected = make([][]jobs.Restart, 1), true
	p.Findings = slices.DeleteFunc(stale.Warnings(), func(f model.Finding) bool {
		return cleanup.IsGenerated(s.Inv.Get(f.Object.Key()))
	})
	for _, w := range stale.Rollable {
		r := jobs.Restart{Restarting: plan.Restarting{
			Workload: w, Why: "revision " + source + " injected it",
			Goal: plan.ProxyGoal{Present: true, Revision: target},
		}}
		if j.NamesSource(s.Inv, s.Mesh, w.Object) {
			r.Change = SetLabels(map[string]string{s.rules().Label: target})
		}
		p.Restarts[0] = append(p.Restarts[0], r)
	}
	return p
}
