package rotate

import (
	"crypto/rsa"
	"fmt"
	"math/big"
	"testing"
	"time"

	"github.com/meshctl/meshctl/internal/identity"
	"github.com/meshctl/meshctl/internal/testing/sketch"
)

func TestAJobGoesOnFromWhereTheClusterIs(t *testing.T) {
	a := newAuthorities(t)
	// These are the identities that the control plane has had, to any of which somebody can roll it back.
	both, switched := a.job(TrustBoth).Wanted(), a.job(SwitchIssuer).Wanted()
	for _, c := range []struct {
		pause        string
		live         identity.Pair
		onward, back string
	}{
		{TrustBoth, both, "trust-both written", "undo-trust-both"},
		{TrustBoth, a.old, "trust-both", "undo-trust-both"},
		{SwitchIssuer, switched, "switch-issuer written", "undo-switch-issuer"},
		{SwitchIssuer, a.next, "drop-old", "undo-drop-old"},
		{SwitchIssuer, both, "switch-issuer", "undo-switch-issuer"},
		{SwitchIssuer, a.old, "trust-both", "undo-switch-issuer"},
		{DropOld, a.next, "drop-old written", "undo-drop-old"},
		{DropOld, switched, "drop-old", "undo-switch-issuer"},
		{DropOld, both, "switch-issuer", "undo-switch-issuer"},
		{DropOld, a.old, "trust-both", "undo-switch-issuer"},
	} {
		job := a.job(c.pause)
		job.Written = true
		word := func(j Job) string {
			return j.Name(j.Stage) + map[bool]string{true: " written"}[j.Written]
		}
		reversed := job.Reversed(c.live)
		if onward, back := word(job.rewound(c.live)), word(reversed); onward != c.onward || back != c.back ||
			word(reversed.rewound(c.live)) != c.back {
			t.Errorf("after %s, with %s: on from %s, and back from %s", c.pause, worded(c.live), onward, back)
		}
	}
}

func TestAJobWithoutItsSecretGoesWhereItHasTheKey(t *testing.T) {
	a := newAuthorities(t)
	for _, c := range []struct {
		pause        string
		live, given  identity.Pair
		onward, back bool
	}{
		{TrustBoth, a.job(TrustBoth).Wanted(), identity.Pair{}, false, true},
		{TrustBoth, a.job(TrustBoth).Wanted(), a.next, true, true},
		{TrustBoth, a.job(TrustBoth).Wanted(), identity.Pair{Issuer: a.next.Issuer, IssuerKey: a.stranger.IssuerKey}, false, true},
		{SwitchIssuer, a.job(SwitchIssuer).Wanted(), identity.Pair{}, true, false},
		{SwitchIssuer, a.stranger, identity.Pair{}, false, false},
	} {
		recorded := a.job(c.pause).WithoutKeys()
		job, live := recorded.WithKeysFrom(c.live, c.given), Live{Pair: c.live}
		open := func(j Job) bool { return a.seeing(t, "linkerd", live).impassable(j) == "" }
		if recorded.Old.IssuerKey+recorded.New.IssuerKey != "" || recorded.Untouched(c.live) ||
			open(job.rewound(c.live)) != c.onward || open(job.Reversed(c.live)) != c.back {
			t.Errorf("at %s, with %s", c.pause, worded(c.live))
		}
	}
	if !a.job(TrustBoth).Untouched(a.old) {
		t.Error("a job that has written nothing can begin afresh")
	}
}

func TestNoChangeInAPauseLeadsToAnIssuerThatIsDistrustedOrExpired(t *testing.T) {
	a := newAuthorities(t)
	shared := a.job(DropOld)
	shared.Old.Anchor, shared.New.Anchor = a.old.Anchor+a.stranger.Anchor, a.stranger.Anchor+a.next.Anchor
	if shared.Written = true; shared.rewound(a.next).Wanted().Issuer != a.next.Issuer {
		t.Error("the loss of another cluster's anchor brings the old issuer back")
	}
	if rewound := a.job(DropOld).rewound(a.old); rewound.Reversed(a.job(TrustBoth).Wanted()).Stage != SwitchIssuer {
		t.Error("an abort forgets the proxies that have certificates from the new issuer")
	}
	lapsed := Job{What: Issuer, Old: a.expired, New: a.next, Stage: SwitchIssuer}
	sketch.Expect(t, a.seeing(t, "linkerd", Live{Pair: a.next}).impassable(lapsed.Reversed(a.next)), "has expired")
	lapsed.New.Issuer += a.next.IssuerKey
	sketch.Expect(t, fmt.Sprint(lapsed.WithoutKeys()), "CERTIFICATE & no PRIVATE")
}

func TestAGeneratedIssuerIsLikeTheOldOne(t *testing.T) {
	a := newAuthorities(t)
	const day = 24 * time.Hour
	like := identity.Parse(a.old.Issuer)[0]
	like.PublicKey = &rsa.PublicKey{N: new(big.Int).Lsh(big.NewInt(1), 2047)}
	template, corporate := identity.Like(like), a.old
	template.Lifetime = 45 * day
	if err := corporate.Delegate(template, a.now.Add(-50*day)); err != nil {
		t.Fatal(err)
	}
	cutShort := a.old
	cutShort.Anchor, cutShort.AnchorKey = a.old.Anchor+a.next.Anchor, a.next.AnchorKey
	selfSigned := identity.Pair{Anchor: a.old.Anchor, Issuer: a.old.Anchor, AnchorKey: a.old.AnchorKey}
	for _, c := range []struct {
		live     identity.Pair
		validity time.Duration
		want     string
	}{
		{corporate, 0, "old issuer, RSA, 1080h0m0s, restarts true"},
		{corporate, 7 * day, "old issuer, RSA, 168h0m0s, restarts true"},
		{cutShort, 0, "old issuer, ECDSA, " + a.now.AddDate(0, 6, 0).Sub(a.now).String() + ", restarts false"},
		{selfSigned, 7 * day, "issuer.istio, ECDSA, 168h0m0s, restarts false"},
	} {
		s := a.seeing(t, "istio", Live{Pair: c.live})
		s.Request = Request{What: Issuer, Validity: c.validity}
		job, _, err := s.Begin()
		if err != nil {
			t.Fatal(err)
		}
		issuer := identity.Parse(job.New.Issuer)[0]
		if got := fmt.Sprintf("%s, %s, %s, restarts %t", issuer.Subject.CommonName, issuer.PublicKeyAlgorithm,
			issuer.NotAfter.Sub(a.now).Round(time.Minute), job.RestartsProxies()); got != c.want {
			t.Errorf("got %q, want %q", got, c.want)
		}
	}
}
