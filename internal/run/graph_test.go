package run

import (
	"slices"
	"strconv"
	"testing"

	"github.com/meshctl/meshctl/internal/cluster"
	"github.com/meshctl/meshctl/plan"
)

func TestGraphHandsOutAStepOnlyInItsTurn(t *testing.T) {
	all := []plan.Step{{ID: "failure", Action: plan.Delete, When: plan.OnFailure}}
	for i := range cluster.Parallel + 1 {
		all = append(all, plan.Step{ID: strconv.Itoa(i), Action: plan.Delete, After: []string{"failure"}})
	}
	g := newGraph(append(all, plan.Step{ID: "wait", Action: plan.Wait, After: []string{"0", "1"}}), "")
	drain := func() (ids []string) {
		for i, found := g.next(); found; i, found = g.next() {
			ids = append(ids, g.steps[i].ID)
		}
		return ids
	}
	if first := drain(); len(first) != cluster.Parallel || first[0] != "0" {
		t.Fatalf("at first: %v", first)
	}
	for i, want := range []string{strconv.Itoa(cluster.Parallel), "wait"} {
		g.ended(i + 1)
		if got := drain(); !slices.Equal(got, []string{want}) {
			t.Errorf("after step %d: %v, want %s", i, got, want)
		}
	}
}
