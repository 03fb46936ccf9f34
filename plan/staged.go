package plan

import (
	"slices"
	"strings"

	"github.com/meshctl/meshctl/checks"
	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/model"
)

// Phase is one plan's share of a staged job.
type Phase struct {
	// Name is the stage's, and labels the steps.
	Name string
	// First run one after another. Then each group of Restarts follows the one before, and Last come at the end.
	First    []Step
	Restarts [][]Restarting
	Last     []Step
	// Serving are objects of the control plane that must be usable again before Last.
	Serving []model.Ref
	// Injected is set if the restarts need the injector, whose probes the snapshot then has.
	Injected    bool
	MaxParallel int
}

// Restarting is a workload whose pods are to be replaced.
type Restarting struct {
	*cleanup.Workload
	Why  string
	Goal ProxyGoal
	// Edited is set if its template changes in the same write.
	Edited bool
}

// Extend adds a phase's steps to a plan, with the guards of a restart.
func Extend(inv *cleanup.Inventory, m *cleanup.Mesh, p *Plan, phase Phase, setting Setting) {
	b, prior := continueFrom(inv, p, setting)
	begun := len(p.Steps)
	prior = b.series(phase.Name, phase.First, prior)
	var all []Step
	var calls []cleanup.Call
	for _, group := range phase.Restarts {
		var rolls []Step
		var oldPods []*model.Object
		for _, r := range group {
			step := on(Roll, r.Object, phase.Name, r.Why)
			if r.Edited {
				step.Action = Edit
			}
			step.Mesh, step.Proxy, step.Targets = m.Profile.Name, &r.Goal, b.budgetsOf(r.Workload)
			rolls, calls, oldPods = append(rolls, step), append(calls, rollCalls(r.Workload)...), append(oldPods,
				r.Pods...)
		}
		if len(rolls) == 0 {
			continue
		}
		prior = b.roll(rolls, phase.MaxParallel, prior)
		// A pod that is ending still serves, and still trusts what it was given.
		prior = b.add(Step{
			Action: Wait, Component: phase.Name, Reason: "the old pods", Targets: model.Targets(oldPods),
		}, prior)
		all = append(all, rolls...)
	}
	b.series(phase.Name, phase.Last, b.awaitUsable(phase.Name, phase.Serving, "", prior))
	b.guardEdits(m, p.Steps[begun:], calls)
	b.dryRunRolls(m, all)
	if phase.Injected {
		b.report(slices.DeleteFunc(b.injectionFaults(m), func(f model.Finding) bool {
			return f.Code == model.Unverified
		}))
	}
	b.report(checks.Gaps(inv, model.Blocker, model.TypePod, model.TypeNamespace, model.TypeSecret, model.TypeConfigMap,
		model.TypeDeployment, model.TypeMutatingWebhooks, model.TypeDisruptionBudget))
	b.finish()
}

func (b *builder) series(component string, steps []Step, prior after) after {
	for _, step := range steps {
		step.Component = component
		if o := b.inv.ByUID(step.UID); o != nil && step.Writes() {
			b.affect(o)
		}
		if step.Action == AmendRelease || step.Action == Reissue {
			for _, overwritten := range step.Targets {
				b.save(b.inv.ByUID(overwritten.UID))
			}
		}
		prior = b.add(step, prior)
	}
	return prior
}

// guardEdits looks for what would refuse or undo the edits among some steps.
func (b *builder) guardEdits(m *cleanup.Mesh, steps []Step, calls []cleanup.Call) {
	own := func(gatekeeper *model.Object) bool { return m.PartOf(b.inv, gatekeeper) != nil }
	dryRuns := b.newDryRuns(own)
	var edited []*model.Object
	var releases []*model.Release
	for _, step := range steps {
		if o := b.inv.ByUID(step.UID); o != nil && step.Action == Edit {
			edited = append(edited, o)
			dryRuns.calls("", callsOn("UPDATE", o)...)
		} else if namespace, name, _ := strings.Cut(step.Release, "/"); step.Action == AmendRelease {
			releases = append(releases, b.inv.Release(namespace, name))
		}
	}
	dryRuns.finish()
	calls = slices.Concat(calls, callsOn("UPDATE", edited...))
	handled := func(hook cleanup.Interceptor) bool { return own(hook.Configuration) }
	b.report(checks.Refusers(b.inv, slices.DeleteFunc(b.inv.Refusers(calls), handled)),
		checks.GitOps(cleanup.ManagersOf(b.inv, edited, releases)))
	b.suspect(calls, handled)
}
