package testcluster

import (
	"context"
	"encoding/json"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
)

// SetStatus merges a status into a pod's, as its kubelet would.
func (n *Node) SetStatus(ctx context.Context, pod *corev1.Pod, status corev1.PodStatus) error {
	patch, err := json.Marshal(struct {
		Status corev1.PodStatus `json:"status"`
	}{status})
	if err == nil {
		_, err = n.cluster.Client.CoreV1().Pods(pod.Namespace).
			Patch(ctx, pod.Name, types.MergePatchType, patch, metav1.PatchOptions{}, "status")
	}
	return err
}

// keepCrashing counts further restarts until the pod is gone.
func (n *Node) keepCrashing(pod *corev1.Pod, status corev1.PodStatus) {
	for err := error(nil); err == nil; err = n.SetStatus(n.ctx, pod, status) {
		time.Sleep(3 * time.Second)
		for _, statuses := range [][]corev1.ContainerStatus{status.InitContainerStatuses, status.ContainerStatuses} {
			for i := range statuses {
				statuses[i].RestartCount++
			}
		}
	}
}

// startedStatus has a Job's pod finished at once, and any other running.
func startedStatus(pod *corev1.Pod, ip string) corev1.PodStatus {
	fault, now := pod.Annotations[FaultAnnotation], metav1.Now()
	finished := pod.Spec.RestartPolicy != corev1.RestartPolicyAlways && fault != Endless
	ready := !finished && fault != NeverReady && fault != CrashLooping
	status := corev1.PodStatus{Phase: corev1.PodRunning, PodIP: ip, PodIPs: []corev1.PodIP{{IP: ip}}, StartTime: &now}
	ended := corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{}}
	state := corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: now}}
	switch {
	case finished && fault == Failing:
		status.Phase = corev1.PodFailed
		state = corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: 1}}
	case finished:
		status.Phase, state = corev1.PodSucceeded, ended
	case fault == NeverReady:
		state = corev1.ContainerState{
			Waiting: &corev1.ContainerStateWaiting{Reason: "ImagePullBackOff", Message: "Back-off pulling image"},
		}
	}
	status.Conditions = readiness(ready)
	crash := &corev1.ContainerStateTerminated{ExitCode: 137, Reason: "OOMKilled", StartedAt: now, FinishedAt: now}
	describe := func(c corev1.Container, state corev1.ContainerState) corev1.ContainerStatus {
		if fault == CrashLooping {
			return corev1.ContainerStatus{
				Name: c.Name, Image: c.Image, RestartCount: 4,
				State: corev1.ContainerState{
					Waiting: &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff"},
				},
				LastTerminationState: corev1.ContainerState{Terminated: crash},
			}
		}
		return corev1.ContainerStatus{
			Name: c.Name, Image: c.Image, Ready: ready, Started: ptr.To(state.Running != nil), State: state,
		}
	}
	for _, c := range pod.Spec.InitContainers {
		if nativeSidecar := c.RestartPolicy != nil; nativeSidecar {
			status.InitContainerStatuses = append(status.InitContainerStatuses, describe(c, state))
		} else {
			status.InitContainerStatuses = append(status.InitContainerStatuses, describe(c, ended))
		}
	}
	for _, c := range pod.Spec.Containers {
		status.ContainerStatuses = append(status.ContainerStatuses, describe(c, state))
	}
	return status
}

func readiness(ready bool) (conditions []corev1.PodCondition) {
	status := corev1.ConditionFalse
	if ready {
		status = corev1.ConditionTrue
	}
	for _, t := range []corev1.PodConditionType{corev1.ContainersReady, corev1.PodReady} {
		conditions = append(conditions, corev1.PodCondition{Type: t, Status: status, LastTransitionTime: metav1.Now()})
	}
	return conditions
}
