package deploy

import (
	"context"
	"maps"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/helm"
	"github.com/meshctl/meshctl/model"
)

// findPruned notes, in each rendered CRD, the fields of live instances that its schema has no place for.
// The API server would drop those in silence, and a policy without one of its conditions can allow more.
func (r *Releases) findPruned(ctx context.Context, inv *cleanup.Inventory, release *helm.Deployment) error {
	release.Pruned = map[model.Key][]string{}
	for _, o := range release.Objects {
		live := inv.Get(o.Key())
		if o.CRD == nil || o.Diff == "" || live == nil || len(live.CRD.Served) == 0 {
			continue
		}
		if len(inv.OfType(o.CRD.Type)) == 0 {
			continue
		}
		pruned, err := r.Pruned(ctx, inv, live, release.Content(o.Key()))
		if err != nil {
			return err
		}
		// What the mesh's own releases ship, their charts answer for.
		maps.DeleteFunc(pruned, func(key model.Key, _ []string) bool {
			instance := inv.Get(key)
			return instance == nil || inv.ReleaseOf(instance) != nil && r.ByPath[inv.ReleaseOf(instance).Path()] != nil
		})
		maps.Copy(release.Pruned, pruned)
	}
	return nil
}
