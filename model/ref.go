// Package model holds the plain values that the other packages share.
package model

import (
	"cmp"
	"strings"
)

// Type names a kind of object whatever its version: "Pod", "Deployment.apps".
type Type string

// The types that rules mention.
const (
	TypeAPIService         Type = "APIService.apiregistration.k8s.io"
	TypeClaim              Type = "PersistentVolumeClaim"
	TypeClusterRole        Type = "ClusterRole.rbac.authorization.k8s.io"
	TypeClusterRoleBinding Type = "ClusterRoleBinding.rbac.authorization.k8s.io"
	TypeConfigMap          Type = "ConfigMap"
	TypeCRD                Type = "CustomResourceDefinition.apiextensions.k8s.io"
	TypeCronJob            Type = "CronJob.batch"
	TypeDaemonSet          Type = "DaemonSet.apps"
	TypeDeployment         Type = "Deployment.apps"
	TypeDisruptionBudget   Type = "PodDisruptionBudget.policy"
	TypeEndpoints          Type = "Endpoints"
	TypeEndpointSlice      Type = "EndpointSlice.discovery.k8s.io"
	TypeJob                Type = "Job.batch"
	TypeLease              Type = "Lease.coordination.k8s.io"
	TypeMutatingWebhooks   Type = "MutatingWebhookConfiguration.admissionregistration.k8s.io"
	TypeNamespace          Type = "Namespace"
	TypeNode               Type = "Node"
	TypePod                Type = "Pod"
	TypeReplicaSet         Type = "ReplicaSet.apps"
	TypeRole               Type = "Role.rbac.authorization.k8s.io"
	TypeRoleBinding        Type = "RoleBinding.rbac.authorization.k8s.io"
	TypeSecret             Type = "Secret"
	TypeService            Type = "Service"
	TypeServiceAccount     Type = "ServiceAccount"
	TypeStatefulSet        Type = "StatefulSet.apps"
	TypeValidatingWebhooks Type = "ValidatingWebhookConfiguration.admissionregistration.k8s.io"
	TypeVolume             Type = "PersistentVolume"
)

// The kinds with which Flux and Argo CD deploy charts.
const (
	TypeHelmRelease    Type = "HelmRelease.helm.toolkit.fluxcd.io"
	TypeApplication    Type = "Application.argoproj.io"
	TypeApplicationSet Type = "ApplicationSet.argoproj.io"
)

// TypeOf joins an API group and a kind.
func TypeOf(group, kind string) Type {
	if group == "" {
		return Type(kind)
	}
	return Type(kind + "." + group)
}

// Kind is the type without its group.
func (t Type) Kind() string {
	kind, _, _ := strings.Cut(string(t), ".")
	return kind
}

// Group is the API group, empty for the core group.
func (t Type) Group() string {
	_, group, _ := strings.Cut(string(t), ".")
	return group
}

// RunsPods reports whether objects of this type are pods or make them.
func (t Type) RunsPods() bool {
	switch t {
	case TypeDeployment, TypeStatefulSet, TypeDaemonSet, TypeReplicaSet, TypeJob, TypeCronJob, TypePod,
		"ReplicationController":
		return true
	}
	return false
}

// IsRegistration reports whether objects of this type make the API server call a Service.
func (t Type) IsRegistration() bool {
	return t == TypeAPIService || t == TypeMutatingWebhooks || t == TypeValidatingWebhooks
}

// Ref names an object as a manifest does.
type Ref struct {
	APIVersion string `json:"apiVersion,omitempty"`
	Kind       string `json:"kind,omitempty"`
	Namespace  string `json:"namespace,omitempty"`
	Name       string `json:"name,omitempty"`
}

// NamespaceRef names a namespace.
func NamespaceRef(name string) Ref {
	return Ref{APIVersion: "v1", Kind: "Namespace", Name: name}
}

// CRDRef names a custom resource definition.
func CRDRef(name string) Ref {
	return Ref{APIVersion: "apiextensions.k8s.io/v1", Kind: TypeCRD.Kind(), Name: name}
}

// Type drops the version.
func (r Ref) Type() Type {
	group, _, grouped := strings.Cut(r.APIVersion, "/")
	if !grouped {
		group = ""
	}
	return TypeOf(group, r.Kind)
}

// Key identifies the object whatever version it was read in.
func (r Ref) Key() Key { return Key{Type: r.Type(), Namespace: r.Namespace, Name: r.Name} }

// Path is "namespace/name", or the name alone for a cluster-scoped object.
func (r Ref) Path() string { return Key{Namespace: r.Namespace, Name: r.Name}.Path() }

func (r Ref) String() string { return r.Kind + " " + r.Path() }

// Key identifies an object across versions.
type Key struct {
	Type      Type   `json:"type"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
}

// Path is "namespace/name", or the name alone for a cluster-scoped object.
func (k Key) Path() string {
	if k.Namespace == "" {
		return k.Name
	}
	return k.Namespace + "/" + k.Name
}

func (k Key) String() string { return k.Type.Kind() + " " + k.Path() }

// Compare orders keys by type, namespace and name.
func (k Key) Compare(other Key) int {
	return cmp.Or(cmp.Compare(k.Type, other.Type), cmp.Compare(k.Namespace, other.Namespace),
		cmp.Compare(k.Name, other.Name))
}

// Target is one incarnation of an object: a successor of the same name has another UID.
type Target struct {
	Ref
	UID string `json:"uid,omitempty"`
}
