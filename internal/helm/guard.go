package helm

import (
	"io"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	"helm.sh/helm/v3/pkg/kube"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/cli-runtime/pkg/resource"

	"github.com/meshctl/meshctl/internal/cluster"
	"github.com/meshctl/meshctl/model"
)

// guardedClient takes the dangerous edges off Helm's own.
type guardedClient struct {
	*kube.Client
	mayPrune  func(model.Key) bool
	heldUntil func(*meta.RESTMapping) time.Time
	dataFrom  map[model.Key]*unstructured.Unstructured
	// unfinished are the manifests of revisions that failed. Helm compares only with the last good one, and would leave what they added.
	unfinished []string
}

// Build skips local validation, which fetches OpenAPI documents only to leave the work to the server.
func (c *guardedClient) Build(manifest io.Reader, _ bool) (kube.ResourceList, error) {
	return c.Client.Build(manifest, false)
}

func keyOf(info *resource.Info) model.Key {
	kind := info.Mapping.GroupVersionKind
	key := model.Key{Type: model.TypeOf(kind.Group, kind.Kind), Name: info.Name}
	if info.Namespaced() {
		key.Namespace = info.Namespace
	}
	return key
}

// Update prunes only what may be pruned, and patches custom resources against the live object too, as Helm does for built-in kinds.
func (c *guardedClient) Update(original, target kube.ResourceList, force bool) (*kube.Result, error) {
	wanted := map[model.Key]bool{}
	for _, info := range target {
		wanted[keyOf(info)] = true
		if o, ok := info.Object.(*unstructured.Unstructured); ok && c.dataFrom[keyOf(info)] != nil {
			o.Object["data"] = c.dataFrom[keyOf(info)].DeepCopy().Object["data"]
		}
	}
	target, err := reconciled(target)
	if err != nil {
		return &kube.Result{}, err
	}
	for _, manifest := range c.unfinished {
		if err := c.removeAdditions(manifest, target); err != nil {
			return &kube.Result{}, err
		}
	}
	original = original.Filter(func(info *resource.Info) bool {
		return target.Contains(info) || !wanted[keyOf(info)] && c.mayPrune(keyOf(info))
	})
	// For an object that exists without an original, Helm would patch away all that the manifest lacks, its UID included.
	original = append(original, target.Difference(original)...)
	dropped := original.Difference(target)
	if err := c.updateByKind(original, target, force); err != nil {
		return &kube.Result{}, err
	}
	return c.UpdateThreeWayMerge(dropped, nil, force)
}

// updateByKind keeps Helm's order of kinds, and updates the objects of one kind side by side, as Helm does when it creates them.
func (c *guardedClient) updateByKind(original, target kube.ResourceList, force bool) error {
	for len(target) > 0 {
		var group errgroup.Group
		group.SetLimit(cluster.Parallel / 2)
		for t := keyOf(target[0]).Type; len(target) > 0 && keyOf(target[0]).Type == t; target = target[1:] {
			// An update rewrites its info, which may be an original too, so each gets a copy.
			duplicate := *target[0]
			one, was := kube.ResourceList{&duplicate}, original.Intersect(target[:1])
			group.Go(func() error {
				_, err := c.UpdateThreeWayMerge(was, one, force)
				return err
			})
		}
		if err := group.Wait(); err != nil {
			return err
		}
	}
	return nil
}

// removeAdditions patches the objects of a failed revision towards the target, with that revision as the original.
func (c *guardedClient) removeAdditions(manifest string, target kube.ResourceList) error {
	failed, err := c.Build(strings.NewReader(manifest), false)
	if err != nil {
		return err
	}
	var copies kube.ResourceList
	for _, info := range target.Intersect(failed) {
		// An update replaces an info's object with the live one.
		duplicate := *info
		copies = append(copies, &duplicate)
	}
	if len(copies) > 0 {
		_, err = c.UpdateThreeWayMerge(failed.Intersect(target), copies, false)
	}
	return err
}

// reconciled applies reconcileWithLive to the objects side by side, and returns those to write.
func reconciled(target kube.ResourceList) (kube.ResourceList, error) {
	kept := make(kube.ResourceList, len(target))
	var group errgroup.Group
	group.SetLimit(cluster.Parallel / 2)
	for i, info := range target {
		group.Go(func() error {
			t := keyOf(info).Type
			if kept[i] = info; t != model.TypeCRD && t != model.TypeValidatingWebhooks {
				return nil
			}
			live, err := resource.NewHelper(info.Client, info.Mapping).Get("", info.Name)
			if err == nil && !reconcileWithLive(info.Object, live) {
				kept[i] = nil
			}
			return cluster.IgnoreGone(err)
		})
	}
	err := group.Wait()
	return kept.Filter(func(info *resource.Info) bool { return info != nil }), err
}

// reconcileWithLive keeps what controllers set on a webhook, and reports false for a CRD that the API server would not let go back.
func reconcileWithLive(target, found runtime.Object) bool {
	wanted, wantedOK := target.(*unstructured.Unstructured)
	content, foundOK := found.(*unstructured.Unstructured)
	if !wantedOK || !foundOK {
		return true
	}
	live, liveErr := cluster.Describe(content)
	next, nextErr := cluster.Describe(wanted)
	if liveErr != nil || nextErr != nil {
		return true
	}
	if live.CRD != nil {
		return !slices.ContainsFunc(live.CRD.StoredVersions, func(version string) bool { return !slices.Contains(next.CRD.Versions, version) })
	}
	entries, _, _ := unstructured.NestedSlice(wanted.Object, "webhooks")
	for i, w := range next.Webhooks {
		// A controller that supplies the CA bundle also tightens the policy, once it serves.
		tightened := slices.ContainsFunc(live.Webhooks, func(l model.Webhook) bool { return l.Name == w.Name && l.FailClosed })
		if entry, ok := entries[i].(Values); ok && tightened && w.Backend != nil && len(w.Backend.CABundle) == 0 && !w.FailClosed {
			entry["failurePolicy"] = "Fail"
			_ = unstructured.SetNestedSlice(wanted.Object, entries, "webhooks")
		}
	}
	return true
}
