package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/meshctl/meshctl/lifecycle"
)

func (s *session) pacing() (_ lifecycle.Pacing, err error) {
	if s.IsSet("namespace") && s.in.command.name != "migrate" {
		err = errors.New("--namespace has no meaning here; the job covers the whole mesh")
	}
	return lifecycle.Pacing{Until: s.String("until"), Abort: s.Bool("abort")}, err
}

func rotate(s *session) (call, error) {
	pacing, err := s.pacing()
	req := lifecycle.RotateRequest{
		Pacing: pacing, What: s.Args().Get(0), Mesh: s.Args().Get(1), AnchorCert: s.String("anchor-cert"),
		AnchorKey: s.String("anchor-key"), IssuerCert: s.String("issuer-cert"), IssuerKey: s.String("issuer-key"),
		CSR: s.String("csr"),
	}
	if text := s.String("validity"); s.IsSet("validity") {
		if req.Validity, _ = s.duration("validity"); req.Validity < time.Hour {
			err = fmt.Errorf("--validity %q is not a duration of an hour or more, such as 2160h or 90d", text)
		}
	}
	return func(ctx context.Context, r *lifecycle.Runner) (*lifecycle.Report, error) { return r.Rotate(ctx, req) }, err
}

// inStages is an upgrade by canary, by steps or by both.
func inStages(s *session, charts lifecycle.Charts) (call, error) {
	how := map[bool]string{true: "--canary", false: "--stepwise"}[s.Bool("canary")]
	if name := s.firstGiven([]flag{{name: "with"}, adoptFlag, noRollbackFlag}); name != "" {
		return nil, fmt.Errorf("--%s does not go with %s, which moves what is installed, and goes back only "+
			"with --abort", name, how)
	} else if s.IsSet("revision") && !s.Bool("canary") {
		return nil, errors.New("--revision goes with --stepwise only to name the last --canary")
	}
	pacing, err := s.pacing()
	req := lifecycle.CanaryRequest{
		Pacing: pacing, Mesh: s.Args().First(), Revision: s.String("revision"),
		Only: commaSeparated(s.StringSlice("only")),
	}
	return func(ctx context.Context, r *lifecycle.Runner) (*lifecycle.Report, error) {
		if s.Bool("stepwise") {
			return r.Stepwise(ctx, lifecycle.StepwiseRequest{CanaryRequest: req, Canary: s.Bool("canary")}, charts)
		}
		return r.Canary(ctx, req, charts)
	}, cmp.Or(err, checkName("--revision", req.Revision))
}

func migrate(s *session) (call, error) {
	pacing, err := s.pacing()
	req := lifecycle.MigrateRequest{
		Pacing: pacing, From: s.String("from"), To: s.String("to"), Ambient: s.Bool("ambient"),
		Namespaces: s.namespaces(),
	}
	if req.From == "" || req.To == "" {
		err = errors.New("name both meshes, with --from and --to")
	}
	return func(ctx context.Context, r *lifecycle.Runner) (*lifecycle.Report, error) { return r.Migrate(ctx, req) }, err
}
