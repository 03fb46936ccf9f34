// Package foresight tells what a change to a mesh would break, from the cluster as it is and as the change would leave
// it. It takes values and returns values.
package foresight

import (
	"cmp"
	"fmt"
	"path"
	"slices"

	"github.com/meshctl/meshctl/checks"
	"github.com/meshctl/meshctl/internal/rules/facts"
	"github.com/meshctl/meshctl/internal/rules/references"
	"github.com/meshctl/meshctl/model"
)

// Change is a mesh before and after a run.
type Change struct {
	Before, After references.World
	// Coming are the objects that the run writes, and Going those that it deletes.
	Coming, Going []*model.Object
	// Values names the control plane's values that the operator has given.
	Values []string
}

// Supposing returns the change that writes and deletes some objects. The caller says what becomes of the planes.
func Supposing(before references.World, coming, going []*model.Object) Change {
	written, gone := map[model.Key]bool{}, map[model.Key]bool{}
	for _, o := range coming {
		written[o.Key()] = true
	}
	going = slices.DeleteFunc(slices.Clone(going), func(o *model.Object) bool { return written[o.Key()] })
	for _, o := range going {
		gone[o.Key()] = true
	}
	c := Change{Before: before, After: before, Coming: coming, Going: going}
	c.After.Snapshot = before.Supposing(coming, func(o *model.Object) bool {
		return gone[o.Key()] || o.Pod != nil && gone[model.WorkloadOf(o)]
	})
	c.After.Shipped = func(o *model.Object) bool { return written[o.Key()] || before.Shipped(o) }
	return c
}

// Judge returns all that the change would break.
func (c Change) Judge() model.Findings {
	return slices.Concat(c.References(), c.addresses(), c.fixed(), c.reach(), c.meshConfig(), c.notes(), c.unread())
}

func breaking(object model.Ref, message, advice string) model.Finding {
	return model.Finding{Code: model.BreakingChange, Severity: model.Blocker, Object: object, Message: message}.
		Advised(advice).Offering(model.Allow(model.BreakingChange, "go on regardless"))
}

// References blocks on each that holds now, and would not afterwards.
func (c Change) References() (findings model.Findings) {
	if len(c.Before.Planes) == 0 {
		return nil
	}
	already := map[string]bool{}
	for _, b := range references.Find(c.Before) {
		already[b.ID()] = true
	}
	news := slices.DeleteFunc(references.Find(c.After), func(b references.Broken) bool { return already[b.ID()] })
	for _, group := range references.Alike(news) {
		b := group[0]
		message := fmt.Sprintf("%s names %s at %s. After this run, %s.", b.From.Ref, b.Names, references.Paths(group),
			b.Lacks)
		f := breaking(b.From.Ref, message, cmp.Or(b.Advice, "Point it elsewhere first, or keep what it names."))
		if b.To == facts.Revision {
			f = f.Advised("Without the label, it applies under every revision:", "kubectl", "label", "-n",
				b.From.Namespace, string(b.From.Type()), b.From.Name, c.Before.Profile.Revisions.Label+"-")
		}
		findings = append(findings, f)
	}
	return findings
}

// addresses blocks where a Service would give up a load balancer's address and stay, or go with its chart's change.
func (c Change) addresses() (findings model.Findings) {
	for _, o := range c.Coming {
		if live := c.Before.Get(o.Key()); live != nil && o.Service != nil && !o.Service.LoadBalancer {
			findings = append(findings, checks.Addresses("would stop being a LoadBalancer", model.Blocker, live)...)
		}
	}
	return append(findings, checks.Addresses("would be deleted", model.Blocker, c.Going...)...)
}

// fixed blocks where a name that others know the mesh by is replaced.
func (c Change) fixed() (findings model.Findings) {
	for _, fixed := range c.Before.Facts.Fixed {
		before, _ := c.Before.Settings(fixed.Place)
		after, found := c.After.Settings(fixed.Place)
		was, now := append(before, "")[0], append(after, "")[0]
		if !found || was == "" || was == now || fixed.Unset.Matches(was) {
			continue
		}
		f := breaking(model.NamespaceRef(c.Before.Planes[0].Namespace),
			fmt.Sprintf("The %s is %q, and would be %s. Other clusters and running proxies know the mesh by it.",
				fixed.What, was, cmp.Or(quoted(now), "unset")), "Keep the value that it has.")
		if fixed.At = fixed.Aliases; fixed.Aliases != "" {
			if aliases, _ := c.After.Settings(fixed.Place); slices.Contains(aliases, was) {
				continue
			}
			f.Severity, f.Choices = model.Warning, nil
			f = f.Advised("List the old one in " + path.Ext(fixed.Aliases)[1:] + " until every proxy has restarted.")
		}
		findings = append(findings, f)
	}
	return findings
}

func quoted(text string) string {
	if text == "" {
		return ""
	}
	return fmt.Sprintf("%q", text)
}

// unread says where a resource that the change would break could lie unseen.
func (c Change) unread() (findings model.Findings) {
	for _, gap := range c.Before.Gaps {
		if crd := c.Before.Definition(gap.Type); crd != nil && c.Before.Profile.OwnsCRD(crd.Name) &&
			slices.ContainsFunc(c.Before.Facts.References, func(r facts.Reference) bool {
				return r.Kind.Matches(string(gap.Type))
			}) {
			findings = append(findings, model.Finding{
				Code: model.Unverified, Severity: model.Warning, Object: crd.Ref,
				Message: fmt.Sprintf("Whether this breaks any %s is unverified: %s.", gap.Type.Kind(), gap.Cause),
			})
		}
	}
	return findings
}

// Neighbours reports the settings of other software that a mesh cannot work with. roles are those of its components.
func Neighbours(s *model.Snapshot, known *facts.Facts, roles []model.ComponentRole) (findings model.Findings) {
	for _, n := range known.Neighbours {
		if !slices.Contains(roles, cmp.Or(n.With, model.RoleControlPlane)) {
			continue
		}
		for _, o := range n.Holders(s) {
			findings = append(findings, model.Finding{
				Code: model.MissingPrerequisite, Severity: model.Warning, Object: o.Ref,
				Message: o.Ref.String() + " " + n.Says,
			}.Advised(n.Advice))
		}
	}
	return findings
}

// BroughtAbout makes blockers of the findings that a run would add, and leaves the others as they are.
func BroughtAbout(before, after model.Findings) model.Findings {
	for i, f := range after {
		if !slices.ContainsFunc(before, func(known model.Finding) bool { return known.Message == f.Message }) {
			f.Severity = model.Blocker
			after[i] = f.Offering(model.Allow(f.Code, "go on regardless"))
		}
	}
	return after
}
