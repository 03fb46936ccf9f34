package rotate

import (
	"bytes"
	"cmp"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/meshctl/meshctl/checks"
	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/identity"
	"github.com/meshctl/meshctl/internal/jobs"
	"github.com/meshctl/meshctl/model"
)

// ErrNothingToDo says that the mesh has the given certificates already.
var ErrNothingToDo = errors.New("the mesh has these certificates already")

func invalid(live Live, message, advice string) error {
	return jobs.Obstacle{Finding: jobs.Blocker(model.InvalidIdentity, live.IssuerRef, message, advice)}
}

// CheckGiven judges the files by themselves, before anything is compared with the cluster.
func CheckGiven(profile *model.Profile, what string, given identity.Pair, now time.Time) error {
	switch {
	case (given.Issuer == "") != (given.IssuerKey == ""):
		return errors.New("--issuer-cert and --issuer-key belong together")
	case what == Anchor && given.Anchor == "" && given.Issuer+given.AnchorKey != "":
		return errors.New("--anchor-cert is missing; a generated anchor has signed no issuer, and has a key of its own")
	case given.Issuer != "" && given.AnchorKey != "":
		return errors.New("--anchor-key is only for signing a new issuer; leave it out with --issuer-cert")
	}
	anyKey := profile.Identity == nil
	if err := identity.CheckAnchors(given.Anchor, now, anyKey); err != nil && given.Anchor != "" {
		return fmt.Errorf("--anchor-cert: %w", err)
	}
	if err := identity.CheckIssuer(given.Issuer, given.IssuerKey, now, anyKey); err != nil && given.Issuer != "" {
		return fmt.Errorf("--issuer-cert: %w", err)
	}
	if given.Anchor != "" && given.Issuer != "" && !checks.SignedBy(identity.Parse(given.Issuer),
		identity.Parse(given.Anchor)) {
		return errors.New("--issuer-cert: it does not chain to --anchor-cert")
	}
	return nil
}

// Begin makes a job. What is not given is generated, and a generated anchor comes back with its key.
func (s Snapshot) Begin() (job Job, generated *identity.Pair, err error) {
	profile, live, now := s.Mesh.Profile, s.Live, s.Inv.Time
	if refusal := SignedElsewhere(s.Mesh); refusal != nil {
		return job, nil, jobs.Obstacle{Finding: refusal[0]}
	}
	if s.Given.IssuerKey == "" && identity.Matches(s.Given.Issuer, live.IssuerKey) {
		// This is how the command that ended a job with a signing request reads when it is run again.
		s.Given.IssuerKey = live.IssuerKey
	}
	if err := cmp.Or(s.Share.Obstacle, CheckGiven(profile, s.What, s.Given, now)); err != nil {
		return job, nil, err
	}
	job = Job{
		FormatVersion: firstVersion, What: s.What, Old: live.Pair, SelfSigned: live.SelfSigned, Peers: s.Share.Peers,
	}
	chain := identity.Parse(live.Issuer)
	if len(identity.Parse(live.Anchor)) == 0 || len(chain) == 0 {
		return job, nil, invalid(live,
			"The cluster holds no trust anchor and issuer of "+profile.Title+" that can be read.",
			"If a CA outside the cluster signs for it, rotate there. Otherwise restore them first.")
	}
	if len(signersOf(job.Old)) == 0 && s.Chain.Root != nil {
		// cert-manager has renewed the anchor, and the bundle has lost the old one.
		job.Old.Anchor = strings.TrimSpace(live.Anchor) + "\n" + live.IssuerRoot
	}
	anchors, signers := identity.Parse(job.Old.Anchor), signersOf(job.Old)
	expired := len(signers) > 0 && !slices.ContainsFunc(signers, func(c *x509.Certificate) bool {
		return c.NotAfter.After(now)
	})
	next := cmp.Or(s.Given, s.Share.Next)
	if s.What == Issuer {
		next.Anchor, next.AnchorKey = live.Anchor, cmp.Or(next.AnchorKey, live.AnchorKey)
		job.Lapsed, err = chain[0].NotAfter.Before(now), s.checkAnchorStays(expired)
	} else if next.Anchor == "" {
		next, generated, err = s.nextAnchor(&job)
	}
	if err != nil {
		return job, nil, err
	}
	if s.What == Anchor && !job.Renews {
		job.Short, job.nextCA = expired || chain[0].NotAfter.Before(now), next
		next.Anchor = successor(anchors, signers, identity.Parse(next.Anchor), next.Issuer)
	}
	bundle := identity.Parse(next.Anchor)
	if len(identity.Without(anchors, bundle))+len(identity.Without(bundle, anchors)) == 0 &&
		(sameLeaf(next.Issuer, live.Issuer) || s.What == Anchor && next.Issuer == "") {
		return job, nil, ErrNothingToDo
	}
	if err := s.giveIssuer(&job, &next); err != nil {
		return job, nil, err
	}
	if job.New, job.Stage = next.Stored(), job.Stages()[0]; job.Request != "" || job.Spare.Name != "" {
		job.FormatVersion = latestVersion
	}
	if s.What == Issuer && live.IssuerOwner != "" && s.Chain.Issuer == nil && job.renewed(s) {
		// Only the restart is left, so any issuer counts as the new one.
		job.Old.Issuer = ""
	}
	return job, cmp.Or(generated, s.Share.Generated), nil
}

func signersOf(p identity.Pair) []*x509.Certificate {
	return slices.DeleteFunc(identity.Parse(p.Anchor), func(c *x509.Certificate) bool { return !signs(c, p.Issuer) })
}

// checkAnchorStays says why there can be no new issuer under the same anchor.
func (s Snapshot) checkAnchorStays(expired bool) error {
	const advice = "Use meshctl rotate anchor."
	if ca := identity.Parse(s.Chain.Anchor()); len(ca) > 0 && !signs(ca[0], s.Live.Issuer) {
		return invalid(s.Live, s.Chain.CA.String()+" holds another anchor by now, which would sign the next issuer.",
			advice)
	} else if expired {
		return invalid(s.Live, "The trust anchor has expired, so no issuer under it would be accepted.", advice)
	}
	return nil
}

// foundAnchor returns a new anchor that a controller has been given or has made already, or "".
func (s Snapshot) foundAnchor(old identity.Pair) string {
	found, anchors, signers := identity.Parse(s.Chain.Anchor()), identity.Parse(s.Live.Anchor), signersOf(old)
	if len(found) == 0 && s.Live.AnchorOwner != "" && s.Live.Own == "" && len(anchors) > 1 {
		found = append(found, newest(anchors, signers))
	}
	return identity.Encode(identity.Without(found, signers)...)
}

// nextAnchor finds or makes the new anchor of a request that gives none.
func (s Snapshot) nextAnchor(job *Job) (next identity.Pair, generated *identity.Pair, err error) {
	live, ca := s.Live, identity.Parse(s.Chain.Anchor())
	owned := live.AnchorOwner != "" && s.Chain.Bundle == nil && !s.usesExtraAnchors()
	switch found := s.foundAnchor(job.Old); {
	case found != "":
		return identity.Pair{Anchor: found}, nil, nil
	case owned || live.IssuerOwner != "" && len(ca) == 0:
		return next, nil, s.firstMove()
	case live.AnchorOwner+live.IssuerOwner != "" && s.Share.InStep > 0:
		return next, nil, invalid(live, "Other clusters share the anchor, and each would get a new one of its own.",
			"Make one for all, and give it with --anchor-cert and --anchor-key.")
	case s.CSRFile != "":
		return next, nil, errors.New("--csr is for an anchor whose key is elsewhere; give that with --anchor-cert")
	case s.Chain.Root != nil:
		job.Renews = true
		return next, nil, nil
	}
	name, _ := names(s.Mesh.Profile)
	generated, err = identity.NewAnchor(name, s.Inv.Time)
	return *generated, generated, err
}

// renewed reports whether a signer has been running since before its issuer was last written.
func (j Job) renewed(s Snapshot) bool {
	secret := s.Inv.Get(s.Live.IssuerRef.Key())
	return len(cleanup.Workloads(s.Inv, func(pod *model.Object) bool {
		return j.Reloads(s.Inv, s.Mesh, pod) && secret != nil && pod.Created.Before(secret.Written)
	})) > 0
}

func names(profile *model.Profile) (anchor, issuer string) {
	if id := profile.Identity; id != nil {
		return id.AnchorName, id.IssuerName
	}
	return "root." + profile.Name, "issuer." + profile.Name
}

// newest is the anchor that somebody has added to a bundle: the latest, and among equals one that signs nothing yet.
func newest(anchors, signers []*x509.Certificate) *x509.Certificate {
	return slices.MaxFunc(append(identity.Without(anchors, signers), signers...), func(a, b *x509.Certificate) int {
		return a.NotBefore.Compare(b.NotBefore)
	})
}

// successor is the bundle at the end: the given anchors in place of those that sign now. Others, such as another
// cluster's, stay.
func successor(anchors, signers, given []*x509.Certificate, issuer string) string {
	// A bundle that is given with the old anchor in it still means to leave that.
	hasOthers := len(identity.Without(given, signers)) > 0
	given = slices.DeleteFunc(given, func(c *x509.Certificate) bool {
		signsNext := checks.SignedBy(identity.Parse(issuer), []*x509.Certificate{c})
		return slices.ContainsFunc(signers, c.Equal) && !signsNext && hasOthers
	})
	return identity.Encode(append(identity.Without(identity.Without(anchors, signers), given), given...)...)
}

// nextIssuer describes a generated issuer. It is like the one that it replaces, unless that is a root itself.
func nextIssuer(profile *model.Profile, live Live, now time.Time, validity time.Duration) identity.Template {
	_, name := names(profile)
	template := identity.Named(name, now.AddDate(max(profile.Rotation.IssuerYears, 1), 0, 0).Sub(now))
	if chain := identity.Parse(live.Issuer); len(chain) > 0 && !bytes.Equal(chain[0].RawSubject, chain[0].RawIssuer) {
		usual := template.Lifetime
		// The old one's lifetime was not its own if its anchor's end cut it short.
		if template = identity.Like(chain[0]); slices.ContainsFunc(identity.Parse(live.Anchor),
			func(anchor *x509.Certificate) bool { return anchor.NotAfter.Equal(chain[0].NotAfter) }) {
			template.Lifetime = max(template.Lifetime, usual)
		}
	}
	template.Lifetime = cmp.Or(validity, template.Lifetime)
	return template
}

func (s Snapshot) giveIssuer(job *Job, next *identity.Pair) (err error) {
	live, now := s.Live, s.Inv.Time
	template := nextIssuer(s.Mesh.Profile, live, now, s.Validity)
	// The CA's Secret is the job's to write unless cert-manager does.
	writesCA := s.What == Anchor && s.Chain.CA != nil && s.Chain.Root == nil && next.AnchorKey != ""
	makesIssuer := next.Issuer+s.CSRFile != "" || s.Validity != 0 || next.AnchorKey != "" && !writesCA
	switch {
	case live.IssuerOwner != "" && makesIssuer:
		return fmt.Errorf("%s writes the issuer, and would replace one that is made here; change it there",
			live.IssuerOwner)
	case writesCA && !identity.Matches(job.nextCA.Anchor, next.AnchorKey):
		return errors.New("--anchor-key: it is not the key of the first certificate in --anchor-cert")
	case live.IssuerOwner != "":
		if writesCA || job.Renews {
			job.Spare = spareBeside(s.Chain.CA)
		}
		return nil
	case s.CSRFile != "":
		job.Request, next.IssuerKey, err = identity.Request(template)
		return err
	case next.Issuer == "" && next.AnchorKey == "":
		return errors.New("a new issuer must be signed with the anchor's key, which the cluster does not hold; " +
			"give --anchor-key, which an install saves beside its backup, or --issuer-cert and --issuer-key, or --csr")
	case next.Issuer == "":
		if err := next.Delegate(template, now); err != nil {
			return fmt.Errorf("--anchor-key: %w", err)
		}
	}
	if !checks.SignedBy(identity.Parse(next.Issuer), identity.Parse(next.Anchor)) {
		return invalid(live, "The new issuer does not chain to the mesh's trust anchors.",
			"To replace the anchor as well, use meshctl rotate anchor.")
	}
	return nil
}
