package certmanager

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/identity"
	"github.com/meshctl/meshctl/internal/rules/apiobject"
	"github.com/meshctl/meshctl/model"
)

// Chain is the objects behind a mesh's identity. Any of them can be nil.
type Chain struct {
	// Issuer writes the mesh's issuer.
	Issuer *Certificate
	// CA is the Secret that signs that, if it is in the cluster and holds a root. Root writes it.
	CA     *model.Object
	CAData map[string][]byte
	Root   *Certificate
	// Bundle writes the mesh's trust anchors.
	Bundle *Bundle
}

// Reader returns a whole object, or nil.
type Reader = func(model.Ref) *unstructured.Unstructured

// decode reads the fields that T names. One of another type than the CRD gives it reads as absent.
func decode[T any](o *unstructured.Unstructured) (fields T) {
	if o != nil {
		text, _ := o.MarshalJSON()
		_ = json.Unmarshal(text, &fields)
	}
	return fields
}

// Follow finds the chain from the objects in which a mesh reads its issuer and its anchors. Either can be nil.
func Follow(inv *cleanup.Inventory, read Reader, issuer, anchors *model.Object) (c Chain) {
	whole := func(o *model.Object) *unstructured.Unstructured {
		if o == nil {
			return nil
		}
		return read(o.Ref)
	}
	writerOf := func(secret *model.Object) *Certificate {
		if secret == nil || secret.Annotations[CertificateAnnotation] == "" {
			return nil
		}
		return ReadCertificate(whole(inv.Get(model.Key{
			Type: typeCertificate, Namespace: secret.Namespace, Name: secret.Annotations[CertificateAnnotation],
		})))
	}
	if c.Issuer = writerOf(issuer); c.Issuer != nil {
		signer := decode[struct {
			Spec struct{ CA struct{ SecretName string } }
		}](whole(inv.Get(c.Issuer.Issuer)))
		secret := find(inv, model.TypeSecret, c.Issuer.Issuer.Namespace, signer.Spec.CA.SecretName)
		// A Certificate is read before its Secret, so that an issuance which has ended shows there.
		root, data := writerOf(secret), apiobject.Data(whole(secret))
		if held := identity.Parse(string(data[CertificateKey])); len(held) == 1 &&
			held[0].CheckSignatureFrom(held[0]) == nil {
			c.CA, c.CAData, c.Root = secret, data, root
		}
	}
	if anchors != nil && anchors.Labels[BundleLabel] != "" {
		if bundle := inv.Get(model.Key{Type: typeBundle, Name: anchors.Labels[BundleLabel]}); bundle != nil {
			c.Bundle = readBundle(inv, whole, bundle)
		}
	}
	return c
}

// find returns an object of a namespace or, for "", of the one that a controller keeps for the whole cluster. Only a
// flag of the controller's names that, so it is the usual one, or else the only one with such an object.
func find(inv *cleanup.Inventory, t model.Type, namespace, name string) *model.Object {
	o := inv.Get(model.Key{Type: t, Namespace: cmp.Or(namespace, "cert-manager"), Name: name})
	if o != nil || namespace != "" {
		return o
	}
	named := slices.DeleteFunc(inv.OfType(t), func(o *model.Object) bool { return o.Name != name })
	if len(named) == 1 {
		return named[0]
	}
	return nil
}

// Anchor is the CA's certificate, or "".
func (c Chain) Anchor() string { return string(c.CAData[CertificateKey]) }

// Sharers names the other Certificates that the CA's issuer signs.
func (c Chain) Sharers(inv *cleanup.Inventory) (refs []model.Ref) {
	for _, o := range inv.OfType(typeCertificate) {
		signer := issuerKey(o.Fields[issuerKind], "", o.Namespace, o.Fields[issuerName])
		if o.UID != c.Issuer.UID && signer == c.Issuer.Issuer {
			refs = append(refs, o.Ref)
		}
	}
	return refs
}

// Requests returns those for the root. cert-manager replaces a Secret whose key is not that of the last one.
func (c Chain) Requests(inv *cleanup.Inventory) []*model.Object {
	return slices.DeleteFunc(inv.OfType(typeRequest), func(o *model.Object) bool {
		return c.Root == nil || o.Namespace != c.Root.Namespace || o.Annotations[CertificateAnnotation] != c.Root.Name
	})
}

const renewalNotice = 30 * 24 * time.Hour

// Unarranged reports an anchor that cert-manager has renewed, or soon will, while nothing keeps both the old and the
// new one trusted. anchors and issuer are the mesh's.
func (c Chain) Unarranged(mesh, anchors, issuer string, now time.Time) model.Findings {
	if c.Root == nil {
		return nil
	}
	trusted, present := identity.Parse(anchors), identity.Parse(c.Anchor())
	signs := func(signer *certificate) bool {
		chain := identity.Parse(issuer)
		return len(chain) > 0 && chain[len(chain)-1].CheckSignatureFrom(signer) == nil
	}
	f := model.Finding{Code: model.CertificateExpiry, Severity: model.Warning, Object: c.Root.Ref}
	renewed := !signs(present[0])
	switch {
	case renewed && !slices.ContainsFunc(trusted, signs):
		f.Severity = model.Error
		f.Message = fmt.Sprintf("cert-manager has renewed the trust anchor, %s, and the bundle has lost the old one. "+
			"New proxies distrust the issuer.", c.Root.Ref)
	case renewed && len(identity.Without(present, trusted)) > 0:
		f.Severity = model.Error
		f.Message = fmt.Sprintf("cert-manager has renewed the trust anchor, %s, and no proxy trusts the "+
			"new one. Calls fail once it renews the issuer%s.", c.Root.Ref, on(c.Issuer.Renews))
	case renewed, c.Root.KeepsKey, c.Root.Renews.IsZero(), c.Root.Renews.Sub(now) > renewalNotice, c.overlaps():
		return nil
	default:
		f.Message = fmt.Sprintf("cert-manager will renew the trust anchor, %s, by itself%s, and nothing has proxies "+
			"trust both the old one and the new.", c.Root.Ref, on(c.Root.Renews))
	}
	return model.Findings{f.Advised("Rotate it now, with an overlap:", "meshctl", "rotate", "anchor", mesh)}
}

func on(day time.Time) string {
	if day.IsZero() {
		return ""
	}
	return " on " + day.UTC().Format(time.DateOnly)
}

// overlaps reports whether the bundle will get the CA's next certificate, and keep its present one.
func (c Chain) overlaps() bool {
	if c.Bundle == nil {
		return false
	}
	follows, keeps := false, false
	for _, source := range c.Bundle.sources {
		follows = follows || source.holder == c.CA
		keeps = keeps || source.holder != c.CA && len(identity.Without(identity.Parse(c.Anchor()), source.held)) == 0
	}
	return follows && keeps
}

// WritesIn reports whether cert-manager writes any Secret of a namespace.
func WritesIn(inv *cleanup.Inventory, namespace string) bool {
	return slices.ContainsFunc(inv.In(namespace), func(o *model.Object) bool {
		return o.Type() == model.TypeSecret && o.Annotations[CertificateAnnotation] != ""
	})
}
