package lifecycle

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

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

	source, version string
}

// Deploy installs a mesh or, if the request says so, upgrades it.
func (r *Runner) Deploy(ctx context.Context, req plan.DeployRequest, charts Charts) (*Report, error) {
	deploy := request{Deploy: &deployRequest{DeployRequest: req, source: charts.Source, version: charts.Version}}
	var err error
	if deploy.Deploy.Values, err = charts.read(); err != nil {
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
	d.view = v
	placement, err := plan.Place(v.inv, m, req.DeployRequest)
	if err != nil {
		return badInput(err)
	}
	given, err := givenValues(m.Profile, placement, req.Values)
	if err != nil {
		return badInput(err)
	}
	if err := req.fetchCharts(m.Profile, placement); err != nil {
		return err
	}
	if plane := placement.Plane; !req.Upgrade && plane != nil && plane.Release != nil && plane.Release.DeployedVersion != "" {
		if offered := req.Charts[plane.Component.Chart].AppVersion(); offered != "" && offered != plane.Release.DeployedVersion {
			return badInput(fmt.Errorf("%s %s is installed already; meshctl upgrade takes it to %s", m.Profile.Name, plane.Release.DeployedVersion, offered))
		}
	}
	if err := d.forgetOtherJob(m.Profile.Name, setting); err != nil {
		return err
	}
	if req.Restart {
		r.gatherEvidence(ctx, v.inv, m, nil, "")
	}
	change, err := r.prepareReleases(ctx, d, m, placement, given)
	if err != nil {
		return err
	}
	if err := r.render(ctx, d, placement); err != nil {
		return err
	}
	setting.RecordKind = helm.RecordKind(r.options.HelmDriver)
	d.plan = plan.Deploy(v.inv, m, req.DeployRequest, placement, change, setting)
	return nil
}

// forgetOtherJob keeps a run from resuming one that had other charts or values: its baseline and its backup would be out of date.
func (d *decision) forgetOtherJob(mesh string, setting plan.Setting) error {
	sum := sha256.New()
	encoder := json.NewEncoder(sum)
	req := d.request.Deploy
	err := errors.Join(encoder.Encode(req.Values), encoder.Encode(req.Revision))
	for _, name := range slices.Sorted(maps.Keys(req.Charts)) {
		err = errors.Join(err, encoder.Encode(req.Charts[name].Files))
	}
	d.digest = hex.EncodeToString(sum.Sum(nil)[:4])
	if earlier := d.earlier[mesh]; earlier != nil && earlier.Digest != d.digest {
		d.earlier[mesh] = &runRecord{Started: d.inv.Time, AnchorKey: earlier.AnchorKey}
		delete(setting.Ledgers, mesh)
	}
	return err
}

func (req *deployRequest) fetchCharts(profile *model.Profile, placement *plan.Placement) (err error) {
	names := []string{profile.ControlPlane().Chart}
	for _, release := range placement.Releases {
		names = append(names, release.Component.Chart)
	}
	if req.Charts == nil {
		if req.Charts, err = req.fetch(profile, placement, names); errors.As(err, new(*helm.FetchError)) {
			return err
		} else if err != nil {
			return badInput(err)
		}
	}
	for _, name := range names {
		if req.Charts[name] == nil {
			return badInput(fmt.Errorf("the cluster now has a release of chart %s, which the plan does not cover; make a new plan", name))
		}
	}
	for _, chart := range req.Charts {
		if chart == nil {
			return badInput(errors.New("the plan holds an empty chart"))
		} else if err := chart.Open(); err != nil {
			return badInput(err)
		}
	}
	return nil
}

func (req *deployRequest) fetch(profile *model.Profile, placement *plan.Placement, names []string) (map[string]*helm.Chart, error) {
	version, installed := req.version, ""
	if placement.Plane != nil {
		installed = placement.Plane.Version
	}
	source := req.source
	for _, repository := range profile.Repositories {
		// With no version asked for, an upgrade stays on the channel that it is on.
		if known := cmp.Or(version, installed); source == "" && (repository.Versions == "" || known != "" && repository.Versions.Matches(known)) {
			source = repository.URL
		}
	}
	if source == "" {
		return nil, fmt.Errorf("the profile of %s names no repository; use --charts", profile.Name)
	}
	spellings := func(version string) []string {
		versions := []string{version, strings.TrimPrefix(version, "v")}
		if dated, ok := strings.CutPrefix(version, profile.Versions.DatedPrefix); ok && profile.Versions.DatedPrefix != "" {
			versions = append(versions, "20"+dated)
		}
		return versions
	}
	if version != "" {
		return helm.Fetch(source, names, spellings(version))
	}
	if !req.Upgrade && installed != "" {
		// A repeated install is no upgrade.
		if charts, err := helm.Fetch(source, names, spellings(installed)); err == nil || errors.As(err, new(*helm.FetchError)) {
			return charts, err
		}
	}
	return helm.Fetch(source, names, nil)
}

// prepareReleases layers each release's values: earlier ones, then what the profile implies, then the flags.
func (r *Runner) prepareReleases(ctx context.Context, d *decision, m *cleanup.Mesh, placement *plan.Placement, given map[string]helm.Values) (change *model.IdentityChange, err error) {
	req := d.request.Deploy
	d.releases = map[string]*helm.Deployment{}
	for _, target := range placement.Releases {
		c := target.Component
		release := d.records.NewDeployment(r.client, d.inv.Snapshot, target, req.Charts[c.Chart])
		d.releases[target.Path()] = release
		isPlane := c.Role == model.RoleControlPlane
		if isPlane && placement.Beside != nil {
			release.Values = d.records.UserValues(placement.Beside.Release)
			delete(release.Values, m.Profile.Revisions.TagsValue)
		}
		if isPlane && target.Existing == nil && placement.Plane != nil && m.Profile.Identity != nil {
			if release.Values, err = r.liveSettings(ctx, m.Profile.Identity, release); err != nil {
				return nil, err
			}
		}
		implied, err := impliedValues(m.Profile, placement, c, req.DeployRequest)
		if err != nil {
			return nil, badInput(fmt.Errorf("profile %s: %w", m.Profile.Name, err))
		}
		release.Values = helm.Merge(helm.Merge(release.Values, implied), given[c.Name])
		release.UnreadValues = release.Chart.Unmentioned(given[c.Name])
		if isPlane && m.Profile.Identity != nil {
			// A control plane that has never been deployed has issued nothing.
			running := placement.Plane != nil && (target.Existing == nil || target.Existing.EverDeployed())
			if change, err = r.settleIdentity(ctx, d, m.Profile.Identity, release, given[c.Name], running); err != nil {
				return nil, err
			}
		}
	}
	return change, nil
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
