package rotate

import (
	"testing"
	"time"

	"github.com/meshctl/meshctl/internal/identity"
	"github.com/meshctl/meshctl/internal/testing/sketch"
)

func TestClustersThatShareAnAnchorGetTheSameNewOne(t *testing.T) {
	now := time.Now()
	generate := func() identity.Pair {
		pair, err := identity.Generate("root", "issuer", now)
		if err != nil {
			t.Fatal(err)
		}
		return *pair
	}
	member := func(id string, pair identity.Pair) Member {
		return Member{ID: id, Name: id, Profile: sketch.Profile(t, "linkerd"), What: Anchor, Live: Live{Pair: pair}, Generates: true, Now: now}
	}
	settle := func(members ...Member) (shares []Share) {
		var f Fleet
		var names []string
		for _, m := range members {
			f.Consult(m)
			names = append(names, m.Name)
		}
		if err := f.Settle(names); err != nil {
			t.Fatal(err)
		}
		for _, m := range members {
			share, _ := f.Consult(m)
			shares = append(shares, share)
		}
		return shares
	}
	common := generate()
	a, b, alone := member("a", common), member("b", common), member("c", generate())
	first := settle(a, b, alone)
	if first[0].Next.Anchor != first[1].Next.Anchor || first[0].Next.Issuer == first[1].Next.Issuer ||
		first[2].Next.Anchor == first[0].Next.Anchor || first[0].InStep != 1 || first[2].InStep != 0 {
		t.Error("a and b should share an anchor but no issuer, and c neither")
	}
	if first[0].Next.AnchorKey != "" || first[0].Peers["b"].Old == "" || first[0].Peers["b"].Next != (identity.Pair{}) {
		t.Error("the anchor's key, or another cluster's, would enter the cluster")
	}
	clone := member("a", common)
	if clone.Name = "clone"; len(settle(a, clone)[0].Peers) != 2 {
		t.Error("a clone is a cluster of its own")
	}

	a.Job = Job{FormatVersion: firstVersion, What: Anchor, Old: common, New: first[0].Next, Stage: TrustBoth}
	if settle(a, b)[1].Obstacle == nil {
		t.Error("b may not get an anchor of its own once a has begun without it")
	}
	astray := b
	astray.Job = Job{FormatVersion: firstVersion, What: Anchor, Old: common, New: generate(), Stage: TrustBoth}
	if shares := settle(a, astray); shares[0].InStep+shares[1].InStep > 0 {
		t.Error("clusters that have begun with different anchors are not in step")
	}
	closing := member("a", common)
	if closing.Closing = true; !settle(closing, b)[1].Finished {
		t.Error("b may not begin anew while a only removes its record")
	}
	a.Job.Peers = first[0].Peers
	if anew := settle(a, b); anew[0].Generated == nil || anew[0].Next.Anchor != anew[1].Next.Anchor {
		t.Error("a run that stopped before b had its issuer should be begun anew, since a has changed nothing")
	}
	a.Job.Peers["b"] = Peer{Old: a.Job.Peers["b"].Old, Next: first[1].Next}
	if settle(a, b)[1].Next != first[1].Next || a.Job.WithoutOthersKeys().Peers["b"].Next != (identity.Pair{}) {
		t.Error("a stored job that holds b's issuer should give it to b, and then let go of it")
	}
	a.Job.Stage, a.Job.Written, b.Live.Pair = DropOld, true, first[1].Next
	if !settle(a, b)[1].Finished {
		t.Error("b has ended its part, and should not rotate again")
	}
}
