package rotate

import (
	"time"

	"github.com/meshctl/meshctl/internal/identity"
)

// Position returns the job at the first stage that does not hold. What is stored says only how far it once got: in a
// pause, a helm rollback or a pipeline can bring back an earlier identity.
func (j Job) Position(live identity.Pair) Job {
	from, to := j.ends()
	added := without(identity.Parse(to.Anchor), identity.Parse(from.Anchor))
	switched, accepted := j.switched(live.Issuer), j.Accepts(live.Anchor)
	j.Signed = j.Signed || j.Stage != TrustBoth
	switch staged := len(j.Stages()) > 1; {
	case staged && !switched && len(without(added, identity.Parse(live.Anchor))) > 0:
		j.Stage, j.Written = TrustBoth, false
	case !switched && (j.Stage == DropOld || j.Stage == SwitchIssuer && j.Written):
		j.Stage, j.Written = SwitchIssuer, false
	case !j.Written || accepted:
	case staged && j.Stage == SwitchIssuer && j.Advanced().Accepts(live.Anchor):
		// A controller, or a run that was killed, has dropped the old anchor already.
		return j.Advanced()
	default:
		j.Written = false
	}
	return j
}

// WithoutKeys returns what a run record holds of the job. A certificate's file may have had a key in it too.
func (j Job) WithoutKeys() Job {
	for _, pair := range []*identity.Pair{&j.Old, &j.New} {
		*pair = identity.Pair{
			Anchor: identity.Encode(identity.Parse(pair.Anchor)...), Issuer: identity.Encode(identity.Parse(pair.Issuer)...),
		}
	}
	return j.WithoutOthersKeys()
}

// Untouched reports whether the job has yet to change the identity.
func (j Job) Untouched(live identity.Pair) bool {
	return !j.Back && !j.Written && j.Stage == j.Stages()[0] && identity.Same(live.Anchor, j.Old.Anchor) &&
		(j.Old.Issuer == "" || identity.Same(live.Issuer, j.Old.Issuer))
}

// WithKeysFrom returns the job with those of the keys that it has lost which some other pairs have.
func (j Job) WithKeysFrom(others ...identity.Pair) Job {
	for _, own := range []*identity.Pair{&j.Old, &j.New} {
		for _, other := range others {
			if own.IssuerKey == "" && identity.Matches(own.Issuer, other.IssuerKey) {
				own.IssuerKey = other.IssuerKey
			}
		}
	}
	return j
}

// Impassable says why the job cannot put in force an issuer that it has yet to, or returns "".
func (j Job) Impassable(live Live, now time.Time) string {
	_, to := j.ends()
	switch chain := identity.Parse(to.Issuer); {
	case live.IssuerOwner != "" || j.Stage == "":
	case to.IssuerKey == "" || j.Wanted().IssuerKey == "":
		return "the key of the issuer that it leads to was lost with the job's Secret"
	case len(chain) > 0 && chain[0].NotAfter.Before(now) && !identity.Same(to.Issuer, live.Issuer):
		return "the issuer that it leads to has expired"
	}
	return ""
}

// Partners counts the other clusters that began the job together with this one, from the same anchor.
func (j Job) Partners() (count int) {
	for _, peer := range j.Peers {
		if j.What == Anchor && peer.Old == hashOf(j.Old.Anchor) {
			count++
		}
	}
	return max(count-1, 0)
}
