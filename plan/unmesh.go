package plan

import (
	"maps"
	"slices"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/model"
)

const workloadsComponent = "workloads"

// unmesh takes the applications out of the mesh while its control plane still serves them.
func (t *teardown) unmesh(prior after) after {
	m := t.r.Scope.Mesh
	sidecar, ambient, _ := t.r.Scope.OptIns()
	marks := []model.Marks{sidecar, ambient}
	optedOut := t.stopDefaultInjection(prior)
	for _, ns := range t.inv.OfType(model.TypeNamespace) {
		if !t.r.Goes(ns) && !ns.Terminating() {
			optedOut = append(optedOut, t.optOut(ns, ns, marks, prior)...)
		}
	}

	var rolls []Step
	var enrolled []*model.Object
	for _, w := range t.leaving {
		if !w.HasSidecar(m) {
			// Changing the template would restart the pods, which they do not need.
			for _, pod := range w.Pods {
				optedOut = append(optedOut, t.optOut(pod, pod, marks, prior)...)
			}
			enrolled = append(enrolled, w.Pods...)
		} else if why, _ := w.WhyUnrollable(m, true); why == "" {
			step := on(Roll, w.Object, workloadsComponent, "its new pods get no proxy")
			step.Labels, step.Annotations = marksOn(marks, w.Object.Workload.Template)
			step.Mesh, step.Proxy = m.Profile.Name, &ProxyGoal{}
			rolls = append(rolls, step)
		}
	}
	for _, o := range t.dormant() {
		optedOut = append(optedOut, t.optOut(o, o.Workload.Template, marks[:1], prior)...)
	}

	done := t.roll(rolls, 0, optedOut)
	if len(enrolled) > 0 {
		done = append(done, t.add(Step{
			Action: WaitUnenrolled, Component: workloadsComponent, Mesh: m.Profile.Name,
			Targets: model.Targets(enrolled),
			Reason:  "the node agent releases these pods without a restart",
		}, optedOut)...)
	}
	if len(t.leaving) == 0 {
		return done
	}
	return t.add(Step{
		Action: Recheck, Component: workloadsComponent, Reason: "no workload may have joined the mesh meanwhile",
	}, done)
}

// stopDefaultInjection removes the injector's entries that need no opt-in, which would give the new pods a proxy again.
func (t *teardown) stopDefaultInjection(prior after) after {
	m, done := t.r.Scope.Mesh, slices.Clone(prior)
	entries := map[*model.Object][]string{}
	for _, injector := range m.Injectors(t.inv) {
		if m.CanInjectByDefault() && t.r.Goes(injector.Configuration) && len(t.leaving) > 0 &&
			cleanup.Selects(injector.Webhook.NamespaceSelector, nil) &&
			cleanup.Selects(injector.Webhook.ObjectSelector, nil) {
			entries[injector.Configuration] = append(entries[injector.Configuration], injector.Webhook.Name)
		}
	}
	for _, o := range slices.SortedFunc(maps.Keys(entries), model.CompareObjects) {
		step := on(RemoveWebhooks, o, workloadsComponent, "these entries inject pods that do not opt in")
		step.Names = entries[o]
		done = append(done, t.add(step, prior)...)
	}
	return done
}

// optedIn returns the namespaces and workloads whose opt-in unmeshing removes.
func (t *teardown) optedIn() []*model.Object {
	sidecar, ambient, _ := t.r.Scope.OptIns()
	objects := slices.Concat(t.inv.OfType(model.TypeNamespace), t.dormant())
	for _, w := range t.leaving {
		if w.Object != nil && w.Object.Workload != nil {
			objects = append(objects, w.Object)
		}
	}
	return slices.DeleteFunc(objects, func(o *model.Object) bool {
		labels, annotations := marksOn([]model.Marks{sidecar, ambient}, o)
		if o.Workload != nil {
			labels, annotations = cleanup.MarksOn(sidecar, o.Workload.Template)
		}
		return len(labels)+len(annotations) == 0
	})
}

// dormant returns the workloads that opt in and run no pods now, such as CronJobs. Changing them restarts nothing.
func (t *teardown) dormant() []*model.Object {
	running := map[*model.Object]bool{}
	for _, w := range cleanup.Workloads(t.inv, func(*model.Object) bool { return true }) {
		running[w.Object] = true
	}
	return slices.DeleteFunc(t.inv.OfType(model.TypeDeployment, model.TypeStatefulSet, model.TypeDaemonSet,
		model.TypeCronJob), func(o *model.Object) bool {
		labels, _ := cleanup.MarksOn(t.r.Scope.Profile().Injection.OptIn, o.Workload.Template)
		selected := slices.ContainsFunc(labels, func(label string) bool {
			return slices.Contains(o.Workload.SelectorKeys, label)
		})
		return running[o] || selected || t.r.Goes(o) || len(o.Owners) > 0
	})
}

func marksOn(marks []model.Marks, o *model.Object) (labels, annotations []string) {
	for _, m := range marks {
		l, a := cleanup.MarksOn(m, o)
		labels = append(labels, l...)
		annotations = append(annotations, a...)
	}
	return labels, annotations
}

// optOut removes from o the marks that its carrier has: o itself, or its pod template.
func (t *teardown) optOut(o, carrier *model.Object, marks []model.Marks, prior after) after {
	step := on(RemoveMarks, o, workloadsComponent, "it opts into the mesh")
	if step.Labels, step.Annotations = marksOn(marks, carrier); len(step.Labels)+len(step.Annotations) == 0 {
		return nil
	}
	t.save(o)
	if o.Pod == nil {
		t.affect(o)
	}
	return t.add(step, prior)
}

func (t *teardown) unmeshCalls() []cleanup.Call {
	var calls []cleanup.Call
	for _, w := range t.leaving {
		calls = append(calls, rollCalls(w)...)
	}
	return calls
}

func rollCalls(w *cleanup.Workload) []cleanup.Call {
	if w.Object == nil || w.Object.Workload == nil {
		return nil
	}
	return slices.Concat(callsOn("UPDATE", w.Object), callsOn("CREATE", w.Pods[0]), callsOn("DELETE", w.Pods[0]))
}
