package rotate

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/identity"
	"github.com/meshctl/meshctl/internal/testing/sketch"
	"github.com/meshctl/meshctl/model"
)

// authorities are an old and a new identity, and another cluster's anchor.
type authorities struct {
	now               time.Time
	old, next         identity.Pair
	stranger, expired identity.Pair
}

func newAuthorities(t *testing.T) authorities {
	now := sketch.Snapshot(t, "empty").Time
	pair := func(name string, ends time.Time) identity.Pair {
		anchor := sketch.NewCertificate(t, name, ends, nil)
		issuer := sketch.NewCertificate(t, name+" issuer", ends, anchor)
		return identity.Pair{Anchor: anchor.PEM, AnchorKey: anchor.KeyPEM, Issuer: issuer.PEM, IssuerKey: issuer.KeyPEM}
	}
	return authorities{
		now, pair("old", now.AddDate(0, 3, 0)), pair("next", now.AddDate(0, 6, 0)),
		pair("stranger", now.AddDate(0, 1, 0)), pair("expired", now.AddDate(0, 0, -1)),
	}
}

func (a authorities) job(stage string) Job {
	return Job{What: Anchor, Old: a.old, New: a.next, Stage: stage}
}

// seeing returns a snapshot of a cluster that has only an identity.
func (a authorities) seeing(t *testing.T, mesh string, live Live) Snapshot {
	inv := cleanup.NewInventory(sketch.Snapshot(t, "empty"))
	return Snapshot{Inv: inv, Mesh: cleanup.FindMesh(inv, sketch.Profile(t, mesh)), Live: live}
}

// worded names a pair's anchors, and then its issuer.
func worded(p identity.Pair) string {
	var names []string
	for _, c := range identity.Parse(p.Anchor + p.Issuer) {
		names = append(names, c.Subject.CommonName)
	}
	return strings.Join(names, ", ")
}

func TestTheStagesThereAndBack(t *testing.T) {
	a := newAuthorities(t)
	walk := func(j Job) (stages []string) {
		for ; j.Stage != ""; j = j.Advanced() {
			if stages = append(stages, j.Name(j.Stage)+": "+worded(j.Wanted())); j.Passed(j.Stage) ||
				!j.Accepts(j.Wanted().Anchor) {
				t.Errorf("at %s", j.Stage)
			}
		}
		return stages
	}
	const drop, back = "undo-trust-both: old, old issuer", "undo-switch-issuer: old, next, old issuer"
	issuer := Job{What: Issuer, Old: a.old, New: a.next, Stage: SwitchIssuer}
	reversedAt := func(stage string) Job { return a.job(stage).Reversed(a.job(stage).Wanted()) }
	for name, c := range map[string]struct {
		job  Job
		want []string
	}{
		"forward": {
			a.job(TrustBoth), []string{
				"trust-both: old, next, old issuer", "switch-issuer: old, next, next issuer",
				"drop-old: next, next issuer",
			},
		},
		"back before any write":    {a.job(TrustBoth).Reversed(a.old), nil},
		"back from both":           {reversedAt(TrustBoth), []string{drop}},
		"back from the new issuer": {reversedAt(SwitchIssuer), []string{back, drop}},
		"back from the end": {
			reversedAt(DropOld), []string{"undo-drop-old: old, next, next issuer", back, drop},
		},
		"an issuer, back": {issuer.Reversed(a.next), []string{"undo-switch-issuer: old, old issuer"}},
	} {
		if got := walk(c.job); !slices.Equal(got, c.want) {
			t.Errorf("%s: %q", name, got)
		}
	}
	end := a.job("")
	if !end.Matches(a.next) || !end.Matches(identity.Pair{}) || end.Matches(a.stranger) {
		t.Error("the files are misjudged")
	}
}

func TestRevocationListsBlockEveryChangeOfTheIssuer(t *testing.T) {
	a := newAuthorities(t)
	for name, c := range map[string]struct {
		job     Job
		live    identity.Pair
		blocked bool
	}{
		"before the switch":         {a.job(TrustBoth), a.old, true},
		"after it":                  {a.job(SwitchIssuer), a.next, false},
		"back, before the switch":   {a.job(TrustBoth).Reversed(a.job(TrustBoth).Wanted()), a.old, false},
		"back, from the new issuer": {a.job(SwitchIssuer).Reversed(a.job(SwitchIssuer).Wanted()), a.next, true},
	} {
		if got := c.job.Unrenewed(Live{Pair: c.live, Revocations: "ca-crl.pem"}); got.Has(model.Blocker) != c.blocked ||
			len(c.job.Unrenewed(Live{Pair: c.live})) > 0 {
			t.Errorf("%s: %v", name, got)
		}
	}
}

func TestBegin(t *testing.T) {
	a := newAuthorities(t)
	type pair = identity.Pair
	live := func(p pair, more string) Live {
		return Live{Pair: pair{Anchor: p.Anchor + more, Issuer: p.Issuer, IssuerKey: p.IssuerKey}}
	}
	whole := func(p pair) pair { p.AnchorKey = ""; return p }
	old, bundled, issued := live(a.old, ""), live(a.old, a.next.Anchor), live(a.old, "")
	bundled.AnchorOwner, bundled.IssuerOwner, issued.IssuerOwner = "a Bundle", "a Certificate", "a Certificate"
	unbundled := old
	unbundled.AnchorOwner = "a Bundle"
	for name, c := range map[string]struct {
		what  string
		live  Live
		given pair
		want  string
	}{
		"generated": {
			Anchor, old, pair{},
			"trust-both to root.linkerd.cluster.local, old issuer & generated true",
		},
		"given": {Anchor, old, whole(a.next), "to next, next issuer & generated false"},
		"another cluster's stays": {
			Anchor, live(a.old, a.stranger.Anchor), whole(a.next), "to stranger, next, next issuer",
		},
		"given with the old in it": {
			Anchor, old, pair{Anchor: a.old.Anchor + a.next.Anchor, AnchorKey: a.next.AnchorKey}, "to next, old issuer",
		},
		"the same again":                    {Anchor, old, whole(a.old), "already"},
		"expired":                           {Anchor, live(a.expired, ""), pair{}, "switch-issuer to root"},
		"an issuer under an expired anchor": {Issuer, live(a.expired, ""), pair{}, "has expired"},
		"an issuer": {
			Issuer, old, pair{AnchorKey: a.old.AnchorKey}, "switch-issuer to old, old issuer",
		},
		"without a key": {Issuer, old, pair{}, "--anchor-key"},
		"with the wrong key": {
			Issuer, old, pair{AnchorKey: a.next.AnchorKey}, "none of the trust anchors",
		},
		"a stranger's issuer": {
			Issuer, old, pair{Issuer: a.next.Issuer, IssuerKey: a.next.IssuerKey}, "does not chain",
		},
		"no identity":                  {Anchor, Live{}, pair{}, "holds no trust anchor"},
		"trust-manager has added one":  {Anchor, bundled, pair{}, "trust-both to next"},
		"it has not":                   {Anchor, unbundled, pair{}, "hold no new one"},
		"cert-manager's CA is unknown": {Anchor, issued, pair{}, "must be the CA"},
		"cert-manager would overwrite": {Anchor, issued, whole(a.next), "change it there"},
		"half an issuer":               {Issuer, old, pair{Issuer: a.next.Issuer}, "belong together"},
		"an issuer of no anchor": {
			Anchor, old, pair{Issuer: a.next.Issuer, IssuerKey: a.next.IssuerKey}, "--anchor-cert is missing",
		},
		"a needless key":  {Anchor, old, a.next, "leave it out"},
		"an expired file": {Anchor, old, whole(a.expired), "--anchor-cert: "},
		"another's key": {
			Issuer, old, pair{Issuer: a.old.Issuer, IssuerKey: a.next.IssuerKey}, "--issuer-cert: ",
		},
		"a broken chain": {
			Anchor, old, pair{Anchor: a.stranger.Anchor, Issuer: a.next.Issuer, IssuerKey: a.next.IssuerKey},
			"does not chain to --anchor-cert",
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := a.seeing(t, "linkerd", c.live)
			s.Request = Request{What: c.what, Given: c.given}
			job, generated, err := s.Begin()
			answer := fmt.Sprint(job.Stage, " to ", worded(job.New), " generated ", generated != nil, job.New.AnchorKey)
			if err != nil {
				answer = err.Error()
			}
			sketch.Expect(t, answer, c.want+" & no PRIVATE")
		})
	}
}
