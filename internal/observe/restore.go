package observe

import (
	"context"
	"maps"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/cluster"
	"github.com/meshctl/meshctl/internal/rules/undo"
	"github.com/meshctl/meshctl/internal/store"
	"github.com/meshctl/meshctl/model"
)

// CompareSaved reads the live objects that the restore could change, and returns the UIDs of those that are as the run
// left them.
func (o *Observer) CompareSaved(ctx context.Context, b *store.Restoring) (map[string]bool, error) {
	uids, err := cluster.ReadAll(ctx, o.Client, b.ToCompare(), func(live *unstructured.Unstructured) string {
		if b.Compare(live) {
			return string(live.GetUID())
		}
		return ""
	})
	asWritten := map[string]bool{}
	for _, uid := range uids {
		asWritten[uid] = uid != ""
	}
	return asWritten, err
}

// PrunedBySaved returns the fields of live custom resources that the saved CRDs have no place for.
// The API server would drop those in silence, and a policy without one of its conditions can allow more.
func (o *Observer) PrunedBySaved(
	ctx context.Context, inv *cleanup.Inventory, b *store.Restoring,
) (map[model.Key][]string, error) {
	pruned := map[model.Key][]string{}
	for _, s := range b.Saved {
		live := inv.Get(s.Key())
		if s.CRD == nil || !s.Differs || live == nil || len(live.CRD.Served) == 0 ||
			len(inv.OfType(s.CRD.Type)) == 0 {
			continue
		}
		more, err := o.Misfits(ctx, inv, live, b.Objects[s.Index].Content())
		if err != nil {
			return nil, err
		}
		maps.Copy(pruned, more.Pruned)
	}
	return pruned, nil
}

// DryRunRestore puts one write of a restore to admission.
func (o *Observer) DryRunRestore(ctx context.Context, b *store.Restoring, write model.DryRun) error {
	saved := undo.ForDryRun(b.Named(write.Key()).Content(), b.OwnStatus(write.Ref))
	if write.Operation == "CREATE" {
		return o.Client.TryCreate(ctx, saved)
	}
	content, err := saved.MarshalJSON()
	if err != nil {
		return err
	}
	return o.Client.TryPatch(ctx, write.Ref, cluster.Patch{Type: types.MergePatchType, Data: content})
}
