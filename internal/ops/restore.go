package ops

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/cluster"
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
		Saved: b.Saved, Ignore: r.Ignore,
	}
	sameCluster := b.ClusterID == now.Inv.ClusterID()
	if !sameCluster {
		req.Foreign = b.ClusterName
	}
	if req.AsWritten, err = compare(ctx, now.Client, b); err != nil {
		return nil, err
	}
	if req.Pruned, err = findPruned(ctx, now, b); err != nil {
		return nil, err
	}
	try := func(ctx context.Context, _ *cleanup.Inventory, write model.DryRun) error {
		return tryRestoring(ctx, now.Client, b, write)
	}
	stage := now.Plan(ctx, try, func() *plan.Plan { return plan.Restore(now.Inv, req, now.Setting) })
	if b.LacksJournal {
		stage.Plan.Findings = append(stage.Plan.Findings, undo.MissingJournal(store.JournalOf(r.Path)))
	}
	stage.Restoring = b
	stage.ClosingLook = checkRestored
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

// compare reads the live objects that the restore could change, and returns the UIDs of those that are as the run
// left them.
func compare(ctx context.Context, client *cluster.Client, b *store.Restoring) (map[string]bool, error) {
	uids, err := cluster.ReadAll(ctx, client, b.ToCompare(), func(live *unstructured.Unstructured) string {
		if b.Compare(live) {
			return string(live.GetUID())
		}
		return ""
	})
	asWritten := map[string]bool{}
	for _, uid := range uids {
		asWritten[uid] = uid != ""
	}
	return asWritten, err
}

// findPruned returns the fields of live custom resources that the saved CRDs have no place for.
// The API server would drop those in silence, and a policy without one of its conditions can allow more.
func findPruned(ctx context.Context, now *run.Situation, b *store.Restoring) (map[model.Key][]string, error) {
	pruned := map[model.Key][]string{}
	for _, s := range b.Saved {
		live := now.Inv.Get(s.Key())
		if s.CRD == nil || !s.Differs || live == nil || len(live.CRD.Served) == 0 ||
			len(now.Inv.OfType(s.CRD.Type)) == 0 {
			continue
		}
		more, err := now.Pruned(ctx, now.Inv, live, b.Objects[s.Index].Content())
		if err != nil {
			return nil, err
		}
		maps.Copy(pruned, more)
	}
	return pruned, nil
}

func tryRestoring(ctx context.Context, client *cluster.Client, b *store.Restoring, write model.DryRun) error {
	o := undo.ForDryRun(b.Named(write.Key()).Content(), b.OwnStatus(write.Ref))
	if write.Operation == "CREATE" {
		return client.TryCreate(ctx, o)
	}
	content, err := o.MarshalJSON()
	if err != nil {
		return err
	}
	return client.TryPatch(ctx, write.Ref, cluster.Patch{Type: types.MergePatchType, Data: content})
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

// checkRestored is the second witness. What was written must be there, and what was healthy when it was saved must
// be again.
func checkRestored(ctx context.Context, t *steps.Task, healthy []model.Target) error {
	now, err := t.Everything(ctx)
	if err != nil {
		return err
	}
	var meshes []*cleanup.Mesh
	for _, profile := range t.Profiles {
		if m := cleanup.FindMesh(now.Inv, profile); m.Installed() {
			meshes = append(meshes, m)
		}
	}
	h := t.Health(ctx, now.Inv, meshes, observe.Probing{})
	t.Report.AddNotes(h.Notes...)
	if ctx.Err() != nil {
		// Probes that were cut short show no fault.
		return context.Cause(ctx)
	}
	created := slices.DeleteFunc(slices.Clone(t.Plan.Steps), func(s plan.Step) bool {
		return s.Action != plan.Create || !t.Done(s)
	})
	findings, faults := undo.Judge(now.Inv, h.Findings, created, healthy)
	// Of the notes, only unproved injection says something about what came back.
	t.Report.AddFindings(slices.Concat(h.Injection, findings)...)
	if faults > 0 {
		return fmt.Errorf("what came back has %s", prose.Count(faults, "error"))
	}
	return nil
}
