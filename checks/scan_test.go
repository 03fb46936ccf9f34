package checks

import (
	"testing"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/testing/sketch"
	"github.com/meshctl/meshctl/model"
)

func TestTeardownGaps(t *testing.T) {
	undiscovered := func(groupVersion string) sketch.Change {
		return func(s *sketch.Scene) { s.Gaps = append(s.Gaps, model.Gap{GroupVersion: groupVersion}) }
	}
	unreadable := sketch.Release("adapter", func(r *model.Release) { r.Unreadable = "it is cut short" })
	sketch.Table{
		"none": sketch.Gives(""),
		"Secrets": sketch.Gives("blocker incomplete-scan & Helm's records & may not list secrets",
			sketch.Forbidden(model.TypeSecret)),
		"pods": sketch.Gives("blocker incomplete-scan & Meshed workloads",
			sketch.Forbidden(model.TypePod)),
		"Services": sketch.Gives("blocker incomplete-scan & points at it",
			sketch.Forbidden(model.TypeService)),
		"the mesh's resources": sketch.Gives("blocker incomplete-scan & neither counted",
			sketch.Forbidden("ServiceProfile.linkerd.io")),
		"a kind of its releases": sketch.Gives("blocker incomplete-scan & has such objects",
			sketch.Forbidden(model.TypeClusterRole)),
		"a namespaced kind": sketch.Gives("blocker incomplete-scan & may hold some",
			sketch.Forbidden("PodTemplate")),
		"any other": sketch.Gives("warning incomplete-scan", sketch.Forbidden(model.TypeNode)),
		"an API": sketch.Gives("blocker incomplete-scan & --keep-namespace",
			undiscovered("other.example.com/v1")),
		"an API that goes": sketch.Gives("", undiscovered("tap.linkerd.io/v1alpha1")),
		"a record at home": sketch.Gives("blocker incomplete-scan & it is cut short", unreadable),
	}.CheckFindings(t, "linkerd", onRemoval(t, "linkerd", "", purge, TeardownGaps))
}

func TestGapsMatterWhereTheyAreVital(t *testing.T) {
	sketch.Table{
		"vital": sketch.Gives("error incomplete-scan", sketch.Forbidden(model.TypePod)),
		"not":   sketch.Gives("info incomplete-scan & unverified", sketch.Forbidden(model.TypeJob)),
		"down": sketch.Gives("info incomplete-scan & meshctl check", func(s *sketch.Scene) {
			s.Gaps = append(s.Gaps, model.Gap{Type: model.TypeJob})
		}),
	}.CheckFindings(t, "stuck", func(s *model.Snapshot) model.Findings {
		return Gaps(cleanup.NewInventory(s), model.Error, model.TypePod)
	})
}
