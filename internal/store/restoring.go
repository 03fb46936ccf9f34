package store

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"path"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/rules/apiobject"
	"github.com/meshctl/meshctl/internal/rules/settings"
	"github.com/meshctl/meshctl/internal/rules/undo"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

// Digest tells a backup from any other.
func (b *Backup) Digest() (string, error) {
	encoded, err := json.Marshal(b)
	return fmt.Sprintf("%x", sha256.Sum256(encoded)), err
}

// Restoring is a backup set beside one look at the cluster.
type Restoring struct {
	*Backup
	// Saved has one entry for each name.
	Saved []plan.Saved

	inv *cleanup.Inventory
	// places leads from a name to its entry in Saved, and definitions from a custom type to its CRD.
	places      map[model.Key]int
	definitions map[model.Type]*model.CRD
}

// Beside prepares the backup for a restore into the cluster that inv shows.
func (b *Backup) Beside(inv *cleanup.Inventory) (*Restoring, error) {
	saved, err := b.entries()
	if err != nil {
		return nil, err
	}
	b.markVanished(saved, inv)
	r := &Restoring{
		Backup: b, Saved: saved, inv: inv, places: map[model.Key]int{}, definitions: map[model.Type]*model.CRD{},
	}
	for _, crd := range inv.OfType(model.TypeCRD) {
		r.definitions[crd.CRD.Type] = crd.CRD
	}
	for i, s := range saved {
		saved[i].Vanished = b.Vanished[s.UID]
		r.places[s.Key()] = i
		if s.CRD != nil {
			r.definitions[s.CRD.Type] = s.CRD
		}
	}
	return r, nil
}

// Named returns the saved object that comes back under a name, or nil.
func (r *Restoring) Named(key model.Key) *SavedObject {
	if i, saved := r.places[key]; saved {
		return r.Objects[r.Saved[i].Index]
	}
	return nil
}

// OwnStatus reports whether an object's status is part of what a person writes, as in a custom resource without
// that subresource.
func (r *Restoring) OwnStatus(ref model.Ref) bool {
	crd := r.definitions[ref.Type()]
	return crd != nil && !slices.Contains(crd.WithStatus, path.Base(ref.APIVersion))
}

// ToCompare returns the live objects that Compare needs to see in full.
func (r *Restoring) ToCompare() []model.Target {
	var targets []model.Target
	for _, s := range r.Saved {
		if r.mayChange(s.Key()) {
			targets = append(targets, model.Target{Ref: s.Ref, UID: r.inv.Get(s.Key()).UID})
		}
	}
	for uid, written := range r.Written {
		if r.inv.ByUID(uid) != nil && !r.mayChange(written.Key()) {
			targets = append(targets, written.Target)
		}
	}
	return targets
}

// mayChange reports whether a restore could write over the live object of a name.
func (r *Restoring) mayChange(key model.Key) bool {
	i, saved := r.places[key]
	live := r.inv.Get(key)
	if !saved || live == nil {
		return false
	}
	// What has become of an object that the run neither deleted nor changed is not the restore's business.
	touched := r.Saved[i].Edit != nil || r.Name == "" || r.Overwritten[live.UID] || r.Deleted[live.UID]
	if live.UID == r.Saved[i].UID && !touched {
		return false
	}
	_, controlled := live.Controller()
	return !controlled || !live.Type().RunsPods() || live.Workload != nil
}

// Compare notes in Saved how a live object stands to its copy, and reports whether it is still as the run wrote it.
// It may be called for several objects at once.
func (r *Restoring) Compare(live *unstructured.Unstructured) (asWritten bool) {
	ref := apiobject.RefOf(live)
	var saved *unstructured.Unstructured
	if r.mayChange(ref.Key()) {
		s := &r.Saved[r.places[ref.Key()]]
		saved = r.Objects[s.Index].Content()
		if s.Edit == nil {
			s.Differs, s.Certificates = r.differs(live, saved), settings.ReplacedCertificates(live, saved, nil)
			s.Rolls = ref.Type().RunsPods() && (settings.ReordersPods(live, saved) ||
				settings.Write{Live: settings.NewLive(live), After: settings.Flatten(saved)}.ReplacesPods())
		} else {
			s.Differs = undo.StillEdited(live, saved, undo.EditOf(*s.Edit))
			s.Overruled = undo.EditOf(*s.Edit).Overruled(live, saved)
		}
	}
	return r.asWritten(live, saved, settings.Autoscaled(r.inv.Snapshot, ref))
}

func (r *Restoring) differs(live, saved *unstructured.Unstructured) bool {
	o := r.inv.Get(apiobject.RefOf(live).Key())
	if len(o.Owners) == 0 && o.Type() != model.TypeEndpoints && o.Type() != model.TypeLease && r.inv.Renewed(o) {
		return undo.LacksAdditions(live, saved)
	}
	// What the run added to an object that it overwrote is a difference too.
	overwrote := r.Command == "upgrade" || r.Overwritten[o.UID]
	return undo.Differs(live, saved) || overwrote && undo.Differs(saved, live)
}

// asWritten reports whether the run wrote an object, and nobody has edited it since. saved may be nil.
func (b *Backup) asWritten(live, saved *unstructured.Unstructured, autoscaled bool) bool {
	uid := string(live.GetUID())
	write := settings.Write{Live: settings.NewLive(live), After: settings.Flatten(saved), Autoscaled: autoscaled}
	if written := b.Written[uid]; written != nil {
		write.Rendered = settings.Flatten(written.Content())
		return len(write.EditedSince()) == 0
	}
	// A run can be killed before it hears the answer to a write.
	// Then only the field managers tell whose the changes are.
	write.Stored = []settings.Fields{write.After}
	return saved != nil && b.Command == "upgrade" && b.Overwritten[uid] && len(write.HandEdits()) == 0
}
