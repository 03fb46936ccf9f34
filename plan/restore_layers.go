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
	layerQuotas
	layerDead
	layers
)

var layerNames = [layers]string{
	"namespaces", "CRDs", "configuration and data", "node agents", "workloads", "APIServices and webhooks",
	"meshed workloads", "their APIServices and webhooks", "release records", "quotas",
	"APIServices and webhooks that were failing",
}

// layerOf puts an object no earlier than its owners. The bound on their depth guards against a loop.
func (r *restoration) layerOf(o *model.Object) int { return r.layerBelow(o, 8) }

func (r *restoration) layerBelow(o *model.Object, depth int) int {
	layer := layerConfiguration
	switch t := o.Type(); {
	case t == model.TypeNamespace:
		return layerNamespaces
	case t == model.TypeCRD:
		return layerCRDs
	case o.Labels["owner"] == "helm" && (t == model.TypeSecret || t == model.TypeConfigMap):
		return layerRecords
	case t == "ResourceQuota":
		// A namespace may hold more than its quota would admit.
		return layerQuotas
	case t.RunsPods():
		layer = r.workloadLayer(o)
	case t.IsRegistration() && r.wasDead(o):
		// It would refuse, or hold up, whatever came after it.
		return layerDead
	case t.IsRegistration():
		layer = layerInjectors
		for _, b := range o.Backends() {
			if slices.ContainsFunc(r.past.PodsBehind(b), func(pod *model.Object) bool {
				return r.workloadLayer(r.past.Root(pod)) == layerWorkloads
			}) {
				layer = layerRegistrations
			}
		}
	}
	for _, owner := range o.Owners {
		if parent, isSaved := r.saved[owner.UID]; isSaved && depth > 0 {
			layer = max(layer, r.layerBelow(parent.Object, depth-1))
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
