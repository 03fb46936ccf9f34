package checks

import (
	"testing"

	"github.com/meshctl/meshctl/internal/testing/recorded"
	"github.com/meshctl/meshctl/model"
)

func TestRetiredRegistries(t *testing.T) {
	for image, want := range map[string]string{
		"registry.istio.io/release/pilot:1.30.3":            "warning retired",
		"registry.istio.io/release-candidates/pilot:1.30.3": "",
		"mirror.test/registry.istio.io/release/pilot":       "",
		"docker.io/istio/pilot:1.30.3":                      "",
	} {
		s := recorded.Scene(t, "istio")
		for _, pod := range s.OfType(model.TypePod) {
			pod.Pod.Containers = []model.Container{{Image: image}}
		}
		inv, m := findMesh(t, s, "istio")
		if got := verdicts(RetiredRegistries(inv, m.Profile)); got != want {
			t.Errorf("%s: got %q, want %q", image, got, want)
		}
	}
}
