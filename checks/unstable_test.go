package checks

import (
	"testing"
	"time"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/testing/sketch"
	"github.com/meshctl/meshctl/model"
)

func TestUnstable(t *testing.T) {
	container := func(c model.Container) sketch.Change {
		return sketch.Edit(injectorPod, func(o *model.Object) { o.Pod.Containers = []model.Container{c} })
	}
	sketch.Table{
		"steady":      sketch.Gives(""),
		"one restart": sketch.Gives("", container(model.Container{Restarts: 1})),
		"several": sketch.Gives("warning webhook-restarting & --previous",
			container(model.Container{Restarts: 3})),
		"long ago": sketch.Gives("", container(model.Container{Restarts: 3, LastExit: time.Unix(1, 0)})),
		"out of memory": sketch.Gives("warning webhook-restarting & memory limit",
			container(model.Container{Restarts: 1, LastExitReason: "OOMKilled"})),
		"while starting": sketch.Gives("", sketch.Warned(injectorPod, "Unhealthy", "connection refused")),
		"its own answer": sketch.Gives("warning webhook-restarting & inside it", sketch.Warned(injectorPod,
			"Unhealthy", "statuscode: 500")),
		"too busy": sketch.Gives("warning webhook-restarting & tight, at 100m & single replica",
			container(model.Container{CPULimitMillis: 100}), sketch.Warned(injectorPod, "Unhealthy",
				"context deadline exceeded")),
	}.CheckFindings(t, "linkerd", onMesh(t, "linkerd", func(inv *cleanup.Inventory, _ *cleanup.Mesh) model.Findings {
		return Unstable(inv, Hooks(inv))
	}))
}
