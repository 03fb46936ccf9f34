// Package fleet runs one command on several clusters: reads side by side, and changes only once all are planned.
package fleet

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/meshctl/meshctl/internal/cluster"
	"github.com/meshctl/meshctl/internal/ops"
	"github.com/meshctl/meshctl/internal/run"
)

const (
	// sideBySide is how many clusters are looked at together, which bounds the memory.
	sideBySide = 8
	// greetings is how many are asked who they are at once. That costs little, and one that hangs takes no look's turn.
	greetings = 32
)

// Context is one way to a cluster.
type Context struct {
	Name string
	// Connect may fail, which makes the context an unreachable cluster.
	Connect func() (*cluster.Client, error)
}

// Cluster is where a command stands on one cluster.
type Cluster struct {
	Context string
	// Aliases are the other contexts that lead to it.
	Aliases []string
	Result  *run.Result
	Err     error

	// id is what its clones have too. same is one for all the contexts that lead to it.
	id      string
	same    *sameCluster
	engine  *run.Engine
	preview run.Preview
	started bool
	// inTurns is the operation that was planned, if it gives the clusters an order. turn is this one's place in that.
	inTurns ops.InTurns
	turn    int
}

// Fleet is some contexts, and how to go through them.
type Fleet struct {
	// Engine has the options for all, and no client.
	Engine   *run.Engine
	Contexts []Context
	// MaxClusters is how many are changed at a time.
	MaxClusters int
	// Confirm sees the plans if none is blocked, and says whether to carry them out.
	Confirm func([]*Cluster) bool
	// OnEvent is that of the engine, with the context. Calls for different clusters can overlap.
	OnEvent func(context string, event run.Event)
}

// Read calls look for each cluster, side by side, and returns them in order of context. Of several contexts for one
// cluster, the first stands for all.
func (f *Fleet) Read(ctx context.Context, look func(*Cluster, *run.Engine)) []*Cluster {
	clusters := make([]*Cluster, len(f.Contexts))
	contexts := slices.SortedFunc(slices.Values(f.Contexts), func(a, b Context) int {
		return cmp.Compare(a.Name, b.Name)
	})
	greeting, looking := make(chan struct{}, greetings), make(chan struct{}, sideBySide)
	var known register
	var all sync.WaitGroup
	for i, target := range contexts {
		c := &Cluster{Context: target.Name, Result: &run.Result{}}
		clusters[i] = c
		greeting <- struct{}{}
		all.Go(func() {
			c.Err = run.InterruptionOr(ctx, f.greet(ctx, c, target))
			if <-greeting; c.Err != nil {
				return
			}
			// Waiting for an earlier context's answer would let one that hangs hold up the rest.
			if !known.enter(ctx, c) {
				return
			}
			looking <- struct{}{}
			look(c, c.engine)
			<-looking
		})
	}
	all.Wait()
	return withoutAliases(clusters)
}

func (f *Fleet) greet(ctx context.Context, c *Cluster, target Context) error {
	client, err := target.Connect()
	if err != nil {
		return err
	}
	c.engine = f.Engine.On(client, target.Name)
	c.engine.PlanFile, c.engine.InFleet = "", true
	if f.OnEvent != nil {
		c.engine.OnEvent = func(event run.Event) { f.OnEvent(target.Name, event) }
	}
	// A credential plugin that waits for a login heeds no context.
	var id string
	answered := make(chan error, 1)
	go func() {
		var err error
		id, err = client.ID(ctx)
		answered <- err
	}()
	select {
	case err := <-answered:
		c.id = id
		return err
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(max(f.Engine.Timeout, time.Minute)):
		return errors.New("neither the cluster nor its credential plugin has answered")
	}
}

// each calls do for so many clusters at a time, in order. Once a call has returned false, no more are started.
func each(clusters []*Cluster, limit int, do func(*Cluster) bool) (ok bool) {
	var stopped atomic.Bool
	var group errgroup.Group
	group.SetLimit(limit)
	for _, c := range clusters {
		group.Go(func() error {
			if !stopped.Load() && !do(c) {
				stopped.Store(true)
			}
			return nil
		})
	}
	return group.Wait() == nil && !stopped.Load()
}

// Status is the end of the command on this cluster.
func (c *Cluster) Status() run.Status {
	if c.Err != nil {
		return run.Failed
	}
	return c.Result.Status
}

// Worst returns the status that stands for all.
func Worst(clusters []*Cluster) run.Status {
	for _, status := range []run.Status{run.Failed, run.Blocked, run.Paused, run.Planned} {
		if slices.ContainsFunc(clusters, func(c *Cluster) bool { return c.Status() == status }) {
			return status
		}
	}
	return run.Succeeded
}
