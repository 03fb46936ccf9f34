package stepwise

import (
	"fmt"
	"slices"
	"testing"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/testing/sketch"
	"github.com/meshctl/meshctl/model"
)

func TestPathTakesTheNewestPatchOfEachLine(t *testing.T) {
	istio, offered := sketch.Profile(t, "istio"), []string{"1.30.3", "1.28.2", "1.28.10", "1.29.6", "1.30.5"}
	for _, c := range []struct {
		from, want string
		maxStep    int
	}{
		{"1.27.9", "[1.28.10 1.29.6 1.30.3]", 1},
		{"1.27.9", "[1.29.6 1.30.3]", 2},
		{"1.29.0", "[1.30.3]", 1},
		{"1.25.0", "have no version that can follow 1.25.0", 1},
		{"1.31.0", "[] & 1.31.0", 1},
	} {
		steps, err := Path(istio, c.from, "1.30.3", offered, c.maxStep)
		sketch.Expect(t, fmt.Sprint(steps, err), c.want)
	}
	sketch.Expect(t, Named(istio, offered, "1.29")+" "+Named(istio, offered, "move"), "1.29.6 move")
	m := look(t, sketch.Snapshot(t, "istio")).Mesh
	m.Parts = m.ControlPlanes()
	sketch.Expect(t, fmt.Sprint(MaxStep(m, false), MaxStep(m, true)), "1 2")
}

func look(t *testing.T, s *model.Snapshot) Snapshot {
	inv := cleanup.NewInventory(s)
	m := cleanup.FindMesh(inv, sketch.Profile(t, "istio"))
	// The scene has a second revision.
	first := m.ControlPlanes()[0]
	m.Parts = slices.DeleteFunc(m.Parts, func(p *cleanup.Part) bool { return p != first && p.Role() == model.RoleControlPlane })
	return Snapshot{Inv: inv, Mesh: m, ID: "job"}
}

func describe(j Job, s Snapshot) string {
	p := j.Position(s)
	if p.Diverged != nil {
		return "diverged"
	} else if p.Reached() {
		return "reached" + sketch.Worded(j.Guards(p, s))
	}
	text := fmt.Sprintln("due", p.Stage, p.Why)
	for _, phase := range j.Plan(p, s) {
		text += fmt.Sprintln("phase", phase.Name, len(slices.Concat(phase.Restarts...)))
	}
	return text + sketch.Worded(j.Guards(p, s))
}

func TestPositionOnTheWayForward(t *testing.T) {
	installed := look(t, sketch.Snapshot(t, "istio")).Mesh.ControlPlanes()[0].Deployed()
	oldProxy := sketch.Edit("Pod shop/web-*", func(o *model.Object) {
		for i := range o.Pod.Containers {
			o.Pod.Containers[i].Image = "istio/proxyv2:1.20.0"
		}
	})
	current := sketch.Without("Pod early/*")
	sketch.Table{
		"there":        sketch.Gives("reached", current),
		"an old proxy": sketch.Gives("due "+installed+" & phase restart 1", current, oldProxy),
		"failed":       sketch.Gives("is failed & phase "+installed+" & no catch-up", sketch.Release("istiod", func(r *model.Release) { r.Status = "failed" })),
		"without Helm": sketch.Gives("diverged", sketch.WithoutHelm),
	}.Check(t, "istio", func(s *model.Snapshot) string {
		return describe(Job{From: "1.20.0", Steps: []string{installed}}, look(t, s))
	})
	sketch.Table{
		"a step is left": sketch.Gives("due 1.40.0 & phase catch-up 0\nphase 1.40.0 & no blocker", current),
		"frozen": sketch.Gives("blocker version-skip Deployment shop/web & paused", current,
			sketch.Edit("Deployment shop/web", func(o *model.Object) { o.Workload.Frozen = "it is paused" })),
		"a gateway that istiod renews": sketch.Gives("due 1.40.0 & no blocker", current, sketch.Generated("shop/web")),
		"opted out":                    sketch.Gives("blocker version-skip & it no longer opts in", current, sketch.Label("Namespace shop", "istio-injection", "")),
	}.Check(t, "istio", func(s *model.Snapshot) string {
		return describe(Job{From: "1.20.0", Steps: []string{installed, "1.40.0"}}, look(t, s))
	})
}

func TestPositionOnTheWayBack(t *testing.T) {
	plane := look(t, sketch.Snapshot(t, "istio")).Mesh.ControlPlanes()[0]
	step := plane.Deployed()
	back := Job{From: "1.20.0", Steps: []string{step, "1.40.0"}, Back: true, Before: map[string]map[string]int{step: {plane.Release.Path(): 1}}}
	sketch.Table{
		"one step was taken": sketch.Gives("due undo-" + step + " & phase undo-" + step + " & no 1.40.0 & no blocker"),
		"somebody upgraded": sketch.Gives("blocker setting-lost & revision 2", sketch.Release("istiod", func(r *model.Release) {
			record := *r.Records[0]
			record.Name, record.Labels = "sh.helm.release.v1.istiod.v2", map[string]string{"status": "deployed"}
			r.Records = append(r.Records, &record)
		})),
	}.Check(t, "istio", func(s *model.Snapshot) string { return describe(back, look(t, s)) })
}

func TestValuesAreNotDropped(t *testing.T) {
	s := look(t, sketch.Snapshot(t, "istio"))
	there := s.Mesh.ControlPlanes()[0].Deployed()
	for want, c := range map[string]struct {
		job   Job
		given bool
	}{
		"[1.40.0] <nil>":  {Job{Steps: []string{there, "1.40.0"}}, true},
		"give them again": {Job{Steps: []string{"1.40.0"}, ValuesAt: "1.40.0"}, false},
		"] <nil>":         {Job{Steps: []string{there, "1.40.0"}, ValuesAt: there}, false},
		"step is left":    {Job{Steps: []string{there}}, true},
	} {
		job, err := c.job.WithValues(s, c.given)
		sketch.Expect(t, fmt.Sprint([]string{job.ValuesAt}, err), want)
	}
}
