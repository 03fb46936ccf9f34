package lifecycle

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/cluster"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

// restoreRequest names a backup. Its digest keeps a saved plan from being applied to another file of that name.
type restoreRequest struct {
	Path   string `json:"path"`
	Digest string `json:"digest"`
}

// Restore brings back what the run that made a backup deleted or changed.
func (r *Runner) Restore(ctx context.Context, path string) (*Report, error) {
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
	return r.change(ctx, request{Restore: &restoreRequest{Path: absolute}}, nil)
}

func (req *restoreRequest) open() (*backup, error) {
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
	return b, nil
}

// entries describes a backup's objects, with one entry for each name: the last, which is the one deleted last.
func (b *backup) entries() ([]plan.Saved, error) {
	var saved []plan.Saved
	place := map[model.Key]int{}
	for i, o := range b.Objects {
		described, err := cluster.Describe(o)
		if err != nil || described.Name == "" || described.UID == "" {
			return nil, fmt.Errorf("the backup is malformed: object %d is not a valid %.40q", i+1, o.GetKind())
		}
		entry := plan.Saved{Object: described, Index: i}
		if edit := slices.IndexFunc(b.Edits, func(s plan.Step) bool { return s.UID == described.UID && (s.Action != plan.Roll || s.Proxy != nil) }); edit >= 0 {
			entry.Edit = &b.Edits[edit]
		}
		if at, seen := place[described.Key()]; seen {
			saved[at] = entry
		} else {
			place[described.Key()], saved = len(saved), append(saved, entry)
		}
	}
	return saved, nil
}

func (r *Runner) decideRestore(ctx context.Context, d *decision, setting plan.Setting) (err error) {
	req := plan.RestoreRequest{Title: d.restoring.Title, ID: d.request.Restore.Digest[:12], Installs: d.restoring.Installs, Continues: d.restoring.Continues}
	if req.Saved, err = d.restoring.entries(); err != nil {
		return badInput(fmt.Errorf("%s: %w", d.request.Restore.Path, err))
	}
	if d.view, err = r.observe(ctx, cluster.Look{Fields: cleanup.FieldsToRead(r.profiles)}, noRelease); err != nil {
		return err
	}
	if d.restoring.ClusterID != d.inv.ClusterID() {
		req.Foreign = d.restoring.ClusterName
	}
	var existing []model.Target
	for _, s := range req.Saved {
		if live := d.inv.Get(s.Key()); live != nil && (s.Edit != nil || !d.inv.Renewed(live)) {
			existing = append(existing, model.Target{Ref: s.Ref, UID: live.UID})
		}
	}
	content, err := r.client.GetAll(ctx, existing)
	if err != nil {
		return err
	}
	live := map[model.Key]*unstructured.Unstructured{}
	for _, o := range content {
		live[cluster.RefOf(o).Key()] = o
	}
	for i, s := range req.Saved {
		if o := live[s.Key()]; o != nil {
			// What an upgrade added to an object is a difference too.
			req.Saved[i].Differs = differs(o, d.restoring.Objects[s.Index], s.Edit) ||
				d.restoring.Command == "upgrade" && s.Edit == nil && differs(d.restoring.Objects[s.Index], o, nil)
		}
	}
	d.plan = plan.Restore(d.inv, req, setting)
	return nil
}

// differs reports whether restoring would change a live object. What has been added to it since is no difference.
func differs(live, saved *unstructured.Unstructured, edit *plan.Step) bool {
	if edit != nil && live.GetUID() == saved.GetUID() {
		undone := live.DeepCopy()
		return undoEdit(undone, saved, *edit) != nil || !reflect.DeepEqual(undone.Object, live.Object)
	}
	wanted := restorable(saved)
	wanted.SetOwnerReferences(nil)
	wanted.SetFinalizers(nil)
	unstructured.RemoveNestedField(wanted.Object, "spec", "volumeName")
	if _, aggregated := wanted.Object["aggregationRule"]; aggregated {
		delete(wanted.Object, "rules")
	}
	return !reflect.DeepEqual(cluster.Restrict(live.Object, wanted.Object), any(wanted.Object))
}
