// Package rotate holds the rules for replacing a mesh's issuer or trust anchor, so that at no moment does a running
// proxy distrust the issuer of another. It takes values and returns values.
package rotate

import (
	"crypto/x509"
	"maps"
	"slices"
	"strings"

	"github.com/meshctl/meshctl/checks"
	"github.com/meshctl/meshctl/internal/identity"
	"github.com/meshctl/meshctl/internal/rules/certmanager"
	"github.com/meshctl/meshctl/model"
)

// The stages of an anchor's rotation. An issuer's has only the second.
const (
	TrustBoth    = "trust-both"
	SwitchIssuer = "switch-issuer"
	DropOld      = "drop-old"
)

// Requesting comes before them if somebody else has to sign the new issuer.
const Requesting = "request"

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
	// Short is set if the old anchor or its issuer had expired, so that there was no trust to keep.
	Short bool `json:"short,omitempty"`
	// Lapsed is set if the old issuer had expired. Proxies whose own certificates have too cannot ask for new ones.
	Lapsed bool `json:"lapsed,omitempty"`
	// SelfSigned is set if the control plane had made the old CA for itself.
	SelfSigned bool `json:"selfSigned,omitempty"`
	// Back is set by an abort, which is the same rotation from New to Old.
	Back bool `json:"back,omitempty"`
	// Stage is the last that was begun. Written says that the signers restarted with its identity just before the job
	// was stored. Both count only for as long as the cluster has that identity.
	Stage   string `json:"stage"`
	Written bool   `json:"written,omitempty"`
	// Signed is set once the new issuer may have signed, even if the job has had to go back to an earlier stage.
	Signed bool `json:"signed,omitempty"`
	// Peers are the clusters that rotate in step with this one, by ID.
	Peers map[string]Peer `json:"peers,omitempty"`
	// Request is a signing request for the new issuer's key. The job waits until it has the certificate.
	Request string `json:"request,omitempty"`
	// Renews is set if cert-manager makes the new anchor, which is unknown until it has.
	Renews bool `json:"renews,omitempty"`
	// Spare is the Secret, beside cert-manager's CA, in which that CA's old and new content wait.
	Spare model.Ref `json:"spare,omitzero"`

	// nextCA is the new content, until the spare has it.
	nextCA identity.Pair
	// recovered is set if the job's Secret is gone, and this is the run record's copy.
	recovered bool
}

// A job has the second format version only if a program that knows the first alone would misread it.
const firstVersion, latestVersion = 1, 2

// Begun reports whether this is a job at all.
func (j Job) Begun() bool { return j.FormatVersion != 0 }

// Generating is the note on a job whose anchor meshctl has made.
func (j Job) Generating() string {
	if j.Spare.Name != "" {
		return "This generates a new trust anchor for cert-manager to sign with. Its key is also saved " +
			"beside the backup."
	}
	return "This generates a new trust anchor and an issuer. The anchor's key is saved beside the backup, and stays " +
		"out of the cluster."
}

// AwaitsIssuer reports whether the job waits for the certificate of its request.
func (j Job) AwaitsIssuer() bool { return j.Request != "" && j.New.Issuer == "" && !j.Back }

func (j Job) awaitsAnchor() bool { return j.Renews && j.New.Anchor == "" && !j.Back }

// WithoutOthersKeys returns the job without the issuers that it holds for its peers.
func (j Job) WithoutOthersKeys() Job {
	j.Peers = maps.Clone(j.Peers)
	for id, peer := range j.Peers {
		j.Peers[id] = Peer{Old: peer.Old, Context: peer.Context}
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
	// A job holds the files as they were given, and one can have both the certificate and the key.
	if j.New.IssuerKey = identity.KeyAlone(j.New.IssuerKey); strings.Contains(j.New.Issuer, "PRIVATE KEY") {
		j.New.Issuer = identity.Encode(identity.Parse(j.New.Issuer)...)
	}
	if j.Back {
		return j.New, j.Old
	}
	return j.Old, j.New
}

// Both is the bundle with the old anchors and the new.
func (j Job) Both() string {
	added := identity.Without(identity.Parse(j.New.Anchor), identity.Parse(j.Old.Anchor))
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
	case len(j.Stages()) == 1 || j.Stage == DropOld || j.Stage == "":
		return to
	case j.Stage == TrustBoth:
		from.Anchor = j.Both()
		return from
	}
	to.Anchor = j.Both()
	return to
}

// moving returns the anchors that the job leaves, and those that it brings.
func (j Job) moving() (leaving, arriving []*x509.Certificate) {
	from, to := j.ends()
	was, next := identity.Parse(from.Anchor), identity.Parse(to.Anchor)
	return identity.Without(was, next), identity.Without(next, was)
}

// trust says which anchors the present stage needs, and which it must be rid of. The rest are others' business.
func (j Job) trust() certmanager.Trust {
	_, to := j.ends()
	leaving, arriving := j.moving()
	bundle := identity.Parse(j.Wanted().Anchor)
	t := certmanager.Trust{Leaving: identity.Without(leaving, bundle)}
	for _, c := range bundle {
		stays := slices.ContainsFunc(arriving, c.Equal) || signs(c, to.Issuer) && !slices.ContainsFunc(leaving, c.Equal)
		if stays {
			t.Arriving = append(t.Arriving, c)
		}
		// A new anchor that was in the bundle from the start is known only by not being the old signer.
		if stays || slices.ContainsFunc(leaving, c.Equal) || to.Issuer == "" && len(arriving) == 0 {
			t.Wanted = append(t.Wanted, c)
		}
	}
	if len(t.Arriving) == 0 {
		t.Arriving = identity.Without(t.Wanted, leaving)
	}
	return t
}

func signs(anchor *x509.Certificate, issuer string) bool {
	return checks.SignedBy(identity.Parse(issuer), []*x509.Certificate{anchor})
}

// Accepts reports whether a bundle will do for the present stage.
func (j Job) Accepts(bundle string) bool {
	held, t := identity.Parse(bundle), j.trust()
	return len(identity.Without(t.Wanted, held)) == 0 && len(identity.Without(t.Leaving, held)) == len(t.Leaving)
}

// lastSigners returns the anchors that may sign the issuer at the job's end.
func (j Job) lastSigners() []*x509.Certificate {
	if j.Back {
		return signersOf(j.Old)
	}
	return identity.Parse(j.New.Anchor)
}

// switched reports whether an issuer is one that the job leads to.
func (j Job) switched(issuer string) bool {
	from, to := j.ends()
	if j.What == Issuer {
		return !identity.Same(issuer, from.Issuer)
	}
	leaving, _ := j.moving()
	chain, kept := identity.Parse(issuer), j.lastSigners()
	// Anchors that share a key both sign every issuer, and then only the old one is told apart.
	return identity.Same(issuer, to.Issuer) || checks.SignedBy(chain, kept) &&
		(!checks.SignedBy(chain, leaving) || !j.Back && !identity.Same(issuer, from.Issuer))
}

// Reversed returns the job that takes this one back, from where the cluster stands. Its stage is empty if nothing has
// changed yet.
func (j Job) Reversed(live identity.Pair) Job {
	// Proxies keep their certificates from an issuer that somebody has taken away again.
	switched := j.switched(live.Issuer) || j.Stage != TrustBoth || j.Signed
	untouched := !j.Written && !j.Renews && identity.Same(live.Anchor, j.Old.Anchor)
	unbegun := j.AwaitsIssuer() || j.awaitsAnchor()
	j.Back, j.Written, j.Stage = true, false, DropOld
	switch {
	case unbegun:
		j.Stage = ""
	case j.What == Issuer:
		j.Stage = SwitchIssuer
	case len(identity.Without(j.trust().Wanted, identity.Parse(live.Anchor))) > 0:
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
