// Package rotate holds the rules for replacing a mesh's issuer or trust anchor, so that at no moment does a running
// proxy distrust the issuer of another. It takes values and returns values.
package rotate

import (
	"crypto/x509"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/meshctl/meshctl/checks"
	"github.com/meshctl/meshctl/internal/identity"
)

// The stages of an anchor's rotation. An issuer's has only the second.
const (
	TrustBoth    = "trust-both"
	SwitchIssuer = "switch-issuer"
	DropOld      = "drop-old"
)

// What is replaced.
const (
	Issuer = "issuer"
	Anchor = "anchor"
)

// Job is a rotation, as its Secret holds it. It has no anchor's key but one that the mesh itself kept in the cluster.
type Job struct {
	FormatVersion int           `json:"formatVersion"`
	What          string        `json:"what"`
	Old           identity.Pair `json:"old"`
	New           identity.Pair `json:"new"`
	// Short is set if the old anchor had expired, so that there was no trust to keep.
	Short bool `json:"short,omitempty"`
	// Lapsed is set if the old issuer had expired. Proxies whose own certificates have too cannot ask for new ones.
	Lapsed bool `json:"lapsed,omitempty"`
	// SelfSigned is set if the control plane had made the old CA for itself.
	SelfSigned bool `json:"selfSigned,omitempty"`
	// Back is set by an abort, which is the same rotation from New to Old.
	Back bool `json:"back,omitempty"`
	// Stage is the one under way. Written is set once the control plane serves it, and only restarts remain.
	Stage   string `json:"stage"`
	Written bool   `json:"written,omitempty"`
	// Signed is set once the new issuer may have signed, even if the job has had to go back to an earlier stage.
	Signed bool `json:"signed,omitempty"`
	// Peers are the clusters that rotate in step with this one, by ID.
	Peers map[string]Peer `json:"peers,omitempty"`
}

// FormatVersion is that of the jobs which this program writes.
const FormatVersion = 1

// WithoutOthersKeys returns the job without the issuers that it holds for its peers.
func (j Job) WithoutOthersKeys() Job {
	j.Peers = maps.Clone(j.Peers)
	for id, peer := range j.Peers {
		j.Peers[id] = Peer{Old: peer.Old}
	}
	return j
}

// Stages lists the job's, in the order in which they run.
func (j Job) Stages() []string {
	if j.What == Issuer || j.Short {
		return []string{SwitchIssuer}
	}
	return []string{TrustBoth, SwitchIssuer, DropOld}
}

// Name is what a stage is called. On the way back, each undoes the one that mirrors it.
func (j Job) Name(stage string) string {
	if !j.Back {
		return stage
	}
	stages := j.Stages()
	return "undo-" + stages[len(stages)-1-slices.Index(stages, stage)]
}

func (j Job) ends() (from, to identity.Pair) {
	// A stored job can hold the key's file as it was given.
	j.New.IssuerKey = identity.KeyAlone(j.New.IssuerKey)
	if j.Back {
		return j.New, j.Old
	}
	return j.Old, j.New
}

func without(certificates, others []*x509.Certificate) []*x509.Certificate {
	return slices.DeleteFunc(slices.Clone(certificates), func(c *x509.Certificate) bool {
		return slices.ContainsFunc(others, c.Equal)
	})
}

// Both is the bundle with the old anchors and the new.
func (j Job) Both() string {
	added := without(identity.Parse(j.New.Anchor), identity.Parse(j.Old.Anchor))
	if len(added) == 0 {
		return j.Old.Anchor
	}
	// Istio accepts a new bundle only if the text of the old one is part of it, or the other way round.
	return strings.TrimSpace(j.Old.Anchor) + "\n" + identity.Encode(added...)
}

// Wanted is the identity that the control plane has during the present stage.
func (j Job) Wanted() identity.Pair {
	from, to := j.ends()
	switch {
	case len(j.Stages()) == 1 || j.Stage == DropOld:
		return to
	case j.Stage == TrustBoth:
		from.Anchor = j.Both()
		return from
	}
	to.Anchor = j.Both()
	return to
}

// Accepts reports whether a bundle will do for the present stage.
func (j Job) Accepts(bundle string) bool {
	held, wanted := identity.Parse(bundle), identity.Parse(j.Wanted().Anchor)
	leaving := without(identity.Parse(j.Both()), wanted)
	return len(without(wanted, held)) == 0 && len(without(leaving, held)) == len(leaving)
}

// switched reports whether an issuer has left the anchors that the job leaves.
func (j Job) switched(issuer string) bool {
	from, to := j.ends()
	if j.What == Issuer {
		return !identity.Same(issuer, from.Issuer)
	}
	chain, kept := identity.Parse(issuer), identity.Parse(to.Anchor)
	return identity.Same(issuer, to.Issuer) ||
		checks.SignedBy(chain, kept) && !checks.SignedBy(chain, without(identity.Parse(from.Anchor), kept))
}

// Reversed returns the job that takes this one back, from where the cluster stands. Its stage is empty if nothing has
// changed yet.
func (j Job) Reversed(live identity.Pair) Job {
	// Proxies keep their certificates from an issuer that somebody has taken away again.
	switched := j.switched(live.Issuer) || j.Stage != TrustBoth || j.Signed
	untouched := !j.Written && identity.Same(live.Anchor, j.Old.Anchor)
	j.Back, j.Written, j.Stage = true, false, DropOld
	switch {
	case j.What == Issuer:
		j.Stage = SwitchIssuer
	case len(without(identity.Parse(j.Old.Anchor), identity.Parse(live.Anchor))) > 0:
		j.Stage = TrustBoth
	case switched:
		j.Stage = SwitchIssuer
	case untouched:
		j.Stage = ""
	}
	return j
}

// Advanced returns the job at its next stage, which is empty after the last.
func (j Job) Advanced() Job {
	stages := append(j.Stages(), "")
	j.Stage, j.Written = stages[slices.Index(stages, j.Stage)+1], false
	return j
}

// Passed reports whether a stage lies behind.
func (j Job) Passed(stage string) bool {
	return j.Stage == "" || slices.Index(j.Stages(), stage) < slices.Index(j.Stages(), j.Stage)
}

// Reached says why the cluster is not where the job ends, or returns nil.
func (j Job) Reached(live identity.Pair) error {
	_, to := j.ends()
	j.Stage = DropOld
	if !j.Accepts(live.Anchor) || !identity.Same(live.Issuer, to.Issuer) && !j.switched(live.Issuer) {
		return errors.New("the cluster's trust anchors or its issuer are not the ones that were written; something " +
			"else changes them")
	}
	return nil
}
