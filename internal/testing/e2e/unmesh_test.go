package e2e

import (
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/meshctl/meshctl/internal/testing/stage"
	"github.com/meshctl/meshctl/internal/testing/testcluster"
	"github.com/meshctl/meshctl/model"
)

// proxies returns the image tag of each pod's proxy, or "none".
func (s *scene) proxies(namespace, prefix string) string {
	var tags []string
	for _, pod := range s.pods(namespace, prefix) {
		containers := slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers)
		tag := "none"
		if i := slices.IndexFunc(containers, func(c corev1.Container) bool { return c.Name != "app" }); i >= 0 {
			tag = model.ImageTag(containers[i].Image)
		}
		tags = append(tags, tag)
	}
	return strings.Join(tags, " ")
}

func (s *scene) expectProxies(namespace, prefix, want string) {
	s.t.Helper()
	if got := s.proxies(namespace, prefix); got != want {
		s.t.Fatalf("the proxies of %s/%s are %q, want %q", namespace, prefix, got, want)
	}
}

func job(path, podAnnotations string) string {
	return object("batch/v1", "Job", path, "",
		"spec: {template: {metadata: {annotations: {"+podAnnotations+"}}, spec: {restartPolicy: Never, "+
			appContainers+"}}}")
}

func TestUnmeshRollsEveryKindBeforeTheMeshGoes(t *testing.T) {
	s := newScene(t)
	s.InstallLinkerd(stage.Linkerd)
	s.Apply(namespace("shop", "annotations: {"+injectLinkerd+"}"), deployment("shop/web", ""),
		workload("StatefulSet", "shop/db", "", "", ""),
		workload("DaemonSet", "default/agent", "", "", injectLinkerd),
		workload("Deployment", "default/asleep", "replicas: 0,", "", injectLinkerd),
		deployment("shop/outsider", "linkerd.io/inject: disabled,"), job("shop/finished", ""),
		object("batch/v1", "CronJob", "default/nightly", "",
			"spec: {suspend: true, schedule: '0 0 * * *', jobTemplate: {spec: {template: {metadata: {annotations: {"+
				injectLinkerd+"}}, spec: {restartPolicy: Never, "+appContainers+"}}}}}"))
	s.Settle()
	s.expectProxies("shop", "web", "edge-26.8.3")
	outsider := s.pods("shop", "outsider")[0].UID

	s.meshctl(refused, "uninstall linkerd --yes").expectCount(model.MeshedWorkload, 3).
		expect(model.Blocker, model.MeshedWorkload, "StatefulSet shop/db")
	s.meshctl(done, "uninstall linkerd --workloads keep --plan").
		expect(model.Warning, model.MeshedWorkload, "DaemonSet default/agent")
	if pods := s.meshctl(done, "status").Meshes[0].MeshedPods; pods != 3 {
		t.Fatalf("%d meshed pods, want 3", pods)
	}

	res := s.meshctl(done, "uninstall linkerd --workloads unmesh --yes")
	res.expectOrder("patch namespaces", "patch deployments shop/web", "delete mutatingwebhookconfigurations")
	s.expectProxies("shop", "web", "none")
	s.expectProxies("shop", "db", "none")
	s.expectProxies("default", "agent", "none")
	expectLacks(t, s.field("namespace shop", ".metadata.annotations")+s.field("deployment asleep", ".spec.template")+
		s.field("cronjob nightly", ".spec"), "inject")
	if s.pods("shop", "outsider")[0].UID != outsider {
		t.Fatal("a workload outside the mesh was restarted")
	}
}

func TestUnmeshNamesWhatItCannotRoll(t *testing.T) {
	s := newScene(t)
	s.InstallLinkerd(stage.Linkerd)
	s.Apply(namespace("shop", "annotations: {"+injectLinkerd+"}"), deployment("shop/paused", ""),
		workload("StatefulSet", "shop/manual", "updateStrategy: {type: OnDelete},", "", ""),
		job("shop/running", testcluster.FaultAnnotation+": "+testcluster.Endless),
		strings.Replace(deployment("default/written", ""), "name: app", "name: linkerd-proxy", 1),
		pod("shop/bare", "", ""),
		object("policy.linkerd.io/v1beta1",
			"Server", "shop/strict", "", "spec: {port: http, podSelector: {matchLabels: {}}}"))
	s.Settle()
	s.Kubectl("rollout pause -n shop deployment paused")

	s.meshctl(refused, "uninstall linkerd --purge --yes").
		expect(model.Blocker, model.MeshedWorkload, "Pod shop/bare", "Recreate").
		expect(model.Blocker, model.MeshedWorkload, "shop/paused", "is paused").
		expect(model.Blocker, model.MeshedWorkload, "shop/manual", "OnDelete").
		expect(model.Blocker, model.MeshedWorkload, "Job shop/running").
		expect(model.Blocker, model.MeshedWorkload, "default/written", "manifest").
		expect(model.Blocker, model.StrictPolicy, "Server shop/strict").expectCount(model.StrictPolicy, 1)
}

func TestUnmeshStopsAtAFailedRolloutWithTheMeshInPlace(t *testing.T) {
	s := newScene(t)
	s.installIstio(stage.Istio)
	s.Apply(namespace("shop", "labels: {istio-injection: enabled}"), deployment("shop/web", ""),
		object("security.istio.io/v1", "PeerAuthentication", "istio-system/default", "",
			"spec: {mtls: {mode: STRICT}}"),
		object("security.istio.io/v1", "PeerAuthentication", "shop/lax", "", "spec: {mtls: {mode: PERMISSIVE}}"))
	s.Settle()
	s.meshctl(refused, "uninstall istio --purge --yes").
		expect(model.Blocker, model.StrictPolicy, "istio-system/default").expectCount(model.StrictPolicy, 1)

	s.Apply(deployment("shop/web", testcluster.FaultAnnotation+": "+testcluster.Unschedulable+","))
	s.meshctl(failed, "uninstall istio --purge --allow strict-policy --yes --timeout 4s").
		expect(model.Error, model.WorkloadUnready, "shop/web", "Unschedulable", "Insufficient cpu")
	s.expectPresent("deployment -n istio-system istiod", "peerauthentication -n istio-system default")
}
