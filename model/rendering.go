package model

import "crypto/x509"

// Rendering is what one chart would put into the cluster. It holds no secret value.
type Rendering struct {
	Component *Component
	Namespace string
	Release   string
	// Existing is the release as it is now, or nil.
	Existing *Release
	// TakesFrom, unless nil, is a release that gives up to this one the objects that both have.
	TakesFrom    *Release
	ChartVersion string
	AppVersion   string
	// NeedsKubernetes is the chart's constraint, if the cluster does not meet it.
	NeedsKubernetes string
	Objects         []Rendered
	Hooks           []Ref
	// RunningHooks are those of the hooks that this install or upgrade runs.
	RunningHooks []Ref
	// Stored are the objects of the manifest that Helm would upgrade from, and StoredCRDs the versions that its CRDs
	// have.
	Stored     []Ref
	StoredCRDs map[string][]string
	// Dropped are the objects of earlier manifests that the new one lacks.
	Dropped []Ref
	// Outdated lists, by release record, the entries whose API version the cluster no longer serves.
	Outdated map[*Object][]Ref
	// Differs is set if the chart's version or the values have changed.
	Differs bool
	// PinnedValues and LostValues are keys of the earlier values: those that pin an image, and those that the new chart
	// lacks.
	PinnedValues []string
	LostValues   []string
	// UnreadValues are top-level keys from the flags that nothing in the chart mentions.
	UnreadValues []string
	// Wraps is set if the new chart only wraps the component's, and Wrapped if the installed one does.
	Wraps, Wrapped bool
	// Losses are the live settings that would change although neither the request nor the new chart says so.
	Losses []Loss
	// ProxySettings are the changed fields that reach a proxy only when its pod is replaced.
	ProxySettings []string
	// Withdrawn are the switches that would be turned off, by the name of the component that needs them.
	Withdrawn map[string][]Loss
	// NewData are the live ConfigMaps and Secrets whose data would change.
	NewData []Key
	// Pruned holds the fields of live custom resources that the schemas of its CRDs have no place for.
	Pruned map[Key][]string
	// Invalid holds what those schemas, and their rules, would newly refuse in live custom resources.
	Invalid map[Key][]string
}

// Loss is a field of a live object that a run would overwrite unasked.
type Loss struct {
	Object Ref
	// Change words the field, and its value now and afterwards. Secrets are masked.
	Change string
	// Editor is the field manager that changed the field outside Helm, or "somebody". It is empty if nobody did.
	Editor string
	// Requested is set if the flags give an edited field a new value.
	Requested bool
}

// Path is the release's "namespace/name".
func (r *Rendering) Path() string { return r.Namespace + "/" + r.Release }

// Rendered is one object of a chart, described as a live one is.
type Rendered struct {
	*Object
	// InCRDFolder is set for a CRD that Helm would create once and never upgrade.
	InCRDFolder bool
	// Diff compares it with what is installed, with secret and generated values masked. It is empty for a new object.
	Diff string
	// NewPods is set if a workload's pod template changes.
	NewPods bool
	// Rolls is set if the write replaces the live workload's pods, for whatever reason.
	Rolls bool
	// Settings and Certificates are what the write changes in the live object.
	Settings     []SettingChange
	Certificates []CertificateChange
	// Immutable names a field that differs from the live object's and cannot be changed.
	Immutable string
}

// IdentityChange compares the identity that a mesh has with the one that it would get.
type IdentityChange struct {
	Holder      Ref
	LiveAnchors []*x509.Certificate
	LiveIssuer  []*x509.Certificate
	Anchors     []*x509.Certificate
	Issuer      []*x509.Certificate
	// LiveBundle is the text of LiveAnchors.
	LiveBundle string
	// Generated is set if the new identity has a freshly made root.
	Generated bool
	// LacksKey is set if the issuer would be deployed without its own key.
	LacksKey bool
	// Missing are the external anchor and issuer that the values rely on, and that do not exist.
	Missing []Ref
}
