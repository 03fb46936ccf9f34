package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/meshctl/meshctl/internal/testing/stage"
	"github.com/meshctl/meshctl/model"
	"github.com/meshctl/meshctl/plan"
)

func (s *scene) objects(manifests ...string) string {
	return s.file("objects.yaml", strings.Join(manifests, "\n---\n"))
}

func (s *scene) review(want int, flags string, manifests ...string) *result {
	s.t.Helper()
	return s.meshctl(want, "review "+s.objects(manifests...)+" --charts "+s.Charts+" "+flags)
}

// settings returns each that a plan changes, as "object path: old → new".
func (res *result) settings() (all []string) {
	for _, step := range res.Steps {
		for _, change := range step.Changes {
			for _, c := range change.Settings {
				all = append(all, fmt.Sprintf("%s %s: %s → %s", change.Object, c.Path, c.Old, c.New))
			}
		}
	}
	return all
}

func fluxRelease(path, chart, version, more string) string {
	return object("helm.toolkit.fluxcd.io/v2", "HelmRelease", path, "", fmt.Sprintf(
		"spec: {%s interval: 5m, chart: {spec: {chart: %s, version: '%s', sourceRef: {kind: HelmRepository, name: istio}}}}",
		more, chart, version))
}

func TestReviewOfFlux(t *testing.T) {
	s := newScene(t)
	s.Kubectl("apply -f", filepath.Join(stage.Root(), "docs", "examples", "reader-rbac.yaml"))
	s.Apply(openCRD("HelmRelease", "helmreleases", "helm.toolkit.fluxcd.io", "v2", "Namespaced"))
	base := func(version string) string { return fluxRelease("istio-system/istio-base", "base", version, "") }
	istiod := func(version, more string) string {
		return fluxRelease("istio-system/istiod", "istiod", version, "dependsOn: [{name: istio-base}], "+more)
	}
	expectContains(t, s.review(done, "", base("1.29.6"), istiod("1.29.6", "")).expectQuiet().Title, "Install istio 1.29.6")

	s.Install("istio-system", "istio-base", s.Chart(stage.IstioOld, "base"))
	s.Install("istio-system", "istiod", s.Chart(stage.IstioOld, "istiod"), "--set=global.meshID=tenant-4711-private")
	const tuned = "valuesFrom: [{kind: Secret, name: tuning, valuesKey: id, targetPath: global.meshID}],"
	s.Apply(base("1.29.6"), istiod("1.29.6", tuned), holding("istio-system/tuning", "", "id", "tenant-4711-private"),
		namespace("shop", "labels: {istio-injection: enabled}"), deployment("shop/web", ""))
	s.Settle()
	other := fluxRelease("default/shop", "shop", "1.0.0", "")
	s.review(done, "--prune", base("1.29.6"), istiod("1.29.x", tuned), other, deployment("shop/web", "")).expectQuiet().expectNothingToDo()

	bump := s.review(done, "--as reader --as-group meshctl-readers", base("1.30.3"),
		istiod(">=1.29.0 <1.31.0", tuned+"values: {global: {hub: docker.io/istio}, meshConfig: {accessLogFile: /dev/stdout}},")).expectQuiet()
	expectContains(t, bump.Title, "from 1.29.6 to 1.30.3")
	expectContains(t, strings.Join(bump.settings(), "\n"), `accessLogFile: unset → "/dev/stdout"`)
	expectContains(t, fmt.Sprint(bump.Impact.Restarts), "istiod")
	s.review(done, "", base("1.30.3"), fluxRelease("istio-system/istiod", "istiod", "1.30.3", tuned)).
		expect(model.Warning, model.MissingPrerequisite, "dependsOn")

	s.review(refused, "", istiod("1.27.9", tuned)).expect(model.Blocker, model.VersionSkip)
	expectLacks(t, s.review(refused, "", istiod("1.29.6", "")).expect(model.Blocker, model.BreakingChange, "mesh ID").stdout+
		s.meshctl(done, "export --format flux --charts "+s.Charts).Document, "4711")
	bare := s.file("bare.yaml", "{apiVersion: meshctl/v1, kind: Installation, mesh: istio, version: 1.29.6, charts: '"+s.Charts+"'}")
	for line, code := range map[string]int{"diff": unhealthy, "apply --plan -v --allow gitops-managed": refused} {
		out := s.text(code, line+" "+bare)
		expectContains(t, out, "(masked")
		expectLacks(t, out, "4711")
	}
	s.review(refused, "", holding("istio-system/tuning", "", "id", "another")).
		expect(model.Blocker, model.BreakingChange, "mesh ID")
	s.review(refused, "", istiod("1.29.6", tuned+"storageNamespace: default,")).expect(model.Blocker, model.BreakingChange, "storageNamespace")
	s.review(refused, "", istiod("1.29.6", "valuesFrom: [{kind: ConfigMap, name: absent}],")).
		expect(model.Blocker, model.IncompleteScan, "ConfigMap istio-system/absent")
	s.review(refused, "", istiod("1.29.6", "values: {global: {meshID: '${MESH}'}},")).expect(model.Blocker, model.IncompleteScan, "MESH")
	s.meshctl(refused, "review "+s.objects(istiod("1.30.3", tuned))).expect(model.Blocker, model.IncompleteScan, "HelmRepository", "--charts")
	s.review(badUsage, "--prune")
	s.meshctl(badUsage, "review "+s.file("broken.yaml", "a: [\n"))
	gateway := s.review(done, "", fluxRelease("istio-system/edge", "gateway", "1.29.6", "")).expectQuiet()
	if len(gateway.Steps) != 1 || gateway.Steps[0].Action != plan.Install {
		t.Errorf("a gateway alone should be one install: %+v", gateway.Steps)
	}

	s.review(done, "", other).expectQuiet().expectNothingToDo()
	s.review(refused, "--prune", base("1.29.6")).expect(model.Blocker, model.MeshedWorkload, "shop/web")
	s.Kubectl("set image -n istio-system deployment/istiod discovery=mine.example/pilot:1.29.6")
	s.review(refused, "", base("1.30.3"), istiod("1.30.3", tuned)).expect(model.Blocker, model.HandEdit, "mine.example").
		expectCount(model.GitOpsManaged, 0)
}

func TestReviewOfARemovedPostRenderer(t *testing.T) {
	s := newScene(t)
	s.Apply(openCRD("HelmRelease", "helmreleases", "helm.toolkit.fluxcd.io", "v2", "Namespaced"))
	mirror := s.file("mirror", "#!/bin/sh\nsed -E '/^ *image: .*(pilot|istiod):/s|docker.io/istio/|corp.example/|'\n")
	s.Must(os.Chmod(mirror, 0o700))
	s.Install("istio-system", "istio-base", s.Chart(stage.IstioOld, "base"))
	s.Install("istio-system", "istiod", s.Chart(stage.IstioOld, "istiod"), "--post-renderer", mirror,
		"--set=global.hub=docker.io/istio")
	const hub = "values: {global: {hub: docker.io/istio}},"
	plain := fluxRelease("istio-system/istiod", "istiod", "1.29.6", hub)
	s.review(refused, "", plain).expect(model.Blocker, model.SettingLost, "corp.example")
	s.Apply(fluxRelease("istio-system/istiod", "istiod", "1.29.6",
		hub+"postRenderers: [{kustomize: {images: [{name: docker.io/istio/pilot, newName: corp.example/pilot}, "+
			"{name: docker.io/istio/istiod, newName: corp.example/istiod}]}}],"))
	expectContains(t, strings.Join(s.review(done, "", plain).expectQuiet().settings(), "\n"), `image: "corp.example/`)
}

func TestReviewKnowsWhatFluxDoesToCRDsAndIdentity(t *testing.T) {
	s := sampleScene(t)
	s.GatewayAPI()
	s.InstallLinkerd(stage.LinkerdOld)
	exported := s.meshctl(done, "export --format flux --charts "+s.Charts).Document
	expectContains(t, exported, "targetPath: identity.issuer.tls.keyPEM", "dependsOn", "https://helm.linkerd.io/edge")
	expectLacks(t, exported, "BEGIN ", "PLACEHOLDER")
	s.review(done, "", exported).expectQuiet()
	s.review(refused, "", strings.Replace(exported, "valuesFrom:", "ignored:", 1)).
		expect(model.Blocker, model.TrustAnchorChange, "identityTrustAnchorsPEM")

	charts := s.editedCharts(stage.Linkerd, "linkerd-crds/crds/more.yaml", crd("More", "policy.linkerd.io", "", "v1"))
	next := strings.ReplaceAll(exported, "2026.5.5", "2026.8.3")
	s.meshctl(done, "review --charts "+charts+" "+s.objects(next)).expectCount(model.MissingPrerequisite, 0)
	s.meshctl(refused, "review --charts "+charts+" "+s.objects(strings.ReplaceAll(next, "CreateReplace", "Skip"))).
		expect(model.Blocker, model.MissingPrerequisite, "mores.policy.linkerd.io", "CreateReplace")

	s.Helm("upgrade -n linkerd linkerd-crds " + filepath.Join(s.editedCharts(stage.LinkerdOld, "linkerd-crds/templates/less.yaml",
		crd("Less", "policy.linkerd.io", "", "v1")), "linkerd-crds"))
	s.review(refused, "", next).expect(model.Blocker, model.CRDRemoval, "lesss.policy.linkerd.io", "Flux would delete").
		expectCount(model.CRDRemoval, 1)
}

func argoApplication(name, namespace, source, more string) string {
	return object("argoproj.io/v1alpha1", "Application", "default/"+name, "finalizers: [resources-finalizer.argocd.argoproj.io]",
		fmt.Sprintf("spec: {%s destination: {server: 'https://kubernetes.default.svc', namespace: %s}, %s}", more, namespace, source))
}

// sync does what Argo CD does: it renders a chart with no cluster, marks each object, and applies it.
func (s *scene) sync(name, namespace, chart string, flags ...string) {
	manifests := s.Helm("template --include-crds --no-hooks -n "+namespace+" "+name+" "+chart, flags...)
	s.Run(manifests, "kubectl", "apply", "--server-side", "--field-manager=argocd-controller", "-f", "-")
	s.Run(manifests, "kubectl", "annotate", "--field-manager=argocd-controller", "-f", "-", "argocd.argoproj.io/tracking-id="+name+":/Kind:/x")
	s.Settle()
}

func TestAMeshThatArgoCDRendered(t *testing.T) {
	s := newScene(t)
	s.Apply(openCRD("Application", "applications", "argoproj.io", "v1alpha1", "Namespaced"), namespace("istio-system", ""))
	source := func(chart, version, helm string) string {
		return fmt.Sprintf("source: {repoURL: 'https://istio.example', chart: %s, targetRevision: %s, helm: {%s}}", chart, version, helm)
	}
	const logging = "valuesObject: {meshConfig: {accessLogFile: /dev/stdout}}, parameters: [{name: global.meshID, value: corp}]"
	apps := func(version, helm string) []string {
		return []string{
			argoApplication("istio-base", "istio-system", source("base", version, ""), ""),
			argoApplication("mesh", "istio-system", source("istiod", version, helm), ""),
		}
	}
	s.Apply(apps("1.29.6", logging)...)
	t.Cleanup(func() {
		s.Kubectl(`patch applications istio-base mesh --type=merge -p {"metadata":{"finalizers":null}}`)
	})
	s.sync("istio-base", "istio-system", s.Chart(stage.IstioOld, "base"))
	s.sync("mesh", "istio-system", s.Chart(stage.IstioOld, "istiod"), "--set=meshConfig.accessLogFile=/dev/stdout,global.meshID=corp")
	s.Apply(namespace("shop", "labels: {istio-injection: enabled}"), deployment("shop/web", ""))
	s.Settle()

	charts := " --charts " + s.Charts
	expectContains(t, s.text(done, "status"), "1.29.6")
	s.meshctl(done, "check --strict")
	expectEqual(t, s.start("outdated -o json"+charts).finish(done, unhealthy).Outlook[0].Version, "1.29.6")
	expectContains(t, strings.Join(s.meshctl(done, "diff"+charts).expectQuiet().Notes, ""), "2 releases")
	exported := s.meshctl(done, "export"+charts).expectQuiet().Document
	expectContains(t, exported, "meshID: corp", "accessLogFile: /dev/stdout", "release: mesh")
	s.meshctl(done, "diff "+s.file("mesh.yaml", exported)).expectQuiet()
	s.review(done, "", s.meshctl(done, "export --format argocd"+charts).Document).expectQuiet().expectNothingToDo()

	s.review(done, "--prune", apps("1.29.6", logging)...).expectQuiet().expectNothingToDo()
	bump := s.review(done, "", apps("1.30.3", "parameters: [{name: global.meshID, value: corp}]")...).
		expect(model.Warning, model.MissingPrerequisite, "sync wave").expectCount(model.OwnershipConflict, 0)
	expectContains(t, strings.Join(bump.settings(), "\n"), `accessLogFile: "/dev/stdout" → unset`)
	s.review(refused, "--prune", apps("1.29.6", "")[0]).expect(model.Blocker, model.MeshedWorkload, "shop/web")

	mirrored := strings.NewReplacer("istio.example", "mirror.example", "1.29.6", "1.30.3").Replace(apps("1.29.6", "")[0])
	expectContains(t, s.review(done, "", mirrored).Title, "base")
	s.review(refused, "", strings.Replace(apps("1.29.6", "")[1], "chart: istiod", "chart: ours", 1)).
		expect(model.Blocker, model.IncompleteScan, "by way of ours")

	checkout := t.TempDir()
	s.Must(os.Mkdir(filepath.Join(checkout, ".git"), 0o700))
	s.Must(os.WriteFile(filepath.Join(checkout, "app.yaml"), []byte(argoApplication("mesh", "istio-system",
		"sources: [{repoURL: 'https://istio.example', chart: istiod, targetRevision: 1.29.6, helm: {valueFiles: [$values/istiod.yaml]}}, "+
			"{repoURL: 'https://git.example/platform', ref: values}]", "")), 0o600))
	s.meshctl(refused, "review "+checkout+charts).expect(model.Blocker, model.IncompleteScan, "istiod.yaml")
	s.Must(os.WriteFile(filepath.Join(checkout, "istiod.yaml"), []byte("global: {meshID: other}"), 0o600))
	s.meshctl(refused, "review "+checkout+charts).expect(model.Blocker, model.BreakingChange, `"other"`)

	s.Kubectl("set image -n istio-system deployment/istiod discovery=mine.example/pilot:1.29.6")
	s.meshctl(unhealthy, "diff"+charts).expect(model.Error, model.HandEdit, "mine.example")
}

func TestArgoCDMakesNewCertificatesAtEachSync(t *testing.T) {
	s := newScene(t)
	s.Apply(openCRD("Application", "applications", "argoproj.io", "v1alpha1", "Namespaced"), namespace("kuma-system", ""))
	app := object("argoproj.io/v1alpha1", "Application", "default/kuma", "", "spec: {destination: {namespace: kuma-system}, "+
		"source: {repoURL: 'https://kuma.example', chart: kuma, targetRevision: 2.14.3}}")
	s.Apply(app)
	s.sync("kuma", "kuma-system", s.Chart(stage.Kuma, "kuma"))
	s.meshctl(done, "diff --charts "+s.Charts).expectQuiet()
	s.review(done, "", app).expect(model.Warning, model.WebhookCertificate, "each sync", "ignoreDifferences").expectNothingToDo()

	file := s.file("mesh.yaml", "apiVersion: meshctl/v1\nkind: Installation\nmesh: kuma\nversion: 2.14.3\ncharts: "+s.Charts)
	written := s.meshctl(done, "export --format argocd "+file).Document
	if s.review(done, "", written).expectQuiet(); !slices.Contains(strings.Fields(written), "ignoreDifferences:") {
		t.Errorf("the certificates should be ignored:\n%s", written)
	}
}

func TestOneApplicationWithSeveralCharts(t *testing.T) {
	s := newScene(t)
	s.Apply(openCRD("Application", "applications", "argoproj.io", "v1alpha1", "Namespaced"), namespace("istio-system", ""))
	app := func(version string, charts ...string) string {
		sources := ""
		for _, chart := range charts {
			sources += "{repoURL: 'https://mirror.example', chart: " + chart + ", targetRevision: " + version + "},"
		}
		return object("argoproj.io/v1alpha1", "Application", "default/mesh", "", "spec: {destination: {namespace: istio-system}, "+
			"syncPolicy: {automated: {prune: true}}, sources: ["+sources+"]}")
	}
	s.Apply(app("1.29.6", "base", "istiod"))
	s.sync("mesh", "istio-system", s.Chart(stage.IstioOld, "base"))
	s.sync("mesh", "istio-system", s.Chart(stage.IstioOld, "istiod"))
	s.Apply(object("networking.istio.io/v1", "VirtualService", "default/web", "", "spec: {hosts: [web.example]}"))
	s.meshctl(done, "diff --charts "+s.Charts).expectQuiet()
	expectContains(t, s.review(done, "", app("1.30.3", "base", "istiod", "kiali")).expectCount(model.IncompleteScan, 0).Title, "from 1.29.6 to 1.30.3")
	s.review(refused, "", app("1.29.6", "istiod", "kiali")).expect(model.Blocker, model.CustomResources, "default/web")
}
