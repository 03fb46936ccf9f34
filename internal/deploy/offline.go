package deploy

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/meshctl/meshctl/checks"
	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/helm"
	"github.com/meshctl/meshctl/internal/input"
	"github.com/meshctl/meshctl/internal/installation"
	"github.com/meshctl/meshctl/internal/rules/apiobject"
	"github.com/meshctl/meshctl/internal/rules/images"
	"github.com/meshctl/meshctl/model"
)

// Printed is what a file gives without a cluster.
type Printed struct {
	Manifests string
	Images    []string
	Findings  model.Findings
	Notes     []string
}

// offline is a file's releases, ready to be rendered as a first install on an empty cluster.
type offline struct {
	Wanted
	*Releases
	snapshot *model.Snapshot
	releases []*helm.Deployment
}

func (in *Inputs) offline(
	ctx context.Context, profile *model.Profile, kubernetesVersion string, timeout time.Duration,
) (*offline, error) {
	empty, err := helm.NoCluster(kubernetesVersion)
	if err != nil {
		return nil, input.Bad(err)
	}
	inv, o := cleanup.NewInventory(empty), &offline{Releases: &Releases{}, snapshot: empty}
	if o.Wanted, _, err = Place(inv, cleanup.FindMesh(inv, profile), in.File); err == nil {
		err = in.Fetch(ctx, o.Wanted, timeout)
	}
	if err != nil {
		return nil, err
	}
	if retired := o.Placement.Retired; len(retired) > 0 {
		return nil, input.Badf("%s %s no longer has the component %s", profile.Name, in.File.Version,
			retired[0].Component.Name)
	}
	for _, target := range o.Placement.Releases {
		release := new(helm.Records).NewDeployment(nil, empty, target, in.chartOf(target))
		if in.running {
			release.Running = cmp.Or(release.Chart.AppVersion(), release.Chart.Version())
		}
		if err := o.declareWithPlaceholders(in.File, o.Wanted, release); err != nil {
			return nil, input.Bad(err)
		}
		o.releases = append(o.releases, release)
	}
	return o, nil
}

// Print renders a file as a first install on an empty cluster.
func (in *Inputs) Print(
	ctx context.Context, profile *model.Profile, kubernetesVersion string, timeout time.Duration,
) (*Printed, error) {
	r, err := in.offline(ctx, profile, kubernetesVersion, timeout)
	if err != nil {
		return nil, err
	}
	printed := &Printed{Findings: in.Guesses(r.Placement)}
	var text strings.Builder
	var all []*unstructured.Unstructured
	for _, release := range r.releases {
		objects, err := release.Manifests(ctx)
		if err != nil {
			return nil, input.Bad(err)
		}
		for _, o := range objects {
			encoded, err := yaml.Marshal(o.Object)
			if err != nil {
				return nil, err
			}
			fmt.Fprintf(&text, "---\n# Release: %s\n%s", release.Path(), encoded)
		}
		all, printed.Findings = append(all, objects...), append(printed.Findings, Warnings(release)...)
	}
	printed.Manifests, printed.Images, printed.Notes = text.String(), images.In(all, profile.Injection.Images), r.Notes
	return printed, nil
}

func (r *Releases) declareWithPlaceholders(file *installation.File, want Wanted, release *helm.Deployment) error {
	release.Profile = want.Mesh.Profile
	want.Listed[release.Path()] = withPlaceholders(want.Listed[release.Path()])
	if _, err := r.declare(file, want, release); err != nil {
		return err
	}
	placeholders := helm.Values{}
	for _, key := range identityValues(release.Profile, release.Component) {
		if err := helm.SetText(placeholders, key, helm.Placeholder); err != nil {
			return err
		}
	}
	release.Values = helm.Merge(release.Values, release.Chart.Nest(placeholders))
	return nil
}

// withPlaceholders does without what a component leaves to the cluster.
func withPlaceholders(c installation.Component) installation.Component {
	marked := &unstructured.Unstructured{Object: helm.Merge(nil, c.Values)}
	apiobject.ReplaceText(marked, func(text string) string {
		if text == helm.FromCluster {
			return helm.Placeholder
		}
		return text
	})
	c.Values = marked.Object
	c.Patches = slices.DeleteFunc(slices.Clone(c.Patches), func(p helm.Patch) bool {
		return p.Patch == helm.FromCluster
	})
	return c
}

// Warnings reports what a rendered release was given in vain. A patch that an upgrade would drop unasked blocks it.
func Warnings(release *helm.Deployment) model.Findings {
	given := &model.Rendering{
		Component: release.Component, Namespace: release.Namespace, UnreadValues: release.UnreadValues,
	}
	findings := checks.Carried(&cleanup.Changeset{Rendering: given})
	for _, number := range release.UnusedPatches {
		f := model.Finding{
			Code: model.CarriedValue, Severity: model.Warning, Object: model.NamespaceRef(release.Namespace),
			Message: fmt.Sprintf("Patch %d of release %s selects no object of its chart.", number, release.Path()),
		}.Advised("Correct its target in the installation file. Patches do not reach a crds/ folder.")
		if !release.Declared && (release.ChangesVersion() || release.Existing == nil) {
			f.Code, f.Severity = model.SettingLost, model.Blocker
			f = f.Offering(model.Allow(model.SettingLost, "go on without what it did"))
		}
		findings = append(findings, f)
	}
	return findings
}
