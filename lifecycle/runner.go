// Package lifecycle runs meshctl's operations against a cluster: observe, plan, lock, back up, execute, verify.
// It emits events and returns a report, and never prints.
package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"k8s.io/client-go/rest"

	"github.com/meshctl/meshctl/internal/cluster"
	"github.com/meshctl/meshctl/internal/fleet"
	"github.com/meshctl/meshctl/internal/mesh"
	"github.com/meshctl/meshctl/internal/observe"
	"github.com/meshctl/meshctl/internal/ops"
	"github.com/meshctl/meshctl/internal/prose"
	"github.com/meshctl/meshctl/internal/run"
	"github.com/meshctl/meshctl/internal/steps"
	"github.com/meshctl/meshctl/internal/store"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

const (
	defaultTimeout = 5 * time.Minute
	longestReason  = 500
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
	// BackupDir is a folder, or s3://BUCKET/PREFIX. It defaults to meshctl/backups in the user's state folder.
	BackupDir string
	// EncryptTo holds the age recipients of the backups, keys and plans that are written. DecryptWith is the path of
	// an age key file, for those that are read.
	EncryptTo   []string
	DecryptWith string
	// NoEncrypt accepts plain text in a bucket, which is refused without it.
	NoEncrypt bool
	// LockNamespace defaults to "default".
	LockNamespace string
	// HelmDriver says where new releases are recorded: "secret", which is the default, or "configmap".
	// Both are always read.
	HelmDriver string
	// HelmMaxHistory is how many revisions a release keeps.
	// It defaults to ten, as in Helm; a negative number keeps all.
	HelmMaxHistory int
	// Allow accepts the blockers with these codes, where a blocker offers that.
	Allow []model.Code
	// Waves group and order the workloads that are restarted.
	Waves plan.Waves
	// Gates are commands for the shell. Each must succeed before the first write, and after each wave and stage.
	// NoGate lets a job that has had one go on without.
	Gates  []string
	NoGate bool
	// Soak is how long the gates are asked again after each wave.
	Soak time.Duration
	// AbortOnFailure takes the change back if a gate fails. Otherwise the job is left to be resumed or aborted.
	AbortOnFailure bool
	// Reason goes into the history of runs.
	Reason string
	// OnEvent hears of each change of a step's state. Calls never overlap.
	OnEvent func(Event)
}

// Event is a change in a step's state, or in what a running step waits for.
type Event struct {
	Step    plan.Step
	Pending []string
	// Context is set in a fleet.
	Context string
	// Workloads counts those that the step's plan restarts, in so many Waves.
	Workloads, WorkloadsDone, Waves int
	// Left counts the steps of the same component that have yet to end, outside the waves.
	Left int
}

func eventOf(e run.Event, context string) Event {
	return Event{
		Step: e.Step, Pending: e.Pending, Context: context,
		Workloads: e.Workloads, WorkloadsDone: e.WorkloadsDone, Waves: e.Waves, Left: e.Left,
	}
}

// InputError says that a request or a file is wrong. Nothing has been changed.
type InputError struct{ Err error }

func (e *InputError) Error() string { return e.Err.Error() }
func (e *InputError) Unwrap() error { return e.Err }

// Runner carries out operations on one cluster or, if NewFleet made it, on several.
// Each returns a report, also with an error. A refusal is no error: the report's status says so.
type Runner struct {
	engine  *run.Engine
	options Options
	fleet   *fleet.Fleet
}

// New checks the options and prepares a connection, without using it yet.
func New(config *rest.Config, options Options) (*Runner, error) {
	engine, engineErr := newEngine(options)
	client, err := connect(config, options)
	if err := cmp.Or(engineErr, err); err != nil {
		return nil, &InputError{Err: err}
	}
	return &Runner{engine: engine.On(client, cmp.Or(options.ClusterName, config.Host)), options: options}, nil
}

func connect(config *rest.Config, o Options) (*cluster.Client, error) {
	// Retries must be able to outlast a restart of the API server, however short the waits are meant to be.
	return cluster.New(config, max(cmp.Or(o.Timeout, defaultTimeout), 10*time.Second))
}

// newEngine returns one that has yet to be put on a cluster.
func newEngine(o Options) (*run.Engine, error) {
	if o.PlanFile != "" && !o.PlanOnly {
		return nil, errors.New("--out saves a plan for review, so it needs --plan")
	}
	switch {
	case o.NoGate && len(o.Gates) > 0:
		return nil, errors.New("give --gate or --no-gate, and not both")
	case slices.ContainsFunc(o.Gates, func(command string) bool { return strings.TrimSpace(command) == "" }):
		return nil, errors.New("--gate is empty, and would pass whatever happens")
	case len(o.Reason) > longestReason:
		return nil, fmt.Errorf("--reason has more than %d bytes", longestReason)
	}
	if !slices.Contains([]string{"", "secret", "secrets", "configmap", "configmaps"}, o.HelmDriver) {
		return nil, errors.New(prose.Unknown("HELM_DRIVER", o.HelmDriver, []string{"secret", "configmap"}))
	}
	sources, profiles, err := mesh.Read(o.ProfileFiles)
	if err != nil {
		return nil, err
	}
	if err := store.CheckPlace(o.BackupDir); err != nil {
		return nil, fmt.Errorf("--backup-dir: %w", err)
	} else if err := store.CheckPlace(o.PlanFile); err != nil {
		return nil, fmt.Errorf("--out: %w", err)
	}
	safekeeping := store.Safekeeping{Dir: o.BackupDir, EncryptTo: o.EncryptTo, NoEncrypt: o.NoEncrypt}
	if o.NoEncrypt && len(o.EncryptTo) > 0 {
		return nil, errors.New("give --encrypt-to or --no-encrypt, and not both")
	} else if o.BackupDir != "" && !store.IsURL(o.BackupDir) {
		if safekeeping.Dir, err = filepath.Abs(o.BackupDir); err != nil {
			return nil, fmt.Errorf("--backup-dir: %w", err)
		}
	}
	keys, err := store.ReadKeys(o.EncryptTo, o.DecryptWith)
	if err != nil {
		return nil, err
	}
	options := run.Options{
		Settings: steps.Settings{
			Timeout: cmp.Or(o.Timeout, defaultTimeout), Allow: o.Allow,
			HelmDriver: o.HelmDriver, HelmMaxHistory: max(cmp.Or(o.HelmMaxHistory, 10), 0),
		},
		LockNamespace:  cmp.Or(o.LockNamespace, "default"),
		ProfileSources: sources, PlanOnly: o.PlanOnly, PlanFile: o.PlanFile, Safekeeping: safekeeping,
		Waves: o.Waves, Reverse: ops.Reverse, Reason: o.Reason,
		Gates: run.Gates{Commands: o.Gates, Waived: o.NoGate, Soak: o.Soak, Abort: o.AbortOnFailure},
	}
	if o.OnEvent != nil {
		options.OnEvent = func(e run.Event) { o.OnEvent(eventOf(e, "")) }
	}
	return run.New(&observe.Observer{Profiles: profiles}, options, keys), nil
}

// change runs an operation on a copy of the engine, which knows what to call the report that it asks about.
func (r *Runner) change(ctx context.Context, engine run.Engine, op run.Operation, saved *store.Plan) (*Report, error) {
	engine = engine.Identified()
	if err := engine.Safekeeping.Check(engine.PlanFile); err != nil {
		return r.finish(op.Command(), &run.Result{}, err)
	}
	if r.fleet != nil {
		outcome, err := r.confirming(op.Command()).Change(ctx, op)
		return fleetReport(op.Command(), outcome, nil, err)
	}
	if confirm := r.options.Confirm; confirm != nil {
		engine.Confirm = func(shown *run.Result) bool {
			return confirm(newReport(op.Command(), engine.ClusterName, shown))
		}
	}
	result, err := engine.Run(ctx, op, saved)
	return r.finish(op.Command(), result, err)
}
