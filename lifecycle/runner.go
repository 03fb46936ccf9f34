// Package lifecycle runs meshctl's operations against a cluster: observe, plan, lock, back up, execute, verify.
// It emits events and returns a report, and never prints.
package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/client-go/rest"

	"github.com/meshctl/meshctl/internal/cluster"
	"github.com/meshctl/meshctl/internal/mesh"
	"github.com/meshctl/meshctl/internal/prose"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

// Options apply to every operation of a Runner. The zero value plans, and refuses to act for want of confirmation.
type Options struct {
	// ClusterName is how reports name the cluster. It defaults to the server's address.
	ClusterName string
	// ProfileFiles add meshes to the built-in ones.
	ProfileFiles []string
	// Timeout bounds each wait. It defaults to five minutes.
	Timeout time.Duration
	// PlanOnly stops at the plan, having only read. PlanFile then says where to save it.
	PlanOnly bool
	PlanFile string
	// Confirm sees a plan that is not blocked, and says whether to carry it out.
	Confirm func(*Report) bool
	// BackupDir defaults to meshctl/backups in the user's state folder.
	BackupDir string
	// LockNamespace defaults to "default".
	LockNamespace string
	// HelmDriver says where new releases are recorded: "secret", which is the default, or "configmap". Both are always read.
	HelmDriver string
	// HelmMaxHistory is how many revisions a release keeps. It defaults to ten, as in Helm; a negative number keeps all.
	HelmMaxHistory int
	// Allow accepts the blockers with these codes, where a blocker offers that.
	Allow []model.Code
	// OnEvent hears of each change of a step's state. Calls never overlap.
	OnEvent func(Event)
}

// Event is a change in a step's state, or in what a running step waits for.
type Event struct {
	Step    plan.Step
	Pending []string
}

// InputError says that a request or a file is wrong. Nothing has been changed.
type InputError struct{ Err error }

func (e *InputError) Error() string { return e.Err.Error() }
func (e *InputError) Unwrap() error { return e.Err }

func badInput(err error) error {
	if err == nil {
		return nil
	}
	return &InputError{Err: err}
}

// Runner carries out operations on one cluster.
// Each returns a report, also with an error. A refusal is no error: the report's status says so.
type Runner struct {
	client   *cluster.Client
	options  Options
	sources  []mesh.Source
	profiles []*model.Profile
}

// New checks the options and prepares a connection, without using it yet.
func New(config *rest.Config, options Options) (*Runner, error) {
	options.Timeout = cmp.Or(options.Timeout, 5*time.Minute)
	options.LockNamespace = cmp.Or(options.LockNamespace, "default")
	options.ClusterName = cmp.Or(options.ClusterName, config.Host)
	if options.PlanFile != "" && !options.PlanOnly {
		return nil, badInput(errors.New("--out saves a plan for review, so it needs --plan"))
	}
	if !slices.Contains([]string{"", "secret", "secrets", "configmap", "configmaps"}, options.HelmDriver) {
		return nil, badInput(errors.New(prose.Unknown("HELM_DRIVER", options.HelmDriver, []string{"secret", "configmap"})))
	}
	r := &Runner{options: options}
	var err error
	if r.sources, err = mesh.Read(options.ProfileFiles); err != nil {
		return nil, badInput(err)
	}
	if r.profiles, err = mesh.Profiles(r.sources); err != nil {
		return nil, badInput(err)
	}
	// Retries must be able to outlast a restart of the API server, however short the waits are meant to be.
	r.client, err = cluster.New(config, max(options.Timeout, 10*time.Second))
	return r, badInput(err)
}

// profile returns the named mesh's profile, or nil for "".
func (r *Runner) profile(name string) (*model.Profile, error) {
	names := make([]string, len(r.profiles))
	for i, p := range r.profiles {
		names[i] = p.Name
	}
	if i := slices.Index(names, name); i >= 0 {
		return r.profiles[i], nil
	} else if name == "" {
		return nil, nil
	}
	return nil, badInput(errors.New(prose.Unknown("mesh", name, names)))
}

// Uninstall removes a mesh or a Helm release.
func (r *Runner) Uninstall(ctx context.Context, req plan.UninstallRequest) (*Report, error) {
	return r.change(ctx, request{Uninstall: &req}, nil)
}

// RepairNamespaces frees namespaces that hang in Terminating.
func (r *Runner) RepairNamespaces(ctx context.Context, req plan.RepairRequest) (*Report, error) {
	return r.change(ctx, request{Repair: &req}, nil)
}

// Cleanup removes the whole cluster's orphans.
func (r *Runner) Cleanup(ctx context.Context, req plan.CleanupRequest) (*Report, error) {
	return r.change(ctx, request{Cleanup: &req}, nil)
}

// Apply carries out a saved plan, with the profiles and consents that it was made with.
func (r *Runner) Apply(ctx context.Context, path string) (*Report, error) {
	saved, err := readPlan(path)
	if err != nil {
		return r.newReport("apply").fail(badInput(err))
	}
	applying := *r
	applying.sources, applying.options.Allow = saved.Profiles, saved.Allow
	if applying.profiles, err = mesh.Profiles(saved.Profiles); err != nil {
		return r.newReport("apply").fail(badInput(fmt.Errorf("%s: %w", path, err)))
	}
	report, err := applying.change(ctx, saved.pinnedRequest(), saved)
	report.Command = "apply"
	return report, err
}
