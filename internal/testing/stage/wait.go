package stage

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/utils/ptr"

	"github.com/meshctl/meshctl/internal/testing/testcluster"
)

// Eventually polls until the condition holds.
func (s *Stage) Eventually(what string, condition func() bool) {
	for began := time.Now(); ; {
		tried := time.Now()
		if condition() {
			return
		} else if time.Since(began) > 90*time.Second {
			s.Fail("gave up waiting until %s", what)
		}
		// A condition that runs a program must not take the processor from what it waits for.
		time.Sleep(min(max(100*time.Millisecond, 3*time.Since(tried)), 1500*time.Millisecond))
	}
}

// awaitKinds waits until discovery lists the kind of every CRD, in each version that it serves.
func (s *Stage) awaitKinds() {
	client := discovery.NewDiscoveryClientForConfigOrDie(s.Config)
	text, err := client.RESTClient().Get().AbsPath("/apis/apiextensions.k8s.io/v1/customresourcedefinitions").
		DoRaw(context.Background())
	s.Must(err)
	var crds apiextensionsv1.CustomResourceDefinitionList
	s.Must(json.Unmarshal(text, &crds))
	s.Eventually("the CRDs' kinds are served", func() bool {
		_, lists, _, err := client.GroupsAndMaybeResources()
		s.Must(err)
		for _, crd := range crds.Items {
			for _, version := range crd.Spec.Versions {
				list := lists[schema.GroupVersion{Group: crd.Spec.Group, Version: version.Name}]
				listed := list != nil && slices.ContainsFunc(list.APIResources, func(r metav1.APIResource) bool {
					return r.Name == crd.Spec.Names.Plural
				})
				if version.Served && crd.DeletionTimestamp == nil && !listed {
					return false
				}
			}
		}
		return true
	})
}

// Settle waits until every workload has rolled out, its old pods have ended, and its new ones are behind their
// Services.
func (s *Stage) Settle() {
	ctx := context.Background()
	s.Eventually("the workloads have rolled out", func() bool {
		if !s.rolledOut(ctx) || !s.jobsRun(ctx) {
			return false
		}
		pods, err := s.Client.CoreV1().Pods("").
			List(ctx, metav1.ListOptions{FieldSelector: "spec.schedulerName=" + corev1.DefaultSchedulerName})
		s.Must(err)
		return !slices.ContainsFunc(pods.Items, keepsNodeBusy) && s.endpointsCaughtUp(ctx, pods.Items)
	})
}

func (s *Stage) rolledOut(ctx context.Context) bool {
	complete := true
	expect := func(o metav1.ObjectMeta, observed int64, want int32, counts ...int32) {
		complete = complete && observed == o.Generation && slices.Min(counts) == want && slices.Max(counts) == want
	}
	deployments, err := s.Client.AppsV1().Deployments("").List(ctx, metav1.ListOptions{})
	s.Must(err)
	for _, d := range deployments.Items {
		expect(d.ObjectMeta, d.Status.ObservedGeneration, *d.Spec.Replicas, d.Status.AvailableReplicas,
			d.Status.UpdatedReplicas, d.Status.Replicas)
	}
	statefulSets, err := s.Client.AppsV1().StatefulSets("").List(ctx, metav1.ListOptions{})
	s.Must(err)
	for _, d := range statefulSets.Items {
		expect(d.ObjectMeta, d.Status.ObservedGeneration, *d.Spec.Replicas, d.Status.AvailableReplicas,
			d.Status.Replicas)
		complete = complete && (d.Status.UpdatedReplicas == *d.Spec.Replicas ||
			d.Spec.UpdateStrategy.Type == appsv1.OnDeleteStatefulSetStrategyType)
	}
	daemonSets, err := s.Client.AppsV1().DaemonSets("").List(ctx, metav1.ListOptions{})
	s.Must(err)
	for _, d := range daemonSets.Items {
		expect(d.ObjectMeta, d.Status.ObservedGeneration, 1, d.Status.NumberAvailable, d.Status.UpdatedNumberScheduled)
	}
	return complete
}

// jobsRun reports whether each Job's pod has ended or, if it never will, has started.
func (s *Stage) jobsRun(ctx context.Context) bool {
	jobs, err := s.Client.BatchV1().Jobs("").List(ctx, metav1.ListOptions{})
	s.Must(err)
	for _, job := range jobs.Items {
		if job.Status.Succeeded+job.Status.Failed+ptr.Deref(job.Status.Ready, 0) == 0 {
			return false
		}
	}
	return true
}

// keepsNodeBusy reports whether the node has yet to start or stop a pod.
// A rollout counts as complete while its old pods still run.
func keepsNodeBusy(pod corev1.Pod) bool {
	stopping := pod.DeletionTimestamp != nil && len(pod.Finalizers) == 0 &&
		pod.Annotations[testcluster.FaultAnnotation] != testcluster.Undead
	starting := !slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady || c.Reason == corev1.PodReasonUnschedulable
	})
	return (pod.Spec.NodeName == "" || pod.Spec.NodeName == testcluster.NodeName) && (starting || stopping)
}

func (s *Stage) endpointsCaughtUp(ctx context.Context, pods []corev1.Pod) bool {
	services, err := s.Client.CoreV1().Services("").List(ctx, metav1.ListOptions{})
	s.Must(err)
	endpointSlices, err := s.Client.DiscoveryV1().EndpointSlices("").List(ctx, metav1.ListOptions{})
	s.Must(err)
	ready := map[string]bool{}
	for _, slice := range endpointSlices.Items {
		for _, endpoint := range slice.Endpoints {
			if endpoint.TargetRef != nil && !slices.ContainsFunc(pods, func(pod corev1.Pod) bool {
				return pod.UID == endpoint.TargetRef.UID
			}) {
				return false
			}
			name := slice.Namespace + "/" + slice.Labels["kubernetes.io/service-name"]
			ready[name] = ready[name] || *endpoint.Conditions.Ready
		}
	}
	for _, service := range services.Items {
		if len(service.Spec.Selector) > 0 && !ready[service.Namespace+"/"+service.Name] {
			return false
		}
	}
	return true
}

// CensusAtRest is a census to compare later ones with: the controllers have nothing left to add to it or take from it.
func (s *Stage) CensusAtRest() map[string]string {
	s.Settle()
	var census map[string]string
	s.Eventually("the cluster is at rest", func() bool {
		earlier := census
		census = s.Census()
		return maps.Equal(earlier, census) && s.furnished(census)
	})
	return census
}

// furnished reports whether a census has what the controllers make for each namespace and Service.
func (s *Stage) furnished(census map[string]string) bool {
	namespaces, err := s.Client.CoreV1().Namespaces().List(context.Background(), metav1.ListOptions{})
	s.Must(err)
	for _, ns := range namespaces.Items {
		if ns.Status.Phase == corev1.NamespaceActive &&
			(census["serviceaccounts "+ns.Name+"/default"] == "" ||
				census["configmaps "+ns.Name+"/kube-root-ca.crt"] == "") {
			return false
		}
	}
	services, err := s.Client.CoreV1().Services("").List(context.Background(), metav1.ListOptions{})
	s.Must(err)
	for _, service := range services.Items {
		if len(service.Spec.Selector) > 0 && census["endpoints "+service.Namespace+"/"+service.Name] == "" {
			return false
		}
	}
	return true
}
