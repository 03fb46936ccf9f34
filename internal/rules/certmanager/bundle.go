package certmanager

import (
	"crypto/x509"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/identity"
	"github.com/meshctl/meshctl/internal/rules/apiobject"
	"github.com/meshctl/meshctl/model"
)

type certificate = x509.Certificate

// ownMark begins the one source that a rotation adds. Readers of PEM pass over it.
const ownMark = "# meshctl rotate keeps these anchors trusted.\n"

// Bundle is one of trust-manager's.
type Bundle struct {
	*model.Object
	sources []source
}

type source struct {
	// holder is nil for a source that is in line.
	holder *model.Object
	key    string
	held   []*certificate
	own    bool
	// hasKey is set if the holder also has the certificate's key, as a copy of the CA's Secret does.
	hasKey bool
	// inUse is set if cert-manager writes the holder, or signs with it.
	inUse bool
}

type sourceFields struct {
	InLine            *string
	Secret, ConfigMap *struct{ Name, Key string }
}

func sourcesOf(bundle *unstructured.Unstructured) []sourceFields {
	return decode[struct {
		Spec struct{ Sources []sourceFields }
	}](bundle).Spec.Sources
}

// readBundle returns nil if a source cannot be told, as with one that has a selector.
func readBundle(inv *cleanup.Inventory, whole func(*model.Object) *unstructured.Unstructured, o *model.Object) *Bundle {
	b := &Bundle{Object: o}
	for _, fields := range sourcesOf(whole(o)) {
		var s source
		switch {
		case fields.InLine != nil:
			s.held, s.own = identity.Parse(*fields.InLine), strings.HasPrefix(*fields.InLine, ownMark)
			b.sources = append(b.sources, s)
			continue
		case fields.Secret != nil:
			s.holder, s.key = find(inv, model.TypeSecret, "", fields.Secret.Name), fields.Secret.Key
		case fields.ConfigMap != nil:
			s.holder, s.key = find(inv, model.TypeConfigMap, "", fields.ConfigMap.Name), fields.ConfigMap.Key
		default:
			// It stands for the public CAs.
			continue
		}
		if s.holder == nil || s.key == "" {
			return nil
		}
		data := apiobject.Data(whole(s.holder))
		s.held, s.hasKey = identity.Parse(string(data[s.key])), len(data[PrivateKey]) > 0
		s.inUse = fields.Secret != nil && inUse(inv, s.holder, whole)
		b.sources = append(b.sources, s)
	}
	if len(b.sources) == 0 {
		return nil
	}
	return b
}

// inUse passes over the annotation that a copy of a Certificate's Secret has too.
func inUse(inv *cleanup.Inventory, secret *model.Object, whole func(*model.Object) *unstructured.Unstructured) bool {
	writer := inv.Get(model.Key{
		Type: typeCertificate, Namespace: secret.Namespace, Name: secret.Annotations[CertificateAnnotation],
	})
	return decode[struct{ Spec struct{ SecretName string } }](whole(writer)).Spec.SecretName == secret.Name ||
		slices.ContainsFunc(inv.OfType("Issuer."+group, "ClusterIssuer."+group), func(o *model.Object) bool {
			return o.Fields[caSecret] == secret.Name && (o.Namespace == "" || o.Namespace == secret.Namespace)
		})
}

// Edit is a change to a Bundle, or to one of its sources.
type Edit struct {
	Object *model.Object
	Change func(*unstructured.Unstructured) error
}

// Trust says what a bundle must hold.
type Trust struct {
	// Wanted must be in it, and Leaving must not. Arriving are those of Wanted that the rotation ends with.
	Wanted, Leaving, Arriving []*certificate
}

func (t Trust) replaced(held []*certificate) (next []*certificate, changed bool) {
	if next = identity.Without(held, t.Leaving); len(next) == len(held) {
		return held, false
	}
	return append(next, identity.Without(t.Arriving, next)...), true
}

// Edits returns the changes after which the Bundle holds what it must, whatever becomes of the CA. Where a source has
// an anchor that leaves, the one that arrives takes its place.
func (c Chain) Edits(t Trust) (edits []Edit) {
	var supplied, own []*certificate
	var dropped []string
	inLine := false
	for _, s := range c.Bundle.sources {
		next, changed := t.replaced(s.held)
		switch {
		case s.own:
			own, next = s.held, nil
		case s.holder == nil:
			inLine = inLine || changed
		case s.holder == c.CA:
			next = identity.Without(s.held, identity.Without(s.held, t.Arriving))
		case changed && s.inUse:
			dropped, next = append(dropped, s.holder.Name), nil
		case changed:
			edits = append(edits, c.editSource(s, next))
		}
		supplied = append(supplied, next...)
	}
	missing := identity.Without(t.Wanted, supplied)
	if inLine || len(dropped) > 0 || identity.Encode(missing...) != identity.Encode(own...) {
		edits = append(edits, Edit{c.Bundle.Object, t.editBundle(missing, dropped)})
	}
	return edits
}

func (c Chain) editSource(s source, next []*certificate) Edit {
	data := map[string][]byte{s.key: []byte(identity.Encode(next...))}
	if s.hasKey && s.key == CertificateKey && identity.Same(c.Anchor(), string(data[s.key])) &&
		s.holder.Namespace == c.CA.Namespace {
		data[PrivateKey], data[RootKey] = c.CAData[PrivateKey], c.CAData[RootKey]
	}
	return Edit{s.holder, func(o *unstructured.Unstructured) error { return apiobject.SetData(o, data) }}
}

func (t Trust) editBundle(own []*certificate, dropped []string) func(*unstructured.Unstructured) error {
	return func(o *unstructured.Unstructured) error {
		items, _, _ := unstructured.NestedSlice(o.Object, "spec", "sources")
		var next []any
		for i, fields := range sourcesOf(o) {
			item := items[i]
			if fields.InLine != nil && strings.HasPrefix(*fields.InLine, ownMark) ||
				fields.Secret != nil && slices.Contains(dropped, fields.Secret.Name) {
				continue
			} else if fields.InLine != nil {
				if held, changed := t.replaced(identity.Parse(*fields.InLine)); changed {
					item = map[string]any{"inLine": identity.Encode(held...)}
				}
			}
			next = append(next, item)
		}
		if len(own) > 0 {
			next = append(next, map[string]any{"inLine": ownMark + identity.Encode(own...)})
		}
		return unstructured.SetNestedSlice(o.Object, next, "spec", "sources")
	}
}
