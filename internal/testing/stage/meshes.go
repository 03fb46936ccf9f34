package stage

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/discovery"
	aggregator "k8s.io/kube-aggregator/pkg/client/clientset_generated/clientset/typed/apiregistration/v1"

	"github.com/meshctl/meshctl/internal/testing/testcluster"
)

// Install installs a chart with helm, and waits for its kinds and workloads.
func (s *Stage) Install(namespace, release, chart string, flags ...string) {
	s.Helm("install --create-namespace --disable-openapi-validation -n "+namespace+" "+release,
		append([]string{chart}, flags...)...)
	s.awaitKinds()
	s.Settle()
}

// GatewayAPI installs the Gateway API's CRDs, as a platform would.
func (s *Stage) GatewayAPI() {
	s.Kubectl("apply --server-side --validate=false -f", s.Chart("gateway-api"))
	s.awaitKinds()
}

// Identity makes a trust anchor and an issuer that ends at the given time, and returns the flags that give them to
// Linkerd's chart.
func (s *Stage) Identity(issuerEnds time.Time) []string {
	anchor, err := testcluster.NewAuthority("root.linkerd.cluster.local")
	s.Must(err)
	issuer, err := anchor.Delegate("identity.linkerd.cluster.local", issuerEnds)
	s.Must(err)
	folder, err := os.MkdirTemp(s.Dir, "identity")
	s.Must(err)
	var flags []string
	keys := []string{"identityTrustAnchorsPEM", "identity.issuer.tls.crtPEM", "identity.issuer.tls.keyPEM"}
	for i, pem := range [][]byte{anchor.Cert, issuer.Cert, issuer.Key} {
		path := filepath.Join(folder, keys[i])
		s.Must(os.WriteFile(path, pem, 0o600))
		flags = append(flags, "--set-file", keys[i]+"="+path)
	}
	return flags
}

// NextYear is an end for certificates that should raise no warning.
func NextYear() time.Time { return time.Now().AddDate(1, 0, 0) }

// InstallLinkerd installs the CRDs and the control plane under their usual names.
func (s *Stage) InstallLinkerd(version string, flags ...string) {
	s.Install("linkerd", "linkerd-crds", s.Chart(version, "linkerd-crds"))
	s.Install("linkerd", "linkerd-control-plane", s.Chart(version, "linkerd-control-plane"),
		append(s.Identity(NextYear()), flags...)...)
}

// InstallViz installs Linkerd's viz extension, and waits for its API.
func (s *Stage) InstallViz(version string) {
	s.Install("linkerd-viz", "linkerd-viz", s.Chart(version, "linkerd-viz"))
	s.AwaitAPI("v1alpha1.tap.linkerd.io", true)
}

// AdapterAPI is the APIService of the metrics adapter.
const AdapterAPI = "v1beta1.custom.metrics.k8s.io"

// InstallAdapter installs a metrics adapter as the release "adapter", and waits for its API.
func (s *Stage) InstallAdapter(namespace string, flags ...string) {
	s.Install(namespace, "adapter", s.Chart("prometheus-adapter"), flags...)
	s.AwaitAPI(AdapterAPI, true)
}

// AwaitAPI waits until an aggregated API works or fails, by its APIService and by discovery alike.
func (s *Stage) AwaitAPI(name string, available bool) {
	version, group, _ := strings.Cut(name, ".")
	s.Eventually(name+" has the expected availability", func() bool {
		api, err := aggregator.NewForConfigOrDie(s.Config).APIServices().
			Get(context.Background(), name, metav1.GetOptions{})
		s.Must(err)
		groups, _, failed, err := discovery.NewDiscoveryClientForConfigOrDie(s.Config).GroupsAndMaybeResources()
		s.Must(err)
		listed := false
		for _, g := range groups.Groups {
			listed = listed || g.Name == group && len(g.Versions) > 0
		}
		for groupVersion := range failed {
			listed = listed && (groupVersion.Group != group || groupVersion.Version != version)
		}
		return len(api.Status.Conditions) > 0 && (api.Status.Conditions[0].Status == "True") == available &&
			listed == available
	})
}

// StickAdapterNamespace deletes a namespace with a metrics adapter in it, and waits until it is stuck on the orphaned
// APIService.
func (s *Stage) StickAdapterNamespace(namespace string) {
	s.InstallAdapter(namespace)
	s.Kubectl("delete --wait=false namespace " + namespace)
	s.AwaitCondition(namespace, "NamespaceDeletionDiscoveryFailure")
	s.Eventually("the namespace is empty", func() bool {
		return s.Kubectl("get services,pods,secrets -o name -n "+namespace) == ""
	})
}

// AwaitCondition waits until the namespace controller reports a kind of trouble.
func (s *Stage) AwaitCondition(namespace, condition string) {
	s.Eventually(namespace+" reports "+condition, func() bool {
		ns, err := s.Client.CoreV1().Namespaces().Get(context.Background(), namespace, metav1.GetOptions{})
		s.Must(err)
		return slices.ContainsFunc(ns.Status.Conditions, func(c corev1.NamespaceCondition) bool {
			return string(c.Type) == condition && c.Status == corev1.ConditionTrue
		})
	})
}
