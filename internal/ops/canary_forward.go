package ops

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/meshctl/meshctl/checks"
	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/deploy"
	"github.com/meshctl/meshctl/internal/helm"
	"github.com/meshctl/meshctl/internal/jobs/canary"
	"github.com/meshctl/meshctl/internal/run"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

func (v *moving) forward(ctx context.Context) (*run.Stage, error) {
	v.title = fmt.Sprintf("Upgrade %s from %s to %s, by way of revision %s", v.mesh.Profile.Name,
		v.old.InForce(v.now.Inv), v.job.Version, v.job.To)
	v.progress = []run.Progress{
		{Name: canary.Install, Summary: "install revision " + v.job.To + " beside " + v.job.From},
		{
			Name: canary.Move, Summary: "move node agents, tags, namespaces and gateways to it",
			Restarts: v.restartCount(),
		},
		{Name: canary.Retire, Summary: "remove revision " + v.job.From},
	}
	v.outline.Affected = v.leftBy(v.job.From)
	v.outline.Releases = append(v.outline.Releases, v.newRelease().Path())
	phases := []step{
		{canary.Install, "release", v.install}, {canary.Move, "tags", v.moveTags}, {canary.Move, "labels", v.relabel},
		{canary.Move, "gateways", v.moveGateways}, {canary.Move, restartPhase, v.restart},
		{
			canary.Retire, lastPhase, func(ctx context.Context, _ string) (*run.Stage, error) {
				return v.remove(ctx, v.job.From)
			},
		},
	}
	pausedAt := canary.Move
	switch {
	case v.job.Stage == canary.Retire:
		phases = phases[len(phases)-1:]
	case v.Until == canary.Install:
		phases = phases[:1]
	case len(v.Only) > 0:
		phases = []step{phases[0], phases[2], phases[4]}
	case v.Until == canary.Move:
		phases, pausedAt = phases[:len(phases)-1], canary.Retire
	}
	if v.next == nil {
		v.job.Inherited = v.old.Release.DeployedRevision
	}
	stage, err := v.first(ctx, phases...)
	if err != nil {
		return nil, err
	} else if stage == nil {
		v.markProgress(pausedAt)
		return v.pause(v.now), nil
	}
	if v.record == nil {
		return stage, v.foresee(ctx, stage)
	}
	return stage, v.guardSettings(ctx, stage.Plan)
}

// guardSettings blocks on the values that the old revision has been given since the new one inherited from it.
func (v *moving) guardSettings(ctx context.Context, p *plan.Plan) error {
	if v.next == nil || v.job.Inherited == 0 || v.job.Inherited == v.old.Release.DeployedRevision ||
		v.record.Staged.Stage == canary.Retire {
		return nil
	}
	revisions, err := helm.ReadRevisions(ctx, v.now.Client, v.old.Release)
	if err != nil {
		return err
	}
	// If Helm has dropped that revision, every value counts as new.
	var then helm.Values
	if at := slices.IndexFunc(revisions, func(r helm.Revision) bool { return r.Number == v.job.Inherited }); at >= 0 {
		then = revisions[at].Values()
	}
	old, _ := v.now.Records.Settings(v.old.Release)
	next, _ := v.now.Records.Settings(v.next.Release)
	p.Findings = append(p.Findings,
		v.job.LeftBehind(v.mesh.Profile, v.old.Release, helm.Differing(then, old), helm.Differing(old, next))...)
	return nil
}

// foresee adds to the first plan what would stop a later stage.
func (v *moving) foresee(ctx context.Context, first *run.Stage) error {
	inv, profile := v.now.Inv, v.mesh.Profile
	_, holdouts := v.sortOut(inv, v.mesh)
	findings := slices.Concat(warnOf(holdouts), checks.DoubleInjection(inv, []*cleanup.Mesh{v.mesh}, model.Blocker))
	// The first stage leaves the old revision and the gateways alone, but a controller would bring those back too.
	for _, part := range v.mesh.Parts {
		if part.Release != nil && (part == v.old || part.Role() != model.RoleControlPlane) {
			managers := cleanup.ManagersOf(inv, part.Objects, []*model.Release{part.Release})
			findings = append(findings, checks.GitOps(managers)...)
		}
	}
	isPlugin := func(p *cleanup.Part) bool { return p.Role() == model.RoleCNI && p.Installed() }
	if (v.mesh.HasNodeProxy() || slices.ContainsFunc(v.mesh.Parts, isPlugin)) && !first.Plan.Blocked() {
		// The node agents are upgraded in place, and serve both revisions meanwhile.
		findings = append(findings, checks.VersionStep(profile, model.NamespaceRef(v.old.Namespace),
			v.old.InForce(inv), v.job.Version, profile.Versions.MaxStep)...)
	}
	want := v.wanted(model.RoleCNI, model.RoleNodeProxy, model.RoleGateway)
	want.Placement.Releases = want.Placement.Releases[1:]
	if _, err := v.Render(ctx, v.now.Observer, v.now.View, want, v.given); err != nil {
		return err
	}
	for i := range want.Placement.Releases {
		c := cleanup.Changes(inv, profile, &want.Placement.Releases[i])
		findings = slices.Concat(findings, checks.Settings(c), checks.ReleaseState(inv, c, false))
	}
	p := first.Plan
	for _, f := range findings {
		if !slices.ContainsFunc(p.Findings, func(known model.Finding) bool { return known.Message == f.Message }) {
			p.Findings = append(p.Findings, f)
		}
	}
	p.Findings.Accept(v.now.Allow)
	return nil
}

// newRelease names the release of the new revision.
func (v *moving) newRelease() *model.Rendering {
	if v.next != nil {
		return new(deploy.TargetOf(v.next))
	}
	c := v.mesh.Profile.ControlPlane()
	return &model.Rendering{
		Component: c, Namespace: v.old.Namespace, Release: v.mesh.Profile.Revisions.Qualify(c.Release, v.job.To),
	}
}

// wanted asks for the new revision, and for the releases with some roles. Those that name the old revision get the new.
func (v *moving) wanted(roles ...model.ComponentRole) deploy.Wanted {
	rules := v.mesh.Profile.Revisions
	p := &plan.Placement{Home: v.old.Namespace, Plane: v.next, Releases: []model.Rendering{*v.newRelease()}}
	want := deploy.Wanted{Mesh: v.mesh, Placement: p, Set: map[string]helm.Values{}}
	if want.Revision = v.job.To; v.next == nil {
		p.Beside = v.old
	}
	for i := range v.mesh.Profile.Components {
		for _, part := range v.mesh.Parts {
			if part.Component != &v.mesh.Profile.Components[i] || part.Release == nil ||
				!slices.Contains(roles, part.Role()) {
				continue
			}
			p.Releases = append(p.Releases, deploy.TargetOf(part))
			values, _ := v.now.Records.Settings(part.Release)
			// A gateway that names no revision follows the default tag, which a node proxy cannot.
			named := helm.Text(values, rules.Value)
			if named == v.job.From && part.Role() == model.RoleGateway || part.Role() == model.RoleNodeProxy &&
				cmp.Or(named, rules.Default) == v.job.From {
				want.Set[part.Release.Path()] = helm.Values{
					rules.Value: strings.TrimPrefix(rules.Qualify("", v.job.To), "-"),
				}
			}
		}
	}
	return want
}

func (v *moving) deployWanted(ctx context.Context, want deploy.Wanted, edits *phase) (*run.Stage, error) {
	order := v.mesh.Profile.ComponentNames()
	slices.SortStableFunc(want.Placement.Releases, func(a, b model.Rendering) int {
		return slices.Index(order, a.Component.Name) - slices.Index(order, b.Component.Name)
	})
	releases, err := v.Render(ctx, v.now.Observer, v.now.View, want, v.given)
	if err != nil {
		return nil, err
	}
	return v.deploy(ctx, want, releases, edits), nil
}

func (v *moving) install(ctx context.Context, stage string) (*run.Stage, error) {
	if v.job.Stage == canary.Move && v.next != nil {
		return nil, nil
	}
	return v.deployWanted(ctx, v.wanted(model.RoleCRDs), newPhase(v.now, v.mesh, stage, v.Pacing))
}

// moveTags hands the old release's tags to the new one, and upgrades the node agents. A control plane without a
// revision serves the default tag's pods itself, so the new release gets that tag, and the old injector is turned off.
func (v *moving) moveTags(ctx context.Context, stage string) (*run.Stage, error) {
	inv, rules := v.now.Inv, v.mesh.Profile.Revisions
	want, edits := v.wanted(model.RoleCNI, model.RoleNodeProxy), newPhase(v.now, v.mesh, stage, v.Pacing)
	var tags []string
	hasDefault := false
	for _, o := range inv.OfType(model.TypeMutatingWebhooks) {
		tag, owner := o.Labels[rules.TagLabel], inv.ReleaseOf(o)
		hasDefault = hasDefault || tag == rules.Default
		if tag != "" && (owner == v.old.Release || owner == v.next.Release) {
			tags = append(tags, tag)
		}
	}
	if v.job.From == rules.Default && !hasDefault {
		tags = append(tags, rules.Default)
	}
	// In turn, a control plane without a revision needs no default tag.
	superseded := v.job.To == rules.Default
	var listed []any
	for _, tag := range slices.Sorted(slices.Values(tags)) {
		if tag != rules.Default || !superseded {
			listed = append(listed, tag)
		}
	}
	if len(listed) > 0 {
		want.Set[v.next.Release.Path()] = helm.Values{rules.TagsValue: listed}
		want.Placement.Releases[0].TakesFrom = v.old.Release
	}
	err := edits.amend(v.old, func(release *helm.Deployment) error {
		helm.Unset(release.Values, []string{rules.TagsValue})
		var handedOver []model.Key
		for _, o := range v.old.Release.Objects {
			if o.Labels[rules.TagLabel] != "" {
				handedOver = append(handedOver, o.Key())
			}
		}
		if err := release.Omit(handedOver); err != nil || v.job.From != rules.Default {
			return err
		}
		return release.Amend(canary.Deactivate)
	})
	if err != nil {
		return nil, err
	}
	for _, o := range v.old.Objects {
		switch tag := o.Labels[rules.TagLabel]; {
		case tag == rules.Default && superseded:
			edits.First = slices.Insert(edits.First, 0, plan.Step{
				Action: plan.Delete, Object: o.Ref, UID: o.UID,
				Reason: "the new control plane serves the default itself",
			})
		case tag == "" && v.job.From == rules.Default && o.Type() == model.TypeMutatingWebhooks:
			err = errors.Join(err, edits.edit(ctx, "the default tag injects in its place", canary.Deactivate, o))
		}
	}
	if err != nil {
		return nil, err
	}
	return v.deployWanted(ctx, want, edits)
}

func (v *moving) moveGateways(ctx context.Context, stage string) (*run.Stage, error) {
	want := v.wanted(model.RoleGateway)
	if len(want.Placement.Releases) == 1 {
		return nil, nil
	}
	return v.deployWanted(ctx, want, newPhase(v.now, v.mesh, stage, v.Pacing))
}
