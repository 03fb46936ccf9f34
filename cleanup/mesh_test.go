package cleanup

import (
	"fmt"
	"testing"
	"time"

	"github.com/meshctl/meshctl/internal/testing/sketch"
	"github.com/meshctl/meshctl/model"
)

func meshIn(t *testing.T, s *model.Snapshot, name string) (*Inventory, *Mesh) {
	t.Helper()
	inv := NewInventory(s)
	return inv, FindMesh(inv, sketch.Profile(t, name))
}

func describeMesh(t *testing.T, name string) func(*model.Snapshot) string {
	return func(s *model.Snapshot) string {
		_, m := meshIn(t, s, name)
		if !m.Present() {
			return ""
		}
		text := fmt.Sprintf("installed %t at %s\n", m.Installed(), m.Version()) +
			sketch.Lines("home", m.Homes()) + sketch.Lines("leftover", m.Leftovers)
		for _, p := range m.Parts {
			text += fmt.Sprintf("%s runs %s, wrapped %t with others %t\n", p.Name, p.Deployed(), p.Wrapped,
				p.WrapsOthers())
			text += sketch.Lines(p.Name+" has", p.Objects)
		}
		return text
	}
}

const (
	plane     = "linkerd-control-plane"
	meshLabel = "metadata: {labels: {linkerd.io/control-plane-ns: linkerd}}"
	rbac      = "rbac.authorization.k8s.io/v1"
)

func TestFindMesh(t *testing.T) {
	binding := func(account string) sketch.Change {
		return sketch.All(
			sketch.Add(rbac, "ClusterRole", "extra", meshLabel),
			sketch.Add(rbac, "ClusterRoleBinding", "extra", meshLabel+", roleRef: {kind: ClusterRole, name: extra}, "+
				"subjects: [{kind: ServiceAccount, namespace: linkerd, name: "+account+"}]"),
		)
	}
	wrapper := sketch.Release(plane, func(r *model.Release) { r.Chart = "platform" })
	sketch.Table{
		"by Helm's records": sketch.Gives("installed true at edge-26.8.3 & home linkerd-viz & " +
			"linkerd-viz has Service linkerd-viz/tap & no adapter"),
		"by its labels": sketch.Gives(plane+
			" has ClusterRole linkerd-linkerd-identity & no adapter & no linkerd/mine", sketch.WithoutHelm),
		"a label alone is not enough": sketch.Gives("has ConfigMap linkerd/linkerd-config & no shop/copy",
			sketch.Add("v1", "ConfigMap", "shop/copy", meshLabel)),
		"at home it is": sketch.Gives("has ConfigMap linkerd/copy",
			sketch.Add("v1", "ConfigMap", "linkerd/copy", meshLabel)),
		"an account, its binding, then the role": sketch.Gives("has ClusterRole extra", binding("linkerd-identity")),
		"somebody else's account":                sketch.Gives("has ClusterRole linkerd-linkerd-identity & no extra", binding("deployer")),
		"a webhook of its Service": sketch.Gives("has ValidatingWebhookConfiguration extra",
			sketch.AddWebhook("extra", "pods", "linkerd/linkerd-sp-validator"),
			sketch.Label("*Configuration extra", "linkerd.io/control-plane-ns", "linkerd")),
		"an unmarked CRD of its group": sketch.Gives("leftover CustomResourceDefinition links.linkerd.io",
			sketch.AddCRD("Link", "linkerd.io")),
		"remnants": sketch.Gives("installed false & home linkerd", sketch.WithoutHelm,
			sketch.Without("Deployment *|Pod *")),
		"a namespace whose deletion wiped the traces": sketch.Gives("home linkerd-viz",
			sketch.WithoutHelm, sketch.Without("* linkerd-viz/*"), sketch.Deleted("Namespace linkerd-viz",
				time.Minute)),
		"a wrapper under another name": sketch.Gives(plane+" runs edge-26.8.3, wrapped true with others false",
			wrapper),
		"a wrapper with other software": sketch.Gives("with others true & no linkerd/mine", wrapper,
			sketch.Shipped("Secret linkerd/mine", plane)),
		"a failed upgrade": sketch.Gives(plane+" runs edge-26.8.3",
			sketch.Release(plane, func(r *model.Release) { r.AppVersion = "edge-27.1.1" })),
	}.Check(t, "linkerd", describeMesh(t, "linkerd"))
	sketch.Table{"another mesh": sketch.Gives("")}.Check(t, "kuma", describeMesh(t, "linkerd"))
	sketch.Table{
		"revisions without records": sketch.Gives("istiod-canary has Deployment istio-system/istiod-canary & "+
			"istiod-canary has MutatingWebhookConfiguration istio-sidecar-injector-canary & no cacerts",
			sketch.WithoutHelm),
		"what it makes at run time": sketch.Gives("leftover Secret istio-system/istio-ca-secret & leftover " +
			"ConfigMap default/istio-ca-root-cert"),
	}.Check(t, "istio", describeMesh(t, "istio"))
}

func TestContainerNamedEnvoyNeedsASecondSign(t *testing.T) {
	pod := func(metadata, container string) sketch.Change {
		return sketch.Add("v1", "Pod", "default/p", "metadata: {"+metadata+"}, spec: {containers: [{name: envoy, "+container+"}]}")
	}
	sketch.Table{
		"anybody's":  sketch.Gives("", pod("", "")),
		"OSM's":      sketch.Gives("osm & no appmesh", pod("labels: {osm-proxy-uuid: x}", "")),
		"App Mesh's": sketch.Gives("appmesh & no osm", pod("", "env: [{name: APPMESH_RESOURCE_ARN, value: x}]")),
	}.Check(t, "empty", func(s *model.Snapshot) (meshes string) {
		for _, name := range []string{"osm", "appmesh"} {
			if inv, m := meshIn(t, s, name); m.Meshed(inv.OfType(model.TypePod)[0]) {
				meshes += name
			}
		}
		return meshes
	})
}
