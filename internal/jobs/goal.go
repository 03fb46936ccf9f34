// Package jobs is the contract between the engine and the jobs that can pause. Such a job is a stored goal, and three
// pure functions of a look at the cluster. Each job has a package below this one.
package jobs

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/meshctl/meshctl/internal/prose"
	"github.com/meshctl/meshctl/model"
)

// Goal is where a job leads, with its way back. S is what the job must see of the cluster.
type Goal[S any] interface {
	// Position finds the first stage that does not hold.
	Position(S) Position
	// Guards say what stands in the way, of that stage or of a later one.
	Guards(Position, S) model.Findings
	// Plan lists the phases that make that stage hold, in order. The first that has anything to do is carried out,
	// and while something is awaited, the last stands for the wait.
	Plan(Position, S) []Phase
}

// Look is a goal and a snapshot together.
type Look struct {
	Position Position
	Guards   func() model.Findings
	Plan     func() []Phase
}

// At sets a goal against a snapshot.
func At[S any](goal Goal[S], snapshot S) Look {
	p := goal.Position(snapshot)
	return Look{
		Position: p,
		Guards:   func() model.Findings { return goal.Guards(p, snapshot) },
		Plan:     func() []Phase { return goal.Plan(p, snapshot) },
	}
}

// Encode returns a goal's stored form.
func Encode[G any](goal G) json.RawMessage {
	// Goals are made of text, numbers and switches, which always encode.
	text, _ := json.Marshal(goal)
	return text
}

// Position is where a job stands.
type Position struct {
	Stages []Stage
	// Stage is the first that does not hold, and Why says what it lacks. Without one, the goal is reached.
	Stage, Why string
	// Awaited is set if the stage lacks only what meshctl cannot bring about, and so has to wait for.
	Awaited []string
	// Resting is set if the request asks for no more of the stage, so that the job pauses.
	Resting bool
	// Irreversible is set once an abort would be refused.
	Irreversible bool
	// Diverged is set if the cluster is at neither end nor between them. It names a way out.
	Diverged *model.Finding
	// Notes are for the report of a run that pauses or ends here.
	Notes []string
}

// Stage is one part of a job's outline.
type Stage struct {
	Name, Summary string
	// Impact is what is left for it to restart and to replace.
	Impact model.Impact
}

// Reached reports whether every stage holds.
func (p Position) Reached() bool { return p.Stage == "" && p.Diverged == nil }

// Passed reports whether a stage is one of the job's, and lies behind.
func (p Position) Passed(stage string) bool {
	index := func(name string) int { return slices.IndexFunc(p.Stages, func(s Stage) bool { return s.Name == name }) }
	return index(stage) >= 0 && (p.Reached() || index(stage) < index(p.Stage))
}

// Pauses reports whether a run that is to go no further than a stage ends here. A job that has reached its goal
// pauses only to keep its way back open.
func (p Position) Pauses(until string, begun bool) bool {
	return p.Resting || p.Passed(until) && (!p.Reached() || begun && !p.Irreversible)
}

func (p Position) String() string {
	switch {
	case p.Diverged != nil:
		return p.Diverged.Message
	case p.Reached():
		return "Every stage holds, and it only has to be ended."
	}
	return fmt.Sprintf("Stage %s is due: %s.", p.Stage, p.Why)
}

// Obstacle is a reason not to begin or to go on that lies in the cluster, and not in the request.
type Obstacle struct{ model.Finding }

func (o Obstacle) Error() string { return o.Message }

// Blocker returns a finding that blocks, with its advice.
func Blocker(code model.Code, object model.Ref, message, advice string, command ...string) model.Finding {
	return model.Finding{
		Code: code, Severity: model.Blocker, Object: object, Message: message,
	}.Advised(advice, command...)
}

// GivingUp advises to end a job that can go neither way by deleting what holds it. before is what to try first.
func GivingUp(f model.Finding, before string, holders ...model.Ref) *model.Finding {
	f.Related = slices.DeleteFunc(slices.Clone(holders), func(ref model.Ref) bool { return ref.Name == "" })
	if len(f.Related) == 0 {
		return new(f.Advised(before))
	}
	first := f.Related[0]
	return new(f.Advised(before+" Otherwise give the job up by deleting "+prose.Some(f.Related, len(f.Related))+":",
		"kubectl", "delete", first.Kind+"/"+first.Name, "-n", first.Namespace))
}

// Judge returns the findings that the operator has not accepted before, and what is accepted from now on. An
// acceptance holds for one finding about one object, so that a new one blocks again.
func Judge(findings model.Findings, accepted []string, allow []model.Code) (news model.Findings, kept []string) {
	kept = slices.Clone(accepted)
	for _, f := range findings {
		key := fmt.Sprintf("%s %s %.4x", f.Code, f.Object.Key(), sha256.Sum256([]byte(f.Message)))
		if slices.Contains(accepted, key) {
			continue
		}
		judged := model.Findings{f}
		if judged.Accept(allow); f.Severity == model.Blocker && judged[0].Severity != model.Blocker {
			kept = append(kept, key)
		}
		news = append(news, judged[0])
	}
	return news, kept
}
