package cluster

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	apiregistrationv1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"
	"k8s.io/utils/ptr"

	"github.com/meshctl/meshctl/model"
)

// longestAnnotation bounds what a snapshot keeps. No rule reads a longer one.
const longestAnnotation = 1024

// describe keeps of a listed object only what rules read.
func describe(q query, item runtime.Object) *model.Object {
	meta := item.(metav1.Object) //nolint:forcetypeassert // Every item of a list has metadata.
	o := describeMeta(meta)
	if t := q.resource.Type; t == model.TypeSecret || t == model.TypeConfigMap {
		o.Written = dataWritten(meta)
	}
	o.APIVersion = q.resource.APIVersion
	o.Kind = q.resource.Type.Kind()
	switch v := item.(type) {
	case *unstructured.Unstructured:
		addFields(o, v, q.fields)
	case *metav1.PartialObjectMetadata:
	case *corev1.Namespace:
		o.Fields = map[string]string{"status.conditions": namespaceTrouble(v)}
		for _, finalizer := range v.Spec.Finalizers {
			if finalizer != corev1.FinalizerKubernetes {
				o.Finalizers = append(o.Finalizers, string(finalizer))
			}
		}
	case *corev1.Service:
		o.Service = describeService(v)
	case *discoveryv1.EndpointSlice:
		o.Endpoints = &model.Endpoints{}
		for _, endpoint := range v.Endpoints {
			if ptr.Deref(endpoint.Conditions.Ready, true) {
				o.Endpoints.Ready++
			}
		}
	case *corev1.Node:
		o.Node = describeNode(v)
	case *corev1.PersistentVolumeClaim:
		o.Claim = &model.Claim{Volume: v.Spec.VolumeName, Bound: v.Status.Phase == corev1.ClaimBound}
	case *corev1.PersistentVolume:
		o.Volume = &model.Volume{Retained: v.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimRetain}
		o.Volume.Provisioner = v.Annotations["pv.kubernetes.io/provisioned-by"]
		if v.Spec.CSI != nil {
			o.Volume.Driver = v.Spec.CSI.Driver
		}
		if claim := v.Spec.ClaimRef; claim != nil {
			ref := model.Ref{
				APIVersion: "v1", Kind: model.TypeClaim.Kind(), Namespace: claim.Namespace, Name: claim.Name,
			}
			o.Volume.Claim = model.Target{Ref: ref, UID: string(claim.UID)}
		}
	case *policyv1.PodDisruptionBudget:
		o.Budget = &model.Budget{
			Selector: v.Spec.Selector, Allowed: v.Status.DisruptionsAllowed,
			Unhealthy: v.Status.ExpectedPods - v.Status.CurrentHealthy,
		}
		if v.Status.ObservedGeneration < v.Generation {
			o.Budget.Unhealthy = 1 // Its controller has yet to count.
		}
	case *admissionv1.ValidatingAdmissionPolicy:
		o.Policy = describePolicy(v)
	case *rbacv1.Role:
		o.Role = &model.Role{Rules: v.Rules}
	case *rbacv1.ClusterRole:
		o.Role = &model.Role{Rules: v.Rules}
	case *rbacv1.RoleBinding:
		o.Binding = describeBinding(v.Namespace, v.RoleRef, v.Subjects)
	case *rbacv1.ClusterRoleBinding:
		o.Binding = describeBinding("", v.RoleRef, v.Subjects)
	case *apiregistrationv1.APIService:
		o.APIService = describeAPIService(v)
	case *apiextensionsv1.CustomResourceDefinition:
		o.CRD = describeCRD(v)
	case *admissionv1.MutatingWebhookConfiguration:
		for _, w := range v.Webhooks {
			o.Webhooks = append(o.Webhooks, describeWebhook(admissionv1.ValidatingWebhook{
				Name: w.Name, ClientConfig: w.ClientConfig, Rules: w.Rules, FailurePolicy: w.FailurePolicy,
				TimeoutSeconds:    w.TimeoutSeconds,
				NamespaceSelector: w.NamespaceSelector, ObjectSelector: w.ObjectSelector,
				MatchConditions: w.MatchConditions,
			}))
		}
	case *admissionv1.ValidatingWebhookConfiguration:
		for _, w := range v.Webhooks {
			o.Webhooks = append(o.Webhooks, describeWebhook(w))
		}
	default:
		describeWorkload(o, item)
	}
	return o
}

func dataWritten(m metav1.Object) (last time.Time) {
	for _, entry := range m.GetManagedFields() {
		if entry.Time != nil && entry.Time.After(last) && entry.FieldsV1 != nil &&
			strings.Contains(entry.FieldsV1.String(), `"f:data"`) {
			last = entry.Time.Time
		}
	}
	return last
}

func describeMeta(m metav1.Object) *model.Object {
	o := &model.Object{
		Ref: model.Ref{Namespace: m.GetNamespace(), Name: m.GetName()}, UID: string(m.GetUID()),
		Labels: m.GetLabels(), Annotations: m.GetAnnotations(), Finalizers: m.GetFinalizers(),
		Created: m.GetCreationTimestamp().Time,
	}
	// kubectl's copy of the last applied manifest can hold a Secret's data.
	maps.DeleteFunc(o.Annotations, func(key, value string) bool {
		return key == corev1.LastAppliedConfigAnnotation || len(value) > longestAnnotation
	})
	o.SyncedByArgoCD = slices.ContainsFunc(m.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Manager == "argocd-controller" || entry.Manager == "argocd-application-controller"
	})
	o.EditedByMeshctl = slices.ContainsFunc(m.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Manager == FieldManager
	})
	if deleted := m.GetDeletionTimestamp(); deleted != nil {
		o.Deleted = deleted.Time
	}
	for _, owner := range m.GetOwnerReferences() {
		o.Owners = append(o.Owners, model.Owner{
			Type: model.Ref{APIVersion: owner.APIVersion, Kind: owner.Kind}.Type(),
			Name: owner.Name, UID: string(owner.UID), Controller: ptr.Deref(owner.Controller, false),
		})
	}
	return o
}

// addFields records text as it is, and anything else as compact JSON.
func addFields(o *model.Object, content *unstructured.Unstructured, paths []string) {
	if o.Fields == nil {
		o.Fields = map[string]string{}
	}
	for _, path := range paths {
		value, found, _ := unstructured.NestedFieldNoCopy(content.Object, strings.Split(path, ".")...)
		if text, isText := value.(string); isText {
			o.Fields[path] = text
		} else if encoded, err := json.Marshal(value); found && value != nil && err == nil {
			o.Fields[path] = string(encoded)
		}
	}
}

func namespaceTrouble(ns *corev1.Namespace) string {
	var messages []string
	for _, condition := range ns.Status.Conditions {
		if condition.Status == corev1.ConditionTrue {
			messages = append(messages, condition.Message)
		}
	}
	return strings.Join(messages, "; ")
}

func describeService(s *corev1.Service) *model.Service {
	service := &model.Service{
		Selector: s.Spec.Selector, LoadBalancer: s.Spec.Type == corev1.ServiceTypeLoadBalancer,
		External: s.Spec.Type == corev1.ServiceTypeExternalName,
	}
	for _, ingress := range s.Status.LoadBalancer.Ingress {
		service.Addresses = append(service.Addresses, cmp.Or(ingress.IP, ingress.Hostname))
	}
	for _, port := range s.Spec.Ports {
		service.Ports = append(service.Ports, model.ServicePort{Port: port.Port, Target: port.TargetPort.String()})
	}
	return service
}

func describeNode(n *corev1.Node) *model.Node {
	node := &model.Node{Ready: slices.ContainsFunc(n.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	})}
	node.Kernel = n.Status.NodeInfo.KernelVersion
	for _, taint := range n.Spec.Taints {
		node.Taints = append(node.Taints, taint.Key)
	}
	return node
}

func describeBinding(namespace string, role rbacv1.RoleRef, subjects []rbacv1.Subject) *model.Binding {
	binding := &model.Binding{Role: model.Key{Type: model.TypeOf(rbacv1.GroupName, role.Kind), Name: role.Name}}
	if role.Kind == "Role" {
		binding.Role.Namespace = namespace
	}
	for _, subject := range subjects {
		if subject.Kind == rbacv1.ServiceAccountKind {
			binding.Accounts = append(binding.Accounts, model.Key{
				Type: model.TypeServiceAccount, Namespace: cmp.Or(subject.Namespace, namespace), Name: subject.Name,
			})
		} else {
			binding.OtherSubjects++
		}
	}
	return binding
}

func describeAPIService(s *apiregistrationv1.APIService) *model.APIService {
	api := &model.APIService{GroupVersion: strings.TrimPrefix(s.Spec.Group+"/"+s.Spec.Version, "/")}
	if service := s.Spec.Service; service != nil {
		api.Backend = &model.Backend{
			Namespace: service.Namespace, Name: service.Name, Port: ptr.Deref(service.Port, 443),
			CABundle: s.Spec.CABundle,
		}
	}
	for _, condition := range s.Status.Conditions {
		if condition.Type == apiregistrationv1.Available {
			api.Available = condition.Status == apiregistrationv1.ConditionTrue
			api.Reason = condition.Reason
			api.Message = condition.Message
		}
	}
	return api
}

func describeCRD(d *apiextensionsv1.CustomResourceDefinition) *model.CRD {
	crd := &model.CRD{
		Type:       model.TypeOf(d.Spec.Group, d.Spec.Names.Kind),
		Namespaced: d.Spec.Scope == apiextensionsv1.NamespaceScoped, StoredVersions: d.Status.StoredVersions,
		Established: slices.ContainsFunc(d.Status.Conditions,
			func(c apiextensionsv1.CustomResourceDefinitionCondition) bool {
				return c.Type == apiextensionsv1.Established && c.Status == apiextensionsv1.ConditionTrue
			}),
	}
	for _, version := range d.Spec.Versions {
		crd.Versions = append(crd.Versions, version.Name)
		if version.Served {
			crd.Served = append(crd.Served, version.Name)
		}
		if version.Subresources != nil && version.Subresources.Status != nil {
			crd.WithStatus = append(crd.WithStatus, version.Name)
		}
		if version.Storage {
			crd.Storage = version.Name
		}
	}
	for _, entry := range d.ManagedFields {
		if entry.Subresource == "" && !slices.Contains(crd.Writers, entry.Manager) {
			crd.Writers = append(crd.Writers, entry.Manager)
		}
	}
	if c := d.Spec.Conversion; c != nil && c.Webhook != nil && c.Webhook.ClientConfig != nil &&
		c.Webhook.ClientConfig.Service != nil {
		service := c.Webhook.ClientConfig.Service
		crd.Conversion = &model.Backend{
			Namespace: service.Namespace, Name: service.Name, Port: ptr.Deref(service.Port, 443),
			CABundle: c.Webhook.ClientConfig.CABundle,
		}
	}
	return crd
}

func describeWebhook(w admissionv1.ValidatingWebhook) model.Webhook {
	webhook := model.Webhook{
		Name: w.Name, FailClosed: ptr.Deref(w.FailurePolicy, admissionv1.Fail) == admissionv1.Fail,
		TimeoutSeconds: ptr.Deref(w.TimeoutSeconds, 10),
		Rules:          w.Rules, NamespaceSelector: w.NamespaceSelector, ObjectSelector: w.ObjectSelector,
		Conditional: len(w.MatchConditions) > 0,
	}
	if service := w.ClientConfig.Service; service != nil {
		webhook.Backend = &model.Backend{
			Namespace: service.Namespace, Name: service.Name, Port: ptr.Deref(service.Port, 443),
			Path: ptr.Deref(service.Path, ""), CABundle: w.ClientConfig.CABundle,
		}
	}
	return webhook
}

func describePolicy(p *admissionv1.ValidatingAdmissionPolicy) *model.Webhook {
	policy := &model.Webhook{Name: p.Name}
	if match := p.Spec.MatchConstraints; match != nil {
		policy.NamespaceSelector = match.NamespaceSelector
		policy.ObjectSelector = match.ObjectSelector
		for _, rule := range match.ResourceRules {
			policy.Rules = append(policy.Rules, rule.RuleWithOperations)
		}
	}
	return policy
}
