package checks

import (
	"crypto/x509"
	"fmt"
	"slices"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/model"
)

// Issuers reports a control plane whose issuer cannot give out identities that proxies accept, and certificates that
// cannot be read.
func Issuers(inv *cleanup.Inventory, m *cleanup.Mesh) model.Findings {
	var findings model.Findings
	invalid := func(holder model.Ref, message string) {
		findings = append(findings, model.Finding{
			Code: model.InvalidIdentity, Severity: model.Error, Object: holder, Message: message,
		}.Advised("Replace it; see:", "meshctl", "explain", "invalid-identity"))
	}
	for _, o := range meshCertificates(inv, m) {
		for _, fault := range inv.CertificateFaults[o.Key()] {
			if fault.DataKey != "" {
				invalid(o.Ref, fmt.Sprintf("The certificate %s in %s cannot be parsed: %s.",
					fault.DataKey, o.Ref, fault.Cause))
				continue
			}
			findings = append(findings, model.Finding{
				Code: model.Unverified, Severity: model.Warning, Object: o.Ref,
				Message: fmt.Sprintf("%s is unverified, since it cannot be read: %s.", o.Ref, fault.Cause),
			})
		}
	}
	for _, plane := range m.ControlPlanes() {
		secret, chain, anchors := issuerOf(inv, m.Profile, plane.Namespace)
		if secret == nil || len(inv.CertificateFaults[secret.Key()]) > 0 {
			continue
		}
		if len(chain) == 0 && m.Profile.Identity != nil {
			invalid(secret.Ref, secret.String()+" holds no certificate.")
		} else if len(chain) > 0 {
			if problem := issuerProblem(bare(chain), chain[0].HasKey, bare(anchors)); problem != "" {
				invalid(secret.Ref, fmt.Sprintf("The issuer in %s %s.", secret.Ref, problem))
			}
		}
	}
	return findings
}

// issuerOf returns the Secret that a control plane signs with, its chain and the anchors.
func issuerOf(
	inv *cleanup.Inventory, profile *model.Profile, namespace string,
) (secret *model.Object, chain, anchors []model.Certificate) {
	held := func(t model.Type, name string, dataKeys model.Pattern) []model.Certificate {
		all := inv.Certificates[model.Key{Type: t, Namespace: namespace, Name: name}]
		return slices.DeleteFunc(slices.Clone(all), func(c model.Certificate) bool {
			return !dataKeys.Matches(c.DataKey)
		})
	}
	issuers := profile.Issuers
	if id := profile.Identity; id != nil {
		issuers = append(slices.Clone(issuers),
			model.Issuer{Secret: id.IssuerSecret, Certificate: model.Pattern(id.IssuerDataKey + "|tls.crt")})
		anchors = held(model.TypeConfigMap, id.AnchorConfigMap, model.Pattern(id.AnchorDataKey))
	}
	for _, issuer := range issuers {
		key := model.Key{Type: model.TypeSecret, Namespace: namespace, Name: issuer.Secret}
		if _, inspected := inv.Certificates[key]; inspected && inv.Get(key) != nil {
			chain = held(key.Type, key.Name, issuer.Certificate)
			for _, link := range held(key.Type, key.Name, issuer.Chain) {
				if len(chain) > 0 && !slices.ContainsFunc(chain, func(c model.Certificate) bool {
					return c.Equal(link.Certificate)
				}) {
					chain = append(chain, link)
				}
			}
			return inv.Get(key), chain, append(anchors, held(key.Type, key.Name, issuer.Anchors)...)
		}
	}
	return nil, nil, nil
}

func bare(held []model.Certificate) []*x509.Certificate {
	certificates := make([]*x509.Certificate, len(held))
	for i, c := range held {
		certificates[i] = c.Certificate
	}
	return certificates
}

// issuerProblem says what is wrong with an issuer, or "". Without anchors, its chain is not judged.
func issuerProblem(chain []*x509.Certificate, hasKey bool, anchors []*x509.Certificate) string {
	switch {
	case !chain[0].IsCA:
		return "is not a CA"
	case !hasKey:
		return "lacks its private key"
	case len(anchors) > 0 && !SignedBy(chain, anchors):
		return "was not signed by a trust anchor"
	}
	return ""
}
