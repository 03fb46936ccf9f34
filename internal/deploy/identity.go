package deploy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/meshctl/meshctl/checks"
	"github.com/meshctl/meshctl/internal/helm"
	"github.com/meshctl/meshctl/internal/identity"
	"github.com/meshctl/meshctl/internal/input"
	"github.com/meshctl/meshctl/internal/rules/apiobject"
	"github.com/meshctl/meshctl/model"
)

// heldIdentity is what the cluster holds of a control plane's identity.
type heldIdentity struct {
	anchorRef, issuerRef   model.Ref
	anchorData, issuerData map[string][]byte
	// running is set if the control plane may have issued certificates.
	running bool
}

func (r *Releases) readIdentity(ctx context.Context, rules *model.Identity, namespace string) (heldIdentity, error) {
	held := heldIdentity{
		anchorRef: apiobject.CoreRef("ConfigMap", namespace, rules.AnchorConfigMap),
		issuerRef: apiobject.CoreRef("Secret", namespace, rules.IssuerSecret),
	}
	var anchorErr, issuerErr error
	held.anchorData, anchorErr = r.Data(ctx, held.anchorRef)
	held.issuerData, issuerErr = r.Data(ctx, held.issuerRef)
	return held, errors.Join(anchorErr, issuerErr)
}

func (h heldIdentity) pair(rules *model.Identity) identity.Pair {
	return identity.Pair{
		Anchor:    string(h.anchorData[rules.AnchorDataKey]),
		Issuer:    cmp.Or(string(h.issuerData[rules.IssuerDataKey]), string(h.issuerData["tls.crt"])),
		IssuerKey: cmp.Or(string(h.issuerData[rules.IssuerKeyData]), string(h.issuerData["tls.key"])),
	}
}

func pairIn(rules *model.Identity, values helm.Values) identity.Pair {
	return identity.Pair{
		Anchor:    helm.Text(values, rules.AnchorValue),
		Issuer:    helm.Text(values, rules.IssuerValue),
		IssuerKey: helm.Text(values, rules.IssuerKeyValue),
	}
}

func isSet(values helm.Values, setting string) bool {
	key, value, _ := strings.Cut(setting, "=")
	return key != "" && helm.Text(values, key) == value
}

// identityChoice is the identity that a control plane gets.
type identityChoice struct {
	change    *model.IdentityChange
	generated *identity.Pair
	// values give the chart the new identity, and inUse would give it the one that it has.
	values, inUse helm.Values
}

// chooseIdentity takes the anchor and the issuer from the flags, else from the cluster, else from the values that the
// chart is passed. It makes new ones only if there are none at all, and the mesh is not running.
func chooseIdentity(
	rules *model.Identity, held heldIdentity, given, passed helm.Values, now time.Time,
) (*identityChoice, error) {
	flags, live, earlier := pairIn(rules, given), held.pair(rules), pairIn(rules, passed)
	next := identity.Pair{
		Anchor:    cmp.Or(flags.Anchor, strings.TrimSpace(live.Anchor), earlier.Anchor),
		Issuer:    cmp.Or(flags.Issuer, live.Issuer, earlier.Issuer),
		IssuerKey: cmp.Or(identity.KeyAlone(flags.IssuerKey), live.IssuerKey, identity.KeyAlone(earlier.IssuerKey)),
	}
	change := &model.IdentityChange{
		Holder: held.anchorRef, LiveBundle: live.Anchor,
		LiveAnchors: identity.Parse(live.Anchor), LiveIssuer: identity.Parse(live.Issuer),
	}
	externalAnchor, externalIssuer := isSet(passed, rules.ExternalAnchor), isSet(passed, rules.ExternalIssuer)
	if externalAnchor {
		next.Anchor = live.Anchor
		if len(change.LiveAnchors) == 0 {
			change.Missing = append(change.Missing, held.anchorRef)
		}
	}
	if externalIssuer {
		next.Issuer = live.Issuer
		next.Anchor = cmp.Or(next.Anchor, string(held.issuerData["ca.crt"]))
		if len(held.issuerData["tls.crt"]) == 0 {
			change.Missing = append(change.Missing, held.issuerRef)
		}
	} else if next.IssuerKey == "" && flags.Issuer == "" {
		// A mesh's public settings can hold the issuer's certificate, which is of no use without its key.
		next.Issuer = ""
	}
	choice := &identityChoice{change: change, values: helm.Values{}, inUse: helm.Values{}}
	if !held.running && len(change.Missing) == 0 && (next.Anchor == "" || next.Issuer == "") {
		if next != (identity.Pair{}) {
			return nil, input.Badf("the identity is incomplete: give all of %s, %s and %s, or none",
				rules.AnchorValue, rules.IssuerValue, rules.IssuerKeyValue)
		}
		generated, err := identity.Generate(rules.AnchorName, rules.IssuerName, now)
		if err != nil {
			return nil, err
		}
		next, choice.generated = *generated, generated
		change.Generated = true
	}
	if err := checkGiven(rules, flags, live, next, now); err != nil {
		return nil, input.Bad(err)
	}
	change.Anchors = identity.Parse(next.Anchor)
	change.Issuer = identity.Parse(next.Issuer)
	change.LacksKey = next.Issuer != "" && !identity.Matches(next.Issuer, next.IssuerKey)
	var errs []error
	if !externalAnchor {
		errs = append(errs, choice.set(rules.AnchorValue, earlier.Anchor, live.Anchor, next.Anchor))
	}
	if !externalIssuer {
		errs = append(errs, choice.set(rules.IssuerValue, earlier.Issuer, live.Issuer, next.Issuer),
			choice.set(rules.IssuerKeyValue, earlier.IssuerKey, live.IssuerKey, next.IssuerKey))
	}
	return choice, errors.Join(errs...)
}

// set gives one value its next text, unless it has that already.
func (c *identityChoice) set(key, earlier, live, next string) error {
	// Rendering needs something there even when a finding is about to block the plan.
	next = cmp.Or(next, "missing")
	differs := func(text string) bool { return strings.TrimSpace(text) != strings.TrimSpace(next) }
	if differs(earlier) {
		if err := helm.SetText(c.values, key, next); err != nil {
			return err
		}
	}
	if differs(earlier) || differs(live) {
		return helm.SetText(c.inUse, key, cmp.Or(live, next))
	}
	return nil
}

// checkGiven judges what the flags bring that is new.
// What is in use already may have expired, and must not block its own replacement.
func checkGiven(rules *model.Identity, flags, live, next identity.Pair, now time.Time) error {
	isNew := func(given, inUse string) bool {
		return given != "" && strings.TrimSpace(given) != strings.TrimSpace(inUse)
	}
	newAnchor := isNew(flags.Anchor, live.Anchor)
	newIssuer := isNew(flags.Issuer, live.Issuer) ||
		isNew(identity.KeyAlone(flags.IssuerKey), identity.KeyAlone(live.IssuerKey))
	if err := identity.CheckAnchors(next.Anchor, now, false); err != nil && newAnchor {
		return fmt.Errorf("%s: %w", rules.AnchorValue, err)
	}
	if err := identity.CheckIssuer(next.Issuer, next.IssuerKey, now, false); err != nil && newIssuer {
		return fmt.Errorf("%s: %w", rules.IssuerValue, err)
	}
	// With only one of the two new, a mismatch is a change of trust, and has a finding of its own.
	bothNew := (newAnchor || live.Anchor == "") && (newIssuer || live.Issuer == "" || live.Anchor == "")
	if bothNew && next.Issuer != "" && next.Anchor != "" &&
		!checks.SignedBy(identity.Parse(next.Issuer), identity.Parse(next.Anchor)) {
		return fmt.Errorf("%s: the issuer does not chain to any trust anchor in %s",
			rules.IssuerValue, rules.AnchorValue)
	}
	return nil
}
