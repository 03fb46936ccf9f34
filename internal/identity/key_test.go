package identity

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"testing"
	"time"
)

func TestKeyIsStoredAlone(t *testing.T) {
	const curve = "-----BEGIN EC PARAMETERS-----\nBggqhkjOPQMBBw==\n-----END EC PARAMETERS-----\n"
	pair, err := Generate("root", "issuer", time.Now())
	if err != nil {
		t.Fatal(err)
	}
	key := pair.IssuerKey
	for name, c := range map[string]struct{ text, alone, withoutParameters string }{
		"alone":               {"\n" + key, "\n" + key, "\n" + key},
		"after its curve":     {curve + key, key, key},
		"after a certificate": {pair.Issuer + key, key, pair.Issuer + key},
		"before another":      {key + pair.AnchorKey, key, key + pair.AnchorKey},
		"no key":              {curve, curve, curve},
	} {
		if KeyAlone(c.text) != c.alone || WithoutParameters(c.text) != c.withoutParameters {
			t.Error(name)
		}
	}
}

func TestWhichAnchorsAMeshTakes(t *testing.T) {
	p384, _ := ecdsa.GenerateKey(elliptic.P384(), rand.Reader)
	rsa3072, _ := rsa.GenerateKey(rand.Reader, 3072)
	rsa1024, _ := rsa.GenerateKey(rand.Reader, 1024)
	now := time.Now()
	for name, c := range map[string]struct {
		key   crypto.Signer
		taken bool
	}{"P-384": {p384, true}, "RSA 3072": {rsa3072, true}, "RSA 1024": {rsa1024, false}} {
		template := &x509.Certificate{NotAfter: now.Add(time.Hour), IsCA: true, BasicConstraintsValid: true}
		der, err := x509.CreateCertificate(rand.Reader, template, template, c.key.Public(), c.key)
		if err != nil {
			t.Fatal(err)
		}
		anchor := Encode(&x509.Certificate{Raw: der})
		if err := CheckAnchors(anchor, now, true); (err == nil) != c.taken || CheckAnchors(anchor, now, false) == nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}
