package ops

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/deploy"
	"github.com/meshctl/meshctl/internal/gitops"
	"github.com/meshctl/meshctl/internal/helm"
	"github.com/meshctl/meshctl/internal/input"
	"github.com/meshctl/meshctl/internal/observe"
	"github.com/meshctl/meshctl/internal/rules/verify"
	"github.com/meshctl/meshctl/internal/run"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

// recordedMesh returns a mesh and its releases, for a command that goes by Helm's records alone.
func recordedMesh(o *observe.Observer, v observe.View, name string) (*cleanup.Mesh, []*helm.Deployment, error) {
	m, err := o.FindMesh(v, name)
	if err != nil {
		return nil, nil, err
	}
	var releases []*helm.Deployment
	var unrecorded []*cleanup.Part
	if m != nil {
		releases, unrecorded = deploy.Installed(o, v, m)
	}
	switch err := unknownIfUnread(v.Inv, releases); {
	case err != nil:
		return nil, nil, err
	case len(unrecorded) > 0:
		return nil, nil,
			input.Badf("component %s of %s was installed without Helm, so it has no record; take it over first: "+
				"meshctl upgrade %[2]s --version %s --adopt", unrecorded[0].Component.Name, m.Profile.Name, m.Version())
	case len(releases) == 0:
		return nil, nil, input.Badf("no %s is installed", cmp.Or(name, "mesh"))
	}
	return m, releases, nil
}

// Export describes an installed mesh as an installation file. It only reads.
type Export struct {
	Mesh string
	// Source is where the charts are, and Named what the file calls that place.
	Source, Named string
	// Format, unless empty, is that of a controller's objects.
	Format gitops.Format
}

// Run returns a result also with an error, and the file only if that gives the releases as they are.
func (x Export) Run(ctx context.Context, e *run.Engine) (file deploy.Exported, result *run.Result, err error) {
	result = &run.Result{}
	if err := knownMesh(e, x.Mesh); err != nil {
		return file, result, err
	}
	records, _ := e.Jobs(ctx)
	err = e.Inspect(ctx, observe.Look{Manifests: true}, func(v observe.View) error {
		v, unknown, err := withCheckout(ctx, e, v, x.Source)
		if err != nil {
			return err
		}
		m, releases, err := recordedMesh(e.Observer, v, x.Mesh)
		if err != nil && len(unknown) > 0 {
			return input.Badf("%s", unknown[0].Message)
		}
		if err != nil {
			return err
		}
		result.Title = "Export " + m.Profile.Name + " " + m.Version()
		for _, release := range releases {
			if err := addFluxPatches(ctx, e.Observer, v.Inv, release); err != nil {
				return err
			}
			edits, err := release.Edits(ctx)
			if err != nil {
				return err
			}
			result.AddFindings(verify.HandEdits(release.Path(), edits, model.Warning,
				"The file does not have this edit.")...)
		}
		exporter := deploy.Exporter{
			Observer: e.Observer, View: v, Mesh: m, Releases: releases, Source: x.Source, Named: x.Named,
			Timeout: e.Timeout,
		}
		exported, err := exporter.Export(ctx)
		if err != nil {
			return err
		}
		exported.Findings.Accept(e.Allow)
		result.AddFindings(plan.AsErrors(exported.Findings)...)
		if result.Findings.Has(model.Error) {
			if blocked := e.Situation("export", v, records).InProgress(m.Profile.Name, nil); blocked != nil {
				result.Findings = plan.AsErrors(blocked.Plan.Findings)
			}
			return errors.New("the file would not give the releases as they are, so none was written")
		}
		if x.Format != "" {
			if err := exported.Convert(ctx, m, x.Format, v.Inv.KubernetesVersion); err != nil {
				return err
			}
		}
		file, result.Notes, result.Status = exported, exported.Notes, run.Succeeded
		return nil
	})
	return file, result, run.InterruptionOr(ctx, err)
}

// addFluxPatches gives a release the patches and images of the HelmRelease that installed it.
func addFluxPatches(ctx context.Context, o *observe.Observer, inv *cleanup.Inventory, release *helm.Deployment) error {
	for _, manager := range cleanup.ManagersOf(inv, nil, []*model.Release{release.Existing}) {
		content, err := o.Client.Get(ctx, manager.Ref)
		if err != nil {
			return fmt.Errorf("read %s: %w", manager.Ref, err)
		}
		overlay, err := gitops.OverlayOf(content)
		if err != nil {
			return input.Badf("%s: %w", manager.Ref, err)
		} else if len(release.Overlay.Patches)+len(release.Overlay.Images) == 0 {
			release.Overlay.Patches, release.Overlay.Images = overlay.Patches, overlay.Images
		}
	}
	if err := helm.CheckPatches(release.Overlay.Patches); err != nil {
		return input.Badf("release %s: %w", release.Path(), err)
	}
	return nil
}
