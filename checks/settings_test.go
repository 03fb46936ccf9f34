package checks

import (
	"testing"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/model"
)

func TestSettings(t *testing.T) {
	config := &model.Object{Ref: model.Ref{APIVersion: "v1", Kind: "ConfigMap", Namespace: "mesh", Name: "config"}}
	lost, edited := model.Loss{Object: config.Ref}, model.Loss{Object: config.Ref, Editor: "kubectl-edit"}
	for name, c := range map[string]struct {
		losses           []model.Loss
		wrapped, omitted bool
		want             string
	}{
		"nothing lost":             {},
		"two fields of one object": {losses: []model.Loss{lost, lost}, want: "blocker setting-lost"},
		"a hand edit":              {losses: []model.Loss{edited}, want: "blocker hand-edit"},
		"one that a value sets": {
			losses: []model.Loss{{Object: config.Ref, Editor: "kubectl-edit", Requested: true}},
			want:   "warning hand-edit",
		},
		"an object that is left": {losses: []model.Loss{edited}, omitted: true},
		"a wrapper is one cause": {
			losses: []model.Loss{lost, edited}, wrapped: true, want: "blocker setting-lost, blocker hand-edit",
		},
	} {
		changes := &cleanup.Changeset{Rendering: &model.Rendering{
			Component: &model.Component{}, Objects: []model.Rendered{{Object: config}}, Losses: c.losses,
			Wrapped: c.wrapped,
			Existing: &model.Release{
				Revision: 1, DeployedRevision: 1, Status: "deployed", Records: []*model.Object{config},
			},
		}}
		if c.omitted {
			changes.Omitted = []*model.Object{config}
		}
		if got := verdicts(Settings(changes)); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
