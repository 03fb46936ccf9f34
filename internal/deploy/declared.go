package deploy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/gitops"
	"github.com/meshctl/meshctl/internal/helm"
	"github.com/meshctl/meshctl/internal/input"
	"github.com/meshctl/meshctl/internal/observe"
	"github.com/meshctl/meshctl/internal/prose"
	"github.com/meshctl/meshctl/internal/rules/controllers"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

// Declared is a release of a mesh, as a GitOps object asks for it.
type Declared struct {
	*gitops.Release
	Component *model.Component
	chart     *helm.Chart
	values    helm.Values
}

// Sources opens each place of charts once.
type Sources struct {
	// Override, unless empty, takes the place of them all.
	Override string
	Timeout  time.Duration
	open     map[string]*helm.Source
}

// Resolve gets a release's chart and values. Its error says what is unknown.
func (s *Sources) Resolve(ctx context.Context, d *Declared) error {
	location := cmp.Or(s.Override, d.Source)
	switch {
	case len(d.Unresolved) > 0:
		return errors.New(strings.Join(d.Unresolved, "; "))
	case s.Override == "" && !strings.Contains(d.Source, "://"):
		// A file under review must not lead to a folder of this machine.
		return errors.New(cmp.Or(d.Unreachable, "its source has no address") + "; say with --charts where the chart is")
	case s.open == nil:
		s.open = map[string]*helm.Source{}
	}
	source, err := s.open[location], error(nil)
	if source == nil {
		source, err = download(ctx, s.Timeout, func() (*helm.Source, error) { return helm.OpenSource(location) })
	}
	if err != nil {
		return err
	}
	s.open[location] = source
	if d.chart, err = download(ctx, s.Timeout, func() (*helm.Chart, error) {
		return source.Within(d.Chart, d.Version)
	}); err == nil {
		d.values, err = d.Values(d.chart)
	}
	return err
}

// PartOf returns the installed part that a release is, or nil. One without a record is known by its component and
// its namespace.
func PartOf(m *cleanup.Mesh, r *gitops.Release, c *model.Component) *cleanup.Part {
	var unrecorded []*cleanup.Part
	for _, part := range m.Parts {
		if part.Release != nil && part.Release.Path() == r.Path() {
			return part
		} else if part.Release == nil && part.Component == c && cmp.Or(part.Namespace, r.Namespace) == r.Namespace {
			unrecorded = append(unrecorded, part)
		}
	}
	if len(unrecorded) != 1 {
		return nil
	}
	return unrecorded[0]
}

func (d *Declared) deployment(
	o *observe.Observer, v observe.View, profile *model.Profile, part *cleanup.Part,
) *helm.Deployment {
	target := model.Rendering{Component: d.Component, Namespace: d.Namespace, Release: d.Name}
	if part != nil {
		target.Existing, target.Wrapped = part.Release, part.Wrapped
	}
	release := v.Records.NewDeployment(o.Client, v.Inv.Snapshot, target, d.chart)
	release.Profile, release.Declared, release.WithoutLookup = profile, true, d.Controller == controllers.ArgoCD
	release.Unasked, release.Values, release.Overlay = release.Values, d.values, d.Overlay
	release.UnreadValues, release.RenderedAs = d.chart.Unknown(d.values), d.RenderedAs
	release.DeployedWith = d.EarlierOverlay
	release.HoldSecret(d.Secrets)
	return release
}

// Suppose gives a view the release that Argo CD has rendered. The caller makes the inventory anew.
func (d *Declared) Suppose(ctx context.Context, o *observe.Observer, v observe.View, profile *model.Profile) error {
	return v.Records.Suppose(ctx, d.deployment(o, v, profile, nil), nil)
}

// RenderDeclared is Render for releases that get what their objects say, and nothing that meshctl would add.
// One that cannot be rendered is left out, with a blocker.
func RenderDeclared(
	ctx context.Context, o *observe.Observer, v observe.View, m *cleanup.Mesh, all []*Declared,
) (want Wanted, r *Releases, findings model.Findings, err error) {
	p := &plan.Placement{Home: m.Profile.ControlPlane().Namespace, ByController: true}
	if planes := m.ControlPlanes(); len(planes) > 0 {
		p.Home = planes[0].Namespace
	}
	want, r = Wanted{Mesh: m, Placement: p}, &Releases{ByPath: map[string]*helm.Deployment{}, Observer: o, view: v}
	want.DeployRequest = plan.DeployRequest{Mesh: m.Profile.Name, Adopt: true, NoRollback: true}
	order := m.Profile.ComponentNames()
	slices.SortStableFunc(all, func(a, b *Declared) int {
		return slices.Index(order, a.Component.Name) - slices.Index(order, b.Component.Name)
	})
	for _, d := range all {
		part := PartOf(m, d.Release, d.Component)
		release := d.deployment(o, v, m.Profile, part)
		if release.Running = runningVersion(m, release.Rendering); part != nil && part.Release == nil {
			release.Running = cmp.Or(part.Version, m.Version())
		}
		if d.Component.Role == model.RoleControlPlane && !slices.Contains(p.Requested, d.Component.Name) {
			want.placePlane(release, part)
		}
		lost, err := r.renderDeclared(ctx, want, d, release)
		if findings = append(findings, lost...); err != nil {
			return want, nil, nil, err
		} else if r.ByPath[d.Path()] != nil {
			p.Releases, p.Requested = append(p.Releases, release.Rendering), append(p.Requested, d.Component.Name)
		}
	}
	return want, r, findings, nil
}

// placePlane says whether a control plane's release is the installed one, or a revision beside that.
func (w *Wanted) placePlane(release *helm.Deployment, part *cleanup.Part) {
	p, rules := w.Placement, w.Mesh.Profile.Revisions
	if rules != nil {
		w.Revision = cmp.Or(helm.Text(release.Chart.Share(release.Values), rules.Value), rules.Default)
	}
	planes := w.Mesh.ControlPlanes()
	if p.Home = release.Namespace; part != nil && (part.Release != nil || part.Revision == w.Revision) {
		p.Plane, w.Upgrade = part, true
	} else if len(planes) > 0 && rules != nil {
		p.Beside = planes[0]
	}
}

func (r *Releases) renderDeclared(
	ctx context.Context, want Wanted, d *Declared, release *helm.Deployment,
) (findings model.Findings, err error) {
	blocker := func(code model.Code, message string) model.Finding {
		return model.Finding{Code: code, Severity: model.Blocker, Object: d.Object, Message: message}
	}
	if lacking := lackingIdentity(release.Profile, d.Component, d.chart.Passed(d.values)); len(lacking) > 0 {
		code := map[bool]model.Code{true: model.TrustAnchorChange, false: model.MissingPrerequisite}[want.Upgrade]
		findings = append(findings,
			blocker(code, fmt.Sprintf("%s gives release %s no %s, and %s keeps nothing that it "+
				"is not given.", d.Object, d.Path(), prose.Some(lacking, 3), d.Controller)).
				Advised("Refer to the mesh's identity in its values."))
	}
	err = r.identify(ctx, want, release, release.Values)
	if r.Generated != nil {
		r.Identity, r.Generated = nil, nil
	}
	code := model.InvalidIdentity
	if err == nil {
		code, err = model.ConfigInvalid, r.render(ctx, r.view.Inv, release)
	}
	if input.IsBad(err) {
		return append(findings, blocker(code, fmt.Sprintf("%s could not deploy release %s: %v.", d.Controller, d.Path(),
			err)).Advised("Correct its values.")), nil
	}
	for _, retired := range release.Profile.RetiredRegistries {
		if release.Differs && d.chart.DefaultsTo(d.values, retired.Value, retired.Registry) {
			findings = append(findings, model.Finding{
				Code: model.Retired, Severity: model.Warning, Object: d.Object,
				Message: fmt.Sprintf("Release %s would pull from its chart's default, %s, which is retired.", d.Path(),
					retired.Registry),
			}.Advised("Give it the value "+retired.Value+": "+retired.Replacement+"."))
		}
	}
	r.ByPath[d.Path()] = release
	return findings, err
}

// lackingIdentity names the values of a control plane's identity that it is not given, and does not leave to others.
func lackingIdentity(profile *model.Profile, c *model.Component, passed helm.Values) (lacking []string) {
	rules := profile.Identity
	for _, key := range identityValues(profile, c) {
		external := rules.ExternalIssuer
		if key == rules.AnchorValue {
			external = rules.ExternalAnchor
		}
		if helm.Text(passed, key) == "" && !isSet(passed, external) {
			lacking = append(lacking, key)
		}
	}
	return lacking
}
