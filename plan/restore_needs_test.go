package plan

import (
	"testing"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/testing/recorded"
	"github.com/meshctl/meshctl/internal/testing/sketch"
	"github.com/meshctl/meshctl/model"
)

func TestUndoingAnUnmeshing(t *testing.T) {
	was := recorded.Scene(t, "linkerd")
	restoring := func(overruled bool) func(*model.Snapshot) string {
		unmesh := &Step{Action: Roll, Mesh: "linkerd", Proxy: &ProxyGoal{}}
		optOut := &Step{Action: RemoveMarks, Annotations: []string{"linkerd.io/inject"}}
		req := RestoreRequest{Saved: []Saved{
			{Object: recorded.Named(t, was, "Deployment shop/web"), Edit: unmesh},
			{Object: recorded.Named(t, was, "Namespace shop"), Edit: optOut, Differs: true, Overruled: overruled},
		}}
		for _, s := range req.Saved {
			s.Edit.Object, s.Edit.UID = s.Ref, s.UID
		}
		return func(s *model.Snapshot) string {
			return worded(t, Restore(cleanup.NewInventory(s), req, builtInSetting(t)))
		}
	}
	unmeshed := sketch.Edit("Pod shop/web-*", func(o *model.Object) { o.Pod.Containers = nil })
	sketch.Table{
		"it has left":   sketch.Gives("step replace:Namespace/shop & step roll:Deployment.apps/shop/web", unmeshed),
		"it never left": sketch.Gives("step replace:Namespace/shop & no step roll"),
		"it is paused": sketch.Gives("stay outside the mesh & no step roll", unmeshed,
			sketch.Edit("Deployment shop/web", func(o *model.Object) { o.Workload.Frozen = "it is paused" })),
	}.Check(t, "linkerd", restoring(false))
	sketch.Table{
		"it has opted out since": sketch.Gives("warning not-restorable Namespace shop & no step roll", unmeshed),
	}.Check(t, "linkerd", restoring(true))
}

func TestAnOlderSchemaNeedsConsentToPrune(t *testing.T) {
	s := recorded.Scene(t, "linkerd")
	req := RestoreRequest{
		Saved: []Saved{
			{Object: new(*recorded.Named(t, s, "CustomResourceDefinition serviceprofiles.linkerd.io")), Differs: true},
		},
		Pruned: map[model.Key][]string{s.OfType("ServiceProfile.linkerd.io")[0].Key(): {"spec.retries"}},
	}
	p := Restore(cleanup.NewInventory(s), req, builtInSetting(t))
	sketch.Expect(t, worded(t, p),
		"blocker setting-lost & (spec.retries) & --ignore CustomResourceDefinition/serviceprofiles")
}
