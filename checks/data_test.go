package checks

import (
	"slices"
	"testing"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/testing/sketch"
	"github.com/meshctl/meshctl/model"
)

func TestCustomResources(t *testing.T) {
	rule := func(inv *cleanup.Inventory, r *cleanup.Removal) model.Findings {
		return slices.Concat(CustomResources(r, model.CustomResources), SharedCRDs(inv, r))
	}
	sketch.Table{
		"an instance": sketch.Gives("blocker custom-resources & 1 ServiceProfile & --crds delete"),
		"none":        sketch.Gives("", sketch.Without("ServiceProfile *")),
		"a dependent": sketch.Gives("blocker custom-resources & also take Secret shop/a", sketch.Add("v1", "Secret",
			"shop/a", ""), sketch.Owned("Secret shop/a", "ServiceProfile *")),
	}.CheckFindings(t, "linkerd", onRemoval(t, "linkerd", "", cleanup.Choices{}, rule))
	sketch.Table{
		"with consent": sketch.Gives("warning custom-resources"),
		"of a foreign CRD": sketch.Gives("warning custom-resources & blocker custom-resources & --allow "+
			"custom-resources",
			sketch.AddCRD("Widget", "example.com"), sketch.Shipped("* widgets.*", "adapter"),
			sketch.Add("example.com/v1", "Widget", "shop/a", "")),
		"a shared CRD": sketch.Gives("warning custom-resources & info shared-crd",
			sketch.AddCRD("HTTPRoute", "gateway.networking.k8s.io"), sketch.Shipped("* httproutes.*", "linkerd-crds")),
	}.CheckFindings(t, "linkerd", onRemoval(t, "linkerd", "", purge, rule))
}

func TestRemnants(t *testing.T) {
	sketch.Table{
		"all but the workloads": sketch.Gives("warning orphaned-apiservice & warning orphaned-webhook & "+
			"warning orphaned-crd CustomResourceDefinition servers & info orphaned-crd",
			sketch.WithoutHelm, sketch.Without("* linkerd*/*")),
	}.CheckFindings(t, "linkerd", onRemoval(t, "linkerd", "", purge, Remnants))
}
