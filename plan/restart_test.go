package plan

import (
	"testing"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/testing/sketch"
	"github.com/meshctl/meshctl/model"
)

func TestRestart(t *testing.T) {
	old := sketch.Annotate("Pod shop/*", "linkerd.io/proxy-version", "edge-25.1.1")
	budget := sketch.Add("policy/v1", "PodDisruptionBudget", "shop/web", "spec: {selector: {matchLabels: {app: web}}}")
	rolling := sketch.Edit("Deployment shop/web", func(o *model.Object) {
		o.Workload.Unfinished, o.UID = "not yet", "rolling"
	})
	restarting := func(req RestartRequest) func(*model.Snapshot) string {
		return func(s *model.Snapshot) string {
			inv, setting := cleanup.NewInventory(s), resuming(t, "linkerd", Ledger{Rolling: []string{"rolling"}})
			m, _ := FindMesh(inv, setting.Profiles, "")
			return worded(t, Restart(inv, m, req, setting))
		}
	}
	sketch.Table{
		"all are current": sketch.Gives("Restart the workloads of linkerd & no step & no blocker"),
		"some are not": sketch.Gives("step roll:Deployment.apps/shop/web & warning proxy-outdated Pod shop/bare & "+
			"no roll:Pod & "+
			"blocker unverified & --allow unverified", old),
		"a closed budget": sketch.Gives("warning disruption-budget", old, budget),
		"a quota": sketch.Gives("dry run CREATE Deployment shop/web true", old,
			sketch.Add("v1", "ResourceQuota", "shop/limit", "")),
		"a dead injector": sketch.Gives("blocker webhook-no-endpoints", old,
			sketch.Unready("linkerd/linkerd-proxy-injector")),
		"an interrupted roll": sketch.Gives("step wait-rollout & no step roll", rolling),
	}.Check(t, "linkerd", restarting(RestartRequest{}))
	sketch.Table{"in another namespace": sketch.Gives("Restart the workloads of linkerd & no step", old)}.Check(t, "linkerd",
		restarting(RestartRequest{Namespace: "default"}))
	sketch.Table{"no mesh": sketch.Gives("No such control plane")}.Check(t, "empty", restarting(RestartRequest{}))
}
