package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/meshctl/meshctl/internal/testing/stage"
	"github.com/meshctl/meshctl/internal/testing/testcluster"
	"github.com/meshctl/meshctl/model"
)

// installation writes a file for a folder of charts such as stage.Linkerd. rest is more YAML.
func (s *scene) installation(charts, rest string) string {
	mesh, version, _ := strings.Cut(charts, "-")
	return s.file("mesh.yaml",
		fmt.Sprintf("apiVersion: meshctl/v1\nkind: Installation\nmesh: %s\nversion: %s\ncharts: %s\n%s\n",
			mesh, version, s.Chart(charts), rest))
}

// expectEqual requires that a file neither differs from the cluster nor changes it.
func (s *scene) expectEqual(file string) {
	s.t.Helper()
	s.meshctl(done, "diff "+file).expectCount(model.Drift, 0)
	s.meshctl(done, "apply --yes "+file).expectNothingToDo()
}

// roundTrip exports a mesh, requires that the file equals the cluster, and returns its text.
func (s *scene) roundTrip(charts string) string {
	s.t.Helper()
	text := s.meshctl(done, "export --charts "+s.Chart(charts)).Document
	s.expectEqual(s.file("exported.yaml", text))
	return text
}

const (
	linkerdConfig = "configmap -n linkerd linkerd-config"
	identityPods  = "deployment -n linkerd linkerd-identity"
	slowStart     = `patches: [{patch: "{apiVersion: apps/v1, kind: Deployment, metadata: {name: linkerd-identity}, spec: {minReadySeconds: 1}}"}]`
)

func TestAFileIsTheWholeTruth(t *testing.T) {
	s := newScene(t)
	s.GatewayAPI()
	debugging := s.installation(stage.Linkerd,
		"components: {viz: {}, control-plane: {values: {controllerLogLevel: debug, nonsense: 1}}}")
	s.meshctl(unhealthy, "diff "+debugging).expect(model.Error, model.Drift, "is not installed")
	saved := filepath.Join(t.TempDir(), "plan.json")
	s.meshctl(done, "apply --plan --out "+saved+" "+debugging).expect(model.Warning, model.CarriedValue, "nonsense")
	s.meshctl(done, "apply --yes "+saved)
	s.expectEqual(debugging)
	issuer := s.issuer()

	plain := s.installation(stage.Linkerd, "components: {viz: {}}")
	s.meshctl(unhealthy, "diff "+plain).expect(model.Error, model.Drift, "linkerd-config",
		`controllerLogLevel is "debug", and should be "info"`).
		expectCount(model.HandEdit, 0)
	expectContains(t, strings.Join(s.meshctl(done, "apply --yes "+plain).Notes, "\n"),
		"loses values that the file does not have: controllerLogLevel")
	expectContains(t, s.field(linkerdConfig, ".data.values"), "controllerLogLevel: info")
	s.expectEqual(plain)
	if s.issuer() != issuer {
		t.Fatal("the identity has changed")
	}

	bare := s.installation(stage.Linkerd, "")
	s.meshctl(unhealthy, "diff "+bare).expect(model.Error, model.Drift, "linkerd-viz")
	s.meshctl(refused, "apply --yes "+bare).expect(model.Blocker, model.UnlistedComponent, "linkerd-viz", "--prune")
	s.meshctl(badUsage, "apply --yes --allow unlisted-component "+bare)
	s.Apply(configMap("linkerd-viz/mine", ""))
	expectContains(t, s.meshctl(done, "apply --yes --prune "+bare).backup(), "v1alpha1.tap.linkerd.io")
	s.expectGone("apiservice v1alpha1.tap.linkerd.io")
	s.expectPresent("configmap -n linkerd-viz mine")
	s.expectEqual(bare)
}

func TestDiffTellsHandEditsAndApplyUndoesThem(t *testing.T) {
	s := newScene(t)
	s.GatewayAPI()
	s.linkerdWithViz()
	file := s.installation(stage.Linkerd, "components: {viz: {}}")
	s.Kubectl("rollout restart " + identityPods)
	s.meshctl(done, "diff").expectQuiet()
	s.expectEqual(file)
	s.Kubectl("scale --replicas=2 " + identityPods)
	s.Kubectl("set env -n linkerd-viz deployment/tap ADDED=yes")
	s.Kubectl("patch secret -n linkerd-viz tap-k8s-tls -p", `{"stringData":{"extra":"swordfish"}}`)
	s.Kubectl("delete rolebinding -n kube-system linkerd-linkerd-viz-tap-auth-reader")
	for _, line := range []string{"diff", "diff " + file} {
		res := s.meshctl(unhealthy, line).expectCount(model.Drift, 0).expectCount(model.HandEdit, 4).
			expect(model.Error, model.HandEdit, `spec.replicas is "2", and should be "1"`).
			expect(model.Error, model.HandEdit, "env[ADDED]").
			expect(model.Error, model.HandEdit, "tap-k8s-tls", "masked").
			expect(model.Error, model.HandEdit, "tap-auth-reader", "does not exist")
		expectLacks(t, res.stdout, "swordfish", "c3dvcmRmaXNo")
	}
	s.meshctl(refused, "apply --yes "+file).expect(model.Blocker, model.HandEdit, "spec.replicas")
	s.meshctl(done, "apply --yes --allow hand-edit "+file).expect(model.Warning, model.HandEdit, "ADDED",
		"leaves this as it is")
	s.expectField(identityPods, ".spec.replicas", "1")
	s.expectPresent("rolebinding -n kube-system linkerd-linkerd-viz-tap-auth-reader")
}

func TestPatchesAndTheRegistrySurviveAnUpgrade(t *testing.T) {
	s := newScene(t)
	s.GatewayAPI()
	const mirror = "mirror.example.com/k8s"
	file := s.installation(stage.LinkerdOld, "registry: "+mirror+"\ncomponents: {control-plane: {"+slowStart+"}}")
	s.meshctl(done, "apply --yes "+file)
	s.expectEqual(file)
	s.meshctl(done, "upgrade --yes --with viz"+s.from(stage.Linkerd)).expectCount(model.SettingLost, 0)
	s.expectField(identityPods, ".spec.minReadySeconds", "1")
	for image := range strings.FieldsSeq(s.field("deployments,jobs,cronjobs -A", "..image")) {
		if !strings.HasPrefix(image, mirror+"/") {
			t.Errorf("%s is not from the mirror", image)
		}
	}
	expectLacks(t, s.Helm("get hooks -n linkerd-viz linkerd-viz"), "example.test", "cr.l5d.io")
	exported := s.roundTrip(stage.Linkerd)
	expectContains(t, exported, "registry: "+mirror, "minReadySeconds")
	expectLacks(t, exported, mirror+"/")
	s.meshctl(done, "apply --yes "+s.installation(stage.Linkerd, "components: {viz: {}}"))
	s.expectField(identityPods, ".spec.minReadySeconds", "")
	expectLacks(t, s.field(identityPods, "..image"), mirror)
}

func TestAnUpgradeBlocksIfAPatchLosesItsObject(t *testing.T) {
	s := sampleScene(t)
	const extra = "linkerd-control-plane/templates/extra.yaml"
	file := s.installation(stage.LinkerdOld,
		`components: {control-plane: {patches: [{target: {name: old}, patch: "- {op: add, path: /data, value: {a: b}}"}]}}`)
	s.GatewayAPI()
	s.meshctl(done, "apply --yes "+file+" --charts "+s.editedCharts(stage.LinkerdOld, extra, configMap("linkerd/old",
		"")))
	s.expectField("configmap -n linkerd old", ".data.a", "b")
	s.meshctl(refused, "upgrade --yes --charts "+s.editedCharts(stage.Linkerd, extra, configMap("linkerd/renamed",
		""))).
		expect(model.Blocker, model.SettingLost, "Patch 1")
}

func TestGatewaysComeAndGoWithAFile(t *testing.T) {
	s := newScene(t)
	const ingress = "ingress: {component: gateway, namespace: edge}"
	all := s.installation(stage.Istio, "components: {"+ingress+", egress: {component: gateway, namespace: out}, "+
		"other: {component: gateway, namespace: out}}")
	s.meshctl(done, "apply --yes "+all)
	s.expectReleases("egress 1 deployed, ingress 1 deployed, istio-base 1 deployed, istiod 1 deployed, other 1 " +
		"deployed")
	s.expectEqual(all)
	s.roundTrip(stage.Istio)
	// A pruned gateway's namespace stays if the file puts another there.
	moved := s.installation(stage.Istio, "components: {public: {component: gateway, namespace: edge}}")
	s.meshctl(done, "apply --yes --prune "+moved)
	s.expectReleases("istio-base 1 deployed, istiod 1 deployed, public 1 deployed")
	s.expectGone("namespace out")
	s.expectEqual(moved)
	s.Apply(namespace("shop", "labels: {istio-injection: enabled}"), deployment("shop/web", ""))
	s.Install("istio-system", "istio-cni", s.Chart(stage.Istio, "cni"))
	s.meshctl(refused, "apply --yes --prune "+moved).expect(model.Blocker, model.MeshedWorkload, "shop/web")
}

func TestExportOfWhatHelmInstalledChangesNothing(t *testing.T) {
	t.Parallel()
	t.Run("linkerd", func(t *testing.T) {
		s := newScene(t)
		s.GatewayAPI()
		s.InstallLinkerd(stage.Linkerd, "--set",
			"controllerLogLevel=debug,clusterDomain=cluster.local,podAnnotations.apiToken=swordfish")
		s.Install("dashboards", "viz", s.Chart(stage.Linkerd, "linkerd-viz"))
		s.Install("linkerd-cni", "linkerd-cni", s.Chart(stage.Linkerd, "linkerd2-cni"))
		text := s.roundTrip(stage.Linkerd)
		expectContains(t, text, "controllerLogLevel: debug", "release: viz", "apiToken: (from the cluster)",
			"carried over from the cluster", "clusterDomain: cluster.local")
		expectLacks(t, text, "swordfish", "BEGIN")
		s.meshctl(done, "apply --yes "+s.file("changed.yaml", strings.Replace(text, "debug", "warn", 1)))
		s.expectField(identityPods, ".spec.template.metadata.annotations.apiToken", "swordfish")
	})
	t.Run("istio", func(t *testing.T) {
		s := newScene(t)
		s.installIstio(stage.Istio, "--set", "profile=ambient,global.variant=,meshConfig.trustDomain=corp.example")
		s.Install("istio-system", "cni", s.Chart(stage.Istio, "cni"), "--set", "profile=ambient")
		s.Install("istio-system", "ztunnel", s.Chart(stage.Istio, "ztunnel"))
		s.Install("istio-system", "istiod-next", s.Chart(stage.Istio, "istiod"), "--set", "revision=next")
		s.Install("edge", "old", s.Chart(stage.IstioOld, "gateway"))
		expectContains(t, s.roundTrip(""), "trustDomain: corp.example", "chartVersion: 1.29.6", "istiod-next:")
	})
	t.Run("kuma", func(t *testing.T) {
		s := newScene(t)
		s.installKuma()
		s.roundTrip(stage.Kuma)
		s.meshctl(done, "diff").expectQuiet()
	})
}

func TestExportOfWhatFluxInstalledHasItsPatches(t *testing.T) {
	s := newScene(t)
	const images = `images: [{name: "cr.l5d.io/linkerd/controller", newName: own.example/controller}, {name: example.test/linkerd-control-plane, newName: own.example/controller}], `
	const fromFlux = `#!/bin/sh
folder=$(mktemp -d) && cat > $folder/all.yaml && echo '{resources: [all.yaml],
  labels: [{pairs: {helm.toolkit.fluxcd.io/name: linkerd-control-plane, helm.toolkit.fluxcd.io/namespace: linkerd}}],
  ` + images + slowStart +
		`}' | sed 's/{name: linkerd-identity/&, namespace: linkerd/' > $folder/kustomization.yaml && %s kustomize $folder`
	kubectl, err := testcluster.Tool("kubectl")
	s.Must(err)
	renderer := s.file("flux", fmt.Sprintf(fromFlux, kubectl))
	s.Must(os.Chmod(renderer, 0o700))
	s.GatewayAPI()
	s.InstallLinkerd(stage.Linkerd, "--post-renderer", renderer)
	s.Apply(crd("HelmRelease", "helm.toolkit.fluxcd.io", "", "v2"))
	s.Apply(object("helm.toolkit.fluxcd.io/v2", "HelmRelease", "linkerd/linkerd-control-plane", "",
		"spec: {postRenderers: [{kustomize: {"+images+slowStart+"}}]}"))
	expectContains(t, s.field(identityPods, "..image"), "own.example/controller")
	expectContains(t, s.roundTrip(stage.Linkerd), "minReadySeconds", "newName: own.example/controller")
}

func TestTemplateAndImagesNeedNoCluster(t *testing.T) {
	s := newScene(t)
	s.env = []string{"KUBECONFIG=" + filepath.Join(t.TempDir(), "none")}
	for charts, component := range map[string]string{
		stage.Linkerd: "viz", stage.Istio: "ztunnel", stage.Kuma: "control-plane",
	} {
		file := s.installation(charts, "registry: mirror.example.com\ncomponents: {"+component+
			": {values: {podAnnotations: {password: swordfish}}}}")
		images := strings.Fields(s.start("images " + file).finish(done).stdout)
		if len(images) == 0 || slices.ContainsFunc(images, func(image string) bool {
			return !strings.HasPrefix(image, "mirror.example.com/")
		}) {
			t.Errorf("%s: %q", charts, images)
		}
		printed := s.start("template " + file).finish(done)
		expectLacks(t, printed.stdout, "swordfish")
		if charts != stage.Istio {
			expectContains(t, printed.stderr, "placeholders")
		}
		if again := s.meshctl(done, "template "+file).Document; again != printed.stdout {
			t.Errorf("%s is rendered differently the second time", charts)
		}
	}
	expectContains(t, s.meshctl(badUsage, "apply "+s.installation(stage.Linkerd, "components:\n  vizz: {}")).Error,
		"line 7", `did you mean "viz"`)
}
