package store

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/cluster"
	"github.com/meshctl/meshctl/internal/helm"
	"github.com/meshctl/meshctl/internal/rules/apiobject"
	"github.com/meshctl/meshctl/internal/rules/settings"
	"github.com/meshctl/meshctl/internal/rules/undo"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

// frozen reports whether an object may have been written over. A backup without a name does not say.
func (b *Backup) frozen(uid string) bool {
	return b.Overwritten[uid] || b.Name == "" && b.Command != "uninstall"
}

// additionsFor decides what a version of an object adds to the backup.
func (b *Backup) additionsFor(now *SavedObject, frozen bool) []addition {
	held := b.find(now.UID)
	if held == nil {
		return []addition{{Object: now}}
	} else if held.version == now.version {
		return nil
	}
	live, saved := now.Content(), held.Content()
	switch {
	case live.GetDeletionTimestamp() != nil && saved.GetDeletionTimestamp() == nil:
		// A deletion changes an object by itself. What counts is an edit that came with it or before it.
		live.SetDeletionTimestamp(nil)
		live.SetDeletionGracePeriodSeconds(nil)
		live.SetFinalizers(saved.GetFinalizers())
	case live.GetDeletionTimestamp() != nil:
		return nil
	}
	// The status from before the run says what was healthy.
	if apiobject.SameButForStatus(live, saved) &&
		(cluster.BuiltIn(live) || reflect.DeepEqual(live.Object["status"], saved.Object["status"])) {
		return nil
	}
	if frozen {
		written := cmp.Or(b.Written[now.UID], held).Content()
		edits := settings.Write{
			Live: settings.NewLive(live), Rendered: settings.Flatten(written), After: settings.Flatten(saved),
		}.EditedSince()
		if len(edits) == 0 || helm.IsRecord(live) {
			return nil
		}
		return []addition{{Later: now}}
	}
	for _, edit := range b.Edits {
		if edit.UID == now.UID && undo.EditOf(edit).Undo(live, saved) != nil {
			return []addition{{Later: now}}
		}
	}
	return []addition{{Object: NewSavedObject(live)}}
}

// entries describes a backup's objects, with one entry for each name: the first, which is the one from before the run.
func (b *Backup) entries() ([]plan.Saved, error) {
	edits := map[string]*plan.Step{}
	for i, edit := range slices.Backward(b.Edits) {
		if edit.Action != plan.Roll || edit.Proxy != nil {
			edits[edit.UID] = &b.Edits[i]
		}
	}
	var saved []plan.Saved
	place := map[model.Key]int{}
	for i, entry := range b.Objects {
		o := entry.Content()
		described, err := cluster.Describe(o)
		if err != nil || described.Name == "" || described.UID == "" || described.Kind == "" {
			return nil, fmt.Errorf("the backup is malformed: object %d is not a valid %.40q", i+1, o.GetKind())
		}
		if at, seen := place[described.Key()]; seen {
			first := b.Objects[saved[at].Index].Content()
			saved[at].Twice = saved[at].Twice || undo.Differs(o, first) || undo.Differs(first, o)
			continue
		}
		if holder, held, _ := unstructured.NestedString(o.Object, "spec", "holderIdentity"); held &&
			described.Type() == model.TypeLease {
			described.Fields = map[string]string{"spec.holderIdentity": holder}
		}
		s := plan.Saved{Object: described, Index: i, Edit: edits[described.UID], Customised: undo.Customised(o)}
		if s.Edit != nil && b.deletedAfter(*s.Edit, described) {
			s.Edit = nil
		}
		place[described.Key()] = len(saved)
		saved = append(saved, s)
	}
	return saved, nil
}

// deletedAfter reports whether the run went on to delete an object that it had edited. A backup without a name does not
// say, but a webhook configuration goes with its last entry.
func (b *Backup) deletedAfter(edit plan.Step, o *model.Object) bool {
	return b.Deleted[o.UID] || b.Name == "" && edit.Action == plan.RemoveWebhooks && len(edit.Names) >= len(o.Webhooks)
}

// markVanished notes the saved objects that somebody else has deleted. That takes a full list of the run's own
// deletions, which only the whole backup of an uninstall has.
func (b *Backup) markVanished(saved []plan.Saved, inv *cleanup.Inventory) {
	if b.Name == "" || b.Command != "uninstall" || b.LacksJournal || b.ClusterID != inv.ClusterID() {
		return
	}
	for _, uid := range undo.Vanished(saved, b.Deleted, inv) {
		b.Vanished[uid] = true
	}
}

// addEdits records the steps that are new.
func (b *Backup) addEdits(edits []plan.Step) {
	recorded := map[string]bool{}
	for _, edit := range b.Edits {
		recorded[edit.ID+edit.UID] = true
	}
	for _, edit := range edits {
		if !recorded[edit.ID+edit.UID] {
			edit.After, edit.Needs = nil, nil
			b.Edits = append(b.Edits, edit)
		}
	}
}
