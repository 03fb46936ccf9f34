package cleanup

import (
	"cmp"
	"strings"

	"github.com/meshctl/meshctl/model"
)

// ProxyVersion returns the version of a pod's sidecar, or "" if it cannot be told.
func (m *Mesh) ProxyVersion(pod *model.Object) string {
	proxy, _ := m.Proxy(pod)
	return cmp.Or(pod.Annotations[m.Profile.Injection.VersionAnnotation], model.ImageTag(proxy.Image))
}

// RunsVersion reports whether a pod's sidecar is of a version, in any variant such as "-distroless". Unknown counts as yes.
func (m *Mesh) RunsVersion(pod *model.Object, version string) bool {
	running := strings.TrimPrefix(m.ProxyVersion(pod), "v")
	version = strings.TrimPrefix(version, "v")
	return running == "" || version == "" || running == version || strings.HasPrefix(running, version+"-")
}

// Pin returns what holds a pod's proxy at a version: an annotation on the pod, or else on its namespace.
func (m *Mesh) Pin(inv *Inventory, pod *model.Object) string {
	key := m.Profile.Injection.PinAnnotation
	if ns := inv.Namespace(pod.Namespace); ns != nil {
		return cmp.Or(pod.Annotations[key], ns.Annotations[key])
	}
	return pod.Annotations[key]
}
