package cleanup

import (
	"testing"

	"github.com/meshctl/meshctl/model"
)

func TestTheImageOfAProgramGivesItsVersion(t *testing.T) {
	component := &model.Component{Program: &model.Program{Workload: "istiod*", Container: "discovery"}}
	for name, c := range map[string]struct{ workload, container, image, recorded, want string }{
		"as recorded":       {"istiod", "discovery", "pilot:1.29.6", "1.29.6", "1.29.6"},
		"pinned":            {"istiod", "discovery", "pilot:1.28.0", "1.29.6", "1.28.0"},
		"a variant":         {"istiod", "discovery", "pilot:v1.28.0-distroless", "1.29.6", "1.28.0"},
		"the one container": {"istiod-canary", "renamed", "pilot:1.28.0", "1.29.6", "1.28.0"},
		"another channel":   {"istiod", "discovery", "pilot:stable-2.14.10", "edge-26.8.3", "stable-2.14.10"},
		"no number":         {"istiod", "discovery", "pilot:latest", "1.29.6", "1.29.6"},
		"a private prefix":  {"istiod", "discovery", "pilot:corp-1.0.0", "1.29.6", "1.29.6"},
		"numbered by date":  {"istiod", "discovery", "pilot:2026.1.17", "1.29.6", "1.29.6"},
		"another workload":  {"gateway", "discovery", "pilot:1.28.0", "1.29.6", ""},
	} {
		pod := &model.Pod{Containers: []model.Container{{Name: c.container, Image: c.image}}}
		if got := programVersion(component, c.workload, pod, c.recorded); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestVersionsCompareByTheirNumbers(t *testing.T) {
	for _, c := range []struct {
		a, b     string
		order    int
		sameLine bool
	}{
		{"1.9.0", "1.10.0", -1, false},
		{"1.30.3", "v1.30.1", 1, true},
		{"edge-26.8.3", "edge-26.8.3", 0, true},
		{"2.1.0", "1.1.0", 1, false},
		{"latest", "1.0.0", -1, false},
	} {
		if order, same := compareNumbers(c.a, c.b), SameLine(c.a, c.b); order != c.order || same != c.sameLine {
			t.Errorf("%s and %s: order %d, same line %t", c.a, c.b, order, same)
		}
	}
}
