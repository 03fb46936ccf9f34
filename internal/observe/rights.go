package observe

import (
	"context"

	"golang.org/x/sync/errgroup"
	authorizationv1 "k8s.io/api/authorization/v1"

	"github.com/meshctl/meshctl/checks"
	"github.com/meshctl/meshctl/internal/cluster"
	"github.com/meshctl/meshctl/model"
)

// Denied returns those of the rights that the credentials lack.
func (o *Observer) Denied(ctx context.Context, needed []checks.Permission) ([]checks.Permission, error) {
	if len(needed) == 0 {
		return nil, nil
	}
	everything := authorizationv1.ResourceAttributes{Verb: "*", Group: "*", Resource: "*"}
	if all, err := o.Client.May(ctx, everything); all || err != nil {
		return nil, err
	}
	granted := make([]bool, len(needed))
	var group errgroup.Group
	group.SetLimit(cluster.Parallel)
	for i, p := range needed {
		group.Go(func() (err error) {
			granted[i], err = o.granted(ctx, p)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	var denied []checks.Permission
	for i, p := range needed {
		if !granted[i] {
			denied = append(denied, p)
		}
	}
	return denied, nil
}

// granted also honours rules that name single objects.
func (o *Observer) granted(ctx context.Context, p checks.Permission) (bool, error) {
	right := authorizationv1.ResourceAttributes{
		Verb: p.Verb, Group: p.Resource.Type.Group(), Resource: p.Resource.Plural, Subresource: p.Subresource,
		Namespace: p.Namespace,
	}
	if allowed, err := o.Client.May(ctx, right); allowed || err != nil {
		return allowed, err
	}
	for _, right.Name = range p.Names {
		if p.Resource.Type == model.TypeNamespace {
			// A request on a namespace is authorized inside it.
			right.Namespace = right.Name
		}
		if allowed, err := o.Client.May(ctx, right); !allowed || err != nil {
			return false, err
		}
	}
	return true, nil
}
