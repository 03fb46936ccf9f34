package lifecycle

import (
	"context"
	"time"

	"github.com/meshctl/meshctl/internal/input"
	"github.com/meshctl/meshctl/internal/ops"
	"github.com/meshctl/meshctl/internal/run"
)

// MeshState is what the releases of a mesh were after one change.
type MeshState struct {
	// Number counts from the oldest state that the cluster still holds.
	Number  int       `json:"number"`
	Time    time.Time `json:"time"`
	Version string    `json:"version,omitempty"`
	// Status is "deployed" for the present state, "superseded", or "failed" for one that cannot be returned to.
	Status      string `json:"status"`
	Description string `json:"description"`
	// Revisions holds Helm's number for each release, by "namespace/name".
	Revisions map[string]int `json:"revisions"`
}

// History lists a mesh's past states. The mesh may be empty if only one is installed.
func (r *Runner) History(ctx context.Context, mesh string) (*Report, error) {
	if r.fleet != nil {
		return r.everywhere(ctx, "history", func(one *Runner) (*Report, error) { return one.History(ctx, mesh) })
	}
	states, result, err := ops.History(ctx, r.engine, mesh)
	report, err := r.finish("history", result, err)
	for _, s := range states {
		state := MeshState{
			Number: s.Number, Time: s.Last().Time.UTC().Truncate(time.Second), Version: s.Version, Status: "superseded",
			Description: s.Describe(states), Revisions: map[string]int{},
		}
		if s.Failed() {
			state.Status = "failed"
		} else if s.Number == len(states) {
			state.Status = "deployed"
		}
		for release, revision := range s.Releases {
			state.Revisions[release] = revision.Number
		}
		report.History = append(report.History, state)
	}
	return report, err
}

// RollbackRequest asks for every release of a mesh to return to a past state.
type RollbackRequest struct {
	Mesh string
	// To is the state's number, or 0 for the one before.
	To int
	// Restart rolls the outdated workloads afterwards.
	Restart bool
	// Abort takes back an unfinished rollback that goes by canary.
	Abort bool
}

// Rollback needs neither charts nor a backup.
func (r *Runner) Rollback(ctx context.Context, req RollbackRequest) (*Report, error) {
	return r.change(ctx, *r.engine, &ops.Rollback{
		Mesh: req.Mesh, To: req.To, Restart: req.Restart, Pacing: run.Pacing{Abort: req.Abort},
	}, nil)
}

// Backups lists those in the place that the options name. It needs no cluster.
func Backups(ctx context.Context, options Options) (*Report, error) {
	result := &run.Result{Title: "Backups", Status: run.Succeeded}
	engine, err := newEngine(options)
	if err != nil {
		return finish("backups", "", result, input.Bad(err))
	}
	backups, err := engine.Backups.Catalogue(ctx, engine.Profiles)
	for _, backup := range backups {
		if backup.Unread != "" {
			result.AddNotes("Not read: " + backup.Unread + ".")
		}
	}
	if len(backups) == 0 && err == nil {
		result.AddNotes("There are none.")
	}
	report, err := finish("backups", "", result, err)
	report.Backups = backups
	return report, err
}
