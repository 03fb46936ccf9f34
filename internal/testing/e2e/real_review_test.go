//go:build real

package e2e

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/meshctl/meshctl/internal/rules/settings"
	"github.com/meshctl/meshctl/internal/testing/stage"
)

// liveSettings returns each field of some objects that a chart sets, by "object path".
func (s *scene) liveSettings() map[string]string {
	var list unstructured.UnstructuredList
	s.Must(list.UnmarshalJSON([]byte(s.Kubectl("get -o json -n istio-system -l app.kubernetes.io/managed-by=Helm " +
		"deployments,configmaps,services,horizontalpodautoscalers,poddisruptionbudgets,roles"))))
	all := map[string]string{}
	for _, o := range list.Items {
		for path, value := range settings.Flatten(&o) {
			// Nothing reads the ConfigMap values, which repeats them all.
			if o.GetName() != "values" && !strings.HasPrefix(path, "metadata.") && !strings.Contains(path, ".metadata.labels.") {
				all[o.GetKind()+" istio-system/"+o.GetName()+" "+path] = value
			}
		}
	}
	return all
}

func TestRealFluxTakesOverAndDoesWhatWasForetold(t *testing.T) {
	s := newRealScene(t, promptly)
	s.rig.StartFlux(s.Chart(stage.IstioOld, "base"), s.Chart(stage.IstioOld, "istiod"), s.Chart(stage.IstioOld, "gateway"),
		s.Chart(stage.Istio, "base"), s.Chart(stage.Istio, "istiod"), s.Chart(stage.Istio, "gateway"))
	s.meshctl(done, "apply --yes "+s.istioFile("1.29.6", `components:
  istiod:
    values: {traceSampling: 7, meshConfig: {accessLogFile: /dev/stdout}}
    patches: [{patch: "{apiVersion: apps/v1, kind: Deployment, metadata: {name: istiod}, spec: {minReadySeconds: 1}}"}]
  gateway: {values: {service: {type: ClusterIP}}}
`))
	hand := func(objects string) {
		s.Apply(objects)
		s.Eventually("Flux has deployed it all", func() bool {
			out, _ := s.Try("", "kubectl", "get", "helmreleases", "-A", "-o=jsonpath={range .items[*]}"+
				`{.metadata.generation}={.status.conditions[?(@.type=="Ready")].observedGeneration}`+
				`={.status.conditions[?(@.type=="Ready")].status} {end}`)
			return !slices.ContainsFunc(strings.Fields(out), func(state string) bool {
				generation, _, _ := strings.Cut(state, "=")
				return state != generation+"="+generation+"=True"
			})
		})
		s.Settle()
	}
	pods := func() string { return s.field("pods -A", ".items[*].metadata.uid") }
	before := pods()
	exported := s.meshctl(done, "export --format flux --charts "+s.Charts).Document
	if takeover := s.review(done, "", exported).expectQuiet(); len(takeover.Impact.Restarts)+len(takeover.settings()) > 0 {
		t.Fatalf("a takeover should change nothing: %v, %v", takeover.Impact, takeover.settings())
	}
	hand(exported)
	expectEqual(t, pods(), before)
	expectContains(t, s.field("deployment -n istio-system istiod", ".metadata.labels"), "helm.toolkit.fluxcd.io/name")
	s.review(done, "--prune", exported).expectQuiet().expectNothingToDo()

	next := strings.ReplaceAll(exported, "1.29.6", "1.30.3")
	next = strings.Replace(next, "    traceSampling: 7\n", "  valuesFrom: [{kind: ConfigMap, name: logs, valuesKey: file, "+
		"targetPath: meshConfig.accessLogFile}]\n", 1)
	next = object("v1", "ConfigMap", "istio-system/logs", "", "data: {file: /dev/stderr}") + "\n" + next
	review := s.review(done, "", next)
	was := s.liveSettings()
	held, err := s.holdings()
	s.Must(err)
	hand(next)
	s.expectImpact(&review.Report, held)
	now, foretold := s.liveSettings(), strings.Join(review.settings(), "\n")
	expectContains(t, s.field("configmap -n istio-system istio", ".data.mesh"), "/dev/stderr")
	expectContains(t, foretold, `accessLogFile: "/dev/stdout" → "/dev/stderr"`)
	changed := 0
	for _, path := range slices.Compact(slices.Sorted(slices.Values(slices.Concat(slices.Collect(maps.Keys(was)), slices.Collect(maps.Keys(now)))))) {
		if differs := was[path] != now[path]; differs != strings.Contains(foretold, path+": ") {
			t.Errorf("%s: changed %t, from %.80q to %.80q, and the review said otherwise", path, differs, was[path], now[path])
		} else if differs {
			changed++
		}
	}
	t.Logf("Flux changed %d fields, as foretold", changed)
}
