package checks

import (
	"crypto/x509"
	"testing"
	"time"

	"github.com/meshctl/meshctl/internal/identity"
)

func TestIssuerProblem(t *testing.T) {
	generate := func() (issuer, anchors []*x509.Certificate) {
		pair, err := identity.Generate("root", "issuer", time.Now())
		if err != nil {
			t.Fatal(err)
		}
		return identity.Parse(pair.Issuer), identity.Parse(pair.Anchor)
	}
	issuer, anchors := generate()
	_, others := generate()
	for name, c := range map[string]struct {
		chain, anchors []*x509.Certificate
		hasKey         bool
		want           string
	}{
		"sound":              {issuer, anchors, true, ""},
		"one of two anchors": {issuer, []*x509.Certificate{others[0], anchors[0]}, true, ""},
		"no anchor is known": {issuer, nil, true, ""},
		"a leaf":             {[]*x509.Certificate{{}}, anchors, true, "is not a CA"},
		"no key":             {issuer, anchors, false, "lacks its private key"},
		"another root":       {issuer, others, true, "was not signed by a trust anchor"},
	} {
		if got := issuerProblem(c.chain, c.hasKey, c.anchors); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
