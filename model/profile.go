package model

import (
	"slices"
	"strings"
)

// Profile is everything that meshctl knows about one mesh. docs/profiles.md describes each field.
type Profile struct {
	APIVersion string `yaml:"apiVersion"`
	Kind       string `yaml:"kind"`
	Name       string `yaml:"name"`
	Title      string `yaml:"title"`
	// Source is part of the address that the mesh's charts give as their home or source.
	Source          string       `yaml:"source"`
	Repositories    []Repository `yaml:"repositories"`
	Components      []Component  `yaml:"components"`
	CRDGroups       []string     `yaml:"crdGroups"`
	SharedCRDGroups []string     `yaml:"sharedCRDGroups"`
	// OwnCRDs, unless empty, narrows CRDGroups to the CRDs with these names.
	OwnCRDs Pattern `yaml:"ownCRDs"`
	// Names are the second sign that a marked object outside the mesh's namespaces needs.
	Names   Matches `yaml:"names"`
	Runtime Runtime `yaml:"runtime"`
	// UserSupplied objects are never the mesh's on the strength of a marker.
	UserSupplied Matches `yaml:"userSupplied"`
	// OwnershipMarks are removed from a shared CRD when the release that installed it goes.
	OwnershipMarks Marks          `yaml:"ownershipMarks"`
	Hooks          []HookNeed     `yaml:"hooks"`
	NodeTaints     []string       `yaml:"nodeTaints"`
	Injection      Injection      `yaml:"injection"`
	StrictPolicies Matches        `yaml:"strictPolicies"`
	Revisions      *Revisions     `yaml:"revisions"`
	Versions       Versions       `yaml:"versions"`
	Identity       *Identity      `yaml:"identity"`
	Prerequisites  []Prerequisite `yaml:"prerequisites"`
	// Certificates select the Secrets and ConfigMaps whose certificates are checked for expiry.
	Certificates Matches `yaml:"certificates"`
	// Issuers are the Secrets that the control plane may sign with, in the order in which it prefers them.
	Issuers  []Issuer  `yaml:"issuers"`
	Rotation *Rotation `yaml:"rotation"`
	Settings Settings  `yaml:"settings"`
	// AddOns are the platforms that run this mesh themselves.
	AddOns []AddOn `yaml:"addOns"`
	// Federated selects the workloads of a control plane whose resources are synced from another.
	Federated Matches `yaml:"federated"`
	// Related selects what refers to the mesh and may be the user's. A teardown keeps it, and says so.
	Related           Matches           `yaml:"related"`
	RetiredRegistries []RetiredRegistry `yaml:"retiredRegistries"`
	// Implied says when a command that names no mesh means this one.
	Implied Implied `yaml:"implied"`
	// EndOfLife, unless empty, says why the mesh is neither installed nor upgraded.
	EndOfLife string `yaml:"endOfLife"`
	// Network is set for a mesh that can be the cluster's network.
	Network *Network `yaml:"network"`
	// Stateful selects the claims of the control plane, and the Secrets that open their data. They stay or go together.
	Stateful   Matches     `yaml:"stateful"`
	Finalizers []Finalizer `yaml:"finalizers"`
	// Policies say what the mesh's resources are for, and so what stands in their place in another mesh.
	Policies []Policy `yaml:"policies"`
	// RefusesPlaintext is set if its proxies accept only each other unless they are told otherwise.
	RefusesPlaintext bool `yaml:"refusesPlaintext"`
}

// Issuer says under which data keys a Secret holds a signing certificate, the rest of its chain, and its trust anchors.
type Issuer struct {
	Secret      string  `yaml:"secret"`
	Certificate Pattern `yaml:"certificate"`
	Key         Pattern `yaml:"key"`
	Chain       Pattern `yaml:"chain"`
	Anchors     Pattern `yaml:"anchors"`
	// Revocations is the key of lists that each certificate of the chain must have signed one of.
	Revocations string `yaml:"revocations"`
}

// AddOn is a platform's own installation of a mesh, told by its release's name, its namespace or a label.
type AddOn struct {
	Title     string  `yaml:"title"`
	Release   Pattern `yaml:"release"`
	Namespace Pattern `yaml:"namespace"`
	// Label is matched against each "key=value" of its workloads.
	Label  Pattern `yaml:"label"`
	Remedy string  `yaml:"remedy"`
}

// RetiredRegistry is a place that the vendor's images are leaving.
type RetiredRegistry struct {
	Registry    string `yaml:"registry"`
	Replacement string `yaml:"replacement"`
	// Value is the chart value that chooses the registry.
	Value string `yaml:"value"`
}

// Repository says where the charts of some versions are published.
type Repository struct {
	URL      string  `yaml:"url"`
	Versions Pattern `yaml:"versions"`
}

// ComponentRole decides a component's place in the order, and what becomes of its namespace.
type ComponentRole string

// The roles of components.
const (
	RoleCRDs         ComponentRole = "crds"
	RoleControlPlane ComponentRole = "control-plane"
	RoleExtension    ComponentRole = "extension"
	RoleGateway      ComponentRole = "gateway"
	RoleNodeProxy    ComponentRole = "node-proxy"
	RoleCNI          ComponentRole = "cni"
)

// Component is one chart of a mesh.
type Component struct {
	Name         string        `yaml:"name"`
	Role         ComponentRole `yaml:"role"`
	Chart        string        `yaml:"chart"`
	FormerCharts []string      `yaml:"formerCharts"`
	// ChartVersions pair a chart that has numbers of its own with the mesh's versions.
	ChartVersions []ChartVersion `yaml:"chartVersions"`
	// RetiredIn is the first version of the mesh that lacks the component.
	RetiredIn string `yaml:"retiredIn"`
	// GenericChart is set if other software uses the chart's name too.
	GenericChart bool     `yaml:"genericChart"`
	Release      string   `yaml:"release"`
	Namespace    string   `yaml:"namespace"`
	Needs        []string `yaml:"needs"`
	Optional     bool     `yaml:"optional"`
	// With names the optional components that this one cannot work without.
	With []string `yaml:"with"`
	// Set holds --set expressions that apply when the component is installed.
	Set []string `yaml:"set"`
	// HomeValue is the chart value that must name the control plane's namespace when that is not the default one.
	HomeValue string `yaml:"homeValue"`
	// Anchors select the workloads that prove the component to be installed in their namespace.
	Anchors Matches `yaml:"anchors"`
	// Program is the container whose image has the mesh's version, which values can pin at another than the chart's.
	Program *Program `yaml:"program"`
	// Markers select the component's objects when no Helm record lists them.
	Markers Matches `yaml:"markers"`
}

// Program names a container of some workloads. A pod that has no other container is taken to have this one.
type Program struct {
	Workload  Pattern `yaml:"workload"`
	Container string  `yaml:"container"`
}

// ChartVersion says which version of a chart belongs to some versions of the mesh.
type ChartVersion struct {
	Versions Pattern `yaml:"versions"`
	Chart    string  `yaml:"chart"`
}

// Runtime selects the objects that the control plane makes for itself.
type Runtime struct {
	// Home objects count only in the mesh's own namespaces.
	Home     Matches `json:"home,omitempty" yaml:"home"`
	Anywhere Matches `json:"anywhere,omitempty" yaml:"anywhere"`
}

// Includes reports whether the control plane made the object, given the mesh's namespaces.
func (r Runtime) Includes(o *Object, homes []string) bool {
	return r.Anywhere.Any(o) || slices.Contains(homes, o.Namespace) && r.Home.Any(o)
}

// HookNeed says when a release's delete hooks must not run. Pre-delete hooks fail unless what they expect is there.
type HookNeed struct {
	Hook    Pattern `yaml:"hook"`
	Expects Match   `yaml:"expects"`
	// Destroys selects what the hook would delete or overwrite. If any of that is to stay, the hooks are skipped.
	Destroys Matches `yaml:"destroys"`
}

// Injection says how pods join the mesh.
type Injection struct {
	// Proxies are patterns for the name of the proxy container.
	Proxies []string `yaml:"proxies"`
	// ProxyLabel, on the pod, and ProxyVariable, in the container, tell a proxy from others of its name.
	ProxyLabel    string  `yaml:"proxyLabel"`
	ProxyVariable Pattern `yaml:"proxyVariable"`
	// OwnVersions is set if proxies are not numbered like the control plane.
	OwnVersions bool `yaml:"ownVersions"`
	// Command selects the workload whose flags, in Consul's format, choose the default and the namespaces.
	Command *Match `yaml:"command"`
	// InitContainers are the names of the other containers that the injector adds.
	InitContainers []string `yaml:"initContainers"`
	// Webhooks selects the injector's entries by name.
	Webhooks Pattern `yaml:"webhooks"`
	// Rules decide whether a pod should have a proxy. The first that matches wins, and the default is no.
	Rules           []InjectionRule `yaml:"rules"`
	SkipHostNetwork bool            `yaml:"skipHostNetwork"`
	// SkipContainers names containers whose presence makes the injector leave a pod alone.
	SkipContainers []string `yaml:"skipContainers"`
	// OptIn holds the marks that unmeshing removes from namespaces and pod templates.
	OptIn Marks `yaml:"optIn"`
	// Probe holds the marks that ask for a proxy on a dry-run pod.
	Probe   Marks    `yaml:"probe"`
	Ambient *Ambient `yaml:"ambient"`
	// ProbeSelectors selects the resources, with one field of labels, that a pod must match to be given a proxy.
	ProbeSelectors Matches `yaml:"probeSelectors"`
	// ProbeDenials matches the denials that blame a bare dry-run pod, and say nothing against the injector.
	ProbeDenials Pattern `yaml:"probeDenials"`
	// ConfigMap holds the injector's own policy and selectors, in Istio's format.
	// A revision's has its name as a suffix.
	ConfigMap string `yaml:"configMap"`
	// HomeLabel, on a meshed pod, names the namespace of its control plane.
	HomeLabel string `yaml:"homeLabel"`
	// VersionAnnotation records the proxy's version; without it the image tag is read.
	VersionAnnotation string `yaml:"versionAnnotation"`
	// PinAnnotation, on a pod or its namespace, holds the proxy at a version.
	PinAnnotation string `yaml:"pinAnnotation"`
	// TrustAnnotation records the SHA-256 of the trust bundle that the proxy was given.
	TrustAnnotation string `yaml:"trustAnnotation"`
	// Images are those that only the injector's settings name.
	Images []InjectedImage `yaml:"images"`
}

// InjectedImage says how an image's name is put together from a document in a ConfigMap.
type InjectedImage struct {
	ConfigMap Pattern `yaml:"configMap"`
	DataKey   string  `yaml:"dataKey"`
	// Image is a Go template over the document.
	Image string `yaml:"image"`
}

// InjectionRule matches a pod and its namespace.
type InjectionRule struct {
	Pod       Match `yaml:"pod"`
	Namespace Match `yaml:"namespace"`
	Inject    bool  `yaml:"inject"`
}

// Marks are labels and annotations.
type Marks struct {
	Labels      map[string]Pattern `yaml:"labels"`
	Annotations map[string]Pattern `yaml:"annotations"`
}

// Ambient says how pods join the mesh without a sidecar.
type Ambient struct {
	Rules    []InjectionRule `yaml:"rules"`
	OptIn    Marks           `yaml:"optIn"`
	Enrolled Match           `yaml:"enrolled"`
	// SidecarVariable is in each sidecar that can reach enrolled pods securely.
	SidecarVariable string `yaml:"sidecarVariable"`
	// Policies say what becomes of resources whose workloads lose their sidecars. The first that matches counts.
	Policies []Policy `yaml:"policies"`
}

// Revisions says how several control planes of a mesh run side by side.
type Revisions struct {
	Label    string `yaml:"label"`
	TagLabel string `yaml:"tagLabel"`
	Default  string `yaml:"default"`
	// Value is the chart value that names the revision.
	Value string `yaml:"value"`
	// TagsValue is the chart value that lists a revision's tags, which a canary does not inherit.
	TagsValue string `yaml:"tagsValue"`
	// DefaultValue is the "component:key" that must name a revision when there is no default one.
	DefaultValue string `yaml:"defaultValue"`
	// PodAnnotations record the revision that injected a pod, as plain text or as JSON with a "revision" field.
	PodAnnotations []string `yaml:"podAnnotations"`
	// Gateways selects the Gateway API gateways that a revision deploys. DropsRoutes is a range of versions that empty
	// the routes of one which moves to another revision.
	Gateways    Matches `yaml:"gateways"`
	DropsRoutes string  `yaml:"dropsRoutes"`
}

// ValueOf names the value of a component's chart that holds a revision.
func (r *Revisions) ValueOf(c *Component) string {
	if key, own := strings.CutPrefix(r.DefaultValue, c.Name+":"); own {
		return key
	}
	return r.Value
}

// Qualify gives a name a revision's suffix, unless that is the default one. The receiver may be nil.
func (r *Revisions) Qualify(name, revision string) string {
	if r == nil || revision == "" || revision == r.Default {
		return name
	}
	return name + "-" + revision
}

// Versions says which upgrades the vendor supports.
type Versions struct {
	// MaxStep is how many minor versions, or milestones, one upgrade may cross. 0 means any number.
	MaxStep         int `yaml:"maxStep"`
	MaxRevisionStep int `yaml:"maxRevisionStep"`
	// Milestones map dated versions onto the numbered line, in ascending order.
	Milestones []Milestone `yaml:"milestones"`
	// DatedPrefix starts the app versions that are numbered by date.
	DatedPrefix string `yaml:"datedPrefix"`
	// NumberedPrefix starts the other app versions, and may be left out of --version.
	NumberedPrefix string `yaml:"numberedPrefix"`
	// Crossings are the steps to a new major version.
	Crossings []Crossing `yaml:"crossings"`
}

// Crossing says that the line To follows the line From, and where its manual steps are described.
type Crossing struct {
	From  string `yaml:"from"`
	To    string `yaml:"to"`
	Steps string `yaml:"steps"`
	// Routine is set if this very step needs none.
	Routine bool `yaml:"routine"`
}

// Milestone says that dated versions from From on belong to the numbered version Line.
type Milestone struct {
	Line string `yaml:"line"`
	From string `yaml:"from"`
}

// Identity says where a mesh whose chart needs certificates takes and keeps them.
type Identity struct {
	AnchorValue     string `yaml:"anchorValue"`
	IssuerValue     string `yaml:"issuerValue"`
	IssuerKeyValue  string `yaml:"issuerKeyValue"`
	AnchorName      string `yaml:"anchorName"`
	IssuerName      string `yaml:"issuerName"`
	AnchorConfigMap string `yaml:"anchorConfigMap"`
	AnchorDataKey   string `yaml:"anchorDataKey"`
	IssuerSecret    string `yaml:"issuerSecret"`
	IssuerDataKey   string `yaml:"issuerDataKey"`
	IssuerKeyData   string `yaml:"issuerKeyDataKey"`
	// ExternalAnchor and ExternalIssuer are "key=value" settings under which the chart renders neither.
	ExternalAnchor string `yaml:"externalAnchor"`
	ExternalIssuer string `yaml:"externalIssuer"`
	// SettingsSecret holds, under SettingsDataKey, the values of an install made by the vendor's CLI.
	SettingsSecret  string `yaml:"settingsSecret"`
	SettingsDataKey string `yaml:"settingsDataKey"`
	// EffectiveConfigMap holds, under EffectiveDataKey, all the values in force, defaults included.
	EffectiveConfigMap string `yaml:"effectiveConfigMap"`
	EffectiveDataKey   string `yaml:"effectiveDataKey"`
}

// Prerequisite is a CRD that some versions need, from the cluster or from the charts.
type Prerequisite struct {
	CRD      string  `yaml:"crd"`
	Versions Pattern `yaml:"versions"`
	Remedy   string  `yaml:"remedy"`
	// Optional CRDs may be absent, and are judged only where they exist.
	Optional bool `yaml:"optional"`
	// Serves is a version that the CRD must serve, and MinBundle the oldest Gateway API release that it may come from.
	Serves    string `yaml:"serves"`
	MinBundle string `yaml:"minBundle"`
}

// Component returns the component of that name, or nil.
func (p *Profile) Component(name string) *Component {
	for i := range p.Components {
		if p.Components[i].Name == name {
			return &p.Components[i]
		}
	}
	return nil
}

// OwnsCRD reports whether the CRD of that name is the mesh's.
func (p *Profile) OwnsCRD(name string) bool {
	_, group, _ := strings.Cut(name, ".")
	return slices.Contains(p.CRDGroups, group) && (p.OwnCRDs == "" || p.OwnCRDs.Matches(name))
}

// ComponentNames lists the components, in the profile's order.
func (p *Profile) ComponentNames() []string {
	names := make([]string, len(p.Components))
	for i, c := range p.Components {
		names[i] = c.Name
	}
	return names
}

// ControlPlane returns the component with that role. A valid profile has exactly one.
func (p *Profile) ControlPlane() *Component {
	return &p.Components[slices.IndexFunc(p.Components, func(c Component) bool { return c.Role == RoleControlPlane })]
}

// DependsOn reports whether component a needs component b, directly or through others.
func (p *Profile) DependsOn(a, b string) bool {
	return slices.ContainsFunc(p.Component(a).Needs, func(need string) bool {
		return need == b || p.DependsOn(need, b)
	})
}
