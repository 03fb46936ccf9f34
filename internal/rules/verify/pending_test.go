package verify

import (
	"fmt"
	"testing"

	"github.com/meshctl/meshctl/internal/testing/recorded"
	"github.com/meshctl/meshctl/internal/testing/sketch"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

func TestPending(t *testing.T) {
	one := func(rule func(*model.Object) ([]string, error)) func([]*model.Object) ([]string, error) {
		return func(objects []*model.Object) ([]string, error) { return rule(objects[0]) }
	}
	usable := one(UsablePending)
	for _, c := range []struct {
		rule   func([]*model.Object) ([]string, error)
		object model.Object
		want   string
	}{
		{HookPending, model.Object{Workload: &model.Workload{}}, "[] <nil>"},
		{HookPending, model.Object{Workload: &model.Workload{Failed: true}}, "will not become ready"},
		{HookPending, model.Object{Pod: &model.Pod{Failed: true}}, "the pod failed"},
		{HookPending, model.Object{Pod: &model.Pod{}}, "to complete"},
		{usable, model.Object{}, "[] <nil>"},
		{usable, model.Object{Workload: &model.Workload{}}, "[] <nil>"},
		{usable, model.Object{Workload: &model.Workload{Unfinished: "1 of 2"}}, "1 of 2] <nil>"},
		{usable, model.Object{Workload: &model.Workload{Failed: true}}, "will not become ready"},
		{usable, model.Object{Claim: &model.Claim{}}, "to be bound"},
		{usable, model.Object{CRD: &model.CRD{}}, "to be established"},
		{usable, model.Object{APIService: &model.APIService{}}, "to be available"},
		{BudgetsPending, model.Object{Budget: &model.Budget{Unhealthy: 1}}, "to allow a disruption"},
		{BudgetsPending, model.Object{Budget: &model.Budget{}}, "[] <nil>"},
	} {
		sketch.Expect(t, fmt.Sprint(c.rule([]*model.Object{&c.object})), c.want)
	}
}

func TestRolloutPending(t *testing.T) {
	const web = "Pod shop/web-*"
	before := sketch.Snapshot(t, "linkerd")
	reaching := func(goal plan.ProxyGoal) func(*model.Snapshot) string {
		r := Rollout{
			Workload: recorded.Named(t, before, "Deployment shop/web").Key(), Profile: sketch.Profile(t, "linkerd"),
			Goal: goal, Before: before,
		}
		return func(s *model.Snapshot) string { return fmt.Sprint(r.Pending(s.OfType(model.TypePod))) }
	}
	replaced := sketch.Edit(web, func(o *model.Object) { o.UID = "new" })
	sketch.Table{
		"an old pod":        sketch.Gives("to end] <nil>"),
		"a new one, as old": sketch.Gives("runs proxy edge-26.8.3, not next", replaced),
		"a new one, bare": sketch.Gives("has no proxy", replaced, sketch.Edit(web, func(o *model.Object) {
			o.Pod.Containers = nil
		})),
		"a new one, current": sketch.Gives("[] <nil>", replaced, sketch.Annotate(web, "linkerd.io/proxy-version",
			"next")),
	}.Check(t, "linkerd", reaching(plan.ProxyGoal{Present: true, Version: "next"}))
	sketch.Table{"it rejoins": sketch.Gives("still has a proxy", replaced)}.Check(t, "linkerd",
		reaching(plan.ProxyGoal{}))
}
