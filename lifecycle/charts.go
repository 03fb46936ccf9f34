package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/meshctl/meshctl/checks"
	"github.com/meshctl/meshctl/internal/helm"
	"github.com/meshctl/meshctl/internal/prose"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

func (c Charts) versionsByComponent() (map[string]string, error) {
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

// fetchCharts gets the charts, unless the request has them already, and sets aside the releases that their version has retired.
func (r *Runner) fetchCharts(ctx context.Context, req *deployRequest, profile *model.Profile, placement *plan.Placement) error {
	if req.Charts == nil {
		charts, err := r.download(ctx, func() (map[string]*helm.Chart, error) { return req.fetch(profile, *placement) })
		if errors.As(err, new(*helm.FetchError)) || ctx.Err() != nil {
			return err
		} else if err != nil {
			return badInput(err)
		}
		req.Charts, req.Installed = charts, r.installedCharts(ctx, *req, profile, *placement, charts[profile.ControlPlane().Chart])
	}
	for _, chart := range slices.Concat(slices.Collect(maps.Values(req.Charts)), slices.Collect(maps.Values(req.Installed))) {
		if chart == nil {
			return badInput(errors.New("the plan holds an empty chart"))
		} else if err := chart.Open(); err != nil {
			return badInput(err)
		}
	}
	lead, all := req.Charts[profile.ControlPlane().Chart], placement.Releases
	placement.Releases = nil
	for _, release := range all {
		switch c := release.Component; {
		case req.Charts[c.Chart] != nil:
			placement.Releases = append(placement.Releases, release)
		case lead != nil && checks.Lacks(profile, c, lead.AppVersion()):
			placement.Retired = append(placement.Retired, release)
		default:
			return badInput(fmt.Errorf("the cluster now has a release of chart %s, which the plan does not cover; make a new plan", c.Chart))
		}
	}
	return nil
}

// installedCharts looks in the source for the version that runs without a record. Only it can tell a setting from an old default.
func (r *Runner) installedCharts(ctx context.Context, req deployRequest, profile *model.Profile, placement plan.Placement, lead *helm.Chart) map[string]*helm.Chart {
	plane := placement.Plane
	if plane == nil || plane.Release != nil || plane.Version == "" || plane.Version == lead.AppVersion() {
		return nil
	}
	req.version, req.chartVersions = plane.Version, nil
	// Without it, the comparison falls back on what operators usually change.
	charts, _ := r.download(ctx, func() (map[string]*helm.Chart, error) { return req.fetch(profile, placement) })
	return charts
}

// download stops waiting at an interrupt or at the timeout. Helm's clients take no context, so the transfer itself runs out on its own.
func (r *Runner) download(ctx context.Context, fetch func() (map[string]*helm.Chart, error)) (map[string]*helm.Chart, error) {
	var charts map[string]*helm.Chart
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
		return nil, context.Cause(ctx)
	case <-time.After(r.options.Timeout):
		return nil, &helm.FetchError{Source: "their source", Err: fmt.Errorf("timed out after %s", r.options.Timeout)}
	}
}

func (req *deployRequest) fetch(profile *model.Profile, placement plan.Placement) (map[string]*helm.Chart, error) {
	for name := range req.chartVersions {
		if profile.Component(name) == nil {
			return nil, errors.New("--chart-version: " + prose.Unknown("component", name, profile.ComponentNames()))
		}
	}
	source, lead, err := req.fetchLead(profile, placement)
	if err != nil {
		return nil, err
	}
	charts := map[string]*helm.Chart{profile.ControlPlane().Chart: lead}
	for _, release := range placement.Releases {
		c := release.Component
		switch version := req.chartVersions[c.Name]; {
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
func (req *deployRequest) fetchLead(profile *model.Profile, placement plan.Placement) (*helm.Source, *helm.Chart, error) {
	plane, installed := profile.ControlPlane(), ""
	if placement.Plane != nil {
		installed = placement.Plane.Version
	}
	version, location := cmp.Or(req.chartVersions[plane.Name], req.version), req.source
	for _, repository := range profile.Repositories {
		// With no version asked for, an upgrade stays on the channel that it is on.
		if known := cmp.Or(version, installed); location == "" && (repository.Versions == "" || known != "" && repository.Versions.Matches(known)) {
			location = repository.URL
		}
	}
	if location == "" {
		return nil, nil, fmt.Errorf("the profile of %s names no repository; use --charts", profile.Name)
	}
	source, err := helm.OpenSource(location)
	if err != nil {
		return nil, nil, err
	}
	if version == "" && !req.Upgrade && installed != "" {
		// A repeated install is no upgrade.
		if lead, err := source.Lead(plane.Chart, spellings(profile.Versions, installed)); err == nil || errors.As(err, new(*helm.FetchError)) {
			return source, lead, err
		}
	}
	lead, err := source.Lead(plane.Chart, spellings(profile.Versions, version))
	return source, lead, err
}

// spellings returns the ways in which a chart may give a version.
func spellings(rules model.Versions, version string) []string {
	if version == "" {
		return nil
	}
	versions := []string{version, strings.TrimPrefix(version, "v"), rules.NumberedPrefix + version}
	if dated, ok := strings.CutPrefix(version, rules.DatedPrefix); ok && rules.DatedPrefix != "" {
		versions = append(versions, "20"+dated)
	}
	return slices.Compact(versions)
}

// guesses warns of the charts that nothing firmly ties to the control plane's version.
func (req *deployRequest) guesses(placement *plan.Placement) (findings model.Findings) {
	for _, release := range placement.Releases {
		if c := release.Component; req.Charts[c.Chart].Guessed {
			findings = append(findings, model.Finding{
				Code: model.GuessedVersion, Severity: model.Warning, Object: model.NamespaceRef(release.Namespace),
				Message: fmt.Sprintf("That chart %s %s belongs with this control plane is a guess, from its date or its folder.", c.Chart, release.ChartVersion),
				Remedy:  "To choose its version, add --chart-version " + c.Name + ":VERSION.",
			})
		}
	}
	return findings
}
