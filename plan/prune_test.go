package plan

import (
	"slices"
	"testing"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/testing/sketch"
	"github.com/meshctl/meshctl/model"
)

func TestPrune(t *testing.T) {
	pruning := func(mesh string, keep []string, releases ...string) func(*model.Snapshot) string {
		return func(s *model.Snapshot) string {
			inv, placement := cleanup.NewInventory(s), &Placement{}
			for _, namespace := range keep {
				placement.Releases = append(placement.Releases, model.Rendering{Namespace: namespace})
			}
			parts := slices.DeleteFunc(cleanup.FindMesh(inv, sketch.Profile(t, mesh)).Parts,
				func(p *cleanup.Part) bool { return !slices.Contains(releases, p.Name) })
			p := &Plan{Steps: []Step{{ID: "probe", Action: Probe}}}
			if err := Prune(inv, p, placement, parts, UninstallRequest{}, builtInSetting(t)); err != nil {
				t.Fatal(err)
			}
			if len(p.Steps) > 1 && !slices.Contains(p.Steps[1].After, "probe") {
				t.Error("the removal does not wait for the deployment")
			}
			return worded(t, p)
		}
	}
	sketch.Table{"an extension": sketch.Gives("step delete:Namespace/linkerd-viz & step verify & no blocker")}.Check(t,
		"linkerd", pruning("linkerd", nil, "linkerd-viz"))
	sketch.Table{"in a namespace that is needed": sketch.Gives("step delete:Deployment & no Namespace/")}.Check(t,
		"linkerd", pruning("linkerd", []string{"linkerd-viz"}, "linkerd-viz"))
	sketch.Table{"nothing": sketch.Gives("step probe & no verify")}.Check(t, "linkerd", pruning("linkerd", nil))
	sketch.Table{
		"a plugin in use": sketch.Gives("blocker meshed-workload & istio-cni-node & ingress/ingress & no removal#2"),
	}.Check(t, "istio", pruning("istio", nil, "istio-cni", "ingress"))
}
