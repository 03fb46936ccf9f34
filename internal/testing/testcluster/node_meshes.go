package testcluster

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	utilversion "k8s.io/apimachinery/pkg/util/version"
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
			proxy = n.istioProxy(pod, revision, version)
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
	choice, labelled := pod.Labels["sidecar.istio.io/inject"]
	if !labelled {
		choice = pod.Annotations["sidecar.istio.io/inject"]
	}
	if choice == "true" || choice == "false" {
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

func (n *Node) istioProxy(pod *corev1.Pod, revision, tag string) corev1.Container {
	pod.Annotations["sidecar.istio.io/status"] = fmt.Sprintf(`{"containers":["istio-proxy"],"revision":%q}`, revision)
	proxy := corev1.Container{
		Name: "istio-proxy", Image: cmp.Or(pod.Annotations["sidecar.istio.io/proxyImage"], "istio/proxyv2:"+tag),
	}
	if istio, err := utilversion.ParseGeneric(tag); err == nil && istio.AtLeast(utilversion.MajorMinor(1, 27)) &&
		n.version.AtLeast(utilversion.MajorMinor(1, 33)) {
		proxy.RestartPolicy = ptr.To(corev1.ContainerRestartPolicyAlways)
	}
	return proxy
}
