package model

import (
	"crypto/ecdsa"
	"crypto/rsa"
	"crypto/x509"
	"fmt"
	"time"
)

// Outlook says how long an installed mesh stays supported, and what could follow it.
type Outlook struct {
	Mesh    string `json:"mesh"`
	Version string `json:"version"`
	// Chart is the version of the control plane's chart, where that has numbers of its own.
	Chart string `json:"chart,omitempty"`
	// NewestPatch is the newest version on offer in the same line, and NewestMinor the newest of all.
	NewestPatch string `json:"newestPatch,omitempty"`
	NewestMinor string `json:"newestMinor,omitempty"`
	// SupportEnds is a date, perhaps followed by ", expected", or else a phrase such as "with 1.21".
	SupportEnds string `json:"supportEnds,omitempty"`
	// Kubernetes is the range of versions that the vendor supports, such as "1.32-1.36".
	Kubernetes   string            `json:"kubernetes,omitempty"`
	Certificates []HeldCertificate `json:"certificates"`
	// AsOf is the day on which the dates and the range were true.
	AsOf string `json:"asOf,omitempty"`
}

// HeldCertificate is one that a mesh relies on.
type HeldCertificate struct {
	Object Ref `json:"object"`
	// Role is "anchor", "issuer" or "serving". One that is both an anchor and the issuer is listed as each.
	Role string `json:"role"`
	CertificateSummary
}

// CertificateSummary is what people tell certificates apart by. One that is yet to be made may lack any part.
type CertificateSummary struct {
	Subject string `json:"subject,omitempty"`
	// Key is its kind, such as "ECDSA P-256".
	Key      string    `json:"key,omitempty"`
	NotAfter time.Time `json:"notAfter,omitzero"`
}

// Summarise describes a certificate.
func Summarise(c *x509.Certificate) CertificateSummary {
	summary := CertificateSummary{
		Subject: c.Subject.String(), Key: c.PublicKeyAlgorithm.String(),
		NotAfter: c.NotAfter.UTC(),
	}
	switch key := c.PublicKey.(type) {
	case *rsa.PublicKey:
		summary.Key += fmt.Sprint(" ", key.N.BitLen())
	case *ecdsa.PublicKey:
		summary.Key += " " + key.Params().Name
	}
	return summary
}
