package plan

import (
	"slices"

	"github.com/meshctl/meshctl/checks"
	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/model"
)

// needsOf returns the steps without which an object cannot come back, or would do harm.
func (r *restoration) needsOf(o *model.Object) after {
	needs := slices.Clone(r.written[model.NamespaceRef(o.Namespace).Key()])
	if crd := r.past.Definition(o.Type()); crd != nil {
		needs = append(needs, r.usable[crd.Key()]...)
	}
	for _, parent := range r.past.Parents(o) {
		needs = append(needs, r.written[parent.Key()]...)
	}
	if o.Type().IsRegistration() {
		// Without its backend, a webhook refuses writes, and an APIService holds every namespace.
		for _, b := range o.Backends() {
			needs = append(needs, r.written[b.Key()]...)
			for _, pod := range r.past.PodsBehind(b) {
				needs = append(needs, r.usable[model.WorkloadOf(pod)]...)
			}
		}
	}
	if o.Workload != nil {
		return append(needs, r.podNeeds(o, o.Workload.Template)...)
	} else if o.Pod != nil {
		return append(needs, r.podNeeds(o, o)...)
	}
	return needs
}

func (r *restoration) podNeeds(workload, pod *model.Object) (needs after) {
	for t, names := range map[model.Type][]string{
		model.TypeServiceAccount: {pod.Pod.ServiceAccount}, model.TypeSecret: pod.Pod.Secrets,
		model.TypeConfigMap: pod.Pod.ConfigMaps, model.TypeClaim: pod.Pod.Claims,
	} {
		for _, name := range names {
			needs = append(needs, r.written[model.Key{Type: t, Namespace: pod.Namespace, Name: name}]...)
		}
	}
	for _, m := range r.meshes {
		part := m.PartOf(r.past, workload)
		if part == nil || part.Role() != model.RoleControlPlane {
			if m.WantsSidecar(r.past, pod) {
				needs = append(needs, r.injectors(m)...)
			}
			continue
		}
		// A control plane that finds no CA makes a new one.
		for _, o := range r.past.In(pod.Namespace) {
			if o.Type() == model.TypeSecret && (m.Profile.Certificates.Any(o) || m.Profile.Runtime.Home.Any(o)) {
				needs = append(needs, r.written[o.Key()]...)
			}
		}
	}
	return needs
}

// injectors returns the steps after which a mesh gives new pods their proxy.
func (r *restoration) injectors(m *cleanup.Mesh) (needs after) {
	for _, injector := range m.Injectors(r.past) {
		needs = append(needs, r.usable[injector.Configuration.Key()]...)
	}
	return needs
}

// wasDead reports whether a webhook or an APIService had no working backend when it was saved.
func (r *restoration) wasDead(o *model.Object) bool {
	return o.APIService != nil && !o.APIService.Available ||
		slices.ContainsFunc(o.Backends(), func(b model.Backend) bool {
			service := r.past.Get(b.Key())
			return service == nil || len(service.Service.Selector) > 0 &&
				!slices.ContainsFunc(r.past.PodsBehind(b), func(pod *model.Object) bool { return pod.Pod.Ready })
		})
}

// awaited reports whether an object has a state to wait for, and was in that state when it was saved.
func (r *restoration) awaited(s Saved) bool {
	switch t := s.Type(); {
	case t.IsRegistration():
		return !r.wasDead(s.Object)
	case t == model.TypeDeployment || t == model.TypeStatefulSet || t == model.TypeDaemonSet:
		return s.Workload != nil && s.Workload.Unfinished == "" &&
			(t != model.TypeDeployment || s.Workload.Frozen == "")
	case s.Claim != nil:
		return s.Claim.Bound && r.keptVolume(s) != nil
	}
	return s.CRD != nil && s.CRD.Established
}

// await returns the steps after which an object works. Each has a wait of its own, so that its failure is its alone.
func (r *restoration) await(s Saved, component string, prior after) after {
	written := r.written[s.Key()]
	if _, resumed := r.setting.Ledgers[r.plan.Subject]; len(written) == 0 && !resumed || !r.awaited(s) {
		return written
	}
	refs := []model.Ref{s.Ref}
	for _, b := range s.Backends() {
		if service := r.past.Get(b.Key()); service != nil && s.CRD == nil {
			refs = append(refs, service.Ref)
		}
	}
	if len(written) > 0 {
		prior = written
	}
	first := len(r.plan.Steps)
	usable := r.awaitReplaced(component, refs, "", prior)
	if s.Claim != nil {
		usable = r.add(Step{
			Action: WaitReady, Component: component, Reason: "the claim is bound",
			Targets: []model.Target{{Ref: s.Ref}},
		}, prior)
	}
	for i := first; i < len(r.plan.Steps); i++ {
		r.plan.Steps[i].Needs = written
	}
	return usable
}

// undoEdits puts back the marks and webhook entries that the run removed, then rolls what it had taken out of the mesh.
func (r *restoration) undoEdits(edited []Saved, prior after) {
	marked := slices.Clone(prior)
	var rolls []Step
	for _, s := range edited {
		live, step := r.inv.Get(s.Key()), *s.Edit
		step.ID, step.When, step.Missing, step.Targets, step.Index = "", "", nil, nil, s.Index
		step.Component, step.Reason = "opt-ins and entries", "the run removed them"
		unmeshed := step.Action == Roll && !step.Proxy.Present
		if m := r.meshNamed(step.Mesh); unmeshed && m != nil && r.rollsBack(m, live, step) {
			step.Component = "back into the mesh"
			step.Reason = "it goes back into the mesh"
			step.Proxy = &ProxyGoal{Present: true}
			rolls = append(rolls, step)
		} else if s.Differs && (unmeshed || step.Action != Roll) {
			step.Action, step.Proxy = Replace, nil
			r.affect(live)
			r.written[s.Key()] = r.add(step, prior)
			marked = append(marked, r.written[s.Key()]...)
		}
	}
	for i, step := range rolls {
		rolls[i].Needs = slices.Concat(r.injectors(r.meshNamed(step.Mesh)),
			r.written[model.NamespaceRef(step.Object.Namespace).Key()])
		marked = append(marked, rolls[i].Needs...)
	}
	first := len(r.plan.Steps)
	r.roll(rolls, 0, marked)
	for i := first; i < len(r.plan.Steps); i++ {
		if step := &r.plan.Steps[i]; step.Action == WaitRollout {
			step.Needs = step.After
		} else if step.Action != Gate {
			step.After = slices.Compact(slices.Sorted(slices.Values(slices.Concat(step.After, step.Needs))))
		}
	}
}

// rollsBack reports whether an unmeshed workload has pods without a proxy, and would give new ones theirs.
func (r *restoration) rollsBack(m *cleanup.Mesh, live *model.Object, unmesh Step) bool {
	if live.Workload == nil || r.saved[live.UID].Workload == nil ||
		!slices.ContainsFunc(r.inv.PodsOf(live.Key()), func(pod *model.Object) bool { return !m.Meshed(pod) }) {
		return false
	}
	if live.Workload.Frozen != "" {
		r.report(checks.NotRestorable(live, "its pods stay outside the mesh, since "+live.Workload.Frozen,
			"Replace its pods when you can."))
		return false
	}
	if len(unmesh.Labels)+len(unmesh.Annotations) > 0 {
		return true
	}
	// It was in the mesh by its namespace's opt-in.
	var namespace Saved
	if o := r.past.Namespace(live.Namespace); o != nil {
		namespace = r.saved[o.UID]
	}
	optedOut := m.WantsSidecar(r.past, r.saved[live.UID].Workload.Template) &&
		!m.WantsSidecar(r.past, live.Workload.Template)
	return !namespace.Overruled && !optedOut && (namespace.Object == nil || !r.req.Ignore.Any(namespace.Object))
}
