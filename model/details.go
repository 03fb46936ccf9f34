package model

import (
	admissionv1 "k8s.io/api/admissionregistration/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Backend is a port of a Service that the API server calls.
type Backend struct {
	Namespace string
	Name      string
	Port      int32
	Path      string
	CABundle  []byte
}

// Key identifies the Service.
func (b Backend) Key() Key { return Key{Type: TypeService, Namespace: b.Namespace, Name: b.Name} }

// APIService describes an aggregated or local API.
type APIService struct {
	GroupVersion string
	// Backend is nil for an API that the API server serves itself.
	Backend   *Backend
	Available bool
	Reason    string
	Message   string
}

// Webhook is one entry of a webhook configuration.
type Webhook struct {
	Name string
	// Backend is nil for a webhook that is reached by URL.
	Backend           *Backend
	FailClosed        bool
	TimeoutSeconds    int32
	Rules             []admissionv1.RuleWithOperations
	NamespaceSelector *metav1.LabelSelector
	ObjectSelector    *metav1.LabelSelector
	// Conditional is set when CEL match conditions narrow the rules further.
	Conditional bool
}

// CRD describes a custom resource definition.
type CRD struct {
	Type           Type
	Namespaced     bool
	Established    bool
	Versions       []string
	Served         []string
	Storage        string
	StoredVersions []string
	Conversion     *Backend
	// WithStatus are the versions that have the status subresource.
	WithStatus []string
	// Writers are the field managers that wrote the spec.
	Writers []string
}

// Service describes a Service.
type Service struct {
	Selector     map[string]string
	Ports        []ServicePort
	LoadBalancer bool
	External     bool
	// Addresses are those that its load balancer has been given.
	Addresses []string
}

// ServicePort maps a Service's port to the pod's, given by number or by name.
type ServicePort struct {
	Port   int32
	Target string
}

// Endpoints summarises an EndpointSlice.
type Endpoints struct {
	Ready int
}

// Binding describes a RoleBinding or ClusterRoleBinding.
type Binding struct {
	Role     Key
	Accounts []Key
	// OtherSubjects counts users and groups.
	OtherSubjects int
}

// Role describes a Role or ClusterRole.
type Role struct {
	Rules []rbacv1.PolicyRule
}

// Claim describes a PersistentVolumeClaim.
type Claim struct {
	Volume string
	Bound  bool
}

// Volume describes a PersistentVolume.
type Volume struct {
	Retained bool
	// Driver is the CSI driver, and Provisioner what made the volume. Either may be empty.
	Driver, Provisioner string
	// Claim is the one that the volume is reserved for. Its UID is set once the two have been bound.
	Claim Target
}

// Node describes a Node.
type Node struct {
	Ready  bool
	Taints []string
	Kernel string
}

// Budget describes a PodDisruptionBudget.
type Budget struct {
	Selector *metav1.LabelSelector
	Allowed  int32
	// Unhealthy counts the expected pods that are not healthy. Without any, waiting opens no budget.
	Unhealthy int32
}
