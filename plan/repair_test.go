package plan

import (
	"testing"
	"time"

	"github.com/meshctl/meshctl/checks"
	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/testing/sketch"
	"github.com/meshctl/meshctl/model"
)

func repairing(t *testing.T, req RepairRequest, allow ...model.Code) func(*model.Snapshot) string {
	return func(s *model.Snapshot) string {
		setting := builtInSetting(t)
		setting.Allow = allow
		return worded(t, Repair(cleanup.NewInventory(s), req, setting))
	}
}

func TestRepair(t *testing.T) {
	hanging := sketch.Deleted("Namespace shop", time.Minute)
	converted := sketch.Converted("* serviceprofiles.linkerd.io", "linkerd", "gone")
	req := RepairRequest{Namespaces: []string{"shop"}, Force: checks.Force{Pods: true}}
	sketch.Table{
		"not terminating": sketch.Gives("left as it is & no step"),
		"it would hang": sketch.Gives("warning orphaned-webhook & If namespace shop were deleted",
			sketch.AddWebhook("a", "pods", "shop/gone")),
		"only slow": sketch.Gives("step nudge:Namespace/shop & step wait-repaired & no blocker", hanging),
		"stranded objects": sketch.Gives("step revive-namespace:Namespace/shop & warning stranded-object",
			sketch.Without("Namespace shop")),
		"a revival was cut": sketch.Gives("step revive-namespace", sketch.Annotate("Namespace shop", RevivedAnnotation,
			"then"), sketch.Edit("Namespace shop", func(o *model.Object) { o.Created = o.Created.Add(time.Hour) })),
		"a dead node": sketch.Gives("step force-delete:Pod/shop/bare", hanging, sketch.Without("Node *")),
		"a webhook is down": sketch.Gives("blocker webhook-no-endpoints", hanging, sketch.AddWebhook("a", "pods",
			adapter), sketch.Unready(adapter)),
		"one is up": sketch.Gives("dry run DELETE Pod shop/bare", hanging, sketch.AddWebhook("a", "pods",
			adapter)),
		"a dead conversion": sketch.Gives("step disable-conversion & step "+
			"restore-conversion:CustomResourceDefinition.apiextensions.k8s.io/serviceprofiles.linkerd.io always",
			hanging, converted),
	}.Check(t, "linkerd", repairing(t, req, model.DeadConversionWebhook))
	sketch.Table{"a mistyped name": sketch.Gives("does not exist. Did you mean doomed?")}.Check(t, "stuck",
		repairing(t, RepairRequest{Namespaces: []string{"domed"}}))
	sketch.Table{"its own API": sketch.Gives("would be orphaned")}.Check(t, "linkerd",
		repairing(t, RepairRequest{Namespaces: []string{"linkerd-viz"}}))
}

func TestForceFinalizeIsTheLastResort(t *testing.T) {
	const profile = "ServiceProfile shop/*"
	hanging, forced := sketch.Deleted("Namespace shop",
		time.Minute), "step force-finalize:Namespace/shop & will be stranded & no blocker"
	sketch.Table{
		"nothing holds it":  sketch.Gives("is not used on namespace shop", hanging),
		"a dead controller": sketch.Gives(forced, hanging, sketch.Held("Pod shop/bare", "example.com/x")),
		"one that does not let go": sketch.Gives(forced+" & which is running", hanging,
			sketch.Held(profile, "example.com/x"), sketch.Shipped("* serviceprofiles.*", "adapter")),
		"a finalizer that is named": sketch.Gives("is not used & step remove-finalizer", hanging,
			sketch.Held(profile, "named"), sketch.Shipped("* serviceprofiles.*", "adapter")),
		"a failing API": sketch.Gives(forced, hanging, sketch.Edit("APIService *.tap.*",
			func(o *model.Object) { o.APIService.Available = false })),
	}.Check(t, "linkerd", repairing(t, RepairRequest{
		All: true, ForceFinalize: true, Force: checks.Force{Finalizers: []string{"named"}},
	}))
}
