package lifecycle

import (
	"cmp"
	"context"
	"os"

	"github.com/meshctl/meshctl/internal/files"
	"github.com/meshctl/meshctl/internal/input"
	"github.com/meshctl/meshctl/internal/installation"
	"github.com/meshctl/meshctl/internal/ops"
	"github.com/meshctl/meshctl/internal/run"
	"github.com/meshctl/meshctl/plan"
)

// File names an installation file.
type File struct {
	Path string
	// Charts, unless empty, is the source of the charts in place of the file's.
	Charts string
}

// ApplyRequest asks for a mesh to be made equal to a file. The switches are those of an upgrade.
type ApplyRequest struct {
	File
	Adopt, Restart, NoRollback bool
	// Prune, unless nil, removes the components that the file does not list, with an uninstall's choices.
	Prune *plan.UninstallRequest
}

// ApplyFile installs or upgrades a mesh until the cluster equals a file.
func (r *Runner) ApplyFile(ctx context.Context, req ApplyRequest) (*Report, error) {
	op := &ops.Apply{Path: req.Path, Source: req.Charts, Prune: req.Prune}
	op.Adopt, op.Restart, op.NoRollback = req.Adopt, req.Restart, req.NoRollback
	return r.change(ctx, *r.engine, op, nil)
}

// Diff compares the cluster with a file or, if its path is empty, with the meshes' own releases. It changes nothing.
// If they differ, the report's status is Failed and no error is returned.
func (r *Runner) Diff(ctx context.Context, file File) (*Report, error) {
	if r.fleet != nil {
		return r.everywhere(ctx, "diff", func(one *Runner) (*Report, error) { return one.Diff(ctx, file) })
	}
	result, err := ops.Diff{Path: file.Path, Source: file.Charts}.Run(ctx, r.engine)
	return r.finish("diff", result, err)
}

// Export describes an installed mesh, in the report's Document. If the file has a path, it is saved there instead.
// A file that is there already, with other content, is replaced only if Options.Confirm agrees.
func (r *Runner) Export(ctx context.Context, mesh string, file File) (*Report, error) {
	if r.fleet != nil && file.Path != "" {
		return r.finish("export", &run.Result{}, input.Badf("--out is for one cluster; name it with --context"))
	} else if r.fleet != nil {
		return r.everywhere(ctx, "export", func(one *Runner) (*Report, error) { return one.Export(ctx, mesh, file) })
	}
	source, err := installation.SourceFor(file.Path, file.Charts)
	if err != nil {
		return r.finish("export", &run.Result{}, err)
	}
	text, result, err := ops.Export{Mesh: mesh, Source: file.Charts, Named: source}.Run(ctx, r.engine)
	if err == nil && file.Path != "" {
		err, text = r.save(file.Path, text, result), ""
	}
	report, err := r.finish("export", result, err)
	report.Document = text
	return report, err
}

func (r *Runner) save(path, text string, result *run.Result) error {
	if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() && info.Size() > 0 {
		// One that is longer, or cannot be read, differs.
		if held, _ := files.Read(path, int64(len(text))); string(held) == text {
			result.AddNotes("Unchanged: " + path)
			return nil
		}
		asking := newReport("export", r.engine.ClusterName, result)
		asking.Status = Planned
		asking.Notes = append(asking.Notes, "This replaces "+path+", which has other content, comments and all.")
		if r.options.Confirm == nil || !r.options.Confirm(asking) {
			result.Status, result.Refusal = run.Blocked, path+" has other content; add --yes to replace it"
			return nil
		}
	}
	if err := files.WritePrivate(path, []byte(text)); err != nil {
		return input.Bad(err)
	}
	result.AddNotes("Saved: " + path)
	return nil
}

// Template renders a file without a cluster, for a version of Kubernetes such as "1.34.0". The report's Document has
// the manifests, with placeholders for what is secret or generated, and its Images are all that they need.
// Of the options, only the profiles and the timeout count.
func Template(ctx context.Context, file File, kubernetesVersion string, options Options) (*Report, error) {
	result := &run.Result{Status: run.Succeeded}
	printed, err := ops.Template(ctx, file.Path, file.Charts, kubernetesVersion, options.ProfileFiles,
		cmp.Or(options.Timeout, defaultTimeout))
	if err != nil {
		return finish("template", "", result, err)
	}
	result.AddFindings(printed.Findings...)
	result.AddNotes(printed.Notes...)
	report, err := finish("template", "", result, nil)
	report.Document, report.Images = printed.Manifests, printed.Images
	return report, err
}
