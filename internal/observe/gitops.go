package observe

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/cluster"
	"github.com/meshctl/meshctl/internal/gitops"
	"github.com/meshctl/meshctl/model"
)

// Resolver takes from a cluster what some files lack. namespace is that of an object which is in neither.
func (o *Observer) Resolver(
	ctx context.Context, inv *cleanup.Inventory, in *gitops.Input, namespace string,
) gitops.Resolver {
	return gitops.Resolver{
		Input: in,
		Live: func(key model.Key) (*unstructured.Unstructured, error) {
			if gap, unread := inv.Unread(key.Type, key.Namespace); unread {
				return nil, fmt.Errorf("it could not be read: %s", gap.Cause)
			} else if inv.Get(key) == nil {
				return nil, nil
			}
			return o.Client.Fetch(ctx, inv.Get(key).Ref)
		},
		Place: func(ref model.Ref) string {
			live := slices.DeleteFunc(inv.OfType(ref.Type()), func(o *model.Object) bool { return o.Name != ref.Name })
			if len(live) == 1 && namespace == "" {
				return live[0].Namespace
			}
			return namespace
		},
	}
}

// holdFluxSecrets tells the records which values of the meshes' releases their HelmReleases take from Secrets.
// Nothing else shows that those are secret.
func (o *Observer) holdFluxSecrets(ctx context.Context, v View) error {
	for _, r := range v.Inv.Releases {
		if !o.isMeshChart(r.Chart) {
			continue
		}
		for _, manager := range cleanup.ManagersOf(v.Inv, nil, []*model.Release{r}) {
			content, err := o.Client.Fetch(ctx, manager.Ref)
			if cluster.IgnoreGone(err) != nil {
				return fmt.Errorf("read %s: %w", manager.Ref, err)
			} else if content == nil {
				continue
			}
			for _, declared := range o.Resolver(ctx, v.Inv, &gitops.Input{}, "").ReleasesOf(content) {
				v.Records.HoldSecret(declared.Secrets)
			}
		}
	}
	return nil
}
