package sketch

import (
	"cmp"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/util/keyutil"

	"github.com/meshctl/meshctl/model"
)

// Certificate is a made-up one, with its key.
type Certificate struct {
	*x509.Certificate
	PEM, KeyPEM string
	key         *ecdsa.PrivateKey
}

// NewCertificate makes one that was issued a year before it ends. Without a signer it signs itself, and with a name
// that ends in ".svc" it is a server's and no authority's.
func NewCertificate(tb testing.TB, name string, ends time.Time, signer *Certificate) *Certificate {
	tb.Helper()
	key, keyErr := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	c := &Certificate{key: key, Certificate: &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, NotBefore: ends.AddDate(-1, 0, 0), NotAfter: ends,
		BasicConstraintsValid: true, IsCA: !strings.HasSuffix(name, ".svc"),
	}}
	if !c.IsCA {
		c.DNSNames = []string{name}
	}
	signer = cmp.Or(signer, c)
	der, signErr := x509.CreateCertificate(rand.Reader, c.Certificate, signer.Certificate, &key.PublicKey, signer.key)
	parsed, parseErr := x509.ParseCertificate(der)
	keyPEM, encodeErr := keyutil.MarshalPrivateKeyToPEM(key)
	if err := errors.Join(keyErr, signErr, parseErr, encodeErr); err != nil {
		tb.Fatal(err)
	}
	c.Certificate, c.KeyPEM = parsed, string(keyPEM)
	c.PEM = string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))
	return c
}

// Holding says that a Secret or a ConfigMap was inspected, and has these certificates under a data key.
func Holding(pattern model.Pattern, dataKey string, certificates ...*Certificate) Change {
	return func(s *Scene) {
		key, bundle := s.Named(pattern)[0].Key(), ""
		for _, c := range certificates {
			if key.Type == model.TypeConfigMap {
				bundle += c.PEM
			}
		}
		for _, c := range certificates {
			held := model.Certificate{
				DataKey: dataKey, Bundle: bundle, HasKey: bundle == "", Certificate: c.Certificate,
			}
			s.Certificates[key] = append(s.Certificates[key], held)
		}
	}
}
