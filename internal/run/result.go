package run

import (
	"cmp"
	"fmt"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/store"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

// Status says how an operation ended.
type Status string

// The ends of an operation. Planned and Blocked mean that nothing was changed.
const (
	Planned   Status = "planned"
	Blocked   Status = "blocked"
	Succeeded Status = "succeeded"
	Failed    Status = "failed"
	Paused    Status = "paused"
)

// Result is the outcome of an operation, as far as it has got. Its Add methods may be called concurrently.
type Result struct {
	Status   Status
	Title    string
	Findings model.Findings
	Steps    []plan.Step
	Stages   []Progress
	Kept     []cleanup.Kept
	// Impact is what the plan that was reviewed has named. It is nil without a plan.
	Impact *model.Impact
	Notes  []string
	// Backup, PlanFile and AnchorKey name the files that were written.
	Backup, PlanFile, AnchorKey string
	// Refusal says why a result is Blocked or Failed although no error came with it.
	Refusal string
	// Held is set if the job is Paused only so that other clusters can catch up.
	Held bool
	// Runs are those of a history.
	Runs []model.Run
	// Gates are the commands that the run asks.
	Gates []string
	// Stopped is the record of a job that a failure has left unfinished.
	Stopped *store.Record
	// WasTakenBack is set if a failed gate has led all the way back.
	WasTakenBack bool

	mu sync.Mutex
}

type findingKey struct {
	code    model.Code
	object  string
	message string
}

// AddFindings merges findings, the later word on a thing replacing an identical earlier one.
func (r *Result) AddFindings(findings ...model.Finding) {
	if len(findings) == 0 {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	keyOf := func(f model.Finding) findingKey { return findingKey{f.Code, f.Object.String(), f.Message} }
	places := map[findingKey]int{}
	for i, f := range r.Findings {
		places[keyOf(f)] = i
	}
	for _, f := range findings {
		if i, repeated := places[keyOf(f)]; repeated {
			r.Findings[i] = f
			continue
		}
		places[keyOf(f)] = len(r.Findings)
		r.Findings = append(r.Findings, f)
	}
	r.Findings.Sort()
}

// AddNotes appends the notes that are new.
func (r *Result) AddNotes(notes ...string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, note := range notes {
		if !slices.Contains(r.Notes, note) {
			r.Notes = append(r.Notes, note)
		}
	}
}

// AddKept appends what is kept and has not been named.
func (r *Result) AddKept(kept ...cleanup.Kept) {
	r.mu.Lock()
	defer r.mu.Unlock()
	known := sets.New(r.Kept...)
	r.Kept = append(r.Kept, slices.DeleteFunc(slices.Clone(kept), known.Has)...)
}

// show puts a stage in place of any earlier one.
func (r *Result) show(stage *Stage) {
	r.Title, r.Impact = stage.Plan.Title, new(stage.Plan.Impact.Then(model.Impact{}))
	r.Findings, r.Steps, r.Kept, r.Notes, r.Stages = nil, nil, nil, nil, nil
	r.add(stage)
}

// add puts a stage behind the earlier ones.
func (r *Result) add(stage *Stage) {
	r.addSteps(stage.Plan.Steps)
	r.setStages(stage.Progress)
	r.AddKept(stage.Plan.Kept...)
	r.AddNotes(stage.Plan.Notes...)
	r.AddFindings(stage.Plan.Findings...)
}

// Extend adds the result of the run that went on with this one's job.
func (r *Result) Extend(next *Result) {
	r.addSteps(next.Steps)
	r.AddKept(next.Kept...)
	r.AddNotes(next.Notes...)
	r.AddFindings(next.Findings...)
	r.Status, r.Refusal, r.Held = next.Status, next.Refusal, next.Held
	r.Stopped, r.WasTakenBack = next.Stopped, next.WasTakenBack
	// A run that wrote a backup has read the job's record, and so knows whether its key still counts.
	if next.Backup != "" {
		r.Backup, r.AnchorKey = next.Backup, next.AnchorKey
	}
	if len(next.Stages) > 0 {
		r.setStages(next.Stages)
	}
}

// setStages keeps the restarts that this run first counted for each, since a later look finds none left to do.
func (r *Result) setStages(stages []Progress) {
	stages = slices.Clone(stages)
	for i, stage := range stages {
		if at := slices.IndexFunc(r.Stages, func(p Progress) bool { return p.Name == stage.Name }); at >= 0 {
			stages[i].Impact = r.Stages[at].Impact
		} else if stage.State == plan.Done {
			stages[i].Impact = model.Impact{}
		}
	}
	r.Stages = stages
}

// addSteps gives a number to a step whose ID an earlier one has.
func (r *Result) addSteps(steps []plan.Step) {
	taken, renamed := map[string]bool{}, map[string]string{}
	for _, step := range r.Steps {
		taken[step.ID] = true
	}
	for _, step := range steps {
		if taken[step.ID] {
			renamed[step.ID] = fmt.Sprintf("%s#%d", step.ID, len(r.Steps)+1)
		}
		step.ID, step.After = cmp.Or(renamed[step.ID], step.ID), slices.Clone(step.After)
		for i, id := range step.After {
			step.After[i] = cmp.Or(renamed[id], id)
		}
		r.Steps = append(r.Steps, step)
	}
}

// mark gives a stage a state or, for "", all of them.
func (r *Result) mark(name string, state plan.State) {
	for i, stage := range r.Stages {
		if cmp.Or(name, stage.Name) == stage.Name {
			r.Stages[i].State = state
		}
	}
}
