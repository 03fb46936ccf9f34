package plan

import (
	"testing"
	"time"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/testing/sketch"
	"github.com/meshctl/meshctl/model"
)

func TestCleanup(t *testing.T) {
	gone := sketch.All(sketch.WithoutHelm, sketch.Without("* linkerd*/*"))
	unused := sketch.All(gone, sketch.Without("Pod shop/*|Pod default/*"))
	sketch.Table{
		"a mesh that runs": sketch.Gives("No orphans were found"),
		"its remnants": sketch.Gives("step delete:ClusterRole & step delete:APIService & blocker orphaned-crd "+
			"& no step delete:Namespace", unused),
		"proxies remain": sketch.Gives("left alone: 3 workloads still in the mesh & step remove-webhooks", gone),
		"a remote injector": sketch.Gives("still injects its proxy", unused, sketch.Edit("Mutating*",
			func(o *model.Object) { o.Webhooks[0].Backend = nil })),
		"a remote validator": sketch.Gives("still serves its resources", unused, sketch.Edit("Validating*",
			func(o *model.Object) { o.Webhooks[0].Backend = nil })),
		"a hanging CRD": sketch.Gives("blocker stuck-finalizer",
			sketch.Deleted("* serviceprofiles.*|ServiceProfile *", time.Minute), sketch.Held("ServiceProfile *", "x")),
	}.Check(t, "linkerd", func(s *model.Snapshot) string {
		return worded(t, Cleanup(cleanup.NewInventory(s), CleanupRequest{}, builtInSetting(t)))
	})
}

func TestSurvey(t *testing.T) {
	rule := func(s *model.Snapshot) model.Findings { return Survey(cleanup.NewInventory(s), sketch.Profiles(t)) }
	sketch.Table{"healthy": sketch.Gives("")}.CheckFindings(t, "linkerd", rule)
	sketch.Table{
		"stuck": sketch.Gives("warning terminating-object & error stuck-finalizer & --all --plan & no Add --"),
	}.CheckFindings(t, "stuck", rule)
}
