package e2e

import (
	"encoding/json"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/meshctl/meshctl/internal/testing/stage"
	"github.com/meshctl/meshctl/internal/testing/testcluster"
	"github.com/meshctl/meshctl/model"
)

const (
	meshConfig  = "configmap -n istio-system istio"
	trustDomain = "meshConfig.trustDomain=corp.example"
)

func (s *scene) addToMeshConfig(line string) {
	patch, err := json.Marshal(map[string]map[string]string{
		"data": {"mesh": strings.TrimSpace(s.field(meshConfig, ".data.mesh")) + "\n" + line},
	})
	s.Must(err)
	s.Kubectl("patch "+meshConfig+" -p", string(patch))
}

// applyRendered installs a chart as "helm template | kubectl apply" does.
func (s *scene) applyRendered(namespace, release, chart string, flags ...string) {
	rendered := s.Helm("template -n "+namespace+" "+release, append([]string{chart}, flags...)...)
	if strings.Contains(rendered, "kind: CustomResourceDefinition") {
		s.Apply(rendered)
		return
	}
	s.Run(rendered, "kubectl", "apply", "--validate=false", "-f", "-")
	s.Settle()
}

func TestHandEditBlocksTheUpgradeThatWouldEraseIt(t *testing.T) {
	s := newScene(t)
	s.installIstio(stage.IstioOld, "--set", trustDomain)
	upgrade := "upgrade --yes" + s.from(stage.Istio)

	// None of these is lost: they are a controller's, or they survive.
	s.Kubectl("set env -n istio-system deployment/istiod MINE=kept")
	s.Kubectl("label " + meshConfig + " team=mesh")
	s.Kubectl("rollout restart -n istio-system deployment/istiod")
	s.Apply(object("autoscaling/v2", "HorizontalPodAutoscaler", "istio-system/mine", "",
		"spec: {maxReplicas: 5, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: istiod}}"))
	s.Kubectl("scale -n istio-system deployment/istiod --replicas=2")
	s.Settle()
	s.meshctl(done, upgrade+" --plan").expectQuiet()

	s.addToMeshConfig("accessLogFile: /dev/stdout")
	s.meshctl(refused, upgrade).expect(model.Blocker, model.HandEdit, "ConfigMap istio-system/istio", "accessLogFile",
		"/dev/stdout", "kubectl").
		expectCount(model.HandEdit, 1).expectCount(model.SettingLost, 0)
	s.meshctl(done, "check").expectCount(model.HandEdit, 0)
	s.meshctl(done, "upgrade --yes"+s.from(stage.IstioOld)).expectNothingToDo()
	s.meshctl(done, upgrade+" --plan --set meshConfig.accessLogFile=/dev/stdout").expectQuiet()
	s.meshctl(done, upgrade+" --plan --set meshConfig.accessLogFile=/var/log/access").
		expect(model.Warning, model.HandEdit, "your values replace")

	// The consent in a saved plan covers only the edits that it showed.
	saved := filepath.Join(t.TempDir(), "plan.json")
	s.meshctl(done, upgrade+" --plan --allow hand-edit --out "+saved)
	s.addToMeshConfig("ingressClass: edge")
	s.meshctl(refused, "apply --yes "+saved).expect(model.Blocker, model.StalePlan, "ingressClass")

	expectContains(t, s.meshctl(done, upgrade+" --allow hand-edit").backup(), "accessLogFile: /dev/stdout")
	expectLacks(t, s.field(meshConfig, ".data.mesh"), "accessLogFile")
	expectContains(t, s.field("deployment -n istio-system istiod", ".spec.template.spec.containers[0].env"), "MINE")
}

func TestHandEditsOfEveryShapeAreSeenByAReader(t *testing.T) {
	s := newScene(t)
	s.InstallLinkerd(stage.LinkerdOld)
	s.Kubectl("apply -f " + filepath.Join(stage.Root(), "docs", "examples", "reader-rbac.yaml"))
	s.Kubectl("scale -n linkerd deployment/linkerd-identity --replicas=2")
	s.setInjector("failurePolicy", `"Fail"`)
	s.Kubectl("patch clusterrole linkerd-linkerd-identity --type=json -p",
		`[{"op":"add","path":"/rules/-","value":{"apiGroups":[""],"resources":["nodes"],"verbs":["get"]}}]`)
	s.Kubectl("label -n linkerd serviceaccount linkerd-identity linkerd.io/control-plane-ns-")
	s.Kubectl("patch crd serviceprofiles.linkerd.io --type=json -p",
		`[{"op":"replace","path":"/spec/versions/0/deprecated","value":true}]`)
	s.meshctl(refused, "upgrade --plan --as=reader --as-group=meshctl-readers"+s.from(stage.Linkerd)).
		expectCount(model.HandEdit, 5).
		expect(model.Blocker, model.HandEdit, "Deployment linkerd/linkerd-identity",
			`spec.replicas is "2", and would be "1"`).
		expect(model.Blocker, model.HandEdit, "failurePolicy").
		expect(model.Blocker, model.HandEdit, "ClusterRole", "nodes").
		expect(model.Blocker, model.HandEdit, "ServiceAccount", "is unset").
		expect(model.Blocker, model.HandEdit, "serviceprofiles.linkerd.io", "deprecated")
}

func TestWhatAPostRendererSetIsNotLostUnseen(t *testing.T) {
	s := newScene(t)
	renderer := s.file("render.sh", "#!/bin/sh\nexec sed 's/trustDomain: cluster.local/trustDomain: corp.example/; "+
		"s/^  replicas: 1$/  replicas: 2/'\n")
	s.Must(os.Chmod(renderer, 0o700))
	s.installIstio(stage.IstioOld, "--post-renderer", renderer, "--set", "autoscaleEnabled=false")
	s.InstallLinkerd(stage.LinkerdOld, "--post-renderer", renderer)
	s.meshctl(refused, "upgrade istio --yes"+s.from(stage.Istio)).
		expect(model.Blocker, model.SettingLost, "trustDomain", "corp.example").
		expect(model.Blocker, model.SettingLost, "spec.replicas").expectCount(model.SettingLost, 2).
		expectCount(model.HandEdit, 0)
	s.meshctl(refused, "upgrade linkerd --yes"+s.from(stage.Linkerd)).
		expect(model.Blocker, model.SettingLost, "linkerd-identity", "spec.replicas")
	s.meshctl(done, "upgrade linkerd --plan --set controllerReplicas=2"+s.from(stage.Linkerd)).
		expectCount(model.SettingLost, 0)
}

// wrapIstiod returns a folder with Istio's base chart, and a chart named istiod that depends on Istio's.
func (s *scene) wrapIstiod(version string) string {
	folder := s.t.TempDir()
	s.Must(errors.Join(copyFolder(filepath.Join(folder, "base"), s.Chart(version, "base")),
		copyFolder(filepath.Join(folder, "istiod", "charts", "istiod"), s.Chart(version, "istiod"))))
	s.Must(errors.Join(
		os.WriteFile(filepath.Join(folder, "istiod", "Chart.yaml"),
			[]byte("{apiVersion: v2, name: istiod, version: 0.1.0, dependencies: [{name: istiod, version: '*'}]}"),
			0o600),
		os.WriteFile(filepath.Join(folder, "istiod", "values.yaml"),
			[]byte("istiod: {meshConfig: {trustDomain: corp.example}}"), 0o600)))
	return folder
}

func TestWrapperChartIsUpgradedOnlyByItsOwnKind(t *testing.T) {
	s := newScene(t)
	s.Install("istio-system", "istio-base", s.Chart(stage.IstioOld, "base"))
	s.Install("istio-system", "istiod", filepath.Join(s.wrapIstiod(stage.IstioOld), "istiod"))
	s.meshctl(refused, "upgrade --yes"+s.from(stage.Istio)).
		expect(model.Blocker, model.SettingLost, "wrapper", "--charts").expectCount(model.SettingLost, 1)
	res := s.meshctl(done, "upgrade --yes --charts "+s.wrapIstiod(stage.Istio)).expectQuiet()
	expectContains(t, res.Title, "from 1.29.6 to 1.30.3")
	expectContains(t, s.field(meshConfig, ".data.mesh"), "trustDomain: corp.example")
	expectLacks(t, s.field("deployment -n istio-system istiod", ".spec"), "registry.istio.io")
}

func TestAdoptionKeepsIstiosSettings(t *testing.T) {
	t.Parallel()
	for _, version := range []string{stage.IstioOld, stage.Istio} {
		t.Run(version, func(t *testing.T) {
			s := newScene(t)
			s.Apply(namespace("istio-system", ""))
			s.applyRendered("istio-system", "base", s.Chart(stage.IstioOld, "base"))
			s.applyRendered("istio-system", "istiod", s.Chart(stage.IstioOld, "istiod"), "--set",
				trustDomain+",meshConfig.outboundTrafficPolicy.mode=REGISTRY_ONLY")
			adopt := "install istio --adopt --yes" + s.from(version)
			// A source that has both versions lets the comparison be exact.
			s.meshctl(done, "install istio --adopt --plan --version 1.30.3 --charts "+s.Charts).
				expectCount(model.SettingLost, 0)
			s.meshctl(done, adopt+" --plan").expectCount(model.SettingLost, 0)

			s.Kubectl("set image -n istio-system deployment/istiod discovery=mirror.example/pilot:1.29.6")
			s.meshctl(refused, adopt).expect(model.Blocker, model.SettingLost, "Deployment istio-system/istiod",
				"mirror.example").expectCount(model.SettingLost, 1)
			s.meshctl(done, adopt+" --allow setting-lost")
			expectContains(t, s.field(meshConfig, ".data.mesh"), "trustDomain: corp.example", "REGISTRY_ONLY")
			s.meshctl(done, "upgrade --plan"+s.from(stage.Istio)).expectQuiet()
		})
	}
}

func TestAdoptionKeepsLinkerdsHighAvailability(t *testing.T) {
	t.Parallel()
	for _, version := range []string{stage.LinkerdOld, stage.Linkerd} {
		t.Run(version, func(t *testing.T) {
			s := newScene(t)
			s.GatewayAPI()
			s.Apply(namespace("linkerd", ""))
			s.applyRendered("linkerd", "crds", s.Chart(stage.LinkerdOld, "linkerd-crds"))
			plane := s.Chart(stage.LinkerdOld, "linkerd-control-plane")
			s.applyRendered("linkerd", "linkerd", plane,
				append(s.Identity(stage.NextYear()), "-f", filepath.Join(plane, "values-ha.yaml"))...)
			const settings = `.spec.replicas}{.spec.template.spec.containers[*].resources}{.spec.template.spec.affinity`
			before := s.field("deployment -n linkerd linkerd-identity", settings)
			s.meshctl(done, "install linkerd --adopt --yes"+s.from(version)).expectCount(model.SettingLost, 0)
			s.expectField("deployment -n linkerd linkerd-identity", settings, before)
			s.expectField(injectorConfig, ".webhooks[0].failurePolicy", "Fail")
			s.meshctl(done, "upgrade --plan"+s.from(stage.Linkerd)).expectQuiet()
		})
	}
}

func TestUpgradeThatSomethingRevertsIsNotDone(t *testing.T) {
	s := newScene(t)
	s.installIstio(stage.IstioOld)
	before, once := s.field(meshConfig, ".data"), sync.Once{}
	s.through(func(w http.ResponseWriter, request *http.Request, next http.Handler) {
		next.ServeHTTP(w, request)
		if request.Method == http.MethodPatch && strings.HasSuffix(request.URL.Path, "/configmaps/istio") &&
			!isDryRun(request) {
			once.Do(func() {
				s.Kubectl("patch "+meshConfig+" --field-manager=kustomize-controller -p", `{"data":`+before+`}`)
			})
		}
	})
	s.meshctl(failed, "upgrade --yes --set "+trustDomain+s.from(stage.IstioOld)).
		expect(model.Error, model.SettingLost, "trustDomain", "corp.example", "kustomize-controller")
}

func TestNewProxySettingsNeedARestart(t *testing.T) {
	s := newScene(t)
	s.InstallLinkerd(stage.Linkerd)
	s.Apply(deployment("default/web", injectLinkerd))
	s.Settle()
	upgrade := "upgrade --yes" + s.from(stage.Linkerd)
	expectContains(t, s.meshctl(done, upgrade+" --set controllerLogLevel=debug").stdout,
		"No application needs a restart")
	res := s.meshctl(done, upgrade+" --set proxy.logLevel=debug").
		expect(model.Warning, model.ProxyOutdated, "default/web", "restart linkerd --settings")
	expectContains(t, res.stdout, "1 workload", "proxy.logLevel")
	expectLacks(t, res.stdout, "No application needs")
	s.meshctl(done, upgrade+" --set proxy.logLevel=info --restart").
		expectOrder("patch configmaps linkerd/linkerd-config", "patch deployments default/web")
}

func TestCopiedValuesFileRaisesNoAlarm(t *testing.T) {
	s := sampleScene(t)
	const values = "kuma/values.yaml"
	old := s.editedCharts(stage.Kuma, values, "retired: {a: 1, b: 2}\nimage: {tag: v1}\ncontrollerReplicas: 1")
	s.Install("kuma-system", "kuma", filepath.Join(old, "kuma"), "-f", filepath.Join(old, values))
	next := s.editedCharts(stage.Kuma, values, "image: {tag: v1}")
	s.Must(stage.Stamp(filepath.Join(next, "kuma"), "2.15.0", "2.15.0"))
	s.meshctl(done, "upgrade --plan --charts "+next).expectQuiet()
}

func TestRerunThatFailsReturnsToWhereTheFirstRunBegan(t *testing.T) {
	s := newScene(t)
	s.InstallLinkerd(stage.LinkerdOld)
	upgrade := "upgrade --yes" + s.from(stage.Linkerd)
	s.killDuring(http.MethodPatch, "/deployments/linkerd-identity", upgrade)
	res := s.meshctl(failed, upgrade+" --timeout 8s --set podAnnotations."+testcluster.FaultAnnotation+"="+
		testcluster.CrashLooping).
		expect(model.Error, model.WorkloadUnready, "CrashLoopBackOff", " restarts", "137", "OOMKilled")
	expectContains(t, res.Error, "rolled back")
	for _, c := range s.meshctl(done, "status").Meshes[0].Components {
		if !strings.HasSuffix(c.Version, "26.5.5") || c.State != "deployed" {
			t.Errorf("after the rollback: %+v", c)
		}
	}
}
