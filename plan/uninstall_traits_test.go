package plan

import (
	"testing"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/testing/sketch"
	"github.com/meshctl/meshctl/model"
)

func planeOf(kind, path, labels string) sketch.Change {
	return sketch.Add("apps/v1", kind, path, "metadata: {labels: {"+labels+"}}, spec: {template: {spec: {containers: [{name: a, image: 'a:1.2.3'}]}}}")
}

const consulLabels = "app: consul, chart: consul-helm, component: server"

var (
	cilium = planeOf("DaemonSet", "kube-system/cilium", "k8s-app: cilium, app.kubernetes.io/part-of: cilium")
	consul = sketch.All(sketch.Add("v1", "Namespace", "consul", ""), planeOf("StatefulSet", "consul/consul-server", consulLabels))
)

func TestWhichMeshIsMeantWhenNoneIsNamed(t *testing.T) {
	sketch.Table{"beside newer profiles": sketch.Gives("Uninstall linkerd", consul, cilium)}.Check(t, "linkerd", uninstalling(t, UninstallRequest{}))
	sketch.Table{
		"consul alone": sketch.Gives("Uninstall consul", consul, cilium),
		"cilium alone": sketch.Gives("goes only if you name it & no step", cilium),
	}.Check(t, "empty", uninstalling(t, UninstallRequest{}))
}

func TestRemovingTheClustersNetwork(t *testing.T) {
	sketch.Table{
		"the only plugin": sketch.Gives("blocker cluster-network & warning node-state & no Namespace kube-system", cilium),
		"chained": sketch.Gives("no cluster-network & warning node-state", cilium, sketch.Add("v1", "ConfigMap", "kube-system/cilium-config", ""),
			sketch.Field("ConfigMap kube-system/cilium-config", "data.cni-chaining-mode", "aws-cni")),
		"a cloud's": sketch.Gives("blocker managed-install", cilium, sketch.Label("DaemonSet *", "addonmanager.kubernetes.io/mode", "Reconcile")),
	}.Check(t, "empty", uninstalling(t, UninstallRequest{Mesh: "cilium"}))
}

func TestVolumesStayOrGoWithTheirTokens(t *testing.T) {
	const together = "Secret consul/token the volumes stay together"
	token := sketch.Add("v1", "Secret", "consul/token", "metadata: {labels: {managed-by: consul-k8s}}")
	claim := sketch.Add("v1", "PersistentVolumeClaim", "consul/data", "metadata: {labels: {"+consulLabels+"}}, spec: {volumeName: disk}, status: {phase: Bound}")
	gateway := sketch.All(sketch.Add("gateway.networking.k8s.io/v1", "Gateway", "default/edge", ""), sketch.Held("Gateway *", "gateway-finalizer.consul.hashicorp.com"))
	sketch.Table{
		"undecided":       sketch.Gives("blocker volume-data & --keep-volumes & no "+together, consul, token, claim),
		"claim is marked": sketch.Gives(together, consul, token, claim, sketch.Annotate("PersistentVolumeClaim *", model.ResourcePolicyAnnotation, "keep")),
		"held Gateway":    sketch.Gives("[gateway-finalizer.consul.hashicorp.com] & no stuck-finalizer", consul, gateway),
	}.Check(t, "empty", uninstalling(t, UninstallRequest{Mesh: "consul"}))
	sketch.Table{
		"kept":     sketch.Gives(together+" & no blocker", consul, token, claim),
		"no claim": sketch.Gives("step delete:Secret/consul/token & no "+together, consul, token),
	}.Check(t, "empty", uninstalling(t, UninstallRequest{Mesh: "consul", Choices: cleanup.Choices{KeepVolumes: true}}))
}

func TestHookThatWouldDestroySharedCRDsIsSkipped(t *testing.T) {
	osm := sketch.All(sketch.Add("v1", "Namespace", "osm-system", ""), sketch.Add("v1", "Secret", "osm-system/record", ""), func(s *sketch.Scene) {
		s.Releases = append(s.Releases, &model.Release{
			Namespace: "osm-system", Name: "osm", Chart: "osm", Status: "deployed", Revision: 1, Records: s.Named("Secret osm-system/record"),
			Objects: []model.Declared{{Ref: model.Ref{APIVersion: "apps/v1", Kind: "Deployment", Namespace: "osm-system", Name: "osm-controller"},
				Labels: map[string]string{"app.kubernetes.io/name": "openservicemesh.io"}}},
			Hooks: []model.Hook{{Ref: model.Ref{APIVersion: "batch/v1", Kind: "Job", Namespace: "osm-system", Name: "osm-cleanup"}, Events: []string{"post-delete"}}},
		})
	}, planeOf("Deployment", "osm-system/osm-controller", "app.kubernetes.io/name: openservicemesh.io"),
		sketch.Annotate("Deployment *", model.ReleaseNameAnnotation, "osm"), sketch.Annotate("Deployment *", model.ReleaseNamespaceAnnotation, "osm-system"))
	sketch.Table{
		"nothing shared": sketch.Gives("run-hook & no skipped-hook", osm),
		"SMI":            sketch.Gives("info skipped-hook & or overwrite & no run-hook", osm, sketch.AddCRD("TrafficSplit", "split.smi-spec.io")),
	}.Check(t, "empty", uninstalling(t, UninstallRequest{Mesh: "osm"}))
}
