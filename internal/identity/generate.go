package identity

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/pem"
	"errors"
	"slices"
	"time"

	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

// backdating allows for nodes whose clocks lag.
const backdating = 10 * time.Minute

// Template says what a generated certificate is like.
type Template struct {
	// Lifetime counts from now.
	Lifetime time.Duration
	like     x509.Certificate
}

// Named is a template with an ECDSA P-256 key.
func Named(name string, lifetime time.Duration) Template {
	return Template{lifetime, x509.Certificate{Subject: pkix.Name{CommonName: name}}}
}

// Like is a template with a certificate's subject, names, kind of key and lifetime.
func Like(c *x509.Certificate) Template {
	return Template{max(c.NotAfter.Sub(c.NotBefore)-backdating, backdating), x509.Certificate{
		RawSubject: c.RawSubject, DNSNames: c.DNSNames, URIs: c.URIs, PublicKey: c.PublicKey,
	}}
}

func (t Template) newKey() (crypto.Signer, error) {
	switch key := t.like.PublicKey.(type) {
	case *rsa.PublicKey:
		return rsa.GenerateKey(rand.Reader, max(key.N.BitLen(), 2048))
	case *ecdsa.PublicKey:
		return ecdsa.GenerateKey(key.Curve, rand.Reader)
	}
	return ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
}

// Generate makes an anchor for ten years and an issuer for one, both ECDSA P-256.
func Generate(anchorName, issuerName string, now time.Time) (*Pair, error) {
	pair, err := NewAnchor(anchorName, now)
	if err != nil {
		return nil, err
	}
	return pair, pair.Delegate(Named(issuerName, now.AddDate(1, 0, 0).Sub(now)), now)
}

// NewAnchor makes a pair that has only an anchor, for ten years, and its key.
func NewAnchor(name string, now time.Time) (*Pair, error) {
	anchor, key, err := authority(Named(name, 0), now, now.AddDate(10, 0, 0), nil, nil)
	return &Pair{Anchor: anchor, AnchorKey: key}, err
}

// Delegate gives the pair a new issuer, signed by the anchor whose key it has. It ends no later than that.
func (p *Pair) Delegate(t Template, now time.Time) error {
	for _, anchor := range Parse(p.Anchor) {
		signer, err := tls.X509KeyPair([]byte(Encode(anchor)), []byte(p.AnchorKey))
		if err == nil {
			ends := slices.MinFunc([]time.Time{now.Add(t.Lifetime), anchor.NotAfter}, time.Time.Compare)
			p.Issuer, p.IssuerKey, err = authority(t, now, ends, anchor, signer.PrivateKey)
			return err
		}
	}
	return errors.New("the key belongs to none of the trust anchors; give the key of one that the mesh trusts now, " +
		"or replace the anchor too")
}

// Request makes a key, and a request that somebody signs it as an issuer.
func Request(t Template) (request, keyText string, err error) {
	key, err := t.newKey()
	if err != nil {
		return "", "", err
	}
	der, err := x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{
		Subject: t.like.Subject, RawSubject: t.like.RawSubject, DNSNames: t.like.DNSNames, URIs: t.like.URIs,
		ExtraExtensions: authorityExtensions,
	}, key)
	encoded, keyErr := keyutil.MarshalPrivateKeyToPEM(key)
	text := pem.EncodeToMemory(&pem.Block{Type: cert.CertificateRequestBlockType, Bytes: der})
	return string(text), string(encoded), errors.Join(err, keyErr)
}

// authorityExtensions ask, in DER, for a CA that signs no other CA, and for the signing of certificates and lists.
var authorityExtensions = []pkix.Extension{
	{Id: asn1.ObjectIdentifier{2, 5, 29, 19}, Critical: true, Value: []byte{0x30, 6, 1, 1, 0xff, 2, 1, 0}},
	{Id: asn1.ObjectIdentifier{2, 5, 29, 15}, Critical: true, Value: []byte{3, 2, 1, 6}},
}

func authority(
	t Template, now, ends time.Time, parent *x509.Certificate, signer crypto.PrivateKey,
) (certificate, keyText string, err error) {
	key, err := t.newKey()
	if err != nil {
		return "", "", err
	}
	c := &t.like
	c.NotBefore, c.NotAfter, c.PublicKey = now.Add(-backdating), ends, key.Public()
	c.IsCA, c.BasicConstraintsValid, c.MaxPathLenZero = true, true, parent != nil
	c.KeyUsage = x509.KeyUsageCertSign | x509.KeyUsageCRLSign
	if parent == nil {
		parent, signer = c, key
	}
	der, err := x509.CreateCertificate(rand.Reader, c, parent, key.Public(), signer)
	encoded, keyErr := keyutil.MarshalPrivateKeyToPEM(key)
	return Encode(&x509.Certificate{Raw: der}), string(encoded), errors.Join(err, keyErr)
}
