package lifecycle

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/cluster"
	"github.com/meshctl/meshctl/internal/settings"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

// restoreRequest names a backup. Its digest keeps a saved plan from being applied to another file of that name.
type restoreRequest struct {
	Path   string        `json:"path"`
	Digest string        `json:"digest"`
	Ignore model.Matches `json:"ignore,omitempty"`
}

// restoring is a backup that is being restored.
type restoring struct {
	*backup
	// index leads from a name to the entry that comes back, and definitions from a custom type to its CRD.
	index       map[model.Key]int
	definitions map[model.Type]*model.CRD
}

// ownStatus reports whether an object's status is part of what a person writes, as in a custom resource without that subresource.
func (r *restoring) ownStatus(ref model.Ref) bool {
	crd := r.definitions[ref.Type()]
	return crd != nil && !slices.Contains(crd.WithStatus, path.Base(ref.APIVersion))
}

// Restore brings back what the run that made a backup deleted or changed.
func (r *Runner) Restore(ctx context.Context, path string) (*Report, error) {
	return r.RestoreExcept(ctx, path, nil)
}

// RestoreExcept is Restore without the objects that ignore selects.
func (r *Runner) RestoreExcept(ctx context.Context, path string, ignore model.Matches) (*Report, error) {
	if _, err := os.Stat(path); err != nil && filepath.Base(path) == path {
		// A bare name may be that of a file in the backup folder.
		folder, _ := r.backupFolder()
		if _, err := os.Stat(filepath.Join(folder, path)); err == nil {
			path = filepath.Join(folder, path)
		}
	}
	absolute, err := filepath.Abs(path)
	if err != nil {
		return r.newReport("restore").fail(badInput(err))
	}
	return r.change(ctx, request{Restore: &restoreRequest{Path: absolute, Ignore: ignore}}, nil)
}

func (req *restoreRequest) open() (*restoring, error) {
	b, err := readBackup(req.Path)
	if err != nil {
		return nil, err
	}
	encoded, err := json.Marshal(b)
	if err != nil {
		return nil, err
	}
	digest := fmt.Sprintf("%x", sha256.Sum256(encoded))
	if req.Digest != "" && req.Digest != digest {
		return nil, errors.New(req.Path + " has changed since the plan was made")
	}
	req.Digest = digest
	return &restoring{backup: b, index: map[model.Key]int{}, definitions: map[model.Type]*model.CRD{}}, nil
}

// entries describes a backup's objects, with one entry for each name: the first, which is the one from before the run.
func (b *backup) entries() ([]plan.Saved, error) {
	edits := map[string]*plan.Step{}
	for i, edit := range slices.Backward(b.Edits) {
		if edit.Action != plan.Roll || edit.Proxy != nil {
			edits[edit.UID] = &b.Edits[i]
		}
	}
	var saved []plan.Saved
	place := map[model.Key]int{}
	for i, entry := range b.Objects {
		o := entry.content()
		described, err := cluster.Describe(o)
		if err != nil || described.Name == "" || described.UID == "" || described.Kind == "" {
			return nil, fmt.Errorf("the backup is malformed: object %d is not a valid %.40q", i+1, o.GetKind())
		}
		if at, seen := place[described.Key()]; seen {
			first := b.Objects[saved[at].Index].content()
			saved[at].Twice = saved[at].Twice || differs(o, first, nil) || differs(first, o, nil)
			continue
		}
		if holder, held, _ := unstructured.NestedString(o.Object, "spec", "holderIdentity"); held && described.Type() == model.TypeLease {
			described.Fields = map[string]string{"spec.holderIdentity": holder}
		}
		s := plan.Saved{Object: described, Index: i, Edit: edits[described.UID], Customised: additions(o) != nil}
		if s.Edit != nil && b.deletedAfter(*s.Edit, described) {
			s.Edit = nil
		}
		place[described.Key()], saved = len(saved), append(saved, s)
	}
	return saved, nil
}

// deletedAfter reports whether the run went on to delete an object that it had edited. A backup without a name does not say,
// but a webhook configuration goes with its last entry.
func (b *backup) deletedAfter(edit plan.Step, o *model.Object) bool {
	return b.Deleted[o.UID] || b.Name == "" && edit.Action == plan.RemoveWebhooks && len(edit.Names) >= len(o.Webhooks)
}

func (r *Runner) decideRestore(ctx context.Context, d *decision, setting plan.Setting) (err error) {
	b := d.restoring
	req := plan.RestoreRequest{
		Title: b.Title, ID: d.request.Restore.Digest[:12], Installs: b.Installs, Continues: b.Continues, Revisions: b.Revisions, Ignore: d.request.Restore.Ignore,
	}
	if req.Saved, err = b.entries(); err != nil {
		return badInput(fmt.Errorf("%s: %w", d.request.Restore.Path, err))
	}
	if d.view, err = r.observe(ctx, cluster.Look{Fields: cleanup.FieldsToRead(r.profiles)}, noRelease); err != nil {
		return err
	}
	if b.ClusterID != d.inv.ClusterID() {
		req.Foreign, d.undoes = b.ClusterName, nil
	}
	for _, crd := range d.inv.OfType(model.TypeCRD) {
		b.definitions[crd.CRD.Type] = crd.CRD
	}
	if req.Foreign == "" && !b.lacksJournal {
		b.markVanished(req.Saved, d.inv)
	}
	for i, s := range req.Saved {
		req.Saved[i].Vanished = b.Vanished[s.UID]
		if b.index[s.Key()] = s.Index; s.CRD != nil {
			b.definitions[s.CRD.Type] = s.CRD
		}
	}
	if err := r.compareWithBackup(ctx, d, &req); err != nil {
		return err
	}
	if err := r.findPruned(ctx, d, &req); err != nil {
		return err
	}
	if d.plan = plan.Restore(d.inv, req, setting); r.rehearse(ctx, d) {
		d.plan = plan.Restore(d.inv, req, setting)
	}
	if journal := journalOf(d.request.Restore.Path); b.lacksJournal {
		d.plan.Findings = append(d.plan.Findings, model.Finding{
			Code: model.NotRestorable, Severity: model.Warning, Remedy: "Put that file beside the backup.",
			Message: "The run that made this backup was killed, and what it saved along the way is in " + journal + ", which is missing.",
		})
	}
	return nil
}

// compareWithBackup reads the live objects that a restore could change, and notes which differ, and which are as the run left them.
func (r *Runner) compareWithBackup(ctx context.Context, d *decision, req *plan.RestoreRequest) error {
	b, entries := d.restoring, map[model.Key]*plan.Saved{}
	var targets []model.Target
	for i, s := range req.Saved {
		live := d.inv.Get(s.Key())
		// The run neither deleted nor changed an object that is still there and is not marked, so what has become of it is not the restore's business.
		if untouched := live != nil && live.UID == s.UID && s.Edit == nil && b.Name != "" && !b.Overwritten[s.UID] && !b.Deleted[s.UID]; live == nil || untouched {
			continue
		}
		if _, controlled := live.Controller(); !controlled || !live.Type().RunsPods() || live.Workload != nil {
			entries[s.Key()], targets = &req.Saved[i], append(targets, model.Target{Ref: s.Ref, UID: live.UID})
		}
	}
	for uid, written := range b.Written {
		if d.inv.ByUID(uid) != nil && entries[written.Key()] == nil {
			targets = append(targets, written.Target)
		}
	}
	asWritten, err := cluster.ReadAll(ctx, r.client, targets, func(live *unstructured.Unstructured) string {
		ref, uid := cluster.RefOf(live), string(live.GetUID())
		var saved *unstructured.Unstructured
		if s := entries[ref.Key()]; s != nil {
			saved = b.Objects[s.Index].content()
			s.Differs, s.Overruled = b.differs(live, saved, *s, d.inv), s.Edit != nil && overruled(live, saved, *s.Edit)
		}
		if b.asWritten(live, saved, settings.Autoscaled(d.inv.Snapshot, ref)) {
			return uid
		}
		return ""
	})
	req.AsWritten = map[string]bool{}
	for _, uid := range asWritten {
		req.AsWritten[uid] = uid != ""
	}
	return err
}

func (b *backup) differs(live, saved *unstructured.Unstructured, s plan.Saved, inv *cleanup.Inventory) bool {
	o := inv.Get(s.Key())
	if s.Edit == nil && len(o.Owners) == 0 && o.Type() != model.TypeEndpoints && o.Type() != model.TypeLease && inv.Renewed(o) {
		return lacksAdditions(live, saved)
	}
	// What the run added to an object that it overwrote is a difference too.
	overwrote := s.Edit == nil && (b.Command == "upgrade" || b.Overwritten[string(live.GetUID())])
	return differs(live, saved, s.Edit) || overwrote && differs(saved, live, nil)
}

// asWritten reports whether the run wrote an object, and nobody has edited it since. saved may be nil.
func (b *backup) asWritten(live, saved *unstructured.Unstructured, autoscaled bool) bool {
	uid := string(live.GetUID())
	write := settings.Write{Live: settings.NewLive(live), After: settings.Flatten(saved), Autoscaled: autoscaled}
	if written := b.Written[uid]; written != nil {
		write.Rendered = settings.Flatten(written.content())
		return len(write.EditedSince()) == 0
	}
	// A run can be killed before it hears the answer to a write. Then only the field managers tell whose the changes are.
	write.Stored = []settings.Fields{write.After}
	return saved != nil && b.Command == "upgrade" && b.Overwritten[uid] && len(write.HandEdits()) == 0
}
