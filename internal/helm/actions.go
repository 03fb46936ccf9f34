package helm

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"helm.sh/helm/v4/pkg/action"
	releasecommon "helm.sh/helm/v4/pkg/release/common"
	release "helm.sh/helm/v4/pkg/release/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/meshctl/meshctl/model"
)

// Limits say what a Helm action may do beyond creating and patching.
type Limits struct {
	// Timeout bounds each hook.
	Timeout time.Duration
	// Driver is "secret" or "configmap", or empty for the first.
	Driver string
	// MaxHistory is how many revisions a release keeps, or 0 for all.
	MaxHistory int
	// Job goes on each new revision, so that those of one run can be told to belong together.
	Job string
	// Omit are objects to leave out of the release.
	Omit []model.Key
	// MayPrune says whether an object that the new manifest lacks may be deleted. Helm itself would ask nobody.
	MayPrune func(model.Key) bool
	// DataFrom are Secrets and ConfigMaps whose data replaces the manifest's.
	DataFrom []*unstructured.Unstructured
	// Witness is told of each object that the action changes.
	Witness Witness
}

// Witness keeps a record of what a Helm action overwrites, and of what it writes. Its methods are called concurrently.
type Witness interface {
	// Overwriting is given an object just before it is patched or deleted, on condition that it is still that version.
	Overwriting(live *unstructured.Unstructured) error
	Wrote(written *unstructured.Unstructured) error
}

// ErrMovedOn says that a release is no longer the one that was planned for.
var ErrMovedOn = errors.New("somebody else has changed the release since the plan was made; run the command again")

// Apply installs or upgrades the release, without waiting for it.
// begin is called just before Helm may write a revision.
func (d *Deployment) Apply(ctx context.Context, limits Limits, begin func(revision int) error) error {
	newest, err := d.newestRecord(ctx, limits)
	if err != nil {
		return err
	}
	planned := &model.Object{}
	if d.Existing != nil {
		planned = d.Existing.Records[len(d.Existing.Records)-1]
	}
	status, same := newest.Labels["status"], newest.UID == planned.UID
	unchanged := same && status == planned.Labels["status"]
	// Another status alone can be the work of this run, which repairs pending records.
	if !d.installs() && !unchanged && (!same || strings.HasPrefix(status, "uninstall")) {
		return ErrMovedOn
	}
	if err := begin(nextRevision(newest)); err != nil {
		return err
	}
	if d.repeats == nil {
		err = d.act(ctx, limits)
	} else if err = d.Omit(limits.Omit); err == nil {
		err = d.deployAgain(ctx, limits)
	}
	if err != nil || !d.installs() {
		return err
	}
	// An install only logs the failure of its last write.
	if newest, err = d.newestRecord(ctx, limits); err == nil &&
		newest.Labels["status"] == releasecommon.StatusPendingInstall.String() {
		return fmt.Errorf("its objects are installed, but %s could not be marked as deployed; run the command again",
			newest.Ref)
	}
	return err
}

func nextRevision(newest *model.Object) int {
	if newest.UID == "" {
		return 1
	}
	return model.RevisionOf(newest) + 1
}

// newestRecord reads from metadata alone where the release stands now. Without a record, the result is empty.
func (d *Deployment) newestRecord(ctx context.Context, limits Limits) (*model.Object, error) {
	objects, err := d.client.List(ctx, model.Ref{
		APIVersion: "v1", Kind: d.recordKind(limits), Namespace: d.storageNamespace(),
	})
	newest := &model.Object{}
	for _, o := range objects {
		if isRecord(o.Kind, o.Name, o.Labels) && o.Labels["name"] == d.Release &&
			(newest.UID == "" || model.RevisionOf(o) > model.RevisionOf(newest)) {
			newest = o
		}
	}
	return newest, err
}

func (d *Deployment) storageNamespace() string {
	if d.Existing != nil {
		return d.Existing.StorageNamespace()
	}
	return d.Namespace
}

func (d *Deployment) recordKind(limits Limits) string {
	if d.Existing != nil {
		return d.Existing.Records[0].Kind
	}
	return RecordKind(limits.Driver)
}

// RecordKind is the kind of object in which a driver records a release.
func RecordKind(driver string) string {
	if strings.HasPrefix(driver, "configmap") {
		return "ConfigMap"
	}
	return "Secret"
}

// serverSide reports whether the release is applied server-side. It keeps the method that it has.
// A new one is client-side, the only method that every Helm knows.
func (d *Deployment) serverSide() bool { return d.Existing != nil && d.Existing.ServerSide }

// act runs Helm's install or upgrade.
//
// It uses no post-renderer, whose input Helm writes anew, changing the last line break of some texts. The client
// finishes the manifest instead, when Helm has it checked, and the revision is stored with the result.
func (d *Deployment) act(ctx context.Context, limits Limits) error {
	var guarded *guardedClient
	finished := map[string]string{}
	config, guarded, err := d.configure(ctx, limits, func(r *release.Release) error {
		manifest, checked := finished[r.Manifest]
		if !checked {
			return errors.New("the Helm SDK is about to deploy a manifest that it has not had checked")
		}
		r.Manifest, guarded.finish = manifest, nil
		return d.recordOverlay(r)
	})
	if err != nil {
		return err
	}
	config.CustomTemplateFuncs = certificateFunctions(d.nextKey)
	guarded.finish = func(rendered string) (_ string, err error) {
		if _, done := finished[rendered]; !done {
			finished[rendered], err = d.finish(rendered, limits.Omit)
		}
		return finished[rendered], err
	}
	loaded, err := d.Chart.load()
	if err != nil {
		return err
	}
	if d.installs() {
		install := action.NewInstall(config)
		install.ReleaseName = d.Release
		install.Namespace = d.Namespace
		install.Timeout = limits.Timeout
		install.Replace, install.SkipCRDs, install.ServerSideApply = d.Existing != nil, true, d.serverSide()
		_, err = install.Run(loaded, Merge(nil, d.Values))
		return d.masked(err)
	}
	upgrade := action.NewUpgrade(config)
	upgrade.Namespace, upgrade.Timeout = d.Namespace, limits.Timeout
	if len(d.Existing.Records) >= limits.MaxHistory {
		// With a limit, Helm fetches and decodes every record once more.
		upgrade.MaxHistory = limits.MaxHistory
	}
	// The earlier values are merged in already.
	upgrade.ResetValues, upgrade.ServerSideApply = true, strconv.FormatBool(d.serverSide())
	_, err = upgrade.Run(d.Release, loaded, Merge(nil, d.Values))
	return d.masked(err)
}

// Rollback returns the release to a revision, and reports false if it has not moved from there.
func (d *Deployment) Rollback(
	ctx context.Context, revision int, limits Limits, begin func(revision int) error,
) (bool, error) {
	newest, err := d.newestRecord(ctx, limits)
	if err != nil || newest.UID != "" && model.RevisionOf(newest) == revision {
		return false, err
	}
	if err := begin(nextRevision(newest)); err != nil {
		return false, err
	}
	config, _, err := d.configure(ctx, limits, nil)
	if err != nil {
		return false, err
	}
	return true, d.rollBack(config, revision, limits)
}

func (d *Deployment) rollBack(config *action.Configuration, revision int, limits Limits) error {
	rollback := action.NewRollback(config)
	rollback.Version, rollback.ServerSideApply = revision, strconv.FormatBool(d.serverSide())
	rollback.Timeout = limits.Timeout
	rollback.MaxHistory = limits.MaxHistory
	return d.masked(rollback.Run(d.Release))
}

// masked cleans Helm's errors, which can quote an object or a patch.
func (d *Deployment) masked(err error) error {
	if err == nil {
		return nil
	}
	const longest = 1500
	text := d.mask.text(err.Error())
	if len(text) > longest {
		text = text[:longest/3] + " … " + text[len(text)-2*longest/3:]
	}
	return errors.New(text)
}
