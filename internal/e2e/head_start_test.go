package e2e

import (
	"net/http"
	"testing"

	"github.com/meshctl/meshctl/internal/stage"
)

// Later charts are rendered while earlier releases are still being written, which must make no difference to them.
func TestChartSeesWhatEarlierReleasesBrought(t *testing.T) {
	const file = "linkerd-control-plane/templates/more.yaml"
	const lookup = `{{ lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" "serviceprofiles.linkerd.io" | empty | not }}`
	for name, c := range map[string]struct{ template, values string }{
		"lookup":         {template: lookup},
		"capabilities":   {template: `{{ .Capabilities.APIVersions.Has "linkerd.io/v1alpha2" }}`},
		"through values": {template: `{{ tpl .Values.question . }}`, values: "question: '" + lookup + "'"},
	} {
		t.Run(name, func(t *testing.T) {
			s := sampleScene(t)
			charts := s.editedCharts(stage.LinkerdStable, file, configMap("linkerd/answer", `labels: {seen: "`+c.template+`"}`))
			s.meshctl(done, "install linkerd --yes --charts "+charts+" -f "+s.file("values.yaml", c.values))
			s.expectField("configmap -n linkerd answer", ".metadata.labels.seen", "true")
			s.meshctl(done, "uninstall --yes")
		})
	}
}

func TestReleaseThatMovesOnWhileItWaitsItsTurnIsLeftAlone(t *testing.T) {
	for _, c := range []struct{ name, meddling, left string }{
		{"upgraded", "rollback -n linkerd-viz linkerd-viz 1", ", linkerd-viz 2 deployed"},
		{"uninstalled", "uninstall -n linkerd-viz linkerd-viz", ""},
		{"uninstalled with history", "uninstall --keep-history -n linkerd-viz linkerd-viz", ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := sampleScene(t)
			s.GatewayAPI()
			s.InstallLinkerd(stage.LinkerdOld)
			s.InstallViz(stage.LinkerdOld)
			s.justBefore(http.MethodPatch, "/namespaces/linkerd/deployments/", func() { s.Helm(c.meddling) })

			expectContains(t, s.meshctl(failed, "upgrade --yes"+s.from(stage.Linkerd)).Error, "somebody else has changed the release")
			s.expectReleases("linkerd-control-plane 2 deployed, linkerd-crds 2 deployed" + c.left)
		})
	}
}
