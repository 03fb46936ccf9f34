package migrate

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/rules/quirks"
	"github.com/meshctl/meshctl/model"
)

// Move is a migration on one look at the cluster.
type Move struct {
	Inv      *cleanup.Inventory
	From, To Side
	// back is set for the way back, on which what was on the other side before stays there.
	back bool
}

// Reversed returns the way back.
func (m Move) Reversed() Move { return Move{m.Inv, m.To, m.From, true} }

// Steps are the writes that a namespace still needs, in their order. The replicas that a workload has, and those that
// an autoscaler adds, come from its old template until its rollout ends. So each template that the namespace's new
// marks would lead astray changes first, to one that gets a single proxy both before and after.
type Steps struct {
	// Enabling lets the namespace's pods ask for the target by themselves.
	Enabling  Marks
	Templates []Template
	// Joining enrols the namespace without sidecars, and Swap exchanges its opt-ins in one write.
	Joining, Swap Marks
	// Obstacles name the workloads for which no such template can be had.
	Obstacles model.Findings
}

// Template is a change to a workload's.
type Template struct {
	Workload *model.Object
	Marks    Marks
	// Outside is set if it is in neither mesh.
	Outside bool
}

// outcome says which sides a new pod would be on.
type outcome struct{ from, to bool }

func (m Move) outcome(inv *cleanup.Inventory, template *model.Object) outcome {
	return outcome{m.From.Takes(inv, template), m.To.Takes(inv, template)}
}

func barePod(ns *model.Object) *model.Object {
	return &model.Object{Ref: model.Ref{APIVersion: "v1", Kind: "Pod", Namespace: ns.Name}, Pod: &model.Pod{}}
}

// swap returns the namespace's marks at the end. It opts into the target only if it did into the source.
func (m Move) swap(ns *model.Object) Marks {
	leaving := m.From.leaving(ns)
	if m.From.Takes(m.Inv, barePod(ns)) {
		for _, way := range m.To.optIns(m.Inv, true) {
			if m.outcome(supposing(m.Inv, ns, leaving.with(way)), barePod(ns)) == (outcome{to: true}) {
				return leaving.with(way)
			}
		}
	}
	return leaving
}

// Steps works out what a namespace needs.
func (m Move) Steps(ns *model.Object) Steps {
	steps := m.stepsWith(ns, nil)
	if ways := m.To.optIns(m.Inv, true); len(steps.Obstacles) > 0 && len(ways) > 0 && ways[0].opposite().Change(ns) {
		if enabled := m.stepsWith(ns, ways[0].opposite()); len(enabled.Obstacles) < len(steps.Obstacles) {
			steps = enabled
		}
	}
	if m.To.Ambient {
		// A sidecar outranks the node proxy, so there the two opt-ins can overlap.
		steps.Joining = maps.Clone(steps.Swap)
		maps.DeleteFunc(steps.Joining, func(_, value string) bool { return value == "" })
	}
	return steps
}

func (m Move) stepsWith(ns *model.Object, enabling Marks) Steps {
	steps := Steps{Enabling: enabling, Swap: m.swap(ns)}
	before, after := supposing(m.Inv, ns, enabling), supposing(m.Inv, ns, enabling.with(steps.Swap))
	for _, w := range m.makers(ns) {
		template, want := templateOf(w), m.goal(w)
		astray := m.outcome(after, template) != want
		if !astray && (!want.to || len(m.From.leaving(template)) == 0) {
			continue
		}
		why, advice := whyFixed(w)
		i := slices.IndexFunc(m.candidates(template, want), func(marks Marks) bool {
			meanwhile := m.outcome(before, marks.On(template))
			single := meanwhile == want || want.to && meanwhile == outcome{from: true}
			return why == "" && single && m.outcome(after, marks.On(template)) == want &&
				!touchesSelector(w.Object, marks)
		})
		if i >= 0 {
			marks := m.candidates(template, want)[i]
			steps.Templates = append(steps.Templates, Template{w.Object, marks, want == outcome{}})
		} else if astray {
			steps.Obstacles = append(steps.Obstacles, m.obstacle(w, m.outcome(after, template), why, advice))
		}
	}
	return steps
}

// makers returns what can start a pod in the namespace.
func (m Move) makers(ns *model.Object) (makers []*cleanup.Workload) {
	running := map[model.Key]*cleanup.Workload{}
	for _, w := range cleanup.Workloads(m.Inv, func(pod *model.Object) bool { return pod.Namespace == ns.Name }) {
		if running[w.Ref.Key()] = w; w.Ref.Type() != model.TypePod && (w.Object == nil || w.Object.Workload == nil) {
			makers = append(makers, w)
		}
	}
	for _, o := range m.Inv.In(ns.Name) {
		if w := o.Workload; w != nil && !o.Terminating() && (o.Type() != model.TypeJob || w.Unfinished != "" &&
			!w.Failed) {
			makers = append(makers, cmp.Or(running[o.Key()], &cleanup.Workload{Ref: o.Ref, Object: o}))
		}
	}
	return makers
}

// templateOf falls back on a pod's own marks where its maker is of a kind that is not understood.
func templateOf(w *cleanup.Workload) *model.Object {
	if w.Object != nil && w.Object.Workload != nil {
		return w.Object.Workload.Template
	}
	template := *w.Pods[0]
	template.Pod = &model.Pod{HostNetwork: template.Pod.HostNetwork}
	return &template
}

// stays reports whether a workload is the source's own, or a proxy itself, as a gateway is.
func (m Move) stays(w *cleanup.Workload) bool {
	proxy, written := m.From.Proxy(templateOf(w))
	return w.Object != nil && m.From.PartOf(m.Inv, w.Object) != nil ||
		written && (quirks.AsksForProxy(proxy.Image) || len(templateOf(w).Pod.Containers) == 1)
}

// goal says where a workload belongs at the end.
func (m Move) goal(w *cleanup.Workload) outcome {
	now := m.outcome(m.Inv, templateOf(w))
	if _, written := m.From.Proxy(templateOf(w)); written || m.stays(w) {
		return outcome{from: now.from}
	}
	return outcome{to: now.from || now.to || slices.ContainsFunc(w.Pods, m.From.Has)}
}

// candidates lists the changes to a template that may reach a goal, the smallest first.
func (m Move) candidates(template *model.Object, want outcome) (list []Marks) {
	switch {
	case want.to:
		leaving := m.From.leaving(template)
		for _, more := range []Marks{nil, m.From.optOut(m.Inv)} {
			for _, way := range m.To.optIns(m.Inv, false) {
				list = append(list, leaving.with(way, more))
			}
		}
		return append(list, leaving)
	case want.from:
		for _, way := range m.From.optIns(m.Inv, false) {
			list = append(list, way, way.with(m.To.optOut(m.Inv)))
		}
	}
	return append([]Marks{m.To.optOut(m.Inv)}, list...)
}

func touchesSelector(workload *model.Object, marks Marks) bool {
	return slices.ContainsFunc(workload.Workload.SelectorKeys, func(key string) bool {
		value, touched := marks["labels/"+key]
		return touched && value != workload.Workload.Template.Labels[key]
	})
}

// whyFixed says why a change of a workload's template would not take hold.
func whyFixed(w *cleanup.Workload) (why, advice string) {
	switch o := w.Object; {
	case o == nil || o.Workload == nil:
		return "meshctl cannot change a " + w.Ref.Kind, "Exchange the opt-ins in its template yourself."
	case o.Type() == model.TypeJob:
		return "a running Job cannot be changed", "Let it finish."
	case o.Workload.Frozen != "":
		return o.Workload.Frozen, "Let it roll again, or exchange the opt-ins in its template yourself."
	case len(o.Owners) > 0:
		return o.Owners[0].Type.Kind() + " " + o.Owners[0].Name + " generates it", "Exchange the opt-ins there."
	}
	return "", ""
}

func (m Move) obstacle(w *cleanup.Workload, got outcome, why, advice string) model.Finding {
	f := model.Finding{Code: model.DoubleInjection, Severity: model.Blocker, Object: w.Ref}
	result := "would be claimed by both meshes"
	switch {
	case got == outcome{}:
		f.Code, result = model.MissingProxy, "would get no proxy"
	case !got.from:
		result = "would join " + m.To.Name() + " unasked"
	case !got.to:
		result = "would stay in " + m.From.Name()
	}
	f.Message = fmt.Sprintf("Once its namespace has moved, new pods of %s %s, and %s.", w.Ref, result,
		cmp.Or(why, "no marks that its selector and the meshes allow would prevent that"))
	return f.Advised(cmp.Or(advice, "Change its template yourself.")).Offering(model.Allow(f.Code, "go on regardless"))
}

// Stale returns the test for a pod in a namespace that is not on the side that a new one like it would be on.
func (m Move) Stale(namespace string) func(*model.Object) bool {
	return func(pod *model.Object) bool {
		if pod.Namespace != namespace {
			return false
		}
		w := &cleanup.Workload{Object: m.Inv.Get(model.WorkloadOf(pod)), Pods: []*model.Object{pod}}
		if m.stays(w) || m.back && m.From.Takes(m.Inv, templateOf(w)) {
			return false
		}
		return m.From.Has(pod) || !m.To.Has(pod) && m.To.Takes(m.Inv, templateOf(w))
	}
}

// Namespaces returns those that have anything of the source, but for the meshes' own.
func (m Move) Namespaces() (names []string) {
	for _, w := range cleanup.Workloads(m.Inv, m.From.Has) {
		if !m.stays(w) {
			names = append(names, w.Ref.Namespace)
		}
	}
	for _, o := range m.Inv.Objects() {
		if o.Type() == model.TypeNamespace && len(m.From.leaving(o)) > 0 && !o.Terminating() {
			names = append(names, o.Name)
		} else if o.Workload != nil && o.Type() != model.TypeJob && len(m.From.leaving(o.Workload.Template)) > 0 &&
			!m.stays(&cleanup.Workload{Object: o}) {
			names = append(names, o.Namespace)
		}
	}
	return slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(names))), m.IsHome)
}

// IsHome reports whether a control plane or an extension of either mesh lives in a namespace.
func (m Move) IsHome(namespace string) bool {
	return namespace != "default" && slices.Contains(slices.Concat(m.From.Homes(), m.To.Homes()), namespace)
}
