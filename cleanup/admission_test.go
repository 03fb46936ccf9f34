package cleanup

import (
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/meshctl/meshctl/internal/testing/recorded"
	"github.com/meshctl/meshctl/internal/testing/sketch"
	"github.com/meshctl/meshctl/model"
)

func TestWhatStandsBeforeAWrite(t *testing.T) {
	const live = "linkerd/linkerd-sp-validator"
	selecting := func(labels map[string]string) sketch.Change {
		return sketch.Edit("* guard", func(o *model.Object) {
			o.Webhooks[0].NamespaceSelector = &metav1.LabelSelector{MatchLabels: labels}
		})
	}
	sketch.Table{
		"nothing":          sketch.Gives(""),
		"a live webhook":   sketch.Gives("asked & gatekeeper", sketch.AddWebhook("guard", "secrets", live)),
		"a dead one":       sketch.Gives("refuser & no asked", sketch.AddWebhook("guard", "secrets", "linkerd/gone")),
		"of other kinds":   sketch.Gives("", sketch.AddWebhook("guard", "pods", "linkerd/gone")),
		"of a subresource": sketch.Gives("", sketch.AddWebhook("guard", "secrets/status", "linkerd/gone")),
		"of that namespace": sketch.Gives("refuser", sketch.AddWebhook("guard", `"*"`, "linkerd/gone"),
			selecting(map[string]string{"kubernetes.io/metadata.name": "linkerd"})),
		"of others": sketch.Gives("", sketch.AddWebhook("guard", `"*"`, "linkerd/gone"),
			selecting(map[string]string{"team": "a"})),
		"a quota":       sketch.Gives("asked", sketch.Add("v1", "ResourceQuota", "linkerd/limit", "")),
		"one elsewhere": sketch.Gives("", sketch.Add("v1", "ResourceQuota", "shop/limit", "")),
	}.Check(t, "linkerd", func(s *model.Snapshot) string {
		inv, call := NewInventory(s), Call{Operation: "UPDATE", Object: recorded.Named(t, s, "Secret linkerd/mine")}
		text := strings.Repeat("refuser ", len(inv.Refusers([]Call{call}))) + strings.Repeat("gatekeeper ",
			len(inv.Gatekeepers([]Call{call})))
		if inv.MayRefuse(call, func(*model.Object) bool { return false }) {
			text += "asked"
		}
		return text
	})
}
