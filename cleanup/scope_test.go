package cleanup

import (
	"fmt"
	"strings"
	"testing"

	"github.com/meshctl/meshctl/internal/testing/recorded"
	"github.com/meshctl/meshctl/internal/testing/sketch"
	"github.com/meshctl/meshctl/model"
)

func removingRelease(t *testing.T, mesh, namespace, name string) func(*model.Snapshot) string {
	return func(s *model.Snapshot) string {
		inv, m := meshIn(t, s, mesh)
		scope := ReleaseScope(inv, inv.Release(namespace, name)).Within([]*Mesh{m})
		_, _, leave := scope.OptIns()
		return fmt.Sprintln("workloads leave", leave) + describeRemoval(Remove(inv, scope, Choices{}))
	}
}

func TestOneReleaseGoesAlone(t *testing.T) {
	leader := func(s *sketch.Scene) {
		sketch.All(
			sketch.Add("coordination.k8s.io/v1", "Lease", "linkerd/leader", ""),
			sketch.Field("Lease linkerd/leader", "spec.holderIdentity", s.Named("Pod linkerd/adapter-*")[0].Name+"_1"),
		)(s)
	}
	sketch.Table{
		"no mesh's": sketch.Gives("goes APIService v1beta1.custom & kept Namespace linkerd: other software & " +
			"workloads leave false"),
		"its lock": sketch.Gives("goes Lease linkerd/leader", leader),
		"what bears its name": sketch.Gives("kept Secret linkerd/adapter-webhook: the release leaves it behind & no "+
			"linkerd/mine",
			sketch.Add("v1", "Secret", "linkerd/adapter-webhook", "")),
		"what it mounts": sketch.Gives("kept PersistentVolumeClaim linkerd/data & kept Secret linkerd/mine",
			sketch.Edit("Pod linkerd/adapter-*", func(o *model.Object) {
				o.Pod.Claims, o.Pod.Secrets = []string{"data"}, []string{"mine"}
			})),
	}.Check(t, "linkerd", removingRelease(t, "linkerd", "linkerd", "adapter"))
	for release, want := range map[string]string{
		"linkerd-viz/linkerd-viz": "workloads leave false & goes Namespace linkerd-viz & no meshed",
		"linkerd/" +
			plane: "workloads leave true & meshed Deployment shop/web & meshed Deployment linkerd-viz/tap",
		"linkerd/linkerd-crds": "workloads leave true & data ServiceProfile",
		"linkerd/absent":       "workloads leave false & no goes",
	} {
		namespace, name, _ := strings.Cut(release, "/")
		sketch.Expect(t, removingRelease(t, "linkerd", namespace, name)(sketch.Snapshot(t, "linkerd")), want)
	}
	sketch.Expect(t, removingRelease(t, "istio", "istio-system", "istiod-canary")(sketch.Snapshot(t, "istio")),
		"workloads leave false & meshed Deployment early/api & no meshed Deployment shop/web")
}

func TestResumedScopeKeepsWhatTheFirstRunClaimed(t *testing.T) {
	s := sketch.Snapshot(t, "linkerd", sketch.WithoutHelm, sketch.Without("Deployment linkerd*|Pod linkerd*"),
		sketch.Add("v1", "Secret", "shop/linkerd-config-overrides", ""))
	inv, m := meshIn(t, s, "linkerd")
	scope := MeshScope(m, "", "")
	scope.KeepNamespaces()
	claimed := []string{recorded.Named(t, s, "Secret linkerd/mine").UID, "gone"}
	others := []model.Target{
		inv.Namespace("linkerd-viz").Target(), {Ref: model.NamespaceRef("linkerd"), UID: "replaced"},
	}
	scope.Resume(inv, []model.Target{inv.Namespace("shop").Target()}, others, claimed)
	got := fmt.Sprint(scope.Homes, scope.OtherNamespaces, scope.Leftovers)
	if got != "[shop] [linkerd-viz] [Secret linkerd/mine Secret shop/linkerd-config-overrides]" {
		t.Error(got)
	}
}
