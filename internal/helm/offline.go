package helm

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"helm.sh/helm/v4/pkg/chart/common"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/meshctl/meshctl/internal/rules/apiobject"
	"github.com/meshctl/meshctl/internal/rules/secrecy"
	"github.com/meshctl/meshctl/model"
)

// Placeholder stands in printed manifests for what is secret or generated. It is valid base64, so they still parse.
const Placeholder = "MESHCTL+PLACEHOLDER+"

// clusterScoped are the kinds that charts ship and that have no namespace. Only a cluster knows them all.
var clusterScoped = []model.Type{
	model.TypeAPIService, model.TypeClusterRole, model.TypeClusterRoleBinding, model.TypeCRD, model.TypeNamespace,
	model.TypeMutatingWebhooks, model.TypeValidatingWebhooks, model.TypeVolume, "PriorityClass.scheduling.k8s.io",
	"StorageClass.storage.k8s.io", "IngressClass.networking.k8s.io", "GatewayClass.gateway.networking.k8s.io",
	"ValidatingAdmissionPolicy.admissionregistration.k8s.io",
	"ValidatingAdmissionPolicyBinding.admissionregistration.k8s.io",
}

// NoCluster returns what charts are shown in place of a cluster: an empty one of some version, with the built-in APIs.
func NoCluster(kubernetesVersion string) (*model.Snapshot, error) {
	version, err := common.ParseKubeVersion(kubernetesVersion)
	if err != nil {
		return nil, fmt.Errorf("%q is not a version of Kubernetes, such as 1.34.0", kubernetesVersion)
	}
	s := &model.Snapshot{
		KubernetesVersion: version.Version, APIVersions: common.DefaultVersionSet,
		Resources: map[model.Type]model.Resource{}, Imaginary: true,
	}
	for _, t := range clusterScoped {
		s.Resources[t] = model.Resource{Type: t}
	}
	return s, nil
}

// Manifests renders a first install without a cluster: CRDs, objects and hooks, with placeholders.
func (d *Deployment) Manifests(ctx context.Context) ([]*unstructured.Unstructured, error) {
	d.mask.learnRelease(d.Values, d.Overlay)
	d.applyRegistry()
	options := renderOptions{revision: 1, install: true}
	first, firstErr := d.render(ctx, options, false)
	second, secondErr := d.render(ctx, options, true)
	if err := cmp.Or(firstErr, secondErr); err != nil {
		return nil, d.chartError(err)
	}
	d.UnusedPatches, d.first, d.second = first.unusedPatches, first, second
	objects, twins := slices.Concat(first.objects, first.hooks), byKey(slices.Concat(second.objects, second.hooks))
	d.mask.LearnObjects(objects...)
	for i := range objects {
		o := objects[i].DeepCopy()
		objects[i] = o
		key := apiobject.RefOf(o).Key()
		if key.Type == model.TypeCRD {
			continue
		}
		o.Object, _ = pairScalars(o.Object, cmp.Or(twins[key], o).Object, secrecy.Place{}, d.withPlaceholder).(Values)
	}
	return slices.Concat(first.crds, objects), nil
}

// Unmirrored is Manifests for a controller, which can give the chart the values for a registry and do no more for it.
func (d *Deployment) Unmirrored(ctx context.Context) ([]*unstructured.Unstructured, error) {
	d.applyRegistry()
	d.Overlay.Registry = ""
	return d.Manifests(ctx)
}

// withPlaceholder hides a scalar of a rendering if it is secret, or if a second rendering has another in its place.
func (d *Deployment) withPlaceholder(at secrecy.Place, value, twin any) any {
	switch text, isText := value.(string); {
	case at.Secret(value), isText && twin != nil && twin != value:
		return Placeholder
	case isText:
		return d.mask.HideKnown(text, func(string) string { return Placeholder })
	}
	return value
}
