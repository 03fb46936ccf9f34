package plan

import (
	"testing"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/testing/recorded"
	"github.com/meshctl/meshctl/internal/testing/sketch"
	"github.com/meshctl/meshctl/model"
)

func TestDiagnose(t *testing.T) {
	const bare = "Pod shop/bare"
	diagnosing := func(action Action, name string) func(*model.Snapshot) model.Findings {
		return func(s *model.Snapshot) model.Findings {
			return Diagnose(cleanup.NewInventory(s), Step{
				Action: action, Targets: []model.Target{recorded.Named(t, s, name).Target()},
			})
		}
	}
	sketch.Table{
		"a finalizer": sketch.Gives("error stuck-finalizer", sketch.Deleted("Namespace shop", 0),
			sketch.Held(bare, "x")),
	}.
		CheckFindings(t, "linkerd", diagnosing(Wait, "Namespace shop"))
	sketch.Table{
		"a dead node": sketch.Gives("error stuck-pod", sketch.Without("Node *")), "no cause": sketch.Gives(""),
	}.
		CheckFindings(t, "linkerd", diagnosing(Wait, bare))
	sketch.Table{"an API": sketch.Gives("error orphaned-apiservice", sketch.Without("Service linkerd-viz/tap"))}.
		CheckFindings(t, "linkerd", diagnosing(WaitReady, "APIService v1alpha1.tap.linkerd.io"))
}
