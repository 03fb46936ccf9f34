package undo

import (
	"slices"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

// Vanished returns the UIDs of the saved objects that are gone, although the run has deleted neither them nor what they
// go with.
func Vanished(saved []plan.Saved, deleted map[string]bool, inv *cleanup.Inventory) (uids []string) {
	past, objects := &model.Snapshot{}, make([]*model.Object, len(saved))
	for i, s := range saved {
		objects[i] = s.Object
	}
	past.Index(objects)
	taken := map[*model.Object]bool{nil: false}
	var isTaken func(*model.Object) bool
	isTaken = func(o *model.Object) bool {
		if answer, known := taken[o]; known {
			return answer
		}
		taken[o] = false
		carriers := []*model.Object{past.Namespace(o.Namespace), past.Definition(o.Type())}
		for _, owner := range o.Owners {
			carriers = append(carriers, past.ByUID(owner.UID))
		}
		if o.Volume != nil {
			carriers = append(carriers, past.Get(o.Volume.Claim.Key()))
		}
		taken[o] = deleted[o.UID] || o.Terminating() || slices.ContainsFunc(carriers, isTaken)
		return taken[o]
	}
	for _, s := range saved {
		// Hooks delete the objects of their own release.
		ofRelease := s.Annotations[model.ReleaseNameAnnotation] != "" || s.Annotations["helm.sh/hook"] != ""
		if s.Edit == nil && !ofRelease && !inv.Renewed(s.Object) && inv.Absent(s.Key()) && !isTaken(s.Object) {
			uids = append(uids, s.UID)
		}
	}
	return uids
}
