package deploy

import (
	"fmt"
	"testing"
	"time"

	"github.com/meshctl/meshctl/internal/helm"
	"github.com/meshctl/meshctl/internal/identity"
	"github.com/meshctl/meshctl/internal/testing/sketch"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

func TestChooseIdentity(t *testing.T) {
	rules, now := sketch.Profile(t, "linkerd").Identity, time.Now()
	generate := func() identity.Pair {
		pair, err := identity.Generate("root", "issuer", now)
		if err != nil {
			t.Fatal(err)
		}
		return *pair
	}
	live, other := generate(), generate()
	values := func(p identity.Pair) helm.Values {
		v := helm.Values{}
		for key, text := range map[string]string{
			rules.AnchorValue: p.Anchor, rules.IssuerValue: p.Issuer, rules.IssuerKeyValue: p.IssuerKey,
		} {
			if text != "" && helm.SetText(v, key, text) != nil {
				t.Fatal(key)
			}
		}
		return v
	}
	running := heldIdentity{
		running: true, anchorData: map[string][]byte{rules.AnchorDataKey: []byte(live.Anchor)},
		issuerData: map[string][]byte{
			rules.IssuerDataKey: []byte(live.Issuer), rules.IssuerKeyData: []byte(live.IssuerKey),
		},
	}
	for name, c := range map[string]struct {
		held           heldIdentity
		given, earlier identity.Pair
		want           string
	}{
		"none at all":                      {want: "generated"},
		"none, but running":                {held: heldIdentity{running: true}, want: "missing"},
		"the cluster's, over older values": {held: running, earlier: other, want: "live"},
		"the flags', over the cluster's":   {held: running, given: other, want: "other"},
		"half of one":                      {given: identity.Pair{Anchor: other.Anchor}, want: "incomplete"},
		"halves of two": {
			given: identity.Pair{Anchor: live.Anchor, Issuer: other.Issuer, IssuerKey: other.IssuerKey},
			want:  "does not chain",
		},
		"another's key": {
			held: running, given: identity.Pair{IssuerKey: other.IssuerKey}, want: "does not match",
		},
	} {
		t.Run(name, func(t *testing.T) {
			choice, err := chooseIdentity(rules, c.held, values(c.given), values(c.earlier), now)
			got := fmt.Sprint(err)
			if err == nil {
				names := map[string]string{live.Issuer: "live", other.Issuer: "other", "missing": "missing"}
				if choice.generated != nil {
					names[choice.generated.Issuer] = "generated"
				}
				got = names[helm.Text(choice.values, rules.IssuerValue)]
			}
			sketch.Expect(t, got, c.want)
		})
	}
}

func TestKeysReachAChartAsTheMeshReadsThem(t *testing.T) {
	const curve = "-----BEGIN EC PARAMETERS-----\nBggqhkjOPQMBBw==\n-----END EC PARAMETERS-----\n"
	profile, now := sketch.Profile(t, "linkerd"), time.Now()
	rules := profile.Identity
	pair, err := identity.Generate("root", "issuer", now)
	if err != nil {
		t.Fatal(err)
	}
	in := Inputs{Values: []valueInput{
		{Flag: "--set-file", Name: rules.AnchorValue, Text: pair.Anchor},
		{Flag: "--set-file", Name: rules.IssuerValue, Text: pair.Issuer},
		{Flag: "--set-file", Name: rules.IssuerKeyValue, Text: curve + pair.Issuer + pair.IssuerKey},
		{Flag: "--values", Text: fmt.Sprintf("proxyInjector: {keyPEM: %q}", curve+pair.IssuerKey)},
	}}
	given, err := in.Given(profile, &plan.Placement{Releases: []model.Rendering{{Component: profile.ControlPlane()}}})
	if err != nil {
		t.Fatal(err)
	}
	values := given[profile.ControlPlane().Name]
	if helm.Text(values, "proxyInjector.keyPEM") != pair.IssuerKey {
		t.Error("a webhook's key kept its curve")
	}
	for name, flags := range map[string]helm.Values{"given now": values, "given earlier": {}} {
		choice, err := chooseIdentity(rules, heldIdentity{}, flags, values, now)
		if err != nil || helm.Text(choice.values, rules.IssuerKeyValue) != pair.IssuerKey {
			t.Errorf("%s: the issuer's key is not alone: %v", name, err)
		}
	}
}
