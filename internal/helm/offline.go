package helm

import (
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"helm.sh/helm/v3/pkg/chartutil"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/meshctl/meshctl/internal/apiobject"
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
	version, err := chartutil.ParseKubeVersion(kubernetesVersion)
	if err != nil {
		return nil, fmt.Errorf("%q is not a version of Kubernetes, such as 1.34.0", kubernetesVersion)
	}
	s := &model.Snapshot{
		KubernetesVersion: version.Version, APIVersions: chartutil.DefaultVersionSet,
		Resources: map[model.Type]model.Resource{},
	}
	for _, t := range clusterScoped {
		s.Resources[t] = model.Resource{Type: t}
	}
	return s, nil
}

// Manifests renders a first install without a cluster: CRDs, objects and hooks, with placeholders.
func (d *Deployment) Manifests(ctx context.Context) ([]*unstructured.Unstructured, error) {
	d.mask.learnValues(d.Values)
	d.applyRegistry()
	options := chartutil.ReleaseOptions{Revision: 1, IsInstall: true}
	first, firstErr := d.render(ctx, options, false)
	second, secondErr := d.render(ctx, options, true)
	if err := cmp.Or(firstErr, secondErr); err != nil {
		return nil, d.chartError(err)
	}
	d.UnusedPatches = first.unusedPatches
	objects, twins := slices.Concat(first.objects, first.hooks), byKey(slices.Concat(second.objects, second.hooks))
	hidden := d.secretTexts(secretsOf(objects))
	for _, o := range objects {
		key := apiobject.RefOf(o).Key()
		if key.Type == model.TypeCRD {
			continue
		}
		o.Object, _ = replaceScalars(o.Object, cmp.Or(twins[key], o).Object, "", "",
			func(path, _ string, value, twin any) any {
				text, isText := value.(string)
				switch {
				case !isText:
					return value
				case twin != nil && twin != value, key.Type == model.TypeSecret && dataField.Matches(path):
					return Placeholder
				}
				return hidden.Replace(text)
			}).(Values)
	}
	return slices.Concat(first.crds, objects), nil
}

const dataField model.Pattern = "data.*|stringData.*"

// secretTexts replaces the secret values, and those that patches bring, wherever they turn up.
func (d *Deployment) secretTexts(s secrets) *strings.Replacer {
	sources := []any{d.Values}
	for _, p := range d.Overlay.Patches {
		var content any
		_ = yaml.Unmarshal([]byte(p.Patch), &content)
		sources = append(sources, content)
	}
	var pairs []string
	replaceScalars(sources, nil, "", "", func(_, name string, value, _ any) any {
		if text, _ := value.(string); len(text) >= shortestSecret && s.holds(name, value) {
			for line := range strings.Lines(text) {
				if line = strings.TrimSpace(line); len(line) >= shortestSecret && (line == text ||
					secretLine.MatchString(line) || secretText.MatchString(line)) {
					pairs = append(pairs, line, Placeholder)
				}
			}
			pairs = append(pairs, base64.StdEncoding.EncodeToString([]byte(text)), Placeholder)
		}
		return value
	})
	return strings.NewReplacer(pairs...)
}

// secretLine is a line of a key. A chart may indent those of a long value, so each is replaced by itself.
var secretLine = regexp.MustCompile(`^[\w+/=-]+$`)
