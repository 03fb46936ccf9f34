package cleanup

import (
	"cmp"
	"regexp"
	"slices"

	"github.com/Masterminds/semver/v3"

	"github.com/meshctl/meshctl/model"
)

// InForce is the version that the part's pods run. It is the recorded one unless their image says otherwise and, while
// they differ among themselves, that of the oldest which serves.
func (p *Part) InForce(inv *Inventory) string {
	var versions []string
	for _, o := range p.Objects {
		if o.Workload == nil {
			continue
		}
		pods := slices.DeleteFunc(inv.PodsOf(o.Key()), func(pod *model.Object) bool { return !pod.Pod.Ready })
		if len(pods) == 0 {
			pods = []*model.Object{o.Workload.Template}
		}
		for _, pod := range pods {
			if version := programVersion(p.Component, o.Name, pod.Pod, p.Deployed()); version != "" {
				versions = append(versions, version)
			}
		}
	}
	if len(versions) == 0 {
		return p.Deployed()
	}
	return slices.MinFunc(versions, compareNumbers)
}

// InForce is the version that the first control plane runs, or else that of any part.
func (m *Mesh) InForce(inv *Inventory) string {
	if planes := m.ControlPlanes(); len(planes) > 0 {
		return cmp.Or(planes[0].InForce(inv), m.Version())
	}
	return m.Version()
}

// WouldRun is the version that the chart's pods would run, which its values can pin at another than its own.
func (c *Changeset) WouldRun() string {
	own := cmp.Or(c.AppVersion, c.ChartVersion)
	for _, o := range c.Objects {
		if o.Workload == nil {
			continue
		}
		if version := programVersion(c.Component, o.Name, o.Workload.Template.Pod, own); version != "" {
			return version
		}
	}
	return own
}

// versionTag is the start of a tag that names a version, such as "edge-26.8.3" or the "1.30.3" of "1.30.3-distroless".
var versionTag = regexp.MustCompile(`^([a-z]+-)?v?(\d+\.\d+\.\d+)`)

// programVersion reads the version from the image of a component's program. It is "" if the pod is not of that, and
// the recorded one if the tag has no number of the mesh's.
func programVersion(c *model.Component, workload string, pod *model.Pod, recorded string) string {
	if c == nil || c.Program == nil || !c.Program.Workload.Matches(workload) {
		return ""
	}
	container, found := pod.Container([]string{c.Program.Container})
	if !found && len(pod.Containers) == 1 {
		container = pod.Containers[0]
	}
	tag, own := versionTag.FindStringSubmatch(model.ImageTag(container.Image)), versionTag.FindStringSubmatch(recorded)
	if tag == nil || own == nil || tag[2] == own[2] || (tag[1] == "") != (own[1] == "") {
		return recorded
	}
	// A private build may be numbered by date, or by a counter.
	const nearMajors = 2
	distance := int64(numberOf(tag[0]).Major()) - int64(numberOf(own[0]).Major())
	if tag[1] == own[1] && max(distance, -distance) > nearMajors {
		return recorded
	}
	return tag[1] + tag[2]
}

func numberOf(version string) *semver.Version {
	if parts := versionTag.FindStringSubmatch(version); parts != nil {
		if number, err := semver.NewVersion(parts[2]); err == nil {
			return number
		}
	}
	return semver.New(0, 0, 0, "", "")
}

func compareNumbers(a, b string) int { return numberOf(a).Compare(numberOf(b)) }

// SameLine reports whether two versions differ at most in their last number.
func SameLine(a, b string) bool {
	return numberOf(a).Major() == numberOf(b).Major() && numberOf(a).Minor() == numberOf(b).Minor()
}
