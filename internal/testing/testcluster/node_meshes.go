package testcluster

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/yaml"
)

// The meshes' behaviour is written out here, apart from the profiles, so that a mistake in a profile shows in tests.

// inject returns the patch that the mesh's injector in the serving pod would return.
func (n *Node) inject(server *corev1.Pod, path string, request *admissionv1.AdmissionRequest) []byte {
	pod := &corev1.Pod{}
	if request.Kind.Kind != "Pod" || request.Operation != admissionv1.Create ||
		json.Unmarshal(request.Object.Raw, pod) != nil {
		return nil
	}
	ns, err := n.cluster.Client.CoreV1().Namespaces().Get(n.ctx, request.Namespace, metav1.GetOptions{})
	if err != nil {
		return nil
	}
	pod.Labels = labels.Merge(pod.Labels, nil)
	pod.Annotations = labels.Merge(pod.Annotations, nil)
	image := server.Spec.Containers[len(server.Spec.Containers)-1].Image
	version := image[strings.LastIndex(image, ":")+1:]
	var proxy corev1.Container
	switch {
	case strings.HasPrefix(server.Name, "linkerd-proxy-injector") && !pod.Spec.HostNetwork:
		proxy = n.linkerdProxy(pod, ns, server.Namespace, version)
	case strings.HasPrefix(server.Name, "istiod") && strings.HasPrefix(path, "/inject") && !pod.Spec.HostNetwork:
		if revision := cmp.Or(server.Labels["istio.io/rev"], "default"); n.istioInjects(pod, server.Namespace,
			revision) {
			proxy = istioProxy(pod, revision, version)
		}
	case strings.Contains(server.Name, "kuma-control-plane") && path == "/inject-sidecar":
		if choice := cmp.Or(pod.Labels["kuma.io/sidecar-injection"],
			ns.Labels["kuma.io/sidecar-injection"]); choice == "enabled" || choice == "true" {
			proxy = corev1.Container{
				Name: "kuma-sidecar", Image: "kumahq/kuma-dp:" + version,
				RestartPolicy: ptr.To(corev1.ContainerRestartPolicyAlways),
			}
		}
	default:
		proxy = otherProxy(server, path, pod, ns)
	}
	switch present := containerNamed(pod, proxy.Name); {
	case proxy.Name == "" || present != nil && proxy.Name != "istio-proxy":
		return nil
	case present != nil:
		// A gateway brings its container, and the injector fills it in.
		present.Image = proxy.Image
	case proxy.RestartPolicy != nil:
		pod.Spec.InitContainers = append(pod.Spec.InitContainers, proxy)
	default:
		pod.Spec.Containers = append(pod.Spec.Containers, proxy)
	}
	metadata, _ := json.Marshal(pod.ObjectMeta)
	spec, _ := json.Marshal(pod.Spec)
	return fmt.Appendf(nil,
		`[{"op":"replace","path":"/metadata","value":%s},{"op":"replace","path":"/spec","value":%s}]`, metadata, spec)
}

// otherProxy returns the sidecar that the injector of Consul, OSM or App Mesh would add.
func otherProxy(server *corev1.Pod, path string, pod *corev1.Pod, ns *corev1.Namespace) (proxy corev1.Container) {
	const (
		consul  = "consul.hashicorp.com/connect-inject"
		osm     = "openservicemesh.io/sidecar-injection"
		appMesh = "appmesh.k8s.aws/sidecarInjectorWebhook"
	)
	switch command := strings.Join(server.Spec.Containers[0].Command, " "); {
	case strings.Contains(server.Name, "connect-injector") && path == "/mutate":
		if choice := pod.Annotations[consul]; choice == "true" || choice == "" &&
			strings.Contains(command, "-default-inject=true") {
			_, version, _ := strings.Cut(server.Spec.Containers[0].Image, ":")
			return corev1.Container{Name: "consul-dataplane", Image: "hashicorp/consul-dataplane:" + version}
		}
	case strings.HasPrefix(server.Name, "osm-injector") &&
		cmp.Or(pod.Annotations[osm], ns.Annotations[osm]) == "enabled":
		pod.Labels["osm-proxy-uuid"] = "1"
		return corev1.Container{Name: "envoy", Image: "envoyproxy/envoy:v1.24.1"}
	case strings.HasPrefix(server.Name, "appmesh-controller") && cmp.Or(pod.Annotations[appMesh],
		ns.Labels[appMesh]) == "enabled":
		return corev1.Container{
			Name: "envoy", Image: "aws-appmesh-envoy:v1.29",
			Env: []corev1.EnvVar{{Name: "APPMESH_RESOURCE_ARN", Value: "node"}},
		}
	}
	return proxy
}

func containerNamed(pod *corev1.Pod, name string) *corev1.Container {
	for _, containers := range [][]corev1.Container{pod.Spec.Containers, pod.Spec.InitContainers} {
		if i := slices.IndexFunc(containers, func(c corev1.Container) bool { return c.Name == name }); i >= 0 {
			return &containers[i]
		}
	}
	return nil
}

func (n *Node) linkerdProxy(pod *corev1.Pod, ns *corev1.Namespace, home, version string) corev1.Container {
	settings := labels.Merge(ns.Annotations, pod.Annotations)
	if choice := settings["linkerd.io/inject"]; choice != "enabled" && choice != "ingress" {
		return corev1.Container{}
	}
	if pin := settings["config.linkerd.io/proxy-version"]; pin != "" {
		// The injector copies a namespace's settings onto the pod.
		version, pod.Annotations["config.linkerd.io/proxy-version"] = pin, pin
	}
	pod.Annotations["linkerd.io/proxy-version"] = version
	pod.Labels["linkerd.io/control-plane-ns"] = home
	proxy := corev1.Container{Name: "linkerd-proxy", Image: "cr.l5d.io/linkerd/proxy:" + version}
	if roots, err := n.cluster.Client.CoreV1().ConfigMaps(home).
		Get(n.ctx, "linkerd-identity-trust-roots", metav1.GetOptions{}); err == nil {
		pod.Annotations["linkerd.io/trust-root-sha256"] = fmt.Sprintf("%x",
			sha256.Sum256([]byte(roots.Data["ca-bundle.crt"])))
		proxy.Env = []corev1.EnvVar{{Name: linkerdAnchors, Value: roots.Data["ca-bundle.crt"]}}
	}
	if strings.HasPrefix(version, "edge-") {
		proxy.RestartPolicy = ptr.To(corev1.ContainerRestartPolicyAlways)
	}
	return proxy
}

// denial says why the serving pod would deny a new pod, or "".
func (n *Node) denial(server *corev1.Pod, request *admissionv1.AdmissionRequest) string {
	switch {
	case request.Kind.Kind != "Pod":
	case server.Annotations[FaultAnnotation] == Denying:
		return "failed to run injection template"
	case strings.HasPrefix(server.Name, "istiod"):
		config := n.istioInjector(server.Namespace, cmp.Or(server.Labels["istio.io/rev"], "default"))
		for _, name := range config.DefaultTemplates {
			if name != "sidecar" && config.Templates[name] == "" {
				return fmt.Sprintf("failed to run injection template: requested template %q not found", name)
			}
		}
	}
	return ""
}

type istioInjectorConfig struct {
	Policy                                    string
	NeverInjectSelector, AlwaysInjectSelector []metav1.LabelSelector
	DefaultTemplates                          []string
	Templates                                 map[string]string
}

func (n *Node) istioInjector(home, revision string) (config istioInjectorConfig) {
	name := strings.TrimSuffix("istio-sidecar-injector-"+revision, "-default")
	if o, err := n.cluster.Client.CoreV1().ConfigMaps(home).Get(n.ctx, name, metav1.GetOptions{}); err == nil {
		_ = yaml.Unmarshal([]byte(o.Data["config"]), &config)
	}
	return config
}

// istioInjects asks the pod, then the selectors in the injector's ConfigMap, then its policy.
func (n *Node) istioInjects(pod *corev1.Pod, home, revision string) bool {
	if choice := cmp.Or(pod.Labels["sidecar.istio.io/inject"],
		pod.Annotations["sidecar.istio.io/inject"]); choice != "" {
		return choice == "true"
	}
	config := n.istioInjector(home, revision)
	selects := func(s metav1.LabelSelector) bool {
		selector, err := metav1.LabelSelectorAsSelector(&s)
		return err == nil && !selector.Empty() && selector.Matches(labels.Set(pod.Labels))
	}
	return !slices.ContainsFunc(config.NeverInjectSelector, selects) &&
		(slices.ContainsFunc(config.AlwaysInjectSelector, selects) || config.Policy != "disabled")
}

func istioProxy(pod *corev1.Pod, revision, version string) corev1.Container {
	pod.Annotations["sidecar.istio.io/status"] = fmt.Sprintf(`{"containers":["istio-proxy"],"revision":%q}`, revision)
	return corev1.Container{
		Name: "istio-proxy", Image: cmp.Or(pod.Annotations["sidecar.istio.io/proxyImage"], "istio/proxyv2:"+version),
	}
}

// fillDelay keeps an update clear of the API server's first reading of a webhook, which it could otherwise keep cached.
const fillDelay = 100 * time.Millisecond

// actAsMeshAgents does two things that the meshes' own pods do to the API: filling in CA bundles, and releasing ambient
// pods.
func (n *Node) actAsMeshAgents(factory informers.SharedInformerFactory) error {
	registration := n.cluster.Client.AdmissionregistrationV1()
	return errors.Join(
		handle(factory.Admissionregistration().V1().MutatingWebhookConfigurations().Informer(),
			func(c *registrationv1.MutatingWebhookConfiguration) {
				c, filled := c.DeepCopy(), false
				for i := range c.Webhooks {
					filled = n.fillBundle(&c.Webhooks[i].ClientConfig) || filled
				}
				if filled {
					time.Sleep(fillDelay)
					_, _ = registration.MutatingWebhookConfigurations().
						Update(n.ctx, c, metav1.UpdateOptions{FieldManager: "pilot-discovery"})
				}
			}, nil),
		handle(factory.Admissionregistration().V1().ValidatingWebhookConfigurations().Informer(),
			func(c *registrationv1.ValidatingWebhookConfiguration) {
				c, filled := c.DeepCopy(), false
				for i := range c.Webhooks {
					filled = n.fillBundle(&c.Webhooks[i].ClientConfig) || filled
				}
				if filled {
					time.Sleep(fillDelay)
					_, _ = registration.ValidatingWebhookConfigurations().
						Update(n.ctx, c, metav1.UpdateOptions{FieldManager: "pilot-discovery"})
				}
			}, nil),
		handle(factory.Core().V1().Namespaces().Informer(), n.releaseAmbientPods, nil),
	)
}

func (n *Node) fillBundle(config *registrationv1.WebhookClientConfig) bool {
	bare := len(config.CABundle) == 0 && (config.Service != nil && (strings.HasPrefix(config.Service.Name, "istiod") ||
		strings.HasSuffix(config.Service.Name, "-connect-injector") || config.Service.Name == "osm-injector") ||
		strings.HasPrefix(ptr.Deref(config.URL, ""), "https://istiod"))
	if bare {
		config.CABundle = n.cluster.CABundle()
	}
	return bare
}

// enrol marks a starting pod as Istio's node agent would, where one runs.
func (n *Node) enrol(pod *corev1.Pod) {
	const mode = "istio.io/dataplane-mode"
	n.mu.Lock()
	served := slices.ContainsFunc(slices.Collect(maps.Values(n.byIP)), func(r *runningPod) bool {
		return strings.HasPrefix(r.pod.Name, "ztunnel")
	})
	n.mu.Unlock()
	if !served || containerNamed(pod, "istio-proxy") != nil || pod.Annotations[FaultAnnotation] != "" {
		return
	}
	ns, err := n.cluster.Client.CoreV1().Namespaces().Get(n.ctx, pod.Namespace, metav1.GetOptions{})
	if err == nil && cmp.Or(pod.Labels[mode], ns.Labels[mode]) == "ambient" {
		n.persist(func() error {
			patch := []byte(`{"metadata":{"annotations":{"ambient.istio.io/redirection":"enabled"}}}`)
			_, err := n.cluster.Client.CoreV1().Pods(pod.Namespace).Patch(n.ctx, pod.Name, types.MergePatchType, patch,
				metav1.PatchOptions{})
			return err
		})
	}
}

func (n *Node) releaseAmbientPods(ns *corev1.Namespace) {
	const mode, enrolled = "istio.io/dataplane-mode", "ambient.istio.io/redirection"
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, running := range n.byIP {
		if pod := running.pod; pod.Namespace == ns.Name && pod.Annotations[enrolled] != "" &&
			cmp.Or(pod.Labels[mode], ns.Labels[mode]) != "ambient" {
			go n.persist(func() error {
				patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:null}}}`, enrolled)
				_, err := n.cluster.Client.CoreV1().Pods(pod.Namespace).
					Patch(n.ctx, pod.Name, types.MergePatchType, patch, metav1.PatchOptions{})
				return err
			})
		}
	}
}
