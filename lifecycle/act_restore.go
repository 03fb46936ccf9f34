package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/meshctl/meshctl/checks"
	"github.com/meshctl/meshctl/internal/cluster"
	"github.com/meshctl/meshctl/internal/helm"
	"github.com/meshctl/meshctl/internal/prose"
	"github.com/meshctl/meshctl/internal/settings"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

// prepared returns the step's saved object, with its owner references pointing at the owners as they are now.
func (e *execution) prepared(step plan.Step) *unstructured.Unstructured {
	saved := e.restoring.Objects[step.Index].content()
	o := restorable(saved, e.restoring.ownStatus(step.Object))
	if saved.GetDeletionTimestamp() != nil && len(saved.GetFinalizers()) > 0 {
		e.notKept(step, model.Info, "it was being deleted, and comes back without the finalizers "+prose.Some(saved.GetFinalizers(), 5))
	}
	if isAccountToken(saved) {
		e.notKept(step, model.Info, "it comes back with a new token, since the old one ended with its account")
	}
	var owners []metav1.OwnerReference
	for _, owner := range o.GetOwnerReferences() {
		ref := model.Ref{APIVersion: owner.APIVersion, Kind: owner.Kind, Namespace: o.GetNamespace(), Name: owner.Name}
		if owner.UID = types.UID(cmp.Or(e.uidNow(ref.Key()), e.uidNow(model.Key{Type: ref.Type(), Name: ref.Name}))); owner.UID != "" {
			owners = append(owners, owner)
		} else {
			e.notKept(step, model.Warning, "it comes back without its owner "+owner.Kind+" "+owner.Name)
		}
	}
	o.SetOwnerReferences(owners)
	if volume, _, _ := unstructured.NestedString(o.Object, "spec", "volumeName"); step.Object.Type() == model.TypeClaim && !e.mayBind(volume, step.Object) {
		unstructured.RemoveNestedField(o.Object, "spec", "volumeName")
	}
	return o
}

// uidNow returns the UID of an object that exists or that this run has made, or "".
func (e *execution) uidNow(key model.Key) string {
	if live := e.inv.Get(key); live != nil {
		return live.UID
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.created[key]
}

// mayBind reports whether a volume is there or comes back, and is not another claim's.
func (e *execution) mayBind(volume string, claim model.Ref) bool {
	key := model.Key{Type: model.TypeVolume, Name: volume}
	if live := e.inv.Get(key); live != nil {
		return live.Volume.Claim.Name == "" || live.Volume.Claim.Key() == claim.Key()
	}
	_, saved := e.restoring.index[key]
	return saved || !e.inv.Absent(key)
}

func (e *execution) notKept(step plan.Step, severity model.Severity, why string) {
	findings := checks.NotRestorable(&model.Object{Ref: step.Object}, why, "")
	findings[0].Severity = severity
	e.addFindings(findings...)
}

func (e *execution) create(ctx context.Context, step plan.Step, _ progress) error {
	wanted := e.prepared(step)
	created, err := e.createAsNearlyAs(ctx, wanted.DeepCopy())
	if apierrors.IsAlreadyExists(err) {
		live, getErr := e.client.Get(ctx, step.Object)
		if getErr != nil || differs(live, wanted, nil) {
			return fmt.Errorf("something else has just made it, differently: %w", err)
		}
		created, err = live, nil
	}
	if err != nil {
		return err
	}
	e.mu.Lock()
	e.created[step.Object.Key()] = string(created.GetUID())
	e.mu.Unlock()
	e.nameLostFields(step, wanted, created)
	return nil
}

// createAsNearlyAs creates an object, and gives up a Service's address or ports only if they are no longer free.
func (e *execution) createAsNearlyAs(ctx context.Context, o *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	for {
		created, err := e.client.Create(ctx, o)
		if err == nil {
			return created, nil
		}
		blames := func(word string) bool { return strings.Contains(err.Error(), word) }
		// A pod is refused until the controller has given its new namespace a service account.
		again := apierrors.IsForbidden(err) && blames(`serviceaccount "default" not found`) && pause(ctx, 100*time.Millisecond)
		for sort := range allocated {
			again = cluster.RefOf(o).Type() == model.TypeService && blames(sort) && withoutAllocation(o, sort) || again
		}
		if !again {
			return nil, err
		}
	}
}

// nameLostFields reports what the API server or admission did not keep of an object as it was written.
func (e *execution) nameLostFields(step plan.Step, wanted, written *unstructured.Unstructured) {
	lost := settings.Flatten(wanted).Missing(settings.Flatten(written))
	if status, kept := wanted.Object["status"]; kept && !reflect.DeepEqual(status, written.Object["status"]) {
		lost = append(lost, "status")
	}
	if len(lost) == 0 {
		return
	}
	saved := settings.NewLive(e.restoring.Objects[step.Index].content())
	// An address that was assigned once is assigned again. Without managed fields, nothing says that it was.
	assigned := step.Object.Type() == model.TypeService && saved.Chosen("spec.type") && !slices.ContainsFunc(lost, saved.Chosen)
	for i, path := range lost {
		// An item of a list, or a line of a document, is content, and can be secret.
		lost[i], _, _ = strings.Cut(path, "[")
	}
	severity := model.Warning
	if assigned {
		severity = model.Info
	}
	e.notKept(step, severity, "it came back with other values for "+prose.Some(slices.Compact(lost), 10))
}

// merge gives a platform's object what a person had added to it. The platform may make it at any moment, or be slow to.
func (e *execution) merge(ctx context.Context, step plan.Step, _ progress) error {
	saved := e.prepared(step)
	if _, err := e.client.Create(ctx, saved); !apierrors.IsAlreadyExists(err) {
		return err
	}
	return e.rewrite(ctx, step, func(live *unstructured.Unstructured) error {
		union(live.Object, additions(saved).Object)
		return nil
	})
}

// bindVolume leaves a retained volume reserved for its claim's name, and for no UID.
func (e *execution) bindVolume(ctx context.Context, step plan.Step, _ progress) error {
	return e.rewrite(ctx, step, func(volume *unstructured.Unstructured) error {
		if uid, _, _ := unstructured.NestedString(volume.Object, "spec", "claimRef", "uid"); uid != "" && uid != step.Targets[0].UID {
			return errors.New("another claim has been bound to it meanwhile")
		}
		unstructured.RemoveNestedField(volume.Object, "spec", "claimRef", "uid")
		unstructured.RemoveNestedField(volume.Object, "spec", "claimRef", "resourceVersion")
		return nil
	})
}

// addRevision stores the saved revision as the release's next, and then supersedes the one that was deployed.
func (e *execution) addRevision(ctx context.Context, step plan.Step, _ progress) error {
	record, revision := e.prepared(step), model.RevisionOf(&model.Object{Ref: step.Object})
	record.SetAnnotations(map[string]string{step.Annotations[0]: e.restoring.Objects[step.Index].UID})
	err := errors.Join(helm.Reissue(record, revision, e.client.Now()), e.backup.revising(step.Release, revision, nil))
	if err == nil && e.inv.Get(step.Object.Key()) == nil {
		_, err = e.client.Create(ctx, record)
	}
	for _, earlier := range step.Targets {
		if err == nil {
			err = e.edit(ctx, plan.Step{Action: step.Action, Object: earlier.Ref, UID: earlier.UID}, helm.Supersede)
		}
	}
	return err
}

// replace undoes an edit if the step names what was removed, and otherwise overwrites the object's content.
func (e *execution) replace(ctx context.Context, step plan.Step, _ progress) error {
	if len(step.Labels)+len(step.Annotations)+len(step.Names) > 0 {
		return e.rewrite(ctx, step, func(live *unstructured.Unstructured) error {
			return undoEdit(live, e.restoring.Objects[step.Index].content(), step)
		})
	}
	// The older schema of a CRD hides fields of these instances from here on.
	pruned, err := e.client.GetAll(ctx, step.Targets)
	if err == nil {
		err = e.backup.freeze(pruned...)
	}
	if err != nil {
		return err
	}
	wanted := e.prepared(step)
	var written *unstructured.Unstructured
	err = e.rewrite(ctx, step, func(live *unstructured.Unstructured) (err error) {
		written, err = overwritten(live, wanted, e.restoring.ownStatus(step.Object))
		live.Object = written.Object
		return err
	})
	if err == nil && step.Object.Type() == model.TypeService {
		e.nameLostFields(step, wanted, written)
	}
	return err
}

// overwritten returns a live object with a saved one's content, and with its own identity, finalizers and address.
func overwritten(live, wanted *unstructured.Unstructured, ownStatus bool) (*unstructured.Unstructured, error) {
	o, kept := wanted.DeepCopy(), append(serverSet(live, ownStatus), "metadata|finalizers")
	if cluster.RefOf(live).Type() == model.TypeService {
		kept = append(kept, "spec|clusterIP", "spec|clusterIPs")
	}
	var err error
	for _, path := range kept {
		if value, found, _ := unstructured.NestedFieldNoCopy(live.Object, path.keys()...); found {
			err = errors.Join(err, unstructured.SetNestedField(o.Object, value, path.keys()...))
		}
	}
	return o, err
}
