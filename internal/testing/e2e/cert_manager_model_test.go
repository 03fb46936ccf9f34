package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	applycorev1 "k8s.io/client-go/applyconfigurations/core/v1"

	"github.com/meshctl/meshctl/internal/identity"
)

const certManagerAPI, trustManagerAPI = "/apis/cert-manager.io/v1", "/apis/trust.cert-manager.io/v1alpha1"

func openCRD(kind, plural, group, version, scope string) string {
	return object("apiextensions.k8s.io/v1", "CustomResourceDefinition", plural+"."+group, "", fmt.Sprintf(
		"spec: {group: %s, scope: %s, names: {kind: %s, plural: %s}, versions: [{name: %s, served: true, storage: true, "+
			"subresources: {status: {}}, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}",
		group, scope, kind, plural, version))
}

// reconcile calls a controller's work for each object of a list until the test ends. What fails is tried again.
func reconcile[T any](s *scene, path string, work func(context.Context, T)) {
	ctx, stop := context.WithCancel(s.t.Context())
	var running sync.WaitGroup
	s.t.Cleanup(func() { stop(); running.Wait() })
	running.Go(func() {
		wait.UntilWithContext(ctx, func(ctx context.Context) {
			for _, item := range read[struct{ Items []T }](ctx, s, path).Items {
				work(ctx, item)
			}
		}, 300*time.Millisecond)
	})
}

func read[T any](ctx context.Context, s *scene, path string) (content T) {
	text, _ := s.Client.CoreV1().RESTClient().Get().AbsPath(path).SetHeader("Accept", "application/json").DoRaw(ctx)
	_ = json.Unmarshal(text, &content)
	return content
}

func (s *scene) secretData(ctx context.Context, namespace, name string) map[string][]byte {
	return read[corev1.Secret](ctx, s, "/api/v1/namespaces/"+namespace+"/secrets/"+name).Data
}

// actAsCertManager issues each Certificate whose Secret is missing, or whose status asks for that.
func (s *scene) actAsCertManager() {
	s.Apply(namespace("cert-manager", ""), openCRD("Certificate", "certificates", "cert-manager.io", "v1", "Namespaced"),
		openCRD("Issuer", "issuers", "cert-manager.io", "v1", "Namespaced"),
		openCRD("ClusterIssuer", "clusterissuers", "cert-manager.io", "v1", "Cluster"))
	type certificate struct {
		Metadata metav1.ObjectMeta
		Spec     struct {
			SecretName, CommonName string
			IssuerRef              struct{ Name, Kind string }
		}
		Status struct{ Conditions []metav1.Condition }
	}
	reconcile(s, certManagerAPI+"/certificates", func(ctx context.Context, c certificate) {
		home, scope, caHome := c.Metadata.Namespace, "/namespaces/"+c.Metadata.Namespace+"/issuers/", c.Metadata.Namespace
		if s.secretData(ctx, home, c.Spec.SecretName) != nil && !slices.ContainsFunc(c.Status.Conditions,
			func(condition metav1.Condition) bool { return condition.Type == "Issuing" }) {
			return
		} else if c.Spec.IssuerRef.Kind == "ClusterIssuer" {
			scope, caHome = "/clusterissuers/", "cert-manager"
		}
		issuer := read[struct {
			Spec struct{ CA struct{ SecretName string } }
		}](ctx, s, certManagerAPI+scope+c.Spec.IssuerRef.Name)
		pair, err := identity.NewAnchor(c.Spec.CommonName, time.Now())
		if pair.Issuer, pair.IssuerKey = pair.Anchor, pair.AnchorKey; c.Spec.IssuerRef.Name != "self" {
			ca := s.secretData(ctx, caHome, issuer.Spec.CA.SecretName)
			pair.Anchor, pair.AnchorKey = string(ca["tls.crt"]), string(ca["tls.key"])
			err = pair.Delegate(identity.Named(c.Spec.CommonName, 8760*time.Hour), time.Now())
		}
		if err == nil {
			_, err = s.Client.CoreV1().Secrets(home).Apply(ctx, applycorev1.Secret(c.Spec.SecretName, home).
				WithAnnotations(map[string]string{"cert-manager.io/certificate-name": c.Metadata.Name}).
				WithData(map[string][]byte{"tls.crt": []byte(pair.Issuer), "tls.key": []byte(pair.IssuerKey), "ca.crt": []byte(pair.Anchor)}),
				metav1.ApplyOptions{FieldManager: "cert-manager", Force: true})
		}
		if err == nil {
			s.Client.CoreV1().RESTClient().Patch(types.MergePatchType).
				AbsPath(certManagerAPI, "namespaces", home, "certificates", c.Metadata.Name, "status").
				Body([]byte(`{"status": {"conditions": [{"type": "Ready", "status": "True"}]}}`)).Do(ctx)
		}
	})
}

// actAsTrustManager writes each Bundle's sources into Linkerd's namespace.
func (s *scene) actAsTrustManager() {
	s.Apply(openCRD("Bundle", "bundles", "trust.cert-manager.io", "v1alpha1", "Cluster"))
	type bundle struct {
		Metadata metav1.ObjectMeta
		Spec     struct {
			Sources []struct {
				InLine string
				Secret struct{ Name, Key string }
			}
		}
	}
	reconcile(s, trustManagerAPI+"/bundles", func(ctx context.Context, b bundle) {
		anchors := identity.Parse("")
		for _, source := range b.Spec.Sources {
			text := source.InLine
			if source.Secret.Name != "" {
				text = string(s.secretData(ctx, "cert-manager", source.Secret.Name)[source.Secret.Key])
			}
			if text == "" {
				return
			}
			anchors = append(anchors, identity.Without(identity.Parse(text), anchors)...)
		}
		_, _ = s.Client.CoreV1().ConfigMaps("linkerd").Apply(ctx, applycorev1.ConfigMap(b.Metadata.Name, "linkerd").
			WithLabels(map[string]string{"trust.cert-manager.io/bundle": b.Metadata.Name}).
			WithData(map[string]string{"ca-bundle.crt": identity.Encode(anchors...)}),
			metav1.ApplyOptions{FieldManager: "trust-manager", Force: true})
	})
}
