package model

import (
	"strings"
	"time"
)

// Object is what rules may know about a live object: its metadata and, for a few types, details.
// It never holds a Secret's data. Objects can share their labels and annotations, so those are only to be read.
type Object struct {
	Ref
	UID         string
	Labels      map[string]string
	Annotations map[string]string
	Owners      []Owner
	Finalizers  []string
	Created     time.Time
	// Written is when a Secret's or a ConfigMap's data last changed, as far as the API server recorded it.
	Written time.Time
	// Deleted is the deletion timestamp. For a pod it lies at the end of the grace period.
	Deleted time.Time
	// SyncedByArgoCD is set if Argo CD's controller is among the object's field managers.
	SyncedByArgoCD bool
	// EditedByMeshctl is set if meshctl is.
	EditedByMeshctl bool
	// Fields holds the values at the paths that a Match or a rule asked for.
	Fields map[string]string

	// At most one of these is set, by type.
	APIService *APIService
	Binding    *Binding
	Budget     *Budget
	Claim      *Claim
	CRD        *CRD
	Endpoints  *Endpoints
	Node       *Node
	Pod        *Pod
	// Policy is what a ValidatingAdmissionPolicy matches, which it says in the same terms as a webhook.
	Policy   *Webhook
	Role     *Role
	Service  *Service
	Volume   *Volume
	Webhooks []Webhook
	Workload *Workload
}

// Owner is an owner reference.
type Owner struct {
	Type       Type
	Name       string
	UID        string
	Controller bool
}

// Target pins the object to its UID.
func (o *Object) Target() Target { return Target{Ref: o.Ref, UID: o.UID} }

// Terminating reports whether the object's deletion has begun.
func (o *Object) Terminating() bool { return !o.Deleted.IsZero() }

// Lingering names an object that should go, with the finalizers that hold it.
func (o *Object) Lingering() string {
	if len(o.Finalizers) == 0 {
		return o.String()
	}
	return o.String() + " (held by " + strings.Join(o.Finalizers, ", ") + ")"
}

// Controller returns the owner that manages the object.
func (o *Object) Controller() (Owner, bool) {
	for _, owner := range o.Owners {
		if owner.Controller {
			return owner, true
		}
	}
	return Owner{}, false
}

// Backends lists the Services that the API server calls on this object's account.
func (o *Object) Backends() []Backend {
	var backends []Backend
	add := func(b *Backend) {
		if b != nil {
			backends = append(backends, *b)
		}
	}
	if o.APIService != nil {
		add(o.APIService.Backend)
	}
	if o.CRD != nil {
		add(o.CRD.Conversion)
	}
	for _, w := range o.Webhooks {
		add(w.Backend)
	}
	return backends
}

// Targets pins each object to its UID.
func Targets(objects []*Object) []Target {
	targets := make([]Target, len(objects))
	for i, o := range objects {
		targets[i] = o.Target()
	}
	return targets
}

// CompareObjects orders objects by type, namespace and name.
func CompareObjects(a, b *Object) int { return a.Key().Compare(b.Key()) }
