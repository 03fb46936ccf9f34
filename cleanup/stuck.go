package cleanup

import (
	"slices"
	"strings"

	"github.com/meshctl/meshctl/model"
)

// PodFault says why a pod does not end.
type PodFault int

// The reasons for a pod that is still there.
const (
	// PodInGrace is shutting down as it should.
	PodInGrace PodFault = iota
	// PodOnDeadNode has no kubelet to confirm its end.
	PodOnDeadNode
	// PodNetworkFails cannot have its sandbox torn down.
	PodNetworkFails
	// PodOverdue is past its grace period on a node that seems healthy.
	PodOverdue
)

// LingeringPod is a pod that holds up a deletion.
type LingeringPod struct {
	Pod   *model.Object
	Fault PodFault
	// Evidence is the kubelet's own message, if there is one.
	Evidence string
}

// LingeringPods classifies those of the objects that are pods and are ending, or will not be able to.
func LingeringPods(inv *Inventory, objects []*model.Object) []LingeringPod {
	var pods []LingeringPod
	for _, o := range objects {
		if o.Pod == nil || o.Pod.Node == "" || o.Pod.Finished {
			continue
		}
		nodeKey := model.Key{Type: model.TypeNode, Name: o.Pod.Node}
		node := inv.Get(nodeKey)
		event := slices.IndexFunc(inv.Events, func(e model.Event) bool {
			return e.Object == o.Key() && e.Reason == "FailedKillPod"
		})
		switch {
		case inv.Absent(nodeKey) || node != nil && !node.Node.Ready:
			pods = append(pods, LingeringPod{Pod: o, Fault: PodOnDeadNode})
		case !o.Terminating():
		case event >= 0:
			pods = append(pods, LingeringPod{Pod: o, Fault: PodNetworkFails, Evidence: inv.Events[event].Message})
		case inv.Time.Sub(o.Deleted) < patience:
			pods = append(pods, LingeringPod{Pod: o, Fault: PodInGrace})
		case len(o.Finalizers) == 0:
			pods = append(pods, LingeringPod{Pod: o, Fault: PodOverdue})
		}
	}
	return pods
}

// DeadConversion is a CRD whose instances cannot be read or deleted because its conversion webhook is down.
type DeadConversion struct {
	CRD   *model.Object
	State BackendState
}

// DeadConversions returns the CRDs whose conversion is both down and needed.
// Conversion is never called for a type that is empty, or stored wholly in the only version served.
func DeadConversions(inv *Inventory) []DeadConversion {
	var dead []DeadConversion
	for _, o := range inv.OfType(model.TypeCRD) {
		crd := o.CRD
		if crd.Conversion == nil || !inv.StateOf(*crd.Conversion).Down() {
			continue
		}
		gap, unread := inv.Unread(crd.Type, "")
		failed := unread && strings.Contains(gap.Cause, "conversion webhook")
		// The namespace controller uses the preferred version, which need not be the stored one.
		preferredDiffers := !strings.HasSuffix(inv.Resources[crd.Type].APIVersion, "/"+crd.Storage)
		// Instances are read in another version only when the storage version fails.
		olderStored := slices.ContainsFunc(inv.OfType(crd.Type), func(instance *model.Object) bool {
			return slices.Contains(crd.Served, crd.Storage) && !strings.HasSuffix(instance.APIVersion, "/"+crd.Storage)
		})
		blamed := slices.ContainsFunc(inv.OfType(model.TypeNamespace), func(ns *model.Object) bool {
			trouble := ns.Fields["status.conditions"]
			return strings.Contains(trouble, "conversion webhook for "+crd.Type.Group()+"/") &&
				strings.Contains(trouble, "Kind="+crd.Type.Kind()+" ")
		})
		if failed || olderStored || (preferredDiffers || blamed) && len(inv.OfType(crd.Type)) > 0 {
			dead = append(dead, DeadConversion{CRD: o, State: inv.StateOf(*crd.Conversion)})
		}
	}
	return dead
}

// Stranded returns the objects whose namespace no longer exists, by the namespace's name.
func Stranded(inv *Inventory) map[string][]*model.Object {
	stranded := map[string][]*model.Object{}
	for _, o := range inv.Objects() {
		// An object newer than the look may belong to a namespace that the look just missed.
		if o.Namespace != "" && inv.Absent(model.Key{Type: model.TypeNamespace, Name: o.Namespace}) &&
			o.Created.Before(inv.Time) {
			stranded[o.Namespace] = append(stranded[o.Namespace], o)
		}
	}
	return stranded
}

// BeingInstalled reports whether an install in progress may yet create the Service that a registration lacks.
func BeingInstalled(inv *Inventory, o *model.Object, b model.Backend) bool {
	if ns := inv.Namespace(b.Namespace); ns == nil || ns.Terminating() {
		return false
	}
	return slices.ContainsFunc(append(inv.Shippers(b.Key()), inv.ReleaseOf(o)), func(r *model.Release) bool {
		return r != nil && r.Pending()
	})
}
