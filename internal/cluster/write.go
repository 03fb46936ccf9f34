package cluster

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/meshctl/meshctl/internal/rules/apiobject"
	"github.com/meshctl/meshctl/model"
)

// Delete deletes exactly the target, and reports whether it is gone already.
// A successor of the same name is left alone.
// With a version, it fails with ErrChanged if the object has been written since.
func (c *Client) Delete(ctx context.Context, target model.Target, version string) (gone bool, err error) {
	return c.delete(ctx, target, version, metav1.DeleteOptions{})
}

// ForceDelete deletes a pod without waiting for its kubelet.
func (c *Client) ForceDelete(ctx context.Context, target model.Target) error {
	_, err := c.delete(ctx, target, "", metav1.DeleteOptions{GracePeriodSeconds: new(int64)})
	return err
}

func (c *Client) delete(
	ctx context.Context, target model.Target, version string, options metav1.DeleteOptions,
) (gone bool, err error) {
	if target.UID == "" {
		return false, fmt.Errorf("refusing to delete %s without its UID", target.Ref)
	}
	resource, err := c.resource(ctx, target.Ref)
	if err != nil {
		return true, IgnoreGone(err)
	}
	options.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "DeleteOptions"}
	// Foreground deletion would hang whenever the garbage collector is stalled.
	options.PropagationPolicy = new(metav1.DeletePropagationBackground)
	options.Preconditions = &metav1.Preconditions{UID: new(types.UID(target.UID))}
	if version != "" {
		options.Preconditions.ResourceVersion = &version
	}
	body, err := json.Marshal(options)
	if err != nil {
		return false, err
	}
	err = retryConflicts(ctx, func() error {
		result := c.at(c.protobuf.Delete(), resource, target.Namespace).Name(target.Name).
			SetHeader("Accept", "application/json").SetHeader("Content-Type", "application/json").Body(body).Do(ctx)
		if err := result.Error(); err != nil {
			if apierrors.IsConflict(err) && version != "" {
				return ErrChanged
			}
			// "Not found" can also come from admission, about the namespace. Only a read settles it.
			if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
				gone = c.isGone(ctx, target)
				if gone {
					return nil
				}
			}
			return err
		}
		var answer metav1.TypeMeta
		raw, _ := result.Raw()
		gone = json.Unmarshal(raw, &answer) == nil && answer.Kind == "Status"
		return nil
	})
	return gone, err
}

func (c *Client) isGone(ctx context.Context, target model.Target) bool {
	live, err := c.Get(ctx, target.Ref)
	return err == nil && string(live.GetUID()) != target.UID || err != nil && IgnoreGone(err) == nil
}

func retryConflicts(ctx context.Context, write func() error) (err error) {
	Poll(ctx, firstBackoff, maxBackoff, func() bool {
		err = write()
		return !apierrors.IsConflict(err)
	})
	return err
}

// ErrChanged says that an object is no longer the version that a write was conditional on.
var ErrChanged = errors.New("it has changed")

// ErrGone says that the object to change no longer exists, or has been replaced.
var ErrGone = errors.New("it no longer exists")

// Edit rereads the target, lets change alter it, and sends the difference on condition that nobody wrote in between.
func (c *Client) Edit(ctx context.Context, target model.Target, change func(*unstructured.Unstructured) error) error {
	_, err := c.Rewrite(ctx, target, change)
	return err
}

// Rewrite is Edit, and returns the object as written.
func (c *Client) Rewrite(
	ctx context.Context, target model.Target, change func(*unstructured.Unstructured) error,
) (written *unstructured.Unstructured, err error) {
	var churn Churn
	err = retryConflicts(ctx, func() error {
		live, err := c.Get(ctx, target.Ref)
		if err != nil && IgnoreGone(err) == nil ||
			err == nil && target.UID != "" && string(live.GetUID()) != target.UID {
			return ErrGone
		} else if err != nil {
			return err
		}
		edited := live.DeepCopy()
		if err := change(edited); err != nil {
			return err
		}
		// Leaving the version out of the original puts it into the patch, as its precondition.
		written = edited
		if !churn.Starves(live) {
			live.SetResourceVersion("")
		}
		patch, err := mergePatch(live, edited)
		if err != nil || string(patch) == "{}" ||
			string(patch) == fmt.Sprintf(`{"metadata":{"resourceVersion":%q}}`, edited.GetResourceVersion()) {
			return err
		}
		objects, err := c.objects(ctx, target.Ref)
		if err != nil {
			return err
		}
		written, err = objects.Patch(ctx, target.Name, types.MergePatchType, patch,
			metav1.PatchOptions{FieldManager: managerOf(ctx)})
		if apierrors.IsNotFound(err) && c.isGone(ctx, target) {
			return ErrGone
		}
		return err
	})
	return written, err
}

func mergePatch(from, to *unstructured.Unstructured) ([]byte, error) {
	original, err := from.MarshalJSON()
	if err != nil {
		return nil, err
	}
	modified, err := to.MarshalJSON()
	if err != nil {
		return nil, err
	}
	return jsonpatch.CreateMergePatch(original, modified)
}

// Create creates an object, and returns it as the API server has stored it.
func (c *Client) Create(ctx context.Context, o *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	objects, err := c.objects(ctx, apiobject.RefOf(o))
	if err != nil {
		return nil, err
	}
	return objects.Create(ctx, o, metav1.CreateOptions{FieldManager: FieldManager})
}

// Finalize removes some of the finalizers in a terminating namespace's spec, whatever it still holds.
func (c *Client) Finalize(ctx context.Context, target model.Target, remove func(finalizer string) bool) error {
	namespaces := c.typed.CoreV1().Namespaces()
	return IgnoreGone(retryConflicts(ctx, func() error {
		ns, err := namespaces.Get(ctx, target.Name, metav1.GetOptions{})
		if err != nil || string(ns.UID) != target.UID || ns.DeletionTimestamp == nil {
			return err
		}
		before := len(ns.Spec.Finalizers)
		ns.Spec.Finalizers = slices.DeleteFunc(ns.Spec.Finalizers, func(f corev1.FinalizerName) bool {
			return remove(string(f))
		})
		if len(ns.Spec.Finalizers) == before {
			return nil
		}
		_, err = namespaces.Finalize(ctx, ns, metav1.UpdateOptions{FieldManager: FieldManager})
		return err
	}))
}

// EditStatus changes an object's status, on condition that nothing else changes the object meanwhile.
func (c *Client) EditStatus(ctx context.Context, ref model.Ref, change func(*unstructured.Unstructured) error) error {
	objects, err := c.objects(ctx, ref)
	if err != nil {
		return err
	}
	return retryConflicts(ctx, func() error {
		live, err := c.Get(ctx, ref)
		if err == nil {
			err = change(live)
		}
		if err == nil {
			_, err = objects.UpdateStatus(ctx, live, metav1.UpdateOptions{FieldManager: FieldManager})
		}
		return err
	})
}

// FailedWebhook returns the name of the webhook that an error blames for not answering, or "".
func FailedWebhook(err error) string {
	if err == nil {
		return ""
	}
	_, rest, _ := strings.Cut(err.Error(), `failed calling webhook "`)
	name, _, _ := strings.Cut(rest, `"`)
	return name
}

// FailedConversion reports whether an error blames a conversion webhook, or the cache that one keeps from filling.
func FailedConversion(err error) bool {
	return err != nil && (strings.Contains(err.Error(), "conversion webhook for") ||
		strings.Contains(err.Error(), "storage is (re)initializing"))
}

type managerKey struct{}

// WithFieldManager makes Edit and Rewrite write under another name than meshctl's.
func WithFieldManager(ctx context.Context, name string) context.Context {
	return context.WithValue(ctx, managerKey{}, name)
}

func managerOf(ctx context.Context) string {
	name, _ := ctx.Value(managerKey{}).(string)
	return cmp.Or(name, FieldManager)
}
