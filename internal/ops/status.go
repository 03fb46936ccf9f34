package ops

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/meshctl/meshctl/checks"
	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/jobs/rotate"
	"github.com/meshctl/meshctl/internal/observe"
	"github.com/meshctl/meshctl/internal/prose"
	"github.com/meshctl/meshctl/internal/run"
	"github.com/meshctl/meshctl/internal/store"
	"github.com/meshctl/meshctl/model"
)

// Status lists the meshes and the unfinished jobs. It only reads, so it has no stages.
// describe is given the meshes, and may be called again with a wider look.
func Status(
	ctx context.Context, e *run.Engine, describe func(*cleanup.Inventory, []*cleanup.Mesh),
) (*run.Result, error) {
	result := &run.Result{}
	var meshes []*cleanup.Mesh
	err := e.Inspect(ctx, observe.Workloads, func(now observe.View) error {
		meshes = nil
		for _, profile := range e.Profiles {
			if m := cleanup.FindMesh(now.Inv, profile); m.Present() {
				meshes = append(meshes, m)
				e.ReadCertificates(ctx, now.Inv.Snapshot, checks.CertificateSources(now.Inv, m, nil))
			}
		}
		describe(now.Inv, meshes)
		result = &run.Result{Title: "Meshes", Status: run.Succeeded, Notes: stateNotes(now.Inv, meshes)}
		result.AddFindings(checks.UnreadableReleases(now.Inv, func(*model.Release) bool { return false })...)
		result.AddFindings(checks.Gaps(now.Inv, model.Error, model.TypeSecret, model.TypePod, model.TypeDeployment)...)
		return reportJobs(ctx, e, now.Inv, meshes, result)
	})
	switch {
	case err != nil:
		return result, err
	case result.Findings.Has(model.Error):
		return result, fmt.Errorf("the list may be incomplete: %s", result.Findings[0].Message)
	case len(meshes) == 0:
		result.AddNotes("No mesh is installed.")
	}
	return result, nil
}

func stateNotes(inv *cleanup.Inventory, meshes []*cleanup.Mesh) (notes []string) {
	for _, m := range meshes {
		for _, f := range checks.PinnedVersions(inv, m) {
			notes = append(notes, f.Message)
		}
		switch title := m.Profile.Title; {
		case !m.Installed() && m.Profile.Implied == model.ImpliedNever:
			notes = append(notes, "Objects of "+title+
				" are here without a control plane that meshctl knows. The platform may run one.")
		case !m.Installed():
			notes = append(notes, "To see what is left of "+title+": meshctl cleanup --plan")
		case len(m.ControlPlanes()) == 0:
			notes = append(notes, title+" has no control plane. Finish with meshctl install or meshctl uninstall.")
		}
	}
	for _, ns := range inv.OfType(model.TypeNamespace) {
		if ns.Terminating() {
			notes = append(notes,
				fmt.Sprintf("Namespace %s is terminating. If it hangs: meshctl repair-namespace %[1]s", ns.Name))
		}
	}
	return notes
}

func reportJobs(
	ctx context.Context, e *run.Engine, inv *cleanup.Inventory, meshes []*cleanup.Mesh, result *run.Result,
) error {
	records, err := e.Jobs(ctx)
	for _, m := range meshes {
		if !slices.ContainsFunc(records, func(r *store.Record) bool {
			return r.Staged != nil && r.Staged.Mesh == m.Profile.Name
		}) {
			result.AddFindings(rotate.Unrecorded(inv, withoutUninstalled(new(*m)))...)
		}
	}
	for _, job := range records {
		if job.Outlived(inv, e.Profiles) {
			result.AddFindings(job.StaleFinding())
			continue
		}
		if job.Staged != nil {
			result.AddFindings(locate(ctx, e, job, records, model.Warning))
			continue
		}
		again := "run it again"
		if flags := job.Flags(); len(flags) > 0 {
			again += ", with " + prose.Command(flags...)
		}
		result.AddNotes(fmt.Sprintf("%q began at %s and has not finished; if it was interrupted, %s. Its backup: %s",
			job.Job(), job.Started.UTC().Format(time.RFC3339), again, job.Backup))
	}
	return err
}

// locate says where a staged job stands, by the same look as the command that goes on with it.
func locate(
	ctx context.Context, e *run.Engine, job *store.Record, all []*store.Record, severity model.Severity,
) model.Finding {
	f, op := job.InProgress(e.LockNamespace, severity), resuming(job, job.Staged.Aborting())
	if op == nil {
		return f
	}
	position, err := e.Locate(ctx, op, all)
	if err != nil {
		f.Message += " Where it stands now is unknown: " + err.Error() + "."
		return f
	}
	if f.Message += " " + position.String(); position.Diverged != nil {
		return f.Advised(position.Diverged.Advice.Text, position.Diverged.Advice.Command...)
	}
	return f
}
