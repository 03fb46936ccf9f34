package run

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/meshctl/meshctl/internal/steps"
	"github.com/meshctl/meshctl/model"
)

const (
	mostRuns   = 50
	unfinished = "unfinished"
	// historyTime bounds a write to the history, whose failure does not fail a run.
	historyTime = 5 * time.Second
)

// chronicle is a run's entry in the history of its mesh.
type chronicle struct {
	mesh string
	// earlier are the entries before it. They are nil if they could not be read, and must then stay as they are.
	earlier []model.Run
	entry   model.Run
}

// Identified returns a copy of the engine whose runs count as one in a history, as the rounds of a fleet do.
func (e Engine) Identified() Engine {
	e.runID = strings.ToLower(rand.Text()[:8])
	return e
}

// noteBeginning leaves a trace that a kill cannot take back.
func (j *job) noteBeginning(ctx context.Context, first *Stage) *chronicle {
	ctx, cancel := context.WithTimeout(ctx, historyTime)
	defer cancel()
	c := &chronicle{mesh: j.meshOf(first), entry: model.Run{
		ID: j.runID, Time: j.Client.Now().UTC().Truncate(time.Second), User: j.Client.User(ctx),
		Command: j.op.Command(), Title: first.Plan.Title, Outcome: unfinished, Reason: j.Reason,
	}}
	if c.mesh == "" {
		return c
	}
	runs, err := j.Client.Runs(ctx, j.LockNamespace, c.mesh)
	if err != nil {
		j.result.AddNotes("This run is missing from the history: " + err.Error())
		return c
	}
	if last := len(runs) - 1; last >= 0 && runs[last].ID == j.runID && runs[last].Outcome == unfinished {
		c.entry, runs = runs[last], runs[:last]
	}
	c.earlier = append([]model.Run{}, runs[max(0, len(runs)-mostRuns+1):]...)
	// The write at the end reports a failure.
	_ = j.Client.PutRuns(ctx, j.LockNamespace, c.mesh, append(c.earlier, c.entry))
	return c
}

// noteEnd stores the outcome, unless this process will go on with the run.
func (j *job) noteEnd(ctx context.Context, c *chronicle, cause error) {
	ctx, cancel := afterwards(ctx, historyTime)
	defer cancel()
	switch c.entry.Backup = j.result.Backup; {
	case j.result.Held, errors.Is(cause, steps.ErrReplan):
	case cause != nil:
		c.entry.Outcome = string(Failed)
	case j.paused:
		c.entry.Outcome = string(Paused)
	default:
		c.entry.Outcome = string(Succeeded)
	}
	if c.earlier != nil {
		if err := j.Client.PutRuns(ctx, j.LockNamespace, c.mesh, append(c.earlier, c.entry)); err != nil {
			j.result.AddNotes("The history lacks this run's outcome: " + err.Error())
		}
	}
	if run := c.entry; run.Outcome != unfinished {
		message := strings.TrimSpace(fmt.Sprintf("%s, by %s: %s. %s", run.Title, run.User, run.Outcome, run.Reason))
		reason := "Run" + strings.ToUpper(run.Outcome[:1]) + run.Outcome[1:]
		if err := j.Client.Announce(ctx, j.LockNamespace, reason, message, cause != nil); err != nil {
			j.result.AddNotes("No Event was written for this run: " + err.Error())
		}
	}
}
