package canary

import (
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/jobs"
	"github.com/meshctl/meshctl/internal/rules/apiobject"
	"github.com/meshctl/meshctl/internal/rules/quirks"
	"github.com/meshctl/meshctl/model"
)

// relabel points at the target what names the source revision and belongs to no release of a control plane.
func (j Job) relabel(s Snapshot) jobs.Phase {
	rules := s.rules()
	source, target := j.Ends()
	var steps []jobs.Step
	if len(s.Only) == 0 {
		steps = j.retarget(s)
	}
	j.Labels = maps.Collect(maps.All(j.Labels))
	for _, ns := range s.Inv.OfType(model.TypeNamespace) {
		next := j.Relabel(s.Mesh, ns, s.Only)
		if ns.Terminating() || !slices.ContainsFunc(slices.Collect(maps.Keys(next)), func(key string) bool {
			return next[key] != ns.Labels[key]
		}) {
			continue
		}
		if _, kept := j.Labels[ns.Name]; len(s.Only) > 0 && !kept {
			j.Labels[ns.Name] = OptIns(s.Mesh, ns)
		}
		steps = append(steps, jobs.Edit("its pods get their proxies from revision "+source, SetLabels(next), ns)...)
	}
	for _, o := range s.Inv.OfType(quirks.GatewayType, model.TypeDeployment, model.TypeStatefulSet, model.TypeDaemonSet,
		model.TypeCronJob) {
		named, next := o.Labels[rules.Label], target
		if o.Workload != nil {
			named = o.Workload.Template.Labels[rules.Label]
		} else if j.Back && slices.Contains(j.Pinned, o.UID) {
			next = ""
		}
		// A workload with pods changes as it is rolled.
		dormant := o.Workload == nil || j.NamesSource(s.Inv, s.Mesh, o) && len(s.Inv.PodsOf(o.Key())) == 0 &&
			!slices.Contains(o.Workload.SelectorKeys, rules.Label)
		if named == source && (source != rules.Default || o.Workload == nil) && dormant &&
			(len(s.Only) == 0 || slices.Contains(s.Only, o.Namespace)) {
			steps = append(steps, jobs.Edit("it names revision "+source,
				SetLabels(map[string]string{rules.Label: next}), o)...)
		}
	}
	p := j.phase(s, "labels")
	p.First = steps
	return p
}

// pinGateways gives the new revision the gateways that name none. The control plane without a revision calls itself
// the default, and would fight over them with the one that gets that tag.
func (j Job) pinGateways(s Snapshot) []jobs.Phase {
	rules := s.rules()
	if j.Back || j.From != rules.Default || Plane(s.Mesh, j.From) == nil {
		return nil
	}
	gateways := slices.DeleteFunc(s.Inv.OfType(quirks.GatewayType), func(o *model.Object) bool {
		ns := s.Inv.Namespace(o.Namespace)
		named := o.Labels[rules.Label]
		if named == "" && ns != nil {
			named = ns.Labels[rules.Label]
		}
		return !rules.Gateways.Any(o) || named != "" && named != rules.Default
	})
	j.Pinned = slices.Clone(j.Pinned)
	for _, o := range gateways {
		if o.Labels[rules.Label] == "" && !slices.Contains(j.Pinned, o.UID) {
			j.Pinned = append(j.Pinned, o.UID)
		}
	}
	p := j.phase(s, "pin")
	p.First = jobs.Edit("both control planes would claim it", SetLabels(map[string]string{rules.Label: j.To}),
		gateways...)
	return []jobs.Phase{p}
}

// retarget moves the default validator, and the tags that another tool has made.
func (j Job) retarget(s Snapshot) []jobs.Step {
	rules := s.rules()
	source, target := j.Ends()
	plane := Plane(s.Mesh, target)
	serviceOf := func(revision string) string { return rules.Qualify(plane.Component.Release, revision) }
	var selector map[string]string
	if service := s.Inv.Get(apiobject.CoreRef("Service", plane.Namespace, serviceOf(target)).Key()); service != nil {
		selector = service.Service.Selector
	}
	retarget, reason := j.Retarget(rules, serviceOf, selector), "it points at revision "+source
	steps := jobs.Edit(reason, retarget, slices.DeleteFunc(Tags(s.Inv, rules, source), func(o *model.Object) bool {
		return s.Inv.ReleaseOf(o) != nil
	})...)
	component, key, _ := strings.Cut(rules.DefaultValue, ":")
	isDue := func(ref model.Ref, labels map[string]string) bool {
		return ref.Type() == model.TypeValidatingWebhooks && labels[rules.Label] == source
	}
	for _, part := range slices.DeleteFunc(slices.Clone(s.Mesh.Parts), func(p *cleanup.Part) bool {
		return p.Component.Name != component
	}) {
		for _, o := range part.Objects {
			if isDue(o.Ref, o.Labels) {
				steps = append(steps, jobs.Edit(reason, retarget, o)...)
			}
		}
		if r := part.Release; r != nil && (halfWritten(r) ||
			slices.ContainsFunc(r.Objects, func(d model.Declared) bool {
				return isDue(d.Ref, d.Labels)
			})) {
			steps = append(steps, jobs.Amend(reason, jobs.Amendment{
				Part: part,
				Change: func(o *unstructured.Unstructured) error {
					if !isDue(apiobject.RefOf(o), o.GetLabels()) {
						return nil
					}
					return retarget(o)
				},
				Values: func(values map[string]any) error {
					return unstructured.SetNestedField(values, target, strings.Split(key, ".")...)
				},
			}))
		}
	}
	return steps
}
