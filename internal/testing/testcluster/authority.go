package testcluster

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"math/big"
	"net"
	"time"
)

const year = 365 * 24 * time.Hour

// Authority is a certificate and its key, in PEM. It can sign others if it was made as an authority.
type Authority struct {
	Cert, Key []byte

	parsed *x509.Certificate
	signer *ecdsa.PrivateKey
}

// NewAuthority makes a root.
func NewAuthority(name string) (*Authority, error) {
	return (*Authority)(nil).sign(name, true, time.Now().Add(10*year))
}

// ExpiredAuthority makes a root that ended yesterday.
func ExpiredAuthority(name string) (*Authority, error) {
	return (*Authority)(nil).sign(name, true, time.Now().Add(-24*time.Hour))
}

// Issue makes a serving certificate for a host name or an address.
func (a *Authority) Issue(host string, notAfter time.Time) (*Authority, error) {
	return a.sign(host, false, notAfter)
}

// Delegate makes an intermediate authority.
func (a *Authority) Delegate(name string, notAfter time.Time) (*Authority, error) {
	return a.sign(name, true, notAfter)
}

func (a *Authority) sign(name string, isCA bool, notAfter time.Time) (*Authority, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, NotBefore: time.Now().Add(-year), NotAfter: notAfter,
		IsCA: isCA, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageDigitalSignature,
	}
	switch ip := net.ParseIP(name); {
	case isCA:
		template.KeyUsage |= x509.KeyUsageCertSign | x509.KeyUsageCRLSign
	case ip != nil:
		template.IPAddresses = []net.IP{ip}
	default:
		template.DNSNames = []string{name}
	}
	if a == nil {
		a = &Authority{parsed: template, signer: key}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, a.parsed, &key.PublicKey, a.signer)
	if err != nil {
		return nil, err
	}
	keyDER, err := x509.MarshalECPrivateKey(key)
	if err != nil {
		return nil, err
	}
	issued := &Authority{
		Cert: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}),
		Key:  pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: keyDER}), signer: key,
	}
	issued.parsed, err = x509.ParseCertificate(der)
	return issued, err
}

// RevocationList makes one that revokes nothing, in PEM.
func (a *Authority) RevocationList() ([]byte, error) {
	list := &x509.RevocationList{Number: big.NewInt(1), ThisUpdate: a.parsed.NotBefore, NextUpdate: a.parsed.NotAfter}
	der, err := x509.CreateRevocationList(rand.Reader, list, a.parsed, a.signer)
	return pem.EncodeToMemory(&pem.Block{Type: "X509 CRL", Bytes: der}), err
}

// Serving returns a certificate for a host, from the authority that the cluster's kubeconfigs trust.
func (c *Cluster) Serving(host string) (*tls.Certificate, error) {
	issued, err := c.authority.Issue(host, time.Now().Add(year))
	if err != nil {
		return nil, err
	}
	pair, err := tls.X509KeyPair(issued.Cert, issued.Key)
	return &pair, err
}

// CABundle verifies a pod that mounts no certificate of its own.
func (c *Cluster) CABundle() []byte { return c.authority.Cert }
