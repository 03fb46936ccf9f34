package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/meshctl/meshctl/checks"
	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/model"
)

// mostDryRuns bounds what a plan puts to admission, so that a policy on a kind with many instances does not slow it
// without end.
const mostDryRuns = 2000

// dryRuns collects the writes of a plan that admission should be asked about.
type dryRuns struct {
	*builder
	// moot is true of a webhook configuration or a policy that is gone or replaced by the time of the write.
	moot func(gatekeeper *model.Object) bool
	runs []model.DryRun
}

func (b *builder) newDryRuns(moot func(*model.Object) bool) *dryRuns {
	return &dryRuns{builder: b, moot: moot}
}

// calls adds those of the calls that something could refuse.
// release names the chart that gives the objects' content, if any.
func (r *dryRuns) calls(release string, calls ...cleanup.Call) { r.add(release, false, calls) }

// validated are the kinds in which a chart's values easily give what the API server itself refuses.
const validated model.Pattern = "Deployment.apps|StatefulSet.apps|DaemonSet.apps|CronJob.batch|Service|" +
	"HorizontalPodAutoscaler.autoscaling|PodDisruptionBudget.policy|PersistentVolumeClaim"

// written adds the write of a chart's object, also where only the API server's own validation could refuse it.
func (r *dryRuns) written(release string, o model.Rendered, calls []cleanup.Call) {
	r.add(release, validated.Matches(string(o.Type())) && o.Immutable == "" && r.inv.Namespace(o.Namespace) != nil,
		calls)
}

func (r *dryRuns) add(release string, always bool, calls []cleanup.Call) {
	for _, call := range calls {
		version := call.Object.APIVersion[strings.LastIndex(call.Object.APIVersion, "/")+1:]
		group := call.Object.Type().Group()
		// An aggregated API has admission of its own, and need not know what a dry run is.
		api := r.inv.Get(model.Key{Type: model.TypeAPIService, Name: version + "." + group})
		if (api == nil || api.APIService.Backend == nil) && (always || r.inv.MayRefuse(call, r.moot)) {
			r.runs = append(r.runs, model.DryRun{
				Operation: string(call.Operation), Target: call.Object.Target(), Release: release,
			})
		}
	}
}

// pods adds a pod of a workload. Pod Security can be set for the whole cluster, where no object shows it.
func (r *dryRuns) pods(release string, workload model.Target) {
	r.runs = append(r.runs, model.DryRun{Operation: "CREATE", Target: workload, OfPod: true, Release: release})
}

// finish lists the dry runs in the plan, and reports those that the snapshot shows to have failed.
func (r *dryRuns) finish() {
	if len(r.runs) > mostDryRuns {
		r.plan.Notes = append(r.plan.Notes,
			fmt.Sprintf("Only %d of %d writes were put to admission beforehand.", mostDryRuns, len(r.runs)))
		r.runs = r.runs[:mostDryRuns]
	}
	r.plan.DryRuns = append(r.plan.DryRuns, r.runs...)
	r.report(checks.Admission(r.runs, r.inv.DryRunErrors, func(refuser string) bool {
		return slices.ContainsFunc(r.inv.In(""), func(o *model.Object) bool {
			named := o.Policy != nil && o.Name == refuser ||
				slices.ContainsFunc(o.Webhooks, func(w model.Webhook) bool { return w.Name == refuser })
			return named && r.moot(o)
		})
	}))
}

// dryRunWrites puts the releases' writes to admission, and the pods that they and their hooks would make.
func (d *deployment) dryRunWrites(replaced map[model.Key]bool) {
	r := d.newDryRuns(func(gatekeeper *model.Object) bool {
		return gatekeeper.Namespace == "" && replaced[gatekeeper.Key()]
	})
	for _, step := range d.plan.Steps {
		if step.Action == CreateNamespace {
			r.calls("", callsOn("CREATE", &model.Object{Ref: step.Object})...)
		}
	}
	for _, c := range d.written {
		for _, o := range c.Objects {
			live := d.inv.Get(o.Key())
			if live == nil {
				r.written(c.Path(), o, callsOn("CREATE", o.Object))
			} else if !slices.Contains(c.Omitted, live) &&
				(o.Diff != "" || o.Type() == model.TypeSecret || slices.Contains(c.Unowned, live)) {
				r.written(c.Path(), o, callsOn("UPDATE", &model.Object{Ref: o.Ref, UID: live.UID, Labels: o.Labels}))
			}
			if o.Type().RunsPods() && (live == nil || o.NewPods) {
				r.pods(c.Path(), cmp.Or(live, o.Object).Target())
			}
		}
		for _, hook := range c.RunningHooks {
			if d.inv.Get(hook.Key()) == nil {
				r.calls(c.Path(), callsOn("CREATE", &model.Object{Ref: hook})...)
			}
			if hook.Type().RunsPods() {
				r.pods(c.Path(), model.Target{Ref: hook})
			}
		}
		r.calls("", callsOn("DELETE", c.Deleted...)...)
	}
	r.finish()
}

// dryRunDeletions puts a teardown's deletions and edits to admission.
func (t *teardown) dryRunDeletions(going []*model.Object) {
	// A pre-delete hook may take the release's own webhook away, or satisfy it.
	hooked := t.r.Choices.Workloads == cleanup.Keep || t.federated() ||
		slices.ContainsFunc(t.parts, func(p *cleanup.Part) bool { return len(t.hookIndexes(p, preDelete)) > 0 })
	for _, custom := range []bool{true, false} {
		// Only custom resources go ahead of the target's own webhooks and policies.
		r := t.newDryRuns(func(gatekeeper *model.Object) bool { return t.r.Goes(gatekeeper) && (!custom || hooked) })
		for _, o := range going {
			if _, controlled := o.Controller(); (t.inv.Definition(o.Type()) != nil) == custom && !controlled &&
				!o.Terminating() {
				r.calls("", callsOn("DELETE", o)...)
			}
		}
		r.finish()
	}
}

// dryRunRolls puts the restart of workloads to admission, with the pods that it would make.
func (b *builder) dryRunRolls(m *cleanup.Mesh, rolls []Step) {
	own := func(gatekeeper *model.Object) bool { return m.PartOf(b.inv, gatekeeper) != nil }
	r := b.newDryRuns(own)
	for _, step := range rolls {
		o, ns := b.inv.ByUID(step.UID), b.inv.Namespace(step.Object.Namespace)
		r.calls("", callsOn("UPDATE", o)...)
		guarded := ns != nil && ns.Labels["pod-security.kubernetes.io/enforce"] != ""
		if guarded || b.inv.MayRefuse(callsOn("CREATE", o.Workload.Template)[0], own) {
			r.pods("", o.Target())
		}
	}
	r.finish()
}

// dryRunDeletions puts to admission the deletions that the namespace controller keeps trying.
func (r *repair) dryRunDeletions() {
	dryRuns := r.newDryRuns(r.taken)
	for _, o := range r.content {
		if !o.Terminating() {
			dryRuns.calls("", callsOn("DELETE", o)...)
		}
	}
	for _, step := range r.plan.Steps {
		if o := r.inv.ByUID(step.UID); o != nil && step.Action == Delete {
			dryRuns.calls("", callsOn("DELETE", o)...)
		}
	}
	dryRuns.finish()
}
