// Package quirks is the one place for the habits of particular meshes that a profile does not describe.
// They hold for every profile, since distributions and forks share them. It takes values and returns values.
package quirks

import (
	"cmp"
	"strings"

	"github.com/meshctl/meshctl/model"
)

const (
	// NamespaceMarks are the labels and annotations on what a control plane puts into every namespace.
	NamespaceMarks model.Pattern = "*istio.io/*"
	// FieldManagers are the control planes that write to their own objects under a name of their own.
	FieldManagers model.Pattern = "pilot-discovery"
	// CertificateKeys are the data keys that say that they hold certificates.
	CertificateKeys model.Pattern = "*.crt|*crt.pem|*cert.pem|cert-chain.pem"
)

// AsksForProxy reports whether a container's image is a request to the injector, as on Istio's gateways.
func AsksForProxy(image string) bool { return image == "auto" }

// PluginName returns the name under which a DaemonSet's network plugin shows in the kubelet's events.
func PluginName(daemonSet string) string { return strings.TrimSuffix(daemonSet, "-node") }

// DatedChartVersion returns the chart version for a version such as Linkerd's "26.8.3", which has the whole year.
func DatedChartVersion(dated string) string { return "20" + dated }

// HidesDefaults reports whether a top-level key of a chart's values holds its real defaults, as in Istio's charts.
func HidesDefaults(key string) bool { return strings.HasPrefix(key, "_") }

// DefaultsFiles names the files of a chart that lay further defaults over its own, as Istio's profiles do.
// value returns the user's value at a dotted path, or "".
func DefaultsFiles(value func(path string) string) []string {
	return []string{
		"files/profile-" + cmp.Or(value("profile"), value("global.profile")) + ".yaml",
		"files/profile-compatibility-version-" + value("compatibilityVersion") + ".yaml",
		"files/profile-platform-" + cmp.Or(value("platform"), value("global.platform")) + ".yaml",
	}
}

const (
	// GeneratedCAKey marks a CA's Secret as one that the control plane made, and may make again.
	GeneratedCAKey = "istio-generated"
	// DeactivatedLabel is on no pod. It is put into an injector's selectors to turn it off, as istioctl does.
	DeactivatedLabel = "istio.io/deactivated"
	// GatewayType is the kind whose revision label chooses a control plane, like a namespace's.
	GatewayType model.Type = "Gateway.gateway.networking.k8s.io"
)
