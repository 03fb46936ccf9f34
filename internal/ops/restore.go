package ops

import (
	"cmp"
	"context"
	"path/filepath"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/input"
	"github.com/meshctl/meshctl/internal/observe"
	"github.com/meshctl/meshctl/internal/prose"
	"github.com/meshctl/meshctl/internal/rules/undo"
	"github.com/meshctl/meshctl/internal/run"
	"github.com/meshctl/meshctl/internal/steps"
	"github.com/meshctl/meshctl/internal/store"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

// Restore brings back what the run that made a backup deleted or changed.
type Restore struct {
	Path string `json:"path"`
	// Digest keeps a saved plan from being applied to another file of that name.
	Digest string        `json:"digest"`
	Ignore model.Matches `json:"ignore,omitempty"`

	backup *store.Backup
}

var _ = register(func() run.Operation { return &Restore{} })

// Command implements run.Operation.
func (*Restore) Command() string { return "restore" }

// Kind implements run.Operation.
func (*Restore) Kind() string { return "restore" }

// Prepare reads the backup, so that a bad file is reported whether or not the cluster answers.
func (r *Restore) Prepare(ctx context.Context, e *run.Engine) (err error) {
	if r.Path, err = e.Backups.Locate(ctx, r.Path); err != nil {
		return input.Bad(err)
	}
	if r.backup, err = store.ReadBackup(ctx, e.Backups, r.Path); err != nil {
		return input.Bad(err)
	}
	digest, err := r.backup.Digest()
	if err != nil {
		return input.Bad(err)
	}
	if r.Digest != "" && r.Digest != digest {
		return input.Badf("%s has changed since the plan was made", r.Path)
	}
	r.Digest = digest
	return nil
}

// Look implements run.Operation.
func (*Restore) Look() observe.Look { return observe.Look{} }

// Next implements run.Operation.
func (r *Restore) Next(ctx context.Context, now *run.Situation) (*run.Stage, error) {
	if blocked := now.InProgress("", nil); blocked != nil {
		return blocked, nil
	}
	if r.backup.Command == (*Rotate).Command(nil) {
		return now.Refuse("Restore "+r.Path, undo.Rotation()), nil
	}
	b, err := r.backup.Beside(now.Inv)
	if err != nil {
		return nil, input.Badf("%s: %w", r.Path, err)
	}
	req := plan.RestoreRequest{
		ID: r.Digest[:12], Title: b.Title, Installs: b.Installs, Continues: b.Continues, Revisions: b.Revisions,
		Saved: b.Saved, Ignore: r.Ignore, Mesh: b.MeshAmong(now.Profiles),
	}
	sameCluster := b.ClusterID == now.Inv.ClusterID()
	if !sameCluster {
		req.Foreign = b.ClusterName
	}
	if req.AsWritten, err = now.CompareSaved(ctx, b); err != nil {
		return nil, err
	}
	if req.Pruned, err = now.PrunedBySaved(ctx, now.Inv, b); err != nil {
		return nil, err
	}
	try := func(ctx context.Context, _ *cleanup.Inventory, write model.DryRun) error {
		return now.DryRunRestore(ctx, b, write)
	}
	stage := now.Plan(ctx, try, func() *plan.Plan { return plan.Restore(now.Inv, req, now.Setting) })
	if b.LacksJournal {
		stage.Plan.Findings = append(stage.Plan.Findings, undo.MissingJournal(store.JournalOf(r.Path)))
	}
	stage.Restoring, stage.Mesh = b, req.Mesh
	stage.ClosingLook = steps.ProveRestored
	stage.Unfinished = reportUnrestored
	// The run that is undone has nothing left to resume.
	for _, job := range now.Jobs {
		if sameCluster && job.Command == b.Command &&
			filepath.Base(job.Backup) == cmp.Or(b.Name, filepath.Base(r.Path)) {
			stage.Ends = append(stage.Ends, job)
		}
	}
	return stage, nil
}

// reportUnrestored lists each object whose step failed or was held back.
func reportUnrestored(report steps.Report, failures []run.Failure) string {
	var missing model.Findings
	for _, f := range failures {
		switch {
		case !f.Step.Writes() || f.Step.Action == plan.Nudge:
		case f.HeldBack:
			missing = append(missing, undo.HeldBack(f.Step.Object, f.Err.Error()))
		default:
			missing = append(missing, undo.Unrestored(f.Step.Object, f.Err.Error()))
		}
	}
	if len(missing) == 0 {
		return ""
	}
	report.AddFindings(missing...)
	return prose.Count(len(missing), "object") + " did not come back, and the rest did"
}
