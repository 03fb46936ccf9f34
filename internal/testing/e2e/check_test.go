package e2e

import (
	"context"
	"encoding/base64"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/meshctl/meshctl/internal/testing/stage"
	"github.com/meshctl/meshctl/internal/testing/testcluster"
	"github.com/meshctl/meshctl/model"
)

const (
	injectorHost   = "linkerd-proxy-injector.linkerd.svc"
	injectorConfig = "mutatingwebhookconfiguration linkerd-proxy-injector-webhook-config"
)

// rotateInjector gives Linkerd's injector a new certificate in its Secret and, if asked, in its caBundle.
// Its pod is not restarted.
func (s *scene) rotateInjector(host string, ends time.Time, bundleToo bool) {
	time.Sleep(wholeSecond)
	issued, err := (*testcluster.Authority)(nil).Issue(host, ends)
	s.Must(err)
	cert, key := base64.StdEncoding.EncodeToString(issued.Cert), base64.StdEncoding.EncodeToString(issued.Key)
	s.Kubectl("patch secret -n linkerd linkerd-proxy-injector-k8s-tls -p",
		fmt.Sprintf(`{"data":{"tls.crt":%q,"tls.key":%q}}`, cert, key))
	if bundleToo {
		s.setInjector("clientConfig/caBundle", `"`+cert+`"`)
	}
}

func (s *scene) setInjector(path, value string) {
	s.Kubectl("patch "+injectorConfig+" --type=json -p",
		fmt.Sprintf(`[{"op":"replace","path":"/webhooks/0/%s","value":%s}]`, path, value))
}

// linkerd/linkerd2#5341: the injector serves an old certificate while Secret and caBundle agree.
// #13361: they disagree, under Argo CD.
func TestCertificateFaultsAreToldApart(t *testing.T) {
	s := newScene(t)
	s.meshctl(done, "check").expectQuiet()
	s.meshctl(unhealthy, "check linkerd")
	s.linkerdWithViz()
	s.Apply(namespace("shop", "annotations: {"+injectLinkerd+"}"), deployment("shop/early", ""))
	s.Settle()
	expectContains(t, s.meshctl(done, "check --strict").expectQuiet().Notes[0], "5 of 5", "only sampled")

	s.rotateInjector(injectorHost, stage.NextYear(), true)
	s.Apply(deployment("shop/missed", ""))
	s.Settle()
	s.meshctl(unhealthy, "check").expect(model.Error, model.WebhookFailsOpen, "5 of 5").
		expectCount(model.MissingProxy, 1).
		expect(model.Error, model.WebhookCertificate, "rotated after pod",
			"kubectl rollout restart deployment.apps/linkerd-proxy-injector -n linkerd").
		expect(model.Error, model.MissingProxy, "shop/missed", "failing open")
	s.meshctl(refused, "restart --yes").expect(model.Blocker, model.WebhookFailsOpen)

	s.rotateInjector(injectorHost, stage.NextYear(), false)
	s.Kubectl("annotate " + injectorConfig +
		" argocd.argoproj.io/tracking-id=mesh:admissionregistration.k8s.io/MutatingWebhookConfiguration:/x")
	s.meshctl(unhealthy, "check").expect(model.Error, model.WebhookCertificate, "not signed by the caBundle",
		"Argo CD Application mesh")
	s.rotateInjector("elsewhere.linkerd.svc", stage.NextYear(), true)
	s.meshctl(unhealthy, "check").expect(model.Error, model.WebhookCertificate, "another name, elsewhere.linkerd.svc")

	s.rotateInjector(injectorHost, time.Now().Add(10*24*time.Hour), true)
	s.Kubectl("rollout restart -n linkerd deployment linkerd-proxy-injector")
	s.Settle()
	s.meshctl(done, "restart --yes")
	s.meshctl(done, "check").expect(model.Warning, model.CertificateExpiry, "linkerd-proxy-injector-k8s-tls")
	s.meshctl(unhealthy, "check --strict")
}

// linkerd/linkerd2#8707: on a private cluster, calls to the injector time out and fail open.
// #13702: pods start before it does.
func TestNetworkFaultsAndBursts(t *testing.T) {
	s := newScene(t)
	s.Kubectl("apply -f", filepath.Join(stage.Root(), "docs", "examples", "reader-rbac.yaml"))
	s.InstallLinkerd(stage.Linkerd)
	const reader = "check --as someone --as-group meshctl-readers"
	s.meshctl(done, reader).expectQuiet().expect(model.Info, model.Unverified, "Injection", "unverified")
	s.Kubectl("apply -f", filepath.Join(stage.Root(), "docs", "examples", "prober-rbac.yaml"))
	s.Eventually("the prober may prove injection", func() bool {
		return strings.Contains(s.meshctl(done, reader).expectQuiet().Notes[0], "injects")
	})
	s.meshctl(done, "check --burst 10").
		expect(model.Info, model.WebhookOverloaded, "10 dry-run pods", "p95", "0 failed, and 0 went")
	s.meshctl(badUsage, "check --burst 201")

	// The injected container breaks the restricted level, and the refusal names it.
	s.Apply(namespace("strict", "labels: {pod-security.kubernetes.io/enforce: restricted}"))
	s.Eventually("the namespace has its account", func() bool { return s.exists("serviceaccount -n strict default") })
	s.meshctl(unhealthy, "check -n strict").expect(model.Error, model.AdmissionRefused, "namespace strict", "PodSecurity")
	s.Kubectl("label namespace strict pod-security.kubernetes.io/enforce-")

	s.setInjector("timeoutSeconds", "2")
	s.fault("linkerd", "linkerd-proxy-injector", testcluster.Slow)
	s.meshctl(unhealthy, "check --burst 20").expect(model.Error, model.WebhookOverloaded, "timeout of 2s")
	s.fault("linkerd", "linkerd-proxy-injector", testcluster.Firewalled)
	s.meshctl(unhealthy, "check").expect(model.Error, model.WebhookUnreachable, "port 8443 timed out").
		expectCount(model.WebhookCertificate, 0)

	s.Kubectl("scale -n linkerd deployment linkerd-proxy-injector --replicas=0")
	s.Eventually("the injector has stopped", func() bool {
		return !s.exists("pods -n linkerd -l linkerd.io/control-plane-component=proxy-injector")
	})
	s.Apply(namespace("shop", "annotations: {"+injectLinkerd+"}"), deployment("shop/web", ""),
		deployment("shop/out", "linkerd.io/inject: disabled,"), job("shop/finished", ""),
		strings.Replace(deployment("shop/host", ""), "containers:", "hostNetwork: true, containers:", 1))
	s.Eventually("the pods run", func() bool {
		return strings.Count(s.field("pods -n shop", ".items[*].status.phase"), "Running") == 3 &&
			s.field("job -n shop finished", ".status.succeeded") == "1"
	})
	s.meshctl(unhealthy, "check").expect(model.Error, model.WebhookNoEndpoints, "linkerd-proxy-injector").
		expect(model.Error, model.MissingProxy, "shop/web").expectCount(model.MissingProxy, 1)
}

// Azure's workload identity webhook restarts on probes that time out; Rancher's fails its startup probe with status
// 500.
func TestUnstableBackendsOrphansAndStuckNamespaces(t *testing.T) {
	s := newScene(t)
	limited := strings.Replace(deployment("default/identity", ""), "name: app,",
		"name: app, resources: {limits: {cpu: 100m}},", 1)
	s.Apply(limited, service("default/identity", ""), deployment("default/hungry", ""), service("default/hungry", ""),
		deployment("default/calm", ""), service("default/calm", ""))
	s.Settle()
	s.Apply(deployment("default/rancher", testcluster.FaultAnnotation+": "+testcluster.NeverReady+","),
		service("default/rancher", ""), namespace("doomed", ""), configMap("doomed/held", held))
	s.Kubectl("delete --wait=false namespace doomed")
	s.AwaitCondition("doomed", finalizersRemain)
	restart := func(name, reason, probe string) {
		pod := s.pods("default", name)[0]
		status := pod.Status
		status.ContainerStatuses[0].RestartCount = 4
		status.ContainerStatuses[0].LastTerminationState.Terminated = &corev1.ContainerStateTerminated{
			Reason: reason, ExitCode: 137, FinishedAt: metav1.Now(),
		}
		s.Must(s.Node.SetStatus(context.Background(), &pod, status))
		if probe != "" {
			s.Apply(warning("default/"+pod.Name, "Unhealthy", probe, 12))
		}
	}
	restart("identity",
		"Error", `Liveness probe failed: Get "http://10.244.0.9:9440/healthz": context deadline exceeded`)
	restart("rancher", "Error", "Startup probe failed: HTTP probe failed with statuscode: 500")
	restart("hungry", "OOMKilled", "")
	s.Apply(warning("default/"+s.pods("default", "calm")[0].Name, "Unhealthy",
		"Readiness probe failed: connection refused", 2), apiService("dead.example.com", "gone/api"))
	for _, name := range []string{"identity", "rancher", "hungry", "calm", "gone"} {
		s.Apply(validators(name, hook(name, "default/"+name, "CREATE", "limitranges", "")))
	}

	s.Eventually("the finalizer counts as stuck", func() bool {
		return strings.Contains(s.text(unhealthy, "check"), "stuck-finalizer")
	})
	s.meshctl(unhealthy, "check").expectCount(model.WebhookRestarting, 3).
		expect(model.Warning, model.WebhookRestarting, "default/identity", "100m", "single replica").
		expect(model.Warning, model.WebhookRestarting, "default/rancher", "500", "inside it",
			"no evidence of a firewall").
		expect(model.Warning, model.WebhookRestarting, "default/hungry", "OOMKilled").
		expect(model.Error, model.WebhookNoEndpoints, "rancher").
		expect(model.Error, model.OrphanedWebhook, "gone").expect(model.Error, model.OrphanedAPIService).
		expect(model.Warning, model.TerminatingObject, "doomed")
}

func TestIstioAndKumaHaveTheSameCoverage(t *testing.T) {
	t.Parallel()
	for _, mesh := range []struct {
		name, optIn, optOut, home, server, port, version string
		install                                          func(*scene)
	}{
		{"istio", "istio-injection: enabled", "sidecar.istio.io/inject: 'false',", "istio-system", "istiod", "15017",
			"1.30.3", func(s *scene) {
				// The default registry of this version is retired.
				s.installIstio(stage.Istio, "--set", "global.hub=docker.io/istio")
			}},
		{
			"kuma", "kuma.io/sidecar-injection: enabled", "kuma.io/sidecar-injection: disabled,", "kuma-system",
			"kuma-control-plane", "5443", "2.14.3", func(s *scene) { s.installKuma() },
		},
	} {
		t.Run(mesh.name, func(t *testing.T) {
			s := newScene(t)
			s.Apply(namespace("shop", "labels: {"+mesh.optIn+"}"), deployment("shop/early", ""),
				workload("Deployment", "shop/out", "", mesh.optOut, ""))
			s.Settle()
			mesh.install(s)

			s.meshctl(unhealthy, "check").expect(model.Error, model.MissingProxy, "shop/early").
				expectCount(model.MissingProxy, 1)
			s.meshctl(done, "restart --yes")
			s.expectProxies("shop", "early", mesh.version)
			expectContains(t, s.meshctl(done, "check --strict").Notes[0], "5 of 5")

			s.fault(mesh.home, mesh.server, testcluster.Refusing)
			s.meshctl(unhealthy, "check").expect(model.Error, model.WebhookUnreachable, "port "+mesh.port)
		})
	}
}

func TestWordlessRefusalProvesNoWebhook(t *testing.T) {
	s := newScene(t)
	s.Apply(deployment("default/guard", ""), service("default/guard", ""),
		validators("uncertified", hook("tls", "default/guard", "CREATE", "configmaps", "")))
	s.Settle()
	s.refusing(isDryRun)
	s.meshctl(done, "check").expect(model.Info, model.Unverified, "tls.example.com")
}

func TestCheckSeesAControlPlaneThatLacksAPart(t *testing.T) {
	s := newScene(t)
	s.linkerdWithViz()
	expectContains(t, s.meshctl(done, "check --strict").stdout, "1 aggregated API", "3 mesh components")

	s.Kubectl("scale -n linkerd deployment linkerd-identity --replicas=0")
	s.Eventually("its pod has gone", func() bool {
		return s.field("deployment -n linkerd linkerd-identity", ".status.replicas") == ""
	})
	s.meshctl(unhealthy, "check").expect(model.Error, model.WorkloadUnready, "linkerd-identity", "no pods")
	s.Kubectl("delete -n linkerd deployment/linkerd-identity secret/linkerd-identity-issuer " +
		"clusterrolebinding/linkerd-linkerd-identity")
	s.meshctl(unhealthy, "check").expect(model.Error, model.MissingObject, "Deployment linkerd/linkerd-identity").
		expect(model.Error, model.MissingObject, "linkerd-identity-issuer").
		expect(model.Warning, model.MissingObject, "ClusterRoleBinding").expectCount(model.MissingObject, 3)

	s.meshctl(done, "upgrade linkerd --version edge-26.8.3 --yes"+s.from(stage.Linkerd))
	s.meshctl(done, "check --strict")
}
