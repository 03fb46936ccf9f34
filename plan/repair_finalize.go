package plan

import (
	"slices"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/prose"
	"github.com/meshctl/meshctl/model"
)

// forceFinalize is the last resort, taken only for a namespace that something holds which no repair in the plan
// removes.
func (r *repair) forceFinalize(prior after) after {
	r.plan.Findings.Accept(r.setting.Allow)
	stuck := map[string]bool{}
	var clusterWide model.Findings
	for i, f := range r.plan.Findings {
		blocks := f.Severity == model.Blocker && f.Code != model.IncompleteScan && f.Code != model.VolumeData
		// A controller that seems to run, and does not let go, holds a namespace all the same.
		ignored := f.Severity == model.Warning && f.Code == model.StuckFinalizer && r.heldByRunningController(f.Object)
		if !blocks && !ignored {
			continue
		}
		r.plan.Findings[i].Severity, r.plan.Findings[i].Choices = model.Warning, nil
		for _, ref := range append([]model.Ref{f.Object}, f.Related...) {
			if ref.Type() == model.TypeNamespace {
				ref.Namespace = ref.Name
			}
			stuck[ref.Namespace] = true
			if ref.Namespace == "" {
				clusterWide = append(clusterWide, f)
			}
		}
	}
	issued := slices.Clone(prior)
	for _, ns := range r.hanging {
		// A failing API holds every namespace, but a webhook or a CRD only those that it concerns.
		held := stuck[ns.Name] || len(clusterWide) > 0 &&
			slices.ContainsFunc(r.diagnose(ns), func(own model.Finding) bool {
				return slices.ContainsFunc(clusterWide, func(f model.Finding) bool {
					return f.Code == own.Code && f.Object == own.Object
				})
			})
		if !held {
			r.plan.Notes = append(r.plan.Notes,
				"--force-finalize is not used on namespace "+ns.Name+
					": nothing holds it that the other steps do not remove.")
			continue
		}
		content := r.inv.In(ns.Name)
		for _, o := range content {
			r.report(model.Findings{model.Finding{
				Code: model.StrandedObject, Severity: model.Warning, Object: o.Ref,
				Message: o.String() + " will be stranded: it stays in etcd, and reappears in a new namespace " +
					"of that name.",
			}.Advised("Once the cause is gone:", "meshctl", "repair-namespace", ns.Name)})
		}
		r.affect(ns)
		issued = append(issued,
			r.add(on(ForceFinalize, ns, "deletion", "--force-finalize strands "+prose.Count(len(content), "object")),
				prior)...)
	}
	return issued
}

// heldByRunningController reports whether an object is the first that a finalizer holds for too long, although its
// controller runs and no flag removes it.
func (r *repair) heldByRunningController(ref model.Ref) bool {
	return slices.ContainsFunc(r.holds, func(h cleanup.Hold) bool {
		return h.Objects[0].Ref == ref && h.Overdue && h.Running && !slices.Contains(r.force.Finalizers, h.Finalizer)
	})
}
