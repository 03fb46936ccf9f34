package cleanup

import "github.com/meshctl/meshctl/model"

// Restarting returns the impact of replacing the pods of some workloads once. The mesh may be nil.
func Restarting(inv *Inventory, m *Mesh, workloads ...*model.Object) (impact model.Impact) {
	for _, o := range workloads {
		if o == nil || o.Workload == nil || o.Workload.Frozen != "" || o.Type() == model.TypeJob ||
			o.Type() == model.TypeCronJob || len(inv.PodsOf(o.Key())) == 0 {
			continue
		}
		r := model.Restart{Object: o.Ref, Pods: len(inv.PodsOf(o.Key())), Times: 1}
		if m != nil {
			part := m.PartOf(inv, o)
			isNetwork := m.Profile.Network != nil && o.Type() == model.TypeDaemonSet
			r.Traffic = m.IsGateway(inv, o) || part != nil && (part.Role() == model.RoleNodeProxy || isNetwork)
		}
		impact.Restarts = append(impact.Restarts, r)
	}
	return impact
}

// Rolling is Restarting for the makers of some pods.
func Rolling(inv *Inventory, m *Mesh, workloads []*Workload) model.Impact {
	objects := make([]*model.Object, len(workloads))
	for i, w := range workloads {
		objects[i] = w.Object
	}
	return Restarting(inv, m, objects...)
}
