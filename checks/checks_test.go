package checks

import (
	"slices"
	"strings"
	"testing"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/mesh"
	"github.com/meshctl/meshctl/model"
)

func findMesh(t *testing.T, s *model.Snapshot, name string) (*cleanup.Inventory, *cleanup.Mesh) {
	t.Helper()
	profiles, err := mesh.Profiles(nil)
	if err != nil {
		t.Fatal(err)
	}
	inv := cleanup.NewInventory(s)
	return inv, cleanup.FindMesh(inv, profiles[slices.IndexFunc(profiles, func(p *model.Profile) bool { return p.Name == name })])
}

// verdicts gives each finding's severity and code, such as "blocker volume-data, warning retired".
func verdicts(findings model.Findings) string {
	var all []string
	for _, f := range findings {
		all = append(all, string(f.Severity)+" "+string(f.Code))
	}
	return strings.Join(all, ", ")
}
