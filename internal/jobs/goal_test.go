package jobs

import (
	"fmt"
	"testing"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/rules/apiobject"
	"github.com/meshctl/meshctl/internal/testing/sketch"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

// counting is a goal whose snapshot is the stage that is due.
type counting struct{}

func (counting) Position(due string) Position {
	return Position{Stages: []Stage{{Name: "one"}, {Name: "two"}}, Stage: due, Why: "it is"}
}
func (counting) Guards(p Position, _ string) model.Findings {
	return model.Findings{{Message: p.Stage}}
}
func (counting) Plan(p Position, _ string) []Phase {
	return []Phase{{Name: p.Stage, Goal: Encode(p.Stage)}}
}

func TestWhereARunPauses(t *testing.T) {
	for _, c := range []struct {
		due, until                 string
		begun, irreversible, pause bool
	}{
		{"one", "", true, false, false}, {"one", "one", true, false, false}, {"two", "one", false, false, true},
		{"two", "other", true, false, false}, {"", "two", true, false, true}, {"", "two", false, false, false},
		{"", "two", true, true, false},
	} {
		p := At(counting{}, c.due).Position
		if p.Irreversible = c.irreversible; p.Pauses(c.until, c.begun) != c.pause {
			t.Errorf("%+v", c)
		}
	}
	look := At(counting{}, "two")
	diverged := Position{Diverged: GivingUp(Blocker(model.Locked, model.Ref{}, "Lost.", ""), "Look.", model.Ref{}, apiobject.CoreRef("Secret", "a", "b"))}
	sketch.Expect(t, fmt.Sprint(look.Position, look.Guards()[0].Message, string(look.Plan()[0].Goal), Position{}, diverged, diverged.Reached(), diverged.Diverged.Remedy,
		GivingUp(model.Finding{}, "Only this.").Remedy, Obstacle{*diverged.Diverged}.Error()),
		`Stage two is due: it is.two"two" & Every stage holds & Lost. false & kubectl delete Secret/b -n a & Only this.Lost.`)
}

func TestAnAcceptanceIsForOneFinding(t *testing.T) {
	about := func(name, message string) model.Finding {
		return Blocker(model.SettingLost, model.NamespaceRef(name), message, "").Offering(model.Allow(model.SettingLost, "go on"))
	}
	news, accepted := Judge(model.Findings{about("a", "first")}, nil, []model.Code{model.SettingLost})
	sketch.ExpectFindings(t, news, "warning setting-lost")
	news, accepted = Judge(model.Findings{about("a", "first"), about("a", "second"), about("b", "first")}, accepted, nil)
	sketch.ExpectFindings(t, news, "blocker setting-lost Namespace a: second & Namespace b: first & no a: first")
	if len(accepted) != 1 {
		t.Error(accepted)
	}
}

func TestAPlansStepLeadsBackToThePhases(t *testing.T) {
	a, b := &model.Object{Ref: model.NamespaceRef("a"), UID: "a"}, &model.Object{Ref: model.NamespaceRef("b"), UID: "b"}
	change := apiobject.Edit{}.Apply
	p := Phase{
		First: append(Delete("", a), Amend("", Amendment{})), Last: []Step{Create("", change, a.Ref)},
		Restarts: [][]Restart{{{Restarting: plan.Restarting{Workload: &cleanup.Workload{Object: b}}, Change: change}}},
	}
	for _, c := range []struct {
		step    plan.Step
		changes bool
	}{{p.First[0].Step, false}, {p.Last[0].Step, true}, {Edit("", nil, b)[0].Step, true}, {plan.Step{Action: plan.Probe}, false}} {
		if got := p.Behind(c.step); (got.Change != nil) != c.changes || got.Action != c.step.Action {
			t.Errorf("%+v", c.step)
		}
	}
}

func TestWhatAGateWaitsFor(t *testing.T) {
	sketch.Table{
		"something to roll": sketch.Gives("true 2 workloads must still restart [] & warning proxy-outdated Pod shop/bare"),
		"only a bare pod":   sketch.Gives("[Pod shop/bare to be replaced", sketch.Without("Pod shop/web-*")),
		"an ending pod":     sketch.Gives("true 1 workload & [Pod shop/web- & held by x", sketch.Without("Pod shop/bare"), sketch.Deleted("Pod shop/*", 0), sketch.Held("Pod shop/*", "x")),
		"nothing":           sketch.Gives("false", sketch.Without("Pod shop/*")),
	}.Check(t, "linkerd", func(s *model.Snapshot) string {
		inv := cleanup.NewInventory(s)
		m := cleanup.FindMesh(inv, sketch.Profile(t, "linkerd"))
		stale := FindStale(inv, func(pod *model.Object) bool { return pod.Namespace == "shop" },
			func(w *cleanup.Workload) (string, model.Advice) { return w.WhyUnrollable(m, false) })
		return fmt.Sprintln(stale.Any(), stale, stale.Awaited(), sketch.Worded(stale.Warnings()))
	})
}
