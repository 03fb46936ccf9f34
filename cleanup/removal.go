package cleanup

import (
	"slices"

	"github.com/meshctl/meshctl/model"
)

// Policy says what a teardown does about things that are not the mesh's.
type Policy string

// The policies. The zero value blocks.
const (
	Block  Policy = "block"
	Keep   Policy = "keep"
	Delete Policy = "delete"
	Unmesh Policy = "unmesh"
)

// Choices are the operator's answers for a teardown.
type Choices struct {
	Foreign       Policy `json:"foreign,omitempty"`
	CRDs          Policy `json:"crds,omitempty"`
	Workloads     Policy `json:"workloads,omitempty"`
	KeepNamespace bool   `json:"keepNamespace,omitempty"`
	// KeepVolumes keeps a control plane's claims, with the Secrets that open their data.
	KeepVolumes bool          `json:"keepVolumes,omitempty"`
	Ignore      model.Matches `json:"ignore,omitempty"`
}

// Removal is everything that a teardown touches. A blocking policy is worked out as if it deleted,
// so that all that stands in the way can be reported at once.
type Removal struct {
	Scope   *Scope
	Choices Choices
	// Parts hold the objects that get a delete call of their own.
	Parts     []*Part
	Leftovers []*model.Object
	// Collected go with an owner or with their namespace.
	Collected  []*model.Object
	Namespaces []*model.Object
	Data       []*Data
	Foreign    []*Foreign
	// Trimmed are webhook configurations that lose the entries whose Service goes.
	Trimmed []*model.Object
	// Dangling stay, although the Service that they call goes.
	Dangling []*model.Object
	Shared   []*model.Object
	Kept     []Kept

	inv  *Inventory
	goes map[*model.Object]bool
	// data leads from an instance, or a dependent of one, to its entry in Data.
	data    map[*model.Object]*Data
	cleared []string
	// pinned and held outlive an attempt: they are why the next one differs.
	pinned map[*model.Object]string
	held   map[string]string
}

// Kept is an object that would have gone, and why it stays.
type Kept struct {
	Object model.Ref `json:"object"`
	Reason string    `json:"reason"`
}

// Remove works out what goes and what stays.
func Remove(inv *Inventory, scope *Scope, choices Choices) *Removal {
	pinned, held := map[*model.Object]string{}, map[string]string{}
	for {
		// Keeping one object can save its owner, its CRD or its namespace, and so change earlier answers.
		before := len(pinned) + len(held)
		r := &Removal{
			Scope: scope, Choices: choices, inv: inv, goes: map[*model.Object]bool{}, data: map[*model.Object]*Data{},
			pinned: pinned, held: held,
		}
		r.attempt()
		if len(pinned)+len(held) == before {
			r.keepTraces()
			return r
		}
	}
}

// Goes reports whether the object is gone after the teardown.
func (r *Removal) Goes(o *model.Object) bool { return r.goes[o] }

// Going returns every object that is gone after the teardown.
func (r *Removal) Going() []*model.Object {
	return slices.DeleteFunc(slices.Clone(r.inv.Objects()), func(o *model.Object) bool { return !r.goes[o] })
}

// NamespaceGoes reports whether the namespace is deleted.
func (r *Removal) NamespaceGoes(name string) bool {
	return slices.ContainsFunc(r.Namespaces, func(ns *model.Object) bool { return ns.Name == name })
}

func (r *Removal) attempt() {
	r.keepState()
	for _, p := range r.Scope.Parts {
		r.takePart(p)
	}
	r.takeLeftovers()
	r.takeInstances(r.own())
	r.cascade()
	r.chooseNamespaces()
	r.takeForeign()
	r.followReferences()
	r.cascade()
	r.takeNamespaces()
}

func (r *Removal) own() []*model.Object {
	objects := slices.Clone(r.Leftovers)
	for _, p := range r.Parts {
		objects = append(objects, p.Objects...)
	}
	return objects
}

func (r *Removal) takePart(p *Part) *Part {
	part := *p
	part.Objects = r.takeAll(p.Objects, p.Foreign)
	if p.Release != nil {
		for _, record := range p.Release.Records {
			r.goes[record] = true
		}
	}
	r.Parts = append(r.Parts, &part)
	return &part
}

func (r *Removal) takeLeftovers() {
	inUse := map[string]bool{}
	if r.Scope.Mesh != nil && r.Choices.Workloads == Keep {
		for _, w := range MeshedWorkloads(r.inv, r.Scope.Mesh) {
			inUse[w.Ref.Namespace] = !slices.Contains(r.Scope.Homes, w.Ref.Namespace)
		}
	}
	for _, o := range r.Scope.Leftovers {
		if inUse[o.Namespace] && (o.Type() == model.TypeConfigMap || o.Type() == model.TypeSecret) {
			r.keep(o, "meshed pods in its namespace may still mount it", false)
		}
		if slices.ContainsFunc(r.inv.Parents(o), func(owner *model.Object) bool { return r.pinned[owner] != "" }) {
			r.keep(o, "its owner is kept", false)
		}
	}
	r.Leftovers = r.takeAll(r.Scope.Leftovers, false)
}

// takeAll takes those of the objects that nothing protects, and returns them.
func (r *Removal) takeAll(objects []*model.Object, foreign bool) []*model.Object {
	var taken []*model.Object
	for _, o := range objects {
		if r.goes[o] {
			continue
		}
		if reason := r.protection(o, foreign); reason != "" {
			r.keep(o, reason, foreign)
		}
		switch reason := r.pinned[o]; {
		case o.Type() == model.TypeNamespace && !foreign:
			// chooseNamespaces decides.
		case reason != "":
			r.reportKept(o, reason)
		default:
			r.goes[o] = true
			taken = append(taken, o)
		}
	}
	return taken
}

func (r *Removal) protection(o *model.Object, foreign bool) string {
	isCRD := o.Type() == model.TypeCRD
	switch {
	case isCRD && r.shared(o):
		return "shared with other software"
	case isCRD && r.Choices.CRDs == Keep && (!foreign || len(r.instancesOutside(o)) > 0):
		return "--crds keep"
	case isCRD && !foreign && (r.Scope.Mesh == nil || r.Scope.oneRelease || r.Scope.Mesh.ownsCRD(o)):
		return ""
	case r.inv.markedKeep(o):
		return "marked " + model.ResourcePolicyAnnotation
	case foreign && o.Type() == model.TypeNamespace && !slices.Contains(r.cleared, o.Name):
		return "a namespace that is not the mesh's"
	case o.Annotations[model.ReleaseNameAnnotation] == "" && r.shippedByStayingRelease(o):
		return "a release that stays ships it too"
	}
	return ""
}

func (r *Removal) shared(crd *model.Object) bool {
	return sharedCRD(r.Scope.Profile(), crd.Name) || r.shippedByStayingRelease(crd)
}

func (r *Removal) shippedByStayingRelease(o *model.Object) bool {
	return slices.ContainsFunc(r.inv.Shippers(o.Key()), func(release *model.Release) bool {
		return !r.releaseGoes(release) && release.Status != "uninstalled"
	})
}

func (r *Removal) releaseGoes(release *model.Release) bool {
	is := func(p *Part) bool { return p.Release == release }
	return slices.ContainsFunc(r.Scope.Parts, is) ||
		slices.ContainsFunc(r.Foreign, func(f *Foreign) bool { return f.Whole && f.Release == release })
}

// keep protects an object along with what it cannot exist without: its owners, its CRD and its namespace.
// What a foreign release keeps spares the namespace, but does not spare the namespace's other foreign content.
func (r *Removal) keep(o *model.Object, reason string, foreign bool) {
	if r.pinned[o] != "" {
		return
	}
	r.pinned[o] = reason
	if !foreign && o.Namespace != "" && r.held[o.Namespace] == "" {
		r.held[o.Namespace] = "it holds " + o.Kind + " " + o.Name + ", which is kept"
	}
	for _, owner := range o.Owners {
		if parent := r.inv.ByUID(owner.UID); parent != nil {
			r.keep(parent, "it owns "+o.String()+", which is kept", foreign)
		}
	}
	if crd := r.inv.Definition(o.Type()); crd != nil {
		r.keep(crd, "it defines "+o.String()+", which is kept", foreign)
	}
}

func (r *Removal) reportKept(o *model.Object, reason string) {
	if slices.ContainsFunc(r.Kept, func(k Kept) bool { return k.Object == o.Ref }) {
		return
	}
	if o.Type() == model.TypeCRD && r.shared(o) {
		r.Shared = append(r.Shared, o)
		reason = "shared with other software"
	}
	r.Kept = append(r.Kept, Kept{Object: o.Ref, Reason: reason})
}

// Affected returns what a reviewer of the plan agreed to lose: everything but what controllers renew by themselves.
func (r *Removal) Affected() []*model.Object {
	return slices.DeleteFunc(r.Going(), func(o *model.Object) bool {
		if o.Claim != nil && len(o.Owners) == 0 ||
			r.dataOf(o) != nil && !o.Type().RunsPods() && r.inv.Definition(o.Type()) != nil {
			return false
		}
		runtime := r.Scope.Mesh != nil && r.Scope.Mesh.Profile.Runtime.Includes(o, r.Scope.Mesh.Homes())
		return runtime || r.inv.Renewed(o)
	})
}

// Renewed reports whether a controller made the object, and would make it again.
// What a pod owns lasts no longer than the pod.
func (inv *Inventory) Renewed(o *model.Object) bool {
	_, controlled := o.Controller()
	t := o.Type()
	ofPods := len(o.Owners) > 0 && !slices.ContainsFunc(o.Owners, func(owner model.Owner) bool {
		parent := inv.ByUID(owner.UID)
		return owner.Type != model.TypePod && owner.Type != model.TypeReplicaSet ||
			parent != nil && len(parent.Owners) == 0
	})
	return controlled || ofPods || t == model.TypeEndpoints || t == model.TypeLease ||
		inv.ReleaseOf(o) == nil && inv.madeByPlatform(o)
}
