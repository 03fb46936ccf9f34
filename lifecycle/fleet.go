package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"k8s.io/client-go/rest"

	"github.com/meshctl/meshctl/internal/cluster"
	"github.com/meshctl/meshctl/internal/fleet"
	"github.com/meshctl/meshctl/internal/input"
	"github.com/meshctl/meshctl/internal/prose"
	"github.com/meshctl/meshctl/internal/run"
)

// Fleet is several clusters, by the names of their contexts.
type Fleet struct {
	Contexts []string
	// Config says how to reach one. An error makes it an unreachable cluster. It may be called concurrently.
	Config func(context string) (*rest.Config, error)
	// MaxClusters is how many are changed at a time. It defaults to one.
	MaxClusters int
}

// NewFleet returns a Runner whose operations cover several clusters. Reads go side by side. A change is planned
// everywhere before it is confirmed, once, and no more clusters are started after a failure.
func NewFleet(clusters Fleet, options Options) (*Runner, error) {
	engine, err := newEngine(options)
	if err == nil && (len(clusters.Contexts) == 0 || clusters.Config == nil) {
		err = errors.New("a fleet needs contexts, and a way to reach them")
	}
	if err != nil {
		return nil, &InputError{Err: err}
	}
	f := &fleet.Fleet{Engine: engine, MaxClusters: max(clusters.MaxClusters, 1)}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(clusters.Contexts))) {
		f.Contexts = append(f.Contexts, fleet.Context{Name: name, Connect: func() (*cluster.Client, error) {
			config, err := clusters.Config(name)
			if err != nil {
				return nil, err
			}
			return connect(config, options)
		}})
	}
	if options.OnEvent != nil {
		var announcing sync.Mutex
		f.OnEvent = func(context string, e run.Event) {
			announcing.Lock()
			defer announcing.Unlock()
			options.OnEvent(eventOf(e, context))
		}
	}
	return &Runner{engine: engine, options: options, fleet: f}, nil
}

// confirming returns a copy of the fleet, which knows what to call the report that it asks about.
func (r *Runner) confirming(command string) *fleet.Fleet {
	f := *r.fleet
	f.Confirm = func(clusters []*fleet.Cluster) bool {
		report, _ := fleetReport(command, fleet.Outcome{Clusters: clusters}, nil, nil)
		return r.options.Confirm != nil && r.options.Confirm(report)
	}
	return &f
}

// everywhere runs a command that only reads on each cluster.
func (r *Runner) everywhere(ctx context.Context, command string, read func(*Runner) (*Report, error)) (*Report, error) {
	var mu sync.Mutex
	reports := map[string]*Report{}
	clusters := r.fleet.Read(ctx, func(c *fleet.Cluster, engine *run.Engine) {
		report, err := read(&Runner{engine: engine})
		mu.Lock()
		defer mu.Unlock()
		reports[c.Context], c.Result.Status, c.Err = report, run.Status(report.Status), err
	})
	return fleetReport(command, fleet.Outcome{Clusters: clusters}, reports, nil)
}

// fleetReport sums up the clusters. ready holds the reports that are more than a result, by context.
func fleetReport(command string, outcome fleet.Outcome, ready map[string]*Report, err error) (*Report, error) {
	whole := &run.Result{Status: fleet.Worst(outcome.Clusters), PlanFile: outcome.PlanFile}
	var rows []*Report
	var titles, failed []string
	for _, c := range outcome.Clusters {
		row := ready[c.Context]
		if row == nil {
			row, _ = finish(command, c.Context, c.Result, c.Err)
		}
		row.Context, rows = c.Context, append(rows, row)
		if len(c.Aliases) > 0 {
			whole.AddNotes(fmt.Sprintf("The cluster of %s is also that of %s, and counts once.", c.Context,
				prose.Some(c.Aliases, 5)))
		}
		if row.Title != "" && !slices.Contains(titles, row.Title) {
			titles = append(titles, row.Title)
		}
		if row.Status == Failed {
			failed = append(failed, c.Context)
		}
	}
	if whole.Title = "meshctl " + command; len(titles) == 1 {
		whole.Title = titles[0]
	}
	count := prose.Count(len(rows), "cluster")
	if outcome.Refusal != "" {
		whole.Status, whole.Refusal = run.Blocked, outcome.Refusal
	} else if len(failed) > 0 {
		whole.Refusal = fmt.Sprintf("%d of %s failed: %s", len(failed), count, prose.Some(failed, 10))
		if outcome.Withheld {
			whole.Refusal += ". Nothing was changed on any cluster; mend that, or name only the others"
		}
	}
	report, err := finish(command, count, whole, cmp.Or(err, fleetError(outcome.Clusters, whole.Refusal)))
	report.Clusters = rows
	return report, err
}

// fleetError is nil unless a cluster has an error. A mistake that all of them find is the request's.
func fleetError(clusters []*fleet.Cluster, summary string) error {
	first := slices.IndexFunc(clusters, func(c *fleet.Cluster) bool { return c.Err != nil })
	if first < 0 {
		return nil
	}
	if err := clusters[first].Err; input.IsBad(err) && !slices.ContainsFunc(clusters, func(c *fleet.Cluster) bool {
		return c.Err == nil || c.Err.Error() != err.Error()
	}) {
		return err
	}
	return errors.New(summary)
}
