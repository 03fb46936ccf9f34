package helm

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	releasecommon "helm.sh/helm/v4/pkg/release/common"
	release "helm.sh/helm/v4/pkg/release/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/yaml"

	"github.com/meshctl/meshctl/internal/cluster"
	"github.com/meshctl/meshctl/internal/rules/apiobject"
	"github.com/meshctl/meshctl/internal/rules/secrecy"
	"github.com/meshctl/meshctl/model"
)

// Suppose gives the snapshot the release that installing the deployment would have left, for objects that were
// rendered without Helm. With no cluster, it also gives it those objects, as a look for some fields would show them.
func (records *Records) Suppose(ctx context.Context, d *Deployment, fields model.Matches) error {
	d.applyRegistry()
	d.WithoutLookup = true
	options := renderOptions{revision: 1, install: true}
	first, firstErr := d.render(ctx, options, false)
	second, secondErr := d.render(ctx, options, true)
	if err := cmp.Or(firstErr, secondErr); err != nil {
		d.mask.learnRelease(d.Values, d.Overlay)
		return d.chartError(err)
	}
	if d.client == nil {
		if err := records.pretend(d, first, fields); err != nil {
			return d.chartError(err)
		}
	} else if err := d.takeGenerated(ctx, first, second); err != nil {
		return err
	}
	stored, err := d.supposedRecord(first)
	if err != nil {
		return d.chartError(err)
	}
	r := &model.Release{
		Namespace: d.Namespace, Name: d.Release, Revision: 1, DeployedRevision: 1, Supposed: true,
		DeployedVersion: d.Chart.metadata.AppVersion, DeployedChart: withoutBuild(d.Chart.Version()),
		Records: []*model.Object{stored.source},
	}
	if records.live == nil {
		records.live = map[*model.Release][]*record{}
	}
	records.live[r], d.snapshot.Releases = []*record{stored}, append(d.snapshot.Releases, r)
	return stored.describe(d.snapshot, r, true, namesIn(d.snapshot))
}

// pretend makes a rendering's objects the live ones.
func (records *Records) pretend(d *Deployment, out *output, fields model.Matches) error {
	var described []*model.Object
	for i, o := range slices.Concat(out.crds, out.objects) {
		o = o.DeepCopy()
		if i >= len(out.crds) {
			o.SetLabels(labels.Merge(o.GetLabels(), labels.Set{model.ManagedByLabel: "Helm"}))
			o.SetAnnotations(labels.Merge(o.GetAnnotations(),
				labels.Set{model.ReleaseNameAnnotation: d.Release, model.ReleaseNamespaceAnnotation: d.Namespace}))
		}
		object, err := cluster.Describe(o)
		if err != nil {
			return err
		}
		if object.Service != nil && object.Service.LoadBalancer {
			object.Service.Addresses = []string{"that it has been given"}
		}
		if object.UID = object.Key().String(); records.pretended == nil {
			records.pretended = manifest{}
		}
		records.pretended[object.Key()], described = o, append(described, cluster.WithFields(object, o, fields))
	}
	d.snapshot.Index(described)
	return nil
}

// takeGenerated gives a rendering the live values of what differs each time, such as certificates.
func (d *Deployment) takeGenerated(ctx context.Context, first, second *output) error {
	live, err := d.readLive(ctx, byKey(first.objects), nil)
	found, twins := byKey(live), byKey(second.objects)
	type varying struct{ value any }
	for _, o := range first.objects {
		key := apiobject.RefOf(o).Key()
		if found[key] == nil || twins[key] == nil {
			continue
		}
		marked := pairScalars(o.Object, twins[key].Object, secrecy.Place{}, func(_ secrecy.Place, value, twin any) any {
			if !sameValues(value, twin) {
				return varying{value}
			}
			return value
		})
		o.Object, _ = pairScalars(marked, found[key].Object, secrecy.Place{},
			func(_ secrecy.Place, value, held any) any {
				if generated, varies := value.(varying); varies {
					return cmp.Or(held, generated.value)
				}
				return value
			}).(Values)
	}
	return err
}

func (d *Deployment) supposedRecord(out *output) (*record, error) {
	loaded, err := d.Chart.load()
	if err != nil {
		return nil, err
	}
	var errs []error
	var text strings.Builder
	for _, o := range out.objects {
		encoded, err := yaml.Marshal(o.Object)
		errs = append(errs, err)
		text.WriteString("\n---\n" + string(encoded))
	}
	r := &release.Release{
		Name: d.Release, Namespace: d.Namespace, Version: 1, Chart: loaded, Config: d.Values, Manifest: text.String(),
		Info: &release.Info{Status: releasecommon.StatusDeployed}, ApplyMethod: "csa",
	}
	errs = append(errs, d.recordOverlay(r))
	encoded, err := json.Marshal(r)
	if err := errors.Join(append(errs, err)...); err != nil {
		return nil, err
	}
	stored, err := decode(base64.StdEncoding.AppendEncode(nil, encoded))
	if err == nil {
		stored.source = &model.Object{
			Ref: apiobject.CoreRef("Secret", d.Namespace, RecordName(d.Release, 1)), UID: d.Path(),
			Labels: map[string]string{"status": releasecommon.StatusDeployed.String()},
		}
	}
	return stored, err
}

// get reads live objects or, with no cluster, those that stand for them.
func (d *Deployment) get(ctx context.Context, targets []model.Target) (live []*unstructured.Unstructured, err error) {
	if d.client != nil {
		return d.client.GetAll(ctx, targets)
	}
	slices.SortFunc(targets, func(a, b model.Target) int { return a.Key().Compare(b.Key()) })
	for _, target := range targets {
		live = append(live, d.pretended[target.Key()].DeepCopy())
	}
	return live, nil
}
