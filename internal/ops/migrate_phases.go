package ops

import (
	"context"
	"slices"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/jobs/migrate"
	"github.com/meshctl/meshctl/internal/observe"
	"github.com/meshctl/meshctl/internal/run"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

// advance plans the next phase of a namespace, and names it. It returns nil once the namespace has moved.
func (v *migrating) advance(ctx context.Context, n *migrate.Namespace) (*run.Stage, string, error) {
	ns := v.now.Inv.Namespace(n.Name)
	if ns == nil || ns.Terminating() {
		return nil, "", nil
	}
	steps := v.move.Steps(ns)
	stage, name, err := v.nextOf(ctx, n, ns, steps)
	if stage != nil {
		stage.Plan.Findings = append(stage.Plan.Findings, steps.Obstacles...)
	}
	return stage, name, err
}

func (v *migrating) nextOf(
	ctx context.Context, n *migrate.Namespace, ns *model.Object, steps migrate.Steps,
) (*run.Stage, string, error) {
	p := v.phase(n.Name, v.move.To)
	mark := func(phase, reason string, marks migrate.Marks) (*run.Stage, string, error) {
		n.Marking(ns, marks, phase != "swap")
		err := p.edit(ctx, reason, marks.Apply, ns)
		stage := p.stage(ctx)
		stage.Plan.Notes = append(stage.Plan.Notes, marks.Describe(ns))
		return stage, phase, err
	}
	switch {
	case steps.Enabling.Change(ns):
		return mark("enable", "it lets its pods ask for "+v.To, steps.Enabling)
	case len(steps.Templates) > 0:
		for _, t := range steps.Templates {
			n.Editing(t)
		}
		v.editTemplates(p, steps.Templates, "its template must get one proxy, before and after the namespace moves")
		return p.stage(ctx), "templates", nil
	case len(n.Rolling(v.now.Inv)) > 0 && steps.Swap.Change(ns):
		return v.awaitRolling(ctx, p, n), "rolling", nil
	case steps.Joining.Change(ns):
		return mark("join", "its pods are enrolled once they have no sidecar", steps.Joining)
	case steps.Swap.Change(ns):
		return mark("swap", "it leaves "+v.move.From.Name()+" for "+v.move.To.Name()+" in one write", steps.Swap)
	}
	return v.restart(ctx, p, n, func(m migrate.Move) migrate.Move { return m }), restartPhase, nil
}

// phase begins one that takes pods to a side.
func (v *migrating) phase(stage string, side migrate.Side) *phase {
	p := newPhase(v.now, side.Mesh, stage, v.Pacing)
	p.Restarts, p.Injected = make([][]plan.Restarting, 1), !side.Ambient
	return p
}

// editTemplates adds the edits. Those of workloads with pods are paced as restarts.
func (v *migrating) editTemplates(p *phase, templates []migrate.Template, reason string) {
	for _, t := range templates {
		o := t.Workload
		p.work.Edits[o.Key()] = t.Marks.Apply
		pods := v.now.Inv.PodsOf(o.Key())
		if len(pods) == 0 {
			p.First = append(p.First, plan.Step{Action: plan.Edit, Object: o.Ref, UID: o.UID, Reason: reason})
			continue
		}
		side := migrate.Side{Mesh: p.mesh}
		p.Restarts[0] = append(p.Restarts[0], plan.Restarting{
			Workload: &cleanup.Workload{Ref: o.Ref, Object: o, Pods: pods}, Why: reason, Edited: true,
			Goal: plan.ProxyGoal{Present: side.Takes(v.now.Inv, t.Marks.On(o.Workload.Template))},
		})
	}
}

// awaitRolling waits for the rollouts that an interrupted run began.
func (v *migrating) awaitRolling(ctx context.Context, p *phase, n *migrate.Namespace) *run.Stage {
	stage := p.stage(ctx)
	stage.Gate = func(now observe.View) []string { return n.Rolling(now.Inv) }
	return stage
}

// sortOutMigrating divides a namespace's workloads that have yet to move. One that only awaits its node agent is in
// neither list.
func sortOutMigrating(m migrate.Move, namespace string) ([]*cleanup.Workload, []holdout) {
	stale := m.Stale(namespace)
	return sortOut(m.Inv, func(pod *model.Object) bool { return stale(pod) && (!m.To.Ambient || m.From.Has(pod)) },
		func(w *cleanup.Workload) (string, model.Advice) { return w.WhyUnrollable(m.From.Mesh, true) })
}

// restart rolls a namespace's workloads in a direction, and holds the gate. It returns nil if all have arrived.
func (v *migrating) restart(
	ctx context.Context, p *phase, n *migrate.Namespace, direct func(migrate.Move) migrate.Move,
) *run.Stage {
	pending := func(m migrate.Move) []string {
		_, holdouts := sortOutMigrating(m, n.Name)
		waits := slices.Concat(heldBy(m.Inv, m.Stale(n.Name), holdouts), n.Rolling(m.Inv))
		for _, w := range cleanup.Workloads(m.Inv, m.Stale(n.Name)) {
			if m.To.Ambient && !m.From.Has(w.Pods[0]) {
				waits = append(waits, w.Ref.String()+" to be enrolled by its node agent")
			}
		}
		return waits
	}
	move := direct(v.move)
	rollable, holdouts := sortOutMigrating(move, n.Name)
	if len(rollable)+len(pending(move)) == 0 {
		return nil
	}
	for _, w := range rollable {
		p.Restarts[0] = append(p.Restarts[0], plan.Restarting{
			Workload: w, Why: "its new pods are in " + move.To.Name(), Goal: plan.ProxyGoal{Present: !move.To.Ambient},
		})
	}
	stage := p.stage(ctx)
	stage.Plan.Findings = append(stage.Plan.Findings, warnOf(holdouts)...)
	stage.Gate = func(now observe.View) []string { return pending(direct(v.sides(v.now, now))) }
	return stage
}

// back takes the namespaces back, the last first, through the same states in reverse.
func (v *migrating) back(ctx context.Context) (*run.Stage, error) {
	if v.record == nil {
		return v.over(v.now, "No migration is under way. A finished one goes back only as a new one, with --from "+
			"and --to exchanged."), nil
	}
	v.job.Back, v.staged.Resume = true, append(v.staged.Resume, "--abort")
	v.title = "Take workloads back from " + v.move.To.Name() + " to " + v.move.From.Name()
	begun := slices.DeleteFunc(slices.Clone(v.job.Namespaces), func(n *migrate.Namespace) bool { return !n.Begun })
	slices.Reverse(begun)
	for _, n := range begun {
		v.progress = append(v.progress, run.Progress{
			Name: "undo-" + n.Name, State: plan.Pending, Summary: "give its opt-ins back, and restart what has moved",
		})
	}
	for i, n := range begun {
		stage, name, err := v.retreat(ctx, n)
		if err != nil {
			return nil, err
		} else if stage != nil {
			return v.framed(stage, v.progress[i].Name, name)
		}
		v.progress[i].State = plan.Done
	}
	return v.over(v.now), nil
}

func (v *migrating) retreat(ctx context.Context, n *migrate.Namespace) (*run.Stage, string, error) {
	inv, p := v.now.Inv, v.phase("undo-"+n.Name, v.move.From)
	ns := inv.Namespace(n.Name)
	if ns == nil || ns.Terminating() {
		return nil, "", nil
	}
	const reason = "it gets its earlier marks"
	mark := func(phase string, marks migrate.Marks) (*run.Stage, string, error) {
		err := p.edit(ctx, reason, marks.Apply, ns)
		return p.stage(ctx), phase, err
	}
	if n.Before.Change(ns) && n.Returning().Change(ns) {
		return mark("swap", n.Returning())
	}
	if templates := migrate.Restoring(inv, n.Templates); len(templates) > 0 {
		v.editTemplates(p, templates, reason)
		return p.stage(ctx), "templates", nil
	}
	if stage := v.restart(ctx, p, n, migrate.Move.Reversed); stage != nil {
		return stage, restartPhase, nil
	}
	if n.Before.Change(ns) {
		return mark("bridge", n.Before)
	}
	if templates := migrate.Restoring(inv, n.Outside); len(templates) > 0 {
		v.editTemplates(p, templates, reason)
		return p.stage(ctx), "outside", nil
	}
	return nil, "", nil
}
