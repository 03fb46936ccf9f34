package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/meshctl/meshctl/internal/testing/stage"
	"github.com/meshctl/meshctl/model"
)

const istiodTemplate = "istiod/templates/extra.yaml"

// Helm 3 shows a template the defaults that are null, and trims the end of a document. Helm 4 does neither.
const looseEnd = `{{ with .Values.podAnnotations.adopted }}
{apiVersion: v1, kind: ConfigMap, metadata: {name: adopted, namespace: istio-system}, data: {a: {{ . }}}}
{{ end }}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: loose-end, namespace: istio-system}
data:
  {{- with .Values.podAnnotations.shared }}
  shared: {{ . }}
  {{- end }}
  known: "{{ hasKey .Values "unset" }}"
  text: |
    last line  ` + "\n      \n"

func TestHelm3Helm4AndMeshctlTakeTurns(t *testing.T) {
	s := newScene(t)
	defaults, err := os.ReadFile(filepath.Join(samples, stage.Istio, "istiod", "values.yaml"))
	s.Must(err)
	charts := s.editedCharts(stage.Istio, istiodTemplate, looseEnd, "istiod/values.yaml", string(defaults)+"\nunset:\n")
	s.Run("", "helm4", "install", "--create-namespace", "-n", "istio-system", "istio-base", filepath.Join(charts, "base"))
	helm := func(tool, words string) {
		s.Run("", tool, slices.Concat(strings.Fields(words+" -n istio-system istiod"), []string{filepath.Join(charts, "istiod")})...)
		s.Settle()
	}
	expect := func(method string) {
		t.Helper()
		expectContains(t, s.Run("", "helm4", "get", "metadata", "-n", "istio-system", "istiod"), method)
		file := filepath.Join(t.TempDir(), "mesh.yaml")
		s.meshctl(done, "export --out "+file+" --charts "+charts)
		s.meshctl(done, "diff "+file)
		s.meshctl(done, "apply --yes "+file).expectNothingToDo()
		s.meshctl(done, "upgrade istio --yes --charts "+charts).expectNothingToDo()
	}
	upgrade := "upgrade istio --yes --charts " + charts + " --set podAnnotations."
	const istiod, writes = "deployment -n istio-system istiod", `.metadata.managedFields[?(@.manager=="helm")].operation`

	helm("helm4", "install --set podAnnotations.turn=a,podAnnotations.shared=x")
	expect("server-side")
	s.Run("{apiVersion: v1, kind: ConfigMap, metadata: {name: loose-end, namespace: istio-system}, data: {shared: x}}",
		"kubectl", "apply", "--server-side", "-f", "-")
	s.meshctl(done, upgrade+"turn=b --set podAnnotations.shared=")
	s.expectField(istiod, writes, "Apply")
	s.expectField("configmap -n istio-system loose-end", ".data.shared", "")
	expect("server-side")
	helm("helm4", "upgrade --reuse-values --set podAnnotations.turn=c")
	s.meshctl(done, "rollback --yes")
	s.expectField(istiod, ".spec.template.metadata.annotations.turn", "b")
	s.expectField(istiod, writes, "Apply")
	helm("helm4", "upgrade --reuse-values --set podAnnotations.turn=d")
	s.Apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: adopted, namespace: istio-system}, data: {a: same, own: kept}}")
	s.meshctl(done, upgrade+"adopted=same --adopt")
	helm("helm4", "upgrade --reuse-values --set podAnnotations.adopted=other")
	s.expectField("configmap -n istio-system adopted", ".data", `{"a":"other","own":"kept"}`)
	s.Kubectl("patch -n istio-system configmap adopted -p", `{"data":{"own":null}}`)

	helm("helm", "upgrade --reuse-values --set podAnnotations.turn=e")
	expect("client-side")
	helm("helm", "upgrade --set podAnnotations.turn=e")
	expect("client-side")
	s.Kubectl("delete -n istio-system service istiod")
	expectContains(t, s.meshctl(done, "upgrade istio --plan --charts "+charts).stdout, "known: ")
	s.meshctl(done, upgrade+"turn=f")
	helm("helm4", "upgrade --reuse-values --set podAnnotations.turn=g")
	s.meshctl(done, upgrade+"turn=h")
	expect("client-side")
	helm("helm", "upgrade --reuse-values --set podAnnotations.turn=i")
	s.meshctl(done, "diff")
}

func TestPatchesReachHooks(t *testing.T) {
	s := sampleScene(t)
	hook := func(name, events string) string {
		return "{apiVersion: v1, kind: ConfigMap, metadata: {name: " + name + ", annotations: {helm.sh/hook: '" + events + "'}}}\n---\n"
	}
	charts := " --charts " + s.editedCharts(stage.Istio, istiodTemplate,
		hook("twice", "pre-install")+hook("twice", "pre-upgrade")+hook("unwanted", "pre-install"))
	file := func(patch string) string {
		return s.installation(stage.Istio, `components: {istiod: {patches: [{target: {name: twice}, patch: "`+patch+`"},
    {patch: "{apiVersion: v1, kind: ConfigMap, metadata: {name: unwanted}, $patch: delete}"}]}}`)
	}
	expectContains(t, s.meshctl(badUsage, "apply --yes "+file("- {op: remove, path: /metadata/annotations/helm.sh~1hook}")+charts).stderr,
		"hook twice", "helm.sh/hook")
	for _, value := range []string{"install", "upgrade"} {
		s.meshctl(done, "apply --yes "+file("- {op: add, path: /data, value: {a: "+value+"}}")+charts).expectCount(model.CarriedValue, 0)
		s.expectField("configmap -n istio-system twice", ".data.a", value)
	}
	s.expectGone("configmap -n istio-system unwanted")
}
