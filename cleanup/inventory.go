// Package cleanup works out who owns an object, what points at what, and why a namespace is stuck.
// It takes values and returns values.
package cleanup

import (
	"slices"
	"sync"

	"github.com/meshctl/meshctl/model"
)

// Inventory is a snapshot with ownership worked out.
type Inventory struct {
	*model.Snapshot
	declarations map[model.Key][]declaration
	records      map[string]*model.Release
	owned        map[*model.Release][]*model.Object
	// gatekeeping holds what can refuse a write.
	gatekeeping func() []*model.Object
}

type declaration struct {
	model.Declared
	release *model.Release
}

// NewInventory attributes the snapshot's objects to Helm releases.
func NewInventory(s *model.Snapshot) *Inventory {
	inv := &Inventory{
		Snapshot:     s,
		declarations: map[model.Key][]declaration{},
		records:      map[string]*model.Release{},
		owned:        map[*model.Release][]*model.Object{},
		gatekeeping: sync.OnceValue(func() []*model.Object {
			return append(s.WebhookConfigurations(), s.OfType(typeAdmissionPolicy, "ResourceQuota", "LimitRange")...)
		}),
	}
	for _, r := range s.Releases {
		for _, record := range r.Records {
			inv.records[record.UID] = r
		}
		for _, d := range r.Objects {
			inv.declarations[d.Key()] = append(inv.declarations[d.Key()], declaration{d, r})
		}
	}
	for _, o := range s.Objects() {
		r := inv.ReleaseOf(o)
		if r == nil || inv.records[o.UID] != nil {
			continue
		}
		owners := []*model.Release{r}
		if o.Annotations[model.ReleaseNameAnnotation] == "" {
			// With no mark to decide it, every release that ships the object has a share in it.
			owners = slices.Compact(inv.Shippers(o.Key()))
		}
		for _, owner := range owners {
			inv.owned[owner] = append(inv.owned[owner], o)
		}
	}
	return inv
}

// ReleaseOf returns the Helm release that owns the object, or nil. The live object's annotations outrank any manifest.
func (inv *Inventory) ReleaseOf(o *model.Object) *model.Release {
	if r := inv.records[o.UID]; r != nil {
		return r
	}
	name := o.Annotations[model.ReleaseNameAnnotation]
	if name == "" {
		if declared := inv.declarations[o.Key()]; len(declared) > 0 {
			return declared[0].release
		}
		return nil
	}
	r := inv.Release(o.Annotations[model.ReleaseNamespaceAnnotation], name)
	if r == nil {
		return nil
	}
	if _, declared := inv.declaredBy(r, o); declared {
		return r
	}
	// Controllers and people copy annotations along with objects, so marks alone count only at home.
	atHome := o.Namespace == "" || o.Namespace == r.Namespace
	if atHome && len(o.Owners) == 0 && o.Labels[model.ManagedByLabel] == "Helm" {
		return r
	}
	return nil
}

// OwnedBy returns the live objects of a release, without its records.
func (inv *Inventory) OwnedBy(r *model.Release) []*model.Object { return inv.owned[r] }

// Shippers returns the releases whose manifests, hooks or crds/ folder name the object.
func (inv *Inventory) Shippers(key model.Key) []*model.Release {
	var releases []*model.Release
	for _, d := range inv.declarations[key] {
		releases = append(releases, d.release)
	}
	return releases
}

func (inv *Inventory) declaredBy(r *model.Release, o *model.Object) (model.Declared, bool) {
	for _, d := range inv.declarations[o.Key()] {
		if d.release == r {
			return d.Declared, true
		}
	}
	return model.Declared{}, false
}

// unattached reports whether no release has a say over the object, so that markers may claim it.
func (inv *Inventory) unattached(o *model.Object) bool {
	return inv.ReleaseOf(o) == nil && len(inv.declarations[o.Key()]) == 0
}

// markedKeep reports whether Helm's resource policy protects the object, live or in a manifest.
func (inv *Inventory) markedKeep(o *model.Object) bool {
	return o.Annotations[model.ResourcePolicyAnnotation] != "" ||
		slices.ContainsFunc(inv.declarations[o.Key()], func(d declaration) bool { return d.Keep })
}

// Parents returns the live objects whose deletion takes o along.
func (inv *Inventory) Parents(o *model.Object) []*model.Object {
	var parents []*model.Object
	for _, owner := range o.Owners {
		if parent := inv.ByUID(owner.UID); parent != nil {
			parents = append(parents, parent)
		}
	}
	if key, ok := implicitParent(o); ok && inv.Get(key) != nil {
		parents = append(parents, inv.Get(key))
	}
	return parents
}

// implicitParent covers the cases in which a controller cleans up without an owner reference.
func implicitParent(o *model.Object) (model.Key, bool) {
	if len(o.Owners) > 0 {
		return model.Key{}, false
	}
	account := o.Annotations["kubernetes.io/service-account.name"]
	switch t := o.Type(); {
	case t == model.TypeEndpoints:
		return model.Key{Type: model.TypeService, Namespace: o.Namespace, Name: o.Name}, true
	case t == "TargetGroupBinding.elbv2.k8s.aws" && o.Labels["service.k8s.aws/stack-name"] != "":
		return model.Key{
			Type: model.TypeService, Namespace: o.Namespace, Name: o.Labels["service.k8s.aws/stack-name"],
		}, true
	case t == model.TypeSecret && account != "":
		return model.Key{Type: model.TypeServiceAccount, Namespace: o.Namespace, Name: account}, true
	}
	return model.Key{}, false
}

// children is the inverse of Parents.
func (inv *Inventory) children(o *model.Object) []*model.Object {
	children := slices.Clone(inv.Dependents(o))
	if t := o.Type(); t == model.TypeService || t == model.TypeServiceAccount {
		for _, other := range inv.In(o.Namespace) {
			if key, ok := implicitParent(other); ok && key == o.Key() {
				children = append(children, other)
			}
		}
	}
	return children
}

// Root climbs from an object to the one that a person or a release made.
func (inv *Inventory) Root(o *model.Object) *model.Object {
	// The bound guards against owner references that form a loop.
	for range 32 {
		parents := inv.Parents(o)
		if len(parents) == 0 || inv.ReleaseOf(o) != nil {
			break
		}
		o = parents[0]
	}
	return o
}

func (inv *Inventory) ownerGone(o *model.Object, owner model.Owner) bool {
	resource, served := inv.Resources[owner.Type]
	_, unread := inv.Unread(owner.Type, o.Namespace)
	return served && resource.Removable && !unread && inv.ByUID(owner.UID) == nil
}

// garbage reports whether all the object's owners are gone, so that it is about to go as well.
func (inv *Inventory) garbage(o *model.Object) bool {
	return len(o.Owners) > 0 && !slices.ContainsFunc(o.Owners, func(owner model.Owner) bool {
		return !inv.ownerGone(o, owner)
	})
}
