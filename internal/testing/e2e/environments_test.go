package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/meshctl/meshctl/lifecycle"
	"github.com/meshctl/meshctl/model"
)

// istioFile returns an installation file that finds the charts of every version.
func (s *scene) istioFile(version, more string) string {
	return s.file("mesh.yaml", "apiVersion: meshctl/v1\nkind: Installation\nmesh: istio\nversion: "+version+
		"\ncharts: "+s.Charts+"\n"+more)
}

// The file's order is not that of the contexts' names.
const twoEnvironments = `components:
  istiod: {values: {meshConfig: {accessLogFile: /dev/stdout}}}
environments:
  - name: staging
    contexts: [prod-b]
    components: {istiod: {values: {meshConfig: {ingressClass: staging}}}}
  - {name: prod, contexts: ["*-a"]}
`

func TestEnvironmentsAreChangedInTheFilesOrder(t *testing.T) {
	f := newFleet(t, 2, func(int, *scene) {})
	prod, staging := f.members[0], f.members[1]
	old, next := f.istioFile("1.29.6", twoEnvironments), f.istioFile("1.30.3", twoEnvironments)
	f.meshctl(done, "apply --yes --contexts * "+old).expectRows("prod-a succeeded, prod-b succeeded")
	expectContains(t, staging.field("configmap -n istio-system istio", ".data.mesh"), "accessLogFile", "ingressClass: staging")
	expectLacks(t, prod.field("configmap -n istio-system istio", ".data.mesh"), "ingressClass")
	f.meshctl(done, "diff --contexts * "+old)

	f.meshctl(refused, "apply --yes --context prod-a --environment staging "+next).
		expect(model.Blocker, model.WrongCluster, "prod-a", "prod-b")
	f.meshctl(refused, "diff --context prod-a --environment staging "+next)
	f.meshctl(unhealthy, "diff --context prod-a --environment staging --allow wrong-cluster "+old).
		expect(model.Error, model.Drift, "ingressClass")
	f.meshctl(badUsage, "apply --yes --context prod-a --environment stagign "+next)
	f.kubeconfigs["laptop"], f.kubeconfigs["second-a"] = prod.Kubeconfig, staging.Kubeconfig
	f.connect()
	f.meshctl(refused, "apply --yes --allow wrong-cluster --context laptop "+next).
		expect(model.Blocker, model.WrongCluster, "none of the file's environments")
	f.meshctl(refused, "apply --yes --contexts prod-b --contexts second-a "+next).expectRows("prod-b blocked")

	saved := filepath.Join(t.TempDir(), "plan.json")
	f.meshctl(done, "apply --plan --contexts prod-* --out "+saved+" "+next)
	const harmsStaging = `--gate=[ "$MESHCTL_CONTEXT $MESHCTL_WHEN" != "prod-b stage" ]`
	f.meshctl(failed, "apply --yes "+saved, harmsStaging).expectRows("prod-a planned, prod-b failed")
	f.meshctl(done, "apply --yes --no-gate --context prod-b "+next)
	// Staging has nothing left to do, and is asked all the same.
	f.meshctl(failed, "apply --yes --contexts prod-* "+next, harmsStaging).expectRows("prod-a planned, prod-b failed")
	expectContains(t, prod.field("deployment -n istio-system istiod", "..image"), "1.29.6")

	exported := filepath.Join(t.TempDir(), "exported.yaml")
	f.meshctl(done, "export --contexts prod-* --charts "+f.Charts+" --out "+exported)
	text, err := os.ReadFile(exported)
	f.Must(err)
	if strings.Count(string(text), "accessLogFile") != 1 {
		t.Errorf("what the clusters share should be stated once:\n%s", text)
	}
	f.meshctl(done, "diff --contexts prod-* "+exported)
	f.meshctl(done, "apply --yes --contexts prod-* "+next).expectRows("prod-a succeeded, prod-b succeeded")
	f.meshctl(done, "diff --contexts prod-* "+next)
}

func TestANewVersionInTheFileIsACanary(t *testing.T) {
	s := newScene(t)
	const components = `strategy: canary
components:
  base: {values: {defaultRevision: default}}
  istiod:
    values: {revisionTags: [stable], meshConfig: {accessLogFile: /dev/stdout}}
    patches: [{target: {kind: Deployment}, patch: '[{"op": "add", "path": "/spec/minReadySeconds", "value": 1}]'}]
  ztunnel:
  edge: {component: gateway, namespace: istio-ingress}
`
	old := s.istioFile("1.29.6", components)
	s.meshctl(done, "apply --yes "+old)
	s.Apply(namespace("shop", "labels: {istio-injection: enabled}"), deployment("shop/web", ""),
		namespace("bank", "labels: {istio.io/rev: stable}"), deployment("bank/web", ""))
	s.Settle()
	changed := strings.Replace(components, "accessLogFile: /dev/stdout", "enableTracing: true", 1)
	next := s.istioFile("1.30.3", changed)
	s.meshctl(badUsage, "apply --yes --only shop "+s.istioFile("1.29.6", changed))
	s.meshctl(refused, "apply --yes "+s.istioFile("1.30.3", components+"  egress: {component: gateway}\n")).
		expect(model.Blocker, model.MissingPrerequisite, "adds component egress")

	s.meshctl(done, "apply --yes --only shop "+next).
		expectStages(lifecycle.Paused, "install done, move pending, retire pending").
		expect(model.Warning, model.CarriedValue, `meshConfig.accessLogFile is "/dev/stdout", and would be unset`)
	s.expectRevision("1-30-3", "shop/web")
	s.expectRevision("default", "bank/web")
	paused := s.meshctl(unhealthy, "diff "+next).expect(model.Info, model.JobInProgress, "Stage move is due", "meshctl apply "+next)
	expectLacks(t, paused.stdout, "--prune")
	s.meshctl(refused, "apply --yes "+old).expect(model.Blocker, model.JobInProgress, "--abort")
	s.meshctl(done, "apply --yes --abort "+old)
	s.meshctl(done, "diff "+old)
	s.meshctl(done, "apply --yes "+old).expectNothingToDo()

	saved := filepath.Join(t.TempDir(), "plan.json")
	s.meshctl(done, "apply --plan --until move --out "+saved+" "+next)
	s.meshctl(done, "apply --yes "+saved).expectStages(lifecycle.Paused, "install done, move done, retire pending")
	// The file may change in a pause.
	next = s.istioFile("1.30.3", strings.Replace(changed, "enableTracing: true", "ingressClass: front", 1))
	s.meshctl(done, "apply --yes "+next)
	s.expectOnlyRevision("1-30-3", "istiod-1-30-3")
	s.expectRevision("1-30-3", "shop/web", "bank/web")
	s.expectField("deployment -n istio-system istiod-1-30-3", ".spec.minReadySeconds", "1")
	expectContains(t, s.field("configmap -n istio-system istio-1-30-3", ".data.mesh"), "ingressClass: front")
	s.meshctl(done, "diff "+next)
	s.meshctl(done, "apply --yes "+next).expectNothingToDo()
	s.meshctl(done, "apply --yes --until move "+next).expectNothingToDo()
	s.meshctl(refused, "apply --yes "+old).expect(model.Blocker, model.VersionSkip)

	s.meshctl(done, "apply --yes "+s.istioFile("1.30.3", components))
	s.expectOnlyRevision("1-30-3", "istiod-1-30-3")
	s.meshctl(done, "check --strict")
}

func TestAFileFollowsACanaryAndCrossesVersionsBySteps(t *testing.T) {
	s := newScene(t)
	const components = "components: {ztunnel: , base: {values: {defaultRevision: default}}}\n"
	s.meshctl(done, "apply --yes "+s.istioFile("1.27.9", components))
	s.Apply(namespace("shop", "labels: {istio-injection: enabled}"), deployment("shop/web", ""))
	s.Settle()
	s.meshctl(done, "upgrade istio --canary --yes --version 1.28.10 --charts "+s.Charts)
	s.meshctl(done, "apply --yes "+s.istioFile("1.28.10", components)).expectNothingToDo()
	s.meshctl(refused, "apply --yes "+s.istioFile("1.30.3", components)).expect(model.Blocker, model.VersionSkip)
	file := s.istioFile("1.30.3", "strategy: canary\n"+components)
	s.meshctl(done, "apply --yes --until 1.29 "+file).expectStages(lifecycle.Paused, "1.29.6 done, 1.30.3 pending")
	s.meshctl(done, "apply --yes "+file)
	s.expectOnlyRevision("1-30-3", "istiod-1-30-3")
	s.meshctl(done, "diff "+file)
}

func TestTwoFilesAreComparedWithNoCluster(t *testing.T) {
	s := newScene(t)
	s.env = append(s.env, "KUBECONFIG="+os.DevNull)
	compare := func(want int, old, next string) *result { return s.meshctl(want, "diff "+next+" --against "+old) }
	old := s.istioFile("1.29.6", twoEnvironments)
	compare(done, old, s.istioFile("1.29.6", "# Only a comment.\n"+twoEnvironments))
	next := s.istioFile("1.29.6", strings.Replace(twoEnvironments, "ingressClass: staging", "ingressClass: test", 1))
	if rows := compare(unhealthy, old, next).Environments; rows[0].Status != lifecycle.Failed || rows[1].Status != lifecycle.Succeeded {
		t.Errorf("only staging differs: %+v, %+v", rows[0], rows[1])
	}
	expectContains(t, s.text(unhealthy, "diff -o markdown "+next+" --against "+old), `ingressClass: "staging" → "test"`, "── staging\n")
	s.meshctl(done, "diff --environment prod "+next+" --against "+old)
	s.meshctl(badUsage, "template "+old)
	expectContains(t, s.meshctl(done, "template --environment staging "+old).Document, "ingressClass: staging")
	expectContains(t, s.text(done, "images "+s.istioFile("1.29.6", strings.Replace(twoEnvironments, "name: prod,",
		"name: prod, version: 1.30.3,", 1))), ":1.29.6\n", ":1.30.3\n")

	const before = "components:\n  istiod: {values: {global: {meshID: corp}}}\n  gateway:\n"
	old = s.istioFile("1.28.10", before)
	compare(unhealthy, old, s.istioFile("1.29.6", before)).expectQuiet()
	compare(unhealthy, old, s.istioFile("1.30.3", before)).expect(model.Blocker, model.VersionSkip)
	compare(unhealthy, old, s.istioFile("1.30.3", "strategy: canary\n"+before)).expectCount(model.VersionSkip, 0)
	compare(unhealthy, old, s.istioFile("1.28.10", "components:\n  istiod: {values: {global: {meshID: other}, "+
		"meshConfig: {outboundTrafficPolicy: {mode: REGISTRYONLY}}}}\n")).
		expect(model.Blocker, model.ConfigInvalid, "REGISTRYONLY").expect(model.Blocker, model.BreakingChange, "corp").
		expect(model.Blocker, model.UnlistedComponent, "gateway")

	compare(unhealthy, old, s.istioFile("1.28.10", strings.Replace(before, "gateway:", "gateway: {values: {service: {type: ClusterIP}}}", 1))).
		expect(model.Blocker, model.BreakingChange, "LoadBalancer")

	compare(unhealthy, old, s.istioFile("1.28.10", strings.Replace(before, "meshID: corp", "meshID: corp, caAddress: (from the cluster)", 1))).
		expect(model.Warning, model.Unverified, "global.caAddress")

	expectContains(t, compare(badUsage, old, s.istioFile("1.28.99", before)).stdout, "line 4: version: ", "no version 1.28.99")
	expectContains(t, compare(badUsage, old, s.istioFile("1.28.10", before+"    values: {service: many}\n")).stdout,
		"mesh.yaml: line 8: components.gateway: chart ")

	linkerd := func(version, password string) string {
		return s.file("mesh.yaml", "apiVersion: meshctl/v1\nkind: Installation\nmesh: linkerd\nversion: "+version+"\ncharts: "+
			s.Charts+"\ncomponents: {viz: {values: {adminPassword: "+password+"}}}\n")
	}
	bump := compare(unhealthy, linkerd("edge-26.5.5", "hunter2hunter2"), linkerd("edge-26.8.3", "swordfish-sword"))
	expectLacks(t, bump.expectCount(model.SettingLost, 0).stdout, "hunter2", "swordfish")
}
