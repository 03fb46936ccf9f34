package cli

import (
	"runtime/debug"
	"testing"
)

func TestVersionNamesTheCommit(t *testing.T) {
	checkout := []debug.BuildSetting{{Key: "vcs.revision", Value: "0123456789abcdef0123456789abcdef01234567"}}
	for _, c := range []struct {
		release, module string
		settings        []debug.BuildSetting
		want            string
	}{
		{"1.2.0", "v1.2.0", checkout, "1.2.0 (commit 0123456789ab)"},
		{"", "v0.0.0-20260102150405-abcdefabcdef", nil, "v0.0.0-20260102150405-abcdefabcdef (commit abcdefabcdef)"},
		{"", "v1.2.0", nil, "v1.2.0"},
		{"", "", nil, "(devel)"},
	} {
		info := &debug.BuildInfo{Main: debug.Module{Version: c.module}, Settings: c.settings}
		if got := describeBuild(c.release, info); got != c.want {
			t.Errorf("got %q, want %q", got, c.want)
		}
	}
}
