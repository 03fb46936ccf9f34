package stage

import (
	"context"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/meshctl/meshctl/internal/testcluster"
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

// Settle waits until every Deployment and DaemonSet has rolled out, and its pods are behind their Services.
func (s *Stage) Settle() {
	ctx, all := context.Background(), metav1.ListOptions{}
	s.Eventually("the workloads have rolled out", func() bool {
		deployments, err := s.Client.AppsV1().Deployments("").List(ctx, all)
		s.Must(err)
		for _, d := range deployments.Items {
			want, status := *d.Spec.Replicas, d.Status
			if status.ObservedGeneration < d.Generation || status.AvailableReplicas != want || status.UpdatedReplicas != want || status.Replicas != want {
				return false
			}
		}
		daemonSets, err := s.Client.AppsV1().DaemonSets("").List(ctx, all)
		s.Must(err)
		for _, d := range daemonSets.Items {
			if d.Status.NumberAvailable == 0 {
				return false
			}
		}
		return s.endpointsCaughtUp(ctx)
	})
}

func (s *Stage) endpointsCaughtUp(ctx context.Context) bool {
	services, err := s.Client.CoreV1().Services("").List(ctx, metav1.ListOptions{})
	s.Must(err)
	endpointSlices, err := s.Client.DiscoveryV1().EndpointSlices("").List(ctx, metav1.ListOptions{})
	s.Must(err)
	ready := map[string]bool{}
	for _, slice := range endpointSlices.Items {
		for _, endpoint := range slice.Endpoints {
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
		earlier, stopping := census, s.podsStopping()
		census = s.Census()
		return !stopping && maps.Equal(earlier, census) && s.furnished(census)
	})
	return census
}

// podsStopping exists because a rollout counts as complete while its old pods still shut down.
func (s *Stage) podsStopping() bool {
	pods, err := s.Client.CoreV1().Pods("").List(context.Background(), metav1.ListOptions{FieldSelector: "spec.nodeName=" + testcluster.NodeName})
	s.Must(err)
	for _, pod := range pods.Items {
		if pod.DeletionTimestamp != nil && len(pod.Finalizers) == 0 && pod.Annotations[testcluster.FaultAnnotation] != testcluster.Undead {
			return true
		}
	}
	return false
}

// furnished reports whether a census has what the controllers make for each namespace and Service.
func (s *Stage) furnished(census map[string]string) bool {
	namespaces, err := s.Client.CoreV1().Namespaces().List(context.Background(), metav1.ListOptions{})
	s.Must(err)
	for _, ns := range namespaces.Items {
		if ns.Status.Phase == corev1.NamespaceActive && (census["serviceaccounts "+ns.Name+"/default"] == "" || census["configmaps "+ns.Name+"/kube-root-ca.crt"] == "") {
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
