package run

import (
	"testing"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/observe"
	"github.com/meshctl/meshctl/internal/steps"
	"github.com/meshctl/meshctl/internal/store"
	"github.com/meshctl/meshctl/internal/testing/sketch"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

func TestStaleness(t *testing.T) {
	inv := cleanup.NewInventory(sketch.Snapshot(t, "empty"))
	here, a, b := store.Origin{ClusterID: inv.ClusterID()}, model.NamespaceRef("a").Key(), model.NamespaceRef("b").Key()
	outline := func(keys ...model.Key) []store.Outline { return []store.Outline{{Name: "next", Affected: keys}} }
	fresh := &Stage{Work: steps.Work{Plan: &plan.Plan{}, Before: observe.View{Inv: inv}}, Later: outline(a)}
	blocked := plan.Plan{Findings: model.Findings{{Code: model.Retired, Severity: model.Blocker}}}
	for want, saved := range map[string]store.Plan{
		"":                                     {Origin: here, Later: outline(a, b)},
		"blocker stale-plan & another cluster": {Later: outline(a)},
		"blocker stale-plan & blocker retired & was blocked":       {Origin: here, Plan: blocked},
		"blocker stale-plan & Stage next would change Namespace a": {Origin: here, Later: outline(b)},
	} {
		sketch.ExpectFindings(t, staleness(&saved, fresh), want)
	}
}
