package fleet

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/meshctl/meshctl/internal/ops"
	"github.com/meshctl/meshctl/internal/run"
	"github.com/meshctl/meshctl/model"
)

// takeBack aborts a staged job wherever it is unfinished, if a gate has failed anywhere and that was asked for.
// The clusters go back in step, as they went forward.
func (ch *change) takeBack(ctx context.Context, clusters []*Cluster) {
	unfinished := slices.DeleteFunc(slices.Clone(clusters), func(c *Cluster) bool {
		return c.Result.Stopped == nil || c.Result.Stopped.Staged == nil
	})
	changed := slices.ContainsFunc(clusters, func(c *Cluster) bool { return c.Result.Backup != "" })
	if !ch.Engine.Gates.Abort || !changed || len(unfinished) == 0 ||
		!slices.ContainsFunc(clusters, func(c *Cluster) bool {
			return slices.ContainsFunc(c.Result.Findings,
				func(f model.Finding) bool { return f.Code == model.GateFailed })
		}) {
		return
	}
	back := Fleet{
		Engine: ch.Engine.Returning(), MaxClusters: ch.MaxClusters, OnEvent: ch.OnEvent,
		Confirm: func([]*Cluster) bool { return true },
	}
	back.Contexts = slices.DeleteFunc(slices.Clone(ch.Contexts), func(target Context) bool {
		return !slices.ContainsFunc(unfinished, func(c *Cluster) bool { return c.Context == target.Name })
	})
	outcome, err := back.Change(ctx, ops.Reverse(unfinished[0].Result.Stopped))
	for _, c := range unfinished {
		returned := &Cluster{Result: &run.Result{}}
		if at := slices.IndexFunc(outcome.Clusters, func(r *Cluster) bool { return r.Context == c.Context }); at >= 0 {
			returned = outcome.Clusters[at]
		}
		c.Err = c.Result.TakenBack(cmp.Or(c.Err, errors.New("a gate failed on another cluster")), returned.Result,
			cmp.Or(returned.Err, err))
	}
}
