package model

// Settings says which fields of a mesh's objects need special care.
type Settings struct {
	// Vital fields change only on request, whatever a new chart would make of them.
	Vital []FieldMatch `yaml:"vital"`
	// Proxy fields reach a proxy only when its pod is replaced.
	Proxy []FieldMatch `yaml:"proxy"`
	// Needed fields are switches that must stay "true" for as long as another component is installed.
	Needed []NeededField `yaml:"needed"`
	// AtStart are the ConfigMaps that some workloads read only when they start.
	AtStart []ReadAtStart `yaml:"atStart"`
	// Inert fields are notes, which nothing reads.
	Inert []FieldMatch `yaml:"inert"`
	// Recorded says where the control plane's settings can be read when Helm has no record of them.
	Recorded []RecordedValues `yaml:"recorded"`
}

// FieldMatch selects fields, such as "data.mesh.trustDomain", of the objects with a kind and a name.
type FieldMatch struct {
	Kind  Pattern `yaml:"kind"`
	Name  Pattern `yaml:"name"`
	Field Pattern `yaml:"field"`
}

// NeededField is a field of one component's objects that the component By depends on.
type NeededField struct {
	By    string  `yaml:"by"`
	Kind  Pattern `yaml:"kind"`
	Name  Pattern `yaml:"name"`
	Field Pattern `yaml:"field"`
}

// ReadAtStart pairs a ConfigMap with the workloads, in its namespace, that do not see it change.
type ReadAtStart struct {
	ConfigMap Pattern `yaml:"configMap"`
	Workloads Pattern `yaml:"workloads"`
}

// RecordedValues is a document in a ConfigMap, whose name ends in the revision if that is not the default one.
type RecordedValues struct {
	ConfigMap string `yaml:"configMap"`
	DataKey   string `yaml:"dataKey"`
	// Under is the chart value that overrides the document. Without it, the document is the chart's values.
	Under string `yaml:"under"`
}

// Rotation says how a mesh's issuer and trust anchor are replaced.
type Rotation struct {
	// Refusal, unless empty, says why they cannot be.
	Refusal string `yaml:"refusal"`
	// Signers names the control plane's workloads that sign with the issuer.
	Signers Pattern `yaml:"signers"`
	// Delegating selects the signers that have been told to leave the signing to another program.
	Delegating Matches `yaml:"delegating"`
	// IssuerYears is how long a generated issuer lasts if it replaces none that is below an anchor.
	IssuerYears int `yaml:"issuerYears"`
	// Linked selects what shows that other clusters share the anchor.
	Linked Matches `yaml:"linked"`
	// Outside selects the workloads that keep the anchors where no gate sees them, such as virtual machines.
	Outside Matches `yaml:"outside"`
	// SingleAnchor is a range of versions, such as "<1.24.6", whose node proxy reads only one anchor of a bundle.
	SingleAnchor string `yaml:"singleAnchor"`
	// ExtraAnchors is a list with a "pem" in each entry, for further anchors while a controller writes the mesh's own.
	ExtraAnchors *Switch `yaml:"extraAnchors"`
	// FolderVariable tells a signer in which folder its first issuer's files are.
	FolderVariable string `yaml:"folderVariable"`
	// Published names the ConfigMap through which the control plane gives each namespace the anchors.
	Published string `yaml:"published"`
	// Republished selects what stands in for that under some settings: ConfigMaps that proxies mount, and objects of
	// the whole cluster.
	Republished Matches `yaml:"republished"`
	// Switches must be "true" before a second anchor counts.
	Switches []Switch `yaml:"switches"`
}

// Switch is a chart value, and where it ends up: in a signer's variable, or at a dotted path of a ConfigMap's document.
type Switch struct {
	Value     string `yaml:"value"`
	Variable  string `yaml:"variable"`
	ConfigMap string `yaml:"configMap"`
	DataKey   string `yaml:"dataKey"`
	Path      string `yaml:"path"`
}
