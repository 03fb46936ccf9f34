package deploy

import (
	"context"
	"maps"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/helm"
	"github.com/meshctl/meshctl/model"
)

// findMisfits notes the live instances that do not fit a rendered CRD. The API server would drop their unknown fields
// in silence, and a policy without one of its conditions can allow more.
func (r *Releases) findMisfits(ctx context.Context, inv *cleanup.Inventory, release *helm.Deployment) error {
	release.Pruned, release.Invalid = map[model.Key][]string{}, map[model.Key][]string{}
	for _, o := range release.Objects {
		live := inv.Get(o.Key())
		if o.CRD == nil || o.Diff == "" || live == nil || len(live.CRD.Served) == 0 {
			continue
		}
		if len(inv.OfType(o.CRD.Type)) == 0 || inv.Imaginary {
			continue
		}
		misfits, err := r.Misfits(ctx, inv, live, release.Content(o.Key()))
		if err != nil {
			return err
		}
		// What the mesh's own releases ship, their charts answer for.
		shipped := func(key model.Key, _ []string) bool {
			instance := inv.Get(key)
			return instance == nil || inv.ReleaseOf(instance) != nil && r.ByPath[inv.ReleaseOf(instance).Path()] != nil
		}
		maps.DeleteFunc(misfits.Pruned, shipped)
		maps.DeleteFunc(misfits.Invalid, shipped)
		maps.Copy(release.Pruned, misfits.Pruned)
		maps.Copy(release.Invalid, misfits.Invalid)
	}
	return nil
}
