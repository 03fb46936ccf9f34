package lifecycle

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/cluster"
	"github.com/meshctl/meshctl/internal/helm"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

// deployRequest is an install or upgrade with everything that it needs, so that a saved plan can be applied anywhere.
type deployRequest struct {
	plan.DeployRequest
	Values []valueInput `json:"values,omitempty"`
	// Charts are by name. The first look at the cluster says which are needed.
	Charts map[string]*helm.Chart `json:"charts"`
	// Installed are the charts of the running version, where an install without a record is adopted at another.
	Installed map[string]*helm.Chart `json:"installed,omitempty"`

	source, version string
	// chartVersions are by component.
	chartVersions map[string]string
}

// Deploy installs a mesh or, if the request says so, upgrades it.
func (r *Runner) Deploy(ctx context.Context, req plan.DeployRequest, charts Charts) (*Report, error) {
	deploy := request{Deploy: &deployRequest{DeployRequest: req, source: charts.Source, version: charts.Version}}
	var err error
	if deploy.Deploy.Values, err = charts.read(); err == nil {
		deploy.Deploy.chartVersions, err = charts.versionsByComponent()
	}
	if err != nil {
		return r.newReport(deploy.command()).fail(badInput(err))
	}
	return r.change(ctx, deploy, nil)
}

func (r *Runner) decideDeploy(ctx context.Context, d *decision, setting plan.Setting) error {
	req := d.request.Deploy
	ofMesh := func(release *model.Release) bool {
		return slices.ContainsFunc(r.profiles, func(p *model.Profile) bool {
			return slices.ContainsFunc(p.Components, func(c model.Component) bool { return c.Chart == release.Chart })
		})
	}
	v, m, err := r.findMesh(ctx, cluster.Look{Fields: cleanup.FieldsToRead(r.profiles)}, req.Mesh, ofMesh)
	if err != nil {
		return err
	} else if m == nil {
		return badInput(errors.New("no mesh is installed; use meshctl install MESH"))
	}
	if d.view, d.plan = v, plan.Refuse(v.inv, m, req.DeployRequest, setting); d.plan != nil {
		return nil
	}
	d.setAsideOutlived(setting)
	placement, err := plan.Place(v.inv, m, req.DeployRequest)
	if err != nil {
		return badInput(err)
	}
	given, err := givenValues(m.Profile, placement, req.Values)
	if err != nil {
		return badInput(err)
	}
	if err := r.fetchCharts(ctx, req, m.Profile, placement); err != nil {
		return err
	}
	if plane := placement.Plane; !req.Upgrade && plane != nil && plane.Release != nil && plane.Release.DeployedVersion != "" {
		if offered := req.Charts[plane.Component.Chart].AppVersion(); offered != "" && offered != plane.Running() {
			return badInput(fmt.Errorf("%s %s is installed already; meshctl upgrade takes it to %s", m.Profile.Name, plane.Running(), offered))
		}
	}
	if err := d.forgetOtherJob(m.Profile.Name, setting); err != nil {
		return err
	}
	if req.Restart {
		r.gatherEvidence(ctx, v.inv, m, nil, "")
	}
	change, notes, err := r.prepareReleases(ctx, d, m, placement, given)
	if err != nil {
		return err
	}
	if err := r.render(ctx, d, placement); err != nil {
		return err
	}
	setting.RecordKind = helm.RecordKind(r.options.HelmDriver)
	if d.plan = plan.Deploy(v.inv, m, req.DeployRequest, placement, change, setting); r.rehearse(ctx, d) {
		d.plan = plan.Deploy(v.inv, m, req.DeployRequest, placement, change, setting)
	}
	d.plan.Notes, d.plan.Findings = append(d.plan.Notes, notes...), append(d.plan.Findings, req.guesses(placement)...)
	return nil
}

// forgetOtherJob keeps a run from resuming one that had other charts, and wrote all its releases: that one's baseline and backup
// are out of date. A job that stopped between releases is resumed by any other, so that a rollback ends at versions that belong together.
func (d *decision) forgetOtherJob(mesh string, setting plan.Setting) error {
	all, charts := sha256.New(), sha256.New()
	req := d.request.Deploy
	err := errors.Join(json.NewEncoder(all).Encode(req.Values), json.NewEncoder(io.MultiWriter(all, charts)).Encode(req.Revision))
	for _, name := range slices.Sorted(maps.Keys(req.Charts)) {
		err = errors.Join(err, json.NewEncoder(io.MultiWriter(all, charts)).Encode(req.Charts[name].Files))
	}
	d.digest, d.chartsDigest = hex.EncodeToString(all.Sum(nil)[:4]), hex.EncodeToString(charts.Sum(nil)[:4])
	earlier := d.earlier[mesh]
	if earlier == nil || earlier.Digest == d.digest || earlier.ChartsDigest == d.chartsDigest {
		return err
	}
	if !slices.ContainsFunc(slices.Collect(maps.Values(earlier.Ledger.Baselines)), func(b plan.Baseline) bool { return b.Untouched }) {
		d.earlier[mesh] = &runRecord{Started: d.inv.Time, AnchorKey: earlier.AnchorKey}
		delete(setting.Ledgers, mesh)
	}
	return err
}

// prepareReleases layers each release's values: earlier ones, then what the profile implies, then the flags.
func (r *Runner) prepareReleases(ctx context.Context, d *decision, m *cleanup.Mesh, placement *plan.Placement, given map[string]helm.Values) (change *model.IdentityChange, notes []string, err error) {
	req := d.request.Deploy
	d.releases = map[string]*helm.Deployment{}
	for _, target := range placement.Releases {
		c := target.Component
		release := d.records.NewDeployment(r.client, d.inv.Snapshot, target, req.Charts[c.Chart])
		d.releases[target.Path()], release.Profile, release.Running = release, m.Profile, runningVersion(m, target)
		isPlane := c.Role == model.RoleControlPlane
		if isPlane && placement.Beside != nil {
			release.Values = d.records.UserValues(placement.Beside.Release)
			delete(release.Values, m.Profile.Revisions.TagsValue)
		}
		if target.Existing == nil && release.Running != "" {
			release.Installed = req.Installed[c.Chart]
			if err := r.recoverSettings(ctx, m, placement.Plane, release); err != nil {
				return nil, nil, err
			}
		}
		implied, err := impliedValues(m.Profile, placement, c, req.DeployRequest)
		if err != nil {
			return nil, nil, badInput(fmt.Errorf("profile %s: %w", m.Profile.Name, err))
		}
		release.Unasked, release.UnreadValues = release.Values, release.Chart.Unmentioned(given[c.Name])
		release.Values = helm.Merge(helm.Merge(release.Values, release.Chart.Nest(implied)), given[c.Name])
		notes = append(notes, leaveRetiredRegistries(m.Profile, release)...)
		if isPlane && m.Profile.Identity != nil {
			// A control plane that has never been deployed has issued nothing.
			running := placement.Plane != nil && (target.Existing == nil || target.Existing.EverDeployed())
			if change, err = r.settleIdentity(ctx, d, m.Profile.Identity, release, given[c.Name], running); err != nil {
				return nil, nil, err
			}
		}
	}
	return change, notes, nil
}

// runningVersion is that of the component which a release would replace, or "" for a new one.
func runningVersion(m *cleanup.Mesh, target model.Rendering) string {
	for _, p := range m.Parts {
		same := p.Release == nil && p.Name == target.Release && p.Namespace == target.Namespace || p.Release != nil && p.Release == target.Existing
		switch {
		case !same || p.Component != target.Component:
		case p.Release == nil && p.Role() == model.RoleCNI:
			// A network plugin's image can have numbers of its own.
			return m.Version()
		case p.Release == nil || p.Release.EverDeployed():
			return p.Running()
		}
	}
	if target.Component.Role == model.RoleCRDs {
		return m.Version()
	}
	return ""
}

// leaveRetiredRegistries points a release that gets a new version away from a default registry that is closing, and says so.
func leaveRetiredRegistries(profile *model.Profile, release *helm.Deployment) (notes []string) {
	for _, retired := range profile.RetiredRegistries {
		moved := helm.Values{}
		if release.ChangesVersion() && release.Chart.DefaultsTo(release.Values, retired.Value, retired.Registry) &&
			helm.SetText(moved, retired.Value, retired.Replacement) == nil {
			// This excuses no other change of an image, so it is no part of the request.
			moved = release.Chart.Nest(moved)
			release.Values, release.Unasked = helm.Merge(release.Values, moved), helm.Merge(release.Unasked, moved)
			notes = append(notes, fmt.Sprintf("Release %s gets %s=%s, since its chart's default, %s, is retired.", release.Path(), retired.Value, retired.Replacement, retired.Registry))
		}
	}
	return notes
}

func (r *Runner) render(ctx context.Context, d *decision, placement *plan.Placement) error {
	var group errgroup.Group
	for i, target := range placement.Releases {
		group.Go(func() error {
			release := d.releases[target.Path()]
			err := release.Render(ctx)
			placement.Releases[i] = release.Rendering
			return err
		})
	}
	if err := group.Wait(); errors.As(err, new(*helm.ChartError)) && ctx.Err() == nil {
		return badInput(err)
	} else if err != nil {
		return err
	}
	var secrets []model.Key
	for _, release := range placement.Releases {
		for _, o := range release.Objects {
			if !release.Differs && o.Type() == model.TypeSecret && d.inv.Get(o.Key()) != nil {
				secrets = append(secrets, o.Key())
			}
		}
	}
	r.readCertificates(ctx, d.inv.Snapshot, secrets)
	return nil
}
