package helm

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/meshctl/meshctl/internal/rules/apiobject"
	"github.com/meshctl/meshctl/internal/rules/settings"
	"github.com/meshctl/meshctl/model"
)

// Unmet reads a release afresh, and words each way in which what is in force is not what this deployment meant.
func (d *Deployment) Unmet(ctx context.Context, s *model.Snapshot, records *Records) ([]model.Loss, error) {
	release := s.Release(d.Namespace, d.Release)
	if release == nil || release.Status != "deployed" || release.Unreadable != "" {
		return []model.Loss{
			{Object: model.NamespaceRef(d.Namespace), Change: "release " + d.Path() + " is not deployed"},
		}, nil
	}
	newest := records.live[release][0]
	if newest.Chart.Metadata.Version != d.ChartVersion || !sameValues(Merge(nil, newest.Config), d.Values) {
		return []model.Loss{
			{
				Object: newest.source.Ref, Change: "release " + d.Path() +
					" has another chart or other values than were planned",
			},
		}, nil
	}
	objects, err := d.parse(newest.Manifest)
	if err != nil {
		return nil, d.masked(err)
	}
	d.mask.LearnObjects(objects...)
	return d.unmetIn(ctx, slices.DeleteFunc(objects, func(o *unstructured.Unstructured) bool {
		// CRDs have been awaited, and Jobs and pods may be gone once they have run.
		t := apiobject.RefOf(o).Type()
		return t == model.TypeCRD || t == model.TypeJob || t == model.TypePod
	}))
}

func (d *Deployment) unmetIn(
	ctx context.Context, objects []*unstructured.Unstructured,
) (unmet []model.Loss, err error) {
	targets := make([]model.Target, len(objects))
	for i, o := range objects {
		targets[i].Ref = apiobject.RefOf(o)
	}
	found, err := d.client.GetAll(ctx, targets)
	if err != nil {
		return nil, err
	}
	d.mask.LearnObjects(found...)
	live := byKey(found)
	for _, o := range objects {
		ref := apiobject.RefOf(o)
		if live[ref.Key()] == nil {
			unmet = append(unmet, model.Loss{Object: ref, Change: "it does not exist"})
			continue
		}
		reconcileWithLive(o, live[ref.Key()])
		w := d.write(live[ref.Key()])
		w.Rendered = settings.Flatten(o)
		for _, c := range w.Unmet() {
			unmet = append(unmet, model.Loss{Object: ref, Change: d.mask.change(ref, c, "should"), Editor: c.Editor})
		}
	}
	return unmet, nil
}
