package e2e

import (
	"context"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/meshctl/meshctl/internal/testing/stage"
	"github.com/meshctl/meshctl/lifecycle"
	"github.com/meshctl/meshctl/model"
)

func proxiesOf(pod *corev1.Pod) (names []string) {
	for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		if c.Name != "app" {
			names = append(names, c.Name)
		}
	}
	return names
}

// keepOneProxy acts as an autoscaler would, with dry runs from every ReplicaSet that has replicas. Until the test ends,
// each such pod and each real one must get one proxy, or none if its name starts with "plain".
func (s *scene) keepOneProxy(namespaces ...string) {
	ctx, stop := context.WithCancel(s.t.Context())
	var running sync.WaitGroup
	var seen atomic.Int64
	s.t.Cleanup(func() {
		stop()
		if running.Wait(); seen.Load() == 0 {
			s.t.Error("no pod was tried")
		}
	})
	wrong := func(pod *corev1.Pod) bool {
		seen.Add(1)
		return (len(proxiesOf(pod)) == 0) != strings.HasPrefix(pod.Name, "plain") || len(proxiesOf(pod)) > 1
	}
	for _, name := range namespaces {
		pods := s.Client.CoreV1().Pods(name)
		running.Go(func() {
			wait.UntilWithContext(ctx, func(ctx context.Context) {
				live, _ := pods.List(ctx, metav1.ListOptions{})
				for _, pod := range live.Items {
					if wrong(&pod) {
						s.t.Errorf("pod %s/%s has %q", name, pod.Name, proxiesOf(&pod))
					}
				}
				sets, _ := s.Client.AppsV1().ReplicaSets(name).List(ctx, metav1.ListOptions{})
				for _, set := range sets.Items {
					try := func() bool {
						pod := &corev1.Pod{ObjectMeta: set.Spec.Template.ObjectMeta, Spec: set.Spec.Template.Spec}
						pod.Name = set.Name
						pod, err := pods.Create(ctx, pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
						return err == nil && wrong(pod)
					}
					// The two injectors can read the namespace on either side of its one write.
					if *set.Spec.Replicas > 0 && try() && try() {
						s.t.Errorf("a new pod of ReplicaSet %s/%s would not get one proxy", name, set.Name)
					}
				}
			}, 400*time.Millisecond)
		})
	}
}

func (s *scene) expectProxy(proxy string, workloads ...string) {
	s.t.Helper()
	for _, path := range workloads {
		namespace, name, _ := strings.Cut(path, "/")
		pods := s.pods(namespace, name)
		if len(pods) == 0 || slices.ContainsFunc(pods, func(pod corev1.Pod) bool {
			return strings.Join(proxiesOf(&pod), " ") != proxy
		}) {
			s.t.Fatalf("not all %d pods of %s have just %q", len(pods), path, proxy)
		}
	}
}

// marks returns the labels and annotations of a namespace and of its templates, but for the times of restarts.
func (s *scene) marks(name string) string {
	text := s.field("namespace "+name, ".metadata['labels','annotations']") + s.field("deployments,cronjobs -n "+name,
		"..template.metadata['labels','annotations']")
	return regexp.MustCompile(`,?"kubectl.kubernetes.io/restartedAt":"[^"]*",?| ?{}`).ReplaceAllString(
		regexp.MustCompile(` ?{"kubectl.kubernetes.io/restartedAt":"[^"]*"}`).ReplaceAllString(text, ""), "")
}

func (s *scene) linkerdBesideIstio() {
	s.linkerdWithShop()
	s.installIstio(stage.Istio)
	s.Apply(deployment("shop/twice", injectLinkerd), deployment("shop/plain", "linkerd.io/inject: disabled,"))
	s.Settle()
}

const toIstio = "migrate --from linkerd --to istio --yes"

func TestMigrateFromLinkerdToIstio(t *testing.T) {
	s := newScene(t)
	s.linkerdBesideIstio()
	s.Apply(namespace("bank", ""), deployment("bank/own", injectLinkerd), deployment("bank/plain", ""),
		serviceProfile("bank/own.bank.svc.cluster.local"),
		namespace("rest", "annotations: {"+injectLinkerd+"}"), deployment("rest/web", ""),
		object("security.istio.io/v1", "PeerAuthentication", "istio-system/default", "",
			"spec: {mtls: {mode: STRICT}}"),
		object("batch/v1", "CronJob", "bank/nightly", "",
			"spec: {schedule: '0 0 1 1 *', jobTemplate: {spec: {template: {metadata: {annotations: {"+
				injectLinkerd+"}}, spec: {restartPolicy: Never, "+appContainers+"}}}}}"))
	s.Settle()
	s.keepOneProxy("shop", "bank")
	rest, plain := s.pods("rest", "web")[0].UID, s.pods("bank", "plain")[0].UID
	s.meshctl(refused, toIstio).expect(model.Blocker, model.StrictPolicy, "PeerAuthentication istio-system/default").
		expect(model.Blocker, model.UntranslatedPolicy, "ServiceProfile bank/", "VirtualService").
		expectStages(lifecycle.Blocked, "bank pending, rest pending, shop pending")
	s.meshctl(badUsage, toIstio+" -n shop --until bank")
	s.Kubectl("delete peerauthentication -n istio-system default")

	line := toIstio + " -n shop -n bank --allow untranslated-policy"
	s.meshctl(done, line+" --until shop").expectStages(lifecycle.Paused, "shop done, bank pending")
	s.expectProxy("istio-proxy", "shop/web", "shop/twice")
	s.expectProxy("linkerd-proxy", "bank/own")
	for _, other := range []string{
		"uninstall linkerd --purge --yes", "uninstall istio --purge --yes", toIstio + " -n rest",
	} {
		s.meshctl(refused, other).expect(model.Blocker, model.JobInProgress)
	}
	s.elsewhere()
	expectContains(t, strings.Join(s.meshctl(done, line).expectStages(lifecycle.Succeeded, "shop done, bank done").
		Notes, ""), "Still in linkerd: rest")
	s.expectProxy("istio-proxy", "bank/own")
	s.expectField("cronjob -n bank nightly", ".spec.jobTemplate.spec.template.metadata.labels",
		`{"sidecar.istio.io/inject":"true"}`)
	if s.pods("rest", "web")[0].UID != rest || s.pods("bank", "plain")[0].UID != plain {
		t.Fatal("a bystander was restarted")
	}
	expectContains(t, strings.Join(s.meshctl(done, toIstio).Notes, ""), "meshctl uninstall linkerd")
	s.meshctl(done, toIstio).expectNothingToDo()
	s.meshctl(done, "uninstall linkerd --crds delete --yes")
	s.meshctl(done, "check").expectCount(model.ProxyOutdated, 0)
}

func TestMigrationIsTakenBack(t *testing.T) {
	s := newScene(t)
	s.istioWithShop(stage.Istio, false)
	s.installKuma()
	s.Apply(namespace("bank", ""), workload("Deployment", "bank/own", "", `sidecar.istio.io/inject: "true",`, ""),
		workload("Deployment", "shop/plain", "", `sidecar.istio.io/inject: "false",`, ""), namespace("zoo",
			"labels: {istio-injection: enabled}"))
	s.Settle()
	s.keepOneProxy("shop", "bank")
	before := s.marks("shop") + s.marks("bank")
	s.Kubectl("rollout pause -n bank deployment own")
	s.meshctl(refused, "migrate --from istio --to kuma --yes").expect(model.Blocker, model.DoubleInjection, "bank/own", "would stay in istio")
	s.Kubectl("rollout resume -n bank deployment own")
	s.meshctl(refused, "migrate --from istio --to kuma --yes").expect(model.Blocker, model.UntranslatedPolicy, "mTLS off")
	s.meshctl(done, "migrate --from istio --to kuma --yes --until shop --allow untranslated-policy")
	s.expectProxy("kuma-sidecar", "shop/web", "bank/own")
	s.elsewhere()
	s.meshctl(done, "migrate --from istio --to kuma --yes --abort").expectStages(lifecycle.Succeeded,
		"undo-shop done, undo-bank done")
	s.expectProxy("istio-proxy", "shop/web", "bank/own")
	if after := s.marks("shop") + s.marks("bank"); after != before {
		t.Fatalf("the marks are\n%s\nand were\n%s", after, before)
	}
	s.meshctl(done, "status").expectQuiet()
}

func TestMigrateFromOSMToConsul(t *testing.T) {
	s := newScene(t)
	s.installOSM()
	s.Install("consul", "consul", s.Chart(stage.Consul, "consul"))
	s.Apply(pod("shop/bare", "", ""))
	s.keepOneProxy("shop")
	s.meshctl(refused, "migrate --from consul --to osm --yes").expect(model.Blocker, model.Retired)
	line := "migrate --from osm --to consul --yes --allow strict-policy"
	s.meshctl(refused, line).expect(model.Blocker, model.MissingPrerequisite, "Deployment shop/web", "exactly one Service")
	line += " --allow missing-prerequisite"
	expectContains(t, s.meshctl(failed, line+" --timeout 15s").Error, "shop/bare")
	s.Kubectl("delete pod -n shop bare")
	s.meshctl(done, line)
	s.expectProxy("consul-dataplane", "shop/web")
}

func TestMigrateToAmbientAndBack(t *testing.T) {
	s := newScene(t)
	s.istioWithShop(stage.Istio, false)
	line := "migrate --from istio --to istio --ambient --yes"
	s.meshctl(refused, line).expect(model.Blocker, model.MissingPrerequisite, "--with ztunnel")
	s.meshctl(done, "upgrade --yes --with ztunnel"+s.from(stage.Istio))
	s.Install("shop", "edge", s.Chart(stage.Istio, "gateway"))
	s.Apply(workload("Deployment", "shop/plain", "", `sidecar.istio.io/inject: "false",`, ""),
		object("networking.istio.io/v1", "VirtualService", "shop/web", "",
			"spec: {hosts: [web], http: [{route: [{destination: {host: web}}]}]}"))
	s.Settle()
	before := s.marks("shop")
	s.meshctl(refused, line).expect(model.Blocker, model.UntranslatedPolicy, "VirtualService shop/web", "waypoint")
	s.meshctl(done, line+" --allow untranslated-policy --until shop")
	s.expectProxy("", "shop/web", "shop/plain")
	s.expectProxy("istio-proxy", "shop/edge")
	for name, want := range map[string]string{"web": "enabled", "plain": ""} {
		if got := s.pods("shop", name)[0].Annotations["ambient.istio.io/redirection"]; got != want {
			t.Fatalf("%s is enrolled: %q", name, got)
		}
	}
	s.meshctl(done, line+" --abort").expectOrder("patch deployments shop/web", "patch deployments shop/plain")
	s.expectProxy("istio-proxy", "shop/web")
	if after := s.marks("shop"); after != before {
		t.Fatalf("the marks are\n%s\nand were\n%s", after, before)
	}
}
