package cluster

import (
	"context"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/meshctl/meshctl/model"
)

// Mirror keeps up with the objects of one type, so that asking about them again and again costs no request.
type Mirror struct {
	client *Client
	query  query
	// lasting ends the watches, and stop the present one.
	lasting context.Context //nolint:containedctx // A watch outlives the call that begins it.
	stop    context.CancelFunc

	mu      sync.Mutex
	objects map[string]*model.Object
	// current is false once the watch has lost its place.
	current bool
}

// Mirror reads nothing until it is asked. It stops watching when the context ends.
func (c *Client) Mirror(ctx context.Context, of model.Resource) *Mirror {
	return &Mirror{client: c, query: query{resource: of, depth: depthOf(of.Type)}, lasting: ctx, stop: func() {}}
}

// Each shows every object. With afresh, or if the watch has failed, it lists them first. Calls must not overlap.
func (m *Mirror) Each(ctx context.Context, afresh bool, see func(*model.Object)) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if afresh || !m.current {
		m.stop()
		objects, version, err := m.client.list(ctx, m.query)
		if m.current = err == nil; err != nil {
			return err
		}
		m.objects = make(map[string]*model.Object, len(objects))
		for _, o := range objects {
			m.objects[o.UID] = o
		}
		var watching context.Context
		watching, m.stop = context.WithCancel(m.lasting)
		go m.follow(watching, version)
	}
	for _, o := range m.objects {
		see(o)
	}
	return nil
}

func (m *Mirror) follow(ctx context.Context, version string) {
	update := func(change func()) {
		m.mu.Lock()
		defer m.mu.Unlock()
		if ctx.Err() == nil {
			change()
		}
	}
	defer update(func() { m.current = false })
	// A connection that died silently must not pass for a quiet cluster for long.
	limited, cancel := context.WithTimeout(withPatience(ctx, 0), 2*time.Minute)
	defer cancel()
	watcher, err := m.client.watch(limited, m.query, version)
	if err != nil {
		return
	}
	defer watcher.Stop()
	for event := range watcher.ResultChan() {
		meta, isObject := event.Object.(metav1.Object)
		switch {
		case !isObject:
			return
		case event.Type == watch.Deleted:
			update(func() { delete(m.objects, string(meta.GetUID())) })
		case event.Type != watch.Bookmark:
			o := describe(m.query, event.Object)
			update(func() { m.objects[o.UID] = o })
		}
	}
}
