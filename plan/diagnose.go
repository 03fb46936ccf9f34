package plan

import (
	"slices"

	"github.com/meshctl/meshctl/checks"
	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/model"
)

// Diagnose explains, from a fresh look, why a step did not finish. It uses the same rules as a repair.
func Diagnose(inv *cleanup.Inventory, step Step) model.Findings {
	var awaited, pods []*model.Object
	for _, target := range append([]model.Target{step.Target()}, step.Targets...) {
		if o := inv.Get(target.Key()); o != nil {
			awaited = append(awaited, o)
		}
	}
	for _, pod := range inv.OfType(model.TypePod) {
		if slices.Contains(step.PodsOf, model.WorkloadOf(pod)) && !slices.Contains(awaited, pod) {
			pods = append(pods, pod)
		}
	}
	r := &repair{
		builder: newBuilder(inv, Setting{}, ""), content: pods, taken: func(*model.Object) bool { return false },
	}
	for _, o := range awaited {
		switch {
		case o.Terminating() && o.Type() == model.TypeNamespace:
			r.hanging = append(r.hanging, o)
			r.content = append(r.content, inv.In(o.Name)...)
		case o.Terminating() && o.CRD != nil:
			r.hanging = append(r.hanging, o)
			r.content = append(r.content, inv.OfType(o.CRD.Type)...)
		case o.Terminating() || step.Action == Wait || step.Action == Delete:
			r.content = append(r.content, o)
		}
	}
	r.expired = true
	r.build()
	for i, f := range r.plan.Findings {
		// The wait has run out, so a controller that runs has had its chance.
		if f.Code == model.StuckFinalizer && len(f.Choices) > 0 {
			r.plan.Findings[i].Severity = model.Error
		}
	}
	if step.Action != Wait && step.Action != Delete {
		r.report(checks.UnreadyWorkloads(inv, awaited))
		for _, api := range inv.BrokenAPIs() {
			if slices.Contains(awaited, api) {
				r.report(model.Findings{checks.BrokenAPI(inv, api, model.Error)})
			}
		}
	}
	return AsErrors(r.plan.Findings)
}

// AsErrors rewords blockers that came to light after the first change: they no longer stop a run, they broke one.
func AsErrors(findings model.Findings) model.Findings {
	for i := range findings {
		if findings[i].Severity == model.Blocker {
			findings[i].Severity = model.Error
		}
	}
	return findings
}
