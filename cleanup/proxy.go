package cleanup

import (
	"cmp"
	"regexp"
	"strings"

	"github.com/meshctl/meshctl/model"
)

// ProxyVersion returns the version of a pod's sidecar, or "" if it cannot be told.
func (m *Mesh) ProxyVersion(pod *model.Object) string {
	proxy, _ := m.Proxy(pod)
	return cmp.Or(pod.Annotations[m.Profile.Injection.VersionAnnotation], model.ImageTag(proxy.Image))
}

// RunsVersion reports whether a pod's sidecar is of a version, in any variant such as "-distroless".
// Unknown counts as yes.
func (m *Mesh) RunsVersion(pod *model.Object, version string) bool {
	running := strings.TrimPrefix(m.ProxyVersion(pod), "v")
	version = strings.TrimPrefix(version, "v")
	variant, prefixed := strings.CutPrefix(running, version+"-")
	return running == "" || version == "" || running == version || prefixed && !preRelease.MatchString(variant)
}

var preRelease = regexp.MustCompile(`^(rc|alpha|beta|dev|pre|preview)([^a-z]|$)`)

// Pin returns what would hold the proxy of a pod's successor at a version: an annotation on its template, or else on
// its namespace.
// The pod's own may be a copy of one that has since been removed.
func (m *Mesh) Pin(inv *Inventory, pod *model.Object) string {
	key := m.Profile.Injection.PinAnnotation
	if maker := inv.Get(model.WorkloadOf(pod)); maker != nil && maker.Workload != nil {
		pod = maker.Workload.Template
	}
	if ns := inv.Namespace(pod.Namespace); ns != nil {
		return cmp.Or(pod.Annotations[key], ns.Annotations[key])
	}
	return pod.Annotations[key]
}
