package plan

import (
	"slices"
	"testing"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/model"
)

func TestControlPlaneIsDeployedEvenIfAProfileCallsItOptional(t *testing.T) {
	profile := &model.Profile{Name: "odd", Components: []model.Component{{Name: "plane", Role: model.RoleControlPlane, Optional: true, Namespace: "odd", Release: "odd"}}}
	inv, req := cleanup.NewInventory(&model.Snapshot{}), DeployRequest{Mesh: "odd"}
	m := cleanup.FindMesh(inv, profile)
	placement, err := Place(inv, m, req)
	if err != nil {
		t.Fatal(err)
	}
	if p := Deploy(inv, m, req, placement, nil, Setting{}); !slices.ContainsFunc(p.Steps, func(s Step) bool { return s.Action == Install }) {
		t.Fatalf("%+v", p.Steps)
	}
}
