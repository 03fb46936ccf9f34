package stage

import (
	"context"
	"fmt"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Crowd fills a namespace with pods that no node takes, and that no injector is asked about.
func (s *Stage) Crowd(namespace string, count int, meshed bool) {
	var group errgroup.Group
	group.SetLimit(8)
	for i := range count {
		pod := &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{
				GenerateName: "crowd-", Labels: map[string]string{
					"app": fmt.Sprint("app-", i%50), "tier": "backend", "linkerd.io/control-plane-component": "none",
				},
				Annotations: map[string]string{"prometheus.io/scrape": "true", "prometheus.io/port": "9090"},
			},
			Spec: corev1.PodSpec{SchedulerName: "nobody", Containers: []corev1.Container{{
				Name: "app", Image: "example.test/app:1",
				Ports: []corev1.ContainerPort{{Name: "http", ContainerPort: 8080}},
				Env:   []corev1.EnvVar{{Name: "LOG_LEVEL", Value: "info"}, {Name: "REGION", Value: "north"}},
			}}},
		}
		if meshed {
			pod.Spec.Containers = append(pod.Spec.Containers,
				corev1.Container{Name: "linkerd-proxy", Image: "example.test/proxy:edge-26.8.3"})
		}
		group.Go(func() error {
			_, err := s.Client.CoreV1().Pods(namespace).Create(context.Background(), pod, metav1.CreateOptions{})
			return err
		})
	}
	s.Must(group.Wait())
}
