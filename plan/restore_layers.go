package plan

import (
	"slices"

	"github.com/meshctl/meshctl/model"
)

// The layers of a restore, in order. Data comes before the workloads, so that no controller makes it anew first.
const (
	layerNamespaces = iota
	layerCRDs
	layerConfiguration
	layerNodeAgents
	layerControlPlanes
	layerInjectors
	layerWorkloads
	layerRegistrations
	layerRecords
	layers
)

var layerNames = [layers]string{
	"namespaces", "CRDs", "configuration and data", "node agents", "workloads", "APIServices and webhooks",
	"meshed workloads", "their APIServices and webhooks", "release records",
}

// leftOut reports whether an object is for a controller to make again, or should not run twice.
func (r *restoration) leftOut(s Saved) bool {
	_, controlled := s.Controller()
	finished := s.Pod != nil && s.Pod.Finished || s.Type() == model.TypeJob && s.Workload != nil && (s.Workload.Unfinished == "" || s.Workload.Failed)
	service := r.past.Get(model.Key{Type: model.TypeService, Namespace: s.Namespace, Name: s.Name})
	switch {
	case s.Edit != nil && r.inv.ByUID(s.UID) != nil:
		return false
	case s.Type() == model.TypeEndpoints:
		return service == nil || len(service.Service.Selector) > 0
	case derived(s.Object), finished, s.Type() == model.TypeLease, !controlled && r.past.Renewed(s.Object), s.Annotations["helm.sh/hook"] != "" && s.Type().RunsPods():
		return true
	}
	// Garbage collection would take it again if none of its owners comes back.
	return len(s.Owners) > 0 && !slices.ContainsFunc(s.Owners, func(owner model.Owner) bool {
		parent, isSaved := r.saved[owner.UID]
		return r.inv.ByUID(owner.UID) != nil || isSaved && !derived(parent.Object)
	})
}

// derived reports whether one of Kubernetes' own controllers made the object, and will again.
func derived(o *model.Object) bool {
	_, controlled := o.Controller()
	return controlled && slices.Contains([]model.Type{model.TypePod, model.TypeReplicaSet, model.TypeJob, model.TypeEndpointSlice, "ControllerRevision.apps"}, o.Type())
}

func (r *restoration) layerOf(o *model.Object) int {
	layer := layerConfiguration
	switch t := o.Type(); {
	case t == model.TypeNamespace:
		return layerNamespaces
	case t == model.TypeCRD:
		return layerCRDs
	case o.Labels["owner"] == "helm" && (t == model.TypeSecret || t == model.TypeConfigMap):
		return layerRecords
	case t.RunsPods():
		layer = r.workloadLayer(o)
	case t.IsRegistration():
		layer = layerInjectors
		for _, b := range o.Backends() {
			if slices.ContainsFunc(r.past.PodsBehind(b), func(pod *model.Object) bool { return r.workloadLayer(r.past.Root(pod)) == layerWorkloads }) {
				layer = layerRegistrations
			}
		}
	}
	for _, owner := range o.Owners {
		if parent, isSaved := r.saved[owner.UID]; isSaved && parent.Type().RunsPods() {
			layer = max(layer, r.workloadLayer(parent.Object))
		}
	}
	return layer
}

// workloadLayer puts a workload that needs a proxy behind the injector that supplies it.
func (r *restoration) workloadLayer(o *model.Object) int {
	pod := o
	if o.Workload != nil {
		pod = o.Workload.Template
	}
	for _, m := range r.meshes {
		if part := m.PartOf(r.past, o); part != nil && part.Role() == model.RoleControlPlane {
			return layerControlPlanes
		} else if part != nil && part.Role() == model.RoleCNI {
			return layerNodeAgents
		} else if part != nil && part.Role() == model.RoleNodeProxy || pod.Pod != nil && m.WantsSidecar(r.past, pod) {
			return layerWorkloads
		}
	}
	return layerControlPlanes
}
