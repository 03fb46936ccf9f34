package deploy

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/helm"
	"github.com/meshctl/meshctl/internal/input"
	"github.com/meshctl/meshctl/internal/installation"
	"github.com/meshctl/meshctl/internal/mesh"
	"github.com/meshctl/meshctl/internal/observe"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

// Imagine returns a cluster that holds what the file installs, and nothing else. Without a file, it is empty.
func (in *Inputs) Imagine(
	ctx context.Context, o *observe.Observer, kubernetesVersion string, timeout time.Duration,
) (observe.View, error) {
	v := observe.View{Records: &helm.Records{}}
	if in.File == nil {
		empty, err := helm.NoCluster(kubernetesVersion)
		if err == nil {
			v.Inv = cleanup.NewInventory(empty)
		}
		return v, input.Bad(err)
	}
	profile, err := o.Profile(in.File.Mesh)
	if err != nil {
		return v, err
	}
	installed, err := in.offline(ctx, profile, kubernetesVersion, timeout)
	if err != nil {
		return v, err
	}
	fields := slices.Concat(cleanup.FieldsToRead(o.Profiles), mesh.FactFields(o.Profiles))
	for _, release := range installed.releases {
		if err := v.Records.Suppose(ctx, release, fields); err != nil {
			return v, input.Bad(err)
		}
	}
	v.Inv = cleanup.NewInventory(installed.snapshot)
	return v, nil
}

// RenderImagined is Render for a cluster that Imagine has made, which holds no secrets.
func (in *Inputs) RenderImagined(
	ctx context.Context, o *observe.Observer, v observe.View, want Wanted,
) (*Releases, error) {
	r := &Releases{ByPath: map[string]*helm.Deployment{}, Observer: o, view: v}
	for _, target := range want.Placement.Releases {
		release := v.Records.NewDeployment(nil, v.Inv.Snapshot, target, in.chartOf(target))
		release.Running, r.ByPath[target.Path()] = runningVersion(want.Mesh, target), release
		if err := r.declareWithPlaceholders(in.File, want, release); err != nil {
			return nil, input.Bad(err)
		}
	}
	return r, r.renderAll(ctx, v.Inv, want.Placement)
}

// NewPods names the workloads that the releases give another template.
func (r *Releases) NewPods(placement *plan.Placement) (workloads []model.Ref) {
	for _, release := range placement.Releases {
		for _, o := range release.Objects {
			if o.Rolls && release.Differs && o.Type() != model.TypeCronJob {
				workloads = append(workloads, o.Ref)
			}
		}
	}
	return workloads
}

// IdentityChanges warns of each part of the identity that two files give differently. No rendering here shows that.
func IdentityChanges(profile *model.Profile, old, next *installation.File) (findings model.Findings) {
	given := func(file *installation.File, key string) (text string) {
		for _, c := range file.Components {
			if c.Component == profile.ControlPlane().Name {
				text = strings.TrimSpace(helm.Text(c.Values, key))
			}
		}
		return text
	}
	for _, key := range identityValues(profile, profile.ControlPlane()) {
		if old != nil && given(old, key) != given(next, key) {
			findings = append(findings, model.Finding{
				Code: model.TrustAnchorChange, Severity: model.Warning, Message: "The files differ in " + key + ".",
			}.Advised("Only a plan on the cluster can tell whether running proxies would accept that."))
		}
	}
	return findings
}

// NewMarkers warns of each value that a file leaves to the cluster, though the earlier file never put it there.
func NewMarkers(old, next *installation.File) (findings model.Findings) {
	for _, c := range next.Components {
		var earlier helm.Values
		for _, other := range cmp.Or(old, &installation.File{}).Components {
			if other.Key == c.Key {
				earlier = other.Values
			}
		}
		was, now := helm.Flatten(earlier), helm.Flatten(c.Values)
		for _, path := range was.Differing(now) {
			if _, given := was[path]; !given && now[path] == helm.FromCluster {
				findings = append(findings, model.Finding{
					Code: model.Unverified, Severity: model.Warning,
					Message: "Component " + c.Key + " takes " + path +
						" from the cluster, and the earlier file lacks it.",
				}.Advised("Unless the release has that value already, apply will refuse the file."))
			}
		}
	}
	return findings
}
