package rotate

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/meshctl/meshctl/checks"
	"github.com/meshctl/meshctl/internal/identity"
	"github.com/meshctl/meshctl/internal/rules/apiobject"
	"github.com/meshctl/meshctl/internal/rules/quirks"
	"github.com/meshctl/meshctl/model"
)

// Holders are the whole objects in which a control plane keeps its identity.
type Holders map[model.Key]*unstructured.Unstructured

// Live is the identity that a control plane has.
type Live struct {
	identity.Pair
	AnchorRef, IssuerRef model.Ref
	// AnchorOwner and IssuerOwner name what writes them, if that is a controller.
	AnchorOwner, IssuerOwner string
	// SelfSigned is set if IssuerRef does not exist, because the control plane has made a CA for itself.
	SelfSigned bool
	// Revocations is the key under which IssuerRef holds revocation lists, if it does.
	Revocations string
}

// Places lists where a control plane may keep its identity, or copies of it.
func Places(profile *model.Profile, namespace string) (places []model.Ref) {
	if id := profile.Identity; id != nil {
		places = []model.Ref{
			apiobject.CoreRef("ConfigMap", namespace, id.AnchorConfigMap),
			apiobject.CoreRef("Secret", namespace, id.IssuerSecret),
			apiobject.CoreRef("ConfigMap", namespace, id.EffectiveConfigMap),
			apiobject.CoreRef("Secret", namespace, id.SettingsSecret),
		}
		return slices.DeleteFunc(places, func(ref model.Ref) bool { return ref.Name == "" })
	}
	for _, issuer := range profile.Issuers {
		places = append(places, apiobject.CoreRef("Secret", namespace, issuer.Secret))
	}
	return places
}

func ownerOf(o *unstructured.Unstructured) string {
	if o == nil {
		return ""
	}
	if name := o.GetAnnotations()["cert-manager.io/certificate-name"]; name != "" {
		return "cert-manager's Certificate " + o.GetNamespace() + "/" + name
	} else if name := o.GetLabels()["trust.cert-manager.io/bundle"]; name != "" {
		return "trust-manager's Bundle " + name
	}
	if owners := o.GetOwnerReferences(); len(owners) > 0 {
		return owners[0].Kind + " " + owners[0].Name
	}
	return ""
}

// keyFor returns the last of a pattern's alternatives that the data has, or else the first.
func keyFor(pattern model.Pattern, data map[string][]byte) string {
	keys := strings.Split(string(pattern), "|")
	for _, key := range slices.Backward(keys) {
		if len(data[key]) > 0 {
			return key
		}
	}
	return keys[0]
}

// layout says under which keys a mesh's first issuer Secret holds each part.
func layout(profile *model.Profile) model.Issuer {
	if id := profile.Identity; id != nil {
		return model.Issuer{
			Certificate: model.Pattern(id.IssuerDataKey + "|tls.crt"),
			Key:         model.Pattern(id.IssuerKeyData + "|tls.key"),
		}
	}
	return profile.Issuers[0]
}

func issuerIn(keys model.Issuer, data map[string][]byte) identity.Pair {
	text := func(pattern model.Pattern) string { return string(data[keyFor(pattern, data)]) }
	pair := identity.Pair{Anchor: text(keys.Anchors), Issuer: text(keys.Certificate), IssuerKey: text(keys.Key)}
	if keys.Chain != "" {
		own := identity.Parse(pair.Issuer)
		pair.Issuer = identity.Encode(append(own, without(without(identity.Parse(text(keys.Chain)), own),
			identity.Parse(pair.Anchor))...)...)
	}
	return pair
}

// Read returns the identity that the holders have.
func (h Holders) Read(profile *model.Profile, namespace string) Live {
	places := Places(profile, namespace)
	if id := profile.Identity; id != nil {
		anchor, issuer := h[places[0].Key()], h[places[1].Key()]
		live := Live{
			Pair: issuerIn(layout(profile), apiobject.Data(issuer)), AnchorRef: places[0], IssuerRef: places[1],
			AnchorOwner: ownerOf(anchor), IssuerOwner: ownerOf(issuer),
		}
		live.Anchor = string(apiobject.Data(anchor)[id.AnchorDataKey])
		return live
	}
	live := Live{AnchorRef: places[0], IssuerRef: places[0]}
	for i, place := range places {
		if o := h[place.Key()]; o != nil {
			live.Pair, live.SelfSigned = issuerIn(profile.Issuers[i], apiobject.Data(o)), i > 0
			live.Anchor = cmp.Or(live.Anchor, live.Issuer)
			if key := profile.Issuers[i].Revocations; len(apiobject.Data(o)[key]) > 0 {
				live.Revocations = key
			}
			live.AnchorOwner, live.IssuerOwner = ownerOf(h[places[0].Key()]), ownerOf(h[places[0].Key()])
			if identity.Matches(live.Anchor, live.IssuerKey) {
				live.AnchorKey = live.IssuerKey
			}
			break
		}
	}
	return live
}

// Edit returns what gives any object of the control plane the present stage's identity. It leaves alone what a
// controller writes.
func (j Job) Edit(profile *model.Profile, live Live) func(*unstructured.Unstructured) error {
	wanted := j.InForce(live)
	replace := identity.Replacer(wanted, live.Pair, j.Old, j.New, identity.Pair{Anchor: j.Both()})
	return func(o *unstructured.Unstructured) error {
		ref, data, next := apiobject.RefOf(o), apiobject.Data(o), map[string][]byte{}
		switch {
		case ref != live.AnchorRef && ref != live.IssuerRef:
			apiobject.ReplaceText(o, replace)
			return nil
		case ownerOf(o) != "":
			return nil
		case ref != live.IssuerRef:
			next[profile.Identity.AnchorDataKey] = []byte(wanted.Anchor)
		default:
			next = issuerData(layout(profile), data, wanted)
		}
		// The same certificates keep their spelling.
		maps.DeleteFunc(next, func(key string, content []byte) bool {
			return identity.Same(string(content), string(data[key])) ||
				bytes.Equal(bytes.TrimSpace(content), bytes.TrimSpace(data[key]))
		})
		for key, content := range next {
			// A chart that trims them would otherwise change them again.
			if held := data[key]; len(held) > 0 && !bytes.HasSuffix(held, []byte("\n")) {
				next[key] = bytes.TrimSpace(content)
			}
		}
		return apiobject.SetData(o, next)
	}
}

func issuerData(keys model.Issuer, data map[string][]byte, wanted identity.Pair) map[string][]byte {
	certificateKey, chain := keyFor(keys.Certificate, data), identity.Parse(wanted.Issuer)
	next := map[string][]byte{
		certificateKey: []byte(wanted.Issuer), keyFor(keys.Key, data): []byte(wanted.IssuerKey),
		quirks.GeneratedCAKey: nil,
	}
	if keys.Anchors != "" {
		next[keyFor(keys.Anchors, data)] = []byte(wanted.Anchor)
	}
	if keys.Chain != "" && certificateKey != "tls.crt" && len(chain) > 0 {
		root := slices.DeleteFunc(without(identity.Parse(wanted.Anchor), chain), func(c *x509.Certificate) bool {
			return !checks.SignedBy(chain, []*x509.Certificate{c})
		})
		next[certificateKey], next[string(keys.Chain)] = []byte(identity.Encode(chain[0])), []byte(
			identity.Encode(append(chain, root...)...))
	}
	return next
}

// InForce is the identity of the present stage, with what controllers write as it is.
func (j Job) InForce(live Live) identity.Pair {
	wanted := j.Wanted()
	if live.AnchorOwner != "" {
		wanted.Anchor = live.Anchor
	}
	if live.IssuerOwner != "" {
		wanted.Issuer, wanted.IssuerKey = live.Issuer, live.IssuerKey
	}
	return wanted
}

func awaited(holder model.Ref, message, advice string) model.Finding {
	return model.Finding{Code: model.MissingPrerequisite, Severity: model.Blocker, Object: holder, Message: message}.
		Advised(advice + " Then run the same command again.")
}

// firstMove says what must be done where a controller holds the material, before there is a new anchor to rotate to.
func (l Live) firstMove() model.Finding {
	if l.AnchorOwner != "" {
		return awaited(l.AnchorRef, l.AnchorOwner+" writes the trust anchors, and they hold no new one yet.",
			"Add the new anchor to its sources, and keep the old one there. Do not renew the issuer yet.")
	}
	return awaited(l.IssuerRef, l.IssuerOwner+" writes the issuer, so the new anchor must be the CA that will sign it.",
		"Make that CA in cert-manager, without pointing the Certificate at it yet, and give its certificate with "+
			"--anchor-cert.")
}

// Awaited blocks the present stage until the controllers that hold its material have been told to write it.
func (j Job) Awaited(live Live) (findings model.Findings) {
	if live.AnchorOwner != "" && j.What == Anchor && !j.Accepts(live.Anchor) {
		findings = append(findings, awaited(live.AnchorRef,
			fmt.Sprintf("%s writes the trust anchors, and stage %s needs other ones.", live.AnchorOwner,
				j.Name(j.Stage)),
			"Change its sources so that the bundle holds "+Describe(j.Wanted().Anchor)+
				", and no other anchor of this rotation."))
	}
	if live.IssuerOwner != "" && j.Stage != TrustBoth && !j.switched(live.Issuer) {
		_, to := j.ends()
		advice := "Have it issued under " + Describe(to.Anchor) + ", by its issuerRef and with cmctl renew."
		if j.Lapsed {
			advice += " It has expired, so restart every meshed workload after the rotation."
		}
		findings = append(findings, awaited(live.IssuerRef,
			fmt.Sprintf("%s writes the issuer, and stage %s needs another one.", live.IssuerOwner, j.Name(j.Stage)),
			advice))
	}
	return findings
}

// Describe names the anchors of a bundle, which often share a name.
func Describe(bundle string) string {
	var names []string
	for _, c := range identity.Parse(bundle) {
		sum := sha256.Sum256(c.Raw)
		names = append(names, fmt.Sprintf("%q (%x)", cmp.Or(c.Subject.CommonName, c.Subject.String()), sum[:4]))
	}
	return strings.Join(names, " and ")
}

// TurnOn returns what sets a profile's switches in the objects of one control plane.
func TurnOn(profile *model.Profile, revision string) func(*unstructured.Unstructured) error {
	return func(o *unstructured.Unstructured) (err error) {
		for _, s := range profile.Rotation.Switches {
			switch kind := o.GetKind(); {
			case s.Variable != "" && kind == "Deployment" && profile.Rotation.Signers.Matches(o.GetName()):
				err = errors.Join(err, apiobject.SetVariable(o, s.Variable, "true"))
			case s.ConfigMap != "" && kind == "ConfigMap" && o.GetName() == profile.Revisions.Qualify(s.ConfigMap,
				revision):
				err = errors.Join(err, apiobject.SetInDocument(o, s.DataKey, strings.Split(s.Path, "."), "true"))
			}
		}
		return err
	}
}
