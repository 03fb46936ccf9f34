package gitops

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/helm"
	"github.com/meshctl/meshctl/internal/rules/apiobject"
	"github.com/meshctl/meshctl/internal/rules/controllers"
	"github.com/meshctl/meshctl/internal/rules/secrecy"
	"github.com/meshctl/meshctl/model"
)

type reference struct {
	Kind      string `json:"kind,omitempty"`
	Name      string `json:"name"`
	Namespace string `json:"namespace,omitempty"`
}

type chartSpec struct {
	Chart                    string    `json:"chart"`
	Version                  string    `json:"version"`
	SourceRef                reference `json:"sourceRef"`
	ValuesFiles              []string  `json:"valuesFiles,omitempty"`
	ValuesFile               string    `json:"valuesFile,omitempty"`
	IgnoreMissingValuesFiles bool      `json:"ignoreMissingValuesFiles,omitempty"`
}

type chartTemplate struct {
	Spec chartSpec `json:"spec"`
}

type valuesReference struct {
	Kind       string `json:"kind"`
	Name       string `json:"name"`
	ValuesKey  string `json:"valuesKey,omitempty"`
	TargetPath string `json:"targetPath,omitempty"`
	Optional   bool   `json:"optional,omitempty"`
	Literal    bool   `json:"literal,omitempty"`
}

type postRenderer struct {
	Kustomize struct {
		Patches []helm.Patch `json:"patches,omitempty"`
		Images  []helm.Image `json:"images,omitempty"`
		// The beta versions had these.
		PatchesStrategicMerge []struct{} `json:"patchesStrategicMerge,omitempty"`
		PatchesJSON6902       []struct{} `json:"patchesJson6902,omitempty"`
	} `json:"kustomize"`
}

type fluxAction struct {
	CRDs           string `json:"crds,omitempty"`
	SkipCRDs       bool   `json:"skipCRDs,omitempty"`
	PreserveValues bool   `json:"preserveValues,omitempty"`
}

type helmReleaseSpec struct {
	Interval         string                                       `json:"interval"`
	Suspend          bool                                         `json:"suspend,omitempty"`
	Chart            *chartTemplate                               `json:"chart,omitempty"`
	ChartRef         *reference                                   `json:"chartRef,omitempty"`
	ReleaseName      string                                       `json:"releaseName,omitempty"`
	TargetNamespace  string                                       `json:"targetNamespace,omitempty"`
	StorageNamespace string                                       `json:"storageNamespace,omitempty"`
	KubeConfig       *struct{ SecretRef, ConfigMapRef reference } `json:"kubeConfig,omitempty"`
	DependsOn        []reference                                  `json:"dependsOn,omitempty"`
	Install          fluxAction                                   `json:"install"`
	Upgrade          fluxAction                                   `json:"upgrade"`
	ValuesFrom       []valuesReference                            `json:"valuesFrom,omitempty"`
	Values           helm.ExactValues                             `json:"values,omitempty"`
	PostRenderers    []postRenderer                               `json:"postRenderers,omitempty"`
	CommonMetadata   *struct {
		Labels      map[string]string `json:"labels"`
		Annotations map[string]string `json:"annotations"`
	} `json:"commonMetadata,omitempty"`
}

type withSpec[T any] struct {
	Spec T `json:"spec"`
}

// OverlayOf returns what a HelmRelease's post-renderers do.
func OverlayOf(o *unstructured.Unstructured) (overlay helm.Overlay, err error) {
	typed, err := decode[withSpec[helmReleaseSpec]](o)
	for _, renderer := range typed.Spec.PostRenderers {
		overlay.Patches = append(overlay.Patches, renderer.Kustomize.Patches...)
		overlay.Images = append(overlay.Images, renderer.Kustomize.Images...)
		if len(renderer.Kustomize.PatchesStrategicMerge)+len(renderer.Kustomize.PatchesJSON6902) > 0 {
			err = errors.New("a post-renderer has patchesStrategicMerge or patchesJson6902, which Flux has dropped; " +
				"use patches")
		}
	}
	return overlay, cmp.Or(err, helm.CheckPatches(overlay.Patches))
}

func (r Resolver) helmRelease(ref model.Ref, o *unstructured.Unstructured) *Release {
	typed, _ := decode[withSpec[helmReleaseSpec]](o)
	spec := typed.Spec
	release := &Release{Declaration: controllers.Declaration{
		Object: ref, Controller: controllers.Flux, Namespace: cmp.Or(spec.TargetNamespace, ref.Namespace),
		Name:    cleanup.FluxReleaseName(ref.Name, spec.ReleaseName, spec.TargetNamespace),
		Storage: cmp.Or(spec.StorageNamespace, ref.Namespace), Suspended: spec.Suspend,
		CreatesCRDs:  spec.Install.CRDs != "Skip" && !spec.Install.SkipCRDs,
		AddsCRDs:     cmp.Or(spec.Upgrade.CRDs, "Skip") != "Skip",
		ReplacesCRDs: spec.Upgrade.CRDs == "CreateReplace",
		Prunes:       true,
	}}
	if config := spec.KubeConfig; config != nil {
		release.Destination = cmp.Or(config.SecretRef.Name, config.ConfigMapRef.Name)
	}
	var err error
	if release.Overlay, err = OverlayOf(o); err != nil {
		release.lacks("%v", err)
	}
	release.Overlay.Labels = map[string]string{}
	if common := spec.CommonMetadata; common != nil {
		maps.Copy(release.Overlay.Labels, common.Labels)
		release.Overlay.Annotations = common.Annotations
	}
	release.Overlay.Labels["helm.toolkit.fluxcd.io/name"] = ref.Name
	release.Overlay.Labels["helm.toolkit.fluxcd.io/namespace"] = ref.Namespace
	for _, dependency := range spec.DependsOn {
		release.DependsOn = append(release.DependsOn, cmp.Or(dependency.Namespace, ref.Namespace)+"/"+dependency.Name)
	}
	switch {
	case spec.ChartRef != nil:
		r.fluxSource(release, *spec.ChartRef, ref.Namespace)
	case spec.Chart != nil:
		r.fluxChart(release, spec.Chart.Spec, ref.Namespace)
	default:
		release.lacks("it has neither chart nor chartRef")
	}
	if ref.Namespace == "" {
		release.Unresolved = []string{"it names no namespace; give that with -n"}
		return release
	} else if spec.Upgrade.PreserveValues {
		release.lacks("with upgrade.preserveValues, its values depend on its past")
	}
	r.noteVariables(release, ref.Key(), o)
	r.fluxValues(release, spec)
	return release
}

func (r Resolver) noteVariables(release *Release, key model.Key, o *unstructured.Unstructured) {
	if o.GetUID() == "" && o.GetAnnotations()["kustomize.toolkit.fluxcd.io/substitute"] != "disabled" {
		// Without the cluster's copy, each one counts.
		live, _ := r.Live(key)
		release.noteVariables(o.Object, live)
	}
}

func (r Resolver) fluxChart(release *Release, chart chartSpec, namespace string) {
	release.Chart, release.Version = path.Base(chart.Chart), cmp.Or(chart.Version, "*")
	for _, name := range append(strings.Fields(chart.ValuesFile), chart.ValuesFiles...) {
		release.mergeChartFile(strings.TrimPrefix(path.Clean(name), path.Clean(chart.Chart)+"/"),
			chart.IgnoreMissingValuesFiles)
	}
	r.fluxSource(release, chart.SourceRef, namespace)
}

type sourceSpec struct {
	chartSpec
	URL string `json:"url"`
	Ref struct{ Tag, Semver, SemverFilter, Digest string }
}

func (r Resolver) fluxSource(release *Release, to reference, namespace string) {
	key := model.Key{
		Type: model.TypeOf(sourceGroup, to.Kind), Namespace: cmp.Or(to.Namespace, namespace),
		Name: to.Name,
	}
	release.Origin = to.Name
	o, err := r.lookUp(release, key)
	var source withSpec[sourceSpec]
	if err == nil && o == nil {
		err = errMissing
	} else if err == nil {
		source, err = decode[withSpec[sourceSpec]](o)
	}
	switch spec := source.Spec; {
	case err != nil && release.Chart == "":
		// Only that object says which chart it is, and people name both after the chart.
		release.Chart = to.Name
		release.lacks("%s: %v", key, err)
	case err != nil:
		release.Unreachable = fmt.Sprintf("%s: %v", key, err)
	case to.Kind == "HelmRepository":
		release.Source = spec.URL
	case to.Kind == "HelmChart" && release.Chart == "":
		r.fluxChart(release, spec.chartSpec, key.Namespace)
	case to.Kind == "OCIRepository":
		release.Source, release.Chart = path.Split(strings.TrimSuffix(spec.URL, "/"))
		release.Version = cmp.Or(spec.Ref.Semver, strings.ReplaceAll(spec.Ref.Tag, "_", "+"))
		if spec.Ref.Digest != "" && release.Version != "" {
			release.Assumed = append(release.Assumed, "the digest of its chart is that of version "+release.Version)
		} else if release.Version == "" || spec.Ref.SemverFilter != "" {
			release.lacks("%s names its chart by neither a tag nor a plain range", key)
		}
		r.noteVariables(release, key, o)
	default:
		// Flux takes the chart as it lies there, whatever its version.
		release.Origin, release.Version = spec.URL, cmp.Or(spec.Ref.Semver, spec.Ref.Tag)
		release.Unreachable = "its chart comes from a " + to.Kind
	}
}

// fluxValues lays the references in their order, and then the inline values. Only a targetPath outranks those.
func (r Resolver) fluxValues(release *Release, spec helmReleaseSpec) {
	var targeted []func(helm.Values) error
	for _, from := range spec.ValuesFrom {
		key := model.Key{Type: model.Type(from.Kind), Namespace: release.Object.Namespace, Name: from.Name}
		entry := cmp.Or(from.ValuesKey, "values.yaml")
		text, err := r.entry(release, key, entry)
		switch {
		case errors.Is(err, errMissing) && from.Optional:
		case err != nil:
			release.lacks("%s of %s: %v", entry, key, err)
		case from.TargetPath == "":
			release.mergeText(key.String(), text)
		default:
			targeted = append(targeted, func(values helm.Values) error { return setAt(values, from, text) })
			release.set(targeted[len(targeted)-1])
		}
		if err == nil && key.Type == model.TypeSecret && from.TargetPath != "" {
			release.Secrets = append(release.Secrets, strings.Trim(text, `"'`))
		} else if err == nil && key.Type == model.TypeSecret {
			values, _ := helm.ParseValues(text)
			secrecy.Rewrite(values, secrecy.Place{}, func(_ secrecy.Place, value any) any {
				release.Secrets = append(release.Secrets, fmt.Sprint(value))
				return value
			})
		}
	}
	release.merge(spec.Values)
	for _, set := range targeted {
		release.set(set)
	}
}

var errMissing = errors.New("it is in neither the files nor the cluster")

// entry returns one of a ConfigMap or a Secret.
func (r Resolver) entry(release *Release, key model.Key, name string) (string, error) {
	if !slices.Contains(holdValues, key.Type) {
		return "", errors.New("values come only from a ConfigMap or a Secret")
	}
	o, err := r.lookUp(release, key)
	if o != nil && o.Object["sops"] != nil {
		release.Assumed = append(release.Assumed, key.String()+", which is encrypted, stays as the cluster has it")
		if o, err = r.Live(key); o == nil && err == nil {
			err = errors.New("it is encrypted, and not in the cluster")
		}
	}
	content, found := apiobject.Data(o)[name]
	if err == nil && !found {
		err = errMissing
	} else if err == nil {
		r.noteVariables(release, key, o)
	}
	return string(content), err
}

// setAt goes by the rules of --set, unless the text is quoted or said to be literal.
func setAt(values helm.Values, from valuesReference, text string) error {
	if from.Literal {
		return helm.SetText(values, from.TargetPath, text)
	}
	for _, quote := range []string{`"`, "'"} {
		if strings.HasPrefix(text, quote) && strings.HasSuffix(text, quote) {
			return helm.SetString(values, from.TargetPath+"="+strings.Trim(text, `"'`))
		}
	}
	return helm.Set(values, from.TargetPath+"="+text)
}
