package fleet

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/meshctl/meshctl/internal/cluster"
)

// sameCluster is the contexts that lead to one cluster.
type sameCluster struct {
	// client is that of any of them, and first the one whose name is.
	client *cluster.Client
	first  string
}

// register tells which contexts lead to the same cluster. Its methods may be called concurrently.
type register struct {
	mu   sync.Mutex
	byID map[string]*namesakes
}

// namesakes are the clusters that have one ID: usually one, and otherwise its clones too.
type namesakes struct {
	mu       sync.Mutex
	clusters []*sameCluster
}

// enter notes a context that has answered, and reports whether it is the first of its cluster so far.
func (r *register) enter(ctx context.Context, c *Cluster) bool {
	r.mu.Lock()
	if r.byID == nil {
		r.byID = map[string]*namesakes{}
	}
	known := cmp.Or(r.byID[c.id], &namesakes{})
	r.byID[c.id] = known
	r.mu.Unlock()

	known.mu.Lock()
	defer known.mu.Unlock()
	for _, other := range known.clusters {
		if c.engine.Client.SameAs(ctx, other.client) {
			c.same, other.first = other, min(other.first, c.Context)
			return other.first == c.Context
		}
	}
	c.same = &sameCluster{client: c.engine.Client, first: c.Context}
	known.clusters = append(known.clusters, c.same)
	return true
}

// withoutAliases keeps, of some contexts in order, the first of each cluster.
func withoutAliases(clusters []*Cluster) []*Cluster {
	firsts := map[*sameCluster]*Cluster{}
	return slices.DeleteFunc(clusters, func(c *Cluster) bool {
		first := firsts[c.same]
		if first != nil {
			first.Aliases = append(first.Aliases, c.Context)
		} else if c.same != nil {
			firsts[c.same] = c
		}
		return first != nil
	})
}
