//go:build real

package e2e

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/aymanbagabas/go-udiff"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/meshctl/meshctl/internal/testing/stage"
	"github.com/meshctl/meshctl/model"
)

func TestRealIstiodIsInstalledUpgradedAndRemoved(t *testing.T) {
	s := newRealScene(t, promptly)
	s.GatewayAPI()
	s.Apply(namespace("shop", ""), deployment("shop/web", ""))
	s.mark()
	verified := func(res *result) { res.expectQuiet().expectCount(model.Unverified, 0) }
	verified(s.meshctl(done, "install istio --yes --with gateway --set istiod:global.hub=docker.io/istio"+
		s.from(stage.IstioOld)))
	s.Kubectl("label namespace shop istio-injection=enabled")
	verified(s.meshctl(done, "restart --yes"))
	for _, line := range []string{
		"check --strict", "check --strict -n shop --burst 20", "diff", "upgrade --yes --restart" + s.from(stage.Istio),
		"check --strict", "diff",
	} {
		verified(s.meshctl(done, line))
	}
	s.meshctl(done, "rollback --yes --restart").expectCount(model.Unverified, 0)
	s.Kubectl("delete crd trafficextensions.extensions.istio.io")
	verified(s.meshctl(done, "check --strict"))
	s.roundTrip(stage.IstioOld)
	expectContains(t, s.meshctl(failed, "upgrade --yes --set istiod:sidecarInjectorWebhook.defaultTemplates={sidecar,nope}"+
		s.from(stage.IstioOld)).Error, `template "nope" not found`, "rolled back")
	verified(s.meshctl(done, "check --strict"))

	// These have istiod make a workload, and take every lock that it has.
	s.Apply(object("gateway.networking.k8s.io/v1", "Gateway", "shop/door", "",
		"spec: {gatewayClassName: istio, listeners: [{name: http, port: 80, protocol: HTTP}]}"))
	s.Eventually("istiod has made a gateway", func() bool { return len(s.pods("shop", "door-istio")) > 0 })
	s.Settle()
	verified(s.meshctl(done, "check --strict"))
	s.Kubectl("delete gateways.gateway.networking.k8s.io -n shop door --cascade=foreground")
	s.meshctl(done, "uninstall --yes --purge").expectCount(model.ForeignResource, 0)
	s.expectLeft("+ pods shop/web-", "- pods shop/web-", "+ replicasets shop/web-")
}

// What other tests stage by hand, and what the model does to webhooks, must be what istiod really does.
func TestRealIstiodMakesWhatTheModelDoes(t *testing.T) {
	s, modelled := newRealScene(t, promptly), ownScene(t)
	describe := func(s *scene) string {
		made := slices.DeleteFunc(slices.Sorted(maps.Keys(s.CensusAtRest())), func(line string) bool {
			return !strings.HasPrefix(line, "configmaps ") && !strings.HasPrefix(line, "secrets ") &&
				!strings.HasPrefix(line, "leases ")
		})
		return strings.Join(made, "\n") + "\n" + s.Kubectl("get validatingwebhookconfigurations,mutatingwebhookconfigurations",
			"--show-managed-fields", `-o=jsonpath={range .items[*]}{.metadata.name} {..failurePolicy} {..manager}{"\n"}{end}`)
	}
	s.installIstio(stage.Istio)
	modelled.installIstio(stage.Istio)
	modelled.actAsIstiod()
	want := describe(modelled)
	var got string
	defer func() {
		if got != want {
			t.Log(udiff.Unified("model", "istiod", want, got))
		}
	}()
	s.Eventually("istiod has done what the model has", func() bool {
		got = describe(s.scene)
		return got == want
	})
}

// markedPods returns a pod for each combination of the marks that bear on injection, with the labels of its namespace.
func markedPods() (pods []*corev1.Pod, namespaces map[string]labels.Set) {
	const injection, revision, inject = "istio-injection", "istio.io/rev", "sidecar.istio.io/inject"
	given := func(marks labels.Set) labels.Set {
		maps.DeleteFunc(marks, func(_, value string) bool { return value == "none" })
		return marks
	}
	revisions, choices := []string{"none", "default", "blue", "gone"}, []string{"none", "true", "false", "yes"}
	namespaces = map[string]labels.Set{}
	for _, optIn := range []string{"none", "enabled", "disabled", "other"} {
		for _, namespaceRevision := range revisions {
			namespace := optIn + "-" + namespaceRevision
			namespaces[namespace] = given(labels.Set{injection: optIn, revision: namespaceRevision})
			for _, podRevision := range revisions {
				for _, label := range choices {
					for _, annotation := range choices {
						pods = append(pods, &corev1.Pod{
							ObjectMeta: metav1.ObjectMeta{
								Namespace: namespace, Name: fmt.Sprintf("rev-%s-label-%s-annotation-%s", podRevision, label, annotation),
								Labels: given(labels.Set{revision: podRevision, inject: label}), Annotations: given(labels.Set{inject: annotation}),
							},
							Spec: corev1.PodSpec{SchedulerName: "nobody", Containers: []corev1.Container{{Name: "app", Image: "app"}}},
						})
					}
				}
			}
		}
	}
	return pods, namespaces
}

// injected makes the marked pods, installs two revisions, and says what each pod would get if it were made again.
func (s *scene) injected(flags ...string) map[string]string {
	pods, namespaces := markedPods()
	ctx, core := s.t.Context(), s.Client.CoreV1()
	for name, marks := range namespaces {
		_, err := core.Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: marks}},
			metav1.CreateOptions{})
		s.Must(err)
	}
	s.mark()
	for _, pod := range pods {
		_, err := core.Pods(pod.Namespace).Create(ctx, pod, metav1.CreateOptions{})
		s.Must(err)
	}
	s.installIstio(stage.Istio, flags...)
	s.Install("istio-system", "istiod-blue", s.Chart(stage.Istio, "istiod"), "--set", "revision=blue")
	s.Eventually("both injectors have their bundles", func() bool {
		return !strings.Contains(s.Kubectl("get mutatingwebhookconfigurations",
			"-o=jsonpath={range .items[*].webhooks[*]}[{.clientConfig.caBundle}]{end}"), "[]")
	})
	outcomes := map[string]string{}
	for _, pod := range pods {
		path := pod.Namespace + "/" + pod.Name
		pod.Name += "-again"
		made, err := core.Pods(pod.Namespace).Create(ctx, pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		s.Must(err)
		for kind, containers := range map[string][]corev1.Container{
			"sidecar": made.Spec.Containers, "native sidecar": made.Spec.InitContainers,
		} {
			if slices.ContainsFunc(containers, func(c corev1.Container) bool { return c.Name == "istio-proxy" }) {
				_, revision, _ := strings.Cut(made.Annotations["sidecar.istio.io/status"], `"revision":`)
				outcomes[path] = kind + " of " + revision
			}
		}
	}
	return outcomes
}

func TestRealInjectorAgreesWithCheckAndWithTheModel(t *testing.T) {
	t.Parallel()
	for name, values := range map[string]string{
		"as shipped":      "global.proxy.autoInject=enabled",
		"policy disabled": "global.proxy.autoInject=disabled",
		"by default":      "sidecarInjectorWebhook.enableNamespacesByDefault=true",
	} {
		t.Run(name, func(t *testing.T) {
			s := newRealScene(t, promptly)
			byIstiod, byModel := s.injected("--set", values), ownScene(t).injected("--set", values)
			named := map[string]string{}
			for _, f := range s.meshctl(unhealthy, "check").Findings {
				if f.Code == model.MissingProxy {
					named[f.Object.Path()] = f.Message
				}
			}
			pods, _ := markedPods()
			stranded := 0
			for _, pod := range pods {
				path := pod.Namespace + "/" + pod.Name
				if byModel[path] != byIstiod[path] {
					t.Errorf("%s: istiod gives %q, and the model %q", path, byIstiod[path], byModel[path])
				}
				// A pod that asks for a revision which does not exist gets no proxy, and its owner should hear of that.
				if byIstiod[path] == "" && strings.Contains(path, "gone") && strings.Contains(named[path], "names a revision") {
					stranded++
				} else if (byIstiod[path] == "") != (named[path] == "") {
					t.Errorf("%s: istiod gives %q, and check says %q", path, byIstiod[path], named[path])
				}
			}
			t.Logf("of %d combinations, istiod injects %d; check names %d more for a missing revision", len(pods),
				len(byIstiod), stranded)
			if len(byIstiod) == 0 {
				t.Fatal("istiod injects nothing")
			}
		})
	}
}
