package checks

import (
	"crypto/x509"
	"slices"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/model"
)

// Held is a certificate of a mesh, with where it lies and what it is for.
type Held struct {
	*x509.Certificate
	Holder *model.Object
	Role   string
}

// Summary returns it for a report.
func (h Held) Summary() model.HeldCertificate {
	return model.HeldCertificate{Object: h.Holder.Ref, Role: h.Role, CertificateSummary: model.Summarise(h.Certificate)}
}

// HeldCertificates lists, of those that a snapshot has read, a mesh's anchors and issuers, and then all others in use.
func HeldCertificates(inv *cleanup.Inventory, m *cleanup.Mesh) (held []Held) {
	add := func(holder *model.Object, c *x509.Certificate, role string) {
		if !slices.ContainsFunc(held,
			func(h Held) bool { return h.Equal(c) && (h.Role == role || role == "serving") }) {
			held = append(held, Held{c, holder, role})
		}
	}
	for _, o := range meshCertificates(inv, m) {
		for _, c := range inv.Certificates[o.Key()] {
			selfSigned := c.CheckSignatureFrom(c.Certificate) == nil
			if selfSigned || c.Bundle != "" {
				add(o, c.Certificate, "anchor")
			}
			if c.HasKey || c.IsCA && !selfSigned && c.Bundle == "" {
				add(o, c.Certificate, "issuer")
			} else if !c.IsCA {
				add(o, c.Certificate, "serving")
			}
		}
	}
	for _, key := range CertificateHolders(inv, m) {
		for _, c := range inUse(inv.Certificates[key]) {
			add(inv.Get(key), c, "serving")
		}
	}
	return held
}
