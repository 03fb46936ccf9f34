package steps

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/utils/ptr"

	"github.com/meshctl/meshctl/internal/cluster"
	"github.com/meshctl/meshctl/internal/store"
	"github.com/meshctl/meshctl/model"
)

// BackUp saves everything that the plan deletes or changes.
func (r *Run) BackUp(ctx context.Context, backup *store.BackupWriter) error {
	objects, err := cluster.ReadAll(ctx, r.Client, r.Plan.Backup, store.NewSavedObject)
	if err != nil {
		return err
	}
	if err := backup.Fill(objects, Edits(r.Plan), r.Before.Inv); err != nil {
		return err
	}
	for _, target := range r.Plan.Backup {
		r.saved.set(target.UID, true)
	}
	r.Backup = backup
	return nil
}

// Saved returns the UIDs that the run has backed up.
func (r *Run) Saved() map[string]bool { return r.saved.clone() }

// backUpLate saves objects as they are now, be they new since the plan was made or about to go with something else.
func (r *Run) backUpLate(ctx context.Context, objects []*model.Object) error {
	if len(objects) == 0 {
		return nil
	}
	content, err := r.Client.GetAll(ctx, model.Targets(objects))
	if err != nil {
		return fmt.Errorf("add to the backup: %w", err)
	}
	if err := r.Backup.Save(content...); err != nil {
		return err
	}
	for _, o := range objects {
		r.saved.set(o.UID, true)
	}
	return nil
}

// Follow keeps the backup in step with objects whose deletion cannot be made conditional.
// end reports a failure to save.
func (r *Run) Follow(ctx context.Context, targets []model.Target) (end func(grace time.Duration) error) {
	var failure atomic.Pointer[error]
	follower := r.Client.Follow(ctx, targets, func(o *unstructured.Unstructured) {
		if err := r.Backup.Save(o); err != nil {
			failure.Store(&err)
		}
	})
	return func(grace time.Duration) error {
		follower.Stop(grace)
		return ptr.Deref(failure.Load(), nil)
	}
}

// delete deletes an object, once the backup has the version that goes.
func (r *Run) delete(ctx context.Context, target model.Target) error {
	if err := r.Backup.Deleting(target.UID); err != nil {
		return err
	}
	gone, err := r.deleteSaved(ctx, target)
	r.gone.set(target.UID, gone && err == nil)
	return err
}

// deleteSaved deletes an object on condition that it is the version in the backup, and saves it again whenever it is
// not.
func (r *Run) deleteSaved(ctx context.Context, target model.Target) (gone bool, err error) {
	const tries = 4
	for range tries {
		if gone, err = r.Client.Delete(ctx, target, r.Backup.Version(target.UID)); !errors.Is(err, cluster.ErrChanged) {
			return gone, err
		}
		live, err := r.Client.Get(ctx, target.Ref)
		if err != nil || string(live.GetUID()) != target.UID {
			return true, cluster.IgnoreGone(err)
		}
		if err := r.Backup.Save(live); err != nil {
			return false, err
		}
	}
	// It changes faster than a request travels. A watch shows the state in which it goes.
	end := r.Follow(ctx, []model.Target{target})
	gone, err = r.Client.Delete(ctx, target, "")
	return gone, errors.Join(err, end(2*time.Second))
}

// change alters an object in place.
type change = func(*unstructured.Unstructured) error

// rewrite changes an object, once the backup has the version that is changed.
func (t *Task) rewrite(ctx context.Context, target model.Target, alter change) error {
	takesOnly := actions[t.step.Action].takesOnly
	save := witness{t.Run}.Overwriting
	if takesOnly {
		save = func(live *unstructured.Unstructured) error { return t.Backup.Save(live) }
	}
	written, err := t.Client.Rewrite(ctx, target, func(live *unstructured.Unstructured) error {
		if err := save(live); err != nil {
			return err
		}
		return alter(live)
	})
	if err != nil || takesOnly {
		return err
	}
	return t.Backup.Wrote(written)
}

// edit is rewrite for an object that needs no change if it has gone meanwhile.
func (t *Task) edit(ctx context.Context, target model.Target, alter change) error {
	if err := t.rewrite(ctx, target, alter); !errors.Is(err, cluster.ErrGone) {
		return err
	}
	return nil
}

// reassign changes only who owns an object's fields, which overwrites nothing, and so needs no backup.
func (t *Task) reassign(ctx context.Context, target model.Target, alter change) error {
	if err := t.Client.Edit(ctx, target, alter); !errors.Is(err, cluster.ErrGone) {
		return err
	}
	return nil
}

// witness lets Helm's actions reach the backup.
type witness struct{ run *Run }

func (w witness) Overwriting(live *unstructured.Unstructured) error {
	r, uid := w.run, string(live.GetUID())
	if len(r.Releases) > 0 && r.Before.Inv.ByUID(uid) != nil && r.Backup.Version(uid) == "" {
		// The plan left it out of the backup, as the work of an interrupted attempt.
		return nil
	}
	return r.Backup.Overwriting(live)
}

func (w witness) Wrote(written *unstructured.Unstructured) error { return w.run.Backup.Wrote(written) }
