package fleet

import (
	"context"
	"maps"
	"slices"

	"github.com/meshctl/meshctl/internal/run"
	"github.com/meshctl/meshctl/model"
)

func assignTurns(clusters []*Cluster) {
	for _, c := range clusters {
		if c.inTurns == nil {
			continue
		}
		var findings model.Findings
		if c.turn, findings = c.inTurns.Turn(c.Aliases); findings.Has(model.Blocker) {
			c.Result.AddFindings(findings...)
			c.Result.Status = run.Blocked
			c.preview.Plan.Plan.Findings = append(c.preview.Plan.Plan.Findings, findings...)
		}
		// It holds the charts.
		c.inTurns = nil
	}
}

// inTurns begins the clusters of one turn only once all before them have finished, and have passed the gates.
func (ch *change) inTurns(ctx context.Context, clusters []*Cluster) {
	byTurn := map[int][]*Cluster{}
	for _, c := range clusters {
		byTurn[c.turn] = append(byTurn[c.turn], c)
	}
	aborts := slices.ContainsFunc(clusters, func(c *Cluster) bool { return c.turn < 0 })
	for _, turn := range slices.Sorted(maps.Keys(byTurn)) {
		due := byTurn[turn]
		ch.carryOut(ctx, due)
		ch.takeBack(ctx, due)
		later := slices.DeleteFunc(slices.Clone(clusters), func(c *Cluster) bool {
			return c.turn <= turn || !c.preview.Writes
		})
		for _, c := range due {
			// One that was changed has just been asked. An earlier run may have harmed one that was not.
			if len(later) > 0 && Worst(due) == run.Succeeded && !c.preview.Writes && !aborts {
				c.Err = c.engine.AskAfter(ctx, c.Result, c.preview.Plan.Plan.Subject)
			}
		}
		if Worst(due) != run.Succeeded {
			for _, c := range later {
				c.Result.AddNotes("Not begun, since an earlier environment has not finished.")
			}
			blameBlocked(clusters)
			return
		}
	}
}
