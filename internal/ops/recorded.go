package ops

import (
	"strings"

	"github.com/meshctl/meshctl/internal/run"
	"github.com/meshctl/meshctl/internal/store"
)

// resuming returns an operation that goes on with a staged job as far as it can without charts, or nil.
func resuming(job *store.Record, abort bool) run.Operation {
	staged, pacing := job.Staged, run.Pacing{Abort: abort}
	canary := Canary{Pacing: pacing, As: job.Command}
	canary.Mesh, canary.Upgrade = staged.Mesh, true
	switch {
	case job.Command == "rotate":
		return &Rotate{Pacing: pacing, Mesh: staged.Mesh, What: strings.TrimPrefix(job.Subject, staged.Mesh+" ")}
	case job.Command == "migrate":
		return &Migrate{Pacing: pacing, From: staged.Other, To: staged.Mesh, Ambient: staged.Other == staged.Mesh}
	case job.Command == "rollback":
		return &Rollback{Pacing: pacing, Mesh: staged.Mesh}
	case strings.HasSuffix(job.Subject, "--stepwise"):
		return &Stepwise{Canary: canary}
	case strings.HasSuffix(job.Subject, "--canary"):
		return &canary
	}
	return nil
}

// Reverse returns the operation that takes an unfinished job back, or nil if none does.
func Reverse(job *store.Record) run.Operation {
	if job.Staged != nil {
		return resuming(job, true)
	}
	changed := false
	for _, baseline := range job.Ledger.Baselines {
		// A rollback removes no release that is new.
		changed = changed || !baseline.Untouched && baseline.Deployed > 0
	}
	if !changed || job.Command == "rollback" {
		return nil
	}
	return &Rollback{Mesh: job.Subject, Restart: true}
}
