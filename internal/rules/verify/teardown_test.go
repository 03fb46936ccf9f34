package verify

import (
	"fmt"
	"testing"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/testing/recorded"
	"github.com/meshctl/meshctl/internal/testing/sketch"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

func teardown(t *testing.T) Teardown {
	return Teardown{Before: cleanup.NewInventory(sketch.Snapshot(t, "linkerd")), Expected: plan.Expected{
		Homes: []string{"linkerd"}, Runtime: model.Runtime{Home: model.Matches{{Name: "own"}}},
		Services: []model.Key{{Type: model.TypeService, Namespace: "linkerd", Name: "linkerd-sp-validator"}},
	}}
}

func TestWhatALaterLookCannotRead(t *testing.T) {
	sketch.Table{
		"all is read": sketch.Gives("<nil> <nil>"),
		"a kind is not": sketch.Gives("Secret can no longer be read & so the namespaces stay",
			sketch.Forbidden(model.TypeSecret)),
	}.Check(t, "linkerd", func(s *model.Snapshot) string { return fmt.Sprint(teardown(t).NewGap(s), HiddenContent(s)) })
}

func TestLate(t *testing.T) {
	sketch.Table{
		"nothing":              sketch.Gives(""),
		"its own":              sketch.Gives("ConfigMap linkerd/own", sketch.Add("v1", "ConfigMap", "linkerd/own", "")),
		"that name elsewhere":  sketch.Gives("", sketch.Add("v1", "ConfigMap", "shop/own", "")),
		"a webhook of its own": sketch.Gives("late", sketch.AddWebhook("late", "pods", "linkerd/linkerd-sp-validator")),
		"a shared webhook": sketch.Gives("", sketch.AddWebhook("late", "pods", "linkerd/linkerd-sp-validator",
			"shop/other")),
	}.Check(t, "linkerd", func(s *model.Snapshot) string { return sketch.Lines("", teardown(t).Late(s)) })
}

func TestArrivals(t *testing.T) {
	td, saved := teardown(t), map[string]bool{}
	for _, o := range td.Before.In("linkerd") {
		saved[o.UID] = true
	}
	sketch.Table{
		"nothing": sketch.Gives(""),
		"its own": sketch.Gives("", sketch.Add("v1", "ConfigMap", "linkerd/own", "")),
		"a user's": sketch.Gives("error foreign-resource & --ignore ConfigMap/new",
			sketch.Add("v1", "ConfigMap", "linkerd/new", "")),
		"a webhook that points in": sketch.Gives("error foreign-resource & no --ignore", sketch.AddWebhook("new",
			"pods", "linkerd/other")),
		"one that came back": sketch.Gives("error gitops-managed", sketch.Edit("Secret linkerd/mine",
			func(o *model.Object) { o.UID = "new" })),
	}.CheckFindings(t, "linkerd", func(s *model.Snapshot) model.Findings {
		return td.Arrivals(cleanup.NewInventory(s), "linkerd", saved)
	})
}

func TestNewInstances(t *testing.T) {
	for name, want := range map[string]string{"own": "", "theirs": "error custom-resources & linkerd/theirs"} {
		instance := &model.Object{Ref: model.Ref{Namespace: "linkerd", Name: name}}
		sketch.ExpectFindings(t, teardown(t).NewInstances(&model.Object{}, []*model.Object{instance}), want)
	}
}

func TestPluginCalls(t *testing.T) {
	sketch.Table{
		"a call": sketch.Gives("error node-state", sketch.Warned("Pod shop/bare", "FailedKillPod",
			"istio-cni: no token")),
		"another plugin": sketch.Gives("", sketch.Warned("Pod shop/bare", "FailedKillPod", "calico: no token")),
		"another reason": sketch.Gives("", sketch.Warned("Pod shop/bare", "BackOff", "istio-cni")),
	}.CheckFindings(t, "linkerd", func(s *model.Snapshot) model.Findings {
		return PluginCalls(s.Events, []string{"istio-cni-node"}, s.Time)
	})
}

func TestCollected(t *testing.T) {
	const issuer = "Secret linkerd/linkerd-identity-issuer"
	collected := func(actions ...plan.Action) func(*model.Snapshot) string {
		return func(s *model.Snapshot) string {
			inv := cleanup.NewInventory(s)
			p := &plan.Plan{Backup: model.Targets(inv.In("linkerd"))}
			for _, action := range actions {
				step := plan.Step{Action: action}
				if action != plan.RunHook {
					step.UID = recorded.Named(t, s, issuer).UID
				}
				p.Steps = append(p.Steps, step)
			}
			return sketch.Lines("", Collected(inv, p))
		}
	}
	sketch.Table{
		"nothing else deletes it": sketch.Gives("Secret linkerd/mine & no " + issuer + " & no Pod & no Endpoints"),
		"its owner may take it":   sketch.Gives(issuer, sketch.Owned(issuer, "Secret linkerd/mine")),
	}.Check(t, "linkerd", collected(plan.Delete))
	sketch.Table{"a hook may take it": sketch.Gives(issuer + " & no Pod")}.
		Check(t, "linkerd", collected(plan.RunHook, plan.Delete))
	sketch.Table{"the run edits it": sketch.Gives("Secret linkerd/mine & no " + issuer)}.
		Check(t, "linkerd", collected(plan.RunHook, plan.RemoveMarks, plan.Delete))
}
