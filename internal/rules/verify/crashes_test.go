package verify

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/testing/sketch"
	"github.com/meshctl/meshctl/model"
)

func TestLastWords(t *testing.T) {
	long := strings.Repeat("x", 500)
	for name, c := range map[string]struct{ log, want string }{
		"nothing":      {"\n", ""},
		"no complaint": {"starting\r\nlistening\r\n", "“listening”"},
		"the last two": {"error 1\nerror 2\nfine\n12:00\terror\t3\n", "“error 2” “12:00 error 3”"},
		"and the end":  {"failed to bind\nfine\nshutting down\n", "“failed to bind” “shutting down”"},
		"klog":         {"E0102 no such host\nI0102 bye\n", "“E0102 no such host” “I0102 bye”"},
		"usage":        {"Error: unknown flag\nUsage:\n  pilot [flags]\n  --level error\n", "“Error: unknown flag”"},
		"panic":        {"panic: nil map\n\ngoroutine 1 [running]:\nmain.Fatal()\n\t/main.go:1\n", "“panic: nil map”"},
		"long":         {"error " + long + " cause", "“error " + long[:194] + "…" + long[:194] + " cause”"},
	} {
		if got := LastWords(c.log); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

const (
	identityWorkload = "Deployment linkerd/linkerd-identity"
	identityPod      = "Pod linkerd/linkerd-identity-*"
)

func unfinished(workload model.Pattern) sketch.Change {
	return sketch.Edit(workload, func(o *model.Object) { o.Workload.Unfinished = "0 of 1 pods available" })
}

// crashing adds a pod beside the identity's own, from a template with some suffix to its hash.
func crashing(restarts int32, uid, suffix string) sketch.Change {
	return sketch.All(unfinished(identityWorkload), sketch.Add("v1", "Pod", "linkerd/new", ""), func(s *sketch.Scene) {
		old, pod := s.Named(identityPod)[0], s.Named("Pod linkerd/new")[0]
		hash := old.Labels["pod-template-hash"] + suffix
		pod.UID, pod.Labels, pod.Owners = uid, map[string]string{"pod-template-hash": hash}, slices.Clone(old.Owners)
		pod.Owners[0].Name = "linkerd-identity-" + hash
		pod.Created = s.Time
		pod.Pod = &model.Pod{Containers: []model.Container{{Restarts: restarts, Waiting: "CrashLoopBackOff"}}}
	})
}

func TestOnlyCrashes(t *testing.T) {
	before := sketch.Snapshot(t, "linkerd", crashing(0, "seen", ""))
	sketch.Table{
		"ready":                        sketch.Gives(""),
		"slow":                         sketch.Gives("", unfinished(identityWorkload)),
		"a few crashes":                sketch.Gives("", crashing(3, "early", "2")),
		"many":                         sketch.Gives("its pod new still crashes after 4 restarts", crashing(4, "early", "2")),
		"none since the rest is ready": sketch.Gives("", crashing(5, "late", "2")),
		"one since":                    sketch.Gives("after 6 restarts", crashing(6, "late", "2")),
		"trying again": sketch.Gives("", crashing(6, "late", "2"),
			sketch.Edit("Pod linkerd/new", func(o *model.Object) { o.Pod.Containers[0].Waiting = "" })),
		"before the run":     sketch.Gives("", crashing(9, "seen", "")),
		"another is to come": sketch.Gives("", crashing(9, "late", "2"), unfinished("Deployment linkerd/linkerd-destination")),
	}.Check(t, "linkerd", func(s *model.Snapshot) string {
		var workloads []model.Key
		for _, o := range s.OfType(model.TypeDeployment) {
			workloads = append(workloads, o.Key())
		}
		inv := cleanup.NewInventory(s)
		if err := OnlyCrashes(inv, before, workloads).Hopeless(inv, Crashes{"early": 1, "late": 5, "seen": 1}); err != nil {
			return err.Error()
		}
		return ""
	})
}

func TestAControlPlaneThatServesOnlyFromOldPodsIsAnError(t *testing.T) {
	sketch.Table{
		"one replica of several": sketch.Gives("warning workload-unready & Its log ends", crashing(2, "new", "")),
		"a first crash":          sketch.Gives("warning workload-unready", crashing(1, "new", "2")),
		"a pod that is being replaced": sketch.Gives("warning workload-unready", crashing(2, "new", "2"),
			sketch.Edit("Pod linkerd/new", func(o *model.Object) { o.Created = time.Time{} })),
		"the present template": sketch.Gives("error workload-unready & Its log ends", crashing(2, "new", "2")),
	}.Check(t, "linkerd", func(s *model.Snapshot) string {
		inv := cleanup.NewInventory(s)
		m := cleanup.FindMesh(inv, sketch.Profile(t, "linkerd"))
		s.LastWords = map[model.Key]string{CrashingPods(inv, m)[0].Key(): "Its log ends: “no key”"}
		return sketch.Worded(Mesh(inv, m))
	})
}

func TestALogIsWithheldAfterASecretHasChanged(t *testing.T) {
	written := func(afterThePod time.Duration) sketch.Change {
		return sketch.All(crashing(2, "new", "2"), func(s *sketch.Scene) {
			s.Named("Secret linkerd/linkerd-identity-issuer")[0].Written = s.Time.Add(afterThePod)
		})
	}
	sketch.Table{
		"before the pod": sketch.Gives("", written(-time.Minute)),
		"since":          sketch.Gives("linkerd-identity-issuer", written(time.Minute)),
		"long before the crash": sketch.Gives("", written(time.Minute), func(s *sketch.Scene) {
			s.Named("Pod linkerd/new")[0].Pod.Containers[0].LastStart = s.Time.Add(time.Hour)
		}),
	}.Check(t, "linkerd", func(s *model.Snapshot) string {
		if secret := ChangedSinceCrash(cleanup.NewInventory(s), s.ByUID("new")); secret != nil {
			return secret.Name
		}
		return ""
	})
}
