package verify

import (
	"fmt"
	"testing"
	"time"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/testing/recorded"
	"github.com/meshctl/meshctl/internal/testing/sketch"
	"github.com/meshctl/meshctl/model"
)

func onLinkerd(
	t *testing.T, rule func(*cleanup.Inventory, *cleanup.Mesh) model.Findings,
) func(*model.Snapshot) model.Findings {
	return func(s *model.Snapshot) model.Findings {
		inv := cleanup.NewInventory(s)
		return rule(inv, cleanup.FindMesh(inv, sketch.Profile(t, "linkerd")))
	}
}

func down(workload model.Pattern) sketch.Change {
	return sketch.All(sketch.Edit("Deployment "+workload, func(o *model.Object) {
		o.Workload.Unfinished = "0 of 1 ready"
	}), sketch.Without("Pod "+workload+"-*"))
}

func TestMesh(t *testing.T) {
	sketch.Table{
		"healthy":                   sketch.Gives(""),
		"the control plane is down": sketch.Gives("error workload-unready", down("linkerd/linkerd-identity")),
		"an extension is down":      sketch.Gives("warning workload-unready", down("linkerd-viz/tap")),
	}.CheckFindings(t, "linkerd", onLinkerd(t, Mesh))
}

func TestWebhooks(t *testing.T) {
	sketch.Table{
		"no endpoints": sketch.Gives("error webhook-no-endpoints", sketch.Unready("linkerd/linkerd-sp-validator"),
			sketch.AddWebhook("a", "pods", "linkerd/linkerd-sp-validator")),
	}.
		Check(t, "linkerd", func(s *model.Snapshot) string {
			return sketch.Worded(onLinkerd(t, func(inv *cleanup.Inventory, m *cleanup.Mesh) model.Findings {
				meshes := []*cleanup.Mesh{cleanup.FindMesh(inv, sketch.Profile(t, "kuma")), m}
				if own := HooksOf(inv, meshes, 1); len(own) != 1 {
					t.Errorf("the second mesh is judged with %d webhooks", len(own))
				}
				return Webhooks(inv, m, HooksOf(inv, meshes, 0))
			})(s))
		})
}

func TestSuspects(t *testing.T) {
	const service = "linkerd/adapter-prometheus-adapter"
	guard := sketch.All(sketch.AddWebhook("guard", "pods", service), sketch.Unready(service))
	sketch.Table{
		"it answers": sketch.Gives("", sketch.AddWebhook("guard", "pods", service)),
		"it does not": sketch.Gives("blocker webhook-no-endpoints & would refuse to delete Pod shop/bare & "+
			"--allow", guard),
		"it has conditions": sketch.Gives("warning webhook-no-endpoints", guard, sketch.Edit("* guard",
			func(o *model.Object) { o.Webhooks[0].Conditional = true })),
	}.CheckFindings(t, "linkerd", onLinkerd(t, func(inv *cleanup.Inventory, _ *cleanup.Mesh) model.Findings {
		guard := inv.Get(model.Key{Type: model.TypeValidatingWebhooks, Name: "guard"})
		call := cleanup.Call{Operation: "DELETE", Object: recorded.Named(t, inv.Snapshot, "Pod shop/bare")}
		return Suspects(inv, []cleanup.Interceptor{{Configuration: guard, Webhook: guard.Webhooks[0], Call: call}})
	}))
}

func TestReady(t *testing.T) {
	sketch.Table{
		"all serve":    sketch.Gives("true"),
		"one does not": sketch.Gives("false", down("linkerd/linkerd-identity")),
		"one is gone":  sketch.Gives("false", sketch.Without("Deployment linkerd/linkerd-identity")),
	}.Check(t, "linkerd", func(s *model.Snapshot) string {
		inv := cleanup.NewInventory(s)
		return fmt.Sprint(Ready(inv, cleanup.FindMesh(inv, sketch.Profile(t, "linkerd")).ControlPlanes()[0]))
	})
}

func TestBlindSpots(t *testing.T) {
	sketch.Table{
		"none":    sketch.Gives(""),
		"pods":    sketch.Gives("error incomplete-scan", sketch.Forbidden(model.TypePod)),
		"Secrets": sketch.Gives("warning incomplete-scan", sketch.Forbidden(model.TypeSecret)),
		"Roles":   sketch.Gives("info incomplete-scan", sketch.Forbidden(model.TypeRole)),
	}.CheckFindings(t, "linkerd", func(s *model.Snapshot) model.Findings {
		return BlindSpots(cleanup.NewInventory(s), true)
	})
}

func TestSummary(t *testing.T) {
	findings := model.Findings{{Severity: model.Info}, {Severity: model.Warning}, {Severity: model.Error}}
	if lax, strict := Problems(findings, false), Problems(findings, true); lax != 1 || strict != 2 {
		t.Errorf("%d problems, and %d if strict", lax, strict)
	}
	inv := cleanup.NewInventory(sketch.Snapshot(t, "linkerd"))
	sketch.Expect(t, Coverage(inv, []*cleanup.Mesh{cleanup.FindMesh(inv, sketch.Profile(t, "linkerd"))}),
		"2 webhooks, 2 aggregated APIs & 3 meshed workloads")
}

func TestCertificatesIn(t *testing.T) {
	root := sketch.NewCertificate(t, "root", time.Now(), nil)
	found, faults := CertificatesIn(map[string][]byte{
		"ca.crt": []byte(root.PEM), "ca.key": []byte(root.KeyPEM), "notes": []byte("text"),
		"cut.crt": []byte(root.PEM + root.PEM[:90]),
	}, true)
	if len(found) != 2 || !found[0].HasKey || found[0].Bundle != root.PEM || len(faults) != 1 ||
		faults[0].DataKey != "cut.crt" {
		t.Errorf("found %+v, with the faults %v", found, faults)
	}
}
