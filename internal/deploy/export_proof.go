package deploy

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/helm"
	"github.com/meshctl/meshctl/internal/input"
	"github.com/meshctl/meshctl/internal/installation"
	"github.com/meshctl/meshctl/internal/observe"
	"github.com/meshctl/meshctl/internal/prose"
	"github.com/meshctl/meshctl/internal/rules/verify"
	"github.com/meshctl/meshctl/model"
)

// chartTime is how long an export waits for charts, which it can do without.
const chartTime = 30 * time.Second

// Exporter writes the installation file of some installed releases, and proves it.
type Exporter struct {
	*observe.Observer
	observe.View
	Mesh     *cleanup.Mesh
	Releases []*helm.Deployment
	// Source is where the charts are, or "" for the vendor's repository. Named is what the file calls that.
	Source, Named string
	Timeout       time.Duration
}

// Exported is a file, and what rendering it has shown.
type Exported struct {
	Text     string
	File     *installation.File
	Notes    []string
	Findings model.Findings

	charts map[string]*helm.Chart
}

// Export reads back the text that it returns, renders that, and compares the result with the releases.
func (x Exporter) Export(ctx context.Context) (e Exported, err error) {
	draft, _, err := describe(x.Mesh.Profile, x.Releases)
	if err != nil {
		return e, err
	}
	charts, err := x.charts(ctx, draft, &e)
	if err != nil {
		return e, err
	}
	file, notes, err := describe(x.Mesh.Profile, x.Releases)
	if err != nil {
		return e, err
	}
	file.Charts, e.Notes = x.Named, notes
	if e.Text, err = file.Text(notes); err != nil {
		return e, err
	}
	if file, err = installation.Parse([]byte(e.Text), "", x.Profiles); err != nil {
		return e, fmt.Errorf("the file could not be read back: %w", err)
	}
	e.File, e.charts, file.Charts = file, charts, x.Named
	return e, x.prove(ctx, &Inputs{File: file, Charts: charts}, &e)
}

// charts returns each release's chart by path: the real one, which the release then goes by, or else Helm's copy.
func (x Exporter) charts(ctx context.Context, draft *installation.File, e *Exported) (map[string]*helm.Chart, error) {
	want, _, err := Place(x.Inv, x.Mesh, draft)
	if err != nil {
		return nil, err
	}
	in := FromFile(draft, x.Source)
	fetchErr := in.Fetch(ctx, want, min(x.Timeout, chartTime))
	if ctx.Err() != nil || x.Source != "" && input.IsBad(fetchErr) {
		return nil, fetchErr
	}
	charts := map[string]*helm.Chart{}
	var unproved []string
	for _, release := range x.Releases {
		if chart := in.chartOf(release.Rendering); chart != nil && fetchErr == nil {
			charts[release.Path()], release.Chart = chart, chart
		} else if chart = release.RecordedChart(); chart != nil {
			charts[release.Path()] = chart
		} else {
			unproved = append(unproved, release.Path())
		}
	}
	if fetchErr != nil {
		message := "The charts could not be had, so the file was rendered with Helm's copies of them."
		if len(unproved) > 0 {
			message += " Those lack subcharts, so it is unverified for " + prose.Some(unproved, 5) + "."
		}
		e.Findings = append(e.Findings, model.Finding{Code: model.Unverified, Severity: model.Info, Message: message}.
			Advised("To have it proved against the real ones, say where they are with --charts."))
	}
	return charts, nil
}

func (x Exporter) prove(ctx context.Context, in *Inputs, e *Exported) error {
	want, _, err := Place(x.Inv, x.Mesh, in.File)
	if err != nil {
		return err
	}
	want.recordedIdentity = true
	want.Placement.Releases = slices.DeleteFunc(want.Placement.Releases, func(target model.Rendering) bool {
		return in.chartOf(target) == nil
	})
	for _, release := range x.Releases {
		// Flux keeps its patches outside the release, so no marker could bring a secret one back.
		listed := want.Listed[release.Path()]
		if _, overlay := x.Records.Settings(release.Existing); len(overlay.Patches) == 0 &&
			slices.ContainsFunc(listed.Patches, func(p helm.Patch) bool { return p.Patch == helm.FromCluster }) {
			listed.Patches = release.Overlay.Patches
			want.Listed[release.Path()] = listed
			e.Notes = append(e.Notes, "Release "+release.Path()+" does not hold its secret patches. Give them by path.")
		}
	}
	rendered, err := in.Render(ctx, x.Observer, x.View, want, nil)
	if err != nil {
		return fmt.Errorf("the file could not be rendered: %w", err)
	}
	for _, target := range want.Placement.Releases {
		release := rendered.ByPath[target.Path()]
		values, _ := release.ChangedValues()
		changes := cleanup.Changes(x.Inv, x.Mesh.Profile, &release.Rendering)
		e.Findings = append(e.Findings, verify.Unexported(changes, release.Drift(), values)...)
	}
	return nil
}
