package checks

import (
	"fmt"
	"strings"

	"github.com/Masterminds/semver/v3"

	"github.com/meshctl/meshctl/model"
)

// linedVersion is a version, and the numbered line that it belongs to.
type linedVersion struct {
	exact, line *semver.Version
	dated       bool
}

func parseVersion(rules model.Versions, text string) (linedVersion, bool) {
	r := linedVersion{dated: rules.DatedPrefix != "" && strings.HasPrefix(text, rules.DatedPrefix)}
	var err error
	if r.exact, err = semver.NewVersion(text[max(strings.IndexAny(text, "0123456789"), 0):]); err != nil {
		return r, false
	}
	if !r.dated {
		r.line = r.exact
	}
	for _, milestone := range rules.Milestones {
		from, fromErr := semver.NewVersion(milestone.From)
		line, lineErr := semver.NewVersion(milestone.Line)
		if r.dated && fromErr == nil && lineErr == nil && !r.exact.LessThan(from) {
			r.line = line
		}
	}
	return r, true
}

// VersionStep blocks a downgrade, or a jump over more than maxStep minor versions.
func VersionStep(profile *model.Profile, subject model.Ref, from, to string, maxStep int) model.Findings {
	if from == to {
		return nil
	}
	f := model.Finding{Code: model.VersionSkip, Severity: model.Blocker, Object: subject}
	old, oldKnown := parseVersion(profile.Versions, from)
	next, nextKnown := parseVersion(profile.Versions, to)
	lined := old.line != nil && next.line != nil
	switch {
	case oldKnown && nextKnown && old.dated == next.dated && next.exact.LessThan(old.exact),
		lined && (next.line.Major() < old.line.Major() || next.line.Major() == old.line.Major() && next.line.Minor() < old.line.Minor()):
		f.Message, f.Remedy = fmt.Sprintf("Going from %s to %s is a downgrade.", from, to), "Choose a newer --version."
	case !lined:
		f.Severity, f.Message = model.Warning, fmt.Sprintf("Whether %s supports going from %q to %q cannot be told.", profile.Title, from, to)
	case maxStep > 0 && (next.line.Major() > old.line.Major() || next.line.Minor()-old.line.Minor() > uint64(maxStep)):
		f.Message = fmt.Sprintf("Going from %s (%d.%d) to %s (%d.%d) skips versions; %s supports steps of %d.",
			from, old.line.Major(), old.line.Minor(), to, next.line.Major(), next.line.Minor(), profile.Title, maxStep)
		f.Remedy = "Upgrade through the versions between."
	default:
		return nil
	}
	return model.Findings{offer(f, model.Allow(model.VersionSkip, "take this step regardless"))}
}

// IsDowngrade compares two chart versions. It is false where either is no version.
func IsDowngrade(from, to string) bool {
	old, oldErr := semver.NewVersion(from)
	next, nextErr := semver.NewVersion(to)
	return oldErr == nil && nextErr == nil && next.LessThan(old)
}
