package checks

import (
	"slices"
	"testing"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/testing/sketch"
	"github.com/meshctl/meshctl/model"
)

func TestExpiryAndIssuers(t *testing.T) {
	const roots, issuer = "ConfigMap *-trust-roots", "Secret *-identity-issuer"
	root := sketch.NewCertificate(t, "root", inAYear(t), nil)
	ending := func(name string, months int) *sketch.Certificate {
		return sketch.NewCertificate(t, name, inAYear(t).AddDate(0, months-11, 0), root)
	}
	anchored, issued := sketch.Holding(roots, "ca-bundle.crt", root), sketch.Holding(issuer, "crt.pem",
		ending("issuer", 11))
	fault := func(dataKey string) sketch.Change {
		return func(s *sketch.Scene) {
			s.CertificateFaults[s.Named(issuer)[0].Key()] = []model.CertificateFault{{DataKey: dataKey}}
		}
	}
	sketch.Table{
		"in date": sketch.Gives("", anchored, issued),
		"ending": sketch.Gives("warning certificate-expiry & expires in", anchored,
			sketch.Holding(issuer, "crt.pem", ending("issuer", 1))),
		"ended": sketch.Gives("error certificate-expiry", anchored, sketch.Holding(issuer, "crt.pem",
			ending("issuer", -1))),
		"beside its successor": sketch.Gives("warning certificate-expiry & expired", issued,
			sketch.Holding(roots, "ca-bundle.crt", ending("old", -1), root)),
		"a webhook's": sketch.Gives("warning certificate-expiry", sketch.Holding("Secret *injector-k8s-tls",
			"tls.crt", ending("linkerd-proxy-injector.linkerd.svc", 1))),
		"of another anchor": sketch.Gives("error invalid-identity & not signed", anchored, sketch.Holding(issuer,
			"crt.pem", sketch.NewCertificate(t, "other", inAYear(t), nil))),
		"no authority": sketch.Gives("error invalid-identity & not a CA", anchored, sketch.Holding(issuer,
			"crt.pem", ending("leaf.svc", 11))),
		"under another data key": sketch.Gives("error invalid-identity & holds no certificate", sketch.Holding(issuer,
			"other.pem", root)),
		"garbled":    sketch.Gives("error invalid-identity & cannot be parsed", fault("crt.pem")),
		"unreadable": sketch.Gives("warning unverified", fault("")),
	}.CheckFindings(t, "linkerd", onMesh(t, "linkerd", func(inv *cleanup.Inventory, m *cleanup.Mesh) model.Findings {
		return slices.Concat(Expiry(inv, m, Hooks(inv)), Issuers(inv, m))
	}))
}
