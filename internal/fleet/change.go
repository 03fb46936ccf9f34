package fleet

import (
	"context"
	"encoding/json"
	"errors"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/meshctl/meshctl/internal/input"
	"github.com/meshctl/meshctl/internal/jobs/rotate"
	"github.com/meshctl/meshctl/internal/ops"
	"github.com/meshctl/meshctl/internal/run"
	"github.com/meshctl/meshctl/internal/store"
	"github.com/meshctl/meshctl/plan"
)

// Outcome is how a change ended.
type Outcome struct {
	Clusters []*Cluster
	// Refusal is set if the plans were not confirmed, and PlanFile if they were saved.
	Refusal, PlanFile string
	// Withheld is set if a cluster that could not be planned has kept all from being changed.
	Withheld bool
}

// change is one command that changes the fleet.
type change struct {
	*Fleet
	rotations rotations
	// request returns a cluster's own copy of the operation, and the plan that was reviewed for it, if any.
	request func(*Cluster) (run.Operation, *store.Plan, error)

	mu sync.Mutex
	// requests holds each distinct one once, since a request has its charts.
	requests []map[string]json.RawMessage
}

// Change plans an operation everywhere and then, unless that is all that was asked for, carries it out.
func (f *Fleet) Change(ctx context.Context, op run.Operation) (Outcome, error) {
	if err := op.Prepare(ctx, f.Engine); err != nil {
		return Outcome{}, err
	}
	ch := &change{Fleet: f, request: func(*Cluster) (run.Operation, *store.Plan, error) {
		return ops.Copy(op), nil, nil
	}}
	clusters, err := ch.plan(ctx)
	if err != nil {
		return Outcome{Clusters: clusters}, err
	}
	return ch.conclude(ctx, clusters)
}

// Apply carries out a saved plan. The fleet must be the clusters that it was made for, under whatever names.
func (f *Fleet) Apply(ctx context.Context, saved *store.Plan) (Outcome, error) {
	plans := saved.Clusters
	if len(plans) == 0 {
		plans = []store.ClusterPlan{{Context: saved.ClusterName, Plan: saved}}
	}
	ch := &change{Fleet: f, request: func(c *Cluster) (op run.Operation, _ *store.Plan, err error) {
		i := planFor(plans, c)
		if i < 0 {
			return nil, nil, input.Badf("the plan does not cover this cluster")
		}
		if c.engine, err = c.engine.AsSaved(plans[i].Plan); err != nil {
			return nil, nil, input.Bad(err)
		}
		op, err = ops.Load(plans[i].Plan)
		return op, plans[i].Plan, err
	}}
	clusters, err := ch.plan(ctx)
	for i, p := range plans {
		covered := slices.ContainsFunc(clusters, func(c *Cluster) bool { return planFor(plans, c) == i })
		if err == nil && !covered && Worst(clusters) == run.Planned {
			err = input.Badf("the plan also covers %s, which is not among the contexts", p.Context)
		}
	}
	for i, c := range clusters {
		if at := slices.IndexFunc(clusters[:i], func(other *Cluster) bool {
			return planFor(plans, c) >= 0 && planFor(plans, other) == planFor(plans, c)
		}); at >= 0 && err == nil && Worst(clusters) == run.Planned {
			err = input.Badf("%s and %s are clones of one cluster, and the plan covers only one of them",
				clusters[at].Context, c.Context)
		}
	}
	if err != nil {
		return Outcome{Clusters: clusters}, err
	}
	return ch.conclude(ctx, clusters)
}

// planFor finds a cluster's plan by its ID or, among clones, by its context. If a context now leads to another
// cluster, the review of its plan says so.
func planFor(plans []store.ClusterPlan, c *Cluster) int {
	isOf := func(p store.ClusterPlan) bool { return p.Plan.ClusterID == c.id }
	if i := slices.IndexFunc(plans, isOf); i >= 0 && !slices.ContainsFunc(plans[i+1:], isOf) {
		return i
	}
	return slices.IndexFunc(plans, func(p store.ClusterPlan) bool { return p.Context == c.Context })
}

// plan only reads.
func (ch *change) plan(ctx context.Context) ([]*Cluster, error) {
	var again atomic.Bool
	look := func(c *Cluster) {
		op, reviewed, err := ch.request(c)
		if c.Err = err; err != nil {
			return
		}
		if ch.rotations.join(op) != nil {
			again.Store(true)
		}
		if c.Result, c.preview, c.Err = c.engine.Preview(ctx, op, reviewed); c.Err == nil {
			ch.share(c.preview.Plan)
			c.inTurns, _ = op.(ops.InTurns)
		}
	}
	clusters := ch.Read(ctx, func(c *Cluster, _ *run.Engine) { look(c) })
	if assignTurns(clusters); !again.Load() {
		return clusters, nil
	}
	reached := slices.DeleteFunc(slices.Clone(clusters), func(c *Cluster) bool { return c.id == "" })
	var contexts []string
	for _, c := range reached {
		contexts = append(contexts, c.Context)
	}
	if err := ch.rotations.Settle(contexts); err != nil {
		return clusters, err
	}
	each(reached, sideBySide, func(c *Cluster) bool {
		look(c)
		return true
	})
	return clusters, nil
}

func (ch *change) share(p *store.Plan) {
	ch.mu.Lock()
	defer ch.mu.Unlock()
	for _, known := range ch.requests {
		if reflect.DeepEqual(known, p.Request) {
			p.Request = known
			return
		}
	}
	ch.requests = append(ch.requests, p.Request)
}

func (ch *change) conclude(ctx context.Context, clusters []*Cluster) (Outcome, error) {
	outcome, worst := Outcome{Clusters: clusters}, Worst(clusters)
	writes := slices.ContainsFunc(clusters, func(c *Cluster) bool { return c.preview.Writes })
	switch {
	case worst != run.Failed && ch.Engine.PlanFile != "":
		var plans []store.ClusterPlan
		for _, c := range clusters {
			plans = append(plans, store.ClusterPlan{Context: c.Context, Plan: c.preview.Plan})
		}
		if err := store.PlanFor(plans).Write(ctx, ch.Engine.Plans, ch.Engine.PlanFile); err != nil {
			return outcome, err
		}
		outcome.PlanFile = ch.Engine.PlanFile
	case ch.Engine.PlanOnly || worst != run.Planned:
		outcome.Withheld = worst == run.Failed && !ch.Engine.PlanOnly
	case writes && (ch.Confirm == nil || !ch.Confirm(clusters)):
		outcome.Refusal = run.NotConfirmed
	default:
		ch.inTurns(ctx, clusters)
	}
	return outcome, nil
}

// carryOut takes all clusters through one stage before any begins the next. Each round plans afresh and lets go of the
// locks, so that no more clusters are held in memory than are being changed.
func (ch *change) carryOut(ctx context.Context, clusters []*Cluster) {
	var lists [][]string
	for _, c := range clusters {
		lists = append(lists, pendingStages(c))
		if c.Err = c.engine.AskAgain(ctx, c.Result); c.Err != nil {
			return
		}
	}
	// A cluster that gets something which only this run has must store it before any is changed.
	opening := slices.DeleteFunc(slices.Clone(clusters), func(c *Cluster) bool {
		return !ch.rotations.HandsOut(c.Context)
	})
	if len(opening) > 1 && !each(opening, ch.MaxClusters, func(c *Cluster) bool {
		return ch.advance(ctx, c, func(next *run.Stage) bool { return next.Phase != rotate.OpeningPhase }, true)
	}) {
		blameBlocked(clusters)
		return
	}
	rounds := mergeOrders(lists)
	for i, name := range rounds {
		due := slices.DeleteFunc(slices.Clone(clusters), func(c *Cluster) bool {
			return c.ended() || !slices.Contains(lists[slices.Index(clusters, c)], name)
		})
		// A job's last plan gives up its way back, so that waits for all too.
		hold := func(next *run.Stage) bool {
			return len(next.Later) == 0 || next.Final || slices.Contains(rounds[i+1:], next.Name)
		}
		if !each(due, ch.MaxClusters, func(c *Cluster) bool { return ch.advance(ctx, c, hold, false) }) {
			blameBlocked(clusters)
			return
		}
	}
	each(slices.DeleteFunc(slices.Clone(clusters), (*Cluster).ended), ch.MaxClusters, func(c *Cluster) bool {
		return ch.advance(ctx, c, nil, false)
	})
	blameBlocked(clusters)
}

func (c *Cluster) ended() bool { return c.started && !c.Result.Held }

// advance runs the operation on one cluster, within the plan that was confirmed. It reports whether others may start.
func (ch *change) advance(ctx context.Context, c *Cluster, hold func(*run.Stage) bool, opening bool) bool {
	op, err := ops.Load(c.preview.Plan)
	if c.Err = err; err != nil {
		return false
	}
	if rotation := ch.rotations.join(op); rotation != nil {
		rotation.Opening = opening
	}
	engine := *c.engine
	engine.Hold = hold
	// A cluster that had nothing to do was shown with nothing.
	engine.Confirm = func(*run.Result) bool { return c.preview.Writes }
	result, err := engine.Run(ctx, op, c.preview.Plan)
	if c.Err = input.AfterWrites(err); c.started {
		c.Result.Extend(result)
	} else {
		c.Result, c.started = result, true
	}
	return c.Status() == run.Succeeded || c.Status() == run.Paused
}

// blameBlocked makes a late blocker a failure once anything has changed, since "blocked" promises that nothing has.
func blameBlocked(clusters []*Cluster) {
	changed := slices.ContainsFunc(clusters, func(c *Cluster) bool { return c.Result.Backup != "" })
	for _, c := range clusters {
		if changed && c.Status() == run.Blocked {
			c.Result.Findings = plan.AsErrors(c.Result.Findings)
			c.Err = errors.New("the cluster has changed since it was planned, and needs your decision")
		}
	}
}

func pendingStages(c *Cluster) (names []string) {
	for _, stage := range c.Result.Stages {
		if stage.State != plan.Done {
			names = append(names, stage.Name)
		}
	}
	return names
}

// mergeOrders returns each name once, in an order that keeps that of every list wherever the lists agree.
func mergeOrders(lists [][]string) (merged []string) {
	lists = slices.Clone(lists)
	isMerged := func(name string) bool { return slices.Contains(merged, name) }
	for {
		var heads []string
		for i, list := range lists {
			lists[i] = slices.DeleteFunc(slices.Clone(list), isMerged)
			heads = append(heads, lists[i][:min(len(lists[i]), 1)]...)
		}
		if len(heads) == 0 {
			return merged
		}
		free := slices.IndexFunc(heads, func(head string) bool {
			return !slices.ContainsFunc(lists, func(list []string) bool { return slices.Index(list, head) > 0 })
		})
		merged = append(merged, heads[max(free, 0)])
	}
}
