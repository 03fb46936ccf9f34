package cluster

import (
	"context"
	"errors"
	"iter"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/watch"
	watchtools "k8s.io/client-go/tools/watch"

	"github.com/meshctl/meshctl/model"
)

// Condition is something to wait for among the objects of one type.
type Condition struct {
	// Of gives the type and the namespace. With a name, only that object is watched.
	Of model.Ref
	// Labels, unless empty, is a selector that narrows the objects.
	Labels string
	// Pending lists what is still awaited, given the objects there are. An error ends the wait.
	Pending func(objects []*model.Object) ([]string, error)

	metadataOnly bool
}

// TimeoutError says what a wait was still waiting for when its time ran out.
type TimeoutError struct{ Pending []string }

func (e *TimeoutError) Error() string {
	return "timed out waiting for " + strings.Join(e.Pending, "; ")
}

// scopes returns, for each type and namespace among the targets, the narrowest thing to watch and the UIDs by name.
func scopes(targets []model.Target) iter.Seq2[model.Ref, map[string]string] {
	return func(yield func(model.Ref, map[string]string) bool) {
		for _, batch := range groupTargets(targets) {
			of, uids := batch[0].Ref, map[string]string{}
			if len(batch) > 1 {
				of.Name = ""
			}
			for _, target := range batch {
				uids[target.Name] = target.UID
			}
			if !yield(of, uids) {
				return
			}
		}
	}
}

// Gone is the conditions under which none of the targets exists any more. A successor of the same name does not count,
// unless the target has no UID.
func Gone(targets []model.Target) []Condition {
	var conditions []Condition
	for of, uids := range scopes(targets) {
		conditions = append(conditions, Condition{Of: of, metadataOnly: true,
			Pending: func(objects []*model.Object) (pending []string, _ error) {
				for _, o := range objects {
					if uid, awaited := uids[o.Name]; awaited && (uid == "" || uid == o.UID) {
						pending = append(pending, o.Lingering())
					}
				}
				return pending, nil
			}})
	}
	return conditions
}

// Each is the conditions under which every target exists, and has nothing pending.
func Each(targets []model.Target, pendingOf func(*model.Object) ([]string, error)) []Condition {
	var conditions []Condition
	for of, uids := range scopes(targets) {
		conditions = append(conditions, Condition{Of: of,
			Pending: func(objects []*model.Object) (pending []string, _ error) {
				for _, name := range slices.Sorted(maps.Keys(uids)) {
					i := slices.IndexFunc(objects, func(o *model.Object) bool { return o.Name == name })
					if i < 0 {
						// A Job may be removed as soon as it has run.
						if of.Type() != model.TypeJob {
							pending = append(pending, of.Kind+" "+name+" to exist")
						}
						continue
					}
					more, err := pendingOf(objects[i])
					pending = append(pending, more...)
					if err != nil {
						return nil, err
					}
				}
				return pending, nil
			}})
	}
	return conditions
}

// Await returns once all the conditions have been met. progress hears what is pending whenever that changes.
func (c *Client) Await(ctx context.Context, conditions []Condition, progress func(pending []string)) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	var mu sync.Mutex
	var running sync.WaitGroup
	pending := make([][]string, len(conditions))
	errs := make([]error, len(conditions))
	for i, condition := range conditions {
		pending[i] = []string{strings.TrimSpace(condition.Of.String()) + " (not read yet)"}
	}
	for i, condition := range conditions {
		running.Go(func() {
			errs[i] = c.until(ctx, condition, func(now []string) {
				mu.Lock()
				defer mu.Unlock()
				if !slices.Equal(pending[i], now) {
					pending[i] = now
					progress(slices.Concat(pending...))
				}
			})
			if errs[i] != nil && ctx.Err() == nil {
				fail(errs[i])
			}
		})
	}
	running.Wait()
	if errors.Join(errs...) == nil {
		return nil
	}
	if cause := context.Cause(ctx); !errors.Is(cause, context.DeadlineExceeded) {
		return cause
	}
	return &TimeoutError{Pending: slices.Concat(pending...)}
}

// until lists, then watches. A watch that ends proves nothing, so it lists again.
func (c *Client) until(ctx context.Context, condition Condition, report func([]string)) error {
	judge := func(state map[string]*model.Object) (bool, error) {
		pending, err := condition.Pending(slices.SortedFunc(maps.Values(state), model.CompareObjects))
		report(pending)
		return len(pending) == 0 || err != nil, err
	}
	resource, err := c.resource(ctx, condition.Of)
	if err != nil {
		if IgnoreGone(err) == nil {
			_, err = judge(nil)
		}
		return err
	}
	q := query{
		resource: resource, namespace: condition.Of.Namespace, name: condition.Of.Name, depth: depthOf(resource.Type),
		labels: condition.Labels,
	}
	if condition.metadataOnly {
		q.depth = metadataOnly
	}
	ended := Poll(ctx, firstBackoff, time.Second, func() (done bool) {
		done, err = c.listAndWatch(ctx, q, judge, report)
		return done
	})
	if !ended {
		return ctx.Err()
	}
	return err
}

// judgement says whether a wait is over, given the objects by path.
type judgement func(state map[string]*model.Object) (done bool, err error)

// listAndWatch judges each state for as long as one watch lasts.
// Without the right to watch, the caller's relisting amounts to polling.
func (c *Client) listAndWatch(ctx context.Context, q query, judge judgement, report func([]string)) (bool, error) {
	objects, version, err := c.list(ctx, q)
	if apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err) {
		return true, err
	} else if IgnoreGone(err) != nil {
		if ctx.Err() == nil {
			report([]string{q.resource.Plural + " (unreadable: " + err.Error() + ")"})
		}
		return false, nil
	}
	state := map[string]*model.Object{}
	for _, o := range objects {
		state[o.Path()] = o
	}
	done, verdict := judge(state)
	if done {
		return true, verdict
	}
	// A connection that died silently must not outlast the wait.
	ctx, cancel := context.WithTimeout(withPatience(ctx, 0), 30*time.Second)
	defer cancel()
	watcher, err := c.watch(ctx, q, version)
	if err != nil {
		return false, nil
	}
	_, _ = watchtools.UntilWithoutRetry(ctx, watcher, func(event watch.Event) (bool, error) {
		switch event.Type {
		case watch.Added, watch.Modified:
			o := describe(q, event.Object)
			state[o.Path()] = o
		case watch.Deleted:
			delete(state, describe(q, event.Object).Path())
		case watch.Error:
			return true, nil
		case watch.Bookmark:
		}
		done, verdict = judge(state)
		return done, nil
	})
	return done, verdict
}
