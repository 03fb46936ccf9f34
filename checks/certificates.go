package checks

import (
	"cmp"
	"crypto/x509"
	"fmt"
	"slices"
	"time"

	"k8s.io/client-go/util/cert"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/prose"
	"github.com/meshctl/meshctl/model"
)

// expiryNotice is the most notice given. A certificate that is meant to be short-lived gets a fifth of its life.
const expiryNotice = 60 * 24 * time.Hour

// Expiring reports whether a certificate has expired, or is near enough to warn of.
func Expiring(c *x509.Certificate, now time.Time) bool {
	return c.NotAfter.Sub(now) < min(expiryNotice, c.NotAfter.Sub(c.NotBefore)/5)
}

// SignedBy reports whether a chain's first certificate leads to one of the roots. Dates are judged elsewhere.
func SignedBy(chain, roots []*x509.Certificate) bool {
	for i, c := range chain {
		if slices.ContainsFunc(roots, func(root *x509.Certificate) bool {
			return c.Equal(root) || c.CheckSignatureFrom(root) == nil
		}) {
			return true
		}
		if i+1 < len(chain) && c.CheckSignatureFrom(chain[i+1]) != nil {
			break
		}
	}
	return false
}

// servingChain finds, among the Secrets that a backend's pods mount, the certificate that they serve: by its name, or
// else by its signer.
func servingChain(
	inv *cleanup.Inventory, b model.Backend, roots []*x509.Certificate,
) (secret *model.Object, chain []*x509.Certificate) {
	for _, key := range mountedSecrets(inv, b) {
		byDataKey := map[string][]*x509.Certificate{}
		for _, c := range inv.Certificates[key] {
			byDataKey[c.DataKey] = append(byDataKey[c.DataKey], c.Certificate)
		}
		for _, c := range inv.Certificates[key] {
			candidate := byDataKey[c.DataKey]
			if candidate[0].VerifyHostname(hostOf(b)) == nil {
				return inv.Get(key), candidate
			}
			if len(candidate[0].DNSNames) > 0 && !candidate[0].IsCA && SignedBy(candidate, roots) {
				secret, chain = inv.Get(key), candidate
			}
		}
	}
	return secret, chain
}

func hostOf(b model.Backend) string { return b.Name + "." + b.Namespace + ".svc" }

// certificateProblem says what is wrong with a webhook's certificate. Many servers reload theirs,
// so a rotation counts only when calls are known to be failing.
func certificateProblem(
	inv *cleanup.Inventory, hook cleanup.Interceptor, failing bool,
) (problem string, remedy model.Advice) {
	b := *hook.Webhook.Backend
	roots, err := cert.ParseCertsPEM(b.CABundle)
	if err != nil && len(b.CABundle) > 0 {
		return "its caBundle holds no certificate.",
			advice("Set the caBundle to the authority that signed the serving certificate.")
	}
	secret, chain := servingChain(inv, b, roots)
	reissue := advice("Issue the Secret and the caBundle together, as an upgrade of the chart does, " +
		"then restart the pods.")
	if secret == nil {
		for _, key := range mountedSecrets(inv, b) {
			if faults := inv.CertificateFaults[key]; len(faults) > 0 && faults[0].DataKey != "" {
				return fmt.Sprintf("the certificate %s in %s cannot be parsed.", faults[0].DataKey, key), reissue
			}
		}
		return "", model.Advice{}
	}
	var stale *model.Object
	for _, pod := range inv.PodsBehind(b) {
		started := pod.Pod.Started
		for _, c := range pod.Pod.Containers {
			started = slices.MaxFunc([]time.Time{started, c.Started}, time.Time.Compare)
		}
		if !pod.Terminating() && slices.ContainsFunc([]time.Time{chain[0].NotBefore, secret.Created, secret.Written},
			started.Before) {
			stale = pod
		}
	}
	switch leaf := chain[0]; {
	case inv.Time.After(leaf.NotAfter):
		return fmt.Sprintf("its certificate in %s expired on %s.",
			secret.Ref, leaf.NotAfter.Format(time.DateOnly)), reissue
	case leaf.VerifyHostname(hostOf(b)) != nil:
		return fmt.Sprintf("its certificate in %s is for another name, %s, and not for %s.",
			secret.Ref, prose.Some(leaf.DNSNames, 3), hostOf(b)), reissue
	case len(roots) > 0 && !SignedBy(chain, roots):
		return fmt.Sprintf("its certificate in %s is not signed by the caBundle.%s",
			secret.Ref, renderedAnew(inv, secret, hook.Configuration)), reissue
	case failing && stale != nil:
		return fmt.Sprintf("%s agrees with the caBundle, but was rotated after pod %s started, "+
				"which likely still serves the old certificate.%s",
				secret.Ref, stale.Name, renderedAnew(inv, secret, hook.Configuration)),
			advice("", kubectl("rollout restart", inv.Root(stale).Ref)...)
	case failing && len(b.CABundle) == 0:
		return "its caBundle is empty.", reissue
	}
	return "", model.Advice{}
}

func renderedAnew(inv *cleanup.Inventory, objects ...*model.Object) string {
	managers := cleanup.ManagersOf(inv, objects, nil)
	if len(managers) == 0 {
		return ""
	}
	return fmt.Sprintf(" The likely cause is %s %s, which renders a new certificate at each sync: "+
		"have it ignore differences in both objects, or use cert-manager.", managers[0].Tool, managers[0].Ref)
}

// Expiry reports the certificates of a mesh and of some webhooks that are at or near their end. The mesh may be nil.
func Expiry(inv *cleanup.Inventory, m *cleanup.Mesh, hooks []cleanup.Interceptor) model.Findings {
	var findings model.Findings
	var seen []*x509.Certificate
	report := func(holder *model.Object, c *x509.Certificate, superseded bool) {
		if !Expiring(c, inv.Time) || slices.ContainsFunc(seen, c.Equal) {
			return
		}
		seen = append(seen, c)
		f := model.Finding{
			Code: model.CertificateExpiry, Severity: model.Warning, Object: holder.Ref,
		}.Advised("Replace it; see:", "meshctl", "explain", "certificate-expiry")
		f.Message = fmt.Sprintf("Certificate %q in %s expires in %s, on %s.",
			c.Subject.CommonName, holder.Ref, prose.Age(c.NotAfter.Sub(inv.Time)), c.NotAfter.Format(time.DateOnly))
		if inv.Time.After(c.NotAfter) {
			f.Message = fmt.Sprintf("Certificate %q in %s expired on %s.",
				c.Subject.CommonName, holder.Ref, c.NotAfter.Format(time.DateOnly))
			if !superseded {
				f.Severity = model.Error
			}
		}
		findings = append(findings, f)
	}
	for _, o := range meshCertificates(inv, m) {
		certificates := inv.Certificates[o.Key()]
		for _, c := range certificates {
			// A bundle may keep an old root beside its successor.
			report(o, c.Certificate, c.Bundle != "" &&
				slices.ContainsFunc(certificates, func(other model.Certificate) bool {
					return other.NotAfter.After(inv.Time)
				}))
		}
	}
	for _, hook := range hooks {
		roots, _ := cert.ParseCertsPEM(hook.Webhook.Backend.CABundle)
		if secret, chain := servingChain(inv, *hook.Webhook.Backend, roots); secret != nil {
			report(secret, chain[0], false)
		}
		if len(roots) > 0 {
			report(hook.Configuration, slices.MaxFunc(roots, func(a, b *x509.Certificate) int {
				return a.NotAfter.Compare(b.NotAfter)
			}), false)
		}
	}
	for _, key := range CertificateHolders(inv, m) {
		for _, c := range inUse(inv.Certificates[key]) {
			report(inv.Get(key), c, false)
		}
	}
	return findings
}

// CertificateHolders names the Secrets and ConfigMaps, beyond those that its profile lists, that a mesh's releases
// have or that its pods mount. The mesh may be nil.
func CertificateHolders(inv *cleanup.Inventory, m *cleanup.Mesh) (keys []model.Key) {
	for _, p := range cmp.Or(m, &cleanup.Mesh{}).Parts {
		for _, o := range p.Objects {
			keys = append(keys, o.Key())
			if o.Workload == nil {
				continue
			}
			for _, name := range o.Workload.Template.Pod.Secrets {
				keys = append(keys, model.Key{Type: model.TypeSecret, Namespace: o.Namespace, Name: name})
			}
		}
	}
	slices.SortFunc(keys, model.Key.Compare)
	return slices.DeleteFunc(slices.Compact(keys), func(key model.Key) bool {
		return key.Type != model.TypeSecret && key.Type != model.TypeConfigMap || inv.Get(key) == nil ||
			m.Profile.Certificates.Any(inv.Get(key))
	})
}

// inUse returns, for each data key, the certificate whose end matters: the first of a chain, or the last to end of a
// bundle of authorities.
func inUse(held []model.Certificate) (certificates []*x509.Certificate) {
	for i, c := range held {
		last := len(certificates) - 1
		if i == 0 || held[i-1].DataKey != c.DataKey {
			certificates = append(certificates, c.Certificate)
		} else if chosen := certificates[last]; chosen.IsCA && chosen.CheckSignatureFrom(c.Certificate) != nil &&
			c.NotAfter.After(chosen.NotAfter) {
			certificates[last] = c.Certificate
		}
	}
	return certificates
}
