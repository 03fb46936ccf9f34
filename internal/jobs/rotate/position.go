package rotate

import (
	"cmp"
	"crypto/x509"
	"fmt"
	"slices"

	"github.com/meshctl/meshctl/checks"
	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/identity"
	"github.com/meshctl/meshctl/internal/jobs"
	"github.com/meshctl/meshctl/model"
)

// Position implements jobs.Goal.
func (j Job) Position(s Snapshot) jobs.Position {
	at, stale := j.at(s)
	p := jobs.Position{Stages: at.outline(s), Irreversible: at.Short || at.Lapsed || at.Stage == ""}
	for i, stage := range p.Stages {
		if at.Written && stage.Name == at.Name(at.Stage) {
			p.Stages[i].Impact = cleanup.Rolling(s.Inv, s.Mesh, stale.Rollable)
		}
	}
	if at.Stage == "" && !s.Stored.Begun() && (s.Spare == nil || at.Spare.Name == "") {
		p.Notes = []string{
			fmt.Sprintf("The mesh trusts %s, and signs with %s.", Describe(s.Live.Anchor),
				Describe(s.Live.Issuer)),
		}
		return p
	}
	p.Stage = at.Name(cmp.Or(at.Stage, at.Stages()[len(at.Stages())-1]))
	switch why := at.diverged(s); {
	case why != "":
		p.Diverged = s.stuck(why)
	case at.Stage == "":
		p.Why = s.Secret().String() + " has yet to go"
	case at.AwaitsIssuer():
		at.awaitIssuer(s, &p)
	case at.awaitsAnchor():
		if p.Why = "cert-manager has not renewed the anchor"; s.Chain.Root.Issuing {
			p.Awaited = []string{"cert-manager to issue " + s.Chain.Root.String()}
		}
	case at.Written:
		p.Why, p.Awaited = stale.String(), stale.Awaited()
	default:
		p.Why = "the control plane has not restarted with its identity"
	}
	return p
}

func (j Job) awaitIssuer(s Snapshot, p *jobs.Position) {
	p.Stage, p.Why = Requesting, "the new issuer's request has not been signed"
	command := []string{"meshctl", "rotate", j.What, s.Mesh.Profile.Name}
	switch {
	case s.CSRFile == "":
		p.Diverged = new(jobs.Blocker(model.MissingPrerequisite, s.Secret(),
			"The rotation waits for the certificate of its signing request.",
			"Give that with --issuer-cert, or have the request written again with --csr. To take the job back:",
			append(command, "--abort")...))
	case s.Stored.Request == j.Request && s.CSRText == j.Request:
		p.Resting = true
		p.Notes = []string{fmt.Sprintf("Have %s signed as a CA, under %s. To go on: meshctl rotate %s %s "+
			"--issuer-cert FILE",
			s.CSRFile, Describe(identity.Encode(j.trust().Arriving...)), j.What, s.Mesh.Profile.Name)}
	}
}

// at returns the job at the first stage that does not hold. If that is written, the stale pods are what it lacks.
func (j Job) at(s Snapshot) (Job, jobs.Stale) {
	if next := j.rewound(s.Live.Pair); j.Stage == SwitchIssuer && next.Stage == DropOld &&
		len(cleanup.Workloads(s.Inv, func(pod *model.Object) bool {
			return j.restarted(s.Mesh)(pod) && !j.Reloads(s.Inv, s.Mesh, pod) && !pod.Created.After(s.StoredAt)
		})) > 0 {
		// The old anchor has gone too early, and must come back for these.
		j.Written = false
	}
	if j = j.rewound(s.Live.Pair); s.SwitchesOff && len(j.Stages()) > 1 && j.Stage != DropOld && j.Stage != "" {
		// Pods that have started meanwhile may trust one anchor alone.
		if j.Written = false; !j.Back && !j.switched(s.Live.Issuer) {
			j.Stage = TrustBoth
		}
	}
	if !j.Written {
		return j, jobs.Stale{}
	}
	// An identity that was written after the job may have been another in between.
	since := s.StoredAt
	if holder := s.Inv.Get(s.Live.IssuerRef.Key()); holder != nil && (j.Stage == SwitchIssuer ||
		s.Live.AnchorRef == s.Live.IssuerRef && j.switched(s.Live.Issuer) == (j.Stage == DropOld)) {
		since = latest(since, holder.Written)
	}
	if stale := j.findStale(s, j.Stale(s.Inv, s.Mesh, since, s.Live.Anchor)); stale.Any() {
		return j, stale
	}
	return j.Advanced(), jobs.Stale{}
}

// rewound returns the job at the first stage whose identity the control plane lacks. What is stored says only how far
// it once got: in a pause, a helm rollback or a pipeline can bring back an earlier identity.
func (j Job) rewound(live identity.Pair) Job {
	if j.AwaitsIssuer() || j.awaitsAnchor() || j.Stage == "" {
		return j
	}
	_, arriving := j.moving()
	switched, accepted := j.switched(live.Issuer), j.Accepts(live.Anchor)
	j.Signed = j.Signed || j.Stage != TrustBoth
	switch staged := len(j.Stages()) > 1; {
	case staged && !switched && len(identity.Without(arriving, identity.Parse(live.Anchor))) > 0:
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

// diverged says why the identity is at neither end of the job nor between them, or returns "".
func (j Job) diverged(s Snapshot) string {
	issuer, both := s.Live.Issuer, identity.Parse(j.Both())
	switch {
	case j.Stage == "":
	case len(s.Mesh.ControlPlanes()) == 0:
		return "the control plane has been removed"
	case len(identity.Parse(issuer)) == 0:
		return s.Live.IssuerRef.String() + " holds no issuer"
	case !checks.SignedBy(identity.Parse(issuer), both),
		j.What == Issuer && s.Live.IssuerOwner == "" && !sameLeaf(issuer, j.Old.Issuer) &&
			!sameLeaf(issuer, j.New.Issuer):
		return "somebody has given the mesh another issuer"
	case j.awaitsAnchor() && s.Chain.Root == nil:
		return "no Certificate writes the anchor any more"
	case j.Renews && !j.awaitsAnchor() && len(identity.Without(identity.Parse(s.Chain.Anchor()), both)) > 0:
		return "cert-manager has made yet another anchor"
	}
	return ""
}

func (j Job) findStale(s Snapshot, test func(*model.Object) bool) jobs.Stale {
	stale := jobs.FindStale(s.Inv, test, func(w *cleanup.Workload) (string, model.Advice) {
		return WhyUnrollable(s.Inv, s.Mesh, w)
	})
	for _, o := range j.Dormant(s.Inv, s.Mesh) {
		why, advice := spelledOut()
		stale.Holdouts = append(stale.Holdouts, jobs.Holdout{Ref: o.Ref, Why: why, Advice: advice})
	}
	return stale
}

// restarted returns the test for the pods that each stage replaces.
func (j Job) restarted(m *cleanup.Mesh) func(*model.Object) bool {
	return func(pod *model.Object) bool {
		_, meshed := m.Proxy(pod)
		return meshed && j.RestartsProxies()
	}
}

func (j Job) outline(s Snapshot) (stages []jobs.Stage) {
	summaries := map[string]string{
		TrustBoth: "trust the old anchor and the new", SwitchIssuer: "sign with the new issuer",
		DropOld: "stop trusting the old anchor",
	}
	if j.Back {
		summaries[SwitchIssuer], summaries[DropOld] = "sign with the old issuer again", "stop trusting the new anchor"
	} else if j.Short {
		summaries[SwitchIssuer] = "replace the anchor and its issuer at once"
	}
	present := j.Stage
	for _, stage := range j.Stages() {
		j.Stage = stage
		restarts := cleanup.Workloads(s.Inv, func(pod *model.Object) bool {
			return j.restarted(s.Mesh)(pod) || j.Reloads(s.Inv, s.Mesh, pod)
		})
		impact := j.impact(s, restarts)
		if stage == present && s.SwitchesOff && len(j.turnOnSwitches(s)) > 0 {
			reloaded := cleanup.Workloads(s.Inv, func(pod *model.Object) bool { return j.Reloads(s.Inv, s.Mesh, pod) })
			impact = cleanup.Rolling(s.Inv, s.Mesh, reloaded).Then(impact)
		}
		stages = append(stages, jobs.Stage{Name: j.Name(stage), Summary: summaries[stage], Impact: impact})
	}
	if j.Request != "" && !j.Back {
		return slices.Insert(stages, 0, jobs.Stage{Name: Requesting, Summary: "have the new issuer signed"})
	}
	return stages
}

// impact is that of the job's stage.
func (j Job) impact(s Snapshot, restarts []*cleanup.Workload) model.Impact {
	impact := cleanup.Rolling(s.Inv, s.Mesh, restarts)
	replace := func(holder model.Ref, role string, old, next []*x509.Certificate) {
		change := model.CertificateChange{Object: holder, Role: role}
		if len(next) > 0 {
			change.New = model.Summarise(next[0])
		}
		for _, c := range old {
			change.Old = model.Summarise(c)
			impact.Certificates = append(impact.Certificates, change)
		}
	}
	leaving, arriving := j.moving()
	issuer, next := identity.Parse(s.Live.Issuer), j.New.Issuer
	if j.Back {
		next = j.Old.Issuer
	}
	if j.Stage == SwitchIssuer && len(issuer) > 0 && !j.switched(s.Live.Issuer) {
		replace(s.Live.IssuerRef, Issuer, issuer[:1], identity.Parse(next))
	}
	// cert-manager's CA changes ahead of the bundle: when it is renewed, or else when it gets the spare's content.
	renewed := j.Stage == TrustBoth && j.awaitsAnchor()
	swapped := j.Stage == SwitchIssuer && !j.Renews && j.Spare.Name != "" && !j.switched(s.Live.Issuer)
	if s.Chain.CA != nil && (renewed || swapped) {
		replace(s.Chain.CA.Ref, Anchor, leaving, arriving)
	}
	if j.What == Anchor && (j.Stage == DropOld || len(j.Stages()) == 1) {
		replace(s.Live.AnchorRef, Anchor, identity.Without(leaving, arriving), arriving)
	}
	return impact
}
