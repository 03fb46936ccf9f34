package checks

import (
	"fmt"
	"slices"
	"testing"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/testing/sketch"
	"github.com/meshctl/meshctl/model"
)

func TestDoubleInjection(t *testing.T) {
	linkerd := sketch.Add("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration", "linkerd",
		`webhooks: [{name: linkerd-proxy-injector.linkerd.io, rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]}]`)
	tag := sketch.Add("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration", "tag",
		`webhooks: [{name: namespace.sidecar-injector.istio.io, namespaceSelector: {matchLabels: {istio-injection: enabled}},
		rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]}]`)
	sketch.Table{
		"two revisions": sketch.Gives(""),
		"two meshes, apart": sketch.Gives("", linkerd, sketch.Annotate("Namespace default", "linkerd.io/inject",
			"enabled")),
		"two meshes at once": sketch.Gives("error double-injection Namespace shop & Linkerd's injector", linkerd,
			sketch.Annotate("Namespace shop", "linkerd.io/inject", "enabled")),
		"a default tag too": sketch.Gives("error double-injection Namespace shop & injector tag & no early", tag),
	}.CheckFindings(t, "istio", func(s *model.Snapshot) model.Findings {
		inv, istio := findMesh(t, s, "istio")
		return DoubleInjection(inv, []*cleanup.Mesh{istio, cleanup.FindMesh(inv, sketch.Profile(t, "linkerd"))},
			model.Error)
	})
}

func TestCompareVersions(t *testing.T) {
	if got := slices.SortedFunc(slices.Values([]string{"1.10.0", "1.30.3", "1.9.2", "1.10.0"}),
		CompareVersions); fmt.Sprint(got) != "[1.9.2 1.10.0 1.10.0 1.30.3]" {
		t.Error(got)
	}
}
