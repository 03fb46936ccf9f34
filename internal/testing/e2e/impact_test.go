package e2e

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	appsv1 "k8s.io/client-go/kubernetes/typed/apps/v1"
	"k8s.io/client-go/util/cert"

	"github.com/meshctl/meshctl/lifecycle"
	"github.com/meshctl/meshctl/model"
)

// holdings are what a run's impact is about, as the API server shows them.
type holdings struct {
	// pods are by their workload, and certificates by their Secret.
	pods         map[string][]types.UID
	certificates map[string][]*x509.Certificate
	// moving are the workloads whose pods are changing by themselves, so that no run answers for that.
	moving sets.Set[string]
	// rollouts counts those of each Deployment so far.
	rollouts map[string]int
}

func (s *scene) holdings() (h holdings, err error) {
	h = holdings{map[string][]types.UID{}, map[string][]*x509.Certificate{}, sets.New[string](), map[string]int{}}
	if err := h.noteMoving(s.Client.AppsV1()); err != nil {
		return h, err
	}
	pods, err := s.Client.CoreV1().Pods("").List(context.Background(), metav1.ListOptions{})
	if err != nil {
		return h, err
	}
	for _, pod := range pods.Items {
		if owner := metav1.GetControllerOf(&pod); owner != nil && owner.Kind != "Job" && pod.DeletionTimestamp == nil {
			workload := pod.Namespace + "/" + strings.TrimSuffix(owner.Name, "-"+pod.Labels["pod-template-hash"])
			h.pods[workload] = append(h.pods[workload], pod.UID)
		}
	}
	secrets, err := s.Client.CoreV1().Secrets("").List(context.Background(), metav1.ListOptions{FieldSelector: "type!=helm.sh/release.v1"})
	if err != nil {
		return h, err
	}
	for _, secret := range secrets.Items {
		for _, content := range secret.Data {
			if parsed, err := cert.ParseCertsPEM(content); err == nil && !strings.HasPrefix(secret.Name, "meshctl-") {
				path := secret.Namespace + "/" + secret.Name
				h.certificates[path] = append(h.certificates[path], parsed...)
			}
		}
	}
	return h, nil
}

func (h holdings) noteMoving(apps appsv1.AppsV1Interface) error {
	ctx, all := context.Background(), metav1.ListOptions{}
	note := func(o metav1.ObjectMeta, observed int64, counts ...int32) {
		if o.Generation != observed || slices.Min(counts) != slices.Max(counts) {
			h.moving.Insert(o.Namespace + "/" + o.Name)
		}
	}
	deployments, deploymentsErr := apps.Deployments("").List(ctx, all)
	stateful, statefulErr := apps.StatefulSets("").List(ctx, all)
	daemons, daemonsErr := apps.DaemonSets("").List(ctx, all)
	for _, o := range deployments.Items {
		h.rollouts[o.Namespace+"/"+o.Name], _ = strconv.Atoi(o.Annotations["deployment.kubernetes.io/revision"])
		note(o.ObjectMeta, o.Status.ObservedGeneration, *o.Spec.Replicas, o.Status.Replicas, o.Status.UpdatedReplicas)
	}
	for _, o := range stateful.Items {
		note(o.ObjectMeta, o.Status.ObservedGeneration, *o.Spec.Replicas, o.Status.Replicas, o.Status.UpdatedReplicas)
	}
	for _, o := range daemons.Items {
		note(o.ObjectMeta, o.Status.ObservedGeneration, o.Status.DesiredNumberScheduled, o.Status.UpdatedNumberScheduled)
	}
	return errors.Join(deploymentsErr, statefulErr, daemonsErr)
}

// expectImpact requires that a run has replaced the pods and the certificates that its plan named, and no others.
func (s *scene) expectImpact(res *lifecycle.Report, before holdings) {
	s.t.Helper()
	after, err := s.holdings()
	s.Must(err)
	var faults []string
	named := map[string]model.Restart{}
	for _, r := range res.Impact.Restarts {
		named[r.Object.Path()] = r
	}
	for workload, was := range before.pods {
		now := after.pods[workload]
		came := slices.ContainsFunc(now, func(uid types.UID) bool { return !slices.Contains(was, uid) })
		went := slices.ContainsFunc(was, func(uid types.UID) bool { return !slices.Contains(now, uid) })
		times := after.rollouts[workload] - before.rollouts[workload]
		switch r, isNamed := named[workload]; {
		case before.moving.Has(workload):
		case came && went && !isNamed:
			faults = append(faults, "restarted and not named: "+workload)
		case isNamed && !came && !went:
			faults = append(faults, "named and not restarted: "+workload)
		case isNamed && r.Pods != len(was):
			faults = append(faults, fmt.Sprintf("%s had %d pods, and not %d", workload, len(was), r.Pods))
		case isNamed && times > 0 && times != r.Times:
			faults = append(faults, fmt.Sprintf("%s was rolled %d times, and not %d", workload, times, r.Times))
		}
	}
	announced := map[string]bool{}
	for _, c := range res.Impact.Certificates {
		announced[fmt.Sprint(c.Old.Subject, c.Old.NotAfter.Unix())] = true
	}
	remaining := slices.Concat(slices.Collect(maps.Values(after.certificates))...)
	for secret, was := range before.certificates {
		for _, c := range was {
			if len(after.certificates[secret]) > 0 && !slices.ContainsFunc(remaining, c.Equal) &&
				!announced[fmt.Sprint(c.Subject.String(), c.NotAfter.Unix())] {
				faults = append(faults, fmt.Sprintf("replaced and not named: %s in %s", c.Subject, secret))
			}
		}
	}
	for _, c := range res.Impact.Certificates {
		if was, now := before.certificates[c.Object.Path()], after.certificates[c.Object.Path()]; c.Role == "serving" && len(was) > 0 &&
			!slices.ContainsFunc(was, func(old *x509.Certificate) bool { return !slices.ContainsFunc(now, old.Equal) }) {
			faults = append(faults, "named and not replaced: "+c.Object.String())
		}
	}
	if len(faults) > 0 {
		s.t.Errorf("the impact of %q was not as planned: %s", res.Title, strings.Join(faults, "; "))
	}
}
