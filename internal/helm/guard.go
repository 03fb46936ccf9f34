package helm

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	"helm.sh/helm/v4/pkg/kube"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/cli-runtime/pkg/resource"
	"k8s.io/client-go/util/retry"

	"github.com/meshctl/meshctl/internal/cluster"
	"github.com/meshctl/meshctl/model"
)

// guardedClient takes the dangerous edges off Helm's own.
type guardedClient struct {
	*kube.Client
	mayPrune  func(model.Key) bool
	witness   Witness
	heldUntil func(*meta.RESTMapping) time.Time
	dataFrom  map[model.Key]*unstructured.Unstructured
	// unfinished are the manifests of revisions that failed.
	// Helm compares only with the last good one, and would leave what they added.
	unfinished []string
	serverSide bool
	// finish, until the new revision is stored, turns what its chart rendered into what is deployed.
	finish func(manifest string) (string, error)
}

// Build skips local validation, which fetches OpenAPI documents only to leave the work to the server.
// Helm asks for that only of what it is about to deploy.
func (c *guardedClient) Build(manifest io.Reader, validate bool) (kube.ResourceList, error) {
	if validate && c.finish != nil {
		rendered, readErr := io.ReadAll(manifest)
		finished, err := c.finish(string(rendered))
		if err := errors.Join(readErr, err); err != nil {
			return nil, err
		}
		manifest = strings.NewReader(finished)
	}
	return c.Client.Build(manifest, false)
}

// GetWaiterWithOptions waits for hooks alone; the plan has steps that wait for the rest.
// The legacy strategy watches only the hook itself, by name.
func (c *guardedClient) GetWaiterWithOptions(kube.WaitStrategy, ...kube.WaitOption) (kube.Waiter, error) {
	waiter, err := c.Client.GetWaiterWithOptions(kube.LegacyStrategy)
	return hookWaiter{waiter}, err
}

type hookWaiter struct{ kube.Waiter }

func (hookWaiter) Wait(kube.ResourceList, time.Duration) error { return nil }

func keyOf(info *resource.Info) model.Key {
	kind := info.Mapping.GroupVersionKind
	key := model.Key{Type: model.TypeOf(kind.Group, kind.Kind), Name: info.Name}
	if info.Namespaced() {
		key.Namespace = info.Namespace
	}
	return key
}

// Update takes the place of Helm's own. It prunes only what may be pruned, patches custom resources against the live
// object too, and overwrites no version that the witness has not seen.
func (c *guardedClient) Update(original, target kube.ResourceList, _ ...kube.ClientUpdateOption) (*kube.Result, error) {
	wanted := map[model.Key]bool{}
	for _, info := range target {
		wanted[keyOf(info)] = true
		if o, ok := info.Object.(*unstructured.Unstructured); ok && c.dataFrom[keyOf(info)] != nil {
			o.Object["data"] = c.dataFrom[keyOf(info)].DeepCopy().Object["data"]
		}
	}
	for _, manifest := range c.unfinished {
		failed, err := c.Build(strings.NewReader(manifest), false)
		if err == nil {
			// With the failed revision as the original, what it added is patched away.
			err = c.updateByKind(failed, target.Intersect(failed))
		}
		if err != nil {
			return &kube.Result{}, err
		}
	}
	if err := c.updateByKind(original, target); err != nil {
		return &kube.Result{}, err
	}
	for _, info := range original {
		if !wanted[keyOf(info)] && c.mayPrune(keyOf(info)) {
			if err := c.prune(info); err != nil {
				return &kube.Result{}, fmt.Errorf("delete %s: %w", keyOf(info), err)
			}
		}
	}
	return &kube.Result{}, nil
}

// updateByKind keeps Helm's order of kinds, and updates the objects of one kind side by side, as Helm does when it
// creates them.
func (c *guardedClient) updateByKind(original, target kube.ResourceList) error {
	originals := map[model.Key]*unstructured.Unstructured{}
	for _, info := range original {
		originals[keyOf(info)], _ = info.Object.(*unstructured.Unstructured)
	}
	for len(target) > 0 {
		var group errgroup.Group
		group.SetLimit(cluster.Parallel / 2)
		for t := keyOf(target[0]).Type; len(target) > 0 && keyOf(target[0]).Type == t; target = target[1:] {
			info := target[0]
			group.Go(func() error {
				if err := c.update(originals[keyOf(info)], info); err != nil {
					return fmt.Errorf("write %s: %w", keyOf(info), err)
				}
				return nil
			})
		}
		if err := group.Wait(); err != nil {
			return err
		}
	}
	return nil
}

// update makes the change that the plan foresaw, or creates the object.
func (c *guardedClient) update(original *unstructured.Unstructured, info *resource.Info) error {
	wanted, _ := info.Object.(*unstructured.Unstructured)
	var written runtime.Object
	found, err := c.whileUnchanged(info,
		func(helper *resource.Helper, live *unstructured.Unstructured, version string) error {
			patch, _, err := patched(original, wanted, live)
			if written = live; err == nil && c.serverSide {
				live, patch, err = applyServerSide(info, original, live, patch, version)
				if written = live; version != "" {
					version = live.GetResourceVersion()
				}
			}
			if err != nil || string(patch.Data) == "{}" {
				return err
			}
			if version != "" {
				if patch.Data, err = jsonpatch.MergeMergePatches(patch.Data,
					fmt.Appendf(nil, `{"metadata":{"resourceVersion":%q}}`, version)); err != nil {
					return err
				}
			}
			written, err = helper.Patch(info.Namespace, info.Name, patch.Type, patch.Data, nil)
			return err
		})
	if !found && err == nil && c.serverSide {
		written, err = forceApply(info, wanted.DeepCopy())
	} else if !found && err == nil {
		written, err = helperFor(info).Create(info.Namespace, true, wanted.DeepCopy())
	}
	if o, isObject := written.(*unstructured.Unstructured); isObject && err == nil {
		return c.witness.Wrote(o)
	}
	return err
}

func (c *guardedClient) prune(info *resource.Info) error {
	_, err := c.whileUnchanged(info,
		func(helper *resource.Helper, live *unstructured.Unstructured, version string) error {
			if live.GetAnnotations()[kube.ResourcePolicyAnno] == kube.KeepPolicy {
				return nil
			}
			options := &metav1.DeleteOptions{
				PropagationPolicy: new(metav1.DeletePropagationBackground),
				Preconditions:     metav1.NewUIDPreconditions(string(live.GetUID())),
			}
			if version != "" {
				options.Preconditions.ResourceVersion = &version
			}
			_, err := helper.DeleteWithOptions(info.Namespace, info.Name, options)
			return cluster.IgnoreGone(err)
		})
	return err
}

func helperFor(info *resource.Info) *resource.Helper {
	return resource.NewHelper(info.Client, info.Mapping).WithFieldManager(FieldManager)
}

// whileUnchanged shows the witness an object, and makes a write that is conditional on that version.
// It reports whether the object exists.
func (c *guardedClient) whileUnchanged(
	info *resource.Info, write func(_ *resource.Helper, live *unstructured.Unstructured, version string) error,
) (found bool, err error) {
	var churn cluster.Churn
	helper := helperFor(info)
	err = retry.RetryOnConflict(wait.Backoff{Steps: 20, Duration: 10 * time.Millisecond, Factor: 1.3}, func() error {
		content, err := helper.Get(info.Namespace, info.Name)
		live, _ := content.(*unstructured.Unstructured)
		found = err == nil && live != nil
		if !found {
			return cluster.IgnoreGone(err)
		}
		if err := c.witness.Overwriting(live); err != nil {
			return err
		}
		if churn.Starves(live) {
			return write(helper, live, "")
		}
		return write(helper, live, live.GetResourceVersion())
	})
	return found, err
}

// reconcileWithLive keeps what controllers set on a webhook, and reports false for a CRD that the API server would not
// let go back.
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
		return !slices.ContainsFunc(live.CRD.StoredVersions, func(version string) bool {
			return !slices.Contains(next.CRD.Versions, version)
		})
	}
	entries, _, _ := unstructured.NestedSlice(wanted.Object, "webhooks")
	for i, w := range next.Webhooks {
		// A controller that supplies the CA bundle also tightens the policy, once it serves.
		tightened := slices.ContainsFunc(live.Webhooks, func(l model.Webhook) bool {
			return l.Name == w.Name && l.FailClosed
		})
		if entry, ok := entries[i].(Values); ok && tightened && w.Backend != nil && len(w.Backend.CABundle) == 0 &&
			!w.FailClosed {
			entry["failurePolicy"] = "Fail"
			_ = unstructured.SetNestedSlice(wanted.Object, entries, "webhooks")
		}
	}
	return true
}
