package rotate

import (
	"cmp"
	"crypto/sha256"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/meshctl/meshctl/internal/identity"
	"github.com/meshctl/meshctl/model"
)

// Peer is what a job remembers of another cluster, so that a rerun on any machine treats it as the first run would.
type Peer struct {
	// Old is a hash of the certificates that it was to replace.
	Old string `json:"old"`
	// Context is the name by which the first run knew it.
	Context string `json:"context,omitempty"`
	// Next is the peer's new anchor and issuer, which some stored jobs hold. It is read, and never written.
	Next identity.Pair `json:"next,omitzero"`
}

// Member is one cluster, as a first look shows it.
type Member struct {
	// ID is the cluster's, which its clones have too. Name is its context's.
	ID, Name string
	Profile  *model.Profile
	What     string
	Live     Live
	// Job has no format version if none is under way.
	Job Job
	// Generates is set if the request leaves a new anchor to meshctl.
	Generates bool
	// Given is the new anchor, if the request has one.
	Given string
	// Closing is set if only the run record of its job is left.
	Closing bool
	Now     time.Time
	// Validity, unless zero, is how long a generated issuer lasts.
	Validity time.Duration
}

func (m Member) begun() bool { return m.Job.Begun() && !m.Closing }

// unused reports whether the cluster has no job, or one from a fleet that has changed nothing of its identity yet.
func (m Member) unused() bool {
	return !m.begun() || len(m.Job.Peers) > 0 && m.Job.What == m.What && m.Job.Untouched(m.Live.Pair)
}

func (m Member) old() identity.Pair {
	if m.begun() {
		return m.Job.Old
	}
	return m.Live.Pair
}

func (m Member) hashOfOld() string {
	if m.What == Anchor {
		return hashOf(m.old().Anchor)
	}
	return hashOf(m.old().Issuer)
}

func hashOf(text string) string {
	return fmt.Sprintf("%x", sha256.Sum256([]byte(identity.Encode(identity.Parse(text)...))))
}

// Share is what the others mean for one cluster.
type Share struct {
	// Next, unless empty, stands in for given files, and for a stored job that has changed nothing yet.
	// Generated is its anchor with the key, if this run made that.
	Next      identity.Pair
	Generated *identity.Pair
	Peers     map[string]Peer
	// InStep counts the other clusters that have an anchor in common with it, and will again.
	InStep int
	// Finished is set if it ended its part of the job that the others are still ending.
	Finished bool
	Obstacle error
}

// Fleet lets the rotations of several clusters agree. Its methods may be called concurrently.
type Fleet struct {
	mu      sync.Mutex
	members map[string]Member
	shares  map[string]Share
}

// Consult notes a member until the fleet is settled, and from then on returns its share.
func (f *Fleet) Consult(m Member) (share Share, settled bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.members == nil {
		f.members = map[string]Member{}
	}
	f.members[m.Name] = m
	share, settled = f.shares[m.Name]
	return share, settled
}

// Agree gives a cluster's snapshot its share, and returns the job that it goes on with. That is none if the fleet has
// made its certificates anew.
func (f *Fleet) Agree(s *Snapshot, name string, job Job, closing bool) (Job, error) {
	var settled bool
	if s.Share, settled = f.Consult(Member{
		ID: s.Inv.ClusterID(), Name: name, Profile: s.Mesh.Profile, What: s.What, Live: s.Live, Job: job,
		Given: cmp.Or(s.Given.Anchor, s.foundAnchor(s.Live.Pair)), Closing: closing,
		Generates: s.What == Anchor && s.Given.Anchor == "" && !s.Abort,
		Now:       s.Inv.Time, Validity: s.Validity,
	}); !settled {
		return job, errors.New("the rotation could not be agreed on with the other clusters; run the command again")
	}
	if s.Share.Generated != nil && !identity.Same(job.New.Issuer, s.Share.Next.Issuer) {
		return Job{}, nil
	}
	return job, nil
}

// HandsOut reports whether the fleet holds certificates for a member that only this run could give it.
func (f *Fleet) HandsOut(name string) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.shares[name].Next != identity.Pair{}
}

// named returns some of the members, with IDs that tell clones apart.
func (f *Fleet) named(names []string) (members []Member) {
	counts := map[string]int{}
	for _, name := range names {
		if m, consulted := f.members[name]; consulted {
			members = append(members, m)
			counts[m.ID]++
		}
	}
	for i, m := range members {
		if counts[m.ID] > 1 {
			members[i].ID += " " + m.Name
		}
	}
	return members
}

// Settle gives the clusters that have an anchor in common the same new one, and each an issuer of its own.
// names are those of the members that take part, one for each cluster.
func (f *Fleet) Settle(names []string) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	members := f.named(names)
	remembered, ending := map[string]Peer{}, true
	for _, m := range members {
		if !m.begun() || m.Job.Back || m.Job.What != m.What {
			continue
		}
		ending = ending && (m.Job.Stage == "" || m.Job.Written && m.Job.Advanced().Stage == "")
		for id, peer := range m.Job.Peers {
			remembered[id] = Peer{Old: peer.Old, Next: cmp.Or(remembered[id].Next, peer.Next)}
		}
	}
	f.shares = map[string]Share{}
	for _, group := range groupByAnchor(members) {
		shares, err := shareOut(group, remembered, ending)
		if err != nil {
			return err
		}
		peers := map[string]Peer{}
		for _, m := range members {
			peers[m.ID] = Peer{Old: cmp.Or(remembered[m.ID].Old, m.hashOfOld()), Context: m.Name}
		}
		for _, m := range group {
			share := shares[m.ID]
			share.Peers = peers
			f.shares[m.Name] = share
		}
	}
	return nil
}

func shareOut(group []Member, remembered map[string]Peer, ending bool) (map[string]Share, error) {
	shares := map[string]Share{}
	var anchor *identity.Pair
	if halfHandedOut(group, remembered) {
		group, remembered = slices.Clone(group), nil
		for i := range group {
			group[i].Job = Job{}
		}
	}
	ahead := slices.IndexFunc(group, Member.begun)
	// They have the anchor that this one's job has ended with, so they must not move on without it.
	closing := slices.ContainsFunc(group, func(m Member) bool { return m.Closing })
	for _, m := range group {
		share, owned := Share{}, m.Live.AnchorOwner+m.Live.IssuerOwner != ""
		switch peer, known := remembered[m.ID]; {
		case m.begun():
		case ahead < 0 && closing, known && ending && peer.Old != m.hashOfOld() && (m.What == Anchor || !owned):
			share.Finished = true
		case !m.Generates || owned:
		case peer.Next != identity.Pair{}:
			share.Next = peer.Next
		case ahead >= 0:
			share.Obstacle = invalid(m.Live,
				"Cluster "+group[ahead].Name+" has the same trust anchor, and has begun a rotation without this one.",
				"Give its new anchor with --anchor-cert and --anchor-key. A generated one is saved beside its backup.")
		default:
			var err error
			anchorName, _ := names(m.Profile)
			if anchor == nil {
				if anchor, err = identity.NewAnchor(anchorName, m.Now); err != nil {
					return nil, err
				}
			}
			share.Next, share.Generated = *anchor, anchor
			if err := share.Next.Delegate(nextIssuer(m.Profile, m.Live, m.Now, m.Validity), m.Now); err != nil {
				return nil, err
			}
			share.Next.AnchorKey = ""
		}
		shares[m.ID] = share
	}
	countInStep(group, shares)
	return shares, nil
}

// halfHandedOut reports whether a run was stopped while it gave each cluster its issuer. The rest of those were lost
// with it, and since none is in use yet, all are made anew.
func halfHandedOut(group []Member, remembered map[string]Peer) bool {
	anchors := map[string]bool{}
	for _, m := range group {
		if !m.unused() || !m.Generates || m.Closing || m.Live.AnchorOwner+m.Live.IssuerOwner != "" {
			return false
		}
		anchors[cmp.Or(m.Job.New.Anchor, remembered[m.ID].Next.Anchor)] = true
	}
	return len(anchors) > 1
}

// countInStep leaves out the clusters that are known to be on their way to another anchor.
func countInStep(group []Member, shares map[string]Share) {
	coming := func(m Member) []*x509.Certificate {
		next := cmp.Or(m.Job.New.Anchor, m.Given, shares[m.ID].Next.Anchor)
		return identity.Without(identity.Parse(next), identity.Parse(m.old().Anchor))
	}
	for _, m := range group {
		share, own := shares[m.ID], coming(m)
		for _, other := range group {
			theirs := coming(other)
			if other.ID != m.ID && (len(own) == 0 || len(theirs) == 0 ||
				len(identity.Without(own, theirs)) < len(own)) {
				share.InStep++
			}
		}
		shares[m.ID] = share
	}
}

// groupByAnchor puts clusters together that trust a common anchor, or are joined by others that do.
func groupByAnchor(members []Member) (groups [][]Member) {
	for _, m := range members {
		anchors, joined := identity.Parse(m.old().Anchor), []Member{m}
		groups = slices.DeleteFunc(groups, func(group []Member) bool {
			related := slices.ContainsFunc(group, func(other Member) bool {
				return len(identity.Without(anchors, identity.Parse(other.old().Anchor))) < len(anchors)
			})
			if related {
				joined = append(joined, group...)
			}
			return related
		})
		groups = append(groups, joined)
	}
	return groups
}

// partners returns the clusters that began the job together, from the same anchor. This one is among them.
func (j Job) partners() (partners []Peer) {
	for _, peer := range j.Peers {
		if j.What == Anchor && peer.Old == hashOf(j.Old.Anchor) {
			partners = append(partners, peer)
		}
	}
	return partners
}

// Contexts names the clusters that must go on together, if there are several.
func (j Job) Contexts() (names []string) {
	for _, peer := range j.partners() {
		names = append(names, peer.Context)
	}
	if len(names) < 2 || slices.Contains(names, "") {
		return nil
	}
	return slices.Sorted(slices.Values(names))
}
