package cluster

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/meshctl/meshctl/model"
)

// Look says what a snapshot should cover. The zero value is every removable object in the cluster.
type Look struct {
	// Types, if set, limits the look to the types for which it is true.
	Types func(model.Resource) bool
	// Namespaces, if set, limits the look at namespaced types.
	Namespaces []string
	// Fields selects objects and names the fields to read from them.
	Fields model.Matches
}

// DetailedTypes limits a look to what health rules and Helm's records need.
func DetailedTypes(r model.Resource) bool {
	metadata := []model.Type{model.TypeReplicaSet, model.TypeSecret, model.TypeConfigMap}
	return depthOf(r.Type) == detailed || slices.Contains(metadata, r.Type)
}

type observer struct {
	*Client
	look       Look
	catalog    *catalog
	aggregated map[string]bool

	mu      sync.Mutex
	objects map[model.Type][]*model.Object
	gaps    []model.Gap
}

var apiServices = model.Resource{
	Type: model.TypeAPIService, APIVersion: "apiregistration.k8s.io/v1", Plural: "apiservices",
}

// Observe takes a snapshot. What cannot be read becomes a gap in it; only a cluster that does not answer is an error.
func (c *Client) Observe(ctx context.Context, look Look) (*model.Snapshot, error) {
	o := &observer{Client: c, look: look, objects: map[model.Type][]*model.Object{}, aggregated: map[string]bool{}}
	s := &model.Snapshot{}
	began := time.Now()
	var first errgroup.Group
	first.Go(func() (err error) {
		o.catalog, err = c.discover(ctx)
		return err
	})
	first.Go(func() error {
		if info, err := c.discovery.ServerVersionWithContext(ctx); err == nil {
			s.KubernetesVersion = info.GitVersion
		}
		return nil
	})
	o.read(ctx, apiServices, nil)
	if err := first.Wait(); err != nil {
		return nil, err
	}
	for _, api := range o.objects[model.TypeAPIService] {
		o.aggregated[api.APIService.GroupVersion] = api.APIService.Backend != nil
	}
	o.readAll(ctx)
	if err := ctx.Err(); err != nil {
		return nil, context.Cause(ctx)
	}
	var skipped []model.Type
	for t, r := range o.catalog.resources {
		if r.Removable && t != model.TypeAPIService && !o.wants(r) {
			skipped = append(skipped, t)
			r.Removable = false
			o.catalog.resources[t] = r
		}
	}
	s.Narrow(skipped, look.Namespaces)
	s.Time = began.Add(c.link.clockSkew())
	s.Resources, s.APIVersions = o.catalog.resources, o.catalog.apiVersions
	s.Gaps = slices.Concat(o.gaps, o.catalog.gaps)
	slices.SortFunc(s.Gaps, func(a, b model.Gap) int {
		return cmp.Or(cmp.Compare(a.GroupVersion, b.GroupVersion), cmp.Compare(a.Type, b.Type))
	})
	s.Index(o.distinct())
	return s, nil
}

func (o *observer) wants(r model.Resource) bool {
	return r.Removable && r.Type != model.TypeAPIService && (o.look.Types == nil || o.look.Types(r))
}

func (o *observer) readAll(ctx context.Context) {
	var group errgroup.Group
	group.SetLimit(Parallel)
	start := func(r model.Resource, versions []string) {
		group.Go(func() error {
			o.read(ctx, r, versions)
			return nil
		})
	}
	var definitions sync.WaitGroup
	if r := o.catalog.resources[model.TypeCRD]; o.wants(r) {
		definitions.Go(func() { o.read(ctx, r, nil) })
	}
	types := slices.SortedFunc(maps.Keys(o.catalog.resources), func(a, b model.Type) int {
		return cmp.Or(cmp.Compare(uint(slices.Index(detailedTypes, a)), uint(slices.Index(detailedTypes, b))),
			cmp.Compare(a, b)) // -1 wraps, and so sorts last.
	})
	// A type with several versions waits for its CRD, so as to be read in the stored one, which needs no conversion.
	versioned := map[model.Type]bool{}
	for _, t := range types {
		if r := o.catalog.resources[t]; t != model.TypeCRD && o.wants(r) {
			versioned[t] = len(o.catalog.versions[t]) > 1 && depthOf(t) != detailed
			if !versioned[t] {
				start(r, nil)
			}
		}
	}
	definitions.Wait()
	o.mu.Lock()
	crds := o.objects[model.TypeCRD]
	o.mu.Unlock()
	for _, crd := range crds {
		r, discovered := o.catalog.resources[crd.CRD.Type]
		if !discovered {
			r = o.undiscovered(crd)
		}
		if versioned[r.Type] || !discovered && o.wants(r) {
			start(r, storedFirst(crd.CRD))
			delete(versioned, r.Type)
		}
	}
	for t, waiting := range versioned {
		if waiting {
			start(o.catalog.resources[t], nil)
		}
	}
	_ = group.Wait()
}

// undiscovered handles a CRD that discovery does not list: it is brand new, or serves no version and may still hold
// data.
func (o *observer) undiscovered(crd *model.Object) model.Resource {
	plural, group, _ := strings.Cut(crd.Name, ".")
	r := model.Resource{
		Type: crd.CRD.Type, APIVersion: group + "/" + crd.CRD.Storage, Plural: plural, Namespaced: crd.CRD.Namespaced,
	}
	if !crd.CRD.Established {
		return r
	}
	// The namespace controller cannot see such a type either, so it holds no namespace.
	r.Removable = len(crd.CRD.Served) > 0
	if !r.Removable {
		r.Namespaced = false
		o.mu.Lock()
		o.gaps = append(o.gaps, model.Gap{Type: r.Type, Cause: "its CRD serves no version"})
		o.mu.Unlock()
	}
	o.catalog.resources[r.Type] = r
	o.remember(map[model.Type]model.Resource{r.Type: r})
	return r
}

func storedFirst(crd *model.CRD) []string {
	var versions []string
	for _, version := range slices.Concat([]string{crd.Storage}, crd.StoredVersions, crd.Served) {
		if apiVersion := crd.Type.Group() + "/" + version; slices.Contains(crd.Served, version) &&
			!slices.Contains(versions, apiVersion) {
			versions = append(versions, apiVersion)
		}
	}
	return versions
}

// read lists one type, in the first of the versions that works.
func (o *observer) read(ctx context.Context, r model.Resource, versions []string) {
	namespaces := []string{""}
	if r.Namespaced && o.look.Namespaces != nil {
		namespaces = o.look.Namespaces
	}
	var objects []*model.Object
	gap := model.Gap{Type: r.Type}
	for _, namespace := range namespaces {
		found, err := o.readIn(ctx, r, versions, namespace)
		if err != nil {
			gap.Forbidden = apierrors.IsForbidden(err)
			gap.Cause = causeOf(err)
		} else if objects = append(objects, found...); namespace != "" {
			gap.Readable = append(gap.Readable, namespace)
		}
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	o.objects[r.Type] = objects
	if gap.Cause != "" {
		o.gaps = append(o.gaps, gap)
	}
}

func (o *observer) readIn(
	ctx context.Context, r model.Resource, versions []string, namespace string,
) (objects []*model.Object, err error) {
	if len(versions) == 0 {
		versions = []string{r.APIVersion}
	}
	aggregated := r.Type != model.TypeAPIService && o.aggregated[r.APIVersion]
	if aggregated {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(withPatience(ctx, briefPatience), min(o.link.patience, 30*time.Second))
		defer cancel()
	}
	q := query{resource: r, namespace: namespace, depth: depthOf(r.Type)}
	var named model.Matches
	for _, m := range o.look.Fields {
		switch {
		case !m.Kind.Matches(string(r.Type)):
		case m.Name != "" || q.depth == detailed || r.Type == model.TypeSecret:
			named = append(named, m)
		default:
			q.depth = whole
			q.fields = slices.Compact(slices.Sorted(slices.Values(slices.AppendSeq(q.fields, maps.Keys(m.Fields)))))
		}
	}
	for _, q.resource.APIVersion = range versions {
		if objects, _, err = o.list(ctx, q); err == nil {
			return objects, o.readFields(ctx, objects, named)
		}
		// The type was removed since discovery. An aggregated API's "not found" proves nothing.
		if apierrors.IsNotFound(err) && !aggregated {
			return nil, nil
		}
	}
	return nil, err
}

// readFields fetches one by one the few objects whose content a rule needs.
func (o *observer) readFields(ctx context.Context, objects []*model.Object, wanted model.Matches) error {
	for _, object := range objects {
		var paths []string
		for _, m := range wanted {
			fields := m.Fields
			if m.Fields = nil; m.Matches(object) {
				paths = slices.AppendSeq(paths, maps.Keys(fields))
			}
		}
		if len(paths) == 0 {
			continue
		}
		content, err := o.Fetch(ctx, object.Ref)
		if IgnoreGone(err) != nil {
			return err
		} else if err == nil {
			addFields(object, content, slices.Compact(slices.Sorted(slices.Values(paths))))
		}
	}
	return nil
}

// distinct drops meshctl's own bookkeeping, and objects that an aggregated API shows a second time under another type.
func (o *observer) distinct() []*model.Object {
	var stored, mirrored []*model.Object
	for t, objects := range o.objects {
		if o.aggregated[o.catalog.resources[t].APIVersion] {
			mirrored = append(mirrored, objects...)
		} else {
			stored = append(stored, slices.DeleteFunc(objects, isBookkeeping)...)
		}
	}
	if len(mirrored) == 0 {
		return stored
	}
	seen := make(map[string]bool, len(stored))
	for _, object := range stored {
		seen[object.UID] = true
	}
	return append(stored, slices.DeleteFunc(mirrored, func(object *model.Object) bool {
		return seen[object.UID] || object.UID == ""
	})...)
}
