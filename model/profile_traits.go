package model

// Implied says when a command that names no mesh means one. The zero value is whenever it is the only one.
type Implied string

const (
	// ImpliedLast yields to any other mesh, and to what one has left behind.
	ImpliedLast Implied = "last"
	// ImpliedNever is for a mesh that must be named, and whose remnants no cleanup touches.
	ImpliedNever Implied = "never"
)

// Network describes a mesh that connects the cluster's pods.
type Network struct {
	// Chained selects a setting which proves that another plugin does that, and this one only adds to it.
	Chained Matches `yaml:"chained"`
	// Remains says what stays on the nodes afterwards, and Remedy how to remove it.
	Remains string `yaml:"remains"`
	Remedy  string `yaml:"remedy"`
}

// Finalizer describes some that the control plane puts on objects.
type Finalizer struct {
	Name Pattern `yaml:"name"`
	// Effect says what the deletion of such an object does outside the cluster.
	Effect string `yaml:"effect"`
	// Release is set if it guards nothing once the mesh is gone. A teardown then removes it, also from what stays.
	Release bool `yaml:"release"`
}

// Policy describes some of the resources that users write.
type Policy struct {
	Match Match `yaml:"match"`
	// Purpose is a word that the meshes share, such as "authorization".
	Purpose string `yaml:"purpose"`
	// Effect says what becomes of the resource without a sidecar. Without one, it goes on working.
	Effect string `yaml:"effect"`
}

// Finalizer returns what the profile says of a finalizer, or the zero value. The receiver may be nil.
func (p *Profile) Finalizer(name string) Finalizer {
	if p != nil {
		for _, f := range p.Finalizers {
			if f.Name.Matches(name) {
				return f
			}
		}
	}
	return Finalizer{}
}
