package lifecycle

import (
	"context"
	"time"

	"github.com/meshctl/meshctl/internal/deploy"
	"github.com/meshctl/meshctl/internal/ops"
	"github.com/meshctl/meshctl/internal/run"
	"github.com/meshctl/meshctl/plan"
)

// Stage is one of the stages of a rotation, a canary upgrade or a migration.
type Stage struct {
	Name  string     `json:"name"`
	State plan.State `json:"state"`
	// Summary says what it does, and how many workloads it restarts.
	Summary string `json:"summary"`
}

// Pacing says how far a staged job goes, and how fast.
type Pacing struct {
	// Until names the stage after which the job pauses.
	Until string
	// Abort takes an unfinished job back.
	Abort bool
	// MaxParallel is how many workloads roll at a time. It defaults to three.
	MaxParallel int
}

// RotateRequest asks for a mesh's issuer or trust anchor to be replaced.
type RotateRequest struct {
	Pacing
	Mesh string
	// What is "issuer" or "anchor".
	What string
	// These are the paths of PEM files. What is not given is generated.
	AnchorCert, AnchorKey, IssuerCert, IssuerKey string
	// Validity is how long a generated issuer lasts. It defaults to the lifetime of the one that it replaces.
	Validity time.Duration
	// CSR is a file to write a request for the new issuer to. The job then pauses until IssuerCert gives the answer.
	CSR string
}

// Rotate begins a rotation, or goes on with the one that is under way.
func (r *Runner) Rotate(ctx context.Context, req RotateRequest) (*Report, error) {
	return r.change(ctx, *r.engine, &ops.Rotate{
		Pacing: run.Pacing(req.Pacing), Mesh: req.Mesh, What: req.What, Validity: req.Validity, CSR: req.CSR,
		AnchorCert: req.AnchorCert, AnchorKey: req.AnchorKey, IssuerCert: req.IssuerCert, IssuerKey: req.IssuerKey,
	}, nil)
}

// CanaryRequest asks for a mesh to be upgraded by way of a new revision.
type CanaryRequest struct {
	Pacing
	Mesh string
	// Revision defaults to the new version, with dashes.
	Revision string
	// Only, unless empty, are the namespaces to move before the job pauses.
	Only []string
}

// Canary begins such an upgrade, or goes on with the one that is under way.
func (r *Runner) Canary(ctx context.Context, req CanaryRequest, charts Charts) (*Report, error) {
	op := &ops.Canary{Pacing: run.Pacing(req.Pacing), Only: req.Only}
	op.Mesh, op.Revision, op.Flags = req.Mesh, req.Revision, new(deploy.Flags(charts))
	return r.change(ctx, *r.engine, op, nil)
}

// StepwiseRequest asks for a mesh to be upgraded across several versions, with a stage for each step.
type StepwiseRequest struct {
	CanaryRequest
	// Canary takes each step by way of a new revision. Revision is then that of the last.
	Canary bool
}

// Stepwise begins such an upgrade, or goes on with the one that is under way. The charts name the version to reach.
func (r *Runner) Stepwise(ctx context.Context, req StepwiseRequest, charts Charts) (*Report, error) {
	op := &ops.Stepwise{Canary: ops.Canary{Pacing: run.Pacing(req.Pacing), Only: req.Only}, ByCanary: req.Canary}
	op.Mesh, op.Revision, op.Flags = req.Mesh, req.Revision, new(deploy.Flags(charts))
	return r.change(ctx, *r.engine, op, nil)
}

// MigrateRequest asks for workloads to be moved from one installed mesh to another.
type MigrateRequest struct {
	Pacing
	From, To string
	// Ambient takes one mesh from its sidecars to its node proxies.
	Ambient bool
	// Namespaces move in this order. Without any, all move that have anything of the source.
	Namespaces []string
}

// Migrate begins a migration, or goes on with the one that is under way.
func (r *Runner) Migrate(ctx context.Context, req MigrateRequest) (*Report, error) {
	return r.change(ctx, *r.engine, &ops.Migrate{
		Pacing: run.Pacing(req.Pacing), From: req.From, To: req.To, Ambient: req.Ambient, Namespaces: req.Namespaces,
	}, nil)
}
