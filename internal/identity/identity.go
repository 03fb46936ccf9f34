// Package identity makes and checks the certificates from which a mesh issues its workloads' identities.
package identity

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

// Pair is a trust anchor and an issuer below it, in PEM.
type Pair struct {
	Anchor    string `json:"anchor"`
	AnchorKey string `json:"-"`
	Issuer    string `json:"issuer"`
	IssuerKey string `json:"issuerKey"`
}

// Stored returns the pair as it reads back from its stored form, which has no anchor's key.
func (p Pair) Stored() Pair {
	p.AnchorKey = ""
	return p
}

// Encode writes certificates as PEM.
func Encode(certificates ...*x509.Certificate) string {
	// Writing to memory cannot fail.
	text, _ := cert.EncodeCertificates(certificates...)
	return string(text)
}

// Parse returns the certificates in PEM text, or none.
func Parse(text string) []*x509.Certificate {
	certificates, _ := cert.ParseCertsPEM([]byte(text))
	return certificates
}

func isP256(c *x509.Certificate) bool {
	key, ok := c.PublicKey.(*ecdsa.PublicKey)
	return ok && key.Curve == elliptic.P256()
}

func checkDates(c *x509.Certificate, now time.Time) error {
	switch {
	case now.After(c.NotAfter):
		return fmt.Errorf("certificate %q expired on %s", c.Subject.CommonName, c.NotAfter.Format(time.DateOnly))
	case now.Add(time.Minute).Before(c.NotBefore):
		return fmt.Errorf("certificate %q is not valid before %s",
			c.Subject.CommonName, c.NotBefore.Format(time.RFC3339))
	}
	return nil
}

// CheckAnchors accepts a bundle of roots, of which at least one is in date. Unless anyKey is set, they are ECDSA P-256
// or RSA 2048 or 4096.
func CheckAnchors(text string, now time.Time, anyKey bool) error {
	anchors := Parse(text)
	if len(anchors) == 0 {
		return errors.New("it holds no PEM certificate")
	}
	if _, err := keyutil.ParsePrivateKeyPEM([]byte(text)); err == nil {
		return errors.New("it holds a private key, which would be published to every pod; give the certificates alone")
	}
	var outOfDate []error
	for _, c := range anchors {
		key, isRSA := c.PublicKey.(*rsa.PublicKey)
		if anyKey && isRSA && key.N.BitLen() < 2048 {
			return fmt.Errorf("certificate %q has an RSA key of fewer than 2048 bits", c.Subject.CommonName)
		} else if !anyKey && !isP256(c) && (!isRSA || key.N.BitLen() != 2048 && key.N.BitLen() != 4096) {
			return fmt.Errorf("certificate %q uses an unsupported algorithm; use ECDSA P-256, or RSA 2048 or 4096",
				c.Subject.CommonName)
		}
		if err := checkDates(c, now); err != nil {
			outOfDate = append(outOfDate, err)
		}
	}
	if len(outOfDate) == len(anchors) {
		return outOfDate[0]
	}
	return nil
}

// CheckIssuer accepts an authority that is in date, with its own key. Unless anyKey is set, that is ECDSA P-256.
func CheckIssuer(text, key string, now time.Time, anyKey bool) error {
	chain := Parse(text)
	switch {
	case len(chain) == 0:
		return errors.New("it holds no PEM certificate")
	case !isP256(chain[0]) && !anyKey:
		return fmt.Errorf("certificate %q uses an unsupported algorithm; an issuer must use ECDSA P-256",
			chain[0].Subject.CommonName)
	case !chain[0].IsCA:
		return fmt.Errorf("certificate %q is not a CA", chain[0].Subject.CommonName)
	}
	if !Matches(text, key) {
		return errors.New("the issuer's key is missing, or does not match its certificate")
	}
	return checkDates(chain[0], now)
}

// Matches reports whether a key, in PEM, is that of the first certificate in some text.
func Matches(text, key string) bool {
	_, err := tls.X509KeyPair([]byte(text), []byte(key))
	return err == nil
}

// Without returns the certificates that are not among some others.
func Without(certificates, others []*x509.Certificate) []*x509.Certificate {
	return slices.DeleteFunc(slices.Clone(certificates), func(c *x509.Certificate) bool {
		return slices.ContainsFunc(others, c.Equal)
	})
}

// Same reports whether two texts hold the same certificates, and any at all.
func Same(a, b string) bool {
	return len(Parse(a)) > 0 && slices.EqualFunc(Parse(a), Parse(b), (*x509.Certificate).Equal)
}
