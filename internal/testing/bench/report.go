package main

import (
	"cmp"
	"fmt"
	"slices"
)

const heading = "| Work | meshctl: median (range) | Baseline: median (range) | Ratio | Requests: " +
	"meshctl, baseline | Peak memory: meshctl, baseline |\n|---|---|---|---|---|---|"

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

func report(work string, ours, baseline samples) {
	a, b := ours.median(), baseline.median()
	ratio := a.took.Seconds() / b.took.Seconds()
	fmt.Printf("| %s | %s | %s | %.2f | %d, %d | %d MB, %d MB |\n",
		work, ours, baseline, ratio, a.requests, b.requests, a.peakMB, b.peakMB)
}
