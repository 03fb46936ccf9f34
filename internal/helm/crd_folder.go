package helm

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/meshctl/meshctl/internal/cluster"
	"github.com/meshctl/meshctl/internal/rules/apiobject"
	"github.com/meshctl/meshctl/internal/rules/settings"
	"github.com/meshctl/meshctl/model"
)

// crdFolderEdits returns what people have changed in the CRDs of the installed chart's crds/ folder, and what next
// would overwrite. next holds the chart that is to be deployed, or is nil for the installed one.
func (d *Deployment) crdFolderEdits(ctx context.Context, next manifest, modal string) (edits []model.Loss, err error) {
	if d.base == nil {
		return nil, nil
	}
	var targets []model.Target
	for _, declared := range d.Existing.Objects {
		live := d.snapshot.Get(declared.Key())
		if live != nil && live.CRD != nil && slices.ContainsFunc(live.CRD.Writers, isPerson) &&
			d.storedManifests()[0][declared.Key()] == nil && !slices.Contains(targets, live.Target()) {
			targets = append(targets, live.Target())
		}
	}
	if len(targets) == 0 {
		return nil, nil
	}
	live, err := d.client.GetAll(ctx, targets)
	if err != nil {
		return nil, err
	}
	stored := d.storedCRDs()
	if next == nil {
		next = stored
	}
	for _, o := range live {
		ref := apiobject.RefOf(o)
		// A shared CRD that the chart would not have installed is not the release's to answer for.
		if stored[ref.Key()] == nil || next[ref.Key()] == nil || !d.Profile.OwnsCRD(ref.Name) {
			continue
		}
		current := crdSpec(o)
		current.SetManagedFields(o.GetManagedFields())
		w := settings.Write{
			Live: settings.NewLive(current), Stored: []settings.Fields{settings.Flatten(crdSpec(stored[ref.Key()]))},
			After: settings.Flatten(crdSpec(next[ref.Key()])),
		}
		for _, c := range w.HandEdits() {
			if isPerson(c.Editor) {
				edits = append(edits, model.Loss{Object: ref, Change: d.mask.change(ref, c, modal), Editor: c.Editor})
			}
		}
	}
	return edits, nil
}

// isPerson leaves out meshctl too, which upgrades these CRDs apart from the release, and does not roll them back.
func isPerson(manager string) bool { return isOtherWriter(manager) && manager != cluster.FieldManager }

// storedCRDs returns those of the crds/ folder that the deployed revision has recorded.
func (d *Deployment) storedCRDs() manifest {
	var crds []*unstructured.Unstructured
	for _, file := range d.base.chart(d.Component.Chart).Files {
		if isCRDFile(file.Name) {
			objects, _ := d.parse(string(file.Data))
			crds = append(crds, objects...)
		}
	}
	return byKey(crds)
}
