// Package certmanager holds the rules for an identity that cert-manager and trust-manager write. It takes values and
// returns values.
package certmanager

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/meshctl/meshctl/internal/rules/apiobject"
	"github.com/meshctl/meshctl/model"
)

// The marks that the two leave on what they write.
const (
	CertificateAnnotation = "cert-manager.io/certificate-name"
	BundleLabel           = "trust.cert-manager.io/bundle"
)

// The keys of a Secret that cert-manager writes, or that a CA issuer reads.
const (
	CertificateKey = "tls.crt"
	PrivateKey     = "tls.key"
	RootKey        = "ca.crt"
)

const (
	group                      = "cert-manager.io"
	typeCertificate model.Type = "Certificate." + group
	typeRequest     model.Type = "CertificateRequest." + group
	typeBundle      model.Type = "Bundle.trust." + group
	issuing                    = "Issuing"
)

// Fields selects what it takes to tell which Certificates share an issuer, and which Secrets are CAs.
var Fields = model.Matches{
	{Kind: model.Pattern(typeCertificate), Fields: map[string]model.Pattern{issuerName: "*", issuerKind: "*"}},
	{Kind: "Issuer." + group, Fields: map[string]model.Pattern{caSecret: "*"}},
	{Kind: "ClusterIssuer." + group, Fields: map[string]model.Pattern{caSecret: "*"}},
}

const issuerName, issuerKind, caSecret = "spec.issuerRef.name", "spec.issuerRef.kind", "spec.ca.secretName"

// Certificate is what matters of one.
type Certificate struct {
	model.Target
	Issuer model.Key
	// KeepsKey is set if its spec says that a renewal makes no new key.
	KeepsKey bool
	// Issuing is set while cert-manager is at work on it, and Trouble is what its last attempt said.
	Issuing bool
	Trouble string
	// Renews is when cert-manager will renew it by itself.
	Renews time.Time
}

type certificateFields struct {
	Spec struct {
		IssuerRef  struct{ Name, Kind, Group string }
		PrivateKey struct{ RotationPolicy string }
	}
	Status struct {
		RenewalTime metav1.Time
		Conditions  []metav1.Condition
	}
}

// ReadCertificate returns nil for nil.
func ReadCertificate(o *unstructured.Unstructured) *Certificate {
	if o == nil {
		return nil
	}
	fields := decode[certificateFields](o)
	ref := fields.Spec.IssuerRef
	c := &Certificate{
		Target: apiobject.TargetOf(o), Issuer: issuerKey(ref.Kind, ref.Group, o.GetNamespace(), ref.Name),
		KeepsKey: fields.Spec.PrivateKey.RotationPolicy == "Never", Renews: fields.Status.RenewalTime.Time,
		Issuing: meta.IsStatusConditionTrue(fields.Status.Conditions, issuing),
		Trouble: "its issuer signs with another CA",
	}
	if failure := meta.FindStatusCondition(fields.Status.Conditions, issuing); failure != nil {
		c.Trouble = failure.Message
	}
	return c
}

func issuerKey(kind, issuerGroup, namespace, name string) model.Key {
	if kind = cmp.Or(kind, "Issuer"); kind == "ClusterIssuer" {
		namespace = ""
	}
	return model.Key{Type: model.Type(kind + "." + cmp.Or(issuerGroup, group)), Namespace: namespace, Name: name}
}

// AskForReissue returns the change to a Certificate's status that "cmctl renew" makes.
func AskForReissue(now time.Time) func(*unstructured.Unstructured) error {
	return func(o *unstructured.Unstructured) error {
		request, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&metav1.Condition{
			Type: issuing, Status: metav1.ConditionTrue, Reason: "ManuallyTriggered",
			Message: "meshctl rotate has asked for a new certificate", ObservedGeneration: o.GetGeneration(),
			LastTransitionTime: metav1.NewTime(now),
		})
		if err != nil {
			return err
		}
		conditions, _, _ := unstructured.NestedSlice(o.Object, "status", "conditions")
		conditions = slices.DeleteFunc(conditions, func(item any) bool {
			condition, _ := item.(map[string]any)
			return condition["type"] == issuing
		})
		return unstructured.SetNestedSlice(o.Object, append(conditions, request), "status", "conditions")
	}
}
