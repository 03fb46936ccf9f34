package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"github.com/meshctl/meshctl/checks"
	"github.com/meshctl/meshctl/internal/cluster"
	"github.com/meshctl/meshctl/internal/files"
	"github.com/meshctl/meshctl/internal/helm"
	"github.com/meshctl/meshctl/internal/identity"
	"github.com/meshctl/meshctl/model"
)

func (r *Runner) dataIfAny(ctx context.Context, ref model.Ref) (map[string][]byte, error) {
	if ref.Name == "" {
		return nil, nil
	}
	data, err := r.client.Data(ctx, ref.Key())
	if cluster.IgnoreGone(err) != nil {
		return nil, fmt.Errorf("read %s: %w", ref, err)
	}
	return data, nil
}

func coreRef(kind, namespace, name string) model.Ref {
	return model.Ref{APIVersion: "v1", Kind: kind, Namespace: namespace, Name: name}
}

func isSet(values helm.Values, setting string) bool {
	key, value, _ := strings.Cut(setting, "=")
	return key != "" && helm.Text(values, key) == value
}

// settleIdentity puts the anchor and the issuer into a release's values: from the flags, else from the cluster, else from earlier values.
// It makes new ones only if there are none at all, and the mesh is not running.
func (r *Runner) settleIdentity(ctx context.Context, d *decision, rules *model.Identity, release *helm.Deployment, given helm.Values, running bool) (*model.IdentityChange, error) {
	anchorRef, issuerRef := coreRef("ConfigMap", release.Namespace, rules.AnchorConfigMap), coreRef("Secret", release.Namespace, rules.IssuerSecret)
	anchorData, anchorErr := r.dataIfAny(ctx, anchorRef)
	issuerData, issuerErr := r.dataIfAny(ctx, issuerRef)
	if err := errors.Join(anchorErr, issuerErr); err != nil {
		return nil, err
	}
	live := identity.Pair{
		Anchor: string(anchorData[rules.AnchorDataKey]), IssuerKey: cmp.Or(string(issuerData[rules.IssuerKeyData]), string(issuerData["tls.key"])),
		Issuer: cmp.Or(string(issuerData[rules.IssuerDataKey]), string(issuerData["tls.crt"])),
	}
	from := func(values helm.Values) identity.Pair {
		return identity.Pair{Anchor: helm.Text(values, rules.AnchorValue), Issuer: helm.Text(values, rules.IssuerValue), IssuerKey: helm.Text(values, rules.IssuerKeyValue)}
	}
	passed := release.Chart.Passed(release.Values)
	flags, earlier := from(release.Chart.Share(given)), from(passed)
	externalAnchor, externalIssuer := isSet(passed, rules.ExternalAnchor), isSet(passed, rules.ExternalIssuer)
	next := identity.Pair{
		Anchor: cmp.Or(flags.Anchor, strings.TrimSpace(live.Anchor), earlier.Anchor),
		Issuer: cmp.Or(flags.Issuer, live.Issuer, earlier.Issuer), IssuerKey: cmp.Or(flags.IssuerKey, live.IssuerKey, earlier.IssuerKey),
	}
	change := &model.IdentityChange{Holder: anchorRef, LiveBundle: live.Anchor, LiveAnchors: identity.Parse(live.Anchor), LiveIssuer: identity.Parse(live.Issuer)}
	if externalAnchor {
		if next.Anchor = live.Anchor; len(change.LiveAnchors) == 0 {
			change.Missing = append(change.Missing, anchorRef)
		}
	}
	if externalIssuer {
		if next.Issuer, next.Anchor = live.Issuer, cmp.Or(next.Anchor, string(issuerData["ca.crt"])); len(issuerData["tls.crt"]) == 0 {
			change.Missing = append(change.Missing, issuerRef)
		}
	}
	if next.IssuerKey == "" && !externalIssuer && flags.Issuer == "" {
		// A mesh's public settings can hold the issuer's certificate, which is of no use without its key.
		next.Issuer = ""
	}
	now := r.client.Now()
	if !running && len(change.Missing) == 0 && (next.Anchor == "" || next.Issuer == "") {
		if next != (identity.Pair{}) {
			return nil, badInput(fmt.Errorf("the identity is incomplete: give all of %s, %s and %s, or none", rules.AnchorValue, rules.IssuerValue, rules.IssuerKeyValue))
		}
		generated, err := identity.Generate(rules.AnchorName, rules.IssuerName, now)
		if err != nil {
			return nil, err
		}
		d.identity, next, change.Generated = generated, *generated, true
	}
	change.Anchors, change.Issuer = identity.Parse(next.Anchor), identity.Parse(next.Issuer)
	if err := checkGiven(rules, flags, live, next, now); err != nil {
		return nil, badInput(err)
	}
	change.LacksKey = next.Issuer != "" && !identity.Matches(next.Issuer, next.IssuerKey)
	var errs []error
	settled, inUse := helm.Values{}, helm.Values{}
	set := func(key, was, now, text string, external bool) {
		// Rendering needs something there even when a finding is about to block the plan.
		if text = cmp.Or(text, "missing"); !external && strings.TrimSpace(was) != strings.TrimSpace(text) {
			errs = append(errs, helm.SetText(settled, key, text))
		}
		if !external && (strings.TrimSpace(was) != strings.TrimSpace(text) || strings.TrimSpace(now) != strings.TrimSpace(text)) {
			errs = append(errs, helm.SetText(inUse, key, cmp.Or(now, text)))
		}
	}
	set(rules.AnchorValue, earlier.Anchor, live.Anchor, next.Anchor, externalAnchor)
	set(rules.IssuerValue, earlier.Issuer, live.Issuer, next.Issuer, externalIssuer)
	set(rules.IssuerKeyValue, earlier.IssuerKey, live.IssuerKey, next.IssuerKey, externalIssuer)
	release.Values, release.Unasked = helm.Merge(release.Values, release.Chart.Nest(settled)), helm.Merge(release.Unasked, release.Chart.Nest(inUse))
	return change, errors.Join(errs...)
}

// checkGiven judges what the flags bring that is new. What is in use already may have expired, and must not block its own replacement.
func checkGiven(rules *model.Identity, flags, live, next identity.Pair, now time.Time) error {
	isNew := func(given, inUse string) bool {
		return given != "" && strings.TrimSpace(given) != strings.TrimSpace(inUse)
	}
	newAnchor, newIssuer := isNew(flags.Anchor, live.Anchor), isNew(flags.Issuer, live.Issuer) || isNew(flags.IssuerKey, live.IssuerKey)
	if err := identity.CheckAnchors(next.Anchor, now); err != nil && newAnchor {
		return fmt.Errorf("%s: %w", rules.AnchorValue, err)
	}
	if err := identity.CheckIssuer(next.Issuer, next.IssuerKey, now); err != nil && newIssuer {
		return fmt.Errorf("%s: %w", rules.IssuerValue, err)
	}
	// With only one of the two new, a mismatch is a change of trust, and has a finding of its own.
	bothNew := (newAnchor || live.Anchor == "") && (newIssuer || live.Issuer == "" || live.Anchor == "")
	if bothNew && next.Issuer != "" && next.Anchor != "" && !checks.SignedBy(identity.Parse(next.Issuer), identity.Parse(next.Anchor)) {
		return fmt.Errorf("%s: the issuer does not chain to any trust anchor in %s", rules.IssuerValue, rules.AnchorValue)
	}
	return nil
}

// saveAnchorKey keeps a generated anchor's key, which goes nowhere else, before the anchor is put to use.
func (e *execution) saveAnchorKey() error {
	if e.identity != nil {
		path := strings.TrimSuffix(e.backup.path, filepath.Ext(e.backup.path)) + "-trust-anchor-" + e.started.UTC().Format("150405.000") + ".key"
		if err := files.WritePrivate(path, []byte(e.identity.AnchorKey+e.identity.Anchor)); err != nil {
			return fmt.Errorf("save the trust anchor's key: %w", err)
		}
		if unused := e.record.AnchorKey; unused != "" {
			e.report.Notes = append(e.report.Notes, "The key that an earlier attempt saved was never put to use, and can be deleted: "+unused)
		}
		e.record.AnchorKey = path
	}
	e.report.AnchorKey = e.record.AnchorKey
	return nil
}
