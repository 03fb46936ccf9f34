package checks

import (
	"testing"

	"github.com/meshctl/meshctl/internal/testing/sketch"
	"github.com/meshctl/meshctl/model"
)

func TestNodeState(t *testing.T) {
	tainted := func(taint string) sketch.Change {
		return sketch.Edit("Node *", func(o *model.Object) { o.Node.Taints = []string{taint} })
	}
	sketch.Table{
		"a network plugin": sketch.Gives("warning node-state DaemonSet istio-system/istio-cni-node & no taint"),
		"none":             sketch.Gives("", sketch.Without("DaemonSet *")),
		"the mesh's taint": sketch.Gives("warning node-state Node & cni.istio.io/not-ready-",
			tainted("cni.istio.io/not-ready")),
		"one under its CRDs": sketch.Gives("warning node-state Node & of istio-base",
			tainted("agent.security.istio.io/wait")),
		"somebody else's": sketch.Gives("", sketch.Without("DaemonSet *"), tainted("example.com/gpu")),
	}.CheckFindings(t, "istio", onRemoval(t, "istio", "", purge, NodeState))
}
