package jobs

import (
	"fmt"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/prose"
	"github.com/meshctl/meshctl/model"
)

// Stale is the workloads whose pods keep a stage from holding.
type Stale struct {
	Rollable []*cleanup.Workload
	Holdouts []Holdout
	// Ending are pods that still serve, and still have what they were given.
	Ending []*model.Object
}

// Holdout is a workload that meshctl cannot roll.
type Holdout struct {
	Ref    model.Ref
	Why    string
	Advice model.Advice
}

// FindStale sorts out the workloads with some pods.
func FindStale(
	inv *cleanup.Inventory, stale func(*model.Object) bool,
	whyUnrollable func(*cleanup.Workload) (string, model.Advice),
) (s Stale) {
	for _, w := range cleanup.Workloads(inv, stale) {
		if why, advice := whyUnrollable(w); why != "" {
			s.Holdouts = append(s.Holdouts, Holdout{w.Ref, why, advice})
		} else {
			s.Rollable = append(s.Rollable, w)
		}
	}
	for _, pod := range inv.OfType(model.TypePod) {
		if pod.Terminating() && !pod.Pod.Finished && stale(pod) {
			s.Ending = append(s.Ending, pod)
		}
	}
	return s
}

// Any reports whether there is any such pod.
func (s Stale) Any() bool { return len(s.Rollable)+len(s.Holdouts)+len(s.Ending) > 0 }

func (s Stale) String() string {
	return prose.Count(max(len(s.Rollable)+len(s.Holdouts), 1), "workload") + " must still restart"
}

// Awaited words what there is to wait for, once nothing is left to roll.
func (s Stale) Awaited() (pending []string) {
	if len(s.Rollable) > 0 {
		return nil
	}
	for _, h := range s.Holdouts {
		pending = append(pending, fmt.Sprintf("%s to be replaced (%s. %s)", h.Ref, h.Why, h.Advice))
	}
	for _, pod := range s.Ending {
		pending = append(pending, pod.Lingering())
	}
	return pending
}

// Warnings names the holdouts.
func (s Stale) Warnings() (findings model.Findings) {
	for _, h := range s.Holdouts {
		findings = append(findings, model.Finding{
			Code: model.ProxyOutdated, Severity: model.Warning, Object: h.Ref,
			Message: fmt.Sprintf("%s holds the job back until its pods are replaced, which meshctl cannot do: %s.",
				h.Ref, h.Why),
		}.Advised(h.Advice.Text, h.Advice.Command...))
	}
	return findings
}
