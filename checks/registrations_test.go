package checks

import (
	"slices"
	"testing"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/testing/recorded"
	"github.com/meshctl/meshctl/internal/testing/sketch"
	"github.com/meshctl/meshctl/model"
)

func TestFailingRegistrations(t *testing.T) {
	unavailable := sketch.Edit("APIService *.tap.*", func(o *model.Object) { o.APIService.Available = false })
	const tap, crd = "linkerd-viz/tap", "* serviceprofiles.linkerd.io"
	sketch.Table{
		"none": sketch.Gives(""),
		"an orphan": sketch.Gives("error orphaned-apiservice & belongs to Helm release linkerd-viz/ & "+
			"meshctl cleanup", sketch.Without("Service "+tap)),
		"of a lost release": sketch.Gives("error orphaned-apiservice & record is gone",
			sketch.Without("Service "+tap), func(s *sketch.Scene) { s.Releases = nil }),
		"a firewall": sketch.Gives("error unavailable-apiservice & Allow TCP port", unavailable),
		"no pods": sketch.Gives("error unavailable-apiservice & Start the workload", unavailable,
			sketch.Unready(tap), sketch.Without("Pod "+tap+"-*")),
		"unready pods": sketch.Gives("error unavailable-apiservice & kubectl describe pod/", unavailable,
			sketch.Unready(tap)),
		"no port": sketch.Gives("error unavailable-apiservice & has no port", unavailable,
			sketch.Edit("Service "+tap, func(o *model.Object) { o.Service.Ports = nil })),
		"a webhook in the way": sketch.Gives("blocker orphaned-webhook & refuse to delete Secret linkerd/mine",
			sketch.AddWebhook("a", "secrets", "shop/gone")),
		"one that may not match": sketch.Gives("warning orphaned-webhook", sketch.AddWebhook("a", "secrets",
			"shop/gone"), sketch.Edit("Validating* a", func(o *model.Object) { o.Webhooks[0].Conditional = true })),
		"a lost conversion": sketch.Gives("blocker dead-conversion-webhook & --allow",
			sketch.Converted(crd, "linkerd", "gone")),
		"one that is only down": sketch.Gives("blocker dead-conversion-webhook & no --allow",
			sketch.Converted(crd, "linkerd-viz", "tap"), sketch.Unready(tap)),
	}.CheckFindings(t, "linkerd", func(s *model.Snapshot) model.Findings {
		inv := cleanup.NewInventory(s)
		deletion := []cleanup.Call{{Operation: "DELETE", Object: recorded.Named(t, s, "Secret linkerd/mine")}}
		findings := slices.Concat(APIServices(inv), Refusers(inv, inv.Refusers(deletion)))
		for _, dead := range cleanup.DeadConversions(inv) {
			findings = append(findings, DeadConversion(inv, dead, model.Blocker, true))
		}
		return findings
	})
}
