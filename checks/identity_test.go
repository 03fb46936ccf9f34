package checks

import (
	"crypto/x509"
	"testing"

	"github.com/meshctl/meshctl/internal/testing/sketch"
	"github.com/meshctl/meshctl/model"
)

func TestIdentity(t *testing.T) {
	ends := inAYear(t)
	authority := func(name string, signer *sketch.Certificate) *sketch.Certificate {
		return sketch.NewCertificate(t, name, ends, signer)
	}
	old, next, expired := authority("old", nil), authority("next", nil), sketch.NewCertificate(t, "expired",
		ends.AddDate(-1, 0, 0), nil)
	issuer, renewed, nextIssuer := authority("issuer", old), authority("renewed", old), authority("next issuer", next)
	list := func(certificates ...*sketch.Certificate) (parsed []*x509.Certificate) {
		for _, c := range certificates {
			parsed = append(parsed, c.Certificate)
		}
		return parsed
	}
	change := func(liveAnchors, anchors []*x509.Certificate, issuerAfter *sketch.Certificate) *model.IdentityChange {
		return &model.IdentityChange{
			LiveAnchors: liveAnchors, LiveIssuer: list(issuer), Anchors: anchors, Issuer: list(issuerAfter),
		}
	}
	for name, c := range map[string]struct {
		change *model.IdentityChange
		// held is the bundle that the proxies have.
		held, want string
	}{
		"the chart needs none": {},
		"unchanged":            {change: change(list(old), list(old), issuer)},
		"a renewed issuer":     {change(list(old), list(old), renewed), old.PEM, ""},
		"a second anchor":      {change: change(list(old), list(old, next), issuer)},
		"its issuer at once": {
			change(list(old), list(old, next), nextIssuer), old.PEM,
			"blocker trust-anchor-change & running proxies hold",
		},
		"before the restarts": {
			change(list(old, next), list(old, next), nextIssuer), old.PEM,
			"blocker trust-anchor-change & Deployment shop/web",
		},
		"after them": {change(list(old, next), list(old, next), nextIssuer), old.PEM + next.PEM, ""},
		"the old one too soon": {
			change(list(old, next), list(next), nextIssuer), old.PEM + next.PEM,
			"blocker trust-anchor-change & drops the anchor",
		},
		"an anchor that pods still need": {
			&model.IdentityChange{
				LiveAnchors: list(old, next), LiveIssuer: list(nextIssuer), Anchors: list(next),
				Issuer: list(nextIssuer),
			},
			old.PEM, "blocker trust-anchor-change & may rely on it & meshctl rotate anchor",
		},
		"all has expired": {
			change: change(list(expired), list(next), nextIssuer), want: "warning trust-anchor-change & expired anyway",
		},
		"an ending anchor": {
			change: change(list(old, expired), list(old, expired), issuer), want: "warning certificate-expiry",
		},
		"a broken chain": {
			change: change(list(next), list(next), issuer), want: "blocker invalid-identity & no --allow",
		},
		"none at all": {change: &model.IdentityChange{}, want: "blocker trust-anchor-change & no --allow"},
		"an external one": {
			change: &model.IdentityChange{Missing: []model.Ref{{Kind: "Secret"}}}, want: "blocker missing-prerequisite",
		},
	} {
		t.Run(name, func(t *testing.T) {
			inv, m := findMesh(t, sketch.Snapshot(t, "linkerd", sketch.Edit("Pod *", func(o *model.Object) {
				for i := range o.Pod.Containers {
					o.Pod.Containers[i].Anchors = c.held
				}
			})), "linkerd")
			sketch.ExpectFindings(t, Identity(inv, m, c.change), c.want)
		})
	}
}
