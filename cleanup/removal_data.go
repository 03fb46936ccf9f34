package cleanup

import (
	"slices"

	"github.com/meshctl/meshctl/model"
)

// Data is the users' instances of a CRD that goes.
type Data struct {
	CRD       *model.Object
	Instances []*model.Object
	// Dependents are what garbage collection takes along with the instances.
	Dependents []*model.Object
	// Foreign is set for a foreign release's CRD. Instances are then those outside the namespaces that go.
	Foreign bool
}

// takeInstances settles the custom resources that the target did not install, for each of its CRDs.
func (r *Removal) takeInstances(own []*model.Object) {
	for _, kept := range slices.Clone(r.Kept) {
		crd := r.inv.Get(kept.Object.Key())
		if crd.CRD == nil || r.shared(crd) {
			continue
		}
		for _, o := range r.inv.OfType(crd.CRD.Type) {
			if !r.goes[o] && !r.dependsOnOwn(o) {
				r.keep(o, "its CRD is kept", false)
			}
		}
	}
	for _, crd := range own {
		if crd.CRD != nil {
			r.addData(&Data{CRD: crd}, r.inv.OfType(crd.CRD.Type))
		}
	}
}

func (r *Removal) addData(data *Data, instances []*model.Object) {
	for _, o := range instances {
		if !r.goes[o] && !r.dependsOnOwn(o) {
			data.Instances = append(data.Instances, o)
		}
	}
	for _, o := range data.Instances {
		r.goes[o], r.data[o] = true, data
	}
	if len(data.Instances) > 0 {
		r.Data = append(r.Data, data)
	}
}

// dependsOnOwn reports whether the object was generated from one of the target's, and not from a mesh's custom
// resource.
func (r *Removal) dependsOnOwn(o *model.Object) bool {
	for range 32 {
		parents := r.inv.Parents(o)
		if len(parents) != 1 || r.inv.ReleaseOf(o) != nil || r.meshResource(parents[0]) || r.dataOf(parents[0]) != nil {
			return false
		}
		o = parents[0]
		if r.goes[o] {
			return true
		}
	}
	return false
}

func (r *Removal) meshResource(o *model.Object) bool {
	profile := r.Scope.Profile()
	return profile != nil && profile.OwnsCRD(r.inv.Resources[o.Type()].Plural+"."+o.Type().Group())
}

func (r *Removal) dataOf(o *model.Object) *Data { return r.data[o] }

// instancesOutside returns the instances of a CRD that would not go with the namespaces or with the CRD's own release.
func (r *Removal) instancesOutside(crd *model.Object) []*model.Object {
	return slices.DeleteFunc(r.inv.OfType(crd.CRD.Type), func(o *model.Object) bool {
		release := r.inv.ReleaseOf(o)
		return slices.Contains(r.cleared, o.Namespace) || release != nil && r.releaseGoes(release)
	})
}

// cascade follows garbage collection from everything that goes, and guards what it reaches like a direct deletion.
func (r *Removal) cascade() {
	for queue := r.Going(); len(queue) > 0; queue = queue[1:] {
		owner := queue[0]
		for _, o := range r.inv.children(owner) {
			if r.goes[o] || slices.ContainsFunc(r.inv.Parents(o), func(p *model.Object) bool { return !r.goes[p] }) {
				continue
			}
			if r.collect(o, owner) {
				r.goes[o] = true
				r.Collected = append(r.Collected, o)
				queue = append(queue, o)
			}
		}
	}
}

// collect reports whether a dependent may go with its owner.
func (r *Removal) collect(o, owner *model.Object) bool {
	if o.Type() == model.TypeNamespace || o.Type() == model.TypeCRD {
		r.keep(o, "garbage collection would take all that it holds", false)
		return false
	}
	// A ReplicaSet or a pod has such an annotation only by inheritance.
	if r.inv.markedKeep(o) && !o.Type().RunsPods() && !r.meshResource(o) {
		r.keep(o, "marked "+model.ResourcePolicyAnnotation, false)
	}
	if r.pinned[o] != "" {
		return false
	}
	if data := r.dataOf(owner); data != nil {
		data.Dependents, r.data[o] = append(data.Dependents, o), data
		return true
	}
	release := r.inv.ReleaseOf(o)
	if !r.meshResource(owner) && (release == nil || r.releaseGoes(release)) {
		return true
	}
	if r.Choices.Foreign == Keep {
		r.keep(o, "--foreign keep", false)
		return false
	}
	group := r.foreignGroup(o, o)
	group.Objects = append(group.Objects, o)
	group.Owner = owner
	return true
}

// keepState keeps all of a control plane's claims and the Secrets that open them, if it keeps any. New volumes with old
// tokens are as useless as old volumes with new ones.
func (r *Removal) keepState() {
	profile := r.Scope.Profile()
	if profile == nil || len(profile.Stateful) == 0 {
		return
	}
	for _, namespace := range r.Scope.Mesh.Homes() {
		state := slices.DeleteFunc(slices.Clone(r.inv.In(namespace)), func(o *model.Object) bool {
			return !profile.Stateful.Any(o)
		})
		hasClaim := slices.ContainsFunc(state, func(o *model.Object) bool { return o.Claim != nil })
		if !hasClaim || !r.Choices.KeepVolumes && !slices.ContainsFunc(state, r.inv.markedKeep) {
			continue
		}
		for _, o := range state {
			r.keep(o, "the volumes stay together with the Secrets that open them", false)
		}
	}
}
