package testcluster

import (
	"cmp"
	"context"
	"crypto/x509"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/util/cert"
	"sigs.k8s.io/yaml"
)

const linkerdAnchors = "LINKERD2_PROXY_IDENTITY_TRUST_ANCHORS"

// TrustWatch follows who trusts whom. A proxy keeps the bundle that it started with. It has a certificate from an
// issuer of that moment, and may get one from a present issuer at any time. For Istio, the watch also publishes the
// roots, as istiod does.
type TrustWatch struct {
	cluster *Cluster
	ctx     context.Context
	proxies map[types.UID]credentials
	istiods map[types.UID]credentials

	mu      sync.Mutex
	breach  string
	present string
	started int
}

// credentials are in PEM.
type credentials struct {
	pod     string
	bundle  string
	issuers []string
	// reloads is set for an istiod that started with a plugged-in CA.
	reloads bool
}

// WatchTrust begins a watch, which lasts as long as the context. Pods that run already count as started now.
func (c *Cluster) WatchTrust(ctx context.Context) *TrustWatch {
	w := &TrustWatch{cluster: c, ctx: ctx, proxies: map[types.UID]credentials{}, istiods: map[types.UID]credentials{}}
	factory := informers.NewSharedInformerFactory(c.Client, 0)
	pods := factory.Core().V1().Pods().Lister()
	factory.Start(ctx.Done())
	factory.WaitForCacheSync(ctx.Done())
	look := func(context.Context) {
		// A cache cannot fail.
		all, _ := pods.List(labels.Everything())
		w.look(slices.DeleteFunc(all, func(p *corev1.Pod) bool { return p.Status.Phase != corev1.PodRunning }))
	}
	look(ctx)
	go wait.UntilWithContext(ctx, look, 200*time.Millisecond)
	return w
}

// Verdict returns the first case of a proxy that distrusted another's issuer, or "", and how many proxies were seen.
func (w *TrustWatch) Verdict() (breach string, proxies int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.breach, w.started
}

// Present returns such a case among the proxies that run now, or "".
func (w *TrustWatch) Present() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.present
}

func (w *TrustWatch) look(pods []*corev1.Pod) {
	w.mu.Lock()
	defer w.mu.Unlock()
	slices.SortFunc(pods, func(a, b *corev1.Pod) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	signing, roots := w.signers(pods)
	w.publish(roots)
	var running []credentials
	for _, pod := range pods {
		if _, known := w.proxies[pod.UID]; !known {
			w.proxies[pod.UID] = credentials{
				pod: pod.Namespace + "/" + pod.Name, bundle: w.bundleOf(pod), issuers: signing,
			}
			w.started += min(len(w.proxies[pod.UID].bundle), 1)
		}
		if proxy := w.proxies[pod.UID]; proxy.bundle != "" {
			running = append(running, proxy)
		}
	}
	holders := map[string]string{}
	for _, peer := range append(running, credentials{pod: "a proxy that renews now", issuers: signing}) {
		for _, issuer := range peer.issuers {
			holders[issuer] = peer.pod
		}
	}
	w.present = ""
	for _, proxy := range running {
		for issuer, peer := range holders {
			if w.present == "" && !trusts(proxy.bundle, issuer) {
				w.present = proxy.pod + " distrusts the issuer of " + peer
			}
		}
	}
	w.breach = cmp.Or(w.breach, w.present)
}

func (w *TrustWatch) secret(namespace, name string) map[string][]byte {
	if o, err := w.cluster.Client.CoreV1().Secrets(namespace).Get(w.ctx, name, metav1.GetOptions{}); err == nil {
		return o.Data
	}
	return nil
}

// signers returns the issuers that sign now, and the roots of the newest istiod.
func (w *TrustWatch) signers(pods []*corev1.Pod) (issuers []string, roots string) {
	for _, pod := range pods {
		switch {
		case strings.HasPrefix(pod.Name, "linkerd-identity"):
			if data := w.secret(pod.Namespace, "linkerd-identity-issuer"); data != nil {
				issuers = append(issuers, string(data["crt.pem"])+string(data["tls.crt"]))
			}
		case strings.HasPrefix(pod.Name, "istiod"):
			ca := w.loadCA(pod)
			issuers, roots = append(issuers, ca.issuers...), ca.bundle
		}
	}
	return issuers, roots
}

func (w *TrustWatch) loadCA(pod *corev1.Pod) credentials {
	loaded, known := w.istiods[pod.UID]
	if known && !loaded.reloads {
		return loaded
	}
	data := w.secret(pod.Namespace, "cacerts")
	next := credentials{reloads: data != nil}
	if data == nil && !known {
		data = w.secret(pod.Namespace, "istio-ca-secret")
	}
	next.bundle = cmp.Or(string(data["root-cert.pem"]), string(data["ca.crt"]), string(data["ca-cert.pem"]))
	next.issuers = []string{string(data["ca-cert.pem"]) + string(data["cert-chain.pem"]) + string(data["tls.crt"])}
	// A running istiod takes only a bundle that adds roots to its own, or drops some.
	if was, now := strings.TrimSpace(loaded.bundle), strings.TrimSpace(next.bundle); !strings.Contains(was, now) &&
		!strings.Contains(now, was) {
		return loaded
	}
	if !slices.Contains(pod.Spec.Containers[0].Env, corev1.EnvVar{Name: "ISTIO_MULTIROOT_MESH", Value: "true"}) {
		if known {
			return loaded
		}
		const end = "END CERTIFICATE-----\n"
		next.bundle = strings.SplitAfter(next.bundle, end)[0]
	}
	if data != nil {
		w.istiods[pod.UID] = next
	}
	return w.istiods[pod.UID]
}

func (w *TrustWatch) publish(roots string) {
	if roots == "" {
		return
	}
	copies, err := w.cluster.Client.CoreV1().ConfigMaps("").List(w.ctx, metav1.ListOptions{
		FieldSelector: "metadata.name=istio-ca-root-cert",
	})
	if err != nil {
		return
	}
	for _, o := range copies.Items {
		if o.Data["root-cert.pem"] != roots {
			// The next look tries again.
			o.Data = map[string]string{"root-cert.pem": roots}
			_, _ = w.cluster.Client.CoreV1().ConfigMaps(o.Namespace).Update(w.ctx, &o, metav1.UpdateOptions{})
		}
	}
}

// bundleOf returns what a pod that starts now trusts, or "" if it has no proxy.
func (w *TrustWatch) bundleOf(pod *corev1.Pod) string {
	name, key := "istio-ca-root-cert", "root-cert.pem"
	if proxy := containerNamed(pod, "linkerd-proxy"); proxy != nil {
		for _, variable := range proxy.Env {
			if variable.Name == linkerdAnchors && variable.Value != "" {
				return variable.Value
			}
		}
		name, key = "linkerd-identity-trust-roots", "ca-bundle.crt"
	} else if containerNamed(pod, "istio-proxy") == nil {
		return ""
	}
	o, err := w.cluster.Client.CoreV1().ConfigMaps(pod.Namespace).Get(w.ctx, name, metav1.GetOptions{})
	if err != nil {
		return ""
	} else if containerNamed(pod, "istio-proxy") == nil {
		return o.Data[key]
	}
	var mesh struct{ CACertificates []struct{ PEM string } }
	settings, err := w.cluster.Client.CoreV1().ConfigMaps("istio-system").Get(w.ctx, "istio", metav1.GetOptions{})
	if err == nil && strings.Contains(settings.Data["mesh"], "PROXY_CONFIG_XDS_AGENT") {
		_ = yaml.Unmarshal([]byte(settings.Data["mesh"]), &mesh)
	}
	bundle := o.Data[key]
	for _, extra := range mesh.CACertificates {
		bundle += "\n" + extra.PEM
	}
	return bundle
}

func trusts(bundle, issuer string) bool {
	chain, err := cert.ParseCertsPEM([]byte(issuer))
	if err != nil {
		return false
	}
	options := x509.VerifyOptions{Roots: x509.NewCertPool(), Intermediates: x509.NewCertPool()}
	options.Roots.AppendCertsFromPEM([]byte(bundle))
	options.Intermediates.AppendCertsFromPEM([]byte(issuer))
	_, err = chain[0].Verify(options)
	return err == nil
}
