package run

import (
	"github.com/meshctl/meshctl/internal/cluster"
	"github.com/meshctl/meshctl/plan"
)

// graph hands out the steps with one trigger, each once those that it follows have ended.
type graph struct {
	steps     []plan.Step
	waiting   map[int]int
	followers map[string][]int
	// waits and writes are the steps whose turn has come. Only so many writes run at once.
	waits, writes []int
	writing       int
}

func newGraph(steps []plan.Step, when plan.Trigger) *graph {
	g := &graph{steps: steps, waiting: map[int]int{}, followers: map[string][]int{}}
	included := map[string]bool{}
	for i, step := range steps {
		if step.When != when {
			continue
		}
		for _, id := range step.After {
			if included[id] {
				g.waiting[i]++
				g.followers[id] = append(g.followers[id], i)
			}
		}
		included[step.ID] = true
		if g.waiting[i] == 0 {
			g.admit(i)
		}
	}
	return g
}

func (g *graph) admit(i int) {
	if g.steps[i].Writes() {
		g.writes = append(g.writes, i)
	} else {
		g.waits = append(g.waits, i)
	}
}

// next returns a step to start, if there is one.
func (g *graph) next() (i int, found bool) {
	switch {
	case len(g.waits) > 0:
		i, g.waits = g.waits[0], g.waits[1:]
	case len(g.writes) > 0 && g.writing < cluster.Parallel:
		i, g.writes = g.writes[0], g.writes[1:]
		g.writing++
	default:
		return 0, false
	}
	return i, true
}

func (g *graph) ended(i int) {
	if g.steps[i].Writes() {
		g.writing--
	}
	for _, follower := range g.followers[g.steps[i].ID] {
		g.waiting[follower]--
		if g.waiting[follower] == 0 {
			g.admit(follower)
		}
	}
}
