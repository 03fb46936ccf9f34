package deploy

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/gitops"
	"github.com/meshctl/meshctl/internal/helm"
	"github.com/meshctl/meshctl/internal/input"
	"github.com/meshctl/meshctl/internal/rules/apiobject"
	"github.com/meshctl/meshctl/internal/rules/images"
	"github.com/meshctl/meshctl/model"
)

// Convert turns an exported file into a controller's objects, which take over the mesh's releases as they are.
func (e *Exported) Convert(ctx context.Context, m *cleanup.Mesh, format gitops.Format, kubernetesVersion string) error {
	storage := map[string]string{}
	for _, part := range m.Parts {
		if r := part.Release; r != nil && e.charts[r.Path()] == nil {
			return input.Badf("the chart of release %s could not be had; say where it is with --charts", r.Path())
		} else if r != nil {
			storage[r.Path()] = r.StorageNamespace()
		}
	}
	in := Inputs{File: e.File, Charts: e.charts, source: e.File.Charts, running: true}
	mesh, err := in.Describe(ctx, m.Profile, kubernetesVersion, 0)
	if err != nil {
		return err
	}
	for i, r := range mesh.Releases {
		mesh.Releases[i].Storage = storage[r.Namespace+"/"+r.Name]
	}
	e.Text, e.Notes, err = format.Write(mesh)
	return input.Bad(err)
}

// Describe says all that a controller needs to deploy the file.
func (in *Inputs) Describe(
	ctx context.Context, profile *model.Profile, kubernetesVersion string, timeout time.Duration,
) (mesh gitops.Mesh, err error) {
	for _, c := range in.File.Components {
		if slices.ContainsFunc(c.Patches, func(p helm.Patch) bool { return p.Patch == helm.FromCluster }) {
			return mesh, secretPatch(c.Key)
		}
	}
	r, err := in.offline(ctx, profile, kubernetesVersion, timeout)
	if err != nil {
		return mesh, err
	}
	mesh.Name, mesh.Repository = profile.Name, cmp.Or(in.File.Charts, in.source)
	if !strings.Contains(mesh.Repository, "://") {
		if mesh.Repository, err = repositoryFor(profile, in.File.Version); err != nil {
			return mesh, input.Badf("%s has no repository of its own; give the file one as its charts", profile.Name)
		}
	}
	mesh.Repository = helm.Redacted(mesh.Repository)
	for _, release := range r.releases {
		written, err := describeForController(ctx, release)
		if err != nil {
			return mesh, input.Bad(err)
		}
		for i, earlier := range r.releases[:len(mesh.Releases)] {
			if profile.DependsOn(release.Component.Name, earlier.Component.Name) {
				written.Needs = append(written.Needs, i)
			}
		}
		mesh.Releases = append(mesh.Releases, written)
	}
	return mesh, nil
}

func secretPatch(component string) error {
	return input.Badf("component %s has a patch with a secret, which no object in git may hold; make that a value",
		component)
}

func describeForController(ctx context.Context, release *helm.Deployment) (gitops.Written, error) {
	registry := release.Overlay.Registry
	left, err := release.Unmirrored(ctx)
	if err != nil {
		return gitops.Written{}, err
	}
	w := gitops.Written{
		Namespace: release.Namespace, Name: release.Release, Chart: release.Component.Chart,
		Version: release.Chart.Version(), Patches: release.Overlay.Patches, Images: release.Overlay.Images,
		Varying: release.Varying(),
	}
	for _, o := range left {
		ref := apiobject.RefOf(o)
		if ref.Type() == model.TypeValidatingWebhooks && release.Profile.Revisions != nil {
			w.Validators = append(w.Validators, ref)
		}
		for _, image := range images.In([]*unstructured.Unstructured{o}, nil) {
			name, _, _ := strings.Cut(image, "@")
			name = strings.TrimSuffix(name, ":"+model.ImageTag(name))
			switch mirrored := (helm.Image{Name: name, NewName: images.Mirror(name, registry)}); {
			case registry == "" || mirrored.NewName == name || slices.Contains(w.Images, mirrored):
			case ref.Type() == model.TypeConfigMap:
				w.Unmirrored = append(w.Unmirrored, image)
			default:
				w.Images = append(w.Images, mirrored)
			}
		}
	}
	var inPatches bool
	if w.Values, inPatches = release.Withheld(); inPatches {
		return w, secretPatch(release.Component.Name)
	}
	w.Identity = takeIdentity(release, w.Values)
	return w, nil
}

// takeIdentity removes a control plane's identity from its values, and says where the cluster holds each part.
func takeIdentity(release *helm.Deployment, values helm.Values) (held []gitops.Held) {
	keys := identityValues(release.Profile, release.Component)
	for _, key := range keys {
		helm.Unset(values, release.Chart.PathOf(key))
	}
	rules := release.Profile.Identity
	for _, key := range lackingIdentity(release.Profile, release.Component, release.Chart.Passed(values)) {
		h := gitops.Held{Path: strings.Join(release.Chart.PathOf(key), "."), Kind: "Secret", Name: rules.IssuerSecret}
		switch key {
		case rules.AnchorValue:
			h.Kind, h.Name, h.Key = "ConfigMap", rules.AnchorConfigMap, rules.AnchorDataKey
		case rules.IssuerValue:
			h.Key = rules.IssuerDataKey
		default:
			h.Key = rules.IssuerKeyData
		}
		held = append(held, h)
	}
	return held
}
