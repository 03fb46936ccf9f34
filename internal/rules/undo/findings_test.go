package undo

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/meshctl/meshctl/cleanup"
	"github.com/meshctl/meshctl/internal/testing/sketch"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

func text(t *testing.T, o *unstructured.Unstructured) string {
	t.Helper()
	encoded, err := json.Marshal(o.Object)
	if err != nil {
		t.Fatal(err)
	}
	return strings.ReplaceAll(string(encoded), `"`, "") + "\n"
}

func TestPrepare(t *testing.T) {
	for saved, want := range map[string]string{
		"apps/v1, kind: Deployment, status: {}, metadata: {uid: u}":                                        "kind:Deployment,metadata:{} & no uid & no status",
		"apps/v1, kind: DaemonSet, metadata: {annotations: {deprecated.daemonset.template.generation: a}}": "annotations:{} & no generation",
		"v1, kind: Pod, spec: {nodeName: a}":                                                               "kind:Pod,spec:{} & no nodeName",
		"batch/v1, kind: Job, spec: {selector: {}}":                                                        "kind:Job,spec:{} & no selector",
		"v1, kind: PersistentVolume, spec: {claimRef: {name: a, uid: u}}":                                  "claimRef:{name:a}",
		"v1, kind: Secret, type: kubernetes.io/service-account-token, data: {token: a}":                    "with a new token & no data",
		"v1, kind: Secret, metadata: {deletionTimestamp: '2026-01-01T00:00:00Z', finalizers: [f]}":         "without the finalizers f & no finalizers:",
		"v1, kind: Secret, metadata: {ownerReferences: [{kind: K, name: there, uid: old}]}":                "uid:new",
		"v1, kind: Secret, metadata: {ownerReferences: [{kind: K, name: gone}]}":                           "without its owner K gone & no ownerReferences",
	} {
		o, findings := Prepare(sketch.Manifest(t, "{apiVersion: "+saved+"}"), false, func(key model.Key) string {
			return map[string]string{"there": "new"}[key.Name]
		})
		sketch.Expect(t, text(t, o)+sketch.Worded(findings), want)
	}
}

func TestMayBind(t *testing.T) {
	volume := func(claim string) sketch.Change {
		return sketch.Add("v1", "PersistentVolume", "v", "spec: {claimRef: {namespace: a, name: "+claim+"}}")
	}
	sketch.Table{
		"it is gone": sketch.Gives("false"), "it is the claim's": sketch.Gives("true", volume("mine")),
		"it is another's": sketch.Gives("false", volume("other")),
	}.Check(t, "empty", func(s *model.Snapshot) string {
		claim := model.Key{Type: model.TypeClaim, Namespace: "a", Name: "mine"}
		return fmt.Sprint(MayBind(cleanup.NewInventory(s), model.Key{Type: model.TypeVolume, Name: "v"}, false, claim))
	})
}

func TestLostFields(t *testing.T) {
	wanted := sketch.Manifest(t, "{kind: K, spec: {a: 1, list: [secret]}, status: 1}")
	for written, want := range map[string]string{
		"{kind: K, spec: {a: 1, b: 2, list: [secret]}, status: 1}": "",
		"{kind: K, spec: {a: 1}}": "warning not-restorable & spec.list, status " +
			"& no secret",
	} {
		sketch.ExpectFindings(t, LostFields(wanted.DeepCopy, wanted, sketch.Manifest(t, written)), want)
	}
}

func TestJudge(t *testing.T) {
	inv := cleanup.NewInventory(sketch.Snapshot(t, "empty"))
	was, other := model.NamespaceRef("default"), model.NamespaceRef("gone")
	health := model.Findings{
		{Severity: model.Error, Object: was}, {Severity: model.Error, Object: other}, {Severity: model.Info},
	}
	findings, faults := Judge(inv, health, []plan.Step{{Object: was}, {Object: other}}, []model.Target{{Ref: was}})
	if len(findings) != 3 || faults != 2 {
		t.Errorf("%d faults among\n%s", faults, sketch.Worded(findings))
	}
	const refusal = `admission webhook "a" denied the request`
	sketch.Expect(t, sketch.Worded(model.Findings{Unrestored(was, refusal)}),
		"admission-refused & --ignore Namespace/default")
	sketch.Expect(t, sketch.Worded(model.Findings{HeldBack(was, refusal)}), "missing-object & no --ignore")
}
