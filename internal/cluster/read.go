package cluster

import (
	"context"
	"fmt"
	"slices"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/meshctl/meshctl/model"
)

// Get returns an object in full.
func (c *Client) Get(ctx context.Context, ref model.Ref) (*unstructured.Unstructured, error) {
	resource, err := c.resource(ctx, ref)
	if err != nil {
		return nil, err
	}
	result := c.at(c.protobuf.Get(), resource, ref.Namespace).Name(ref.Name).SetHeader("Accept", runtime.ContentTypeJSON).Do(ctx)
	if err := result.Error(); err != nil {
		return nil, c.doubtAbsence(ctx, resource, err)
	}
	// The dynamic client would parse the answer three times over, which is most of the cost of backing up CRDs.
	text, _ := result.Raw()
	o := &unstructured.Unstructured{}
	if err := utiljson.Unmarshal(text, &o.Object); err != nil || o.GetName() == "" {
		return nil, fmt.Errorf("the answer for %s is not an object", ref)
	}
	return o, nil
}

// Fetch is Get for credentials that may only list, as those for planning do.
func (c *Client) Fetch(ctx context.Context, ref model.Ref) (*unstructured.Unstructured, error) {
	o, err := c.Get(ctx, ref)
	if !apierrors.IsForbidden(err) {
		return o, err
	}
	resource, _ := c.resource(ctx, ref)
	listed, listErr := c.listWhole(ctx, query{resource: resource, namespace: ref.Namespace, name: ref.Name})
	if listErr != nil {
		return nil, err
	} else if len(listed) == 0 {
		return nil, apierrors.NewNotFound(gvr(resource).GroupResource(), ref.Name)
	}
	return listed[0], nil
}

func (c *Client) listWhole(ctx context.Context, q query) ([]*unstructured.Unstructured, error) {
	q.depth = whole
	objects, _, err := listAs(ctx, c, q, func(item runtime.Object) *unstructured.Unstructured {
		return item.(*unstructured.Unstructured) //nolint:forcetypeassert // The dynamic client returns nothing else.
	})
	return objects, err
}

// Data returns the content of a Secret or a ConfigMap.
func (c *Client) Data(ctx context.Context, key model.Key) (map[string][]byte, error) {
	if key.Type == model.TypeSecret {
		secret, err := c.typed.CoreV1().Secrets(key.Namespace).Get(ctx, key.Name, metav1.GetOptions{})
		if err != nil {
			return nil, c.doubtAbsence(ctx, model.Resource{Type: key.Type, Plural: "secrets"}, err)
		}
		return secret.Data, nil
	}
	configMap, err := c.typed.CoreV1().ConfigMaps(key.Namespace).Get(ctx, key.Name, metav1.GetOptions{})
	if err != nil {
		return nil, c.doubtAbsence(ctx, model.Resource{Type: key.Type, Plural: "configmaps"}, err)
	}
	data := map[string][]byte{}
	for name, value := range configMap.Data {
		data[name] = []byte(value)
	}
	return data, nil
}

// groupTargets collects targets by type and namespace, in the order of their first appearance.
func groupTargets(targets []model.Target) [][]model.Target {
	var groups [][]model.Target
	index := map[model.Ref]int{}
	for _, target := range targets {
		scope := target.Ref
		scope.Name = ""
		if _, seen := index[scope]; !seen {
			index[scope], groups = len(groups), append(groups, nil)
		}
		groups[index[scope]] = append(groups[index[scope]], target)
	}
	return groups
}

// GetAll returns in full those of the targets that still exist. One without a UID stands for any object of its name.
func (c *Client) GetAll(ctx context.Context, targets []model.Target) ([]*unstructured.Unstructured, error) {
	var mu sync.Mutex
	var found []*unstructured.Unstructured
	keep := func(o *unstructured.Unstructured, wanted map[string]string) {
		if uid, ok := wanted[o.GetName()]; ok && (uid == "" || uid == string(o.GetUID())) {
			mu.Lock()
			defer mu.Unlock()
			found = append(found, o)
		}
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(Parallel)
	for _, batch := range groupTargets(targets) {
		wanted := map[string]string{}
		for _, target := range batch {
			wanted[target.Name] = target.UID
		}
		// A list would fetch Secrets that are not needed, or every large CRD in the cluster.
		if t := batch[0].Type(); len(batch) > 1 && batch[0].Namespace != "" && t != model.TypeSecret || len(batch) > 100 && t != model.TypeSecret {
			group.Go(func() error {
				objects, err := c.GetEvery(ctx, batch[0].Ref)
				for _, o := range objects {
					keep(o, wanted)
				}
				return err
			})
			continue
		}
		for _, target := range batch {
			group.Go(func() error {
				o, err := c.Fetch(ctx, target.Ref)
				if err == nil {
					keep(o, wanted)
				} else if IgnoreGone(err) != nil {
					return fmt.Errorf("read %s: %w", target.Ref, err)
				}
				return nil
			})
		}
	}
	err := group.Wait()
	slices.SortFunc(found, func(a, b *unstructured.Unstructured) int { return RefOf(a).Key().Compare(RefOf(b).Key()) })
	return found, err
}

// GetEvery returns in full the objects of a ref's type in its namespace, or everywhere.
func (c *Client) GetEvery(ctx context.Context, of model.Ref) ([]*unstructured.Unstructured, error) {
	resource, err := c.resource(ctx, of)
	if err != nil {
		return nil, IgnoreGone(err)
	}
	objects, err := c.listWhole(ctx, query{resource: resource, namespace: of.Namespace})
	if IgnoreGone(err) != nil {
		return nil, fmt.Errorf("list %s: %w", resource.Plural, err)
	}
	return objects, nil
}

// RefOf names a full object.
func RefOf(o *unstructured.Unstructured) model.Ref {
	return model.Ref{APIVersion: o.GetAPIVersion(), Kind: o.GetKind(), Namespace: o.GetNamespace(), Name: o.GetName()}
}

// Warnings returns the cluster's warning events, oldest first.
func (c *Client) Warnings(ctx context.Context) ([]model.Event, error) {
	var events []model.Event
	options := metav1.ListOptions{FieldSelector: "type=" + corev1.EventTypeWarning, Limit: 1000}
	for {
		page, err := c.typed.CoreV1().Events("").List(ctx, options)
		if err != nil {
			return nil, err
		}
		for i := range page.Items {
			events = append(events, describeEvent(&page.Items[i]))
		}
		if options.Continue = page.Continue; options.Continue == "" {
			break
		}
	}
	slices.SortStableFunc(events, func(a, b model.Event) int { return a.Last.Compare(b.Last) })
	return events, nil
}

func describeEvent(e *corev1.Event) model.Event {
	about := e.InvolvedObject
	event := model.Event{
		Object: model.Ref{APIVersion: about.APIVersion, Kind: about.Kind, Namespace: about.Namespace, Name: about.Name}.Key(), UID: string(about.UID),
		Reason: e.Reason, Message: e.Message, Node: e.Source.Host, Count: max(e.Count, 1), Last: e.CreationTimestamp.Time,
	}
	if !e.LastTimestamp.IsZero() {
		event.Last = e.LastTimestamp.Time
	}
	if e.Series != nil {
		event.Count, event.Last = e.Series.Count, e.Series.LastObservedTime.Time
	}
	return event
}
