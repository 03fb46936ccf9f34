package ops

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/meshctl/meshctl/checks"
	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/deploy"
	"github.com/meshctl/meshctl/internal/helm"
	"github.com/meshctl/meshctl/internal/input"
	"github.com/meshctl/meshctl/internal/installation"
	"github.com/meshctl/meshctl/internal/observe"
	"github.com/meshctl/meshctl/internal/prose"
	"github.com/meshctl/meshctl/internal/rules/verify"
	"github.com/meshctl/meshctl/internal/run"
	"github.com/meshctl/meshctl/internal/store"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

// Diff compares the cluster with an installation file or, without one, with its own releases. It only reads.
type Diff FileChoice

// Run returns a result also with an error. If there is a difference, the result is Failed without one.
func (d Diff) Run(ctx context.Context, e *run.Engine) (*run.Result, error) {
	result, apply := &run.Result{}, &Apply{FileChoice: FileChoice(d)}
	if d.Path != "" {
		if err := apply.Prepare(ctx, e); err != nil {
			return result, err
		}
		if result.AddFindings(apply.strays(e.Allow)...); result.Findings.Has(model.Blocker) {
			result.Title, result.Status = "Compare "+apply.File.Mesh+" with "+d.Path, run.Blocked
			return result, nil
		}
	}
	records, err := e.Jobs(ctx)
	if err != nil {
		return result, run.InterruptionOr(ctx, err)
	}
	var underWay []*store.Record
	err = e.Inspect(ctx, observe.Look{Manifests: true}, func(v observe.View) error {
		v, unknown, err := withCheckout(ctx, e, v, cmp.Or(d.Source, cmp.Or(apply.File, &installation.File{}).Charts))
		if result.AddFindings(unknown...); err != nil {
			return err
		} else if len(unknown) > 0 && d.Path != "" {
			return errors.New("the answer would be incomplete")
		}
		underWay = slices.DeleteFunc(slices.Clone(records), func(job *store.Record) bool {
			return job.Staged == nil || job.Outlived(v.Inv, e.Profiles)
		})
		now := &run.Situation{Observer: e.Observer, View: v, Settings: e.Settings}
		if unseen := unseenInstalls(v.Inv); len(unseen) > 0 {
			result.AddFindings(plan.AsErrors(unseen)...)
			return fmt.Errorf("the answer would be incomplete: %s", unseen[0].Message)
		}
		var releases []*helm.Deployment
		if d.Path == "" {
			releases = installedReleases(now, result)
		} else if releases, err = compareWithFile(ctx, now, apply, result); err != nil {
			return err
		}
		if err := unknownIfUnread(v.Inv, releases); err != nil {
			result.Findings = nil
			return err
		}
		return reportHandEdits(ctx, releases, result)
	})
	if err != nil {
		return result, run.InterruptionOr(ctx, err)
	}
	// Where a job stands explains differences, and is none itself.
	for _, job := range underWay {
		result.AddFindings(locate(ctx, e, job, records, model.Info))
	}
	result.Status = run.Succeeded
	if differences := verify.Problems(result.Findings, false); differences > 0 {
		result.Status, result.Refusal = run.Failed, "the cluster differs in "+prose.Count(differences, "place")
	}
	return result, nil
}

func installedReleases(now *run.Situation, result *run.Result) (all []*helm.Deployment) {
	result.Title = "Compare the cluster with its releases"
	for _, profile := range now.Profiles {
		releases, unrecorded := deploy.Installed(now.Observer, now.View, cleanup.FindMesh(now.Inv, profile))
		all = append(all, releases...)
		for _, part := range unrecorded {
			result.AddFindings(model.Finding{
				Code: model.Unverified, Severity: model.Warning, Object: model.NamespaceRef(part.Namespace),
				Message: fmt.Sprintf("Component %s of %s has no Helm record to be compared with.", part.Component.Name,
					profile.Name),
			})
		}
	}
	result.AddNotes("Compared " + prose.Count(len(all), "release") + ".")
	return all
}

func compareWithFile(
	ctx context.Context, now *run.Situation, apply *Apply, result *run.Result,
) ([]*helm.Deployment, error) {
	result.Title = fmt.Sprintf("Compare %s with %s", apply.File.Mesh, apply.Path)
	if name := apply.File.Environment; name != "" {
		result.AddNotes("Compared with environment " + name + ".")
	}
	want, unlisted, err := apply.place(now)
	if err != nil {
		return nil, err
	}
	want.OnlyCompared = true
	rendered, err := apply.render(ctx, now, want)
	if err != nil {
		return nil, err
	}
	if retired := want.Placement.Retired; len(retired) > 0 {
		return nil, input.Badf("%s %s no longer has the component %s", apply.File.Mesh, apply.File.Version,
			retired[0].Component.Name)
	}
	var releases []*helm.Deployment
	for _, target := range want.Placement.Releases {
		release := rendered.ByPath[target.Path()]
		releases = append(releases, release)
		values, _ := release.ChangedValues()
		result.AddFindings(verify.Drift(cleanup.Changes(now.Inv, want.Mesh.Profile, &release.Rendering),
			release.Drift(), values)...)
		result.AddFindings(deploy.Warnings(release)...)
	}
	for _, part := range unlisted {
		f := verify.UnlistedDrift(part)
		if apply.File.Canary && part.Role() == model.RoleControlPlane {
			f.Message = fmt.Sprintf("Revision %s, at %s, is still installed.", part.Revision, part.Deployed())
			f = f.Advised("Apply the file to finish the canary.")
			if checks.CompareVersions(part.Deployed(), apply.File.Version) > 0 {
				f = f.Advised("It is newer than the file. If a canary to it is under way, apply the file with --abort.")
			}
		}
		result.AddFindings(f)
	}
	return releases, nil
}

// showInstalls are the types without which a release, or an install that has none, could lie unseen.
var showInstalls = []model.Type{model.TypeSecret, model.TypeConfigMap, model.TypeDeployment}

// unseenInstalls blocks wherever "not installed" would be a guess.
func unseenInstalls(inv *cleanup.Inventory) model.Findings {
	return slices.DeleteFunc(checks.Gaps(inv, model.Blocker, showInstalls...), func(f model.Finding) bool {
		return f.Severity != model.Blocker
	})
}

// unknownIfUnread fails if a release, or a kind of object that one has, could lie unseen.
func unknownIfUnread(inv *cleanup.Inventory, releases []*helm.Deployment) error {
	vital := slices.Clone(showInstalls)
	for _, release := range releases {
		for _, o := range cmp.Or(release.Existing, &model.Release{}).Objects {
			vital = append(vital, o.Type())
		}
	}
	unreadable := checks.UnreadableReleases(inv, func(r *model.Release) bool {
		return len(releases) == 0 || slices.ContainsFunc(releases, func(other *helm.Deployment) bool {
			return other.Namespace == r.Namespace
		})
	})
	for _, f := range slices.Concat(checks.Gaps(inv, model.Blocker, vital...), unreadable) {
		if f.Severity == model.Blocker {
			return fmt.Errorf("the answer would be incomplete: %s", f.Message)
		}
	}
	return nil
}

func reportHandEdits(ctx context.Context, releases []*helm.Deployment, result *run.Result) error {
	edits := make([][]model.Loss, len(releases))
	var group errgroup.Group
	for i, release := range releases {
		group.Go(func() (err error) {
			edits[i], err = release.Edits(ctx)
			return err
		})
	}
	err := group.Wait()
	for i, release := range releases {
		const advice = "Undo the edit, or give it a place in the release's values or in the installation file."
		result.AddFindings(verify.HandEdits(release.Path(), edits[i], model.Error, advice)...)
	}
	return err
}
