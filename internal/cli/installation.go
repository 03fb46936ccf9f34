package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"slices"
	"strings"

	"github.com/meshctl/meshctl/internal/helm"
	"github.com/meshctl/meshctl/internal/installation"
	"github.com/meshctl/meshctl/internal/mesh"
	"github.com/meshctl/meshctl/internal/store"
	"github.com/meshctl/meshctl/lifecycle"
	"github.com/meshctl/meshctl/model"
)

func (s *session) file() (lifecycle.File, error) {
	if s.IsSet("namespace") {
		return lifecycle.File{},
			errors.New("--namespace has no meaning here; an installation file covers all of a mesh's namespaces")
	}
	return lifecycle.File{
		Path: s.Args().First(), Charts: s.String("charts"), Environment: s.String("environment"),
	}, nil
}

// firstGiven returns the first of some flags that the command line has, or "".
func (s *session) firstGiven(flags []flag) string {
	if i := slices.IndexFunc(flags, func(f flag) bool { return s.IsSet(f.name) }); i >= 0 {
		return flags[i].name
	}
	return ""
}

func apply(s *session) (call, error) {
	if path := s.Args().First(); !installation.Is(path) {
		name := s.firstGiven(append([]flag{{name: "allow"}, {name: "profile"}, {name: "namespace"}}, applyFlags...))
		if _, err := os.Stat(path); name != "" && (store.IsURL(path) || !errors.Is(err, fs.ErrNotExist)) {
			return nil, fmt.Errorf("--%s belongs to the command that makes the plan; a saved plan is carried out as "+
				"it is", name)
		}
		s.in.savedPlan = true
		return func(ctx context.Context, r *lifecycle.Runner) (*lifecycle.Report, error) { return r.Apply(ctx, path) },
			nil
	}
	file, fileErr := s.file()
	choices, err := s.removal()
	req := lifecycle.ApplyRequest{
		File: file, Adopt: s.Bool("adopt"), Restart: s.Bool("restart"), NoRollback: s.Bool("no-rollback"),
		Pacing: lifecycle.Pacing{Until: s.String("until"), Abort: s.Bool("abort")},
		Only:   commaSeparated(s.StringSlice("only")),
	}
	if s.Bool("prune") {
		req.Prune = &choices
	} else if name := s.firstGiven(pruneFlags); name != "" {
		return nil, fmt.Errorf("--%s is for what --prune removes", name)
	}
	return func(ctx context.Context, r *lifecycle.Runner) (*lifecycle.Report, error) {
			return r.ApplyFile(ctx, req)
		},
		cmp.Or(fileErr, err, s.checkFile(file))
}

// checkFile reports a mistake in an installation file before a cluster is looked for.
func (s *session) checkFile(file lifecycle.File) error {
	_, profiles, err := mesh.Read(s.StringSlice("profile"))
	if err != nil || file.Path == "" {
		return err
	}
	whole, err := installation.Read(file.Path, profiles)
	if err == nil {
		_, err = whole.Named(file.Environment)
	}
	return err
}

func diff(s *session) error {
	file, err := s.file()
	switch name := s.firstGiven([]flag{environmentFlag, {name: "against"}}); {
	case err != nil:
		return err
	case file.Path == "" && name != "":
		return fmt.Errorf("--%s is for a file; without one, the releases' own records are compared", name)
	case s.IsSet("against"):
		return s.offline(func(ctx context.Context, options lifecycle.Options) (*lifecycle.Report, error) {
			return lifecycle.DiffFiles(ctx, file, s.String("against"), s.kubernetesVersion(), options)
		})
	case s.IsSet("kube-version"):
		return errors.New("--kube-version needs --against; a cluster has a version of its own")
	}
	return operation(func(*session) (call, error) {
		return func(ctx context.Context, r *lifecycle.Runner) (*lifecycle.Report, error) {
			return r.Diff(ctx, file)
		}, s.checkFile(file)
	})(s)
}

func (s *session) kubernetesVersion() string {
	return cmp.Or(s.String("kube-version"), defaultKubernetes)
}

func export(s *session) error {
	file, err := s.file()
	_, profiles, _ := mesh.Read(s.StringSlice("profile"))
	isMesh := slices.ContainsFunc(profiles, func(p *model.Profile) bool { return p.Name == file.Path })
	fromFile := !isMesh && (strings.ContainsAny(file.Path, `./\`) || installation.Is(file.Path))
	switch name := s.firstGiven([]flag{environmentFlag, {name: "kube-version"}}); {
	case err != nil:
		return err
	case fromFile && !s.IsSet("format"):
		return errors.New("a file is exported only with --format; to save one, use --out")
	case fromFile:
		return s.offline(func(ctx context.Context, options lifecycle.Options) (*lifecycle.Report, error) {
			return lifecycle.ExportFile(ctx, file, s.String("format"), s.String("out"), s.kubernetesVersion(), options)
		})
	case name != "":
		return fmt.Errorf("--%s is for the export of a file", name)
	}
	file.Path = s.String("out")
	return operation(func(*session) (call, error) {
		return func(ctx context.Context, r *lifecycle.Runner) (*lifecycle.Report, error) {
			return r.ExportAs(ctx, s.Args().First(), file, s.String("format"))
		}, nil
	})(s)
}

func review(s *session) (call, error) {
	req := lifecycle.ReviewRequest{
		Paths: s.Args().Slice(), Stdin: os.Stdin, Charts: s.String("charts"), Namespace: s.String("namespace"),
		Prune: s.Bool("prune"),
	}
	return func(ctx context.Context, r *lifecycle.Runner) (*lifecycle.Report, error) { return r.Review(ctx, req) }, nil
}

func template(s *session) error {
	file, err := s.file()
	if err != nil {
		return err
	}
	return s.offline(func(ctx context.Context, options lifecycle.Options) (*lifecycle.Report, error) {
		report, err := lifecycle.Template(ctx, file, s.kubernetesVersion(), options)
		if report.Images = nil; strings.Contains(report.Document, helm.Placeholder) {
			report.Notes = append(report.Notes, "Identity, generated keys and other secrets are placeholders, marked "+
				helm.Placeholder+". These manifests are for review; install with meshctl apply.")
		}
		return report, err
	})
}

func images(s *session) error {
	file, err := s.file()
	if err != nil {
		return err
	}
	return s.offline(func(ctx context.Context, options lifecycle.Options) (*lifecycle.Report, error) {
		return lifecycle.Images(ctx, file, s.kubernetesVersion(), options)
	})
}

func backups(s *session) error { return s.offline(lifecycle.Backups) }

func history(s *session) (call, error) {
	return func(ctx context.Context, r *lifecycle.Runner) (*lifecycle.Report, error) {
		return r.History(ctx, s.Args().First())
	}, s.wholeMesh()
}

func rollback(s *session) (call, error) {
	to, err := s.number("to", math.MaxInt32)
	req := lifecycle.RollbackRequest{
		Mesh: s.Args().First(), To: to, Restart: s.Bool("restart"), Abort: s.Bool("abort"),
	}
	return func(ctx context.Context, r *lifecycle.Runner) (*lifecycle.Report, error) { return r.Rollback(ctx, req) },
		cmp.Or(err, s.wholeMesh())
}

func (s *session) wholeMesh() error {
	if s.IsSet("namespace") {
		return errors.New("--namespace has no meaning here; the command covers a mesh in all its namespaces")
	}
	return nil
}
