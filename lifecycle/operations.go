package lifecycle

import (
	"cmp"
	"context"
	"io"

	"github.com/meshctl/meshctl/internal/deploy"
	"github.com/meshctl/meshctl/internal/input"
	"github.com/meshctl/meshctl/internal/ops"
	"github.com/meshctl/meshctl/internal/run"
	"github.com/meshctl/meshctl/internal/store"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

// Charts says where an install's or upgrade's charts and values come from.
// Each value may start with "component:"; without that it is the control plane's.
type Charts struct {
	// Source is a folder, a repository's URL or name, or an OCI registry. It defaults to the profile's repository.
	Source string
	// Version is the mesh's or the control-plane chart's.
	// It defaults to the newest. A repeated install, and an upgrade that gives values, keep the installed one.
	Version string
	// ChartVersions, each "component:version", choose the charts that have numbers of their own.
	ChartVersions []string
	// ValueFiles are paths, or "-" for Stdin. The four lists apply in this order, as in Helm.
	ValueFiles []string
	Set        []string
	SetString  []string
	SetFile    []string
	Stdin      io.Reader
}

// Deploy installs a mesh or, if the request says so, upgrades it.
func (r *Runner) Deploy(ctx context.Context, req plan.DeployRequest, charts Charts) (*Report, error) {
	return r.change(ctx, *r.engine, &ops.Deploy{DeployRequest: req, Flags: new(deploy.Flags(charts))}, nil)
}

// Uninstall removes a mesh or a Helm release.
func (r *Runner) Uninstall(ctx context.Context, req plan.UninstallRequest) (*Report, error) {
	return r.change(ctx, *r.engine, &ops.Uninstall{UninstallRequest: req}, nil)
}

// RepairNamespaces frees namespaces that hang in Terminating.
func (r *Runner) RepairNamespaces(ctx context.Context, req plan.RepairRequest) (*Report, error) {
	return r.change(ctx, *r.engine, &ops.Repair{RepairRequest: req}, nil)
}

// Cleanup removes the whole cluster's orphans.
func (r *Runner) Cleanup(ctx context.Context, req plan.CleanupRequest) (*Report, error) {
	return r.change(ctx, *r.engine, &ops.Cleanup{CleanupRequest: req}, nil)
}

// Restart rolls the workloads whose proxy is missing or outdated.
func (r *Runner) Restart(ctx context.Context, req plan.RestartRequest) (*Report, error) {
	return r.change(ctx, *r.engine, &ops.Restart{RestartRequest: req}, nil)
}

// Restore brings back what the run that made a backup deleted or changed.
func (r *Runner) Restore(ctx context.Context, path string) (*Report, error) {
	return r.RestoreExcept(ctx, path, nil)
}

// RestoreExcept is Restore without the objects that ignore selects.
func (r *Runner) RestoreExcept(ctx context.Context, path string, ignore model.Matches) (*Report, error) {
	return r.change(ctx, *r.engine, &ops.Restore{Path: path, Ignore: ignore}, nil)
}

// Apply carries out a saved plan, with the profiles and consents that it was made with.
func (r *Runner) Apply(ctx context.Context, path string) (*Report, error) {
	saved, err := store.ReadPlan(ctx, r.engine.Plans, path)
	switch {
	case err != nil:
		return r.finish("apply", &run.Result{}, input.Bad(err))
	case r.fleet != nil:
		outcome, err := r.confirming("apply").Apply(ctx, saved)
		return fleetReport("apply", outcome, nil, err)
	case len(saved.Clusters) > 0:
		return r.finish("apply", &run.Result{},
			input.Badf("%s is a plan for a fleet; name its clusters with --contexts", path))
	}
	engine, profilesErr := r.engine.AsSaved(saved)
	op, err := ops.Load(saved)
	if err := cmp.Or(profilesErr, err); err != nil {
		return r.finish("apply", &run.Result{}, input.Badf("%s: %w", path, err))
	}
	report, err := r.change(ctx, *engine, op, saved)
	report.Command = "apply"
	return report, err
}

// MaxBurst is the most pods that a check may send at once.
const MaxBurst = 200

// CheckRequest asks whether the cluster's webhooks, APIServices and mesh work.
type CheckRequest struct {
	// Mesh may be empty, for every mesh that is installed.
	Mesh string
	// Namespace, if set, is the first choice for dry-run pods.
	Namespace string
	// Burst is how many dry-run pods to send at once, or 0 for no such test.
	Burst int
	// Strict makes warnings fail the check too.
	Strict bool
}

// Check changes nothing. If it finds an error, the report's status is Failed and no error is returned.
func (r *Runner) Check(ctx context.Context, req CheckRequest) (*Report, error) {
	if req.Burst < 0 || req.Burst > MaxBurst {
		return r.finish("check", &run.Result{}, input.Badf("a burst is 1 to %d pods", MaxBurst))
	}
	if r.fleet != nil {
		return r.everywhere(ctx, "check", func(one *Runner) (*Report, error) { return one.Check(ctx, req) })
	}
	result, err := ops.Check(req).Run(ctx, r.engine)
	return r.finish("check", result, err)
}
