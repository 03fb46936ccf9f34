package cluster

import (
	"context"
	"maps"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	watchtools "k8s.io/client-go/tools/watch"

	"github.com/meshctl/meshctl/model"
)

// Follower hears of every state that some objects pass through, up to the one in which they are deleted.
type Follower struct {
	listed, running sync.WaitGroup
	stop            context.CancelFunc
}

// Follow returns once it has read each target. seen is called for each state, and may be called concurrently.
func (c *Client) Follow(ctx context.Context, targets []model.Target, seen func(*unstructured.Unstructured)) *Follower {
	f := &Follower{}
	ctx, f.stop = context.WithCancel(ctx)
	for of, uids := range followScopes(targets) {
		f.listed.Add(1)
		listed := sync.OnceFunc(f.listed.Done)
		f.running.Go(func() {
			defer listed()
			_ = wait.PollUntilContextCancel(ctx, time.Second, true, func(ctx context.Context) (bool, error) {
				defer listed()
				c.followOnce(ctx, of, uids, listed, seen)
				return len(uids) == 0, nil
			})
		})
	}
	f.listed.Wait()
	return f
}

// followScopes gives each type a watch for each namespace or, if that would take many, one for them all.
func followScopes(targets []model.Target) map[model.Ref]map[string]bool {
	const mostPerType = 8
	batches, perType := groupTargets(targets), map[model.Type]int{}
	for _, batch := range batches {
		perType[batch[0].Type()]++
	}
	scopes := map[model.Ref]map[string]bool{}
	for _, batch := range batches {
		of := batch[0].Ref
		if perType[of.Type()] > mostPerType {
			of.Namespace, of.Name = "", ""
		} else if len(batch) > 1 {
			of.Name = ""
		}
		if scopes[of] == nil {
			scopes[of] = map[string]bool{}
		}
		for _, target := range batch {
			scopes[of][target.UID] = true
		}
	}
	return scopes
}

// followOnce lists, then watches for as long as the watch lasts. It takes from uids those that have gone.
func (c *Client) followOnce(
	ctx context.Context, of model.Ref, uids map[string]bool, listed func(), seen func(*unstructured.Unstructured),
) {
	resource, err := c.resource(ctx, of)
	if err != nil {
		return
	}
	q, present := query{resource: resource, namespace: of.Namespace, name: of.Name}, map[string]bool{}
	_, version, err := listWhole(withPatience(ctx, briefPatience), c, q, func(o *unstructured.Unstructured) struct{} {
		if uid := string(o.GetUID()); uids[uid] {
			present[uid] = true
			seen(o)
		}
		return struct{}{}
	})
	listed()
	if IgnoreGone(err) != nil {
		return
	}
	maps.DeleteFunc(uids, func(uid string, _ bool) bool { return !present[uid] })
	if len(uids) == 0 {
		return
	}
	options := q.options()
	options.ResourceVersion = version
	watcher, err := c.dynamic.Resource(gvr(resource)).Namespace(of.Namespace).Watch(withPatience(ctx, 0), options)
	if err != nil {
		return
	}
	_, _ = watchtools.UntilWithoutRetry(ctx, watcher, func(event watch.Event) (bool, error) {
		if o, isObject := event.Object.(*unstructured.Unstructured); isObject && uids[string(o.GetUID())] {
			seen(o)
			if event.Type == watch.Deleted {
				delete(uids, string(o.GetUID()))
			}
		}
		return len(uids) == 0, nil
	})
}

// Stop gives the news of the last deletions a moment to arrive, and ends the watches.
func (f *Follower) Stop(grace time.Duration) {
	defer time.AfterFunc(grace, f.stop).Stop()
	f.running.Wait()
	f.stop()
}
