package checks

import (
	"slices"
	"testing"
	"time"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/testing/sketch"
	"github.com/meshctl/meshctl/model"
)

func TestForeign(t *testing.T) {
	rule := func(_ *cleanup.Inventory, r *cleanup.Removal) model.Findings {
		return slices.Concat(Foreign(r), Dangling(r))
	}
	converted := sketch.All(sketch.AddCRD("Gadget", "example.com"), sketch.Converted("* gadgets.*", "linkerd",
		"adapter-prometheus-adapter"))
	sketch.Table{
		"a release and an object": sketch.Gives("blocker foreign-resource & Helm release linkerd/adapter ( & it " +
			"would hang this namespace & " +
			"Secret linkerd/mine is not Linkerd's & --foreign keep"),
		"a webhook": sketch.Gives("blocker foreign-resource & refuse or slow", sketch.AddWebhook("theirs",
			"pods", adapter)),
		"a conversion": sketch.Gives("blocker foreign-resource & blocker dead-conversion-webhook & converts its "+
			"instances", converted),
		"it lives further": sketch.Gives("blocker foreign-resource & also lives elsewhere",
			sketch.Shipped("Deployment shop/web", "adapter")),
		"a dependent": sketch.Gives("blocker foreign-resource & with 1 dependent",
			sketch.Owned("PersistentVolumeClaim *", "Secret linkerd/mine")),
		"a collected one": sketch.Gives("blocker foreign-resource & along with its owner", sketch.Add("v1", "Secret",
			"shop/a", ""), sketch.Owned("Secret shop/a", "Server *")),
	}.CheckFindings(t, "linkerd", onRemoval(t, "linkerd", "", cleanup.Choices{}, rule))
	sketch.Table{"with consent": sketch.Gives("warning foreign-resource & deleted first & no Add --")}.
		CheckFindings(t, "linkerd", onRemoval(t, "linkerd", "", purge, rule))
	sketch.Table{
		"kept": sketch.Gives(""),
		"too late to be kept": sketch.Gives("blocker foreign-resource & already terminating & no --foreign keep",
			sketch.Deleted("Namespace linkerd", time.Minute)),
	}.CheckFindings(t, "linkerd", onRemoval(t, "linkerd", "", cleanup.Choices{Foreign: cleanup.Keep}, rule))
	sketch.Table{
		"a validator of the revision": sketch.Gives("blocker revision-in-use & no --allow",
			sketch.Edit("* istiod-default-validator", func(o *model.Object) {
				o.Webhooks[0].Backend.Name = "istiod-canary"
			})),
	}.CheckFindings(t, "istio", onRemoval(t, "istio", "canary", cleanup.Choices{}, rule))
}
