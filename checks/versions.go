package checks

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"

	"github.com/meshctl/meshctl/cleanup"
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
		lined && (next.line.Major() < old.line.Major() ||
			next.line.Major() == old.line.Major() && next.line.Minor() < old.line.Minor()):
		f.Message = fmt.Sprintf("Going from %s to %s is a downgrade.", from, to)
		f = f.Advised("Choose a newer version.")
	case !lined:
		f.Severity = model.Warning
		f.Message = fmt.Sprintf("Whether %s supports going from %q to %q cannot be told.", profile.Title, from, to)
	case slices.ContainsFunc(profile.Versions.Crossings, func(c model.Crossing) bool {
		return c.Routine && c.From == lineOf(old.line) && c.To == lineOf(next.line)
	}):
		return nil
	case maxStep > 0 && next.line.Major() > old.line.Major():
		message, remedy := majorStep(profile, old.line, next.line, from, to)
		f.Message = message
		f = f.Advised(remedy)
	case maxStep > 0 && next.line.Minor()-old.line.Minor() > uint64(maxStep):
		f.Message = fmt.Sprintf("Going from %s (%d.%d) to %s (%d.%d) skips versions; %s supports steps of %d.",
			from, old.line.Major(), old.line.Minor(), to, next.line.Major(), next.line.Minor(), profile.Title, maxStep)
		f = f.Advised("Upgrade through the versions between:", "meshctl", "upgrade", profile.Name, "--stepwise",
			"--version", to)
	default:
		return nil
	}
	return model.Findings{offer(f, model.Allow(model.VersionSkip, "take this step regardless"))}
}

func lineOf(v *semver.Version) string { return fmt.Sprintf("%d.%d", v.Major(), v.Minor()) }

// majorStep explains the way to a new major version, which no count of minor ones describes.
func majorStep(profile *model.Profile, old, next *semver.Version, from, to string) (message, remedy string) {
	for _, c := range profile.Versions.Crossings {
		switch {
		case !strings.HasPrefix(c.From, fmt.Sprintf("%d.", old.Major())):
		case c.From == lineOf(old) && c.To == lineOf(next):
			return fmt.Sprintf("Going from %s to %s needs manual steps.", from, to), "Take those in " +
				c.Steps + " first."
		default:
			return fmt.Sprintf("Going from %s to %s skips versions: %s %s follows %s.",
					from, to, profile.Title, c.To, c.From),
				fmt.Sprintf("Upgrade by way of %s and %s, with the steps in %s.", c.From, c.To, c.Steps)
		}
	}
	return fmt.Sprintf("Going from %s to %s crosses a major version.", from, to),
		"Read the vendor's upgrade notes first."
}

// Lacks reports whether a version of the mesh no longer has a component.
func Lacks(profile *model.Profile, c *model.Component, version string) bool {
	return AtLeast(profile, version, c.RetiredIn)
}

// AtLeast reports whether a version of the mesh is another, or a later one. Text that is no version is neither.
func AtLeast(profile *model.Profile, version, other string) bool {
	first, known := parseVersion(profile.Versions, other)
	v, parsed := parseVersion(profile.Versions, version)
	if !known || !parsed || v.dated != first.dated {
		return known && parsed && v.line != nil && first.line != nil && v.line.Minor() > first.line.Minor()
	}
	return !v.exact.LessThan(first.exact)
}

// Line returns the minor version that a version of the mesh belongs to, such as "1.30", or "" if that is not known.
func Line(profile *model.Profile, version string) string {
	if v, parsed := parseVersion(profile.Versions, version); parsed && v.line != nil {
		return lineOf(v.line)
	}
	return ""
}

// NewestOfLines returns the newest release of each minor version, in ascending order.
func NewestOfLines(profile *model.Profile, versions []string) (newest []string) {
	for _, version := range versions {
		v, parsed := parseVersion(profile.Versions, version)
		if !parsed || v.line == nil || v.exact.Prerelease() != "" {
			continue
		}
		at := slices.IndexFunc(newest, func(other string) bool { return Line(profile, other) == lineOf(v.line) })
		if at < 0 {
			newest = append(newest, version)
		} else if AtLeast(profile, version, newest[at]) {
			newest[at] = version
		}
	}
	slices.SortFunc(newest, func(a, b string) int { return CompareVersions(Line(profile, a), Line(profile, b)) })
	return newest
}

// IsDowngrade compares two chart versions. It is false where either is no version.
func IsDowngrade(from, to string) bool {
	old, oldErr := semver.NewVersion(from)
	next, nextErr := semver.NewVersion(to)
	return oldErr == nil && nextErr == nil && next.LessThan(old)
}

// CompareVersions orders two versions by their numbers. Where either is no version, they count as equal.
func CompareVersions(a, b string) int {
	switch {
	case IsDowngrade(a, b):
		return 1
	case IsDowngrade(b, a):
		return -1
	}
	return 0
}

// ReleaseStep judges the way from the version that a control plane runs to those that a chart brings: the one that its
// pods would run and, where values pin that, the chart's own, which the rest of the release follows.
func ReleaseStep(
	inv *cleanup.Inventory, profile *model.Profile, from *cleanup.Part, to *cleanup.Changeset, maxStep int,
) model.Findings {
	subject, running := model.NamespaceRef(to.Namespace), from.InForce(inv)
	findings := VersionStep(profile, subject, running, to.WouldRun(), maxStep)
	if own := cmp.Or(to.AppVersion, to.ChartVersion); len(findings) == 0 && own != to.WouldRun() &&
		own != from.Deployed() {
		// Pods that are pinned ahead of their chart make it no downgrade for the chart to follow.
		if len(VersionStep(profile, subject, from.Deployed(), running, 0)) == 0 {
			running = from.Deployed()
		}
		findings = VersionStep(profile, subject, running, own, maxStep)
	}
	// Charts with numbers of their own can differ by years, and carry the same version of the mesh.
	if r := to.Existing; len(findings) == 0 && r != nil && to.Wraps == to.Wrapped &&
		numberedAlike(from.Deployed(), to.AppVersion) && IsDowngrade(r.DeployedChart, to.ChartVersion) {
		findings = VersionStep(profile, subject, r.DeployedChart, to.ChartVersion, 0)
	}
	return findings
}

// numberedAlike is false across a change of channel, with which a chart's numbers begin anew.
func numberedAlike(a, b string) bool {
	prefix := func(version string) string { return version[:max(strings.IndexAny(version, "0123456789"), 0)] }
	return prefix(a) == prefix(b)
}

// InRange reports whether a version lies in a range such as ">=1.25.0 <1.25.3". Text that is neither does not.
func InRange(version, versions string) bool {
	parsed, err := semver.NewVersion(version)
	constraints, rangeErr := semver.NewConstraint(versions)
	if err != nil || rangeErr != nil || versions == "" {
		return false
	}
	// A suffix names a variant of the image, such as "distroless".
	return constraints.Check(semver.New(parsed.Major(), parsed.Minor(), parsed.Patch(), "", ""))
}
