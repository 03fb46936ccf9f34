package plan

import (
	"slices"
	"strings"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/model"
)

// Outlived reports whether the installation that an unfinished job began on has since been replaced by another.
// Its ledger and its backup then describe something that is gone.
func (l Ledger) Outlived(inv *cleanup.Inventory, profiles []*model.Profile, subject string) bool {
	words := strings.Fields(subject)
	var parts []*cleanup.Part
	switch {
	case len(words) == 2 && words[0] == "release":
		namespace, name, _ := strings.Cut(words[1], "/")
		parts = cleanup.ReleaseScope(inv, inv.Release(namespace, name)).Parts
	case len(words) > 0:
		for _, profile := range profiles {
			if profile.Name == words[0] {
				parts = slices.DeleteFunc(cleanup.FindMesh(inv, profile).ControlPlanes(), func(p *cleanup.Part) bool {
					return slices.ContainsFunc(words[1:], func(word string) bool {
						return word != p.Namespace && word != p.Revision
					})
				})
			}
		}
	}
	return len(parts) > 0 && !slices.ContainsFunc(parts, func(p *cleanup.Part) bool {
		return !l.predates(p) || l.installs(p)
	})
}

// installs reports whether the job itself was bringing a part.
func (l Ledger) installs(p *cleanup.Part) bool {
	baseline, changed := l.Baselines[p.Namespace+"/"+p.Name]
	return changed && baseline.Newest == 0
}

// predates goes by a part's records and workloads. Its namespace, its CRDs and its hooks often outlast it.
func (l Ledger) predates(p *cleanup.Part) bool {
	own, _ := split(p.Objects, func(o *model.Object) bool { return o.Workload != nil && o.Type() != model.TypeJob })
	if p.Release != nil {
		records := p.Release.Records
		// Helm can keep the history of a release that it has uninstalled.
		// In an upgrade, the newest record is the job's own.
		if len(l.Baselines) == 0 {
			records = records[max(len(records)-1, 0):]
		}
		own = append(own, records...)
	}
	return !slices.ContainsFunc(own, func(o *model.Object) bool { return !o.Created.After(l.Began) })
}
