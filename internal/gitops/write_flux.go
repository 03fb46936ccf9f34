package gitops

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/meshctl/meshctl/internal/helm"
	"github.com/meshctl/meshctl/model"
)

const fluxHome = "flux-system"

type repositorySpec struct {
	Type     string `json:"type,omitempty"`
	Interval string `json:"interval"`
	URL      string `json:"url"`
}

// flux puts each HelmRelease beside its release, since only there can it refer to the mesh's own Secrets.
func (s *stream) flux(mesh Mesh) {
	repository := repositorySpec{Interval: "1h", URL: mesh.Repository}
	if strings.HasPrefix(mesh.Repository, "oci://") {
		repository.Type = "oci"
	}
	add(s, object[repositorySpec]{
		sourceGroup + "/v1", "HelmRepository", metadata{Name: mesh.Name, Namespace: fluxHome}, &repository,
	})
	namespaces := []string{"default", "kube-system"}
	for _, r := range mesh.Releases {
		if !slices.Contains(namespaces, r.Namespace) {
			namespaces = append(namespaces, r.Namespace)
			add(s, object[struct{}]{"v1", "Namespace", metadata{
				Name: r.Namespace, Annotations: map[string]string{"kustomize.toolkit.fluxcd.io/prune": "disabled"},
			}, nil})
		}
		spec := s.helmRelease(mesh, r)
		add(s, object[helmReleaseSpec]{
			model.TypeHelmRelease.Group() + "/v2", model.TypeHelmRelease.Kind(),
			metadata{Name: r.Name, Namespace: r.Namespace},
			&spec,
		})
	}
}

func (s *stream) helmRelease(mesh Mesh, r Written) helmReleaseSpec {
	// Unless it is told to, Flux never upgrades a crds/ folder.
	action := fluxAction{CRDs: "CreateReplace"}
	spec := helmReleaseSpec{
		Interval: "10m", ReleaseName: r.Name, TargetNamespace: r.Namespace,
		StorageNamespace: cmp.Or(r.Storage, r.Namespace),
		Install:          action, Upgrade: action, Chart: &chartTemplate{chartSpec{
			Chart: r.Chart, Version: r.Version, SourceRef: reference{"HelmRepository", mesh.Name, fluxHome},
		}},
	}
	for _, at := range r.Needs {
		spec.DependsOn = append(spec.DependsOn,
			reference{Name: mesh.Releases[at].Name, Namespace: mesh.Releases[at].Namespace})
	}
	values, secrets := withoutSecrets(r.Values, "")
	if spec.Values = values; len(secrets) > 0 {
		spec.ValuesFrom = append(spec.ValuesFrom, valuesReference{Kind: "Secret", Name: r.Name + "-values"})
		s.note("Create Secret %s/%s-values, with these values in its entry values.yaml: %s.", r.Namespace, r.Name,
			strings.Join(secrets, ", "))
	}
	for _, held := range r.Identity {
		spec.ValuesFrom = append(spec.ValuesFrom,
			valuesReference{Kind: held.Kind, Name: held.Name, ValuesKey: held.Key, TargetPath: held.Path})
	}
	if len(r.Identity) > 0 {
		s.note("Release %s/%s takes its identity from the cluster. On a new one, create what valuesFrom names first.",
			r.Namespace, r.Name)
	}
	if slices.ContainsFunc(r.Varying, func(ref model.Ref) bool { return ref.Type().RunsPods() }) {
		s.note("The chart of release %s/%s makes new certificates at each upgrade, so its own pods restart when Flux "+
			"takes it over.", r.Namespace, r.Name)
	}
	if len(r.Patches)+len(r.Images) > 0 {
		spec.PostRenderers = make([]postRenderer, 1)
		spec.PostRenderers[0].Kustomize.Images = r.Images
		for _, patch := range r.Patches {
			spec.PostRenderers[0].Kustomize.Patches = append(spec.PostRenderers[0].Kustomize.Patches, patch.Aimed())
		}
		if slices.ContainsFunc(r.Patches, func(p helm.Patch) bool { return p.Options != nil }) {
			s.err = fmt.Errorf("release %s has a patch with options, which Flux does not know", r.Name)
		}
	}
	return spec
}
