package e2e

import (
	"slices"
	"strings"
	"testing"

	"github.com/meshctl/meshctl/internal/testing/stage"
	"github.com/meshctl/meshctl/internal/testing/testcluster"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

// withAndWithoutRecords runs a scenario on a mesh as helm has left it, and on one whose records are gone.
func withAndWithoutRecords(t *testing.T, scenario func(s *scene, forget func())) {
	t.Parallel()
	t.Run("with records", func(t *testing.T) { scenario(newScene(t), func() {}) })
	t.Run("without", func(t *testing.T) {
		s := newScene(t)
		scenario(s, func() { s.Kubectl("delete secrets -A -l owner=helm") })
	})
}

const (
	consulFlags   = " --set global.name=consul,global.tls.enabled=true,global.acls.manageSystemACLs=true"
	injectConsul  = `consul.hashicorp.com/connect-inject: "true",`
	serverClaim   = "pvc -n consul data-consul-consul-server-0"
	consulToken   = "secret -n consul consul-bootstrap-acl-token"
	gatewayHolder = "gateway-finalizer.consul.hashicorp.com"
)

// actAsConsul does what its hooks and controllers do, and binds the server's claim.
func (s *scene) actAsConsul() {
	const made = "labels: {managed-by: consul-k8s}"
	s.Kubectl("delete job -n consul consul-server-acl-init")
	s.Apply(secret("consul/consul-ca-key", made), secret("consul/consul-bootstrap-acl-token", made),
		lease("consul/consul-controller-lock"),
		object("v1", "PersistentVolume", "consul", "",
			"spec: {accessModes: [ReadWriteOnce], capacity: {storage: 10Gi}, "+
				"persistentVolumeReclaimPolicy: Delete, csi: {driver: example.test, volumeHandle: consul}, claimRef: "+
				"{namespace: consul, name: data-consul-consul-server-0}}"))
	s.Kubectl("patch "+serverClaim, "-p", `{"spec":{"volumeName":"consul"}}`)
	s.Apply(object("gateway.networking.k8s.io/v1beta1", "Gateway", "default/edge", "finalizers: ["+gatewayHolder+"]",
		"spec: {gatewayClassName: consul, listeners: [{name: http, port: 80, protocol: HTTP}]}"))
	s.Settle()
}

func TestConsulFromInstallToUpgrade(t *testing.T) {
	s := newScene(t)
	s.meshctl(done, "install consul --yes"+consulFlags+s.from(stage.ConsulOld)).expectQuiet()
	s.actAsConsul()
	s.meshctl(done, "check").expect(model.Warning, model.BrokenReference, "GatewayClass")
	if !s.exists("crd gatewayclasses.gateway.networking.k8s.io") {
		const schema = "served: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}"
		classes := func(more string) string {
			return object("apiextensions.k8s.io/v1", "CustomResourceDefinition", "gatewayclasses.gateway.networking.k8s.io",
				"annotations: {api-approved.kubernetes.io: unapproved}", `spec: {group: gateway.networking.k8s.io, scope: Cluster,
				names: {kind: GatewayClass, plural: gatewayclasses}, versions: [{name: v1beta1, storage: true, `+schema+"}"+more+"]}")
		}
		s.Apply(classes(""))
		s.Kubectl("wait --for condition=established crd --all")
		s.meshctl(refused, "upgrade --plan"+s.from(stage.Consul)).expect(model.Blocker, model.MissingPrerequisite, "to serve v1")
		s.Apply(classes(", {name: v1, storage: false, " + schema + "}"))
	}
	s.Apply(object("gateway.networking.k8s.io/v1beta1", "GatewayClass", "consul", "", "spec: {controllerName: consul.hashicorp.com/gateway-controller}"))
	s.Apply(deployment("default/web", injectConsul), object("gateway.networking.k8s.io/v1alpha2", "GRPCRoute",
		"default/mine", "", "spec: {}"))
	s.Settle()
	s.meshctl(done, "check").expectQuiet()
	s.meshctl(done, "upgrade --yes"+s.from(stage.ConsulOld)).expectNothingToDo()
	s.meshctl(done, "upgrade --yes"+s.from(stage.Consul)).expectCount(model.VersionSkip, 0)
	s.expectPresent("grpcroute.gateway.networking.k8s.io mine", consulToken)
	s.meshctl(done, "check").expect(model.Warning, model.ProxyOutdated, "default/web")
	s.meshctl(done, "restart --yes")
	s.meshctl(done, "check").expectQuiet()
	s.meshctl(done, "diff")
}

func TestConsulKeepsItsVolumesAndTokensTogether(t *testing.T) {
	withAndWithoutRecords(t, func(s *scene, forget func()) {
		s.Apply(deployment("default/plain", ""))
		s.mark()
		s.Install("consul", "consul", s.Chart(stage.Consul, "consul"),
			strings.Fields(consulFlags+",connectInject.default=true")...)
		s.actAsConsul()
		s.Apply(deployment("default/web", ""))
		s.Settle()
		forget()
		s.meshctl(unhealthy, "check").expect(model.Error, model.MissingProxy, "default/plain")
		s.meshctl(refused, "uninstall --purge --yes").expect(model.Blocker, model.VolumeData, "--keep-volumes").
			expectCount(model.ForeignResource, 0)
		kept := s.meshctl(done, "uninstall --purge --keep-volumes --yes")
		s.expectPresent(serverClaim, consulToken, "secret -n consul consul-ca-key")
		s.expectField("gateway.gateway.networking.k8s.io edge", ".metadata.finalizers", "")
		if slices.ContainsFunc(kept.Steps, func(step plan.Step) bool { return step.Action == plan.RunHook }) {
			s.t.Fatal("the hook that deletes the CA has run")
		}
		s.meshctl(refused, "cleanup --yes").expect(model.Blocker, model.VolumeData)
		s.meshctl(done, "cleanup --keep-volumes --yes")
		s.meshctl(done, "restore --yes "+kept.Backup)
		s.Settle()
		s.expectPresent("statefulset -n consul consul-server")

		s.meshctl(done, "uninstall consul --purge --allow volume-data --yes")
		s.expectGone(serverClaim, consulToken)
		s.Kubectl("delete gateway.gateway.networking.k8s.io/edge deployment/web --cascade=foreground")
		s.expectLeftBeside("gateway.networking.k8s.io", "persistentvolumes /consul", "default/plain")
	})
}

// expectLeftBeside is expectLeft, once the cluster is at rest, for all but the lines that mention one of some words.
func (s *scene) expectLeftBeside(words ...string) {
	s.t.Helper()
	for _, line := range testcluster.Difference(s.before, s.CensusAtRest()) {
		if !slices.ContainsFunc(words, func(word string) bool { return strings.Contains(line, word) }) {
			s.t.Errorf("the cluster differs from the mark: %s", line)
		}
	}
}

func TestCiliumGoesOnlyByNameAndWithConsent(t *testing.T) {
	withAndWithoutRecords(t, func(s *scene, forget func()) {
		s.Apply(crd("TracingPolicy", "cilium.io", "", "v1"), configMap("kube-system/cilium-notes", ""),
			secret("kube-system/cilium-ipsec-keys", ""))
		s.Apply(object("cilium.io/v1", "TracingPolicy", "default/mine", "", ""))
		s.mark()
		s.meshctl(done, "install cilium --yes"+s.from(stage.CiliumOld))
		s.Apply(crd("CiliumIdentity", "cilium.io", "", "v2"), lease("kube-system/cilium-operator-resource-lock"))
		s.Apply(object("cilium.io/v2", "CiliumIdentity", "default/one", "", ""))
		ca := s.field("secret -n kube-system cilium-ca", ".data")
		s.meshctl(badUsage, "upgrade --yes"+s.from(stage.Cilium))
		s.meshctl(done, "upgrade cilium --yes"+s.from(stage.Cilium)).expectQuiet()
		s.expectField("secret -n kube-system cilium-ca", ".data", ca)
		forget()
		if meshes := s.meshctl(done, "status").Meshes; len(meshes) != 1 {
			s.t.Fatalf("status lists %+v", meshes)
		}
		s.meshctl(done, "check").expectQuiet()
		s.meshctl(done, "uninstall --purge --yes").expectNothingToDo()
		s.meshctl(refused, "uninstall cilium --purge --yes").expect(model.Blocker, model.ClusterNetwork)
		res := s.meshctl(done, "uninstall cilium --allow cluster-network --yes").expect(model.Warning, model.NodeState,
			"/etc/cni/net.d")
		s.expectLeft()
		s.meshctl(done, "restore --yes "+res.Backup)
		s.expectField("secret -n kube-system cilium-ca", ".data", ca)

		// As on a cloud that runs its agents out of sight.
		s.Kubectl("delete daemonsets,deployments,secrets -n kube-system --all")
		s.meshctl(done, "cleanup --crds delete --yes").expectNothingToDo()
	})
}

const ownEnvoy = "spec: {containers: [{name: envoy, image: example.test/envoy:1}]}"

func (s *scene) installOSM() {
	const made = "labels: {app.kubernetes.io/name: openservicemesh.io}"
	s.Install("osm-system", "osm", s.Chart(stage.OSM, "osm"))
	s.Apply(crd("MeshConfig", "config.openservicemesh.io", "", "v1alpha2"), secret("osm-system/osm-ca-bundle", made),
		object("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration", "osm-webhook-osm", made,
			`webhooks: [{name: osm-inject.k8s.io,
  admissionReviewVersions: [v1], sideEffects: NoneOnDryRun, clientConfig: {service: {namespace: osm-system, name: osm-injector, port: 9090}},
  namespaceSelector: {matchLabels: {openservicemesh.io/monitored-by: osm}}, rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]}]`))
	s.Apply(object("config.openservicemesh.io/v1alpha2", "MeshConfig", "osm-system/osm-mesh-config", "", ""),
		namespace("shop", "labels: {openservicemesh.io/monitored-by: osm}, annotations: "+
			"{openservicemesh.io/sidecar-injection: enabled}"), deployment("shop/web", ""))
	s.Settle()
}

func TestOSMGoesAndSMIStays(t *testing.T) {
	withAndWithoutRecords(t, func(s *scene, forget func()) {
		s.Apply(namespace("shop", ""), crd("TrafficSplit", "split.smi-spec.io", "", "v1alpha2"),
			object("v1", "Pod", "default/own", "", ownEnvoy))
		s.Apply(object("split.smi-spec.io/v1alpha2", "TrafficSplit", "shop/mine", "", ""))
		s.Kubectl("label crd trafficsplits.split.smi-spec.io app.kubernetes.io/name=openservicemesh.io")
		s.mark()
		s.meshctl(refused, "install osm --yes"+s.from(stage.OSM)).expect(model.Blocker, model.Retired, "end of life")
		s.installOSM()
		s.Apply(secret("shop/envoy-bootstrap-config-1", "labels: {app.kubernetes.io/name: openservicemesh.io}"))
		forget()
		s.meshctl(refused, "upgrade --yes"+s.from(stage.OSM)).expect(model.Blocker, model.Retired)
		s.meshctl(done, "check").expectQuiet()
		s.meshctl(refused, "uninstall --yes").expectCount(model.MeshedWorkload, 1)
		res := s.meshctl(done, "uninstall --purge --yes")
		if slices.ContainsFunc(res.Steps, func(step plan.Step) bool { return step.Action == plan.RunHook }) {
			s.t.Fatal("the hook that replaces SMI's CRDs has run")
		}
		s.expectLeftBeside("shop/web")
		s.meshctl(done, "cleanup --crds delete --yes").expectNothingToDo()
		s.meshctl(done, "restore --yes "+res.Backup)
		s.meshctl(done, "check").expectQuiet()
	})
}

func TestAppMeshFinalizersGoOnlyByName(t *testing.T) {
	withAndWithoutRecords(t, func(s *scene, forget func()) {
		const finalizer = "finalizers.appmesh.k8s.aws/aws-appmesh-resources"
		s.Apply(namespace("shop", ""), object("v1", "Pod", "default/own", "", ownEnvoy))
		s.mark()
		s.Install("appmesh-system", "appmesh-controller", s.Chart(stage.AppMesh, "appmesh-controller"))
		s.Apply(namespace("shop", "labels: {appmesh.k8s.aws/sidecarInjectorWebhook: enabled}"), deployment("shop/web",
			""),
			lease("appmesh-system/appmesh-controller-leader-election"), object("appmesh.k8s.aws/v1beta2",
				"VirtualNode", "shop/web", "finalizers: ["+finalizer+"]", "spec: {}"))
		s.Settle()
		forget()
		s.meshctl(done, "check").expectQuiet()
		s.meshctl(refused, "uninstall --yes").expectCount(model.MeshedWorkload, 1).expect(model.Blocker,
			model.CustomResources, "AWS resources")
		s.meshctl(done, "uninstall --purge --plan").expect(model.Warning, model.StuckFinalizer, "may never clear",
			"--remove-finalizer")
		res := s.meshctl(done, "uninstall --purge --yes --remove-finalizer "+finalizer)
		s.expectLeftBeside("shop/web")
		s.meshctl(done, "restore --yes "+res.Backup)
		s.expectPresent("virtualnode -n shop web")
	})
}
