package cleanup

import (
	"testing"
	"time"

	"github.com/meshctl/meshctl/internal/testing/recorded"
	"github.com/meshctl/meshctl/internal/testing/sketch"
	"github.com/meshctl/meshctl/model"
)

func TestWhyAPodLingers(t *testing.T) {
	const pod = "Pod shop/bare"
	names := map[PodFault]string{
		PodInGrace: "grace", PodOnDeadNode: "node", PodNetworkFails: "network", PodOverdue: "overdue",
	}
	sketch.Table{
		"running":       sketch.Gives(""),
		"shutting down": sketch.Gives("grace", sketch.Deleted(pod, -time.Second)),
		"overdue":       sketch.Gives("overdue", sketch.Deleted(pod, time.Minute)),
		"held":          sketch.Gives("", sketch.Deleted(pod, time.Minute), sketch.Held(pod, "example.com/x")),
		"no sandbox": sketch.Gives("network", sketch.Deleted(pod, time.Minute),
			sketch.Warned(pod, "FailedKillPod", "cni")),
		"the node is gone": sketch.Gives("node", sketch.Without("Node *")),
		"nodes are unread": sketch.Gives("", sketch.Forbidden(model.TypeNode)),
	}.Check(t, "linkerd", func(s *model.Snapshot) (text string) {
		for _, p := range LingeringPods(NewInventory(s), []*model.Object{recorded.Named(t, s, pod)}) {
			text += names[p.Fault]
		}
		return text
	})
}

func TestDeadConversionsAndStrandedObjects(t *testing.T) {
	const crd = "* serviceprofiles.linkerd.io"
	sketch.Table{
		"healthy":            sketch.Gives("", sketch.Converted(crd, "linkerd", "linkerd-sp-validator")),
		"its Service's gone": sketch.Gives("dead serviceprofiles", sketch.Converted(crd, "linkerd", "gone")),
		"with no instances": sketch.Gives("", sketch.Converted(crd, "linkerd", "gone"),
			sketch.Without("ServiceProfile *")),
		"stranded":          sketch.Gives("stranded Pod shop/bare", sketch.Without("Namespace shop")),
		"namespaces unread": sketch.Gives("", sketch.Forbidden(model.TypeNamespace)),
	}.Check(t, "linkerd", func(s *model.Snapshot) string {
		inv := NewInventory(s)
		text := sketch.Lines("stranded", Stranded(inv)["shop"])
		for _, dead := range DeadConversions(inv) {
			text += "dead " + dead.CRD.Name
		}
		return text
	})
}
