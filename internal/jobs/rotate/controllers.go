package rotate

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/meshctl/meshctl/checks"
	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/identity"
	"github.com/meshctl/meshctl/internal/jobs"
	"github.com/meshctl/meshctl/internal/rules/apiobject"
	"github.com/meshctl/meshctl/internal/rules/certmanager"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

// The spare has the keys of the CA's Secret twice, with these before them.
const oldSide, newSide = "old.", "new."

var caKeys = []string{certmanager.CertificateKey, certmanager.PrivateKey, certmanager.RootKey}

// spareBeside names the spare, which keeps the CA's keys in the namespace that has been trusted with them.
func spareBeside(ca *model.Object) model.Ref {
	return apiobject.CoreRef("Secret", ca.Namespace, SecretName+"-"+ca.Name)
}

func (j Job) keepSpare(s Snapshot) []jobs.Step {
	if j.Spare.Name == "" {
		return nil
	}
	data := map[string][]byte{}
	next := []string{j.nextCA.Anchor, j.nextCA.AnchorKey, j.nextCA.Anchor}
	for i, key := range caKeys {
		if data[oldSide+key] = s.Chain.CAData[key]; next[i] != "" && data[oldSide+key] != nil {
			data[newSide+key] = []byte(next[i])
		}
	}
	return []jobs.Step{{Data: data, Step: plan.Step{
		Action: plan.KeepState, Object: j.Spare, Reason: "keep the CA's keys in Secret " + j.Spare.Path(),
	}}}
}

// spared returns the content that the CA has at the job's end, if the spare holds it.
func (j Job) spared(s Snapshot) map[string][]byte {
	side, data := newSide, map[string][]byte{}
	if j.Back {
		side = oldSide
	}
	for _, key := range caKeys {
		data[key] = s.Spare[side+key]
	}
	if !j.signsWith(certmanager.Chain{CAData: data}) {
		return nil
	}
	return data
}

// signsWith reports whether a CA is one that may sign at the job's end.
func (j Job) signsWith(c certmanager.Chain) bool {
	held := identity.Parse(c.Anchor())
	return len(held) > 0 && len(identity.Without(held, j.lastSigners())) == 0
}

func reissue(
	s Snapshot, c *certmanager.Certificate, secret model.Ref, reason string, done func(string) bool,
) jobs.Step {
	return jobs.Step{
		Step: plan.Step{
			Action: plan.Reissue, Object: c.Ref, UID: c.UID, Reason: reason,
			Targets: []model.Target{s.Inv.Get(secret.Key()).Target()},
		},
		Holds: func(o *unstructured.Unstructured) bool {
			return done(string(apiobject.Data(o)[certmanager.CertificateKey]))
		},
	}
}

// renewAnchor has cert-manager make the new anchor, once the bundle no longer depends on its Secret for the old one.
func (j Job) renewAnchor(s Snapshot) jobs.Phase {
	p, old := j.writing(s, "renew"), s.Chain.Anchor()
	if s.Chain.Bundle != nil {
		p.First = append(p.First, editSteps(s.Chain.Edits(certmanager.Trust{Wanted: identity.Parse(old)}))...)
	}
	p.Findings = committed(s, p.First, "Keep "+Describe(old)+" in a source of its own.")
	p.Last = []jobs.Step{reissue(s, s.Chain.Root, s.Chain.CA.Ref, "it makes the new anchor", func(held string) bool {
		return !identity.Same(held, old)
	})}
	return p
}

func editSteps(edits []certmanager.Edit) (steps []jobs.Step) {
	for _, edit := range edits {
		steps = append(steps, jobs.Edit("trust-manager makes the bundle from it", edit.Change, edit.Object)...)
	}
	return steps
}

// committed says what to change in git, if a controller would undo some steps.
func committed(s Snapshot, steps []jobs.Step, advice string) model.Findings {
	for _, step := range steps {
		o := s.Inv.ByUID(step.UID)
		if o == nil || step.Action != plan.Edit {
			continue
		}
		for _, f := range checks.GitOps(cleanup.ManagersOf(s.Inv, []*model.Object{o}, nil)) {
			if f.Severity == model.Blocker {
				return awaited(o.Ref, fmt.Sprintf("%s must change, and %s keeps it as it is in git.", o, f.Object),
					advice+" Commit that.")
			}
		}
	}
	return nil
}

func awaited(holder model.Ref, message, advice string) model.Findings {
	return model.Findings{
		jobs.Blocker(model.MissingPrerequisite, holder, message, advice+" Then run the same command again."),
	}
}

// askControllers has the controllers that hold the stage's material write it, or says what to change in them.
// The issuer comes first, since what the bundle needs depends on the CA.
func (j Job) askControllers(s Snapshot) []jobs.Phase {
	live, issuing, bundling := s.Live, j.writing(s, "issue"), j.writing(s, "bundle")
	issuing.Optional, bundling.Optional = true, j.Accepts(live.Anchor)
	if live.IssuerOwner != "" && j.Stage != TrustBoth {
		steps, findings := j.issue(s)
		issuing.First, issuing.Findings, issuing.Optional = append(issuing.First, steps...), findings, findings == nil
	}
	if live.AnchorOwner == "" || j.What != Anchor {
		return []jobs.Phase{issuing}
	}
	advice := "Change the bundle's sources so that it holds " + Describe(j.Wanted().Anchor) +
		", and no other anchor of this rotation."
	steps := j.editAnchors(s)
	bundling.First = append(bundling.First, steps...)
	switch {
	case s.usesExtraAnchors():
	case s.Chain.Bundle != nil:
		bundling.Findings = committed(s, steps, advice)
		bundling.Last = []jobs.Step{awaitBundles("trust-manager writes it",
			[]*model.Object{s.Inv.Get(live.AnchorRef.Key())}, j.Accepts)}
	case !bundling.Optional:
		bundling.Findings = awaited(live.AnchorRef,
			fmt.Sprintf("%s writes the trust anchors, and stage %s needs other ones.",
				live.AnchorOwner, j.Name(j.Stage)), advice)
	}
	return []jobs.Phase{issuing, bundling}
}

// issue returns the steps after which cert-manager's CA, and the issuer that it has signed, are the job's last.
func (j Job) issue(s Snapshot) (steps []jobs.Step, findings model.Findings) {
	chain, switched := s.Chain, j.switched(s.Live.Issuer)
	ready := chain.Issuer != nil && (j.What == Issuer || j.signsWith(chain))
	advice := "Have it issued under " + Describe(identity.Encode(j.trust().Arriving...)) +
		", by its issuerRef and with cmctl renew."
	if data := j.spared(s); !ready && data != nil && chain.CA != nil {
		steps = slices.Concat(jobs.Delete("cert-manager would replace a key that is not this one's",
			chain.Requests(s.Inv)...),
			jobs.Edit("it signs the issuer", func(o *unstructured.Unstructured) error {
				return apiobject.SetData(o, data)
			}, chain.CA))
		findings, ready = committed(s, steps, "Give it the anchor and the key that "+j.Spare.String()+" holds."), true
	}
	switch {
	case switched:
	case ready:
		steps = append(steps, reissue(s, chain.Issuer, s.Live.IssuerRef, "it makes the issuer", j.switched))
	default:
		findings = awaited(s.Live.IssuerRef, fmt.Sprintf("%s writes the issuer, and stage %s needs another one.",
			s.Live.IssuerOwner, j.Name(j.Stage)), advice)
	}
	return steps, findings
}

// editAnchors returns the steps that give the stage's anchors to what a controller makes the bundle from.
func (j Job) editAnchors(s Snapshot) []jobs.Step {
	switch {
	case j.What != Anchor:
	case s.Chain.Bundle != nil:
		return editSteps(s.Chain.Edits(j.trust()))
	case s.usesExtraAnchors():
		return j.editExtraAnchors(s)
	}
	return nil
}

// firstMove says what must be done where a controller holds the material, before there is a new anchor to rotate to.
func (s Snapshot) firstMove() error {
	l := s.Live
	f := awaited(l.IssuerRef, l.IssuerOwner+" writes the issuer, so the new anchor must be the CA that will sign it.",
		"Make that CA, without pointing the Certificate at it yet, and give its certificate with --anchor-cert.")
	if l.AnchorOwner != "" && s.Chain.Bundle == nil && !s.usesExtraAnchors() {
		f = awaited(cmp.Or(l.AnchorRef, l.IssuerRef),
			l.AnchorOwner+" writes the trust anchors, and they hold no new one yet.",
			"Add the new anchor to its sources, and keep the old one there. Do not renew the issuer yet.")
	}
	return jobs.Obstacle{Finding: f[0]}
}

// Unarranged reports an anchor that cert-manager has renewed, or soon will, with no overlap.
func (s Snapshot) Unarranged() model.Findings {
	if s.Inv.Get(s.Secret().Key()) != nil {
		return nil
	}
	return s.Chain.Unarranged(s.Mesh.Profile.Name, s.Live.Anchor, s.Live.Issuer, s.Inv.Time)
}
