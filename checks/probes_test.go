package checks

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/testing/sketch"
	"github.com/meshctl/meshctl/model"
)

func TestWhichProbesAreSafe(t *testing.T) {
	const live = "linkerd/linkerd-sp-validator"
	sketch.Table{
		"an object that exists": sketch.Gives("admission UPDATE ConfigMap", sketch.AddWebhook("guard", "configmaps",
			live)),
		"never a real Secret": sketch.Gives("admission CREATE Secret default/", sketch.AddWebhook("guard", "secrets",
			live)),
		"no safe kind":          sketch.Gives("reach & no admission", sketch.AddWebhook("guard", "nodes", live)),
		"a backend that's down": sketch.Gives("", sketch.AddWebhook("guard", "secrets", "linkerd/gone")),
	}.Check(t, "linkerd", func(s *model.Snapshot) (text string) {
		inv := cleanup.NewInventory(s)
		guard := slices.DeleteFunc(Hooks(inv), func(h cleanup.Interceptor) bool {
			return h.Configuration.Name != "guard"
		})
		for _, p := range WebhookProbes(inv, guard) {
			text += fmt.Sprintln(p.Kind, p.Operation, p.Object)
		}
		return text
	})
}

func TestEachRevisionGetsAnInjectionProbe(t *testing.T) {
	inv, m := findMesh(t, sketch.Snapshot(t, "istio"), "istio")
	var probed []string
	for _, p := range InjectionProbes(inv, m, "") {
		probed = append(probed, p.Backend.Name)
	}
	sources := fmt.Sprint(CertificateSources(inv, m, Hooks(inv)))
	if !slices.Equal(probed, []string{"istiod", "istiod-canary"}) ||
		!strings.Contains(sources, "istio-system/cacerts") {
		t.Errorf("probed %v, sources %s", probed, sources)
	}
}
