package cleanup

import (
	"cmp"
	"slices"
	"strings"

	"github.com/meshctl/meshctl/internal/rules/quirks"
	"github.com/meshctl/meshctl/model"
)

// Part is one installed component of a mesh, or a Helm release that goes with it.
type Part struct {
	Name string
	// Component is nil for a release that no profile describes.
	Component *model.Component
	// Release is nil for an install that left no Helm record.
	Release *model.Release
	// Namespace is where the part's workloads run; it is empty when only cluster-scoped objects are left.
	Namespace string
	Revision  string
	Version   string
	Objects   []*model.Object
	// Foreign is set on a part that goes only under --foreign delete.
	Foreign bool
	// Wrapped is set if the release's chart only wraps the component's, whatever its name.
	Wrapped bool
	// bundled are objects that a wrapper chart ships beside the component.
	bundled []*model.Object
	anchors []*model.Object
}

// Role is the component's role, or "".
func (p *Part) Role() model.ComponentRole {
	if p.Component == nil {
		return ""
	}
	return p.Component.Role
}

// Deployed is the version of the last good revision, and not that of a failed one or a wrapper's own.
func (p *Part) Deployed() string {
	if r := p.Release; r != nil && r.DeployedVersion != "" && !p.Wrapped {
		return r.DeployedVersion
	}
	return p.Version
}

// WrapsOthers reports whether the part's release ships other software beside it.
func (p *Part) WrapsOthers() bool { return len(p.bundled) > 0 }

// Installed reports whether more than remnants of the part are there.
func (p *Part) Installed() bool { return p.Release != nil || len(p.anchors) > 0 }

// Mesh is what the cluster holds of one mesh.
type Mesh struct {
	Profile *model.Profile
	Parts   []*Part
	// Leftovers belong to the mesh as a whole, such as what its control plane made at run time.
	Leftovers []*model.Object
	// homes host a control plane or an extension; formerHomes hold only traces of one.
	homes       []string
	formerHomes []string
	// injectsByDefault holds the namespaces in which an injector is called for a pod with no marks at all.
	injectsByDefault map[string]bool
	// injectorFlags is what the injector's command line says.
	injectorFlags quirks.InjectorFlags
	// injectorPolicies holds, by revision, what an injector does with the pods that it is called for.
	injectorPolicies map[string]quirks.InjectorPolicy
}

// Present reports whether the cluster holds anything of the mesh.
func (m *Mesh) Present() bool { return len(m.Parts)+len(m.Leftovers)+len(m.Homes()) > 0 }

// Installed reports whether more than remnants of the mesh are there.
func (m *Mesh) Installed() bool { return slices.ContainsFunc(m.Parts, (*Part).Installed) }

// ControlPlanes returns the installed control planes, one for each namespace and revision.
func (m *Mesh) ControlPlanes() []*Part {
	return slices.DeleteFunc(slices.Clone(m.Parts), func(p *Part) bool {
		return p.Role() != model.RoleControlPlane || !p.Installed()
	})
}

// Releases names the Helm releases of the parts, as "namespace/name".
func (m *Mesh) Releases() (paths []string) {
	for _, p := range m.Parts {
		if p.Release != nil {
			paths = append(paths, p.Release.Path())
		}
	}
	return paths
}

// Roles lists those of the installed components.
func (m *Mesh) Roles() (roles []model.ComponentRole) {
	for _, p := range m.Parts {
		if p.Installed() {
			roles = append(roles, p.Role())
		}
	}
	return roles
}

// Version is the first control plane's, or else that of any part.
func (m *Mesh) Version() string {
	for _, p := range append(m.ControlPlanes(), m.Parts...) {
		if p.Version != "" {
			return p.Version
		}
	}
	return ""
}

// Homes are the namespaces in which the mesh's markers and run-time names count without a second sign.
func (m *Mesh) Homes() []string { return slices.Concat(m.homes, m.formerHomes) }

// PartOf returns the part that an object, or what made it, belongs to.
func (m *Mesh) PartOf(inv *Inventory, o *model.Object) *Part {
	root := inv.Root(o)
	for _, p := range m.Parts {
		if slices.Contains(p.Objects, root) {
			return p
		}
	}
	return nil
}

// FindMesh looks for a mesh in Helm's records, then among the objects that no release accounts for.
func FindMesh(inv *Inventory, profile *model.Profile) *Mesh {
	m := &Mesh{Profile: profile}
	for _, r := range inv.Releases {
		if part := m.recognise(inv, r); part != nil {
			m.Parts = append(m.Parts, part)
		}
	}
	m.findAnchors(inv)
	m.findHomes(inv)
	m.claimUnrecorded(inv)
	m.readInjectors(inv)
	return m
}

func (m *Mesh) recognise(inv *Inventory, r *model.Release) *Part {
	c, byName := m.componentOf(r)
	if c == nil {
		return nil
	}
	part := releasePart(inv, r)
	part.Component = c
	for _, o := range part.Objects {
		if c.Anchors.Any(o) {
			part.anchors = append(part.anchors, o)
		}
	}
	for _, d := range r.Objects {
		if c.Anchors.Any(declaredObject(d)) {
			part.Namespace = d.Namespace
			part.Revision = m.revisionOf(declaredObject(d))
			break
		}
	}
	if revisions := m.Profile.Revisions; revisions != nil && c.Role == model.RoleControlPlane && part.Revision == "" {
		// A control plane that runs elsewhere has no workload here to say so.
		part.Revision = revisions.Default
		if i := slices.IndexFunc(r.Objects, func(d model.Declared) bool {
			return d.Labels[revisions.Label] != ""
		}); i >= 0 {
			part.Revision = r.Objects[i].Labels[revisions.Label]
		}
	}
	// A wrapper chart has a version of its own, and may ship other software too, even under the vendor's name.
	part.Wrapped = !byName || slices.Contains(r.Subcharts, c.Chart) ||
		slices.ContainsFunc(r.Objects, func(d model.Declared) bool {
			return d.Chart != "" && d.Chart != r.Chart &&
				(c.Anchors.Any(declaredObject(d)) || m.ownsCRD(declaredObject(d)))
		})
	if part.Wrapped {
		part.Version = cmp.Or(anchorVersion(part.anchors), part.Version)
	}
	part.Objects = slices.DeleteFunc(part.Objects, func(o *model.Object) bool {
		d, _ := inv.declaredBy(r, o)
		own := byName && (d.Chart == "" || d.Chart == r.Chart) || m.markedComponent(o) != nil || m.ownsCRD(o) ||
			slices.ContainsFunc(m.Profile.Components, func(c model.Component) bool { return c.Chart == d.Chart })
		if !own {
			part.bundled = append(part.bundled, o)
		}
		return !own
	})
	return part
}

func releasePart(inv *Inventory, r *model.Release) *Part {
	return &Part{
		Name: r.Name, Release: r, Namespace: r.Namespace,
		Version: cmp.Or(r.AppVersion, r.ChartVersion), Objects: slices.Clone(inv.OwnedBy(r)),
	}
}

// componentOf recognises a release by its chart's name or, failing that, by the workloads that it ships.
func (m *Mesh) componentOf(r *model.Release) (c *model.Component, byName bool) {
	ships := func(c *model.Component) bool {
		return slices.ContainsFunc(r.Objects, func(d model.Declared) bool { return c.Anchors.Any(declaredObject(d)) })
	}
	fromVendor := m.Profile.Source != "" &&
		slices.ContainsFunc(r.Sources, func(source string) bool { return strings.Contains(source, m.Profile.Source) })
	for i := range m.Profile.Components {
		c := &m.Profile.Components[i]
		named := r.Chart == c.Chart || slices.Contains(c.FormerCharts, r.Chart)
		if named && (!c.GenericChart || fromVendor || ships(c) || m.shipsOwnCRD(r)) {
			return c, true
		}
	}
	if c := m.Profile.ControlPlane(); ships(c) {
		return c, false
	}
	for i := range m.Profile.Components {
		// An application's chart may well bring its own gateway, and is no part of the mesh for that.
		if c := &m.Profile.Components[i]; c.Role != model.RoleGateway && ships(c) {
			return c, false
		}
	}
	// A distribution depends on the vendor's chart, and gives every object a name of its own.
	c = m.Profile.ControlPlane()
	if !c.GenericChart && slices.ContainsFunc(r.Objects, func(d model.Declared) bool {
		return d.Chart == c.Chart && d.Type() == model.TypeDeployment
	}) {
		return c, false
	}
	return nil, false
}

func (m *Mesh) shipsOwnCRD(r *model.Release) bool {
	return slices.ContainsFunc(r.Objects, func(d model.Declared) bool { return m.ownsCRD(declaredObject(d)) })
}

// ownsCRD reports whether the object is a CRD in one of the mesh's own groups.
func (m *Mesh) ownsCRD(o *model.Object) bool {
	return o.Type() == model.TypeCRD && m.Profile.OwnsCRD(o.Name)
}

func crdGroup(name string) string {
	_, group, _ := strings.Cut(name, ".")
	return group
}

// sharedCRD reports whether a CRD is shared whoever installed it. The profile may be nil.
func sharedCRD(profile *model.Profile, name string) bool {
	group := crdGroup(name)
	return group == "gateway.networking.k8s.io" || group == "gateway.networking.x-k8s.io" ||
		profile != nil && slices.Contains(profile.SharedCRDGroups, group)
}

func declaredObject(d model.Declared) *model.Object {
	return &model.Object{Ref: d.Ref, Labels: d.Labels}
}

func (m *Mesh) revisionOf(o *model.Object) string {
	if m.Profile.Revisions == nil {
		return ""
	}
	return cmp.Or(o.Labels[m.Profile.Revisions.Label], m.Profile.Revisions.Default)
}

func anchorVersion(anchors []*model.Object) string {
	for _, o := range anchors {
		if version := o.Labels["app.kubernetes.io/version"]; version != "" {
			return version
		}
		if o.Workload != nil && len(o.Workload.Template.Pod.Containers) > 0 {
			containers := o.Workload.Template.Pod.Containers
			return model.ImageTag(containers[len(containers)-1].Image)
		}
	}
	return ""
}
