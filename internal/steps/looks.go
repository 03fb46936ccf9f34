package steps

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/meshctl/meshctl/internal/cluster"
	"github.com/meshctl/meshctl/internal/observe"
	"github.com/meshctl/meshctl/internal/prose"
	"github.com/meshctl/meshctl/internal/rules/verify"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

var _ = declare(action[struct{}]{
	traits: traits{
		name:    plan.Sweep,
		wording: Wording{Clause: says("sweep up what controllers made meanwhile"), Slow: true},
	},
	args: func(plan.Step) struct{} { return struct{}{} },
	do:   sweep,
})

// sweep deletes what the departing software made for itself after the plan's look.
func sweep(ctx context.Context, t *Task, _ struct{}) error {
	runtime := t.Plan.Expected.Runtime
	matches := slices.Concat(runtime.Home, runtime.Anywhere)
	now, err := t.Client.Observe(ctx, cluster.Look{Fields: matches.WithFields(), Types: func(r model.Resource) bool {
		matched := func(m model.Match) bool { return m.Kind.Matches(string(r.Type)) }
		return r.Type.IsRegistration() || slices.ContainsFunc(matches, matched)
	}})
	if err != nil {
		return err
	}
	if err := t.Teardown().NewGap(now); err != nil {
		return err
	}
	late := t.Teardown().Late(now)
	if err := t.backUpLate(ctx, late); err != nil {
		return err
	}
	return deleteAndAwait(ctx, t, departure{objects: model.Targets(late)})
}

var _ = declare(action[[]string]{
	traits: traits{name: plan.WatchNodes, wording: Wording{Line: says("watch nodes")}},
	args:   func(s plan.Step) []string { return s.Names },
	do:     watchNodes,
})

// watchNodes stops the teardown if nodes still call a network plugin that has been removed.
func watchNodes(ctx context.Context, t *Task, daemonSets []string) error {
	events, err := t.Client.Warnings(ctx)
	if err != nil {
		return fmt.Errorf("read the events that would show a node still calling the plugin: %w", err)
	}
	var nodes []string
	for _, f := range verify.PluginCalls(events, daemonSets, t.Started) {
		t.Report.AddFindings(f)
		nodes = append(nodes, f.Object.Name)
	}
	if len(nodes) > 0 {
		return fmt.Errorf("the plugin is still configured on %s, so its credentials stay", prose.Some(nodes, 5))
	}
	return nil
}

var _ = declare(action[[]model.Target]{
	traits: traits{name: plan.Recheck, wording: Wording{Clause: says("look again")}},
	args:   targets,
	do:     recheck,
})

// recheck looks into the namespaces that are about to go or, without any, at whether the rest of the plan still holds.
func recheck(ctx context.Context, t *Task, namespaces []model.Target) error {
	if len(namespaces) == 0 {
		return recheckPlan(ctx, t)
	}
	if err := awaitDiscovery(ctx, t); err != nil {
		return err
	}
	look := observe.Look{NoReleases: true, Types: func(r model.Resource) bool {
		return r.Namespaced || r.Type.IsRegistration() || r.Type == model.TypeCRD
	}}
	for _, ns := range namespaces {
		look.Namespaces = append(look.Namespaces, ns.Name)
	}
	saved := t.Saved()
	var arrivals model.Findings
	var content []*model.Object
	err := t.Inspect(ctx, look, func(now observe.View) error {
		arrivals, content = nil, nil
		for _, name := range look.Namespaces {
			arrivals = append(arrivals, t.Teardown().Arrivals(now.Inv, name, saved)...)
			content = append(content, now.Inv.In(name)...)
		}
		return verify.HiddenContent(now.Inv.Snapshot)
	})
	if err != nil {
		return err
	}
	if len(arrivals) == 0 {
		return t.backUpLate(ctx, slices.DeleteFunc(content, func(o *model.Object) bool { return saved[o.UID] }))
	}
	t.Report.AddFindings(arrivals...)
	var arrived []model.Ref
	for _, f := range arrivals {
		arrived = append(arrived, f.Object)
	}
	return fmt.Errorf("%s arrived after the plan was made", prose.Some(arrived, 5))
}

func recheckPlan(ctx context.Context, t *Task) error {
	fresh, err := t.Replan(ctx)
	if err != nil {
		return err
	}
	if objections := verify.Objections(t.Plan, fresh); len(objections) > 0 {
		t.Report.AddFindings(objections...)
		return errors.New("the cluster has changed meanwhile; the mesh is still in place")
	}
	return nil
}

// awaitDiscovery waits until discovery has caught up with the deleted APIServices. It cannot be watched.
func awaitDiscovery(ctx context.Context, t *Task) (err error) {
	deleted := map[string]bool{}
	for _, step := range t.Plan.Steps {
		if o := t.Before.Inv.ByUID(step.UID); o != nil && o.APIService != nil {
			deleted[o.APIService.GroupVersion] = true
		}
	}
	var lagging []string
	caughtUp := cluster.Poll(ctx, shortPause, shortPause, func() bool {
		lagging, err = t.Client.FailingAPIs(ctx)
		lagging = slices.DeleteFunc(lagging, func(groupVersion string) bool { return !deleted[groupVersion] })
		if len(lagging) > 0 {
			t.Progress(lagging)
		}
		return len(lagging) == 0
	})
	if !caughtUp {
		return &cluster.TimeoutError{Pending: lagging}
	}
	return err
}
