package verify

import (
	"fmt"
	"testing"
	"time"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/testing/sketch"
	"github.com/meshctl/meshctl/model"
)

func TestHarmAfterAWave(t *testing.T) {
	web := model.Key{Type: model.TypeDeployment, Namespace: "shop", Name: "web"}
	container := func(edit func(*model.Container)) sketch.Change {
		return sketch.Edit("Pod shop/web-*", func(o *model.Object) { edit(&o.Pod.Containers[0]) })
	}
	rolled := NewRolled(model.Ref{}, cleanup.NewInventory(sketch.Snapshot(t, "istio")).PodsOf(web), time.Time{})
	sketch.Table{
		"well":          sketch.Gives("[ ] broken false"),
		"unready":       sketch.Gives("pods are ready & broken true", sketch.Edit("Pod shop/web-*", func(o *model.Object) { o.Pod.Ready = false })),
		"gone":          sketch.Gives("0 of", sketch.Without("Pod shop/web-*")),
		"out of memory": sketch.Gives("out of memory", container(func(c *model.Container) { c.LastExitReason = "OOMKilled" })),
		"crashed":       sketch.Gives("exit code 2 & broken false", container(func(c *model.Container) { c.Restarts, c.LastExitCode = 1, 2 })),
		"just now": sketch.Gives("has crashed & broken true", func(s *sketch.Scene) {
			container(func(c *model.Container) { c.Restarts, c.LastExit = 1, s.Time.Add(-time.Minute) })(s)
		}),
	}.Check(t, "istio", func(s *model.Snapshot) string {
		inv := cleanup.NewInventory(s)
		return fmt.Sprintln([]string{rolled.Crashed(inv.PodsOf(web)), rolled.Unavailable(inv.PodsOf(web))}, "broken", BrokenBefore(inv, web))
	})
}
