package run

import (
	"sync"

	"github.com/meshctl/meshctl/cleanup"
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
)

// Result is the outcome of an operation, as far as it has got. Its Add methods may be called concurrently.
type Result struct {
	Status   Status
	Title    string
	Findings model.Findings
	Steps    []plan.Step
	Kept     []cleanup.Kept
	Notes    []string
	// Backup, PlanFile and AnchorKey name the files that were written.
	Backup, PlanFile, AnchorKey string
	// Refusal says why a result is Blocked or Failed although no error came with it.
	Refusal string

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

// AddNotes appends notes.
func (r *Result) AddNotes(notes ...string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.Notes = append(r.Notes, notes...)
}

// AddKept appends to what is kept.
func (r *Result) AddKept(kept ...cleanup.Kept) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.Kept = append(r.Kept, kept...)
}

// show puts a plan in place of any earlier one.
func (r *Result) show(p *plan.Plan) {
	r.Title = p.Title
	r.Findings, r.Steps, r.Kept, r.Notes = nil, nil, nil, nil
	r.add(p)
}

// add puts a plan behind the earlier ones.
func (r *Result) add(p *plan.Plan) {
	r.Steps = append(r.Steps, p.Steps...)
	r.AddKept(p.Kept...)
	r.AddNotes(p.Notes...)
	r.AddFindings(p.Findings...)
}
