package run

import (
	"fmt"
	"testing"

	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

func TestTheLaterWordOnAFindingReplacesTheEarlier(t *testing.T) {
	f := model.Finding{Code: model.HandEdit, Severity: model.Blocker, Message: "a"}
	accepted, other := f, f
	accepted.Severity, other.Message = model.Warning, "b"
	var r Result
	r.AddFindings(f, other)
	r.AddFindings(accepted)
	if len(r.Findings) != 2 || r.Findings[0].Message != "b" || r.Findings[1].Severity != model.Warning {
		t.Errorf("got %+v", r.Findings)
	}
}

func TestStepsOfALaterRunKeepTheirOrderUnderNewIDs(t *testing.T) {
	steps := []plan.Step{{ID: "roll"}, {ID: "wait", After: []string{"roll"}}}
	r := Result{Steps: steps[:1:1]}
	r.Extend(&Result{Steps: steps})
	if got := fmt.Sprintln(r.Steps[1].ID, r.Steps[2].ID, r.Steps[2].After, steps[1].After); got != "roll#2 wait [roll#2] [roll]\n" {
		t.Error(got)
	}
}

func TestExtendKeepsWhatTheLaterRunCannotKnow(t *testing.T) {
	for want, next := range map[string]*Result{
		"first key 3": {Stages: []Progress{{Name: "trust", State: plan.Done}}},
		"second  3":   {Backup: "second"},
	} {
		r := Result{Backup: "first", AnchorKey: "key", Stages: []Progress{{Name: "trust", Impact: model.Impact{Restarts: make([]model.Restart, 3)}}}}
		r.Extend(next)
		if got := fmt.Sprintf("%s %s %d", r.Backup, r.AnchorKey, len(r.Stages[0].Impact.Restarts)); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
