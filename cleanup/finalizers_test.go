package cleanup

import (
	"fmt"
	"testing"
	"time"

	"github.com/meshctl/meshctl/internal/testing/sketch"
	"github.com/meshctl/meshctl/model"
)

func TestWhoHoldsAnObject(t *testing.T) {
	const widget = "Widget shop/a"
	held := sketch.All(sketch.AddCRD("Widget", "example.com"), sketch.Add("example.com/v1", "Widget", "shop/a", ""),
		sketch.Held(widget, "gizmo.example.com/x"))
	overdue := sketch.All(held, sketch.Deleted(widget, time.Minute))
	mayWrite := sketch.All(
		sketch.Add(rbac, "Role", "shop/writer",
			"rules: [{apiGroups: [example.com], resources: [widgets], verbs: [patch]}]"),
		sketch.Add(rbac, "RoleBinding", "shop/writer",
			"roleRef: {kind: Role, name: writer}, subjects: [{kind: ServiceAccount, name: default}]"),
	)
	sketch.Table{
		"not yet overdue":       sketch.Gives("stuck false", held, sketch.Deleted(widget, time.Second)),
		"no controller":         sketch.Gives("stuck true & by <nil>", overdue),
		"its namespace hangs":   sketch.Gives("stuck true", held, sketch.Deleted("Namespace shop", time.Minute)),
		"its namespace is gone": sketch.Gives("stuck true", held, sketch.Without("Namespace shop")),
		"a workload that may":   sketch.Gives("stuck false & by Deployment shop/web", overdue, mayWrite),
		"which goes with it": sketch.Gives("stuck true & by Deployment shop/web", overdue, mayWrite,
			sketch.Deleted("Namespace shop", time.Minute)),
		"the release of its CRD": sketch.Gives("stuck false & by Deployment linkerd/adapter", overdue,
			sketch.Shipped("* widgets.*", "adapter")),
		"an operator of its name": sketch.Gives("stuck true & by Deployment shop/gizmo-operator", overdue,
			sketch.Add("apps/v1", "Deployment", "shop/gizmo-operator", "")),
		"a CRD waits for instances": sketch.Gives("waits on [Widget shop/a]", held, sketch.Held("* widgets.*",
			"customresourcecleanup.apiextensions.k8s.io")),
		"an owner for dependents": sketch.Gives("waits on [ReplicaSet shop/web", sketch.Held("Deployment shop/web",
			"foregroundDeletion")),
		"a claim for its pod": sketch.Gives("waits on [Pod linkerd/adapter", sketch.Edit("Pod linkerd/adapter-*",
			func(o *model.Object) { o.Pod.Claims = []string{"data"} })),
	}.Check(t, "linkerd", func(s *model.Snapshot) (text string) {
		for _, h := range Holds(NewInventory(s), s.Objects()) {
			if !h.Builtin {
				text += fmt.Sprintf("stuck %t, by %v\n", h.Stuck(), h.Controller)
			} else {
				text += fmt.Sprintf("waits on %v\n", h.WaitsOn)
			}
		}
		return text
	})
}
