package cluster

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/meshctl/meshctl/model"
)

// FillGaps reads, in the given namespaces, the types that could not be read across the cluster.
func (c *Client) FillGaps(ctx context.Context, s *model.Snapshot, namespaces []string, fields model.Matches) {
	o := &observer{
		Client: c, look: Look{Namespaces: namespaces, Fields: fields}, objects: map[model.Type][]*model.Object{},
		aggregated: map[string]bool{},
	}
	for _, api := range s.OfType(model.TypeAPIService) {
		o.aggregated[api.APIService.GroupVersion] = api.APIService.Backend != nil
	}
	var group errgroup.Group
	group.SetLimit(Parallel)
	for _, gap := range s.Gaps {
		if r := s.Resources[gap.Type]; r.Namespaced && r.Removable {
			var versions []string
			if crd := s.Definition(r.Type); crd != nil {
				versions = storedFirst(crd.CRD)
			}
			group.Go(func() error {
				o.read(ctx, r, versions)
				return nil
			})
		}
	}
	_ = group.Wait()
	for i, gap := range s.Gaps {
		objects, tried := o.objects[gap.Type]
		if j := slices.IndexFunc(o.gaps, func(g model.Gap) bool { return g.Type == gap.Type }); j >= 0 {
			s.Gaps[i].Readable = o.gaps[j].Readable
		} else if tried {
			s.Gaps[i].Readable = namespaces
		}
		if len(objects) > 0 {
			s.Index(slices.DeleteFunc(objects, isBookkeeping))
		}
	}
}
