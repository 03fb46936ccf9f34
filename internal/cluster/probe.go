package cluster

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/meshctl/meshctl/model"
)

const probeName = "meshctl-probe"

var dryRunOptions = metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}, FieldManager: FieldManager}

// Probe makes all the probes side by side, so that a slow webhook holds up no other, and fills in their answers.
func (c *Client) Probe(ctx context.Context, probes []model.Probe) {
	var running sync.WaitGroup
	slots := make(chan struct{}, 4*Parallel)
	for i := range probes {
		p := &probes[i]
		running.Go(func() {
			slots <- struct{}{}
			defer func() { <-slots }()
			p.Answers = make([]model.Answer, p.Count)
			var requests sync.WaitGroup
			for j := range p.Answers {
				requests.Go(func() { p.Answers[j] = c.ask(ctx, p) })
			}
			requests.Wait()
		})
	}
	running.Wait()
}

func (c *Client) ask(ctx context.Context, p *model.Probe) model.Answer {
	ctx, cancel := context.WithTimeout(withPatience(ctx, 0), p.Timeout)
	defer cancel()
	var answer model.Answer
	var err error
	began := time.Now()
	switch {
	case p.Kind == model.ProbeReach:
		target := fmt.Sprintf("https:%s:%d", p.Backend.Name, p.Backend.Port)
		err = c.typed.CoreV1().RESTClient().Get().Namespace(p.Backend.Namespace).Resource("services").Name(target).
			SubResource("proxy").Do(ctx).Error()
	case p.Object.Type() == model.TypePod && p.Operation == "CREATE":
		var admitted *corev1.Pod
		if admitted, err = c.typed.CoreV1().Pods(p.Object.Namespace).
			Create(ctx, probePod(p.Object), dryRunOptions); err == nil {
			answer.Pod = describe(query{resource: model.Resource{Type: model.TypePod, APIVersion: "v1"}}, admitted)
		}
	default:
		err = c.dryRun(ctx, p.Operation, p.Object)
	}
	answer.Elapsed = time.Since(began)
	if err != nil {
		answer.Error = causeOf(err)
		answer.TimedOut = errors.Is(ctx.Err(), context.DeadlineExceeded)
		// Admission refuses with the same status as authorization does.
		answer.Forbidden = apierrors.IsForbidden(err) && strings.Contains(answer.Error, " cannot ") &&
			strings.Contains(answer.Error, " resource ")
	}
	return answer
}

func (c *Client) dryRun(ctx context.Context, operation string, o *model.Object) error {
	if operation == "UPDATE" {
		return c.TryPatch(ctx, o.Ref, NoChange)
	}
	probe := &unstructured.Unstructured{}
	probe.SetAPIVersion(o.APIVersion)
	probe.SetKind(o.Kind)
	probe.SetGenerateName(probeName + "-")
	probe.SetNamespace(o.Namespace)
	probe.SetLabels(o.Labels)
	return c.TryCreate(ctx, probe)
}

// probePod meets the restricted Pod Security level, and states resources for the sake of quotas. It is never run.
func probePod(o *model.Object) *corev1.Pod {
	amounts := corev1.ResourceList{
		corev1.ResourceCPU: resource.MustParse("10m"), corev1.ResourceMemory: resource.MustParse("16Mi"),
	}
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			GenerateName: probeName + "-", Namespace: o.Namespace, Labels: o.Labels, Annotations: o.Annotations,
		},
		Spec: corev1.PodSpec{
			SecurityContext: &corev1.PodSecurityContext{
				RunAsNonRoot: new(true), SeccompProfile: &corev1.SeccompProfile{
					Type: corev1.SeccompProfileTypeRuntimeDefault,
				},
			},
			Containers: []corev1.Container{{
				Name: "probe", Image: "meshctl.invalid/probe:none",
				Resources: corev1.ResourceRequirements{Requests: amounts, Limits: amounts},
				SecurityContext: &corev1.SecurityContext{
					AllowPrivilegeEscalation: new(false),
					Capabilities:             &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
				},
			}},
		},
	}
}
