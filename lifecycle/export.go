package lifecycle

import (
	"context"
	"errors"
	"os"
	"sync"

	"github.com/meshctl/meshctl/internal/files"
	"github.com/meshctl/meshctl/internal/gitops"
	"github.com/meshctl/meshctl/internal/input"
	"github.com/meshctl/meshctl/internal/installation"
	"github.com/meshctl/meshctl/internal/ops"
	"github.com/meshctl/meshctl/internal/run"
)

// Export describes an installed mesh, in the report's Document. If the file has a path, it is saved there instead.
// A file that is there already, with other content, is replaced only if Options.Confirm agrees.
// For a fleet, the file has environments.
func (r *Runner) Export(ctx context.Context, mesh string, file File) (*Report, error) {
	return r.ExportAs(ctx, mesh, file, "")
}

// ExportAs is Export as the objects of a controller. The format is "flux" or "argocd".
func (r *Runner) ExportAs(ctx context.Context, mesh string, file File, format string) (*Report, error) {
	source, err := installation.SourceFor(file.Path, file.Charts)
	if err != nil {
		return r.finish("export", &run.Result{}, err)
	}
	op := ops.Export{Mesh: mesh, Source: file.Charts, Named: source, Format: gitops.Format(format)}
	if r.fleet != nil && format != "" {
		return r.finish("export", &run.Result{}, input.Badf("--format is for one cluster; name it with --context"))
	} else if r.fleet != nil {
		return r.exportFleet(ctx, op, file.Path)
	}
	exported, result, err := op.Run(ctx, r.engine)
	report, err := r.finish("export", result, err)
	if err != nil {
		return report, err
	}
	return deliver(report, exported.Text, file.Path, r.options)
}

// ExportFile is ExportAs for an installation file, with no cluster. out, unless empty, is where to save the objects.
func ExportFile(
	ctx context.Context, file File, format, out, kubernetesVersion string, options Options,
) (*Report, error) {
	text, notes, err := offline(kubernetesVersion, options).Convert(ctx, file.choice(), gitops.Format(format))
	report, err := finish("export", "", &run.Result{Status: run.Succeeded, Notes: notes}, err)
	if err != nil {
		return report, err
	}
	return deliver(report, text, out, options)
}

func (r *Runner) exportFleet(ctx context.Context, op ops.Export, path string) (*Report, error) {
	var mu sync.Mutex
	byContext := map[string]*installation.File{}
	report, err := r.everywhere(ctx, "export", func(one *Runner) (*Report, error) {
		exported, result, err := op.Run(ctx, one.engine)
		report, err := one.finish("export", result, err)
		mu.Lock()
		defer mu.Unlock()
		report.Document, byContext[report.Cluster] = exported.Text, exported.File
		return report, err
	})
	if err != nil {
		return report, err
	}
	counted := map[string]*installation.File{}
	var notes []string
	for _, one := range report.Clusters {
		counted[one.Context], notes = byContext[one.Context], append(notes, one.Notes...)
	}
	text, err := installation.CombinedText(counted, notes, r.engine.Profiles)
	if errors.Is(err, installation.ErrSeveralMeshes) && path == "" {
		report.Notes = append(report.Notes, "The clusters run different meshes, so each has a file of its own.")
		return report, nil
	} else if err != nil {
		return fail(report, input.Bad(err))
	}
	return deliver(report, text, path, r.options)
}

// deliver gives a report a document or, if there is a path, saves that.
func deliver(report *Report, text, path string, options Options) (*Report, error) {
	if path == "" {
		report.Document = text
		return report, nil
	}
	for _, one := range report.Clusters {
		one.Document = ""
	}
	if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() && info.Size() > 0 {
		// One that is longer, or cannot be read, differs.
		if held, _ := files.Read(path, int64(len(text))); string(held) == text {
			report.Notes = append(report.Notes, "Unchanged: "+path)
			return report, nil
		}
		asking := *report
		asking.Status = Planned
		asking.Notes = append(asking.Notes, "This replaces "+path+", which has other content, comments and all.")
		if options.Confirm == nil || !options.Confirm(&asking) {
			report.Status, report.Error = Blocked, path+" has other content; add --yes to replace it"
			return report, nil
		}
	}
	if err := files.WritePrivate(path, []byte(text)); err != nil {
		return fail(report, input.Bad(err))
	}
	report.Notes = append(report.Notes, "Saved: "+path)
	return report, nil
}
