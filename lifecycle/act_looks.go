package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/cluster"
	"github.com/meshctl/meshctl/internal/prose"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

// sweep deletes what the departing software made for itself after the plan's look.
func (e *execution) sweep(ctx context.Context, _ plan.Step, progress progress) error {
	expected := e.plan.Expected
	matches := slices.Concat(expected.Runtime.Home, expected.Runtime.Anywhere)
	s, err := e.client.Observe(ctx, cluster.Look{Fields: matches.WithFields(), Types: func(r model.Resource) bool {
		return r.Type.IsRegistration() || slices.ContainsFunc(matches, func(m model.Match) bool { return m.Kind.Matches(string(r.Type)) })
	}})
	if err != nil {
		return err
	}
	if err := e.newGap(s); err != nil {
		return err
	}
	late := slices.DeleteFunc(slices.Clone(s.Objects()), func(o *model.Object) bool {
		if e.inv.ByUID(o.UID) != nil || o.Annotations[model.ReleaseNameAnnotation] != "" || slices.Contains(expected.Spared, o.Key()) {
			return true
		}
		backends := o.Backends()
		callsOnlyDeparted := len(backends) > 0 && len(backends) >= len(o.Webhooks) &&
			!slices.ContainsFunc(backends, func(b model.Backend) bool { return !slices.Contains(expected.Services, b.Key()) })
		return !callsOnlyDeparted && !expected.Runtime.Includes(o, expected.Homes)
	})
	if err := e.backUpLate(ctx, late); err != nil {
		return err
	}
	for _, o := range late {
		if err := e.deleteTarget(ctx, o.Target()); err != nil {
			return err
		}
	}
	return e.awaitGone(ctx, model.Targets(late), nil, progress)
}

// newGap fails on what a later look cannot read. The plan has spoken of the gaps that it saw, and a conversion webhook may just have gone by plan.
func (e *execution) newGap(s *model.Snapshot) error {
	for _, gap := range s.Gaps {
		crd := e.inv.Definition(gap.Type)
		if _, known := e.inv.Unread(gap.Type, ""); gap.Type != "" && !known && (crd == nil || crd.CRD.Conversion == nil) {
			return fmt.Errorf("%s can no longer be read: %s", gap.Type, gap.Cause)
		}
	}
	return nil
}

// watchNodes stops the teardown if nodes still call a network plugin that has been removed.
func (e *execution) watchNodes(ctx context.Context, step plan.Step, _ progress) error {
	events, err := e.client.Warnings(ctx)
	if err != nil {
		return fmt.Errorf("read the events that would show a node still calling the plugin: %w", err)
	}
	var nodes []string
	for _, event := range events {
		sandbox := event.Reason == "FailedCreatePodSandBox" || event.Reason == "FailedKillPod"
		names := slices.ContainsFunc(step.Names, func(name string) bool { return strings.Contains(event.Message, strings.TrimSuffix(name, "-node")) })
		if !sandbox || !names || event.Last.Before(e.started.Add(-time.Second)) || slices.Contains(nodes, event.Node) {
			continue
		}
		nodes = append(nodes, event.Node)
		e.addFindings(model.Finding{
			Code: model.NodeState, Severity: model.Error, Object: model.Ref{APIVersion: "v1", Kind: "Node", Name: event.Node},
			Message: fmt.Sprintf("Node %s still calls the removed network plugin, for %s: %s", event.Node, event.Object, event.Message),
			Remedy:  "Remove the plugin from /etc/cni/net.d on that node, then run the command again.",
		})
	}
	if len(nodes) > 0 {
		return fmt.Errorf("the plugin is still configured on %s, so its credentials stay", prose.Some(nodes, 5))
	}
	return nil
}

func (e *execution) recheck(ctx context.Context, step plan.Step, progress progress) error {
	if len(step.Targets) == 0 {
		return e.replan(ctx)
	}
	var names []string
	for _, target := range step.Targets {
		names = append(names, target.Name)
	}
	if err := e.awaitDiscovery(ctx, progress); err != nil {
		return err
	}
	s, err := e.client.Observe(ctx, cluster.Look{Namespaces: names, Types: func(r model.Resource) bool {
		return r.Namespaced || r.Type.IsRegistration() || r.Type == model.TypeCRD
	}})
	if err != nil {
		return err
	}
	for _, gap := range s.Gaps {
		if gap.GroupVersion != "" || s.Resources[gap.Type].Removable {
			return fmt.Errorf("%s%s cannot be read, so the namespaces stay: %s", gap.GroupVersion, gap.Type, gap.Cause)
		}
	}
	inv, known := cleanup.NewInventory(s), e.knownUIDs()
	expected := slices.Concat(e.plan.Expected.Ignore, e.plan.Expected.Runtime.Home, e.plan.Expected.Runtime.Anywhere)
	for _, service := range e.plan.Expected.Services {
		// A lagging controller makes a deleted Service's Endpoints again, and before Kubernetes 1.33 leaves no mark on them.
		expected = append(expected, model.Match{Kind: model.Pattern(model.TypeEndpoints), Namespace: model.Pattern(service.Namespace), Name: model.Pattern(service.Name)})
	}
	var arrived []model.Ref
	var unsaved []*model.Object
	for _, name := range names {
		for _, o := range cleanup.Arrivals(inv, name, known, expected) {
			// What already pointed here when the plan was made has been reviewed.
			if seen := e.inv.ByUID(o.UID); seen == nil || o.Namespace != "" || len(seen.Backends()) < len(o.Backends()) {
				arrived = append(arrived, o.Ref)
				e.addFindings(e.arrivalFinding(o, name))
			}
		}
		unsaved = append(unsaved, slices.DeleteFunc(slices.Clone(s.In(name)), func(o *model.Object) bool { return known[o.UID] })...)
	}
	if len(arrived) > 0 {
		return fmt.Errorf("%s arrived after the plan was made", prose.Some(arrived, 5))
	}
	return e.backUpLate(ctx, unsaved)
}

func (e *execution) arrivalFinding(o *model.Object, namespace string) model.Finding {
	f := model.Finding{
		Code: model.ForeignResource, Severity: model.Error, Object: o.Ref, Remedy: "Run the command again, to plan with it.",
		Message: fmt.Sprintf("%s arrived after the plan was made, so namespace %s was not deleted.", o.Ref, namespace),
	}
	if planned := e.inv.Get(o.Key()); planned != nil && planned.UID != o.UID {
		f = returnedFinding(o)
	}
	if o.Namespace == namespace {
		f.Remedy += " If a controller copies it into every namespace, let it go with this one: add " + prose.Command("--ignore", o.Kind+"/"+o.Name) + "."
	}
	return f
}

func returnedFinding(o *model.Object) model.Finding {
	return model.Finding{
		Code: model.GitOpsManaged, Severity: model.Error, Object: o.Ref,
		Message: fmt.Sprintf("%s was deleted, and has come back with a new UID (%s). Something applies it again.", o.Ref, o.UID),
		Remedy:  "Suspend the GitOps tool or operator that manages it, then run the command again.",
	}
}

// awaitDiscovery waits until discovery has caught up with the deleted APIServices. It cannot be watched.
func (e *execution) awaitDiscovery(ctx context.Context, progress progress) error {
	for {
		failing, err := e.client.FailingAPIs(ctx)
		lagging := slices.DeleteFunc(failing, func(groupVersion string) bool {
			return !slices.ContainsFunc(e.plan.Steps, func(s plan.Step) bool {
				o := e.inv.ByUID(s.UID)
				return o != nil && o.APIService != nil && o.APIService.GroupVersion == groupVersion
			})
		})
		if err != nil || len(lagging) == 0 {
			return err
		}
		progress(lagging)
		if !pause(ctx, 100*time.Millisecond) {
			return &cluster.TimeoutError{Pending: lagging}
		}
	}
}

// pause reports whether the time passed before the context ended.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

// replan makes sure, after rollouts that may have taken long, that the rest of the plan still holds.
func (e *execution) replan(ctx context.Context) error {
	fresh, err := e.decide(ctx, e.request)
	if err != nil {
		return err
	}
	objections := slices.DeleteFunc(slices.Concat(fresh.plan.Findings, plan.Stale(e.plan, fresh.plan)), func(f model.Finding) bool {
		return f.Severity != model.Blocker && f.Code != model.MeshedWorkload
	})
	if len(objections) > 0 {
		e.addFindings(plan.AsErrors(objections)...)
		return errors.New("the cluster has changed meanwhile; the mesh is still in place")
	}
	return nil
}
