package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/meshctl/meshctl/checks"
	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/model"
)

// restoredAnnotation, on a release record, holds the UID of the saved record that it repeats.
const restoredAnnotation = "meshctl.io/restored"

// newerRelease is a release with revisions that are later than the backup's.
type newerRelease struct {
	*model.Release
	// deployed is the saved record to return to, and later the live ones after all that were saved.
	deployed Saved
	later    []*model.Object
}

func (m newerRelease) records(o *model.Object) bool {
	return o.Type() == m.later[0].Type() && o.Namespace == m.StorageNamespace() && o.Labels["owner"] == "helm" &&
		o.Labels["name"] == m.Name
}

// restored reports whether an earlier restore has added its revision already.
func (m newerRelease) restored() bool {
	return m.later[len(m.later)-1].Annotations[restoredAnnotation] == m.deployed.UID
}

func (r *restoration) newerReleases() (releases []newerRelease) {
	for _, release := range r.inv.Releases {
		m, newest := newerRelease{Release: release, later: release.Records}, 0
		for _, s := range r.req.Saved {
			if s.Labels["owner"] != "helm" || !m.records(s.Object) || r.req.Ignore.Any(s.Object) {
				continue
			}
			newest = max(newest, model.RevisionOf(s.Object))
			if s.Labels["status"] == "deployed" &&
				(m.deployed.Object == nil || model.RevisionOf(s.Object) > model.RevisionOf(m.deployed.Object)) {
				m.deployed = s
			}
		}
		if m.later, _ = split(release.Records, func(o *model.Object) bool {
			return model.RevisionOf(o) > newest
		}); m.deployed.Object != nil && len(m.later) > 0 {
			releases = append(releases, m)
		}
	}
	return releases
}

// dropAdditions removes the objects that only a later revision brought.
func (r *restoration) dropAdditions(releases []newerRelease) (done after) {
	for _, m := range releases {
		// A backup need not hold the whole release, so it takes an object's age to show that a later revision brought
		// it.
		added, _ := split(r.inv.OwnedBy(m.Release), func(o *model.Object) bool {
			saved := r.past.Get(o.Key()) != o
			hook := slices.ContainsFunc(m.Hooks, func(h model.Hook) bool { return h.Key() == o.Key() })
			return !saved && !hook && !m.restored() && !o.Created.Before(m.later[0].Created) && !r.req.Ignore.Any(o)
		})
		for _, o := range added {
			if cleanup.HoldsData(o.Type()) {
				r.plan.Kept = append(r.plan.Kept, cleanup.Kept{
					Object: o.Ref, Reason: "newer than the backup, and may hold data",
				})
				continue
			}
			r.overwrite(o, o.String()+" came with a later revision of release "+m.Path()+", and would go.")
			done = append(done, r.add(on(Delete, o, "later revisions", "it is newer than the backup"), nil)...)
		}
	}
	return done
}

// addRevisions makes the saved revision each release's newest again. As after a rollback, the history between stays.
func (r *restoration) addRevisions(releases []newerRelease, prior after) {
	for _, m := range releases {
		newest, revision := m.later[len(m.later)-1], m.Revision+1
		superseded, _ := split(m.Records, func(o *model.Object) bool {
			status := o.Labels["status"]
			return (status == "deployed" || strings.HasPrefix(status, "pending-")) && (o != newest || !m.restored())
		})
		switch {
		case m.restored() && len(superseded) == 0:
			continue
		case m.restored():
			revision = m.Revision
		case m.Revision > r.req.Revisions[m.Path()] || r.req.Foreign != "":
			r.report(model.Findings{checks.RestoreConflict(newest.Ref, fmt.Sprintf(
				"Release %s has a later revision, %d, that the backup does not show to be the run's own. "+
					"It would be superseded.", m.Path(), m.Revision))})
		}
		r.affect(newest)
		r.save(superseded...)
		r.overwritten = append(r.overwritten, newest.Ref)
		record := newest.Ref
		record.Name = fmt.Sprintf("sh.helm.release.v1.%s.v%d", m.Name, revision)
		r.add(Step{
			Action: AddRevision, Object: record, Component: layerNames[layerRecords], Release: m.Path(),
			Index: m.deployed.Index, Targets: model.Targets(superseded),
			Annotations: []string{restoredAnnotation},
			Reason:      fmt.Sprintf("it repeats revision %d", model.RevisionOf(m.deployed.Object)),
		}, prior)
	}
}

// withoutOwnRevisions leaves out the records that a job wrote in one phase and saved in a later one. Its objects come
// back as they were before the first, and so must the records. A release that the job installed has no earlier ones.
func withoutOwnRevisions(inv *cleanup.Inventory, req RestoreRequest) []Saved {
	pathOf := func(record *model.Object) string { return record.Namespace + "/" + record.Labels["name"] }
	records := inv.OfType(model.TypeSecret, model.TypeConfigMap)
	for _, s := range req.Saved {
		records = append(records, s.Object)
	}
	own, earlier := map[string]bool{}, map[string]bool{}
	for _, o := range records {
		if model.JobOf(o) != "" && model.RevisionOf(o) == req.Revisions[pathOf(o)] {
			own[model.JobOf(o)] = true
		}
	}
	for _, s := range req.Saved {
		if s.Labels["owner"] == "helm" && s.Labels["status"] == "deployed" && !own[model.JobOf(s.Object)] {
			earlier[pathOf(s.Object)] = true
		}
	}
	return slices.DeleteFunc(slices.Clone(req.Saved), func(s Saved) bool {
		return own[model.JobOf(s.Object)] && earlier[pathOf(s.Object)]
	})
}
