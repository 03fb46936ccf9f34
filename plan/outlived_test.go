package plan

import (
	"testing"
	"time"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/mesh"
	"github.com/meshctl/meshctl/internal/testing/recorded"
	"github.com/meshctl/meshctl/model"
)

func builtInSetting(t *testing.T) Setting {
	t.Helper()
	profiles, err := mesh.Profiles(nil)
	if err != nil {
		t.Fatal(err)
	}
	return Setting{Profiles: profiles, LockNamespace: "default"}
}

func TestRecordIsOutlivedOnlyByANewInstallation(t *testing.T) {
	const workload = "Deployment kuma-system/kuma-control-plane"
	const record = "Secret kuma-system/sh.helm.release.v1.kuma.v1"
	installing := map[string]Baseline{"kuma-system/kuma": {}}
	for name, c := range map[string]struct {
		subject   string
		newer     []string
		baselines map[string]Baseline
		history   bool
		want      bool
	}{
		"the same installation":        {subject: "kuma"},
		"a workload that came back":    {subject: "kuma", newer: []string{workload}},
		"a later revision":             {subject: "kuma", newer: []string{record}},
		"installed again":              {subject: "kuma", newer: []string{workload, record}, want: true},
		"again, over its kept history": {subject: "kuma", newer: []string{workload, record}, history: true, want: true},
		"again, as a release": {
			subject: "release kuma-system/kuma", newer: []string{workload, record}, want: true,
		},
		"installed by the job itself": {subject: "kuma", newer: []string{workload, record}, baselines: installing},
		"a job in another namespace":  {subject: "kuma elsewhere", newer: []string{workload, record}},
		"a mesh that is gone":         {subject: "istio", newer: []string{workload, record}},
		"a release that is gone":      {subject: "release default/gone"},
		"a job that is about no mesh": {subject: "", newer: []string{workload, record}},
	} {
		s := recorded.Scene(t, "kuma")
		ledger := Ledger{Began: s.Time.Add(time.Minute), Baselines: c.baselines}
		if release := s.Release("kuma-system", "kuma"); c.history {
			release.Records = append([]*model.Object{new(*release.Records[0])}, release.Records...)
		}
		for _, object := range c.newer {
			recorded.Named(t, s, object).Created = ledger.Began.Add(time.Minute)
		}
		if got := ledger.Outlived(cleanup.NewInventory(s), builtInSetting(t).Profiles, c.subject); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
