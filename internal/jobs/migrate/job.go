package migrate

import (
	"maps"
	"slices"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/model"
)

// Job is a migration, as its run record holds it.
type Job struct {
	Namespaces []Namespace `json:"namespaces"`
	// All is set if the job covers every namespace that has anything of the source, and so also those that come later.
	All bool `json:"all,omitempty"`
	// Back is set by an abort.
	Back bool `json:"back,omitempty"`
}

// Names returns those of the namespaces, in the order in which they move.
func (j Job) Names() (names []string) {
	for _, n := range j.Namespaces {
		names = append(names, n.Name)
	}
	return names
}

// With returns the job with those of some namespaces that it lacks.
func (j Job) With(names ...string) Job {
	j.Namespaces = slices.Clone(j.Namespaces)
	for _, name := range names {
		if !slices.Contains(j.Names(), name) {
			j.Namespaces = append(j.Namespaces, Namespace{Name: name})
		}
	}
	return j
}

// Namespace holds what it takes to put one back.
type Namespace struct {
	Name  string `json:"name"`
	Begun bool   `json:"begun,omitempty"`
	// Before holds its earlier marks, and Bridge those that it needs while it has pods of both sides.
	Before Marks `json:"before,omitempty"`
	Bridge Marks `json:"bridge,omitempty"`
	// Templates holds the earlier marks of its workloads, by UID. Outside has those of the ones in neither mesh.
	Templates map[string]Marks `json:"templates,omitempty"`
	Outside   map[string]Marks `json:"outside,omitempty"`
}

// Marking notes that the namespace is about to get some marks.
func (n *Namespace) Marking(ns *model.Object, marks Marks, bridge bool) {
	n.Before = marks.In(ns).with(n.Before)
	if bridge {
		n.Bridge = n.Bridge.with(marks)
	}
}

// Editing notes that a template is about to change.
func (n *Namespace) Editing(t Template) {
	earlier := &n.Templates
	if t.Outside {
		earlier = &n.Outside
	}
	// The map may be that of the job as it is stored.
	*earlier = maps.Collect(maps.All(*earlier))
	(*earlier)[t.Workload.UID] = t.Marks.In(t.Workload.Workload.Template).with((*earlier)[t.Workload.UID])
}

// Rolling names the edited workloads whose earlier template can still start pods.
func (n *Namespace) Rolling(inv *cleanup.Inventory) (pending []string) {
	for _, o := range inv.In(n.Name) {
		if (n.Templates[o.UID] != nil || n.Outside[o.UID] != nil) && o.Workload.Unfinished != "" {
			pending = append(pending, o.String()+": "+o.Workload.Unfinished)
		}
	}
	return pending
}

// Returning returns the marks that the namespace has while its workloads go back.
func (n *Namespace) Returning() Marks { return n.Before.with(n.Bridge) }

// Restoring returns the changes that give back some earlier templates, of those that still exist.
func Restoring(inv *cleanup.Inventory, earlier map[string]Marks) (templates []Template) {
	for _, uid := range slices.Sorted(maps.Keys(earlier)) {
		if o := inv.ByUID(uid); o != nil && earlier[uid].Change(o.Workload.Template) {
			templates = append(templates, Template{Workload: o, Marks: earlier[uid]})
		}
	}
	return templates
}
