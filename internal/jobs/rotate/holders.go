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
	"github.com/meshctl/meshctl/internal/jobs"
	"github.com/meshctl/meshctl/internal/rules/apiobject"
	"github.com/meshctl/meshctl/internal/rules/certmanager"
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
	// Own holds the anchors that the control plane publishes, if its settings add others to them.
	Own string
	// OwnCA is the certificate of the CA that the control plane has made for itself, in use or not.
	OwnCA string
	// IssuerRoot is the anchor that cert-manager has put beside the issuer.
	IssuerRoot string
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
	if name := o.GetAnnotations()[certmanager.CertificateAnnotation]; name != "" {
		return "cert-manager's Certificate " + o.GetNamespace() + "/" + name
	} else if name := o.GetLabels()[certmanager.BundleLabel]; name != "" {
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
		above := identity.Without(identity.Parse(text(keys.Chain)), append(identity.Parse(pair.Anchor), own...))
		pair.Issuer = identity.Encode(append(own, above...)...)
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
		live.IssuerRoot = string(apiobject.Data(issuer)[certmanager.RootKey])
		return live
	}
	live := Live{AnchorRef: places[0], IssuerRef: places[0]}
	if last := len(places) - 1; last > 0 {
		live.OwnCA = issuerIn(profile.Issuers[last], apiobject.Data(h[places[last].Key()])).Issuer
	}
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
func (j Job) Edit(profile *model.Profile, live Live) jobs.Change {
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
			if _, present := data[key]; content == nil {
				return !present
			}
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
		root := slices.DeleteFunc(identity.Without(identity.Parse(wanted.Anchor), chain),
			func(c *x509.Certificate) bool {
				return !checks.SignedBy(chain, []*x509.Certificate{c})
			})
		next[certificateKey], next[string(keys.Chain)] = []byte(identity.Encode(chain[0])), []byte(
			identity.Encode(append(chain, root...)...))
	}
	return next
}

// InForce is the identity of the present stage. What controllers write is as it is, and so are others' anchors.
func (j Job) InForce(live Live) identity.Pair {
	wanted, held := j.Wanted(), identity.Parse(live.Anchor)
	bundle := identity.Parse(wanted.Anchor)
	removed := identity.Without(identity.Without(bundle, held), j.trust().Wanted)
	if added := identity.Without(held, identity.Parse(j.Both())); len(added)+len(removed) > 0 {
		wanted.Anchor = identity.Encode(append(identity.Without(bundle, removed), added...)...)
	}
	if live.AnchorOwner != "" {
		wanted.Anchor = live.Anchor
	}
	if live.IssuerOwner != "" {
		wanted.Issuer, wanted.IssuerKey = live.Issuer, live.IssuerKey
	}
	return wanted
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
func TurnOn(profile *model.Profile, revision string) jobs.Change {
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
