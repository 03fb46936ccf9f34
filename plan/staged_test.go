package plan

import (
	"testing"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/testing/sketch"
	"github.com/meshctl/meshctl/model"
)

func TestExtend(t *testing.T) {
	extend := func(s *model.Snapshot) string {
		inv, setting := cleanup.NewInventory(s), builtInSetting(t)
		m, _ := FindMesh(inv, setting.Profiles, "")
		roots := inv.Get(model.Key{
			Type: model.TypeConfigMap, Namespace: "linkerd", Name: "linkerd-identity-trust-roots",
		})
		record := inv.Release("linkerd", plane).Records[0]
		web := cleanup.Workloads(inv, func(pod *model.Object) bool {
			return pod.Namespace == "shop" && len(pod.Owners) > 0
		})[0]
		p := &Plan{}
		Extend(inv, m, p, Phase{
			Name: "stage", Injected: true, Restarts: [][]Restarting{nil, {{Workload: web, Edited: true}}},
			First: []Step{
				on(Edit, roots, "", ""), {
					Action: AmendRelease, Release: "linkerd/" + plane, Object: record.Ref,
					Targets: []model.Target{record.Target()},
				},
			},
		}, setting)
		return worded(t, p) + sketch.Lines("saved", p.Backup)
	}
	sketch.Table{
		"plain": sketch.Gives("step edit:ConfigMap & step edit:Deployment.apps/shop/web & step " +
			"wait-rollout & sh.helm.release & no blocker"),
		"a dead injector": sketch.Gives("blocker webhook-no-endpoints",
			sketch.Unready("linkerd/linkerd-proxy-injector")),
		"unseen budgets": sketch.Gives("blocker incomplete-scan", sketch.Forbidden(model.TypeDisruptionBudget)),
	}.Check(t, "linkerd", extend)
}
