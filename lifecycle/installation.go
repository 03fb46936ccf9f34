package lifecycle

import (
	"cmp"
	"context"
	"slices"

	"github.com/meshctl/meshctl/internal/helm"
	"github.com/meshctl/meshctl/internal/ops"
	"github.com/meshctl/meshctl/internal/prose"
	"github.com/meshctl/meshctl/internal/run"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

// File names an installation file.
type File struct {
	Path string
	// Charts, unless empty, is the source of the charts in place of the file's.
	Charts string
	// Environment, unless empty, picks one of the file's. Otherwise the cluster's name does.
	Environment string
}

func (f File) choice() ops.FileChoice {
	return ops.FileChoice{Path: f.Path, Source: f.Charts, Environment: f.Environment, Shared: helm.NewSources()}
}

// ApplyRequest asks for a mesh to be made equal to a file. The switches are those of an upgrade.
type ApplyRequest struct {
	File
	Adopt, Restart, NoRollback bool
	// Prune, unless nil, removes the components that the file does not list, with an uninstall's choices.
	Prune *plan.UninstallRequest
	// Pacing and Only are for a file whose strategy is a canary, as in a CanaryRequest.
	Pacing
	Only []string
}

// ApplyFile installs or upgrades a mesh until the cluster equals a file.
func (r *Runner) ApplyFile(ctx context.Context, req ApplyRequest) (*Report, error) {
	op := &ops.Apply{FileChoice: req.choice(), Prune: req.Prune, Pacing: run.Pacing(req.Pacing), Only: req.Only}
	op.Adopt, op.Restart, op.NoRollback = req.Adopt, req.Restart, req.NoRollback
	return r.change(ctx, *r.engine, op, nil)
}

// Diff compares the cluster with a file or, if its path is empty, with the meshes' own releases. It changes nothing.
// If they differ, the report's status is Failed and no error is returned.
func (r *Runner) Diff(ctx context.Context, file File) (*Report, error) {
	op := ops.Diff(file.choice())
	diff := func(one *Runner) (*Report, error) {
		result, err := op.Run(ctx, one.engine)
		return one.finish("diff", result, err)
	}
	if r.fleet != nil {
		return r.everywhere(ctx, "diff", diff)
	}
	return diff(r)
}

// Template renders a file without a cluster, for a version of Kubernetes such as "1.34.0". The report's Document has
// the manifests, with placeholders for what is secret or generated, and its Images are all that they need.
// Of the options, only the profiles and the timeout count.
func Template(ctx context.Context, file File, kubernetesVersion string, options Options) (*Report, error) {
	return render(ctx, "template", file, offline(kubernetesVersion, options))
}

// Images is Template without the Document. It covers all of the file's environments, unless one is picked.
func Images(ctx context.Context, file File, kubernetesVersion string, options Options) (*Report, error) {
	report, err := render(ctx, "images", file, offline(kubernetesVersion, options))
	report.Document = ""
	return report, err
}

func offline(kubernetesVersion string, options Options) ops.Offline {
	return ops.Offline{
		KubernetesVersion: kubernetesVersion, ProfileFiles: options.ProfileFiles,
		Timeout: cmp.Or(options.Timeout, defaultTimeout),
	}
}

func render(ctx context.Context, command string, file File, o ops.Offline) (*Report, error) {
	result := &run.Result{Status: run.Succeeded}
	printed, err := o.Template(ctx, file.choice(), command == "images")
	if err != nil {
		return finish(command, "", result, err)
	}
	result.AddFindings(printed.Findings...)
	result.AddNotes(printed.Notes...)
	report, err := finish(command, "", result, nil)
	report.Document, report.Images = printed.Manifests, printed.Images
	return report, err
}

// DiffFiles compares a file with an earlier one, as Template would render them. If they differ, the report's status is
// Failed and no error is returned. For files with environments, its Environments hold a report for each.
func DiffFiles(
	ctx context.Context, file File, earlier, kubernetesVersion string, options Options,
) (*Report, error) {
	comparisons, err := offline(kubernetesVersion, options).Against(ctx, file.choice(), earlier)
	if err != nil {
		return finish("diff", "", &run.Result{}, err)
	} else if comparisons[0].Environment == "" {
		return finish("diff", "", comparisons[0].Result, nil)
	}
	whole := newReport("diff", "", &run.Result{Title: comparisons[0].Title, Status: run.Succeeded})
	var differing []string
	for _, c := range comparisons {
		one := newReport("diff", "", c.Result)
		if one.Environment, whole.Environments = c.Environment, append(whole.Environments, one); one.Status == Failed {
			differing = append(differing, c.Environment)
			whole.Status, whole.Error = Failed, "the files differ for "+prose.Some(differing, 10)
		}
	}
	if slices.ContainsFunc(comparisons, func(c ops.Comparison) bool { return c.Findings.Has(model.Blocker) }) {
		whole.Error += ops.Blocking
	}
	return whole, nil
}
