package apiobject_test

import (
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/meshctl/meshctl/internal/rules/apiobject"
	"github.com/meshctl/meshctl/internal/testing/sketch"
	"github.com/meshctl/meshctl/model"
)

func parse(t *testing.T, text string) *unstructured.Unstructured {
	t.Helper()
	return sketch.Manifest(t, text)
}

func expect(t *testing.T, got *unstructured.Unstructured, want string) {
	t.Helper()
	if !reflect.DeepEqual(got.Object, parse(t, want).Object) {
		t.Errorf("got %v, want %s", got.Object, want)
	}
}

func TestRestrict(t *testing.T) {
	live := parse(t, "{kind: K, added: 1, list: [{a: 1, b: 2}, 3], text: x}")
	wanted := parse(t, `{kind: K, list: [{a: 9}], text: {a: 1}, empty: "", absent: 1}`)
	content, _ := apiobject.Restrict(live.Object, wanted.Object).(map[string]any)
	expect(t, &unstructured.Unstructured{Object: content}, `{kind: K, list: [{a: 1}, 3], text: x, empty: ""}`)
}

func TestSameButForStatus(t *testing.T) {
	was := parse(t, `{kind: K, metadata: {name: a, resourceVersion: "1"}, spec: 1, status: 1}`)
	for text, want := range map[string]bool{
		`{kind: K, metadata: {name: a, resourceVersion: "2"}, spec: 1, status: 2}`: true,
		`{kind: K, metadata: {name: a}, spec: 2}`:                                  false,
	} {
		if apiobject.SameButForStatus(was, parse(t, text)) != want {
			t.Errorf("%s: want %t", text, want)
		}
	}
}

func TestEditAndUndo(t *testing.T) {
	const whole = "{kind: K, metadata: {labels: {a: x, b: x}, annotations: {c: x}}, webhooks: [{name: u}, {name: v}]}"
	edit := apiobject.Edit{Labels: []string{"a"}, Annotations: []string{"c"}, Webhooks: []string{"v"}}
	o := parse(t, whole)
	if err := edit.Apply(o); err != nil || edit.Empty() {
		t.Fatal(err)
	}
	expect(t, o, "{kind: K, metadata: {labels: {b: x}, annotations: {}}, webhooks: [{name: u}]}")
	if err := edit.Undo(o, parse(t, whole)); err != nil || edit.Overruled(o, parse(t, whole)) {
		t.Fatal(err)
	}
	expect(t, o, whole)
	if !edit.Overruled(parse(t, "{kind: K, metadata: {labels: {a: other}}}"), o) {
		t.Error("another value does not overrule")
	}
	if err := (apiobject.Edit{Webhooks: []string{"u", "v"}}).Apply(o); !errors.Is(err, apiobject.ErrNoEntryLeft) {
		t.Errorf("taking every entry: %v", err)
	}
}

func TestUpgradeCRDKeepsTheInjectedBundle(t *testing.T) {
	live := parse(t, "{kind: K, metadata: {labels: {a: x}}, spec: {old: 1, conversion: {webhook: {clientConfig: "+
		"{caBundle: ca}}}}}")
	shipped := parse(t, "{kind: K, metadata: {annotations: {b: x}}, spec: {conversion: {webhook: {clientConfig: "+
		"{url: u}}}}}")
	if err := apiobject.UpgradeCRD(live, shipped); err != nil {
		t.Fatal(err)
	}
	expect(t, live, `{kind: K, metadata: {labels: {a: x}, annotations: {b: x}},
		spec: {conversion: {webhook: {clientConfig: {url: u, caBundle: ca}}}}}`)
}

func TestAdoptHandsOverOnlyTheInstallersFields(t *testing.T) {
	o := parse(t, "{kind: K, metadata: {managedFields: [{manager: flux, operation: Apply}, {manager: hpa, "+
		"operation: Update}]}}")
	apiobject.Adopt(o, "ns/name", "helm")
	expect(t, o, `{kind: K, metadata: {labels: {app.kubernetes.io/managed-by: Helm},
		annotations: {meta.helm.sh/release-name: name, meta.helm.sh/release-namespace: ns},
		managedFields: [{manager: helm, operation: Update}, {manager: hpa, operation: Update}]}}`)
}

func TestWorkloads(t *testing.T) {
	const start = "{apiVersion: apps/v1, metadata: {name: web, namespace: shop}, "
	for text, surges := range map[string]bool{
		"kind: Deployment, spec: {template: {spec: {nodeName: a}}}}":                             true,
		"kind: Deployment, spec: {replicas: 4, template: {spec: {nodeName: a}}}}":                false,
		"kind: Deployment, spec: {strategy: {type: Recreate}, template: {spec: {nodeName: a}}}}": false,
		"kind: CronJob, spec: {jobTemplate: {spec: {template: {spec: {nodeName: a}}}}}}":         false,
	} {
		workload := parse(t, start+text)
		expect(t, apiobject.PodOf(workload), "{apiVersion: v1, kind: Pod, metadata: {generateName: web-, namespace: "+
			"shop}, spec: {nodeName: a}}")
		if apiobject.Surges(workload) != surges {
			t.Errorf("%s: want %t", text, surges)
		}
	}
	for kind, depth := range map[model.Type]int{model.TypeNamespace: 1, model.TypeDaemonSet: 3, model.TypeCronJob: 5} {
		if path := apiobject.MarksPath(kind); len(path) != depth {
			t.Errorf("%s: %v", kind, path)
		}
	}
	if got := apiobject.TargetOf(apiobject.NewNamespace("a")).Ref; got != apiobject.CoreRef("Namespace", "", "a") {
		t.Error(got)
	}
}

func TestASecretsDataIsDecoded(t *testing.T) {
	root := sketch.NewCertificate(t, "root", time.Now(), nil)
	o := parse(t, "{apiVersion: v1, kind: Secret, list: [old], data: {a: b2xk}}")
	apiobject.ReplaceText(o, strings.NewReplacer("old", "new").Replace)
	if string(apiobject.Data(o)["a"]) != "new" || fmt.Sprint(o.Object["list"]) != "[new]" ||
		apiobject.Data(nil) != nil {
		t.Error(o.Object)
	}
	if found := apiobject.Certificates(parse(t, "{apiVersion: v1, kind: Secret, stringData: {c: "+
		strconv.Quote(root.PEM)+"}}")); len(found) != 1 {
		t.Errorf("%d certificates", len(found))
	}
}

func TestSetters(t *testing.T) {
	const workload = "{kind: Deployment, spec: {template: {spec: {containers: [%s]}}}}"
	variable := func(o *unstructured.Unstructured) error { return apiobject.SetVariable(o, "A", "new") }
	document := func(o *unstructured.Unstructured) error {
		return apiobject.SetInDocument(o, "doc", []string{"a", "b"}, "true")
	}
	for _, c := range []struct {
		set            func(*unstructured.Unstructured) error
		manifest, want string
	}{
		{variable, fmt.Sprintf(workload, "{env: [{name: A, value: old}]}"), "value:new & no old"},
		{variable, fmt.Sprintf(workload, "{env: [{name: B}]}"), "value:new & name:B"},
		{variable, fmt.Sprintf(workload, ""), "has no container"},
		{document, "{kind: ConfigMap, data: {doc: 'c: kept'}}", `b: "true" & c: kept`},
		{document, "{kind: ConfigMap, data: {doc: 'a: {b: true} # as written'}}", "as written"},
		{document, "{kind: Secret, data: {doc: ew==}}", "is not YAML"},
		{func(o *unstructured.Unstructured) error {
			return apiobject.SetData(o, map[string][]byte{"a": []byte("x"), "gone": nil})
		}, "{kind: Secret, data: {gone: eA==}}", "a:eA== & no gone"},
	} {
		o := sketch.Manifest(t, c.manifest)
		err := c.set(o)
		sketch.Expect(t, fmt.Sprint(err, o), c.want)
	}
}

func TestAStatefulSetsPodHasItsClaims(t *testing.T) {
	set := parse(t, "{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: db}, spec: {"+
		"volumeClaimTemplates: [{metadata: {name: data}}], template: {spec: {volumes: [{name: data}, {name: other}]}}}}")
	expect(t, apiobject.PodOf(set), "{apiVersion: v1, kind: Pod, metadata: {generateName: db-}, spec: {volumes: ["+
		"{name: other}, {name: data, persistentVolumeClaim: {claimName: data}}]}}")
}
