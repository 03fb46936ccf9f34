package migrate

import (
	"slices"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/jobs"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

// next is the phase that a namespace needs, with what it lacks and what its way back is from then on.
type next struct {
	jobs.Phase
	why       string
	awaited   []string
	namespace Namespace
}

// Plan implements jobs.Goal.
func (j Job) Plan(p jobs.Position, s Snapshot) []jobs.Phase {
	i := slices.IndexFunc(j.Namespaces, func(n Namespace) bool { return j.stageOf(n) == p.Stage })
	due := j.due(s, i)
	j.Namespaces = slices.Clone(j.Namespaces)
	j.Namespaces[i] = due.namespace
	due.Goal = jobs.Encode(j)
	return []jobs.Phase{due.Phase}
}

// due returns nil if the namespace at a place is where the job leads.
func (j Job) due(s Snapshot, place int) *next {
	n := j.Namespaces[place]
	ns := s.Inv.Namespace(n.Name)
	if n.Begun = true; ns == nil || ns.Terminating() {
		return nil
	} else if j.Back {
		return s.retreat(n, ns)
	}
	return s.advance(n, ns)
}

// towards begins a phase that takes pods to a side.
func towards(side Side, n Namespace, name, why string) *next {
	return &next{Phase: jobs.Phase{Name: name, Mesh: side.Mesh, Injected: !side.Ambient}, why: why, namespace: n}
}

func (m Move) advance(n Namespace, ns *model.Object) *next {
	steps := m.Steps(ns)
	mark := func(phase, reason string, marks Marks) *next {
		n.Marking(ns, marks, phase != "swap")
		p := towards(m.To, n, phase, "the namespace has its old opt-ins")
		p.First, p.Notes = jobs.Edit(reason, marks.Apply, ns), []string{marks.Describe(ns)}
		return p
	}
	switch {
	case steps.Enabling.Change(ns):
		return mark("enable", "it lets its pods ask for "+m.To.Profile.Name, steps.Enabling)
	case len(steps.Templates) > 0:
		for _, t := range steps.Templates {
			n.Editing(t)
		}
		return m.editTemplates(m.To, n, "templates", steps.Templates,
			"its template must get one proxy, before and after the namespace moves")
	case len(n.Rolling(m.Inv)) > 0 && steps.Swap.Change(ns):
		p := towards(m.To, n, "rolling", "edited workloads are still rolling")
		p.awaited = n.Rolling(m.Inv)
		return p
	case steps.Joining.Change(ns):
		return mark("join", "its pods are enrolled once they have no sidecar", steps.Joining)
	case steps.Swap.Change(ns):
		return mark("swap", "it leaves "+m.From.Name()+" for "+m.To.Name()+" in one write", steps.Swap)
	}
	return m.restart(n)
}

// retreat takes a namespace through the same states in reverse.
func (m Move) retreat(n Namespace, ns *model.Object) *next {
	const reason = "it gets its earlier marks"
	mark := func(phase string, marks Marks) *next {
		p := towards(m.From, n, phase, "the namespace has its new opt-ins")
		p.First = jobs.Edit(reason, marks.Apply, ns)
		return p
	}
	if n.Before.Change(ns) && n.Returning().Change(ns) {
		return mark("swap", n.Returning())
	}
	if templates := Restoring(m.Inv, n.Templates); len(templates) > 0 {
		return m.editTemplates(m.From, n, "templates", templates, reason)
	}
	if p := m.Reversed().restart(n); p != nil {
		return p
	}
	if n.Before.Change(ns) {
		return mark("bridge", n.Before)
	}
	if templates := Restoring(m.Inv, n.Outside); len(templates) > 0 {
		return m.editTemplates(m.From, n, "outside", templates, reason)
	}
	return nil
}

// editTemplates paces the edits of workloads with pods as restarts.
func (m Move) editTemplates(side Side, n Namespace, name string, templates []Template, reason string) *next {
	p := towards(side, n, name, "some templates would lead their pods astray")
	p.Restarts = make([][]jobs.Restart, 1)
	for _, t := range templates {
		o := t.Workload
		pods := m.Inv.PodsOf(o.Key())
		if len(pods) == 0 {
			p.First = append(p.First, jobs.Edit(reason, t.Marks.Apply, o)...)
			continue
		}
		p.Restarts[0] = append(p.Restarts[0], jobs.Restart{Change: t.Marks.Apply, Restarting: plan.Restarting{
			Workload: &cleanup.Workload{Ref: o.Ref, Object: o, Pods: pods}, Why: reason,
			Goal: plan.ProxyGoal{Present: Side{Mesh: side.Mesh}.Takes(m.Inv, t.Marks.On(o.Workload.Template))},
		}})
	}
	return p
}

// findStale sorts out a namespace's workloads that have yet to move, but for those that only await their node agent.
func (m Move) findStale(namespace string) jobs.Stale {
	stale := m.Stale(namespace)
	rolls := func(pod *model.Object) bool { return stale(pod) && (!m.To.Ambient || m.From.Has(pod)) }
	return jobs.FindStale(m.Inv, rolls, func(w *cleanup.Workload) (string, model.Advice) {
		return w.WhyUnrollable(m.From.Mesh, true)
	})
}

// restart returns nil if all of a namespace's workloads have arrived.
func (m Move) restart(n Namespace) *next {
	stale := m.findStale(n.Name)
	p := towards(m.To, n, "restart", stale.String())
	p.Restarts, p.Findings = make([][]jobs.Restart, 1), stale.Warnings()
	for _, w := range stale.Rollable {
		p.Restarts[0] = append(p.Restarts[0], jobs.Restart{Restarting: plan.Restarting{
			Workload: w, Why: "its new pods are in " + m.To.Name(), Goal: plan.ProxyGoal{Present: !m.To.Ambient},
		}})
	}
	if len(stale.Rollable) > 0 {
		return p
	}
	p.awaited = slices.Concat(stale.Awaited(), n.Rolling(m.Inv))
	for _, w := range cleanup.Workloads(m.Inv, m.Stale(n.Name)) {
		if m.To.Ambient && !m.From.Has(w.Pods[0]) {
			p.awaited = append(p.awaited, w.Ref.String()+" to be enrolled by its node agent")
		}
	}
	if len(p.awaited) == 0 {
		return nil
	}
	return p
}
