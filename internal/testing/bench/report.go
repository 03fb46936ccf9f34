package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

const heading = "| Work | meshctl: median (range) | Baseline: median (range) | Ratio | Requests: " +
	"meshctl, baseline | Peak memory: meshctl, baseline | Goal |\n|---|---|---|---|---|---|---|"

// median sorts the samples, and returns the middle one with the highest peak of all.
func (all samples) median() sample {
	slices.SortFunc(all, func(a, b sample) int { return cmp.Compare(a.took, b.took) })
	median := all[len(all)/2]
	for _, s := range all {
		median.peakMB = max(median.peakMB, s.peakMB)
	}
	return median
}

func (all samples) String() string {
	median := all.median()
	return fmt.Sprintf("%.2f s (%.2f–%.2f)",
		median.took.Seconds(), all[0].took.Seconds(), all[len(all)-1].took.Seconds())
}

// goal holds the most that a piece of work may take. Zero is no limit.
type goal struct{ ratio, seconds, megabytes float64 }

func (g goal) judge(ours sample, ratio float64) string {
	var verdicts []string
	judge := func(format string, limit, measured float64) {
		if limit == 0 {
			return
		}
		verdict := "met"
		if measured > limit {
			verdict = "**missed**"
		}
		verdicts = append(verdicts, fmt.Sprintf(format, limit)+": "+verdict)
	}
	judge("ratio %g", g.ratio, ratio)
	judge("%g s", g.seconds, ours.took.Seconds())
	judge("%g MB", g.megabytes, float64(ours.peakMB))
	return strings.Join(verdicts, "; ")
}

func report(work string, ours, baseline samples, g goal) {
	a, b := ours.median(), baseline.median()
	ratio := a.took.Seconds() / b.took.Seconds()
	fmt.Printf("| %s | %s | %s | %.2f | %d, %d | %d MB, %d MB | %s |\n",
		work, ours, baseline, ratio, a.requests, b.requests, a.peakMB, b.peakMB, g.judge(a, ratio))
}
