package cleanup

import (
	"slices"
	"strings"

	"github.com/meshctl/meshctl/model"
)

// Scope is what a teardown is asked to remove, before any choice about what else it touches.
type Scope struct {
	// Mesh is nil when the target is a Helm release that is no mesh's.
	Mesh      *Mesh
	Parts     []*Part
	Leftovers []*model.Object
	// Homes are namespaces whose foreign content --foreign decides about.
	Homes []string
	// OtherNamespaces hold something of the target, and go only if nothing foreign is in them.
	OtherNamespaces []string
	// Staying are the parts, of this mesh or another, that must go on working.
	Staying []*Part
	// Partial is set when another control plane of the same mesh stays.
	Partial bool
	// oneRelease is set when the target is one of the mesh's releases, and the rest of the mesh stays.
	oneRelease bool
}

// KeepNamespaces takes every namespace out of the scope.
func (sc *Scope) KeepNamespaces() { sc.Homes, sc.OtherNamespaces = nil, nil }

// Spare takes some namespaces out of a release's scope.
func (sc *Scope) Spare(namespaces []string) {
	sc.OtherNamespaces = slices.DeleteFunc(sc.OtherNamespaces, func(name string) bool {
		return slices.Contains(namespaces, name)
	})
}

// Add widens a release's scope by another's, which must need no other guards.
func (sc *Scope) Add(other *Scope) {
	sc.Parts = append(sc.Parts, other.Parts...)
	sc.OtherNamespaces = append(sc.OtherNamespaces, other.OtherNamespaces...)
}

// WholeMesh reports whether all of a mesh goes, with what it made at run time.
func (sc *Scope) WholeMesh() bool { return sc.Mesh != nil && !sc.Partial && !sc.oneRelease }

// role is that of the one release that goes, or "".
func (sc *Scope) role() model.ComponentRole {
	if !sc.oneRelease {
		return ""
	}
	return sc.Parts[0].Role()
}

// servesWorkloads reports whether meshed workloads need what goes. They do without an extension or a gateway.
func (sc *Scope) servesWorkloads() bool {
	switch sc.role() {
	case model.RoleExtension, model.RoleGateway:
		return false
	case model.RoleCRDs, model.RoleCNI:
		return len(sc.Mesh.ControlPlanes()) > 0
	}
	return true
}

// OptIns returns the marks that workloads must lose before the target goes, and whether they need leave at all.
func (sc *Scope) OptIns() (sidecar, ambient model.Marks, leave bool) {
	if sc.Mesh == nil || sc.Partial || !sc.servesWorkloads() {
		return sidecar, ambient, false
	}
	injection := sc.Mesh.Profile.Injection
	if sc.role() != model.RoleNodeProxy {
		sidecar = injection.OptIn
	}
	if injection.Ambient != nil {
		ambient = injection.Ambient.OptIn
	}
	return sidecar, ambient, true
}

// Within gives a release's scope the guards of the mesh component that it is, if it is one.
func (sc *Scope) Within(meshes []*Mesh) *Scope {
	for _, m := range meshes {
		i := slices.IndexFunc(m.Parts, func(p *Part) bool {
			return len(sc.Parts) == 1 && p.Release == sc.Parts[0].Release
		})
		if i < 0 {
			continue
		}
		known, target := m.Parts[i], sc.Parts[0]
		target.Component = known.Component
		target.Namespace = known.Namespace
		target.Revision = known.Revision
		target.anchors = known.anchors
		sc.Mesh, sc.oneRelease = m, true
		sc.Partial = known.Role() == model.RoleControlPlane && len(m.ControlPlanes()) > 1
		if sc.Partial {
			sc.Staying = slices.Delete(slices.Clone(m.Parts), i, i+1)
		}
		break
	}
	return sc
}

// Profile is the mesh's profile, or nil.
func (sc *Scope) Profile() *model.Profile {
	if sc.Mesh == nil {
		return nil
	}
	return sc.Mesh.Profile
}

// ReleaseScope targets one Helm release; nil targets nothing.
func ReleaseScope(inv *Inventory, r *model.Release) *Scope {
	sc := &Scope{}
	if r == nil {
		return sc
	}
	part := releasePart(inv, r)
	part.Objects = append(part.Objects, leaderLeases(inv, part)...)
	sc.Parts = []*Part{part}
	sc.addNamespaces()
	return sc
}

// leaderLeases finds the locks that the part's own pods hold, which no manifest lists.
func leaderLeases(inv *Inventory, part *Part) []*model.Object {
	var leases []*model.Object
	for _, lease := range inv.OfType(model.TypeLease) {
		holder, _, _ := strings.Cut(lease.Fields["spec.holderIdentity"], "_")
		pod := inv.Get(model.Key{Type: model.TypePod, Namespace: lease.Namespace, Name: holder})
		if pod != nil && inv.unattached(lease) && len(lease.Owners) == 0 &&
			slices.Contains(part.Objects, inv.Root(pod)) {
			leases = append(leases, lease)
		}
	}
	return leases
}

// MeshScope targets a mesh, or only its control planes in one namespace or of one revision.
func MeshScope(m *Mesh, namespace, revision string) *Scope {
	chosen := func(p *Part) bool {
		return p.Role() == model.RoleControlPlane && (namespace == "" || p.Namespace == namespace) &&
			(revision == "" || p.Revision == revision)
	}
	planes := m.ControlPlanes()
	others := slices.ContainsFunc(planes, func(p *Part) bool { return !chosen(p) })
	sc := &Scope{Mesh: m, Partial: others || revision != ""}
	if !sc.Partial {
		sc.Parts = slices.Clone(m.Parts)
		sc.Leftovers = slices.Clone(m.Leftovers)
		sc.Homes = slices.Clone(m.homes)
		sc.OtherNamespaces = slices.Clone(m.formerHomes)
		sc.addNamespaces()
		return sc
	}
	for _, p := range m.Parts {
		if chosen(p) {
			sc.Parts = append(sc.Parts, p)
			sc.Homes = append(sc.Homes, p.Namespace)
		} else {
			sc.Staying = append(sc.Staying, p)
		}
	}
	for _, o := range m.Leftovers {
		inUse := slices.ContainsFunc(planes, func(p *Part) bool { return !chosen(p) && p.Namespace == o.Namespace })
		ofRevision := revision != "" && strings.HasSuffix(o.Name, "-"+revision)
		if slices.Contains(sc.Homes, o.Namespace) && (ofRevision || revision == "" && !inUse) {
			sc.Leftovers = append(sc.Leftovers, o)
		}
	}
	return sc
}

func (sc *Scope) addNamespaces() {
	for _, p := range sc.Parts {
		// A record of CRDs alone does not make its namespace the mesh's.
		if p.Role() != model.RoleCRDs || p.Namespace == p.Component.Namespace {
			sc.OtherNamespaces = append(sc.OtherNamespaces, p.Namespace)
		}
		for _, o := range p.Objects {
			if o.Type() == model.TypeNamespace {
				sc.OtherNamespaces = append(sc.OtherNamespaces, o.Name)
			}
		}
	}
}

// Resume widens the scope by what an interrupted run had already attributed, since the evidence may be gone by now.
func (sc *Scope) Resume(inv *Inventory, homes, others []model.Target, claimed []string) {
	for _, ns := range homes {
		if inv.ByUID(ns.UID) != nil {
			sc.Homes = append(sc.Homes, ns.Name)
		}
	}
	for _, ns := range others {
		if inv.ByUID(ns.UID) != nil {
			sc.OtherNamespaces = append(sc.OtherNamespaces, ns.Name)
		}
	}
	for _, uid := range claimed {
		// A release that has adopted the object since then outranks the record.
		if o := inv.ByUID(uid); o != nil && inv.ReleaseOf(o) == nil {
			sc.Leftovers = append(sc.Leftovers, o)
		}
	}
	if profile := sc.Profile(); sc.WholeMesh() {
		for _, ns := range sc.Homes {
			for _, o := range inv.In(ns) {
				if profile.Runtime.Home.Any(o) && inv.unattached(o) {
					sc.Leftovers = append(sc.Leftovers, o)
				}
			}
		}
	}
}
