package model

import (
	"slices"
	"time"
)

// Resource says how the API server serves a type.
type Resource struct {
	Type       Type
	APIVersion string
	Plural     string
	Namespaced bool
	// Removable is set if the type can be both listed and deleted, and the look has covered it.
	Removable bool
}

// Gap is something that could not be read. Unknown is not empty.
type Gap struct {
	// GroupVersion is set when a whole API could not be discovered, and Type otherwise.
	GroupVersion string
	Type         Type
	// Readable lists the namespaces in which the type could be read after all.
	Readable  []string
	Forbidden bool
	Cause     string
}

// Covers reports whether the gap hides objects in a namespace; "" means anywhere.
func (g Gap) Covers(namespace string) bool { return !slices.Contains(g.Readable, namespace) }

// Snapshot is one look at a cluster. Objects are added with Index, and come back sorted.
type Snapshot struct {
	Time              time.Time
	KubernetesVersion string
	Resources         map[Type]Resource
	// APIVersions lists each served "group/version" and "group/version/Kind".
	APIVersions []string
	// Imaginary is set if there is no cluster, and only charts have said what it holds.
	Imaginary bool
	Releases  []*Release
	Gaps      []Gap
	Events    []Event
	// LastWords holds, for each pod that crashes, what its log says of the cause. Secrets are masked.
	LastWords map[Key]string
	// Certificates holds the public certificates of the Secrets and ConfigMaps that were inspected.
	Certificates map[Key][]Certificate
	// CertificateFaults holds what went wrong in inspecting them.
	CertificateFaults map[Key][]CertificateFault
	Probes            []Probe
	// DryRunErrors holds the API server's answer to each dry run that failed.
	DryRunErrors map[DryRun]string

	coverage    *coverage
	objects     []*Object
	byKey       map[Key]*Object
	byUID       map[string]*Object
	byType      map[Type][]*Object
	byNamespace map[string][]*Object
	dependents  map[string][]*Object
	definitions map[Type]*Object
}

// Index adds objects to the snapshot. One that is there already is replaced.
func (s *Snapshot) Index(objects []*Object) {
	if s.byKey == nil {
		s.byKey = make(map[Key]*Object, len(objects))
	}
	for _, o := range objects {
		s.byKey[o.Key()] = o
	}
	keys := make([]Key, 0, len(s.byKey))
	for key := range s.byKey {
		keys = append(keys, key)
	}
	slices.SortFunc(keys, Key.Compare)

	s.objects = make([]*Object, 0, len(keys))
	s.byUID = make(map[string]*Object, len(keys))
	s.byType, s.byNamespace = map[Type][]*Object{}, map[string][]*Object{}
	s.dependents, s.definitions = map[string][]*Object{}, map[Type]*Object{}
	for _, key := range keys {
		o := s.byKey[key]
		s.objects = append(s.objects, o)
		s.byUID[o.UID] = o
		s.byType[key.Type] = append(s.byType[key.Type], o)
		s.byNamespace[o.Namespace] = append(s.byNamespace[o.Namespace], o)
		for _, owner := range o.Owners {
			s.dependents[owner.UID] = append(s.dependents[owner.UID], o)
		}
		if o.CRD != nil {
			s.definitions[o.CRD.Type] = o
		}
	}
}

// Supposing returns the cluster as it would be with some objects written, and those that pass a test gone.
func (s *Snapshot) Supposing(written []*Object, gone func(*Object) bool) *Snapshot {
	next := *s
	next.byKey = nil
	next.Index(append(slices.DeleteFunc(slices.Clone(s.objects), gone), written...))
	return &next
}

// Objects returns everything that was seen.
func (s *Snapshot) Objects() []*Object { return s.objects }

// Get returns the object, or nil if it was not seen. Only Absent says that it does not exist.
func (s *Snapshot) Get(key Key) *Object { return s.byKey[key] }

// ByUID returns the object, or nil.
func (s *Snapshot) ByUID(uid string) *Object { return s.byUID[uid] }

// Namespace returns the Namespace object, or nil.
func (s *Snapshot) Namespace(name string) *Object { return s.Get(Key{Type: TypeNamespace, Name: name}) }

// OfType returns the objects of the given types, in a slice that the caller may change.
// Asking for a type that the look left out sets Overreached.
func (s *Snapshot) OfType(types ...Type) []*Object {
	var objects []*Object
	for _, t := range types {
		if s.coverage != nil && s.coverage.skipped[t] {
			s.coverage.overreached.Store(true)
		}
		objects = append(objects, s.byType[t]...)
	}
	return objects
}

// In returns a namespace's content, or the cluster-scoped objects for "".
func (s *Snapshot) In(namespace string) []*Object { return s.byNamespace[namespace] }

// Dependents returns the objects that name o as an owner.
func (s *Snapshot) Dependents(o *Object) []*Object { return s.dependents[o.UID] }

// Definition returns the CRD of a custom type, or nil.
func (s *Snapshot) Definition(t Type) *Object { return s.definitions[t] }

// WebhookConfigurations returns the mutating and the validating ones.
func (s *Snapshot) WebhookConfigurations() []*Object {
	return s.OfType(TypeMutatingWebhooks, TypeValidatingWebhooks)
}

// Unread returns the gap that hides a type in a namespace; "" means anywhere. What the look left out is one too.
func (s *Snapshot) Unread(t Type, namespace string) (Gap, bool) {
	if !s.covers(t, namespace) {
		return Gap{Type: t, Cause: "the look left it out"}, true
	}
	for _, gap := range s.Gaps {
		if gap.Type == t && gap.Covers(namespace) {
			return gap, true
		}
	}
	return Gap{}, false
}

// Absent reports whether an object is known not to exist.
func (s *Snapshot) Absent(key Key) bool {
	_, unread := s.Unread(key.Type, key.Namespace)
	return !unread && s.Get(key) == nil
}

// Release returns the Helm release that is installed into a namespace or, failing that, recorded in it.
// It is nil if there is none.
func (s *Snapshot) Release(namespace, name string) *Release {
	var recorded *Release
	for _, r := range s.Releases {
		if r.Name == name && r.Namespace == namespace {
			return r
		} else if r.Name == name && r.StorageNamespace() == namespace {
			recorded = r
		}
	}
	return recorded
}

// ClusterID is the UID of kube-system, which lasts as long as the cluster.
func (s *Snapshot) ClusterID() string {
	if ns := s.Namespace("kube-system"); ns != nil {
		return ns.UID
	}
	return ""
}
