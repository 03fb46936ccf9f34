package checks

import (
	"slices"
	"strings"
	"testing"

	"github.com/meshctl/meshctl/internal/mesh"
	"github.com/meshctl/meshctl/internal/testing/sketch"
	"github.com/meshctl/meshctl/model"
)

func TestVersionStep(t *testing.T) {
	profiles, err := mesh.Profiles(nil)
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		mesh, from, to string
		want           model.Severity
	}{
		{"linkerd", "edge-26.5.5", "edge-26.8.3", ""},
		{"linkerd", "edge-25.9.4", "edge-25.10.7", ""},
		{"linkerd", "stable-2.14.10", "edge-24.2.4", ""},
		{"linkerd", "stable-2.14.10", "edge-26.5.5", model.Blocker},
		{"linkerd", "stable-2.12.5", "stable-2.14.10", model.Blocker},
		{"linkerd", "edge-26.8.3", "edge-26.8.2", model.Blocker},
		{"linkerd", "edge-26.8.3", "stable-2.14.10", model.Blocker},
		{"linkerd", "dev-abc", "edge-26.8.3", model.Warning},
		{"istio", "1.29.6", "1.30.3", ""},
		{"istio", "1.28.0", "1.30.3", model.Blocker},
		{"istio", "1.30.3", "1.30.2", model.Blocker},
		{"kuma", "2.12.4", "v2.14.3", ""},
		{"kuma", "2.14.3", "3.0.0", model.Blocker},
	} {
		profile := profiles[slices.IndexFunc(profiles, func(p *model.Profile) bool { return p.Name == c.mesh })]
		findings := append(VersionStep(profile, model.Ref{}, c.from, c.to, profile.Versions.MaxStep), model.Finding{})
		if findings[0].Severity != c.want {
			t.Errorf("%s to %s: %+v, want %q", c.from, c.to, findings[0], c.want)
		}
	}
}

func TestMajorVersionIsCrossedAsTheProfileSays(t *testing.T) {
	profile := &model.Profile{
		Versions: model.Versions{Crossings: []model.Crossing{{From: "2.14", To: "3.0", Steps: "the notes"}}},
	}
	for _, test := range [][3]string{
		{"2.14.3", "3.0.1", "Take those in the notes first"}, {"2.12.0", "3.0.0", "by way of 2.14 and 3.0"},
		{"3.4.0", "4.0.0", "upgrade notes"},
	} {
		if f := VersionStep(profile, model.Ref{}, test[0], test[1], 2); len(f) != 1 || f[0].Severity != model.Blocker ||
			!strings.Contains(f[0].Remedy, test[2]) {
			t.Errorf("%s to %s: %+v", test[0], test[1], f)
		}
	}
}

func TestRoutineCrossingNeedsNoManualSteps(t *testing.T) {
	for from, want := range map[string]string{
		"1.22.7": "", "1.20.1": "blocker version-skip & skips versions",
		"1.21.5": "blocker version-skip & manual steps & no skips versions",
	} {
		sketch.ExpectFindings(t, VersionStep(sketch.Profile(t, "consul"), model.Ref{}, from, "2.0.3", 2), want)
	}
}

func TestInRange(t *testing.T) {
	const versions = "<1.24.6 || >=1.25.0 <1.25.3"
	for version, want := range map[string]bool{"1.24.5": true, "1.24.6": false, "1.25.2-distroless": true, "1.26.0": false, "latest": false} {
		if InRange(version, versions) != want || InRange(version, "") {
			t.Error(version)
		}
	}
}
