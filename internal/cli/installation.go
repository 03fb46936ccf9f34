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
)

func (s *session) file() (lifecycle.File, error) {
	if s.IsSet("namespace") {
		return lifecycle.File{},
			errors.New("--namespace has no meaning here; an installation file covers all of a mesh's namespaces")
	}
	return lifecycle.File{Path: s.Args().First(), Charts: s.String("charts")}, nil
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
	if err == nil && file.Path != "" {
		_, err = installation.Read(file.Path, profiles)
	}
	return err
}

func diff(s *session) (call, error) {
	file, err := s.file()
	if file.Path == "" && file.Charts != "" {
		return nil, errors.New("--charts is for a file; without one, the releases' own records are compared")
	}
	return func(ctx context.Context, r *lifecycle.Runner) (*lifecycle.Report, error) {
		return r.Diff(ctx, file)
	}, cmp.Or(err, s.checkFile(file))
}

func export(s *session) (call, error) {
	file, err := s.file()
	file.Path = s.String("out")
	return func(ctx context.Context, r *lifecycle.Runner) (*lifecycle.Report, error) {
		return r.Export(ctx, s.Args().First(), file)
	}, err
}

// template serves for images too.
func template(s *session) error {
	file, fileErr := s.file()
	options, err := s.options()
	if err := cmp.Or(fileErr, err); err != nil {
		return err
	}
	screen := s.screen()
	ctx, stop := onInterrupt(screen.Stopping)
	defer stop()
	report, err := lifecycle.Template(ctx, file, cmp.Or(s.String("kube-version"), defaultKubernetes), options)
	if report.Command = s.in.command.name; report.Command == "images" {
		report.Document = ""
	} else if report.Images = nil; strings.Contains(report.Document, helm.Placeholder) {
		report.Notes = append(report.Notes, "Identity, generated keys and other secrets are placeholders, marked "+
			helm.Placeholder+
			". These manifests are for review; install with meshctl apply.")
	}
	return s.finish(screen, report, err)
}

func backups(s *session) error {
	options, err := s.options()
	if err != nil {
		return err
	}
	screen := s.screen()
	ctx, stop := onInterrupt(screen.Stopping)
	defer stop()
	report, err := lifecycle.Backups(ctx, options)
	return s.finish(screen, report, err)
}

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
