package deploy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/meshctl/meshctl/checks"
	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/helm"
	"github.com/meshctl/meshctl/internal/input"
	"github.com/meshctl/meshctl/internal/prose"
	"github.com/meshctl/meshctl/internal/rules/quirks"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

func (c Flags) versionsByComponent() (map[string]string, error) {
	versions := map[string]string{}
	for _, argument := range c.ChartVersions {
		component, version, _ := strings.Cut(argument, ":")
		if component == "" || version == "" || cmp.Or(versions[component], version) != version {
			return nil, fmt.Errorf("--chart-version %q is not COMPONENT:VERSION, once for each component", argument)
		}
		versions[component] = version
	}
	return versions, nil
}

// Fetch gets the charts, unless the inputs have them already, and sets aside the releases that their version has
// retired.
func (in *Inputs) Fetch(ctx context.Context, want Wanted, timeout time.Duration) error {
	if in.Charts == nil {
		charts, err := download(ctx, timeout, func() (map[string]*helm.Chart, error) { return in.fetch(want) })
		if err != nil {
			return badUnlessUnreachable(ctx, err)
		}
		in.Charts = charts
		in.Installed = in.installedCharts(ctx, want, timeout)
	}
	for _, charts := range []map[string]*helm.Chart{in.Charts, in.Installed} {
		for _, chart := range charts {
			if chart == nil {
				return input.Badf("the plan holds an empty chart")
			} else if err := chart.Open(); err != nil {
				return input.Bad(err)
			}
		}
	}
	return input.Bad(in.setAsideRetired(want.Mesh.Profile, want.Placement))
}

func badUnlessUnreachable(ctx context.Context, err error) error {
	if errors.As(err, new(*helm.FetchError)) || ctx.Err() != nil {
		return err
	}
	return input.Bad(err)
}

func (in *Inputs) chartOf(release model.Rendering) *helm.Chart {
	return cmp.Or(in.Charts[release.Path()], in.Charts[release.Component.Chart])
}

func (in *Inputs) setAsideRetired(profile *model.Profile, placement *plan.Placement) error {
	lead, all := in.Charts[profile.ControlPlane().Chart], placement.Releases
	placement.Releases = nil
	for _, release := range all {
		switch c := release.Component; {
		case in.chartOf(release) != nil:
			placement.Releases = append(placement.Releases, release)
		case lead != nil && checks.Lacks(profile, c, lead.AppVersion()):
			placement.Retired = append(placement.Retired, release)
		default:
			return fmt.Errorf("the cluster now has a release of chart %s, which the plan does not cover; "+
				"make a new plan", c.Chart)
		}
	}
	return nil
}

// installedCharts looks in the source for the version that runs without a record.
// Only it can tell a setting from an old default.
func (in *Inputs) installedCharts(ctx context.Context, want Wanted, timeout time.Duration) map[string]*helm.Chart {
	plane, lead := want.Placement.Plane, in.Charts[want.Mesh.Profile.ControlPlane().Chart]
	if plane == nil || plane.Release != nil || plane.Version == "" || plane.Version == lead.AppVersion() {
		return nil
	}
	running := &Inputs{source: in.source, version: plane.Version}
	// A transfer that has timed out goes on reading this.
	want.Placement = new(*want.Placement)
	// Without it, the comparison falls back on what operators usually change.
	charts, _ := download(ctx, timeout, func() (map[string]*helm.Chart, error) { return running.fetch(want) })
	return charts
}

// download stops waiting at an interrupt or at the timeout.
// Helm's clients take no context, so the transfer itself runs out on its own.
func download[T any](ctx context.Context, timeout time.Duration, fetch func() (T, error)) (none T, _ error) {
	var charts T
	fetched := make(chan error, 1)
	go func() {
		var err error
		charts, err = fetch()
		fetched <- err
	}()
	select {
	case err := <-fetched:
		return charts, err
	case <-ctx.Done():
		return none, context.Cause(ctx)
	case <-time.After(timeout):
		return none, &helm.FetchError{Source: "their source", Err: fmt.Errorf("timed out after %s", timeout)}
	}
}

func (in *Inputs) fetch(want Wanted) (map[string]*helm.Chart, error) {
	profile := want.Mesh.Profile
	for name := range in.chartVersions {
		if profile.Component(name) == nil {
			return nil, errors.New("--chart-version: " + prose.Unknown("component", name, profile.ComponentNames()))
		}
	}
	source, lead, err := in.fetchLead(want)
	if err != nil {
		return nil, err
	}
	charts := map[string]*helm.Chart{profile.ControlPlane().Chart: lead}
	plane := cmp.Or(want.Placement.Plane, want.Placement.Beside)
	stays := in.keepsVersion(want) && lead.IsAmong(deployedChart(plane, profile))
	for _, release := range want.Placement.Releases {
		c := release.Component
		if r := release.Existing; stays && r != nil && r.DeployedChart != "" && in.chartVersions[c.Name] == "" {
			// A gateway, say, can be at another version than its control plane.
			if chart, err := source.Named(c.Chart, r.DeployedChart); err == nil {
				charts[release.Path()] = chart
				continue
			}
		}
		switch own, version := want.Listed[release.Path()].ChartVersion, in.chartVersions[c.Name]; {
		case own != "":
			charts[release.Path()], err = source.Named(c.Chart, own)
			err = in.askedAt(want.Listed[release.Path()].Field()+".chartVersion", err)
		case charts[c.Chart] != nil:
		case version != "":
			charts[c.Chart], err = source.Named(c.Chart, version)
		case !checks.Lacks(profile, c, lead.AppVersion()):
			charts[c.Chart], err = source.Companion(c.Chart, pairedVersion(c, lead.AppVersion()))
		}
		if err != nil {
			return nil, err
		}
	}
	return charts, nil
}

func pairedVersion(c *model.Component, meshVersion string) string {
	for _, pair := range c.ChartVersions {
		if pair.Versions.Matches(meshVersion) {
			return pair.Chart
		}
	}
	return ""
}

// fetchLead finds the source, and in it the control plane's chart.
func (in *Inputs) fetchLead(want Wanted) (*helm.Source, *helm.Chart, error) {
	profile, placement := want.Mesh.Profile, want.Placement
	plane, installed := profile.ControlPlane(), ""
	if placement.Plane != nil {
		installed = placement.Plane.Version
	} else if want.Upgrade && placement.Beside != nil {
		installed = placement.Beside.Version
	}
	version, location := cmp.Or(in.chartVersions[plane.Name], in.version), in.source
	if location == "" {
		var err error
		// With no version asked for, an upgrade stays on the channel that it is on.
		if location, err = repositoryFor(profile, cmp.Or(version, installed)); err != nil {
			return nil, nil, err
		}
	}
	source, err := in.sources.Open(location)
	if err != nil {
		return nil, nil, err
	}
	if in.keepsVersion(want) {
		lead, err := source.Installed(plane.Chart, deployedChart(cmp.Or(placement.Plane, placement.Beside), profile),
			in.source != "")
		return source, lead, err
	}
	if version == "" && !want.Upgrade && installed != "" {
		// A repeated install is no upgrade.
		if lead, err := source.Lead(plane.Chart, spellings(profile.Versions, installed)); err == nil ||
			errors.As(err, new(*helm.FetchError)) {
			return source, lead, err
		}
	}
	lead, err := source.Lead(plane.Chart, spellings(profile.Versions, version))
	return source, lead, in.askedAt("version", err)
}

// askedAt names the line of the installation file that asks a source for what it lacks.
func (in *Inputs) askedAt(field string, err error) error {
	if err == nil || errors.As(err, new(*helm.FetchError)) {
		return err
	}
	return fmt.Errorf("%s%w", in.File.Where(field), err)
}

// keepsVersion reports whether an upgrade changes values, and names no version.
func (in *Inputs) keepsVersion(want Wanted) bool {
	named := cmp.Or(in.chartVersions[want.Mesh.Profile.ControlPlane().Name], in.version)
	return want.Upgrade && len(in.Values) > 0 && named == "" &&
		cmp.Or(want.Placement.Plane, want.Placement.Beside) != nil
}

// deployedChart returns the versions by which a source may offer the chart that a control plane has.
func deployedChart(plane *cleanup.Part, profile *model.Profile) []string {
	if r := plane.Release; r != nil {
		return []string{cmp.Or(r.DeployedChart, r.ChartVersion)}
	}
	return spellings(profile.Versions, cmp.Or(plane.Version, "unknown"))
}

// spellings returns the ways in which a chart may give a version.
func spellings(rules model.Versions, version string) []string {
	if version == "" {
		return nil
	}
	versions := []string{version, strings.TrimPrefix(version, "v"), rules.NumberedPrefix + version}
	if dated, ok := strings.CutPrefix(version, rules.DatedPrefix); ok && rules.DatedPrefix != "" {
		versions = append(versions, quirks.DatedChartVersion(dated))
	}
	return slices.Compact(versions)
}

// Guesses warns of the charts that nothing firmly ties to the control plane's version.
func (in *Inputs) Guesses(placement *plan.Placement) (findings model.Findings) {
	for _, release := range placement.Releases {
		if c := release.Component; in.chartOf(release).Guessed {
			advice := "To choose its version, add --chart-version " + c.Name + ":VERSION."
			if in.File != nil {
				advice = "To choose its version, give the component a chartVersion."
			}
			findings = append(findings, model.Finding{
				Code: model.GuessedVersion, Severity: model.Warning, Object: model.NamespaceRef(release.Namespace),
				Message: fmt.Sprintf("That chart %s %s belongs with this control plane is a guess, "+
					"from its date or its folder.", c.Chart, release.ChartVersion),
			}.Advised(advice))
		}
	}
	return findings
}
