package checks

import (
	"testing"
	"time"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/testing/sketch"
	"github.com/meshctl/meshctl/model"
)

func TestFinalizers(t *testing.T) {
	objects, controller := []*model.Object{{Ref: model.NamespaceRef("a")}}, &model.Ref{
		Kind: "Deployment", Name: "operator",
	}
	for name, c := range map[string]struct {
		hold cleanup.Hold
		want string
	}{
		"Kubernetes' own": {cleanup.Hold{Builtin: true}, ""},
		"and overdue":     {cleanup.Hold{Builtin: true, Overdue: true, WaitsOn: objects}, "info stuck-finalizer"},
		"at work":         {cleanup.Hold{Controller: controller, Running: true}, ""},
		"and slow": {
			cleanup.Hold{Controller: controller, Running: true, Overdue: true},
			"warning stuck-finalizer & kubectl logs",
		},
		"not yet overdue": {cleanup.Hold{Controller: controller}, "info stuck-finalizer & which is not running"},
		"stuck": {
			cleanup.Hold{Finalizer: "x", Overdue: true}, "blocker stuck-finalizer & --remove-finalizer x",
		},
		"of a cloud": {
			cleanup.Hold{Finalizer: "service.k8s.aws/x", Overdue: true}, "blocker stuck-finalizer & billed",
		},
		"forced": {
			cleanup.Hold{Finalizer: "forced", Overdue: true}, "warning stuck-finalizer & will be removed",
		},
	} {
		c.hold.Objects = objects
		t.Run(name, func(t *testing.T) {
			sketch.ExpectFindings(t, Finalizers([]cleanup.Hold{c.hold}, Force{Finalizers: []string{"forced"}}), c.want)
		})
	}
}

func TestPods(t *testing.T) {
	inv := cleanup.NewInventory(sketch.Snapshot(t, "kuma"))
	for fault, want := range map[cleanup.PodFault]string{
		cleanup.PodInGrace: "info stuck-pod", cleanup.PodOnDeadNode: "blocker stuck-pod & --force-pods",
		cleanup.PodNetworkFails: "blocker stuck-pod & CNI & no --force-pods",
		cleanup.PodOverdue:      "blocker stuck-pod & kubectl describe",
	} {
		sketch.ExpectFindings(t, Pods(inv, []cleanup.LingeringPod{{Pod: inv.OfType(model.TypePod)[0], Fault: fault}},
			Force{}), want)
	}
}

func TestStrandedObjects(t *testing.T) {
	sketch.Table{
		"none": sketch.Gives(""),
		"no namespace": sketch.Gives("error stranded-object & meshctl repair-namespace doomed",
			sketch.Without("Namespace doomed")),
		"an earlier namespace": sketch.Gives("warning stranded-object & example.com/cleanup",
			sketch.Deleted("ConfigMap doomed/settings", 48*time.Hour)),
	}.CheckFindings(t, "stuck", func(s *model.Snapshot) model.Findings {
		inv := cleanup.NewInventory(s)
		if ns := inv.Namespace("doomed"); ns != nil {
			return OlderThanNamespace(inv, ns)
		}
		return Stranded("doomed", cleanup.Stranded(inv)["doomed"], model.Error)
	})
}

func TestUnreadyWorkloads(t *testing.T) {
	const pod = "Pod shop/web-*"
	rolling := sketch.Edit("Deployment shop/web", func(o *model.Object) {
		o.Workload.Unfinished = "0 of 1 pods available"
	})
	unready := func(edit func(*model.Pod)) sketch.Change {
		return sketch.All(rolling, sketch.Edit(pod, func(o *model.Object) { o.Pod.Ready = false; edit(o.Pod) }))
	}
	sketch.Table{
		"ready":     sketch.Gives(""),
		"no reason": sketch.Gives("error workload-unready & is not ready.", unready(func(*model.Pod) {})),
		"no node": sketch.Gives("error workload-unready & Unschedulable: full", unready(func(p *model.Pod) {
			p.Unschedulable = "full"
		})),
		"not scheduled": sketch.Gives("error workload-unready & not scheduled", unready(func(p *model.Pod) {
			p.Node = ""
		})),
		"crashing": sketch.Gives("error workload-unready & CrashLoopBackOff, 3 restarts, last exit code 1",
			unready(func(p *model.Pod) {
				p.Containers = []model.Container{{Waiting: "CrashLoopBackOff", Restarts: 3, LastExitCode: 1}}
			})),
		"an event": sketch.Gives("error workload-unready & FailedMount", unready(func(*model.Pod) {}),
			sketch.Warned(pod, "FailedMount", "")),
		"no pods": sketch.Gives("error workload-unready & FailedCreate: quota", rolling, sketch.Without(pod),
			sketch.Warned("ReplicaSet shop/*", "FailedCreate", "quota")),
	}.CheckFindings(t, "kuma", func(s *model.Snapshot) model.Findings {
		return UnreadyWorkloads(cleanup.NewInventory(s), s.In("shop"))
	})
}
