package plan

import (
	"slices"

	"github.com/meshctl/meshctl/checks"
	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/model"
)

// dropLaterRevisions removes the revisions made since the backup, which would hide the restored ones from Helm, after what only they added.
func (r *restoration) dropLaterRevisions(saved []Saved) (done after) {
	names := map[model.Key]bool{}
	for _, s := range saved {
		names[s.Key()] = true
	}
	isNew := func(o *model.Object) bool { return !names[o.Key()] }
	for _, release := range r.inv.Releases {
		first := slices.IndexFunc(release.Records, func(o *model.Object) bool { return !isNew(o) })
		later, _ := split(release.Records[first+1:], isNew)
		if first < 0 || len(later) == 0 {
			continue
		}
		// A backup need not hold the whole release, so it takes an object's age to show that a later revision brought it.
		added, _ := split(r.inv.OwnedBy(release), func(o *model.Object) bool { return isNew(o) && !o.Created.Before(later[0].Created) })
		data, added := split(added, func(o *model.Object) bool { return cleanup.HoldsData(o.Type()) })
		for _, o := range data {
			r.plan.Kept = append(r.plan.Kept, cleanup.Kept{Object: o.Ref, Reason: "newer than the backup, and may hold data"})
		}
		var prior after
		for _, group := range [][]*model.Object{added, later} {
			for _, o := range group {
				r.report(model.Findings{checks.RestoreConflict(o.Ref, o.String()+" came with a later revision of release "+release.Path()+", and would go.")})
				r.stake(o)
				done = append(done, r.add(on(Delete, o, "later revisions", "it is newer than the backup"), prior)...)
			}
			prior = slices.Clone(done)
		}
	}
	return done
}
