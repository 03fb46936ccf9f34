package verify

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/prose"
	"github.com/meshctl/meshctl/model"
)

// CrashingPods returns one crashing pod of each of a mesh's own workloads that has any.
func CrashingPods(inv *cleanup.Inventory, m *cleanup.Mesh) (pods []*model.Object) {
	for _, p := range m.Parts {
		for _, o := range p.Objects {
			if pod := inv.CrashingPodOf(o); pod != nil {
				pods = append(pods, pod)
			}
		}
	}
	return pods
}

// ChangedSinceCrash returns a Secret beside a pod whose earlier content the crashed run may have had, or nil.
// Nobody can mask that content any more.
func ChangedSinceCrash(inv *cleanup.Inventory, pod *model.Object) *model.Object {
	const volumeLag = 2 * time.Minute
	c, _ := pod.Pod.Crashing()
	for _, o := range inv.In(pod.Namespace) {
		if o.Type() == model.TypeSecret && o.Labels["owner"] != "helm" && o.Written.After(o.Created) &&
			o.Written.After(pod.Created) && o.Written.After(c.LastStart.Add(-volumeLag)) {
			return o
		}
	}
	return nil
}

// Crashes counts the restarts of some pods, by their UIDs.
type Crashes map[string]int32

// OnlyCrashes returns the new pods that crash, if each workload that is not ready has one. Otherwise it returns none,
// since a pod may crash only because it waits for another.
func OnlyCrashes(inv *cleanup.Inventory, before *model.Snapshot, workloads []model.Key) Crashes {
	crashes := Crashes{}
	for _, key := range workloads {
		o := inv.Get(key)
		if o == nil {
			return nil
		} else if o.Workload.Unfinished == "" {
			continue
		}
		pod := inv.CrashingPodOf(o)
		if pod == nil || before.ByUID(pod.UID) != nil {
			return nil
		}
		c, _ := pod.Pod.Crashing()
		crashes[pod.UID] = c.Restarts
	}
	return crashes
}

// Hopeless returns an error if each of these pods has crashed many times, and once more since the first were counted.
func (now Crashes) Hopeless(inv *cleanup.Inventory, first Crashes) (err error) {
	// A kubelet takes over a minute to make this many.
	const many = 4
	for _, uid := range slices.Sorted(maps.Keys(now)) {
		pod := inv.ByUID(uid)
		c, _ := pod.Pod.Crashing()
		if earlier, seen := first[uid]; !seen || c.Restarts <= earlier || c.Restarts < many || c.Waiting == "" {
			return nil
		}
		err = fmt.Errorf("%s: %w: its pod %s still crashes after %s", model.WorkloadOf(pod), ErrGaveUp, pod.Name,
			prose.Count(int(c.Restarts), "restart"))
	}
	return err
}

// lastGood reports whether a workload serves only from pods of an earlier template, since those of its present one
// keep crashing. It is one eviction away from an outage.
func lastGood(inv *cleanup.Inventory, workload *model.Object) bool {
	crashing := inv.CrashingPodOf(workload)
	if crashing == nil {
		return false
	}
	template := func(pod *model.Object) string {
		return pod.Labels["pod-template-hash"] + pod.Labels["controller-revision-hash"]
	}
	c, _ := crashing.Pod.Crashing()
	return c.Restarts > 1 && !slices.ContainsFunc(inv.PodsOf(workload.Key()), func(pod *model.Object) bool {
		return pod.Pod.Ready && (template(pod) == template(crashing) || pod.Created.After(crashing.Created))
	})
}

var (
	complaint = regexp.MustCompile(`(?i)\b(error|fatal|panic|panicked|failed|invalid|cannot|unable)\b|^[EF]\d{4} `)
	// goPanic is followed by a stack trace, whose functions may have any of those words in their names.
	goPanic = regexp.MustCompile(`(?m)^goroutine \d+ .*:$`)
)

// LastWords picks from a log its last two complaints, and its last line unless that belongs to a stack trace or to a
// program's usage.
func LastWords(log string) string {
	const complaints, longest = 2, 400
	if trace := goPanic.FindStringIndex(log); trace != nil {
		log = log[:trace[0]]
	}
	var picked []string
	lines, found := strings.Split(strings.TrimRight(log, " \t\r\n"), "\n"), 0
	for i, line := range slices.Backward(lines) {
		indented := strings.HasPrefix(line, " ") || strings.HasPrefix(line, "\t")
		complains := !indented && complaint.MatchString(line)
		if line == "" || !complains && (indented || i < len(lines)-1) {
			continue
		}
		text := []rune(strings.Join(strings.Fields(line), " "))
		if len(text) > longest {
			// An error's cause comes last.
			text = slices.Concat(text[:longest/2], []rune("…"), text[len(text)-longest/2:])
		}
		picked = slices.Insert(picked, 0, "“"+string(text)+"”")
		if complains {
			if found++; found == complaints {
				break
			}
		}
	}
	return strings.Join(slices.Compact(picked), " ")
}
