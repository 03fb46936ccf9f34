package plan

import (
	"strings"
	"testing"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/testing/recorded"
	"github.com/meshctl/meshctl/internal/testing/sketch"
	"github.com/meshctl/meshctl/model"
)

func TestUndoingAnUpgrade(t *testing.T) {
	const first, second = "Secret linkerd/sh.helm.release.v1.adapter.v1", "Secret linkerd/sh.helm.release.v1.adapter.v2"
	upgraded := sketch.All(
		sketch.Add("v1", "Secret", strings.TrimPrefix(second, "Secret "),
			"metadata: {labels: {owner: helm, name: adapter, status: deployed}}"),
		sketch.Label(first, "status", "superseded"),
		func(s *sketch.Scene) {
			sketch.Release("adapter", func(r *model.Release) {
				r.Records, r.Revision = append(r.Records, s.Named(second)...), 2
			})(s)
		},
	)
	brought := func(kind string) sketch.Change {
		name := model.Pattern(kind + " linkerd/new")
		return sketch.All(sketch.Add("v1", kind, "linkerd/new", ""), sketch.Shipped(name, "adapter"),
			sketch.Annotate(name, model.ReleaseNameAnnotation, "adapter"), sketch.Annotate(name,
				model.ReleaseNamespaceAnnotation, "linkerd"))
	}
	saved := recorded.Named(t, recorded.Scene(t, "linkerd"), first)
	restoring := func(written int) func(*model.Snapshot) string {
		req := RestoreRequest{Saved: []Saved{{Object: saved}}, Revisions: map[string]int{"linkerd/adapter": written}}
		return func(s *model.Snapshot) string {
			return worded(t, Restore(cleanup.NewInventory(s), req, builtInSetting(t)))
		}
	}
	sketch.Table{
		"nothing since": sketch.Gives("Restore what & no add-revision"),
		"the run's revision": sketch.Gives("step add-revision:Secret/linkerd/sh.helm.release.v1.adapter.v3 & no "+
			"blocker", upgraded),
		"with an object": sketch.Gives("step delete:ConfigMap/linkerd/new", upgraded, brought("ConfigMap")),
		"with data": sketch.Gives("may hold data & no step delete", upgraded,
			brought("PersistentVolumeClaim")),
		"restored already": sketch.Gives("Restore what & no add-revision", upgraded,
			sketch.Annotate(second, restoredAnnotation, saved.UID)),
	}.Check(t, "linkerd", restoring(2))
	sketch.Table{"somebody else's": sketch.Gives("blocker restore-conflict & later revision", upgraded)}.Check(t,
		"linkerd", restoring(1))
}
