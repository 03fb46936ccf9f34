package plan

import (
	"fmt"
	"slices"
	"testing"

	"github.com/meshctl/meshctl/internal/testing/sketch"
)

// worded gives a line to each of a plan's steps, findings and notes. It fails if a step follows one that is not there.
func worded(t *testing.T, p *Plan) string {
	t.Helper()
	text, ids := p.Title+"\n"+sketch.Worded(p.Findings)+sketch.Lines("note", p.Notes)+sketch.Lines("kept",
		p.Kept), map[string]bool{}
	for _, s := range p.Steps {
		text += fmt.Sprintf("step %s %s%s\n", s.ID, s.When, s.Names)
		if i := slices.IndexFunc(s.After, func(id string) bool { return !ids[id] }); i >= 0 {
			t.Errorf("%s follows the unknown %s", s.ID, s.After[i])
		}
		ids[s.ID] = true
	}
	for _, run := range p.DryRuns {
		text += fmt.Sprintln("dry run", run.Operation, run.Ref, run.OfPod)
	}
	return text
}

// resuming is a setting in which an interrupted run has left a ledger.
func resuming(t *testing.T, subject string, ledger Ledger) Setting {
	setting := builtInSetting(t)
	setting.Ledgers = map[string]Ledger{subject: ledger}
	return setting
}

const (
	plane   = "linkerd-control-plane"
	adapter = "linkerd/adapter-prometheus-adapter"
	// validator is a Service that answers.
	validator = "linkerd/linkerd-sp-validator"
)
