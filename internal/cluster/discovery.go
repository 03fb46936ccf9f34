package cluster

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/meshctl/meshctl/model"
)

// catalog is one answer of discovery.
type catalog struct {
	resources   map[model.Type]model.Resource
	versions    map[model.Type][]string
	apiVersions []string
	gaps        []model.Gap
}

// discover asks afresh, since a cached client drops failing APIs without a word.
func (c *Client) discover(ctx context.Context) (*catalog, error) {
	groups, lists, failed, err := c.discovery.GroupsAndMaybeResourcesWithContext(ctx)
	if err != nil {
		return nil, c.explain(err)
	}
	if lists == nil {
		lists, failed = c.discoverOneByOne(ctx, groups)
	}
	found := &catalog{resources: map[model.Type]model.Resource{}, versions: map[model.Type][]string{}}
	for _, group := range groups.Groups {
		// Versions come in order of preference.
		for _, version := range group.Versions {
			if list := lists[schema.GroupVersion{Group: group.Name, Version: version.Version}]; list != nil {
				found.add(group.Name, version.GroupVersion, list.APIResources)
			}
		}
	}
	for groupVersion, cause := range failed {
		found.gaps = append(found.gaps, model.Gap{GroupVersion: groupVersion.String(), Cause: cause.Error()})
	}
	if _, served := found.resources[model.TypeNamespace]; !served {
		// client-go passes over a 404 for the core group, and then every Service would seem to be gone.
		return nil, fmt.Errorf("the cluster at %s does not list its core API; a proxy may be in the way", c.config.Host)
	}
	c.remember(found.resources)
	return found, nil
}

// remember keeps types that have since been removed, so that a call on one gets the server's "not found".
func (c *Client) remember(resources map[model.Type]model.Resource) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.resources == nil {
		c.resources = map[model.Type]model.Resource{}
	}
	maps.Copy(c.resources, resources)
}

// discoverOneByOne serves proxies that do not pass aggregated discovery through.
func (c *Client) discoverOneByOne(
	ctx context.Context, groups *metav1.APIGroupList,
) (map[schema.GroupVersion]*metav1.APIResourceList, map[schema.GroupVersion]error) {
	lists, failed := map[schema.GroupVersion]*metav1.APIResourceList{}, map[schema.GroupVersion]error{}
	for _, group := range groups.Groups {
		for _, version := range group.Versions {
			key := schema.GroupVersion{Group: group.Name, Version: version.Version}
			list, err := c.discovery.ServerResourcesForGroupVersionWithContext(withPatience(ctx, briefPatience),
				version.GroupVersion)
			if err != nil {
				failed[key] = err
			} else {
				lists[key] = list
			}
		}
	}
	return lists, failed
}

func (found *catalog) add(group, apiVersion string, resources []metav1.APIResource) {
	found.apiVersions = append(found.apiVersions, apiVersion)
	for _, r := range resources {
		if strings.Contains(r.Name, "/") {
			continue
		}
		t := model.TypeOf(group, r.Kind)
		found.apiVersions = append(found.apiVersions, apiVersion+"/"+r.Kind)
		found.versions[t] = append(found.versions[t], apiVersion)
		if _, preferred := found.resources[t]; !preferred {
			isEvent := t == "Event" || t == "Event.events.k8s.io"
			found.resources[t] = model.Resource{
				Type: t, APIVersion: apiVersion, Plural: r.Name, Namespaced: r.Namespaced,
				Removable: slices.Contains(r.Verbs, "list") && slices.Contains(r.Verbs, "delete") && !isEvent,
			}
		}
	}
}

// explain shortens the errors of a first contact to their cause.
func (c *Client) explain(err error) error {
	switch {
	case apierrors.IsUnauthorized(err):
		return fmt.Errorf("the cluster at %s rejected the credentials (unauthorized)", c.config.Host)
	case apierrors.IsForbidden(err) && c.config.Impersonate.UserName != "":
		return fmt.Errorf("the cluster at %s refused access (forbidden); these credentials may lack the right to "+
			"impersonate %s", c.config.Host, c.config.Impersonate.UserName)
	case apierrors.IsForbidden(err):
		return fmt.Errorf("the cluster at %s refused access: %w", c.config.Host, err)
	case errors.Is(err, context.Canceled):
		return err
	}
	for inner := errors.Unwrap(err); inner != nil &&
		strings.HasPrefix(err.Error(), "Get "); inner = errors.Unwrap(err) {
		err = inner
	}
	return fmt.Errorf("cannot reach the cluster at %s: %w", c.config.Host, err)
}

// FailingAPIs returns the group versions that discovery reports as failing now.
func (c *Client) FailingAPIs(ctx context.Context) ([]string, error) {
	found, err := c.discover(ctx)
	if err != nil {
		return nil, err
	}
	var failing []string
	for _, gap := range found.gaps {
		failing = append(failing, gap.GroupVersion)
	}
	slices.Sort(failing)
	return failing, nil
}

// Serves reports whether discovery lists all the types and group versions now.
func (c *Client) Serves(ctx context.Context, types []model.Type, groupVersions []string) (bool, error) {
	found, err := c.discover(ctx)
	return err == nil && !slices.ContainsFunc(types, func(t model.Type) bool { return found.versions[t] == nil }) &&
		!slices.ContainsFunc(groupVersions, func(groupVersion string) bool {
			return !slices.Contains(found.apiVersions, groupVersion)
		}), err
}
