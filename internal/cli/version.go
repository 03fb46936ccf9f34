package cli

import (
	"cmp"
	"fmt"
	"runtime/debug"

	"golang.org/x/mod/module"
)

func printVersion(s *session) error {
	info, _ := debug.ReadBuildInfo()
	return s.answer("meshctl " + describeBuild(s.program.Version, cmp.Or(info, &debug.BuildInfo{})))
}

// describeBuild gives the version and the commit. After go install from a URL, only the module's version holds that.
func describeBuild(release string, info *debug.BuildInfo) string {
	const shortHash = 12
	commit, _ := module.PseudoVersionRev(info.Main.Version)
	for _, setting := range info.Settings {
		if setting.Key == "vcs.revision" {
			commit = setting.Value
		}
	}
	version := cmp.Or(release, info.Main.Version, "(devel)")
	if commit == "" {
		return version
	}
	return fmt.Sprintf("%s (commit %.*s)", version, shortHash, commit)
}
