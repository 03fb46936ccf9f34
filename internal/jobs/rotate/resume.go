package rotate

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/meshctl/meshctl/checks"
	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/identity"
	"github.com/meshctl/meshctl/internal/jobs"
	"github.com/meshctl/meshctl/model"
)

// Recorded is what a run record says of a job. The zero value stands for no record.
type Recorded struct {
	// Job has no keys. It has no format version if an earlier release wrote the record.
	Job          Job
	Stage, Phase string
}

// Closing reports whether only the record of a job is left.
func (s Snapshot) Closing(r Recorded) bool {
	return !s.Stored.Begun() && r.Phase == FinishPhase
}

// Find returns the job that is under way: from its Secret or, if that is gone, from its run record. The job has no
// format version if there is none, or if it had changed nothing.
func (s Snapshot) Find(r Recorded) (Job, error) {
	job := r.Job
	switch {
	case s.Stored.Begun():
		job = s.Stored
		job.Signed = job.Signed || r.Job.Signed
		return job, nil
	case !job.Begun():
		// Without a copy, it is known only how far the job may have got.
		if r.Stage == "" || r.Phase == FinishPhase || r.Phase == OpeningPhase ||
			r.Stage == TrustBoth && len(identity.Parse(s.Live.Anchor)) == 1 {
			return job, nil
		}
		return job, jobs.Obstacle{Finding: *s.stuck(s.Secret().String() + " has been deleted")}
	case job.Stage == "" && len(s.Mesh.ControlPlanes()) == 0,
		job.Stage == "" && job.Accepts(s.Live.Anchor) && (job.Back || job.switched(s.Live.Issuer)):
		return job, nil
	case job.AwaitsIssuer() && !s.Abort && s.CSRFile == "":
		return job, jobs.Obstacle{Finding: jobs.Blocker(model.InvalidIdentity, s.Secret(),
			"The key of the signing request was lost with "+s.Secret().String()+".",
			"Make a new request with --csr, or end the job:", "meshctl", "rotate", job.What, s.Mesh.Profile.Name,
			"--abort")}
	case job.Stage == "":
		job.Stage = job.Stages()[len(job.Stages())-1]
	case job.Untouched(s.Live.Pair) && s.Spare == nil:
		return Job{}, nil
	}
	// Nothing says any more when its stage was written, so that is done again.
	job.Written, job.recovered = false, true
	return job, nil
}

// Resume sets the request against a job that is under way, and returns the goal from here on.
func (s Snapshot) Resume(job Job) (Job, error) {
	blocker := func(code model.Code, message, advice string, flags ...string) error {
		command := append([]string{"meshctl", "rotate", job.What, s.Mesh.Profile.Name}, flags...)
		return jobs.Obstacle{Finding: jobs.Blocker(code, s.Secret(), message, advice, command...)}
	}
	job, err := s.receive(job.following(s).WithKeysFrom(s.Live.Pair, s.Given))
	switch {
	case err != nil:
		return job, err
	case job.Stage == "" && !s.Stored.Begun() && s.Abort && !job.Back:
		return job, s.TooLate(job.What)
	case job.Stage == "" && !s.Stored.Begun():
		return job, nil
	case job.What != s.What || !s.Abort && !job.Matches(s.Given) || s.CSRFile != "" && job.Request == "":
		return job, blocker(model.JobInProgress, "A rotation of the "+job.What+" to other certificates is under way.",
			"Finish it, or add --abort to take it back:")
	case job.Back && !s.Abort:
		return job, blocker(model.JobInProgress, "A rotation is being taken back.", "Finish that first:", "--abort")
	case s.Abort && job.Short:
		return job, blocker(model.InvalidIdentity, "There is no way back: the old certificates have expired.",
			"Finish the rotation:")
	case job.awaitsAnchor() && s.Chain.Root != nil && s.Chain.Root.Issuing:
		// Which way is open shows only once cert-manager has finished.
		return job, nil
	}
	next, other, flags := job, job.Reversed(s.Live.Pair), []string{"--abort"}
	if s.Abort && !job.Back {
		next, other, flags = other, next, nil
	}
	switch why := s.impassable(next); {
	case why == "":
		return next, nil
	case job.Back || s.impassable(other) != "":
		return job, jobs.Obstacle{Finding: *s.stuck(why)}
	default:
		return job, blocker(model.InvalidIdentity, "The rotation cannot go this way: "+why+".",
			"Go the other way, and then rotate afresh:", flags...)
	}
}

// TooLate refuses the abort of a rotation whose run was stopped after its last change. Success would read as if the
// old certificates were back.
func (s Snapshot) TooLate(what string) error {
	return jobs.Obstacle{Finding: jobs.Blocker(model.JobInProgress, s.Secret(),
		"There is no way back: the interrupted run had finished the rotation, and the new certificates are in force.",
		"Close it now on the same clusters, which rotates nothing:", "meshctl", "rotate", what, s.Mesh.Profile.Name)}
}

// following returns the job with what has been made since it was stored: an anchor that it asked cert-manager for, or
// an issuer that somebody has put in place of one of its own.
func (j Job) following(s Snapshot) Job {
	live, old := s.Live, identity.Parse(j.Old.Anchor)
	if made := identity.Without(identity.Parse(s.Chain.Anchor()), old); j.awaitsAnchor() && len(made) > 0 {
		j.New.Anchor = successor(old, signersOf(j.Old), made, "")
	}
	if chain := identity.Parse(j.Old.Issuer); j.What == Issuer && len(chain) > 0 && !j.Back &&
		!j.switched(live.Issuer) && chain[0].NotAfter.Before(s.Inv.Time) {
		j.Lapsed = true
	}
	if j.What == Issuer || live.IssuerOwner != "" || identity.Same(live.Issuer, j.Old.Issuer) ||
		identity.Same(live.Issuer, j.New.Issuer) {
		return j
	}
	forward := j
	forward.Back = false
	if forward.switched(live.Issuer) && !checks.SignedBy(identity.Parse(live.Issuer), signersOf(j.Old)) {
		j.New.Issuer, j.New.IssuerKey = live.Issuer, live.IssuerKey
	} else if checks.SignedBy(identity.Parse(live.Issuer), old) {
		j.Old.Issuer, j.Old.IssuerKey = live.Issuer, live.IssuerKey
	}
	return j
}

// receive gives a job that waits for its issuer the certificate that was made from its request.
func (s Snapshot) receive(job Job) (Job, error) {
	if !job.AwaitsIssuer() || s.Given.Issuer == "" || s.Abort || job.New.IssuerKey == "" {
		return job, nil
	}
	err := identity.CheckIssuer(s.Given.Issuer, job.New.IssuerKey, s.Inv.Time, s.Mesh.Profile.Identity == nil)
	switch {
	case len(identity.Parse(s.Given.Issuer)) > 0 && !identity.Matches(s.Given.Issuer, job.New.IssuerKey):
		err = errors.New("it was not made from the job's request; sign that, or take the job back with --abort")
	case err == nil && !checks.SignedBy(identity.Parse(s.Given.Issuer), identity.Parse(job.New.Anchor)):
		err = fmt.Errorf("it does not chain to %s; put any intermediates after it", Describe(job.New.Anchor))
	}
	if err != nil {
		return job, fmt.Errorf("--issuer-cert: %w", err)
	}
	job.New.Issuer = s.Given.Issuer
	return job, nil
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

// impassable says why a job cannot put in force an issuer that it has yet to, or returns "".
func (s Snapshot) impassable(j Job) string {
	j = j.rewound(s.Live.Pair)
	_, to := j.ends()
	chain := identity.Parse(to.Issuer)
	switch {
	case j.Stage == "":
	case s.Live.IssuerOwner != "" && j.Back && j.What == Issuer && !identity.Same(s.Live.Issuer, to.Issuer):
		return s.Live.IssuerOwner + " has replaced the old issuer, and cannot make it again"
	case s.Live.IssuerOwner != "" && j.Back && j.What == Anchor && j.irrevocable(s) != "":
		return j.irrevocable(s)
	case s.Live.IssuerOwner != "":
	case to.IssuerKey == "" || j.Wanted().IssuerKey == "":
		return "the key of the issuer that it leads to was lost with the job's Secret"
	case len(chain) > 0 && chain[0].NotAfter.Before(s.Inv.Time) && !identity.Same(to.Issuer, s.Live.Issuer):
		return "the issuer that it leads to has expired"
	}
	return ""
}

// irrevocable says why cert-manager cannot be brought back to the old anchor, or returns "".
func (j Job) irrevocable(s Snapshot) string {
	leaving, _ := j.moving()
	switched, staying := j.switched(s.Live.Issuer), identity.Parse(j.Old.Anchor)
	switch {
	case !switched && checks.SignedBy(identity.Parse(j.Old.Issuer), leaving):
		return "the two anchors share a key, so an issuer under the old one cannot be told from another"
	case s.Chain.Root == nil && j.Spare.Name == "", j.signsWith(s.Chain), j.spared(s) != nil,
		switched && checks.SignedBy(identity.Parse(s.Chain.Anchor()), staying):
		return ""
	}
	return "the old anchor's key has left the cluster"
}

// stuck is the finding for a job that can go neither on nor back.
func (s Snapshot) stuck(why string) *model.Finding {
	f := jobs.Blocker(model.InvalidIdentity, s.Secret(), "The rotation can go neither on nor back: "+why+".", "")
	if s.Live.Issuer != "" {
		f.Message += fmt.Sprintf(" The mesh trusts %s, and signs with %s.", Describe(s.Live.Anchor),
			Describe(s.Live.Issuer))
	}
	holders := []model.Ref{s.Record}
	if s.Stored.Begun() {
		holders = append(holders, s.Secret())
	}
	if s.Spare != nil {
		holders = append(holders, spareBeside(s.Chain.CA))
	}
	return jobs.GivingUp(f, "Put back what was there, if you can.", holders...)
}

// Untouched reports whether the job has yet to change the identity.
func (j Job) Untouched(live identity.Pair) bool {
	return !j.Back && !j.Written && j.Stage == j.Stages()[0] && identity.Same(live.Anchor, j.Old.Anchor) &&
		(j.Old.Issuer == "" || identity.Same(live.Issuer, j.Old.Issuer))
}

// Matches reports whether the files that were given are those of the job.
func (j Job) Matches(given identity.Pair) bool {
	return len(identity.Without(identity.Parse(given.Anchor), identity.Parse(j.Both()))) == 0 &&
		(given.Issuer == "" || sameLeaf(given.Issuer, j.New.Issuer))
}

// sameLeaf compares two issuers, whatever intermediates follow them.
func sameLeaf(a, b string) bool {
	first, second := identity.Parse(a), identity.Parse(b)
	return len(first) > 0 && len(second) > 0 && first[0].Equal(second[0])
}

// WithoutKeys returns what a run record holds of the job. A certificate's file may have had a key in it too.
func (j Job) WithoutKeys() Job {
	for _, pair := range []*identity.Pair{&j.Old, &j.New} {
		*pair = identity.Pair{
			Anchor: identity.Encode(identity.Parse(pair.Anchor)...),
			Issuer: identity.Encode(identity.Parse(pair.Issuer)...),
		}
	}
	return j.WithoutOthersKeys()
}

func latest(times ...time.Time) time.Time { return slices.MaxFunc(times, time.Time.Compare) }

// Unrecorded reports the Secret of a job that no run record leads to.
func Unrecorded(inv *cleanup.Inventory, m *cleanup.Mesh) model.Findings {
	home, err := Home(m, "")
	secret := Snapshot{Home: home}.Secret()
	if err != nil || inv.Get(secret.Key()) == nil {
		return nil
	}
	return model.Findings{model.Finding{
		Code: model.JobInProgress, Severity: model.Warning, Object: secret,
		Message: "A rotation is unfinished, and its run record has been deleted.",
	}.Advised("Finish it, or add --abort to take it back:", "meshctl", "rotate", Anchor, m.Profile.Name)}
}
