package steps

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/meshctl/meshctl/internal/cluster"
	"github.com/meshctl/meshctl/internal/helm"
	"github.com/meshctl/meshctl/internal/rules/apiobject"
	"github.com/meshctl/meshctl/internal/rules/undo"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

// savedObject is an entry of the backup that is being restored, and the live object of its name, if there is one.
type savedObject struct {
	model.Target
	index int
}

func savedObjectOf(s plan.Step) savedObject { return savedObject{s.Target(), s.Index} }

func (s savedObject) content(t *Task) *unstructured.Unstructured {
	return t.Restoring.Objects[s.index].Content()
}

// prepared returns the object to write, with its owner references pointing at the owners as they are now.
func (s savedObject) prepared(t *Task) *unstructured.Unstructured {
	o, findings := undo.Prepare(s.content(t), t.Restoring.OwnStatus(s.Ref), func(key model.Key) string {
		if live := t.Before.Inv.Get(key); live != nil {
			return live.UID
		}
		return t.created.get(key)
	})
	t.Report.AddFindings(findings...)
	if s.Type() == model.TypeClaim {
		name, _, _ := unstructured.NestedString(o.Object, "spec", "volumeName")
		volume := model.Key{Type: model.TypeVolume, Name: name}
		if !undo.MayBind(t.Before.Inv, volume, t.Restoring.Named(volume) != nil, s.Key()) {
			unstructured.RemoveNestedField(o.Object, "spec", "volumeName")
		}
	}
	return o
}

var _ = declare(action[savedObject]{
	traits: traits{name: plan.Create, wording: Wording{Verb: "create"}},
	args:   savedObjectOf,
	do:     create,
})

func create(ctx context.Context, t *Task, s savedObject) error {
	wanted := s.prepared(t)
	created, err := createAsNearlyAs(ctx, t, wanted.DeepCopy())
	if apierrors.IsAlreadyExists(err) {
		live, getErr := t.Client.Get(ctx, s.Ref)
		if getErr != nil || undo.Differs(live, wanted) {
			return fmt.Errorf("something else has just made it, differently: %w", err)
		}
		created = live
	} else if err != nil {
		return err
	}
	t.created.set(s.Key(), string(created.GetUID()))
	t.Report.AddFindings(undo.LostFields(func() *unstructured.Unstructured { return s.content(t) }, wanted, created)...)
	return s.giveBackToHelm(ctx, t, apiobject.TargetOf(created))
}

// giveBackToHelm gives an object of a release the owners that it had, if the backup has those. Helm's next upgrade
// would otherwise find meshctl in its way, and the API server's defaults would pass for hand edits.
func (s savedObject) giveBackToHelm(ctx context.Context, t *Task, written model.Target) error {
	saved := s.content(t)
	if !slices.ContainsFunc(saved.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Manager == helm.FieldManager
	}) {
		return nil
	}
	return t.reassign(ctx, written, func(live *unstructured.Unstructured) error {
		live.SetManagedFields(saved.GetManagedFields())
		return nil
	})
}

// createAsNearlyAs creates an object, and gives up a Service's address or ports only if they are no longer free.
func createAsNearlyAs(
	ctx context.Context, t *Task, o *unstructured.Unstructured,
) (created *unstructured.Unstructured, err error) {
	isService := apiobject.RefOf(o).Type() == model.TypeService
	cluster.Poll(ctx, shortPause, 2*shortPause, func() bool {
		if created, err = t.Client.Create(ctx, o); err == nil {
			return true
		}
		// A pod is refused until the controller has given its new namespace a service account.
		early := apierrors.IsForbidden(err) && strings.Contains(err.Error(), `serviceaccount "default" not found`)
		return !early && (!isService || !undo.GiveUpTaken(o, err.Error()))
	})
	return created, err
}

var _ = declare(action[savedObject]{
	traits: traits{name: plan.Merge, wording: Wording{Verb: "give your additions back to"}},
	args:   savedObjectOf,
	do:     merge,
})

// merge gives a platform's object what a person had added to it. The platform may make it at any moment, or be slow to.
func merge(ctx context.Context, t *Task, s savedObject) error {
	saved := s.prepared(t)
	if _, err := t.Client.Create(ctx, saved); !apierrors.IsAlreadyExists(err) {
		return err
	}
	return t.rewrite(ctx, s.Target, func(live *unstructured.Unstructured) error {
		undo.MergeAdditions(live, saved)
		return nil
	})
}

// replacement is a live object that gets back an edit or, without one, all of its saved content.
type replacement struct {
	savedObject
	edit apiobject.Edit
	// pruned are the instances that lose fields to a CRD's older schema.
	pruned []model.Target
}

var _ = declare(action[replacement]{
	traits: traits{name: plan.Replace, wording: Wording{Verb: "put back"}},
	args:   func(s plan.Step) replacement { return replacement{savedObjectOf(s), undo.EditOf(s), s.Targets} },
	do:     replace,
})

func replace(ctx context.Context, t *Task, r replacement) error {
	if !r.edit.Empty() {
		return t.rewrite(ctx, r.Target, func(live *unstructured.Unstructured) error {
			return r.edit.Undo(live, r.content(t))
		})
	}
	pruned, err := t.Client.GetAll(ctx, r.pruned)
	if err != nil {
		return err
	}
	if err := t.Backup.Freeze(pruned...); err != nil {
		return err
	}
	wanted := r.prepared(t)
	var written *unstructured.Unstructured
	err = t.rewrite(ctx, r.Target, func(live *unstructured.Unstructured) (err error) {
		written, err = undo.Overwritten(live, wanted, t.Restoring.OwnStatus(r.Ref))
		live.Object = written.Object
		return err
	})
	if err != nil {
		return err
	} else if r.Type() == model.TypeService {
		saved := func() *unstructured.Unstructured { return r.content(t) }
		t.Report.AddFindings(undo.LostFields(saved, wanted, written)...)
	}
	return r.giveBackToHelm(ctx, t, r.Target)
}

// binding is a retained volume, and the UID of the deleted claim that it is still bound to.
type binding struct {
	volume   model.Target
	claimUID string
}

var _ = declare(action[binding]{
	traits: traits{name: plan.BindVolume, wording: Wording{Verb: "free for its claim"}},
	args:   func(s plan.Step) binding { return binding{s.Target(), s.Targets[0].UID} },
	do:     bindVolume,
})

// bindVolume leaves a retained volume reserved for its claim's name, and for no UID.
func bindVolume(ctx context.Context, t *Task, b binding) error {
	return t.rewrite(ctx, b.volume, func(volume *unstructured.Unstructured) error {
		uid, _, _ := unstructured.NestedString(volume.Object, "spec", "claimRef", "uid")
		if uid != "" && uid != b.claimUID {
			return errors.New("another claim has been bound to it meanwhile")
		}
		unstructured.RemoveNestedField(volume.Object, "spec", "claimRef", "uid")
		unstructured.RemoveNestedField(volume.Object, "spec", "claimRef", "resourceVersion")
		return nil
	})
}

// reissue is a saved release record that comes back under the name of the release's next revision.
type reissue struct {
	savedObject
	release string
	// annotation will hold the UID of the saved record.
	annotation string
	superseded []model.Target
}

var _ = declare(action[reissue]{
	traits: traits{name: plan.AddRevision, wording: Wording{Verb: "add the revision"}},
	args:   func(s plan.Step) reissue { return reissue{savedObjectOf(s), s.Release, s.Annotations[0], s.Targets} },
	do:     addRevision,
})

// addRevision stores the saved revision as the release's next, and then supersedes the one that was deployed.
func addRevision(ctx context.Context, t *Task, r reissue) error {
	record, revision := r.prepared(t), model.RevisionOf(&model.Object{Ref: r.Ref})
	record.SetAnnotations(map[string]string{r.annotation: t.Restoring.Objects[r.index].UID})
	if err := helm.Reissue(record, revision, t.Client.Now()); err != nil {
		return err
	}
	if err := t.Backup.Revising(r.release, revision, nil); err != nil {
		return err
	}
	if t.Before.Inv.Get(r.Key()) == nil {
		if _, err := t.Client.Create(ctx, record); err != nil {
			return err
		}
	}
	for _, earlier := range r.superseded {
		if err := t.edit(ctx, earlier, helm.Supersede); err != nil {
			return err
		}
	}
	return nil
}
