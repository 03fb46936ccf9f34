package verify

import (
	"strings"
	"testing"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/testing/recorded"
	"github.com/meshctl/meshctl/internal/testing/sketch"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

func TestNewOrphans(t *testing.T) {
	before := cleanup.NewInventory(sketch.Snapshot(t, "linkerd"))
	saved := map[string]bool{recorded.Named(t, before.Snapshot, "Service linkerd/linkerd-proxy-injector").UID: true}
	sketch.Table{
		"none": sketch.Gives(""),
		"the run's": sketch.Gives("error orphaned-webhook",
			sketch.Without("Service linkerd/linkerd-proxy-injector")),
		"somebody else's": sketch.Gives("", sketch.Without("Service linkerd-viz/tap")),
	}.CheckFindings(t, "linkerd", func(s *model.Snapshot) model.Findings {
		return NewOrphans(before, cleanup.NewInventory(s), saved, nil)
	})
}

func TestOldProxies(t *testing.T) {
	after := func(mesh string, u Upgrade) func(*model.Snapshot) string {
		return func(s *model.Snapshot) string {
			inv := cleanup.NewInventory(s)
			findings, note := u.OldProxies(inv, cleanup.FindMesh(inv, sketch.Profile(t, mesh)))
			return sketch.Worded(findings) + note
		}
	}
	sketch.Table{
		"none": sketch.Gives("No application needs"),
		"one": sketch.Gives("proxy-outdated & 1 workload. To roll them", sketch.Annotate("Pod shop/web-*",
			"linkerd.io/proxy-version", "old")),
		"unknown": sketch.Gives("is unknown", sketch.Forbidden(model.TypePod)),
	}.Check(t, "linkerd", after("linkerd", Upgrade{}))
	settings := Upgrade{
		Releases: []string{"linkerd/linkerd-control-plane"}, Ledger: plan.Ledger{ProxySettings: []string{"cpu"}},
	}
	sketch.Table{"new settings": sketch.Gives("for the new proxy settings (cpu)", func(s *sketch.Scene) {
		sketch.Release("linkerd-control-plane", func(r *model.Release) { r.Updated = s.Time })(s)
	})}.Check(t, "linkerd", after("linkerd", settings))
	sketch.Table{"a canary": sketch.Gives("1 workload. Label their namespaces istio.io/rev=canary")}.Check(t, "istio",
		after("istio", Upgrade{Revision: "canary"}))
}

func TestLosses(t *testing.T) {
	loss := model.Loss{Change: "replicas is 2", Editor: "kubectl"}
	sketch.ExpectFindings(t, model.Findings{Unmet(loss), LateEdit(loss)},
		"error setting-lost & changed by kubectl & error hand-edit & replicas is 2")
}

func TestOnlyOwnWebhooksAreAwaited(t *testing.T) {
	const injector = "linkerd/linkerd-proxy-injector"
	const unprobed = "info unverified MutatingWebhookConfiguration linkerd-proxy-injector"
	sketch.Table{
		"they answer":      sketch.Gives(unprobed + " & no error"),
		"its own does not": sketch.Gives("webhook-no-endpoints", sketch.Unready(injector)),
		"another does not": sketch.Gives(unprobed+" & no webhook-no-endpoints", sketch.Unready("linkerd/linkerd-sp-validator")),
	}.Check(t, "linkerd", func(s *model.Snapshot) string {
		inv, own := cleanup.NewInventory(s), map[model.Key]bool{}
		for _, o := range s.Objects() {
			own[o.Key()] = strings.HasPrefix(o.Name, "linkerd-proxy-injector")
		}
		m, hooks := WebhooksAmong(inv, sketch.Profiles(t), own)
		return sketch.Worded(WebhookFaults(inv, m, hooks, own))
	})
}
