package rotate

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/meshctl/meshctl/checks"
	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/identity"
	"github.com/meshctl/meshctl/internal/jobs"
	"github.com/meshctl/meshctl/internal/prose"
	"github.com/meshctl/meshctl/model"
)

// Guards implements jobs.Goal.
func (j Job) Guards(_ jobs.Position, s Snapshot) (findings model.Findings) {
	if j, _ = j.at(s); j.Stage == "" {
		return nil
	}
	if s.Record.Name == "" {
		findings = j.findStale(s, j.restarted(s.Mesh)).Warnings()
	}
	if !j.Back {
		findings = slices.Concat(findings, SignedElsewhere(s.Mesh), j.singleAnchor(s), j.managed(s))
	}
	return slices.Concat(findings, j.distrustful(s), j.linked(s), j.outside(s), j.Unrenewed(s.Live))
}

// SignedElsewhere blocks a rotation of a control plane that signs nothing, whatever Secrets lie beside it.
func SignedElsewhere(m *cleanup.Mesh) model.Findings {
	for _, plane := range m.ControlPlanes() {
		if at := slices.IndexFunc(plane.Objects, m.Profile.Rotation.Delegating.Any); at >= 0 {
			o := plane.Objects[at]
			return model.Findings{jobs.Blocker(model.MissingPrerequisite, o.Ref,
				o.String()+" has its own CA turned off, so another program signs the proxies' certificates.",
				"Rotate the CA of that program, such as istio-csr's Issuer.")}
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
	return model.Findings{jobs.Blocker(model.MissingPrerequisite, live.IssuerRef,
		fmt.Sprintf("%s holds revocation lists in %s. The control plane does not start unless each certificate of its "+
			"chain has signed one, and the next issuer has not.", live.IssuerRef, live.Revocations),
		"Take that key out for the rotation, and afterwards put in lists from the new chain.")}
}

// singleAnchor blocks on a node proxy that would not trust the second anchor. No gate would see that.
func (j Job) singleAnchor(s Snapshot) (findings model.Findings) {
	for _, part := range s.Mesh.Parts {
		if part.Role() != model.RoleNodeProxy || !part.Installed() || len(j.Stages()) == 1 || j.Stage == DropOld {
			continue
		}
		f := jobs.Blocker(model.MissingPrerequisite, model.NamespaceRef(part.Namespace), "", "Upgrade the mesh first.")
		if version := part.InForce(s.Inv); checks.InRange(version, s.Mesh.Profile.Rotation.SingleAnchor) {
			f.Message = fmt.Sprintf("%s %s reads only one anchor of a bundle, so its calls would fail.", part.Name,
				version)
		} else if s.usesExtraAnchors() {
			f.Message = fmt.Sprintf("%s trusts only the anchors in %s, where cert-manager keeps no second one.",
				part.Name, s.Live.IssuerRef)
			f = f.Advised("Delete the Certificate and the Secret's annotation that names it, rotate, and then give " +
				"cert-manager the new anchor.")
		} else {
			continue
		}
		findings = append(findings, f)
	}
	return findings
}

// managed judges what else follows from a change of cert-manager's CA.
func (j Job) managed(s Snapshot) (findings model.Findings) {
	chain := s.Chain
	if j.Spare.Name == "" || chain.CA == nil {
		return nil
	}
	old, next := signersOf(j.Old), identity.Parse(chain.Anchor())[0]
	sameKey := len(old) > 0 && !next.Equal(old[0]) &&
		bytes.Equal(old[0].RawSubjectPublicKeyInfo, next.RawSubjectPublicKeyInfo)
	if sameKey || j.awaitsAnchor() && chain.Root.KeepsKey {
		findings = append(findings, model.Finding{
			Code: model.TrustAnchorChange, Severity: model.Warning, Object: chain.CA.Ref,
			Message: "cert-manager gives the new anchor the old one's key, so this is no remedy for a leak.",
		}.Advised("For a new key, set the Certificate's privateKey.rotationPolicy to Always."))
	}
	if j.signsWith(chain) {
		return findings
	}
	if sharers := chain.Sharers(s.Inv); len(sharers) > 0 {
		f := jobs.Blocker(model.TrustAnchorChange, chain.CA.Ref, "The same CA signs "+prose.Some(sharers, 5)+
			". Those would get the new anchor at their next renewal.", "Give the mesh a CA of its own.")
		f.Related = sharers
		findings = append(findings, f.Offering(model.Allow(f.Code, "replace it for all")))
	}
	if renews := chain.Issuer.Renews; j.awaitsAnchor() && !renews.IsZero() && renews.Sub(s.Inv.Time) < time.Hour {
		findings = append(findings, jobs.Blocker(model.CertificateExpiry, chain.Issuer.Ref,
			"cert-manager renews the issuer within an hour, and would sign it with the new anchor before "+
				"all trust that.",
			"Renew it first:", "meshctl", "rotate", Issuer, s.Mesh.Profile.Name).
			Offering(model.Allow(model.CertificateExpiry, "go on, since the restarts take less")))
	}
	return findings
}

func (j Job) distrustful(s Snapshot) model.Findings {
	next := j.InForce(s.Live).Issuer
	if s.Live.IssuerOwner != "" && !j.switched(next) && j.signsWith(s.Chain) {
		next = s.Chain.Anchor()
	}
	refs := Distrustful(s.Inv, s.Mesh, next)
	if len(refs) == 0 || j.Stage != SwitchIssuer || j.Short || j.Written {
		return nil
	}
	f := jobs.Blocker(model.TrustAnchorChange, s.Live.IssuerRef,
		"These hold an older trust bundle, and would not trust the new issuer: "+prose.Some(refs, 5)+".",
		"Restart them first:", "meshctl", "restart", s.Mesh.Profile.Name)
	f.Related = refs
	return model.Findings{f.Offering(model.Allow(f.Code, "cut them off"))}
}

// upcoming returns the next stage that others must be ready for, if this run will begin one, and the one before it.
func (j Job) upcoming(s Snapshot) (due, before string) {
	due = j.Stage
	if j.Written || j.Stage == TrustBoth {
		if due = j.Advanced().Stage; s.Until == j.Stage {
			return "", ""
		}
	}
	if len(j.Stages()) == 1 || due == "" || j.AwaitsIssuer() {
		return "", ""
	}
	return due, j.Stages()[slices.Index(j.Stages(), due)-1]
}

func (j Job) offerToStop(s Snapshot, f model.Finding, before, effect string) model.Findings {
	choices := []model.Choice{model.Allow(f.Code, effect)}
	if !j.Passed(before) && !s.Abort {
		choices = slices.Insert(choices, 0, model.Choice{Flags: []string{"--until", before}, Effect: "stop there"})
	}
	return model.Findings{f.Offering(choices...)}
}

// linked blocks a run that would begin a stage which other clusters must be ready for.
func (j Job) linked(s Snapshot) model.Findings {
	due, before := j.upcoming(s)
	signs := slices.DeleteFunc(slices.Clone(s.Inv.Objects()), func(o *model.Object) bool {
		return !s.Mesh.Profile.Rotation.Linked.Any(o)
	})
	partners := max(len(j.partners())-1, 0)
	if due == "" || len(signs) == 0 && s.Share.InStep >= partners {
		return nil
	}
	sign, links := s.Secret(), 0
	for _, o := range slices.Backward(signs) {
		// A gateway or an account serves any number of clusters.
		if sign = o.Ref; o.Workload == nil && o.Type() != model.TypeServiceAccount {
			links++
		}
	}
	if s.Share.InStep >= max(links, partners, 1) {
		return model.Findings{{
			Code: model.LinkedClusters, Severity: model.Info, Object: sign,
			Message: "This run keeps it in step with " + prose.Count(s.Share.InStep, "other cluster") +
				" of the same anchor. Every linked cluster must be among them.",
		}}
	}
	return j.offerToStop(s, jobs.Blocker(model.LinkedClusters, sign,
		fmt.Sprintf("Other clusters share this one's trust%s. Each must have passed stage %s, with the same new "+
			"anchor, before any begins %s.", listed(j.Contexts()), j.Name(before), j.Name(due)),
		"Name them all with --contexts, or take them through one stage at a time with --until."),
		before, "go on, since they have")
}

func listed(contexts []string) string {
	if len(contexts) == 0 {
		return ""
	}
	return ": the job began on " + prose.Some(contexts, 10)
}

// outside blocks on the workloads that keep the anchors in a file of their own.
func (j Job) outside(s Snapshot) model.Findings {
	due, before := j.upcoming(s)
	var refs []model.Ref
	for _, o := range s.Inv.Objects() {
		if due != "" && s.Mesh.Profile.Rotation.Outside.Any(o) {
			refs = append(refs, o.Ref)
		}
	}
	if len(refs) == 0 {
		return nil
	}
	need := cmp.Or(map[string]string{SwitchIssuer: "trust both anchors"}[due],
		"have a certificate from the issuer in force")
	f := jobs.Blocker(model.TrustAnchorChange, refs[0],
		fmt.Sprintf("These run outside the cluster, where no gate sees "+
			"them, and must %s before stage %s: %s.", need, j.Name(due), prose.Some(refs, 5)),
		"Give them the mesh's bundle, and restart their proxies.")
	f.Related = refs
	return j.offerToStop(s, f, before, "go on, since they do")
}
