// Package facts describes what is known of a mesh's resources and versions. The facts themselves are data, in
// internal/mesh/facts. It takes values and returns values.
package facts

import (
	"slices"

	"github.com/meshctl/meshctl/model"
)

// Facts are those of one mesh.
type Facts struct {
	References []Reference `yaml:"references"`
	// Consulted is what else it takes to follow them.
	Consulted []Place `yaml:"consulted"`
	// Linked shows that the mesh spans clusters, so that what a reference names may lie in another.
	Linked []Place `yaml:"linked"`
	// MeshConfig is the document that Istio's own types describe.
	MeshConfig *Place      `yaml:"meshConfig"`
	Reach      *Reach      `yaml:"reach"`
	Fixed      []Fixed     `yaml:"fixed"`
	Notes      []Note      `yaml:"notes"`
	Neighbours []Neighbour `yaml:"neighbours"`
	// Annotations are the settings that workloads, namespaces, Services and routes give this mesh alone.
	Annotations []Annotation `yaml:"annotations"`
	// Encrypts is set if calls between two proxies are encrypted unless somebody turns that off.
	Encrypts bool `yaml:"encrypts"`
	// Hidden, unless empty, says which of its policies no object of the cluster shows.
	Hidden  string  `yaml:"hidden"`
	Joining Joining `yaml:"joining"`
	Support Support `yaml:"support"`
}

// Target is a sort of thing that a reference can point at.
type Target string

// The targets.
const (
	// Host is a Service or a ServiceEntry by its DNS name, with any port and subset.
	Host Target = "host"
	// Object is named by text, or in Kubernetes' way with group, kind, namespace and name.
	Object Target = "object"
	// Pods are chosen by their labels.
	Pods Target = "pods"
	// GatewaySecret and GatewayPort lie with the pods that a gateway's selector chooses.
	GatewaySecret Target = "gateway-secret"
	GatewayPort   Target = "gateway-port"
	// Setting is one of the values that the control plane has been given, such as a provider or a trust domain.
	Setting Target = "setting"
	// Revision is a control plane that runs.
	Revision Target = "revision"
	// Version is an expression that the proxies' version must match.
	Version Target = "version"
	// Plaintext is a host that accepts calls without mutual TLS.
	Plaintext Target = "plaintext"
	// GatewayHosts are those of an Istio Gateway, among which a route that is bound to it must have one.
	GatewayHosts Target = "gateway-hosts"
	// Grant is the leave that the Gateway API needs for a reference into another namespace.
	Grant Target = "grant"
)

// Reference says that some fields point at something.
type Reference struct {
	Place `yaml:",inline"`
	To    Target `yaml:"to"`
	// NameAt and NamespaceAt are the paths of those below the field, where they are not the usual ones.
	NameAt      string `yaml:"nameAt"`
	NamespaceAt string `yaml:"namespaceAt"`
	// Extract is an expression with the groups "name" and, if need be, "namespace". Text that it does not match is no
	// reference.
	Extract string `yaml:"extract"`
	// Of lists what an object may be, where the reference does not say or Always.
	Of     []model.Type `yaml:"of"`
	Always bool         `yaml:"always"`
	// Anywhere lets pods be in any namespace.
	Anywhere bool `yaml:"anywhere"`
	// What names a setting, Among is where its values are, and Also matches the names that need none.
	What  string        `yaml:"what"`
	Among []Place       `yaml:"among"`
	Also  model.Pattern `yaml:"also"`
	// Remote is set if the target may be in a linked cluster.
	Remote bool `yaml:"remote"`
	// Foreign is set if it may lie outside the mesh, so that only a change can show it to be broken.
	Foreign bool `yaml:"foreign"`
	// Advice, unless empty, says how to keep the reference whole through a change.
	Advice string `yaml:"advice"`
}

// Reach is the settings that say where a control plane's resources count.
type Reach struct {
	// Root names the namespace in which those of some kinds count for the whole mesh.
	Root     Place `yaml:"root"`
	MeshWide Place `yaml:"meshWide"`
	// Selectors choose the namespaces whose Resources and pods it sees. Without any, it sees all.
	Selectors Place `yaml:"selectors"`
	Resources Place `yaml:"resources"`
}

// Fixed is a setting that other clusters, or stored data, know a running mesh by.
type Fixed struct {
	Place `yaml:",inline"`
	What  string `yaml:"what"`
	// Unset matches the values that nobody has chosen.
	Unset model.Pattern `yaml:"unset"`
	// Aliases, unless empty, is the path of the earlier values that are still accepted. A change then only warns.
	Aliases string `yaml:"aliases"`
}

// Note is something that a version does otherwise than the one before.
type Note struct {
	Place `yaml:",inline"`
	Since string `yaml:"since"`
	// Not, unless empty, is an expression that matches the values which the note spares.
	Not string `yaml:"not"`
	// Was, unless nil, makes the note one of a default that moves. It matches the value before the upgrade.
	Was *model.Pattern `yaml:"was"`
	// Gone makes it one of fields that are there before the upgrade, and not afterwards.
	Gone bool `yaml:"gone"`
	// While are places that the cluster must all have afterwards for the note to matter.
	While []Place `yaml:"while"`
	// Unless are chart values, any of which shows that the operator has made the choice.
	Unless []string `yaml:"unless"`
	// Kernel is the oldest version of Linux that is left, and Except matches the builds that have what it takes.
	Kernel   string         `yaml:"kernel"`
	Except   model.Pattern  `yaml:"except"`
	Severity model.Severity `yaml:"severity"`
	Says     string         `yaml:"says"`
	Advice   string         `yaml:"advice"`
	Source   string         `yaml:"source"`
}

// Neighbour is a setting of other software that this mesh cannot work with.
type Neighbour struct {
	Place `yaml:",inline"`
	// With, unless empty, is the role of the component that suffers.
	With   model.ComponentRole `yaml:"with"`
	Says   string              `yaml:"says"`
	Advice string              `yaml:"advice"`
	Source string              `yaml:"source"`
}

// Annotation describes some by their keys. The first that matches counts.
type Annotation struct {
	Key model.Pattern `yaml:"key"`
	// Purpose is a phrase that the meshes share. Without one, the annotation is no setting.
	Purpose string `yaml:"purpose"`
	// Traffic is set if calls change course, or fail, without it.
	Traffic bool `yaml:"traffic"`
}

// Joining is what a mesh asks of the workloads that move to it.
type Joining struct {
	// TunnelPort is the one on which all calls between node proxies arrive.
	TunnelPort int32 `yaml:"tunnelPort"`
	// Lost are the control plane's settings that only sidecars heed.
	Lost []Neighbour `yaml:"lost"`
	// Encryption, unless empty, is what must exist for calls to be encrypted. Permission must then exist too.
	Encryption []Place `yaml:"encryption"`
	Permission []Place `yaml:"permission"`
	// OneService is set if each pod needs exactly one Service.
	OneService *OneService `yaml:"oneService"`
	// ParentGroups matches the groups in which it knows a route's parent for a Service.
	ParentGroups *model.Pattern `yaml:"parentGroups"`
}

// OneService says how a pod's Service is chosen, and when its account must have that Service's name.
type OneService struct {
	// Chosen is a pod's annotation, and Ignored a Service's label.
	Chosen   string `yaml:"chosen"`
	Ignored  string `yaml:"ignored"`
	Renamed  string `yaml:"renamed"`
	Accounts Place  `yaml:"accounts"`
}

// Support is the vendor's calendar, as it was on one day.
type Support struct {
	AsOf   string `yaml:"asOf"`
	Source string `yaml:"source"`
	// Lines are in ascending order.
	Lines []Line `yaml:"lines"`
}

// Line is one minor version.
type Line struct {
	Line string `yaml:"line"`
	// Ends is a date, which may only be Expected. EndsWith is instead the line whose release ends this one's support.
	Ends     string `yaml:"ends"`
	Expected bool   `yaml:"expected"`
	EndsWith string `yaml:"endsWith"`
	// Kubernetes holds the oldest and the newest minor version, or nothing if they are not known.
	Kubernetes []string `yaml:"kubernetes"`
}

// Fields selects what a look must read for the rules on references and upgrades.
func (f *Facts) Fields() model.Matches {
	places := slices.Concat(f.Consulted, f.Linked)
	for _, r := range f.References {
		places = append(append(places, r.Place), r.Among...)
	}
	for _, fixed := range f.Fixed {
		places = append(places, fixed.Place)
	}
	for _, note := range f.Notes {
		places = append(append(places, note.Place), note.While...)
	}
	for _, neighbour := range f.Neighbours {
		places = append(places, neighbour.Place)
	}
	if f.Reach != nil {
		places = append(places, f.Reach.Root, f.Reach.Selectors)
	}
	if f.MeshConfig != nil {
		places = append(places, *f.MeshConfig)
	}
	return fieldsOf(places)
}

// Fields selects what a look must read for a move to the mesh.
func (j Joining) Fields() model.Matches {
	places := slices.Concat(j.Encryption, j.Permission)
	for _, lost := range j.Lost {
		places = append(places, lost.Place)
	}
	if j.OneService != nil {
		places = append(places, j.OneService.Accounts)
	}
	return fieldsOf(places)
}
