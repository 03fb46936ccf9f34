package e2e

import (
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/meshctl/meshctl/internal/identity"
	"github.com/meshctl/meshctl/internal/testing/stage"
	"github.com/meshctl/meshctl/internal/testing/testcluster"
	"github.com/meshctl/meshctl/lifecycle"
	"github.com/meshctl/meshctl/model"
)

// linkerdUnderOfflineRoot returns the root, whose key meshctl never sees.
func (s *scene) linkerdUnderOfflineRoot() *testcluster.Authority {
	anchor, issuer := s.authority("corp")
	s.linkerdWithShop("--set-file", "identityTrustAnchorsPEM="+s.file("ca", string(anchor.Cert)),
		"--set-file", "identity.issuer.tls.crtPEM="+s.file("crt", string(issuer.Cert)),
		"--set-file", "identity.issuer.tls.keyPEM="+s.file("key", string(issuer.Key)))
	return anchor
}

// sign answers the request in a file, with the extensions that it asks for.
func (s *scene) sign(anchor *testcluster.Authority, requestFile string) string {
	text, err := os.ReadFile(requestFile)
	s.Must(err)
	block, _ := pem.Decode(text)
	request, err := x509.ParseCertificateRequest(block.Bytes)
	s.Must(err)
	s.Must(request.CheckSignature())
	signer, err := tls.X509KeyPair(anchor.Cert, anchor.Key)
	s.Must(err)
	der, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{
		RawSubject: request.RawSubject, ExtraExtensions: request.Extensions, NotBefore: time.Now().Add(-time.Hour), NotAfter: stage.NextYear(),
	}, signer.Leaf, request.PublicKey, signer.PrivateKey)
	s.Must(err)
	return identity.Encode(&x509.Certificate{Raw: der})
}

func TestIssuerIsSignedByAnOfflineRoot(t *testing.T) {
	s := newScene(t)
	anchor := s.linkerdUnderOfflineRoot()
	s.keepTrust()
	before, file := s.issuer(), filepath.Join(t.TempDir(), "issuer.csr")
	expectContains(t, s.meshctl(badUsage, "rotate issuer --yes --csr "+s.file("notes", "mine")).Error, "something else")
	s.meshctl(done, "rotate issuer --plan --csr "+file)
	if _, err := os.Stat(file); err == nil {
		t.Fatal("a plan has written the request")
	}
	s.meshctl(done, "rotate issuer --yes --csr "+file).expectStages(lifecycle.Paused, "request pending, switch-issuer pending")
	s.meshctl(done, "rotate issuer --yes --csr "+file).expectNothingToDo()
	s.meshctl(refused, "rotate issuer --yes").expect(model.Blocker, model.MissingPrerequisite, "--issuer-cert")
	stranger, other := s.authority("stranger")
	expectContains(t, s.meshctl(badUsage, "rotate issuer --yes --issuer-cert "+s.file("crt", string(other.Cert))).Error, "not made from")
	expectContains(t, s.meshctl(badUsage, "rotate issuer --yes --issuer-cert "+s.file("crt", s.sign(stranger, file))).Error, "does not chain")
	if s.issuer() != before {
		t.Fatal("the identity has changed before the answer came")
	}

	s.elsewhere()
	answer := s.sign(anchor, file)
	line := "rotate issuer --yes --issuer-cert " + s.file("crt", strings.ReplaceAll(answer, "\n", "\r\n"))
	s.meshctl(done, line).expectStages(lifecycle.Succeeded, "request done, switch-issuer done")
	if issuer := string(s.secretData(t.Context(), "linkerd", "linkerd-identity-issuer")["crt.pem"]); !identity.Same(issuer, answer) ||
		identity.Parse(issuer)[0].Subject.CommonName != "issuer.corp" {
		t.Fatalf("the issuer is\n%s", issuer)
	}
	s.meshctl(done, line).expectNothingToDo()
	s.expectNoJob()
}

func TestRerunAfterTheLastWritesRotatesNoMore(t *testing.T) {
	s := newScene(t)
	line := "rotate issuer --yes --anchor-key " + s.file("key", string(s.linkerdUnderOfflineRoot().Key))
	for _, landed := range []bool{false, true} {
		before := s.issuer()
		s.killDuring(http.MethodDelete, "/leases/", line)
		rotated := s.issuer()
		// The Lease tells any machine that the job is over. Once that has gone, the note beside the backups does.
		if landed {
			s.Kubectl("delete lease -n default meshctl")
		} else {
			s.elsewhere()
		}
		s.meshctl(refused, "rotate issuer --yes --abort").expect(model.Blocker, model.JobInProgress, "no way back")
		if s.meshctl(done, line); rotated == before || s.issuer() != rotated {
			t.Fatalf("with the last write landed: %t", landed)
		}
	}
	before := s.issuer()
	if s.meshctl(done, line); s.issuer() == before {
		t.Fatal("after a run has said that it is done, the same command does not rotate")
	}
}
