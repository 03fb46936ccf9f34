package e2e

import (
	"context"
	"encoding/base64"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"

	"github.com/meshctl/meshctl/internal/testing/recorded"
	"github.com/meshctl/meshctl/internal/testing/testcluster"
)

// replay gives empty clusters the objects of recorded jobs, one each, without running meshctl.
// Only the UIDs and the folder of the backups differ from the recordings.
func replay(scenes []*scene, jobs []recorded.Job) {
	// A fleet's Secrets name the other clusters too, so they wait until all UIDs are known.
	var uids []string
	for i, s := range scenes {
		uids = append(uids, s.recreate(jobs[i].Objects)...)
	}
	for i, s := range scenes {
		s.putJob(jobs[i], strings.NewReplacer(uids...))
	}
}

func (s *scene) clientFor(o *unstructured.Unstructured) dynamic.ResourceInterface {
	resource, _ := meta.UnsafeGuessKindToResource(o.GroupVersionKind())
	return dynamic.NewForConfigOrDie(s.Config).Resource(resource).Namespace(o.GetNamespace())
}

func (s *scene) create(o *unstructured.Unstructured, manager string) string {
	created, err := s.clientFor(o).Create(s.t.Context(), o, metav1.CreateOptions{FieldManager: manager})
	s.Must(err)
	return string(created.GetUID())
}

// recreate makes all but the job's own objects, and returns pairs of a recorded UID and the new one.
func (s *scene) recreate(objects []unstructured.Unstructured) (uids []string) {
	s.t.Cleanup(func() { s.empty(objects) })
	var workloads []unstructured.Unstructured
	for _, o := range objects {
		switch {
		case recorded.JobKey(&o) != "":
		case o.GetName() == metav1.NamespaceSystem:
			uids = append(uids, string(o.GetUID()), s.before["namespaces /kube-system"])
		case o.GetKind() == "Deployment" && o.GetAnnotations()["meta.helm.sh/release-name"] == "":
			workloads = append(workloads, o)
		default:
			uids = append(uids, string(o.GetUID()), s.create(&o, "helm"))
		}
	}
	// Pods get their proxies only once the injectors answer.
	s.CensusAtRest()
	for _, o := range workloads {
		uids = append(uids, string(o.GetUID()), s.create(&o, "kubectl"))
	}
	s.Settle()
	return uids
}

var recordedFolder = regexp.MustCompile(`/tmp/[^"]*/`)

func (s *scene) putJob(job recorded.Job, uids *strings.Replacer) {
	texts := map[string]string{
		"ConfigMap": recordedFolder.ReplaceAllLiteralString(uids.Replace(string(job.Record)), s.backups+"/"),
		"Secret":    base64.StdEncoding.EncodeToString([]byte(uids.Replace(string(job.Rotation)))),
	}
	for _, o := range job.Objects {
		if key := recorded.JobKey(&o); key != "" {
			s.Must(unstructured.SetNestedField(o.Object, texts[o.GetKind()], "data", key))
			s.create(&o, "meshctl")
		}
	}
}

// empty deletes what has come since the start, so that the pool can use the cluster again.
func (s *scene) empty(like []unstructured.Unstructured) {
	if s.t.Failed() {
		return
	}
	ctx, seen := context.Background(), map[string]bool{}
	for _, o := range slices.Backward(like) {
		if seen[o.GetKind()] {
			continue
		}
		seen[o.GetKind()] = true
		resource, _ := meta.UnsafeGuessKindToResource(o.GroupVersionKind())
		o.SetNamespace(metav1.NamespaceAll)
		list, err := s.clientFor(&o).List(ctx, metav1.ListOptions{})
		s.Must(err)
		for _, live := range list.Items {
			if s.before[resource.Resource+" "+live.GetNamespace()+"/"+live.GetName()] == "" {
				s.Must(s.clientFor(&live).Delete(ctx, live.GetName(), metav1.DeleteOptions{}))
			}
		}
	}
	s.Eventually("the cluster is empty", func() bool {
		namespaces, err := s.Client.CoreV1().Namespaces().List(ctx, metav1.ListOptions{})
		s.Must(err)
		if slices.ContainsFunc(namespaces.Items, func(ns corev1.Namespace) bool { return ns.DeletionTimestamp != nil }) {
			return false
		}
		// A census fails while discovery still lists a deleted CRD's kind.
		census, err := s.Cluster.Census(ctx)
		return err == nil && len(testcluster.Difference(s.before, census)) == 0
	})
}
