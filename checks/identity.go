package checks

import (
	"crypto/sha256"
	"crypto/x509"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/client-go/util/cert"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/prose"
	"github.com/meshctl/meshctl/model"
)

// Identity blocks an identity that is missing, or that running proxies would not trust.
func Identity(inv *cleanup.Inventory, m *cleanup.Mesh, change *model.IdentityChange) model.Findings {
	if change == nil {
		return nil
	}
	var findings model.Findings
	for _, ref := range change.Missing {
		findings = append(findings, offer(model.Finding{
			Code: model.MissingPrerequisite, Severity: model.Blocker, Object: ref,
			Message: "The values rely on an external " + ref.String() +
				", which does not exist or holds no certificate.",
		}.Advised("Create it first."), model.Allow(model.MissingPrerequisite,
			"go on, if something is about to create it")))
	}
	if len(change.Missing) > 0 {
		return findings
	}
	f := model.Finding{Code: model.TrustAnchorChange, Severity: model.Blocker, Object: change.Holder}
	if len(change.Anchors) == 0 || len(change.Issuer) == 0 {
		f.Message = "The mesh's trust anchor or issuer is in neither the cluster nor the values, " +
			"and meshctl never makes a new root for a running mesh."
		f = f.Advised("Give them with --set-file, or restore them from a backup.")
		return model.Findings{f}
	}
	// With a new issuer or anchor, a broken chain is a change of trust.
	var anchors []*x509.Certificate
	if slices.EqualFunc(slices.Concat(change.Issuer, change.Anchors),
		slices.Concat(change.LiveIssuer, change.LiveAnchors), (*x509.Certificate).Equal) {
		anchors = change.Anchors
	}
	if problem := issuerProblem(change.Issuer, !change.LacksKey, anchors); problem != "" {
		f.Code = model.InvalidIdentity
		f.Message = "The issuer, which would stay in use, " + problem + "."
		f = f.Advised("Give a valid one with --set-file.")
		return model.Findings{f}
	}
	for _, c := range slices.Concat(change.Issuer[:1], change.Anchors) {
		if Expiring(c, inv.Time) {
			findings = append(findings, model.Finding{
				Code: model.CertificateExpiry, Severity: model.Warning, Object: change.Holder,
				Message: fmt.Sprintf("Certificate %q, which stays in use, ends on %s.",
					c.Subject.CommonName, c.NotAfter.Format("2006-01-02")),
			}.Advised("Give a new one with --set-file."))
		}
	}
	f.Message = distrust(inv, m, change)
	if f.Message == "" {
		return findings
	}
	f = f.Advised("Rotate in stages instead, or restart those pods first:", "meshctl", "rotate", "anchor",
		m.Profile.Name)
	if len(change.LiveAnchors) > 0 && !slices.ContainsFunc(change.LiveAnchors, func(c *x509.Certificate) bool {
		return c.NotAfter.After(inv.Time)
	}) {
		// Nothing works now, and this is the cure.
		f.Severity = model.Warning
		f.Message += " The old anchor has expired anyway."
		f = f.Advised("Restart every meshed workload afterwards.")
	}
	return append(findings,
		offer(f, model.Allow(model.TrustAnchorChange,
			"change it at once, and break meshed traffic until every workload has restarted")))
}

// distrust says who would not trust whom after the change, or "".
func distrust(inv *cleanup.Inventory, m *cleanup.Mesh, change *model.IdentityChange) string {
	sameIssuer := len(change.LiveIssuer) > 0 && change.LiveIssuer[0].Equal(change.Issuer[0])
	switch {
	case !sameIssuer && len(change.LiveAnchors) > 0 && !SignedBy(change.Issuer, change.LiveAnchors):
		return "The new issuer does not chain to the trust anchor that running proxies hold."
	case !sameIssuer && !SignedBy(change.Issuer, change.Anchors):
		return "The new issuer does not chain to the trust anchor."
	case len(change.LiveIssuer) > 0 && !SignedBy(change.LiveIssuer, change.Anchors) &&
		SignedBy(change.LiveIssuer, change.LiveAnchors):
		return "The new bundle drops the anchor of the issuer that signed the running proxies' certificates."
	case sameIssuer:
		return stillRelied(inv, m, change)
	}
	current, trusts := bundleHashes(change.LiveBundle), map[string]bool{}
	distrustful := cleanup.Workloads(inv, func(pod *model.Object) bool {
		proxy, meshed := m.Proxy(pod)
		if _, judged := trusts[proxy.Anchors]; !judged {
			roots, _ := cert.ParseCertsPEM([]byte(proxy.Anchors))
			trusts[proxy.Anchors] = SignedBy(change.Issuer, roots)
		}
		if proxy.Anchors != "" {
			return meshed && !trusts[proxy.Anchors]
		}
		// The chart restarts its own pods along with the change.
		held := pod.Annotations[m.Profile.Injection.TrustAnnotation]
		return meshed && (change.Generated ||
			held != "" && len(change.LiveIssuer) > 0 && !slices.Contains(current, held)) && m.PartOf(inv, pod) == nil
	})
	if len(distrustful) == 0 {
		return ""
	}
	var names []model.Ref
	for _, w := range distrustful {
		names = append(names, w.Ref)
	}
	return "These still hold an older trust bundle, and would not trust the new issuer: " +
		prose.Some(names, examples) + "."
}

// leafLife is how long a proxy can go on with a certificate from an issuer that has been replaced.
const leafLife = 24 * time.Hour

// stillRelied says who needs an anchor that the change drops, although the issuer has moved on from it, or "".
func stillRelied(inv *cleanup.Inventory, m *cleanup.Mesh, change *model.IdentityChange) string {
	drops := slices.ContainsFunc(change.LiveAnchors, func(c *x509.Certificate) bool {
		return c.NotAfter.After(inv.Time) && !slices.ContainsFunc(change.Anchors, c.Equal)
	})
	if !drops || m.Profile.Identity == nil {
		return ""
	}
	issuer := inv.Get(model.Key{
		Type: model.TypeSecret, Namespace: change.Holder.Namespace, Name: m.Profile.Identity.IssuerSecret,
	})
	replaced := issuer != nil && issuer.Written.After(issuer.Created) && inv.Time.Sub(issuer.Written) < leafLife
	var names []model.Ref
	for _, w := range cleanup.Workloads(inv, func(pod *model.Object) bool {
		proxy, meshed := m.Proxy(pod)
		roots, _ := cert.ParseCertsPEM([]byte(proxy.Anchors))
		return meshed && (replaced && pod.Created.Before(issuer.Written) || len(roots) > 0 &&
			!SignedBy(change.Issuer, roots))
	}) {
		names = append(names, w.Ref)
	}
	if len(names) == 0 {
		return ""
	}
	return "The new bundle drops an anchor, and these have pods from before the issuer was replaced, which may rely " +
		"on it: " +
		prose.Some(names, examples) + "."
}

// bundleHashes returns the hashes that a pod may record of a trust bundle.
// Charts and injectors differ in whether it keeps its last line end.
func bundleHashes(bundle string) (hashes []string) {
	for _, text := range []string{bundle, strings.TrimSpace(bundle), strings.TrimSpace(bundle) + "\n"} {
		hashes = append(hashes, fmt.Sprintf("%x", sha256.Sum256([]byte(text))))
	}
	return hashes
}
