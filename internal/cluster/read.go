package cluster

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/meshctl/meshctl/internal/rules/apiobject"
	"github.com/meshctl/meshctl/model"
)

// Get returns an object in full.
func (c *Client) Get(ctx context.Context, ref model.Ref) (*unstructured.Unstructured, error) {
	resource, err := c.resource(ctx, ref)
	if err != nil {
		return nil, err
	}
	result := c.at(c.protobuf.Get(), resource, ref.Namespace).Name(ref.Name).
		SetHeader("Accept", runtime.ContentTypeJSON).Do(ctx)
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
	listed, _, listErr := listWhole(ctx, c, query{resource: resource, namespace: ref.Namespace, name: ref.Name}, itself)
	if listErr != nil {
		return nil, err
	} else if len(listed) == 0 {
		return nil, apierrors.NewNotFound(gvr(resource).GroupResource(), ref.Name)
	}
	return listed[0], nil
}

func listWhole[T any](
	ctx context.Context, c *Client, q query, convert func(*unstructured.Unstructured) T,
) ([]T, string, error) {
	q.depth = whole
	return listAs(ctx, c, q, func(item runtime.Object) T {
		return convert(
			item.(*unstructured.Unstructured)) //nolint:forcetypeassert // The dynamic client returns nothing else.
	})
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
			index[scope] = len(groups)
			groups = append(groups, nil)
		}
		groups[index[scope]] = append(groups[index[scope]], target)
	}
	return groups
}

// GetAll returns in full those of the targets that still exist. One without a UID stands for any object of its name.
func (c *Client) GetAll(ctx context.Context, targets []model.Target) ([]*unstructured.Unstructured, error) {
	return ReadAll(ctx, c, targets, itself)
}

// ReadAll is GetAll for more objects than should be in memory at once: it keeps only what convert, which runs
// concurrently, makes of each.
func ReadAll[T any](
	ctx context.Context, c *Client, targets []model.Target, convert func(*unstructured.Unstructured) T,
) ([]T, error) {
	type entry struct {
		key   model.Key
		value T
	}
	var mu sync.Mutex
	var found []*entry
	keep := func(entries ...*entry) {
		mu.Lock()
		defer mu.Unlock()
		found = append(found, slices.DeleteFunc(entries, func(e *entry) bool { return e == nil })...)
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(Parallel)
	for _, batch := range groupTargets(targets) {
		wanted := map[string]string{}
		for _, target := range batch {
			wanted[target.Name] = target.UID
		}
		pick := func(o *unstructured.Unstructured) *entry {
			if uid, ok := wanted[o.GetName()]; !ok || uid != "" && uid != string(o.GetUID()) {
				return nil
			}
			return &entry{apiobject.RefOf(o).Key(), convert(o)}
		}
		// A list would fetch Secrets that are not needed, or every large CRD in the cluster.
		if batch[0].Type() != model.TypeSecret && (len(batch) > 1 && batch[0].Namespace != "" || len(batch) > 100) {
			group.Go(func() error {
				entries, err := readEvery(ctx, c, batch[0].Ref, pick)
				keep(entries...)
				return err
			})
			continue
		}
		for _, target := range batch {
			group.Go(func() error {
				o, err := c.Fetch(ctx, target.Ref)
				if err == nil {
					keep(pick(o))
				} else if IgnoreGone(err) != nil {
					return fmt.Errorf("read %s: %w", target.Ref, err)
				}
				return nil
			})
		}
	}
	err := group.Wait()
	slices.SortFunc(found, func(a, b *entry) int { return a.key.Compare(b.key) })
	values := make([]T, len(found))
	for i, e := range found {
		values[i] = e.value
	}
	return values, err
}

// GetEvery returns in full the objects of a ref's type in its namespace, or everywhere.
func (c *Client) GetEvery(ctx context.Context, of model.Ref) ([]*unstructured.Unstructured, error) {
	return readEvery(ctx, c, of, itself)
}

func itself(o *unstructured.Unstructured) *unstructured.Unstructured { return o }

func readEvery[T any](
	ctx context.Context, c *Client, of model.Ref, convert func(*unstructured.Unstructured) T,
) ([]T, error) {
	resource, err := c.resource(ctx, of)
	if err != nil {
		return nil, IgnoreGone(err)
	}
	values, _, err := listWhole(ctx, c, query{resource: resource, namespace: of.Namespace}, convert)
	if IgnoreGone(err) != nil {
		return nil, fmt.Errorf("list %s: %w", resource.Plural, err)
	}
	return values, nil
}

// SecretsButRecords returns a namespace's Secrets in full, without Helm's records.
func (c *Client) SecretsButRecords(ctx context.Context, namespace string) ([]*unstructured.Unstructured, error) {
	resource, err := c.resource(ctx, apiobject.CoreRef("Secret", namespace, ""))
	if err != nil {
		return nil, err
	}
	secrets, _, err := listWhole(ctx, c, query{resource: resource, namespace: namespace, labels: "owner!=helm"}, itself)
	return secrets, err
}
