package cluster

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unique"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"

	"github.com/meshctl/meshctl/internal/prose"
	"github.com/meshctl/meshctl/model"
)

const onDelete = "its update strategy is OnDelete"

func describeWorkload(o *model.Object, item runtime.Object) {
	switch v := item.(type) {
	case *corev1.Pod:
		o.Pod = describePod(&v.Spec, &v.Status)
	case *appsv1.Deployment:
		w := newWorkload(o, &v.Spec.Template, v.Spec.Selector)
		want, s := ptr.Deref(v.Spec.Replicas, 1), v.Status
		w.Replicas = want
		w.Unfinished = rolloutState(v.Generation, s.ObservedGeneration, want, s.UpdatedReplicas, s.AvailableReplicas,
			s.Replicas)
		if v.Spec.Paused {
			w.Frozen, w.HeldBack = "it is paused", s.Replicas-s.UpdatedReplicas
		}
		w.Failed = s.ObservedGeneration >= v.Generation &&
			slices.ContainsFunc(s.Conditions, func(c appsv1.DeploymentCondition) bool {
				return c.Type == appsv1.DeploymentProgressing && c.Reason == "ProgressDeadlineExceeded"
			})
	case *appsv1.StatefulSet:
		w := newWorkload(o, &v.Spec.Template, v.Spec.Selector)
		want := ptr.Deref(v.Spec.Replicas, 1)
		s := v.Status
		strategy := v.Spec.UpdateStrategy
		if strategy.Type == appsv1.OnDeleteStatefulSetStrategyType {
			w.Frozen, s.UpdatedReplicas = onDelete, want
		} else if strategy.RollingUpdate != nil && ptr.Deref(strategy.RollingUpdate.Partition, 0) > 0 {
			w.Frozen, s.UpdatedReplicas = "its rolling update is partitioned", want
		}
		if w.Frozen != "" && s.UpdateRevision != "" {
			w.HeldBack = s.Replicas - v.Status.UpdatedReplicas
		}
		w.Replicas = want
		w.Unfinished = rolloutState(v.Generation, s.ObservedGeneration, want, s.UpdatedReplicas, s.AvailableReplicas,
			s.Replicas)
	case *appsv1.DaemonSet:
		w, s := newWorkload(o, &v.Spec.Template, v.Spec.Selector), v.Status
		if v.Spec.UpdateStrategy.Type == appsv1.OnDeleteDaemonSetStrategyType {
			w.HeldBack = s.CurrentNumberScheduled - s.UpdatedNumberScheduled
			w.Frozen, s.UpdatedNumberScheduled = onDelete, s.DesiredNumberScheduled
		}
		w.Replicas = s.DesiredNumberScheduled
		w.Unfinished = rolloutState(v.Generation, s.ObservedGeneration, s.DesiredNumberScheduled,
			s.UpdatedNumberScheduled, s.NumberAvailable, s.CurrentNumberScheduled)
	case *batchv1.CronJob:
		newWorkload(o, &v.Spec.JobTemplate.Spec.Template, nil)
	case *batchv1.Job:
		w := newWorkload(o, &v.Spec.Template, nil)
		w.Unfinished = "it has not completed"
		for _, c := range v.Status.Conditions {
			if c.Status == corev1.ConditionTrue && c.Type == batchv1.JobComplete {
				w.Unfinished = ""
			} else if c.Status == corev1.ConditionTrue &&
				(c.Type == batchv1.JobFailed || c.Type == batchv1.JobFailureTarget) {
				w.Unfinished, w.Failed = "it failed: "+c.Reason+" "+c.Message, true
			}
		}
	}
}

func newWorkload(o *model.Object, template *corev1.PodTemplateSpec, selector *metav1.LabelSelector) *model.Workload {
	o.Workload = &model.Workload{Template: &model.Object{
		Ref:    model.Ref{APIVersion: "v1", Kind: "Pod", Namespace: o.Namespace, Name: o.Name},
		Labels: template.Labels, Annotations: template.Annotations,
		Pod: describePod(&template.Spec, &corev1.PodStatus{}),
	}}
	if selector != nil {
		if parsed, err := metav1.LabelSelectorAsSelector(selector); err == nil {
			o.Workload.Selector = parsed.String()
		}
		o.Workload.SelectorKeys = slices.Sorted(maps.Keys(selector.MatchLabels))
		for _, expression := range selector.MatchExpressions {
			o.Workload.SelectorKeys = append(o.Workload.SelectorKeys, expression.Key)
		}
	}
	return o.Workload
}

func rolloutState(generation, observed int64, want, updated, available, total int32) string {
	switch {
	case observed < generation:
		return "its controller has not seen the change yet"
	case updated < want:
		return fmt.Sprintf("%d of %d pods updated", updated, want)
	case total > max(updated, want):
		return prose.Count(int(total-updated), "old pod") + " not replaced"
	case available < want:
		return fmt.Sprintf("%d of %d pods available", available, want)
	}
	return ""
}

func describePod(spec *corev1.PodSpec, status *corev1.PodStatus) *model.Pod {
	pod := &model.Pod{
		Node: spec.NodeName, ServiceAccount: cmp.Or(spec.ServiceAccountName, "default"), HostNetwork: spec.HostNetwork,
		Finished:   status.Phase == corev1.PodSucceeded || status.Phase == corev1.PodFailed,
		Failed:     status.Phase == corev1.PodFailed,
		Containers: make([]model.Container, 0, len(spec.InitContainers)+len(spec.Containers)),
	}
	if status.StartTime != nil {
		pod.Started = status.StartTime.Time
	}
	for _, c := range status.Conditions {
		if c.Type == corev1.PodReady {
			pod.Ready = c.Status == corev1.ConditionTrue
		} else if c.Type == corev1.PodScheduled && c.Status == corev1.ConditionFalse {
			pod.Unschedulable = cmp.Or(c.Message, c.Reason)
		}
	}
	for i := range spec.InitContainers {
		pod.Containers = append(pod.Containers,
			describeContainer(&spec.InitContainers[i], status.InitContainerStatuses))
	}
	for i := range spec.Containers {
		pod.Containers = append(pod.Containers, describeContainer(&spec.Containers[i], status.ContainerStatuses))
	}
	pod.Environment = append(environmentOf(spec.InitContainers), environmentOf(spec.Containers)...)
	for _, volume := range spec.Volumes {
		switch {
		case volume.Secret != nil:
			pod.Secrets = append(pod.Secrets, volume.Secret.SecretName)
		case volume.ConfigMap != nil:
			pod.ConfigMaps = append(pod.ConfigMaps, volume.ConfigMap.Name)
		case volume.PersistentVolumeClaim != nil:
			pod.Claims = append(pod.Claims, volume.PersistentVolumeClaim.ClaimName)
		case volume.Projected != nil:
			for _, source := range volume.Projected.Sources {
				if source.Secret != nil {
					pod.Secrets = append(pod.Secrets, source.Secret.Name)
				}
			}
		}
	}
	return pod
}

func environmentOf(containers []corev1.Container) (keys []model.Key) {
	for i := range containers {
		for _, source := range containers[i].EnvFrom {
			if ref := source.ConfigMapRef; ref != nil {
				keys = append(keys, model.Key{Type: model.TypeConfigMap, Name: ref.Name})
			} else if ref := source.SecretRef; ref != nil {
				keys = append(keys, model.Key{Type: model.TypeSecret, Name: ref.Name})
			}
		}
	}
	return keys
}

func describeContainer(c *corev1.Container, statuses []corev1.ContainerStatus) model.Container {
	container := model.Container{Name: c.Name, Image: c.Image}
	if limit, limited := c.Resources.Limits[corev1.ResourceCPU]; limited {
		container.CPULimitMillis = limit.MilliValue()
	}
	names := make([]string, len(c.Env))
	for i, variable := range c.Env {
		names[i] = variable.Name
		if strings.HasPrefix(variable.Value, "-----BEGIN CERTIFICATE") {
			// Every proxy has the same few kilobytes.
			container.Anchors = unique.Make(variable.Value).Value()
		}
	}
	container.Variables = unique.Make(strings.Join(names, " ")).Value()
	for _, port := range c.Ports {
		container.Ports = append(container.Ports, model.NamedPort{Name: port.Name, Port: port.ContainerPort})
	}
	for i := range statuses {
		s := &statuses[i]
		if s.Name != c.Name {
			continue
		}
		container.Restarts, container.Ready = s.RestartCount, s.Ready
		if s.State.Running != nil {
			container.Started = s.State.Running.StartedAt.Time
		}
		if w := s.State.Waiting; w != nil && w.Reason != "PodInitializing" && w.Reason != "ContainerCreating" {
			container.Waiting = strings.TrimSuffix(w.Reason+": "+w.Message, ": ")
		}
		if last := s.LastTerminationState.Terminated; last != nil {
			container.LastExitReason = last.Reason
			container.LastExitCode = last.ExitCode
			container.LastStart, container.LastExit = last.StartedAt.Time, last.FinishedAt.Time
		}
	}
	return container
}
