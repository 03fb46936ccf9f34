package plan

import (
	"fmt"
	"slices"
	"time"

	"github.com/meshctl/meshctl/checks"
	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/prose"
	"github.com/meshctl/meshctl/model"
)

// RevivedAnnotation marks a namespace that was created only to delete what was stranded under its name.
const RevivedAnnotation = "meshctl.io/revived"

// RepairRequest asks for terminating namespaces to be freed.
type RepairRequest struct {
	Namespaces []string     `json:"namespaces,omitempty"`
	All        bool         `json:"all,omitempty"`
	Force      checks.Force `json:"force,omitzero"`
	// ForceFinalize empties a namespace's finalizers if something holds it that no repair removes.
	ForceFinalize bool `json:"forceFinalize,omitempty"`
}

// repair frees namespaces and CRDs whose deletion hangs.
type repair struct {
	*builder
	force checks.Force
	// hanging are the terminating namespaces and CRDs; revived are the names of namespaces to create and delete again.
	hanging []*model.Object
	revived []string
	content []*model.Object
	// holds are the finalizers on all of those, once build has run.
	holds []cleanup.Hold
	// everyOrphan widens the repair from the webhooks that are in the way to all whose Service is gone.
	everyOrphan bool
	// expired is set once a wait has run out, after which every finalizer counts as overdue.
	expired bool
	// taken are objects that another part of the plan deletes.
	taken func(*model.Object) bool
}

// Repair plans the least force that frees the namespaces.
func Repair(inv *cleanup.Inventory, req RepairRequest, setting Setting) *Plan {
	names := slices.Clone(req.Namespaces)
	for _, ns := range inv.OfType(model.TypeNamespace) {
		if req.All && (ns.Terminating() || ns.Annotations[RevivedAnnotation] != "") {
			names = append(names, ns.Name)
		}
	}
	slices.Sort(names)
	names = slices.Compact(names)
	r := &repair{
		builder: newBuilder(inv, setting, ""), force: req.Force, taken: func(*model.Object) bool { return false },
	}
	r.plan.Title = "Repair namespace " + prose.Some(names, 5)
	if len(names) == 0 {
		r.plan.Title, r.plan.Notes = "Repair namespaces", []string{"No namespace is terminating."}
	}
	stranded := cleanup.Stranded(inv)
	for _, name := range names {
		r.admit(name, stranded[name])
	}
	r.report(r.gaps())
	if len(r.hanging)+len(r.revived) == 0 {
		r.restoreConversions(nil)
		return r.finish()
	}
	prior := r.build()
	if req.ForceFinalize {
		prior = r.forceFinalize(prior)
	}
	r.await(prior)
	return r.finish()
}

// repairReads are the types without which neither an orphan nor a namespace's fate can be told.
var repairReads = []model.Type{
	model.TypeNamespace, model.TypeService, model.TypeAPIService, model.TypeMutatingWebhooks,
	model.TypeValidatingWebhooks,
}

// gaps also blocks on whatever could lie unseen in a namespace that is to be created and deleted.
func (r *repair) gaps() model.Findings {
	vital := slices.Clone(repairReads)
	for _, gap := range r.inv.Gaps {
		if r.inv.Resources[gap.Type].Namespaced && slices.ContainsFunc(r.revived, gap.Covers) {
			vital = append(vital, gap.Type)
		}
	}
	return checks.Gaps(r.inv, model.Blocker, vital...)
}

// admit sorts a name into the repair, or says why there is nothing to do for it.
func (r *repair) admit(name string, stranded []*model.Object) {
	switch ns := r.inv.Namespace(name); {
	case ns == nil && len(stranded) == 0:
		var terminating []string
		for _, other := range r.inv.OfType(model.TypeNamespace) {
			if other.Terminating() {
				terminating = append(terminating, other.Name)
			}
		}
		r.plan.Notes = append(r.plan.Notes, "Namespace "+name+" does not exist."+prose.DidYouMean(name, terminating))
	case ns == nil:
		r.revived = append(r.revived, name)
		r.content = append(r.content, stranded...)
		r.affect(stranded...)
		r.report(checks.Stranded(name, stranded, model.Warning), checks.VolumeData(r.inv, stranded))
	case ns.Terminating():
		r.hanging = append(r.hanging, ns)
		r.content = append(r.content, r.inv.In(name)...)
	case r.abandonedRevival(ns):
		r.revived = append(r.revived, name)
		r.content = append(r.content, r.inv.In(name)...)
	default:
		r.plan.Notes = append(r.plan.Notes, "Namespace "+name+" is not terminating, and is left as it is.")
		r.report(r.wouldHang(ns), checks.OlderThanNamespace(r.inv, ns))
	}
}

// abandonedRevival recognises a namespace that an interrupted repair created, and that nobody has used since.
func (r *repair) abandonedRevival(ns *model.Object) bool {
	return ns.Annotations[RevivedAnnotation] != "" &&
		!slices.ContainsFunc(r.inv.In(ns.Name), func(o *model.Object) bool {
			return o.Created.After(ns.Created) && !r.inv.Renewed(o)
		})
}

// diagnose returns what a repair of one namespace alone would find.
func (r *repair) diagnose(ns *model.Object) model.Findings {
	trial := &repair{
		builder: newBuilder(r.inv, r.setting, ""), hanging: []*model.Object{ns}, content: r.inv.In(ns.Name),
		taken: r.taken,
	}
	trial.build()
	return trial.plan.Findings
}

// wouldHang diagnoses a live namespace as if it had been deleted.
func (r *repair) wouldHang(ns *model.Object) model.Findings {
	findings := r.diagnose(ns)
	for _, api := range r.inv.OfType(model.TypeAPIService) {
		if b := api.APIService.Backend; b != nil && b.Namespace == ns.Name &&
			!slices.Contains(r.inv.BrokenAPIs(), api) {
			findings = append(findings, model.Finding{
				Code: model.OrphanedAPIService, Object: api.Ref,
				Message: fmt.Sprintf("%s is served by %s, and would be orphaned.", api.Ref, b.Key()),
			}.Advised("Uninstall what it belongs to before you delete the namespace."))
		}
	}
	for i := range findings {
		findings[i].Severity, findings[i].Choices = model.Warning, nil
		findings[i].Message = "If namespace " + ns.Name + " were deleted, this could hang it: " + findings[i].Message
	}
	return findings
}

// build reports every cause, and adds the repairs in the order in which one clears the way for the next.
func (r *repair) build() after {
	r.save(r.content...)
	holds := cleanup.Holds(r.inv, slices.Concat(r.content, r.hanging))
	for i := range holds {
		holds[i].Overdue = holds[i].Overdue || r.expired
	}
	r.holds = holds
	prior := slices.Concat(r.removeWebhooks(holds), r.removeAPIServices())
	prior = r.bypassConversions(prior)
	r.dryRunDeletions()

	issued := slices.Clone(prior)
	for _, name := range r.revived {
		issued = append(issued, r.add(Step{
			Action: ReviveNamespace, Object: model.NamespaceRef(name), Component: "stranded objects",
			Reason: "creating and deleting the namespace removes what is stranded under its name",
		}, prior)...)
	}
	prior = slices.Clone(issued)
	r.report(checks.Finalizers(holds, r.force), checks.Pods(r.inv, cleanup.LingeringPods(r.inv, r.content), r.force))
	for _, o := range slices.Concat(r.content, r.hanging) {
		if o.CRD == nil {
			issued = append(issued, r.forceSteps(o, r.force, "held objects", prior)...)
		}
	}
	return issued
}

// await wakes the controllers, which otherwise back off for up to a minute, and watches everything go.
func (r *repair) await(prior after) after {
	nudged := slices.Clone(prior)
	wait := Step{
		Action: WaitRepaired, Component: "deletion", Reason: "the repair counts only once they are gone",
		Targets: model.Targets(r.hanging),
	}
	for _, o := range r.hanging {
		if len(prior) > 0 || r.inv.Time.Sub(o.Deleted) > 10*time.Second {
			nudged = append(nudged, r.add(on(Nudge, o, "deletion", "its controller looks again at once"), prior)...)
		}
	}
	for _, name := range r.revived {
		wait.Targets = append(wait.Targets, model.Target{Ref: model.NamespaceRef(name)})
	}
	if len(wait.Targets) > 0 {
		prior = r.add(wait, nudged)
	}
	r.restoreConversions(prior)
	return prior
}

// restoreConversions puts back the conversion webhooks that this plan, or an interrupted run before it, turns off.
func (r *repair) restoreConversions(prior after) {
	off := slices.Clone(r.setting.Ledgers[""].Unconverted)
	for _, step := range r.plan.Steps {
		if step.Action == DisableConversion && !slices.Contains(off, step.Target()) {
			off = append(off, step.Target())
		}
	}
	for _, crd := range off {
		r.add(Step{
			Action: RestoreConversion, Object: crd.Ref, UID: crd.UID, Component: "conversion", When: Always,
			Reason: "conversion is off only for as long as the deletion takes",
		}, prior)
	}
}
