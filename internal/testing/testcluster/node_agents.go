package testcluster

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	"k8s.io/utils/ptr"
)

// fillDelay keeps an update clear of the API server's first reading of a webhook, which it could otherwise keep cached.
const fillDelay = 100 * time.Millisecond

// actAsMeshAgents does what the meshes' own pods do to the API: completing their webhooks, and releasing ambient pods.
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
		handle(factory.Admissionregistration().V1().ValidatingWebhookConfigurations().Informer(), n.completeValidator,
			nil),
		handle(factory.Core().V1().Namespaces().Informer(), n.releaseAmbientPods, nil),
	)
}

// completeValidator also has a validator fail closed once its istiod runs, as that does.
func (n *Node) completeValidator(c *registrationv1.ValidatingWebhookConfiguration) {
	const revision = "istio.io/rev"
	served := n.runs(func(pod *corev1.Pod) bool {
		return strings.HasPrefix(pod.Name, "istiod") && pod.Labels[revision] == c.Labels[revision] &&
			pod.Annotations[FaultAnnotation] == ""
	})
	c, changed := c.DeepCopy(), false
	for i := range c.Webhooks {
		hook := &c.Webhooks[i]
		changed = n.fillBundle(&hook.ClientConfig) || changed
		if served && c.Labels[revision] != "" && *hook.FailurePolicy == registrationv1.Ignore {
			hook.FailurePolicy, changed = ptr.To(registrationv1.Fail), true
		}
	}
	if changed {
		time.Sleep(fillDelay)
		_, _ = n.cluster.Client.AdmissionregistrationV1().ValidatingWebhookConfigurations().
			Update(n.ctx, c, metav1.UpdateOptions{FieldManager: "pilot-discovery"})
	}
}

// announce does what a pod's program does once it has started.
func (n *Node) announce(pod *corev1.Pod) {
	if !strings.HasPrefix(pod.Name, "istiod") {
		return
	}
	if all, err := n.cluster.Client.AdmissionregistrationV1().ValidatingWebhookConfigurations().
		List(n.ctx, metav1.ListOptions{}); err == nil {
		for i := range all.Items {
			n.completeValidator(&all.Items[i])
		}
	}
}

// runs reports whether the model stands in for a pod of some sort.
func (n *Node) runs(sort func(*corev1.Pod) bool) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.ContainsFunc(slices.Collect(maps.Values(n.byIP)), func(r *runningPod) bool {
		return r.program == nil && sort(r.pod)
	})
}

func (n *Node) fillBundle(config *registrationv1.WebhookClientConfig) bool {
	bare := len(config.CABundle) == 0 && (config.Service != nil && (strings.HasPrefix(config.Service.Name, "istiod") ||
		strings.HasSuffix(config.Service.Name, "-connect-injector") || config.Service.Name == "osm-injector") ||
		strings.HasPrefix(ptr.Deref(config.URL, ""), "https://istiod"))
	if !bare || n.runtime.Load() != nil {
		return false
	}
	config.CABundle = n.cluster.CABundle()
	return true
}

// enrol marks a starting pod as Istio's node agent would, where one runs.
func (n *Node) enrol(pod *corev1.Pod) {
	const mode = "istio.io/dataplane-mode"
	served := n.runs(func(pod *corev1.Pod) bool { return strings.HasPrefix(pod.Name, "ztunnel") })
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
