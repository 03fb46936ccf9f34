package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/meshctl/meshctl/internal/testing/stage"
	"github.com/meshctl/meshctl/lifecycle"
	"github.com/meshctl/meshctl/model"
)

// istioKinds adds those that the sample charts lack.
func (s *scene) istioKinds() {
	if !s.exists("crd gateways.networking.istio.io") {
		s.Apply(crd("Gateway", "networking.istio.io", "", "v1"), crd("DestinationRule", "networking.istio.io", "", "v1"),
			crd("EnvoyFilter", "networking.istio.io", "", "v1alpha3"), crd("AuthorizationPolicy", "security.istio.io", "", "v1"))
		s.Kubectl("wait --for condition=established crd --all")
	}
}

func networking(kind, path, spec string) string {
	return object("networking.istio.io/v1", kind, path, "", "spec: {"+spec+"}")
}

func authorization(path, metadata, principal string) string {
	return object("security.istio.io/v1", "AuthorizationPolicy", path, metadata,
		"spec: {action: DENY, rules: [{from: [{source: {principals: ["+principal+"]}}]}]}")
}

func envoyFilter(path, versions string) string {
	return object("networking.istio.io/v1alpha3", "EnvoyFilter", path, "",
		"spec: {configPatches: [{applyTo: CLUSTER, match: {proxy: {proxyVersion: '"+versions+"'}}, patch: {operation: MERGE, value: {connect_timeout: 1s}}}]}")
}

func TestReferencesAreCheckedAndKeptWhole(t *testing.T) {
	s := newScene(t)
	s.Apply(namespace("shop", "labels: {istio-injection: enabled}"))
	s.installIstio(stage.IstioOld, "--set", "meshConfig.trustDomain=corp.example,global.multiCluster.clusterName=east")
	s.Install("istio-ingress", "edge", s.Chart(stage.IstioOld, "gateway"))
	s.istioKinds()
	s.Kubectl(`patch service -n istio-ingress edge --subresource status -p {"status":{"loadBalancer":{"ingress":[{"ip":"203.0.113.7"}]}}}`)
	route := networking("VirtualService", "shop/web", "hosts: [web], gateways: [mesh, front], http: [{route: [{destination: {host: web, subset: v2}}]}]")
	s.Apply(deployment("shop/web", ""), service("shop/web", ""), route,
		networking("Gateway", "shop/back", "selector: {app: nobody}, servers: [{hosts: ['*'], port: {number: 443, name: https, protocol: HTTPS}, tls: {mode: SIMPLE, credentialName: lost}}]"),
		networking("DestinationRule", "shop/web", "host: web, trafficPolicy: {tls: {mode: DISABLE}}"),
		object("security.istio.io/v1", "PeerAuthentication", "shop/default", "", "spec: {mtls: {mode: STRICT}}"),
		authorization("shop/web", "", "corp.example/ns/shop/sa/web"), envoyFilter("shop/any", `^1\.(29|30).*`))
	s.Settle()
	s.meshctl(unhealthy, "check --strict").expectCount(model.BrokenReference, 5).
		expect(model.Warning, model.BrokenReference, "VirtualService shop/web", "subset v2").
		expect(model.Warning, model.BrokenReference, "VirtualService shop/web", "Gateway shop/front").
		expect(model.Warning, model.BrokenReference, "Gateway shop/back", "app=nobody").
		expect(model.Warning, model.BrokenReference, "Gateway shop/back", "Secret shop/lost").
		expect(model.Warning, model.BrokenReference, "DestinationRule shop/web", "STRICT")

	same, next := "upgrade --plan"+s.from(stage.IstioOld), "upgrade --plan --version 1.30.3"+s.from(stage.Istio)
	s.meshctl(done, next).expectCount(model.BreakingChange, 0).expectCount(model.ConfigInvalid, 0)
	s.meshctl(refused, same+" --set meshConfig.trustDomain=new.example").expectCount(model.BreakingChange, 2).
		expect(model.Warning, model.BreakingChange, "The trust domain is").
		expect(model.Blocker, model.BreakingChange, "AuthorizationPolicy shop/web", "corp.example", "trustDomainAliases")
	s.meshctl(refused, same+" --set meshConfig.trustDomain=null").expect(model.Blocker, model.BreakingChange, "corp.example")
	s.meshctl(done, same+" --set meshConfig.trustDomain=new.example,meshConfig.trustDomainAliases={corp.example}")
	s.meshctl(refused, same+" --set global.multiCluster.clusterName=west").expect(model.Blocker, model.BreakingChange, "cluster name", "east")
	s.meshctl(done, same+" --set global.network=first")
	s.meshctl(refused, same+" --set gateway:service.type=ClusterIP").expect(model.Blocker, model.BreakingChange, "203.0.113.7")
	s.meshctl(refused, same+" --set gateway:service.type=Balanced", "--allow=breaking-change")
	misspelt := s.meshctl(refused, same+" --set meshConfig.outboundTrafficPolicy.mode=REGISTRYONLY,meshConfig.outboundTraficPolicy.mode=REGISTRY_ONLY,proxy.resources.limits.cpu=1").
		expect(model.Blocker, model.ConfigInvalid, "REGISTRYONLY", "REGISTRY_ONLY").
		expect(model.Blocker, model.ConfigInvalid, "outboundTraficPolicy", "Did you mean outboundTrafficPolicy")
	// The sample's template has the word in a lookup.
	if charts != samples {
		misspelt.expect(model.Warning, model.CarriedValue, "proxy")
	}
	file := s.installation(stage.IstioOld, "components: {istiod: {values: {meshConfig: {trustDomain: corp.example}, global: {multiCluster: {clusterName: east}}}}}")
	s.meshctl(refused, "apply --plan --prune "+file).expect(model.Blocker, model.BreakingChange, "203.0.113.7")
	s.meshctl(done, "uninstall --plan --purge --allow strict-policy").expect(model.Warning, model.BreakingChange, "203.0.113.7")

	s.Apply(envoyFilter("shop/old", `^1\.29.*`), authorization("shop/pinned", "labels: {istio.io/rev: default}", "'*'"),
		networking("VirtualService", "istio-system/remote", "hosts: ['*'], gateways: [mesh], tcp: [{route: [{destination: {host: istiod.istio-system.svc.cluster.local}}]}]"))
	s.meshctl(refused, next).expectCount(model.BreakingChange, 1).expect(model.Blocker, model.BreakingChange, "EnvoyFilter shop/old")
	s.meshctl(refused, next+" --canary").expectCount(model.BreakingChange, 3).
		expect(model.Blocker, model.BreakingChange, "AuthorizationPolicy shop/pinned", "istio.io/rev-").
		expect(model.Blocker, model.BreakingChange, "VirtualService istio-system/remote", "istiod.istio-system")
}

func TestWhatTheAPIServerWouldRefuseStopsThePlan(t *testing.T) {
	s := newScene(t)
	s.Install("consul", "consul", s.Chart(stage.Consul, "consul"), "--set", "global.name=consul")
	s.meshctl(refused, "upgrade consul --plan --set server.storage=20Gi"+s.from(stage.Consul)).
		expect(model.Blocker, model.OwnershipConflict, "StatefulSet consul/consul-server", "volumeClaimTemplates")

	s.Charts = samples
	s.installIstio(stage.IstioOld)
	s.Apply(networking("VirtualService", "default/web", "hosts: [web], retries: 12"), networking("VirtualService", "default/fine", "hosts: [web]"))
	stricter := filepath.Join(t.TempDir(), "charts")
	s.Must(copyFolder(stricter, s.Chart(stage.Istio)))
	helpers := filepath.Join(stricter, "base", "templates", "_helpers.tpl")
	text, err := os.ReadFile(helpers)
	s.Must(err)
	s.Must(os.WriteFile(helpers, []byte(strings.Replace(string(text), "x-kubernetes-preserve-unknown-fields: true}",
		`properties: {spec: {type: object, x-kubernetes-preserve-unknown-fields: true, properties: {retries: {type: integer}}, `+
			`x-kubernetes-validations: [{rule: "!has(self.retries) || self.retries < 10", message: too many retries}]}}}`, 1)), 0o600))
	s.meshctl(refused, "upgrade istio --plan --charts "+stricter).expectCount(model.ConfigInvalid, 1).
		expect(model.Blocker, model.ConfigInvalid, "VirtualService default/web", "too many retries")
	s.meshctl(refused, "upgrade istio --plan --set controllerReplicas=-1"+s.from(stage.IstioOld)).
		expect(model.Blocker, model.ConfigInvalid, "Deployment istio-system/istiod", "spec.replicas")
}

func TestOutdatedSaysWhatIsDue(t *testing.T) {
	s := newScene(t)
	s.installIstio(stage.IstioOldest)
	s.GatewayAPI()
	s.Install("linkerd", "linkerd-crds", s.Chart(stage.Linkerd, "linkerd-crds"))
	s.Install("linkerd", "linkerd-control-plane", s.Chart(stage.Linkerd, "linkerd-control-plane"), s.Identity(time.Now().AddDate(0, 0, 100))...)
	all := " --charts " + s.Charts
	due := s.meshctl(unhealthy, "outdated"+all).expectCount(model.CertificateExpiry, 0).
		expect(model.Error, model.EndOfSupport, "1.27", "2026-04-07", "--version 1.30.3 --stepwise")
	if o := due.Outlook[0]; o.Version != "1.27.9" || o.NewestPatch != "1.27.9" || o.NewestMinor != "1.30.3" || o.Kubernetes != "1.29-1.33" {
		t.Fatalf("%+v", o)
	}
	expectContains(t, s.text(done, "outdated linkerd"+all), "edge-26.8.3", "issuer", "Secret linkerd/linkerd-identity-issuer", "as of")
	s.meshctl(unhealthy, "outdated linkerd --within 200d"+all).expect(model.Error, model.CertificateExpiry, "linkerd-identity-issuer")
	s.meshctl(unhealthy, "outdated linkerd --kube-version 1.40"+all).expect(model.Error, model.EndOfSupport, "1.40")
	s.meshctl(badUsage, "outdated --within soon")
	s.meshctl(badUsage, "outdated --kube-version next")
	offline := s.meshctl(done, "outdated linkerd --charts http://127.0.0.1:1/charts")
	if o := offline.Outlook[0]; o.NewestMinor != "" || len(o.Certificates) == 0 {
		t.Fatalf("%+v", o)
	}
}

func TestStepwiseCrossesVersionsAndGoesBack(t *testing.T) {
	s := newScene(t)
	s.istioWithShop(stage.IstioOldest, false)
	s.Install("istio-ingress", "edge", s.Chart(stage.IstioOldest, "gateway"))
	s.istioKinds()
	jump := "upgrade istio --version 1.30.3 --charts " + s.Charts
	s.meshctl(refused, jump+" --plan").expect(model.Blocker, model.VersionSkip, "--stepwise --version 1.30.3")
	steps := jump + " --stepwise"
	s.Apply(envoyFilter("shop/old", `^1\.2.*`), pod("shop/bare", "", ""))
	s.Settle()
	s.meshctl(refused, steps+" --plan").expect(model.Blocker, model.BreakingChange, "By step 1.30.3", "EnvoyFilter shop/old").
		expect(model.Blocker, model.VersionSkip, "Pod shop/bare")
	s.Kubectl("delete -n shop envoyfilter/old pod/bare")
	s.meshctl(refused, "upgrade istio --stepwise --version 1.30.3 --plan"+s.from(stage.Istio)).expect(model.Blocker, model.VersionSkip, "--charts")

	s.meshctl(done, steps+" --yes --until 1.29").expectStages(lifecycle.Paused, "1.28.10 done, 1.29.6 done, 1.30.3 pending")
	s.expectProxies("shop", "web", "1.29.6")
	s.meshctl(done, "status").expect(model.Warning, model.JobInProgress, "Stage 1.30.3 is due")
	s.meshctl(refused, "rollback --yes").expect(model.Blocker, model.JobInProgress)
	s.meshctl(done, "upgrade istio --stepwise --abort --yes").expectStages(lifecycle.Succeeded, "undo-1.29.6 done, undo-1.28.10 done")
	s.expectProxies("shop", "web", "1.27.9")
	s.expectProxies("istio-ingress", "edge", "1.27.9")

	saved := filepath.Join(t.TempDir(), "plan.json")
	s.meshctl(done, steps+" --plan --out "+saved)
	s.meshctl(done, "apply --yes "+saved).expectStages(lifecycle.Succeeded, "1.28.10 done, 1.29.6 done, 1.30.3 done")
	s.expectProxies("shop", "web", "1.30.3")
	s.meshctl(done, steps+" --yes").expectNothingToDo()
	s.expectNoJob()
}

func TestStepwiseByCanaries(t *testing.T) {
	s := newScene(t)
	s.istioWithShop(stage.IstioOldest, false)
	steps := "upgrade istio --version 1.30.3 --stepwise --canary --yes --charts " + s.Charts
	s.meshctl(done, steps+" --until install").expectStages(lifecycle.Paused, "1.29.6 pending, 1.30.3 pending")
	s.elsewhere()
	s.meshctl(done, steps).expectStages(lifecycle.Succeeded, "1.29.6 done, 1.30.3 done")
	s.expectRevision("1-30-3", "shop/web")
	s.expectField("deployments -n istio-system", ".items[*].metadata.name", "istiod-1-30-3")
	s.meshctl(done, steps).expectNothingToDo()
	s.expectNoJob()
}
