package apiobject

import (
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/meshctl/meshctl/model"
)

// PodOf returns a pod as a workload's controller would make it, or the workload itself if it is one.
func PodOf(workload *unstructured.Unstructured) *unstructured.Unstructured {
	pod := workload.DeepCopy()
	for _, path := range [][]string{{"spec", "jobTemplate", "spec", "template"}, {"spec", "template"}} {
		if template, found, _ := unstructured.NestedMap(workload.Object, path...); found {
			pod.Object = template
			break
		}
	}
	claims, _, _ := unstructured.NestedSlice(workload.Object, "spec", "volumeClaimTemplates")
	for _, claim := range claims {
		content, _ := claim.(map[string]any)
		name := NameOf(content["metadata"])
		volumes, _, _ := unstructured.NestedSlice(pod.Object, "spec", "volumes")
		volumes = slices.DeleteFunc(volumes, func(volume any) bool { return NameOf(volume) == name })
		volume := map[string]any{"name": name, "persistentVolumeClaim": map[string]any{"claimName": name}}
		_ = unstructured.SetNestedSlice(pod.Object, append(volumes, volume), "spec", "volumes")
	}
	pod.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("Pod"))
	pod.SetNamespace(workload.GetNamespace())
	pod.SetName("")
	pod.SetGenerateName(workload.GetName() + "-")
	return pod
}

// Surges reports whether a workload starts a new pod before it stops an old one, and so needs room for both.
func Surges(workload *unstructured.Unstructured) bool {
	var d appsv1.Deployment
	err := runtime.DefaultUnstructuredConverter.FromUnstructured(workload.Object, &d)
	if err != nil || workload.GetKind() != "Deployment" {
		return false
	}
	rolling := ptr.Deref(d.Spec.Strategy.RollingUpdate, appsv1.RollingUpdateDeployment{})
	limit := intstr.ValueOrDefault(rolling.MaxUnavailable, intstr.FromString("25%"))
	unavailable, _ := intstr.GetScaledValueFromIntOrPercent(limit, int(ptr.Deref(d.Spec.Replicas, 1)), false)
	return d.Spec.Strategy.Type != appsv1.RecreateDeploymentStrategyType && unavailable == 0
}

// MarksPath leads to the metadata that carries an object's opt-in: that of its pod template, if it has one.
func MarksPath(t model.Type) []string {
	switch t {
	case model.TypeDeployment, model.TypeStatefulSet, model.TypeDaemonSet:
		return []string{"spec", "template", "metadata"}
	case model.TypeCronJob:
		return []string{"spec", "jobTemplate", "spec", "template", "metadata"}
	}
	return []string{"metadata"}
}

// SetVariable gives the first container of a workload a variable.
func SetVariable(o *unstructured.Unstructured, name, value string) error {
	found, _, _ := unstructured.NestedFieldNoCopy(o.Object, "spec", "template", "spec", "containers")
	containers, _ := found.([]any)
	if len(containers) == 0 {
		return fmt.Errorf("%s has no container", RefOf(o))
	}
	container, _ := containers[0].(map[string]any)
	variables, _ := container["env"].([]any)
	variable := map[string]any{"name": name, "value": value}
	if i := slices.IndexFunc(variables, func(other any) bool { return NameOf(other) == name }); i >= 0 {
		variables[i] = variable
		return nil
	}
	return unstructured.SetNestedSlice(container, append(variables, variable), "env")
}
