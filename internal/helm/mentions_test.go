package helm

import (
	"strings"
	"testing"

	"github.com/meshctl/meshctl/internal/rules/settings"
	"github.com/meshctl/meshctl/model"
)

func TestMentions(t *testing.T) {
	wanted := clusterNames{drivers: []string{"disk.example.com"}, taints: []string{"a.test/not-ready", "a.test/pool"}}
	for manifest, want := range map[string]string{
		"kind: DaemonSet\npath: /plugins/disk.example.com/csi.sock":                "disk.example.com",
		"kind: PersistentVolume\ndriver: disk.example.com":                         "",
		"kind: Deployment\nimage: disk.example.com/app\nhost: ramdisk.example.com": "",
		"tolerations:\n- key: a.test/not-ready":                                    "a.test/not-ready",
		"tolerations:\n- key: a.test/pool":                                         "",
		"nodeSelector:\n  a.test/pool: gpu":                                        "",
		"args: [--lift=a.test/pool]":                                               "a.test/pool",
	} {
		if got := strings.Join(mentions(manifest, wanted), " "); got != want {
			t.Errorf("%q mentions %q, want %q", manifest, got, want)
		}
	}
}

func TestChangeShowsNoSecret(t *testing.T) {
	was := "hunter22"
	for _, test := range [][2]string{
		{"Secret", "data.value"}, {"Deployment", "env[DB_PASSWORD].value"}, {"Deployment", "args[--token]"},
	} {
		if got := (&mask{}).change(model.Ref{Kind: test[0]}, settings.Change{Path: test[1], Was: &was},
			"would"); strings.Contains(got, was) || !strings.Contains(got, test[1]) {
			t.Error(got)
		}
	}
}
