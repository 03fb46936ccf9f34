package verify

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/model"
)

// Rolled is a workload as its rollout left it, which later waves must not harm.
type Rolled struct {
	Ref model.Ref
	// Replicas is how many pods it should have.
	Replicas int
	// restarts holds each container's count, by its pod's UID and its name.
	restarts map[[2]string]int32
	// since is when the run began. A resumed one finds pods that an earlier one has started.
	since time.Time
}

// BrokenBefore reports whether a workload was unavailable, or crashed now and then, before a run touched it.
func BrokenBefore(before *cleanup.Inventory, workload model.Key) bool {
	pods := before.PodsOf(workload)
	return (Rolled{Replicas: len(pods)}).Unavailable(pods) != "" ||
		slices.ContainsFunc(pods, func(pod *model.Object) bool {
			return slices.ContainsFunc(pod.Pod.Containers, func(c model.Container) bool {
				return c.Restarts > 0 && before.Time.Sub(c.LastExit) < time.Hour
			})
		})
}

// NewRolled notes the state of a workload's pods. A crash on the way to being ready is common, and is forgiven.
func NewRolled(ref model.Ref, pods []*model.Object, since time.Time) Rolled {
	r := Rolled{Ref: ref, Replicas: len(pods), restarts: map[[2]string]int32{}, since: since}
	for _, pod := range pods {
		for _, c := range pod.Pod.Containers {
			r.restarts[[2]string{pod.UID, c.Name}] = c.Restarts
		}
	}
	return r
}

// Crashed says which of the workload's pods has begun to crash or to run out of memory, or returns "".
func (r Rolled) Crashed(pods []*model.Object) string {
	for _, pod := range pods {
		for _, c := range pod.Pod.Containers {
			earlier, known := r.restarts[[2]string{pod.UID, c.Name}]
			switch {
			case c.LastExitReason == "OOMKilled" && !c.LastExit.Before(r.since.Truncate(time.Second)):
				return fmt.Sprintf("container %s of pod %s has run out of memory", c.Name, pod.Name)
			case known && c.Restarts > earlier, strings.HasPrefix(c.Waiting, "CrashLoopBackOff"):
				return fmt.Sprintf("container %s of pod %s has crashed (%s)", c.Name, pod.Name,
					cmp.Or(c.LastExitReason, fmt.Sprint("exit code ", c.LastExitCode)))
			}
		}
	}
	return ""
}

// Unavailable says how many pods are ready, if more are missing than a rolling update takes away by default.
func (r Rolled) Unavailable(pods []*model.Object) string {
	ready := len(slices.DeleteFunc(slices.Clone(pods), func(pod *model.Object) bool { return !pod.Pod.Ready }))
	if ready >= r.Replicas-r.Replicas/4 {
		return ""
	}
	return fmt.Sprintf("%d of %d pods are ready", ready, r.Replicas)
}
