package recorded

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/meshctl/meshctl/checks"
	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/mesh"
	"github.com/meshctl/meshctl/internal/ui"
	"github.com/meshctl/meshctl/lifecycle"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

type planner func(*testing.T, *cleanup.Inventory, plan.Setting) *plan.Plan

func uninstall(req plan.UninstallRequest) planner {
	return func(t *testing.T, inv *cleanup.Inventory, setting plan.Setting) *plan.Plan {
		t.Helper()
		p, err := plan.Uninstall(inv, req, setting)
		if err != nil {
			t.Fatal(err)
		}
		return p
	}
}

var purge = uninstall(plan.UninstallRequest{
	Choices: cleanup.Choices{Foreign: cleanup.Delete, CRDs: cleanup.Delete, Workloads: cleanup.Unmesh},
})

func repair(req plan.RepairRequest) planner {
	return func(_ *testing.T, inv *cleanup.Inventory, setting plan.Setting) *plan.Plan {
		return plan.Repair(inv, req, setting)
	}
}

func cleanUp(_ *testing.T, inv *cleanup.Inventory, setting plan.Setting) *plan.Plan {
	return plan.Cleanup(inv, plan.CleanupRequest{}, setting)
}

// restorePurge brings all that a purge would save into an empty cluster.
func restorePurge(t *testing.T, inv *cleanup.Inventory, setting plan.Setting) *plan.Plan {
	t.Helper()
	purged := purge(t, inv, setting)
	req := plan.RestoreRequest{ID: "golden", Title: purged.Title}
	for i, target := range purged.Backup {
		req.Saved = append(req.Saved, plan.Saved{Object: inv.ByUID(target.UID), Index: i})
	}
	return plan.Restore(cleanup.NewInventory(Scene(t, "empty")), req, setting)
}

// goldenPlans are named by their scene, and then by what is asked of it.
var goldenPlans = map[string]planner{
	"empty-uninstall":   uninstall(plan.UninstallRequest{Mesh: "linkerd"}),
	"linkerd-uninstall": uninstall(plan.UninstallRequest{}),
	"linkerd-purge":     purge,
	"linkerd-keep": uninstall(plan.UninstallRequest{
		Choices: cleanup.Choices{Foreign: cleanup.Keep, CRDs: cleanup.Keep, Workloads: cleanup.Keep},
	}),
	"linkerd-release": uninstall(plan.UninstallRequest{Release: "linkerd-viz/linkerd-viz"}),
	"linkerd-cleanup": cleanUp,
	"linkerd-restore": restorePurge,
	"istio-uninstall": uninstall(plan.UninstallRequest{}),
	"istio-revision":  uninstall(plan.UninstallRequest{Revision: "canary"}),
	"istio-purge":     purge,
	"istio-restore":   restorePurge,
	"kuma-uninstall":  uninstall(plan.UninstallRequest{}),
	"kuma-purge":      purge,
	"kuma-restore":    restorePurge,
	"stuck-repair":    repair(plan.RepairRequest{All: true}),
	"stuck-force": repair(plan.RepairRequest{
		Namespaces: []string{"doomed"}, Force: checks.Force{Finalizers: []string{"example.com/cleanup"}},
	}),
	"stuck-cleanup": cleanUp,
}

// Step IDs and subjects are stored in plans and run records, so a change to a golden file needs a reason.
func TestGoldenPlans(t *testing.T) {
	profiles, err := mesh.Profiles(nil)
	if err != nil {
		t.Fatal(err)
	}
	for name, makePlan := range goldenPlans {
		t.Run(name, func(t *testing.T) {
			scene, _, _ := strings.Cut(name, "-")
			inv := cleanup.NewInventory(Scene(t, scene))
			p := makePlan(t, inv, plan.Setting{Profiles: profiles, LockNamespace: "default"})
			ExpectGolden(t, name+".plan", stored(t, p))
			ExpectGolden(t, name+".txt", shown(t, p))
		})
	}
}

// stored gives a plan as a saved one holds it.
func stored(t *testing.T, p *plan.Plan) string {
	t.Helper()
	document, err := json.Marshal(p)
	if err != nil {
		t.Fatal(err)
	}
	return Lines(t, document)
}

// shown gives the text of --plan.
func shown(t *testing.T, p *plan.Plan) string {
	t.Helper()
	report := &lifecycle.Report{
		Status: lifecycle.Planned, Title: p.Title, Cluster: "test",
		Findings: p.Findings, Steps: p.Steps, Kept: p.Kept, Notes: p.Notes,
	}
	if p.Findings.Has(model.Blocker) {
		report.Status = lifecycle.Blocked
	}
	manual, err := os.ReadFile(filepath.Join(Folder(), "..", "..", "docs", "findings.md"))
	if err != nil {
		t.Fatal(err)
	}
	out, err := os.Create(filepath.Join(t.TempDir(), "out"))
	if err != nil {
		t.Fatal(err)
	}
	defer out.Close() //nolint:errcheck // The file is read back below.
	stdout := os.Stdout
	os.Stdout = out
	screen := ui.NewScreen(ui.Settings{
		Manual:  ui.ParseManual(string(manual)),
		Command: func(flags []string) string { return "meshctl … " + strings.Join(flags, " ") },
	})
	os.Stdout = stdout
	if err := screen.Finish(report); err != nil {
		t.Fatal(err)
	}
	text, err := os.ReadFile(out.Name())
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}
