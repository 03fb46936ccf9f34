package ui

import (
	"fmt"
	"strings"
	"time"

	"github.com/meshctl/meshctl/internal/prose"
	"github.com/meshctl/meshctl/internal/steps"
	"github.com/meshctl/meshctl/lifecycle"
	"github.com/meshctl/meshctl/plan"
)

// groupOf names the wave or the component that an event is part of.
func groupOf(e lifecycle.Event) string {
	return fmt.Sprint(e.Step.Component, e.Step.Wave, e.Step.When, e.Step.Action == plan.Gate && e.Step.Wave == 0)
}

// endOfGroup words a wave or a component if an event ends it, and otherwise returns "".
func endOfGroup(e lifecycle.Event) string {
	switch step := e.Step; {
	case step.State != plan.Done && step.State != plan.Skipped:
	case step.Action == plan.Gate && step.Wave > 0:
		return fmt.Sprintf("%s: wave %d of %d: %s", step.Component, step.Wave, e.Waves, prose.Some(pathsOf(step), 3))
	case step.Action == plan.Gate:
		return step.Component + ": " + steps.Describe(step)
	case step.Wave == 0 && e.Left == 0:
		return step.Component
	}
	return ""
}

func pathsOf(gate plan.Step) (paths []string) {
	for _, workload := range gate.Targets {
		paths = append(paths, workload.Path())
	}
	return paths
}

// rollout is how far the waves of one plan have got.
type rollout struct {
	lifecycle.Event
	began, lastWave time.Time
}

func (r *rollout) note(e lifecycle.Event) {
	switch {
	case e.Step.Wave == 0:
		return
	case e.WorkloadsDone < r.WorkloadsDone || r.began.IsZero() || e.Context != r.Context:
		r.began = time.Now()
	case e.WorkloadsDone > r.WorkloadsDone:
		r.lastWave = time.Now()
	}
	r.Event = e
}

// bar draws the workloads that are done, the wave and the time left. It is empty outside a rollout.
func (r *rollout) bar(now time.Time) string {
	if r.WorkloadsDone == r.Workloads {
		return ""
	}
	const width = 20
	filled := width * r.WorkloadsDone / r.Workloads
	text := fmt.Sprintf("  %s%s %d of %s, wave %d of %d", strings.Repeat("█", filled),
		strings.Repeat("░", width-filled),
		r.WorkloadsDone, prose.Count(r.Workloads, "workload"), r.Step.Wave, r.Waves)
	if done := r.Step.Wave - 1; done > 0 && r.lastWave.After(r.began) {
		left := r.lastWave.Sub(r.began)/time.Duration(done)*time.Duration(r.Waves-done) - now.Sub(r.lastWave)
		text += ", about " + prose.Age(max(left, time.Second)) + " left"
	}
	return text
}

// wavesShown is how many lines the order of the waves gets without -v.
const wavesShown = 6

// showWaves shows the order of a plan's restarts. Unless verbose, waves in the same namespaces share a line.
func (s *Screen) showWaves(report *lifecycle.Report) {
	type run struct {
		first, last int
		where       string
		workloads   []string
	}
	var runs []run
	for _, step := range report.Steps {
		if step.Action != plan.Gate {
			continue
		}
		var namespaces []string
		for _, group := range groupBy(pathsOf(step), namespaceOf) {
			namespaces = append(namespaces, namespaceOf(group[0]))
		}
		where := strings.Join(namespaces, ", ")
		if last := len(runs) - 1; last >= 0 && runs[last].where == where && !s.Verbose {
			runs[last].last, runs[last].workloads = step.Wave, append(runs[last].workloads, pathsOf(step)...)
		} else {
			runs = append(runs, run{step.Wave, step.Wave, where, pathsOf(step)})
		}
	}
	if len(runs)+len(report.Gates) == 0 {
		return
	}
	s.blank()
	s.line("", s.bold, map[bool]string{true: "Waves", false: "Gates"}[len(runs) > 0])
	for i, r := range runs {
		label := fmt.Sprint(r.first)
		if r.last > r.first {
			label += fmt.Sprint("-", r.last)
		}
		switch skipped := len(runs) - wavesShown; {
		case s.Verbose || skipped <= 1 || i < wavesShown/2 || i >= len(runs)-wavesShown/2:
			s.line(fmt.Sprintf("%5s  ", label), s.plain, prose.Some(r.workloads, s.limit(3, len(r.workloads))))
		case i == wavesShown/2:
			s.line("       ", s.dim, "… -v lists the waves between.")
		}
	}
	for _, command := range report.Gates {
		s.verbatim("  gate: ", s.plain, command)
	}
}

func namespaceOf(path string) string {
	namespace, _, _ := strings.Cut(path, "/")
	return namespace
}
