package verify

import (
	"slices"
	"testing"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/testing/sketch"
	"github.com/meshctl/meshctl/model"
)

func TestDrift(t *testing.T) {
	field := []model.Loss{{Change: "a is 1"}, {Change: "b is 2"}}
	for want, c := range map[string]struct {
		change func(*model.Rendering)
		fields []model.Loss
		values []string
	}{
		"":                               {},
		"error drift & is not installed": {change: func(r *model.Rendering) { r.Existing = nil }},
		"error drift & is failed": {
			change: func(r *model.Rendering) { r.Existing.Status = "failed" },
		},
		"error drift & should have 9": {
			change: func(r *model.Rendering) { r.Differs, r.ChartVersion = true, "9" },
		},
		"error drift & other patches": {change: func(r *model.Rendering) { r.Differs = true }},
		"error drift & should not be": {
			change: func(r *model.Rendering) { sketch.Drop(r, "Service *") },
		},
		"error drift & should exist":                  {change: func(r *model.Rendering) { r.Objects[0].Name = "new" }},
		"error drift & a is 1; b is 2 & file for x.y": {fields: field, values: []string{"x.y"}},
	} {
		s, profile := sketch.Snapshot(t, "linkerd"), sketch.Profile(t, "linkerd")
		r := sketch.Rendered(s, profile, s.Release("linkerd-viz", "linkerd-viz"))
		if c.change != nil {
			c.change(&r)
		}
		sketch.Expect(t, sketch.Worded(Drift(cleanup.Changes(cleanup.NewInventory(s), profile, &r), c.fields,
			c.values)), want)
	}
}

func TestUnlistedAndEdited(t *testing.T) {
	part := &cleanup.Part{Component: &model.Component{Name: "viz"}}
	sketch.ExpectFindings(t, model.Findings{Unlisted(part)}, "blocker unlisted-component & --adopt & no --prune")
	part.Release = &model.Release{}
	sketch.ExpectFindings(t, model.Findings{Unlisted(part), UnlistedDrift(part)},
		"blocker unlisted-component & Add --prune & error drift")
	edits := append(slices.Repeat([]model.Loss{{Editor: "a"}}, 32), model.Loss{Editor: "b"})
	sketch.ExpectFindings(t, HandEdits("x", edits, model.Error, ""), "error hand-edit & and 2 more fields & after an edit by b")
}

func TestOnlyWhatAFileWouldChangeBlocksItsExport(t *testing.T) {
	for want, c := range map[string]struct {
		change func(*model.Rendering)
		values []string
	}{
		"":                                    {change: func(r *model.Rendering) { r.Existing.Status = "failed" }},
		"blocker drift & should not be":       {change: func(r *model.Rendering) { sketch.Drop(r, "Service *") }},
		"blocker drift & x.y & --allow drift": {change: func(*model.Rendering) {}, values: []string{"x.y"}},
	} {
		s, profile := sketch.Snapshot(t, "linkerd"), sketch.Profile(t, "linkerd")
		r := sketch.Rendered(s, profile, s.Release("linkerd-viz", "linkerd-viz"))
		c.change(&r)
		changes := cleanup.Changes(cleanup.NewInventory(s), profile, &r)
		sketch.Expect(t, sketch.Worded(Unexported(changes, nil, c.values)), want)
	}
}

func TestWhatADeploymentLeavesIsAWarningUnlessItIsAboutToRoll(t *testing.T) {
	s := sketch.Snapshot(t, "linkerd")
	inv := cleanup.NewInventory(s)
	web := inv.Get(model.Key{Type: model.TypeDeployment, Namespace: "shop", Name: "web"})
	for name, c := range map[string]struct {
		finding model.Finding
		rolling []string
		want    string
	}{
		"it stays":           {model.Finding{Object: web.Ref}, nil, "warning not-in-force"},
		"it rolls":           {model.Finding{Object: web.Ref}, []string{web.UID}, ""},
		"all related roll":   {model.Finding{Related: []model.Ref{web.Ref}}, []string{web.UID}, ""},
		"some related stays": {model.Finding{Related: []model.Ref{web.Ref, model.NamespaceRef("shop")}}, []string{web.UID}, "warning not-in-force"},
	} {
		t.Run(name, func(t *testing.T) {
			c.finding.Code, c.finding.Severity = model.NotInForce, model.Error
			sketch.Expect(t, sketch.Worded(Remaining(inv, c.rolling, model.Findings{c.finding})), c.want)
		})
	}
}
