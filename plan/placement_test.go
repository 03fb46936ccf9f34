package plan

import (
	"slices"
	"strings"
	"testing"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/testing/sketch"
	"github.com/meshctl/meshctl/model"
)

func TestControlPlaneIsDeployedEvenIfAProfileCallsItOptional(t *testing.T) {
	profile := &model.Profile{
		Name: "odd", Components: []model.Component{
			{Name: "plane", Role: model.RoleControlPlane, Optional: true, Namespace: "odd", Release: "odd"},
		},
	}
	inv, req := cleanup.NewInventory(&model.Snapshot{}), DeployRequest{Mesh: "odd"}
	m := cleanup.FindMesh(inv, profile)
	placement, err := Place(inv, m, req)
	if err != nil {
		t.Fatal(err)
	}
	if p := Deploy(inv, m, req, placement, nil, Setting{}); !slices.ContainsFunc(p.Steps, func(s Step) bool {
		return s.Action == Install
	}) {
		t.Fatalf("%+v", p.Steps)
	}
}

func TestWhereReleasesGo(t *testing.T) {
	for _, c := range []struct {
		scene string
		req   DeployRequest
		want  string
	}{
		{
			"empty", DeployRequest{Namespace: "mesh", With: []string{"ztunnel"}},
			"mesh/istio-base mesh/istiod mesh/istio-cni mesh/ztunnel",
		},
		{"empty", DeployRequest{With: []string{"gatway"}}, `did you mean "gateway"`},
		{"istio", DeployRequest{Upgrade: true}, "several control planes"},
		{"istio", DeployRequest{Upgrade: true, Revision: "canary"}, "istio-system/istiod-canary & no ingress"},
		{"istio", DeployRequest{Upgrade: true, Revision: "next"}, "istio-system/istiod-next beside istiod-canary"},
		{"istio", DeployRequest{Upgrade: true, Namespace: "other"}, "not installed in namespace other"},
	} {
		inv := cleanup.NewInventory(sketch.Snapshot(t, c.scene))
		p, err := Place(inv, cleanup.FindMesh(inv, sketch.Profile(t, "istio")), c.req)
		if err != nil {
			sketch.Expect(t, err.Error(), c.want)
			continue
		}
		var words []string
		for _, r := range p.Releases {
			words = append(words, r.Path())
		}
		if p.Beside != nil {
			words = append(words, "beside", p.Beside.Name)
		}
		sketch.Expect(t, strings.Join(words, " "), c.want)
	}
}
