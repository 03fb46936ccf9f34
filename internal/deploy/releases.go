package deploy

import (
	"cmp"
	"context"
	"errors"

	"golang.org/x/sync/errgroup"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/helm"
	"github.com/meshctl/meshctl/internal/identity"
	"github.com/meshctl/meshctl/internal/input"
	"github.com/meshctl/meshctl/internal/installation"
	"github.com/meshctl/meshctl/internal/observe"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

// Wanted is a request, set against the mesh as it is installed.
type Wanted struct {
	plan.DeployRequest
	Mesh      *cleanup.Mesh
	Placement *plan.Placement
	// Listed holds what an installation file says of each release, by "namespace/name".
	Listed map[string]installation.Component
	// Set holds values that the operation itself asks for, by the same key.
	Set map[string]helm.Values
	// OnlyCompared is set if no plan will be made of the releases.
	OnlyCompared bool
	// recordedIdentity leaves a control plane with the identity of its values, whatever the cluster holds.
	recordedIdentity bool
}

// Releases are the rendered releases of one install or upgrade.
type Releases struct {
	// ByPath holds them by "namespace/name".
	ByPath map[string]*helm.Deployment
	// Identity is nil for a mesh whose chart needs none, and Generated unless that was made for this run.
	Identity  *model.IdentityChange
	Generated *identity.Pair
	Notes     []string

	*observe.Observer
	view observe.View
}

// Render gives each release its values, and compares it with the cluster. given are the flags' values, by component.
func (in *Inputs) Render(
	ctx context.Context, o *observe.Observer, v observe.View, want Wanted, given map[string]helm.Values,
) (*Releases, error) {
	r := &Releases{ByPath: map[string]*helm.Deployment{}, Observer: o, view: v}
	for _, target := range want.Placement.Releases {
		release := v.Records.NewDeployment(o.Client, v.Inv.Snapshot, target, in.chartOf(target))
		release.Profile, release.OnlyCompared = want.Mesh.Profile, want.OnlyCompared
		release.Running = runningVersion(want.Mesh, target)
		r.ByPath[target.Path()] = release
		if release.Existing == nil && release.Running != "" {
			release.Installed = in.Installed[target.Component.Chart]
		}
		var err error
		values := given[target.Component.Name]
		if in.File != nil {
			values, err = r.declare(in.File, want, release)
		} else {
			err = r.carry(ctx, v, want, release, values)
		}
		if err == nil && !want.recordedIdentity {
			err = r.identify(ctx, want, release, values)
		}
		if err != nil {
			return nil, err
		}
	}
	if err := r.renderAll(ctx, v.Inv, want.Placement); err != nil {
		return nil, err
	}
	if !want.OnlyCompared {
		o.ReadCertificates(ctx, v.Inv.Snapshot, steadySecrets(v.Inv, want.Placement))
	}
	return r, nil
}

// inherit gives a release without earlier values those of the control plane that it joins, or of what it adopts.
func (r *Releases) inherit(ctx context.Context, v observe.View, want Wanted, release *helm.Deployment) error {
	if lead := cmp.Or(want.Placement.Plane, want.Placement.Beside); lead != nil && lead.Release != nil &&
		release.Existing == nil {
		values, overlay := v.Records.Settings(lead.Release)
		release.Overlay.Registry = overlay.Registry
		if release.Component.Role == model.RoleControlPlane && want.Placement.Beside != nil {
			release.Values, release.Overlay = values, overlay
			delete(release.Values, want.Mesh.Profile.Revisions.TagsValue)
			delete(release.Values, want.Mesh.Profile.Revisions.Value)
		}
	}
	if release.Existing != nil || release.Running == "" {
		return nil
	}
	return r.recoverSettings(ctx, want.Mesh, want.Placement.Plane, release)
}

// carry puts over the earlier values what the profile implies, and then the flags.
func (r *Releases) carry(
	ctx context.Context, v observe.View, want Wanted, release *helm.Deployment, given helm.Values,
) error {
	if err := r.inherit(ctx, v, want, release); err != nil {
		return err
	}
	profile := want.Mesh.Profile
	implied, err := impliedValues(profile, want.Placement, release.Component, want.DeployRequest)
	if err != nil {
		return input.Badf("profile %s: %w", profile.Name, err)
	}
	release.Unasked = release.Values
	release.UnreadValues = release.Chart.Unmentioned(given)
	release.Values = helm.Merge(helm.Merge(release.Values,
		release.Chart.Nest(helm.Merge(implied, want.Set[release.Path()]))), given)
	r.Notes = append(r.Notes, leaveRetiredRegistries(profile, release, release.ChangesVersion())...)
	return nil
}

// identify gives a control plane its identity. given are the values that the request names.
func (r *Releases) identify(ctx context.Context, want Wanted, release *helm.Deployment, given helm.Values) error {
	profile := want.Mesh.Profile
	if release.Component.Role != model.RoleControlPlane || profile.Identity == nil {
		return nil
	}
	held, err := r.readIdentity(ctx, profile.Identity, release.Namespace)
	if err != nil {
		return err
	}
	// A control plane that has never been deployed has issued nothing.
	held.running = want.Placement.Plane != nil && (release.Existing == nil || release.Existing.EverDeployed())
	chart := release.Chart
	choice, err := chooseIdentity(profile.Identity, held, chart.Share(given), chart.Passed(release.Values),
		r.Client.Now())
	if err != nil {
		return err
	}
	r.Identity, r.Generated = choice.change, choice.generated
	release.Values = helm.Merge(release.Values, chart.Nest(choice.values))
	release.Unasked = helm.Merge(release.Unasked, chart.Nest(choice.inUse))
	return nil
}

func (r *Releases) renderAll(ctx context.Context, inv *cleanup.Inventory, placement *plan.Placement) error {
	var group errgroup.Group
	for i, target := range placement.Releases {
		group.Go(func() error {
			release := r.ByPath[target.Path()]
			err := r.render(ctx, inv, release)
			placement.Releases[i] = release.Rendering
			return err
		})
	}
	return group.Wait()
}

func (r *Releases) render(ctx context.Context, inv *cleanup.Inventory, release *helm.Deployment) error {
	err := release.Render(ctx)
	if err == nil && !release.OnlyCompared {
		err = r.findMisfits(ctx, inv, release)
	}
	if errors.As(err, new(*helm.ChartError)) && ctx.Err() == nil {
		return input.Bad(err)
	}
	return err
}

// Rerender renders as Helm 4 does the releases that a plan deploys, though they were compared as Helm 3 rendered them.
// It reports whether there were any.
func (r *Releases) Rerender(
	ctx context.Context, inv *cleanup.Inventory, placement *plan.Placement, p *plan.Plan,
) (again bool, err error) {
	for _, step := range p.Steps {
		again = step.Action == plan.Upgrade && r.ByPath[step.Release].LeaveHelm3() || again
	}
	if again {
		err = r.renderAll(ctx, inv, placement)
	}
	return again, err
}

// steadySecrets are those of the releases that nothing but an ending certificate would be a reason to deploy.
func steadySecrets(inv *cleanup.Inventory, placement *plan.Placement) (secrets []model.Key) {
	for _, release := range placement.Releases {
		for _, o := range release.Objects {
			if !release.Differs && o.Type() == model.TypeSecret && inv.Get(o.Key()) != nil {
				secrets = append(secrets, o.Key())
			}
		}
	}
	return secrets
}

// DryRun puts one write to admission, with the content that its chart gives it, if any.
func (r *Releases) DryRun(ctx context.Context, inv *cleanup.Inventory, run model.DryRun) error {
	switch release := r.ByPath[run.Release]; {
	case release == nil:
		return r.Observer.DryRun(ctx, inv, run)
	case run.Operation == "UPDATE":
		return release.Masked(r.Client.TryPatch(ctx, run.Ref, release.Patch(run.Key())))
	default:
		return release.Masked(r.DryRunCreate(ctx, inv, run, release.Content(run.Key())))
	}
}
