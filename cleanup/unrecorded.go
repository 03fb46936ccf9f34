package cleanup

import (
	"slices"
	"strings"

	"github.com/meshctl/meshctl/model"
)

// findAnchors makes a part of each component whose workloads run with no Helm record.
func (m *Mesh) findAnchors(inv *Inventory) {
	for _, o := range inv.OfType(model.TypeDeployment, model.TypeDaemonSet, model.TypeStatefulSet) {
		if !inv.unattached(o) {
			continue
		}
		for i := range m.Profile.Components {
			c := &m.Profile.Components[i]
			// A gateway that another object generates is that object's.
			if !c.Anchors.Any(o) || c.Role == model.RoleGateway && len(o.Owners) > 0 {
				continue
			}
			part := m.unrecordedPart(c, o.Namespace, m.revisionOf(o))
			part.anchors = append(part.anchors, o)
			part.Objects = append(part.Objects, o)
			part.Version = anchorVersion(part.anchors)
			break
		}
	}
}

func (m *Mesh) unrecordedPart(c *model.Component, namespace, revision string) *Part {
	for _, p := range m.Parts {
		if p.Component == c && p.Namespace == namespace && p.Revision == revision {
			return p
		}
	}
	part := &Part{
		Name: m.Profile.Revisions.Qualify(c.Release, revision), Component: c, Namespace: namespace, Revision: revision,
	}
	m.Parts = append(m.Parts, part)
	return part
}

func hostsMesh(role model.ComponentRole) bool {
	return role == model.RoleControlPlane || role == model.RoleExtension
}

// findHomes tells the namespaces that host the mesh from those that only show traces of it.
func (m *Mesh) findHomes(inv *Inventory) {
	for _, p := range m.Parts {
		if hostsMesh(p.Role()) && !slices.Contains(m.homes, p.Namespace) {
			m.homes = append(m.homes, p.Namespace)
		}
	}
	var candidates []string
	for _, c := range m.Profile.Components {
		if hostsMesh(c.Role) {
			candidates = append(candidates, c.Namespace)
		}
	}
	for _, o := range append(inv.WebhookConfigurations(), inv.OfType(model.TypeAPIService)...) {
		if inv.unattached(o) && m.markedComponent(o) != nil && m.Profile.Names.Any(o) {
			for _, b := range o.Backends() {
				candidates = append(candidates, b.Namespace)
			}
		}
	}
	for _, name := range candidates {
		ns := inv.Namespace(name)
		if ns == nil || systemNamespace(name) || slices.Contains(m.Homes(), name) {
			continue
		}
		trace := func(o *model.Object) bool {
			return inv.unattached(o) && (m.claimableMarker(o) != nil || m.Profile.Runtime.Home.Any(o))
		}
		if ns.Terminating() {
			// Its deletion has wiped out the traces, and it is the mesh's to finish.
			m.homes = append(m.homes, name)
		} else if m.markedComponent(ns) != nil || slices.ContainsFunc(inv.In(name), trace) {
			m.formerHomes = append(m.formerHomes, name)
		}
	}
}

// markedComponent returns the component whose markers the object carries.
// The control plane's are the most general, so they come last.
func (m *Mesh) markedComponent(o *model.Object) *model.Component {
	for i := range m.Profile.Components {
		if c := &m.Profile.Components[i]; c.Role != model.RoleControlPlane && c.Markers.Any(o) {
			return c
		}
	}
	if c := m.Profile.ControlPlane(); c.Markers.Any(o) {
		return c
	}
	return nil
}

// claimableMarker leaves out what inherits its labels, and pods, which get mesh labels by injection.
func (m *Mesh) claimableMarker(o *model.Object) *model.Component {
	if t := o.Type(); len(o.Owners) > 0 || t == model.TypePod || t == model.TypeEndpoints {
		return nil
	}
	if o.Type() == model.TypeNamespace && !slices.ContainsFunc(m.Profile.Names, func(name model.Match) bool {
		return name.Kind == model.Pattern(model.TypeNamespace) && name.Matches(o)
	}) {
		return nil
	}
	if m.Profile.UserSupplied.Any(o) {
		return nil
	}
	return m.markedComponent(o)
}

// claimUnrecorded attributes the objects that no release accounts for.
func (m *Mesh) claimUnrecorded(inv *Inventory) {
	claimed := map[*model.Object]bool{}
	for _, p := range m.Parts {
		for _, o := range p.Objects {
			claimed[o] = true
		}
	}
	homes := m.Homes()
	var marked []*model.Object
	for _, o := range inv.Objects() {
		switch {
		case claimed[o] || o.Pod != nil:
		case m.Profile.Runtime.Includes(o, homes) && inv.unattached(o):
			m.Leftovers = append(m.Leftovers, o)
		case (m.ownsCRD(o) || m.claimableMarker(o) != nil) && inv.unattached(o):
			marked = append(marked, o)
		}
	}
	// One claim can be the second sign of another: an account, then its binding, then the role.
	for progress := true; progress; {
		before := len(marked)
		marked = slices.DeleteFunc(marked, func(o *model.Object) bool {
			claimed[o] = m.secondSign(inv, o, claimed)
			if claimed[o] {
				m.assign(o)
			}
			return claimed[o]
		})
		progress = len(marked) < before
	}
	for _, p := range m.Parts {
		slices.SortFunc(p.Objects, model.CompareObjects)
	}
}

// secondSign reports whether more than its label says that a marked object is the mesh's.
func (m *Mesh) secondSign(inv *Inventory, o *model.Object, claimed map[*model.Object]bool) bool {
	if o.Type() == model.TypeCRD {
		return m.ownsCRD(o)
	}
	if slices.Contains(m.Homes(), o.Namespace) && !systemNamespace(o.Namespace) || m.Profile.Names.Any(o) {
		return true
	}
	if backends := o.Backends(); len(backends) > 0 {
		return !slices.ContainsFunc(backends, func(b model.Backend) bool { return !claimed[inv.Get(b.Key())] })
	}
	if b := o.Binding; b != nil && len(b.Accounts) > 0 {
		return b.OtherSubjects == 0 && !slices.ContainsFunc(b.Accounts, func(account model.Key) bool {
			return !claimed[inv.Get(account)]
		})
	}
	if t := o.Type(); t == model.TypeRole || t == model.TypeClusterRole {
		users := slices.DeleteFunc(inv.OfType(model.TypeRoleBinding, model.TypeClusterRoleBinding),
			func(b *model.Object) bool {
				return b.Binding == nil || b.Binding.Role != o.Key()
			})
		if len(users) > 0 && !slices.ContainsFunc(users, func(b *model.Object) bool { return !claimed[b] }) {
			return true
		}
	}
	return o.Namespace != "" && slices.ContainsFunc(m.Parts, func(p *Part) bool { return p.namesAfterAnchor(o) })
}

// namesAfterAnchor recognises the Service, account and autoscaler that a chart names after its workload.
func (p *Part) namesAfterAnchor(o *model.Object) bool {
	return p.Release == nil && slices.ContainsFunc(p.anchors, func(anchor *model.Object) bool {
		return anchor.Namespace == o.Namespace && (o.Name == anchor.Name || strings.HasPrefix(o.Name, anchor.Name+"-"))
	})
}

// assign gives a claimed object to its part. With several candidates and no evidence, it stays until the last has gone.
func (m *Mesh) assign(o *model.Object) {
	c := m.markedComponent(o)
	if m.ownsCRD(o) && c == nil {
		m.Leftovers = append(m.Leftovers, o)
		return
	}
	candidates := slices.DeleteFunc(slices.Clone(m.Parts), func(p *Part) bool { return p.Component != c })
	if len(candidates) == 0 {
		candidates = []*Part{m.unrecordedPart(c, "", "")}
	}
	if len(candidates) > 1 {
		candidates = slices.DeleteFunc(candidates, func(p *Part) bool { return !m.serves(o, p) })
	}
	if len(candidates) == 1 {
		candidates[0].Objects = append(candidates[0].Objects, o)
	} else {
		m.Leftovers = append(m.Leftovers, o)
	}
}

// serves reports whether an object is tied to both the namespace and the revision of a part.
func (m *Mesh) serves(o *model.Object, p *Part) bool {
	inNamespace := o.Namespace == p.Namespace || strings.Contains(o.Name+"-", "-"+p.Namespace+"-") ||
		slices.ContainsFunc(o.Backends(), func(b model.Backend) bool { return b.Namespace == p.Namespace }) ||
		o.Binding != nil && slices.ContainsFunc(o.Binding.Accounts, func(k model.Key) bool {
			return k.Namespace == p.Namespace
		})
	if m.Profile.Revisions == nil || p.Role() != model.RoleControlPlane {
		return inNamespace
	}
	if revision, labelled := o.Labels[m.Profile.Revisions.Label]; labelled {
		return inNamespace && revision == p.Revision
	}
	return inNamespace && strings.Contains(o.Name+"-", "-"+p.Revision+"-")
}
