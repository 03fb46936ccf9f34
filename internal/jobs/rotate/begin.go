package rotate

import (
	"bytes"
	"cmp"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/meshctl/meshctl/checks"
	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/identity"
	"github.com/meshctl/meshctl/model"
)

// ErrNothingToDo says that the mesh has the given certificates already.
var ErrNothingToDo = errors.New("the mesh has these certificates already")

// Obstacle is a reason not to begin that lies in the cluster, and not in the request.
type Obstacle struct{ model.Finding }

func (o Obstacle) Error() string { return o.Message }

func invalid(live Live, message, advice string) error {
	return Obstacle{
		model.Finding{
			Code: model.InvalidIdentity, Severity: model.Blocker, Object: live.IssuerRef, Message: message,
		}.Advised(advice),
	}
}

// SignedElsewhere blocks a rotation of a control plane that signs nothing, whatever Secrets lie beside it.
func SignedElsewhere(m *cleanup.Mesh) model.Findings {
	for _, plane := range m.ControlPlanes() {
		if at := slices.IndexFunc(plane.Objects, m.Profile.Rotation.Delegating.Any); at >= 0 {
			o := plane.Objects[at]
			return model.Findings{model.Finding{
				Code: model.MissingPrerequisite, Severity: model.Blocker, Object: o.Ref,
				Message: o.String() + " has its own CA turned off, so another program signs the proxies' certificates.",
			}.Advised("Rotate the CA of that program, such as istio-csr's Issuer.")}
		}
	}
	return nil
}

// Unrenewed blocks a job that has yet to change the issuer, while revocation lists lie beside that.
// Only their signers could renew them, and dropping them would let revoked certificates back in.
func (j Job) Unrenewed(live Live) model.Findings {
	if live.Revocations == "" || j.switched(live.Issuer) {
		return nil
	}
	return model.Findings{model.Finding{
		Code: model.MissingPrerequisite, Severity: model.Blocker, Object: live.IssuerRef,
		Message: fmt.Sprintf("%s holds revocation lists in %s. The control plane does not start unless each "+
			"certificate of its chain has signed one, and the next issuer has not.", live.IssuerRef, live.Revocations),
	}.Advised("Take that key out for the rotation, and afterwards put in lists from the new chain.")}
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
func Begin(
	profile *model.Profile, what string, live Live, given identity.Pair, now time.Time, validity time.Duration,
) (job Job, generated *identity.Pair, err error) {
	job = Job{FormatVersion: FormatVersion, What: what, Old: live.Pair, SelfSigned: live.SelfSigned}
	anchors, chain := identity.Parse(live.Anchor), identity.Parse(live.Issuer)
	if len(anchors) == 0 || len(chain) == 0 {
		return job, nil, invalid(live, "The cluster holds no trust anchor and issuer of "+profile.Title+
			" that can be read.",
			"If a CA outside the cluster signs for it, rotate there. Otherwise restore them first.")
	}
	signers := slices.DeleteFunc(slices.Clone(anchors), func(c *x509.Certificate) bool {
		return !checks.SignedBy(chain, []*x509.Certificate{c})
	})
	expired := len(signers) > 0 && !slices.ContainsFunc(signers, func(c *x509.Certificate) bool {
		return c.NotAfter.After(now)
	})
	anchorName, _ := names(profile)
	next := given
	switch {
	case what == Issuer && expired:
		return job, nil, invalid(live, "The trust anchor has expired, so no issuer under it would be accepted.",
			"Use meshctl rotate anchor.")
	case what == Issuer:
		next.Anchor, next.AnchorKey = live.Anchor, cmp.Or(given.AnchorKey, live.AnchorKey)
	case given.Anchor != "":
	case live.AnchorOwner != "" && len(anchors) > 1:
		next.Anchor = identity.Encode(newest(anchors, signers))
	case live.AnchorOwner+live.IssuerOwner != "":
		return job, nil, Obstacle{live.firstMove()}
	default:
		if generated, err = identity.NewAnchor(anchorName, now); err != nil {
			return job, nil, err
		}
		next = *generated
	}
	job.Lapsed = what == Issuer && chain[0].NotAfter.Before(now)
	if what == Anchor {
		job.Short = expired
		next.Anchor = successor(anchors, signers, identity.Parse(next.Anchor), next.Issuer)
	}
	unchanged := len(without(anchors, identity.Parse(next.Anchor)))+len(without(identity.Parse(next.Anchor),
		anchors)) == 0
	if unchanged && (identity.Same(next.Issuer, live.Issuer) || what == Anchor && next.Issuer == "") {
		return job, nil, ErrNothingToDo
	}
	if err := giveIssuer(live, &next, nextIssuer(profile, live, now, validity), now); err != nil {
		return job, nil, err
	}
	next.AnchorKey = ""
	job.New, job.Stage = next, job.Stages()[0]
	return job, generated, nil
}

func names(profile *model.Profile) (anchor, issuer string) {
	if id := profile.Identity; id != nil {
		return id.AnchorName, id.IssuerName
	}
	return "root." + profile.Name, "issuer." + profile.Name
}

// newest is the anchor that somebody has added to a bundle: the latest, and among equals one that signs nothing yet.
func newest(anchors, signers []*x509.Certificate) *x509.Certificate {
	return slices.MaxFunc(append(without(anchors, signers), signers...), func(a, b *x509.Certificate) int {
		return a.NotBefore.Compare(b.NotBefore)
	})
}

// successor is the bundle at the end: the given anchors in place of those that sign now. Others, such as another
// cluster's, stay.
func successor(anchors, signers, given []*x509.Certificate, issuer string) string {
	// A bundle that is given with the old anchor in it still means to leave that.
	hasOthers := len(without(given, signers)) > 0
	given = slices.DeleteFunc(given, func(c *x509.Certificate) bool {
		signsNext := checks.SignedBy(identity.Parse(issuer), []*x509.Certificate{c})
		return slices.ContainsFunc(signers, c.Equal) && !signsNext && hasOthers
	})
	return identity.Encode(append(without(without(anchors, signers), given), given...)...)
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

func giveIssuer(live Live, next *identity.Pair, template identity.Template, now time.Time) error {
	switch {
	case live.IssuerOwner != "" && next.Issuer+next.AnchorKey != "":
		return fmt.Errorf("%s writes the issuer, and would replace one that is given here; change it there",
			live.IssuerOwner)
	case live.IssuerOwner != "":
		return nil
	case next.Issuer == "" && next.AnchorKey == "":
		return errors.New("a new issuer must be signed with the anchor's key, which the cluster does not hold; " +
			"give --anchor-key, which an install saves beside its backup, or --issuer-cert and --issuer-key")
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

// Matches reports whether the files that were given are those of the job.
func (j Job) Matches(given identity.Pair) bool {
	return len(without(identity.Parse(given.Anchor), identity.Parse(j.Both()))) == 0 &&
		(given.Issuer == "" || identity.Same(given.Issuer, j.New.Issuer))
}
