package checks

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/mesh"
	"github.com/meshctl/meshctl/internal/testing/sketch"
	"github.com/meshctl/meshctl/model"
)

func findMesh(t *testing.T, s *model.Snapshot, name string) (*cleanup.Inventory, *cleanup.Mesh) {
	t.Helper()
	profiles, err := mesh.Profiles(nil)
	if err != nil {
		t.Fatal(err)
	}
	inv := cleanup.NewInventory(s)
	return inv, cleanup.FindMesh(inv,
		profiles[slices.IndexFunc(profiles, func(p *model.Profile) bool { return p.Name == name })])
}

// verdicts gives each finding's severity and code, such as "blocker volume-data, warning retired".
func verdicts(findings model.Findings) string {
	var all []string
	for _, f := range findings {
		all = append(all, string(f.Severity)+" "+string(f.Code))
	}
	return strings.Join(all, ", ")
}

// onMesh adapts a rule about a mesh to a table.
func onMesh(
	t *testing.T, name string, rule func(*cleanup.Inventory, *cleanup.Mesh) model.Findings,
) func(*model.Snapshot) model.Findings {
	return func(s *model.Snapshot) model.Findings { return rule(findMesh(t, s, name)) }
}

// onRemoval adapts a rule about the removal of a mesh, or of one revision, to a table.
func onRemoval(
	t *testing.T, name, revision string, choices cleanup.Choices,
	rule func(*cleanup.Inventory, *cleanup.Removal) model.Findings,
) func(*model.Snapshot) model.Findings {
	return onMesh(t, name, func(inv *cleanup.Inventory, m *cleanup.Mesh) model.Findings {
		return rule(inv, cleanup.Remove(inv, cleanup.MeshScope(m, "", revision), choices))
	})
}

var purge = cleanup.Choices{Foreign: cleanup.Delete, CRDs: cleanup.Delete, Workloads: cleanup.Unmesh}

const (
	adapter     = "linkerd/adapter-prometheus-adapter"
	injector    = "linkerd/linkerd-proxy-injector"
	injectorPod = "Pod " + injector + "-*"
)

// inAYear is an end for certificates, counted from when the scenes were recorded.
func inAYear(t *testing.T) time.Time { return sketch.Snapshot(t, "empty").Time.AddDate(0, 11, 0) }
