package e2e

import (
	"crypto/tls"
	"encoding/base64"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/meshctl/meshctl/internal/testing/stage"
	"github.com/meshctl/meshctl/internal/testing/testcluster"
	"github.com/meshctl/meshctl/model"
)

// from is the flag that takes the charts from one of the folders.
func (s *scene) from(version string) string { return " --charts " + s.Chart(version) }

func (s *scene) issuer() string {
	return s.field("secret -n linkerd linkerd-identity-issuer", `.data.crt\.pem`) +
		s.field("configmap -n linkerd linkerd-identity-trust-roots", ".data")
}

// releases lists each release as helm sees it: name, revision, status.
func (s *scene) releases(helm string) string {
	var lines []string
	for line := range strings.Lines(s.Run("",
		helm, "list", "--all-namespaces", "--no-headers", "--deployed", "--failed", "--pending")) {
		fields := strings.Split(line, "\t")
		lines = append(lines, strings.Join(strings.Fields(fields[0]+" "+fields[2]+" "+fields[4]), " "))
	}
	return strings.Join(lines, ", ")
}

func (s *scene) expectReleases(want string) {
	s.t.Helper()
	if got := s.releases("helm"); got != want {
		s.t.Fatalf("releases: %s\nwant:     %s", got, want)
	}
}

// editedCharts copies a folder of sample charts, and adds a file to it for each pair of path and content.
func (s *scene) editedCharts(version string, additions ...string) string {
	folder := s.t.TempDir()
	s.Must(copyFolder(folder, filepath.Join(samples, version)))
	for i := 0; i < len(additions); i += 2 {
		path := filepath.Join(folder, additions[i])
		s.Must(os.MkdirAll(filepath.Dir(path), 0o700))
		s.Must(os.WriteFile(path, []byte(additions[i+1]), 0o600))
	}
	return folder
}

func TestLinkerdFromInstallThroughUpgradeToNothing(t *testing.T) {
	s := newScene(t)
	install := "install linkerd --with viz --set controllerLogLevel=debug --set viz:podAnnotations.team=mesh" +
		s.from(stage.LinkerdOld)
	s.meshctl(refused, install+" --yes").
		expect(model.Blocker, model.MissingPrerequisite, "httproutes.gateway.networking.k8s.io")
	s.GatewayAPI()
	s.mark()

	expectContains(t, s.meshctl(done, install+" --plan").stdout, "v1alpha1.tap.linkerd.io",
		"serviceprofiles.linkerd.io")
	res := s.meshctl(done, install+" --yes").expectQuiet()
	expectContains(t, strings.Join(res.Notes, " "), "got a proxy")
	key, err := os.ReadFile(res.AnchorKey)
	s.Must(err)
	if info, _ := os.Stat(res.AnchorKey); info.Mode().Perm() != 0o600 {
		t.Fatalf("the anchor's key has mode %v", info.Mode())
	}
	_, err = tls.X509KeyPair([]byte(s.field("configmap -n linkerd linkerd-identity-trust-roots",
		`.data.ca-bundle\.crt`)), key)
	s.Must(err)
	s.meshctl(done, "check").expectQuiet()
	s.meshctl(done, install+" --yes").expectNothingToDo()
	s.meshctl(done, "upgrade --yes"+s.from(stage.LinkerdOld)).expectNothingToDo()

	expectContains(t, s.meshctl(badUsage, "install linkerd --yes"+s.from(stage.Linkerd)).Error, "meshctl upgrade")

	issuer := s.issuer()
	s.Apply(deployment("default/web", injectLinkerd))
	s.Settle()
	expectContains(t, s.text(done, "upgrade --plan -v"+s.from(stage.Linkerd)), "-", "edge-26.8.3",
		"Deployment linkerd/linkerd-identity")
	res = s.meshctl(done, "upgrade --yes --set clusterDomain=cluster.local"+s.from(stage.Linkerd)).
		expect(model.Warning, model.ProxyOutdated, "default/web")
	expectContains(t, res.Notes[len(res.Notes)-1], "1 workload")
	expectContains(t, res.stdout, `"nudge:APIService.apiregistration.k8s.io/v1alpha1.tap.linkerd.io"`)
	expectContains(t, res.backup(), "linkerd-identity-issuer", "sh.helm.release.v1.linkerd-viz.v1")
	if s.issuer() != issuer {
		t.Fatal("the upgrade changed the identity")
	}
	expectContains(t, s.Helm("get values -n linkerd linkerd-control-plane")+
		s.Helm("get values -n linkerd-viz linkerd-viz"), "controllerLogLevel: debug", "team: mesh")
	const upgraded = "linkerd-control-plane 2 deployed, linkerd-crds 2 deployed, linkerd-viz 2 deployed"
	s.expectReleases(upgraded)
	if s.releases("helm4") != upgraded {
		t.Fatal("helm 4 sees:", s.releases("helm4"))
	}
	s.meshctl(refused, "upgrade --yes"+s.from(stage.LinkerdOld)).expect(model.Blocker, model.VersionSkip, "downgrade")

	s.Helm("rollback -n linkerd-viz linkerd-viz 1")
	s.Run("", "helm4", "upgrade", "-n", "linkerd-viz", "linkerd-viz", s.Chart(stage.Linkerd, "linkerd-viz"))
	s.Kubectl("delete deployment web --cascade=foreground")
	s.meshctl(done, "uninstall --yes")
	s.expectLeft()
}

func TestIstioFromHelm4IsUpgradedAndGivenACanary(t *testing.T) {
	s := newScene(t)
	s.Run("", "helm4", "install", "--create-namespace", "-n", "istio-system", "istio-base",
		s.Chart(stage.IstioOld, "base"))
	s.Run("", "helm4", "install", "-n", "istio-system", "istiod", s.Chart(stage.IstioOld, "istiod"), "--set",
		"podAnnotations.team=mesh")
	s.Settle()

	s.meshctl(done, "upgrade istio --yes --with gateway"+s.from(stage.Istio))
	s.expectReleases("istio-base 2 deployed, istio-ingress 1 deployed, istiod 2 deployed")
	s.meshctl(done, "upgrade istio --yes"+s.from(stage.Istio)).expectNothingToDo()

	s.meshctl(done, "upgrade istio --revision canary --yes"+s.from(stage.Istio))
	s.expectReleases("istio-base 2 deployed, istio-ingress 1 deployed, istiod 2 deployed, istiod-canary 1 deployed")
	expectContains(t, s.Helm("get values -n istio-system istiod-canary"), "team: mesh", "revision: canary")
	s.meshctl(badUsage, "upgrade istio --yes"+s.from(stage.Istio))
	expectLacks(t, s.meshctl(done, "upgrade istio --plan --revision default --allow version-skip"+
		s.from(stage.IstioOld)).stdout, "upgrade:istio-system/istio-base")
	if notes := s.meshctl(done, "check istio").expectQuiet().
		Notes; strings.Count(strings.Join(notes, " "), "injects:") != 2 {
		t.Fatalf("each revision should be proved: %q", notes)
	}

	// Only the first is misled: the second gets what it names, and without its other label the third would get no
	// proxy.
	both := func(name, revision string) string {
		return namespace(name, "labels: {istio-injection: enabled, istio.io/rev: "+revision+"}")
	}
	s.Apply(both("shop", "canary"), both("blog", "default"), both("wiki", "retired"),
		namespace("moved", "labels: {istio.io/rev: canary}"))
	for _, line := range []string{"check istio", "restart istio --yes"} {
		s.meshctl(done, line).expectCount(model.RevisionIgnored, 1).
			expect(model.Warning, model.RevisionIgnored, "from revision default",
				"kubectl label namespace/shop istio-injection-")
	}
	s.meshctl(done, "restart istio --yes -n blog").expectQuiet()
	s.Kubectl("label namespace/shop istio-injection-")
	s.meshctl(done, "check istio").expectQuiet()
	s.Kubectl("delete namespace shop blog wiki moved")
	s.meshctl(done, "uninstall istio --yes").expectQuiet()
	s.expectLeft()
}

func TestGatewayAndNodeProxyFollowTheirRevision(t *testing.T) {
	s := newScene(t)
	s.meshctl(done, "install istio --revision old --with gateway,ztunnel --yes"+s.from(stage.IstioOld))
	expectRevision := func(want string) {
		s.expectField("deployment -n istio-ingress istio-ingress", `.spec.template.metadata.labels.istio\.io/rev`, want)
		s.expectField("daemonset -n istio-system ztunnel", `.spec.template.metadata.annotations.istio\.io/rev`, want)
	}
	expectRevision("old")
	notes := s.meshctl(done, "upgrade --revision new --set base:defaultRevision=new --yes"+s.from(stage.Istio)).Notes
	expectLacks(t, strings.Join(notes, " "), "Label their namespaces")
	expectRevision("old")

	const move = "upgrade istio --revision new --version 1.30.3 --with "
	s.meshctl(refused, "uninstall istio --revision old --yes").
		expect(model.Blocker, model.MeshedWorkload, "istio-ingress", move+"gateway").
		expect(model.Blocker, model.MeshedWorkload, "ztunnel", move+"ztunnel")
	s.meshctl(done, move+"gateway --yes"+s.from(stage.Istio))
	s.meshctl(done, move+"ztunnel --yes"+s.from(stage.Istio))
	expectRevision("new")
	s.meshctl(done, "uninstall istio --revision old --yes").expectQuiet()
}

func TestAmbientIstioAndKumaInstallAndGo(t *testing.T) {
	s := newScene(t)
	s.env = []string{"HELM_DRIVER=configmap"}
	for _, install := range []string{
		"install istio --with ztunnel" + s.from(stage.Istio), "install kuma" + s.from(stage.Kuma),
	} {
		s.meshctl(done, install+" --yes").expectQuiet()
		s.expectPresent("configmaps -A -l owner=helm")
		s.meshctl(done, install+" --yes").expectNothingToDo()
		s.meshctl(done, "uninstall --yes")
		s.expectLeft()
	}
}

func TestFailedInstallSaysWhyAndIsFinishedByARerun(t *testing.T) {
	s := newScene(t)
	install := "install linkerd --yes" + s.from(stage.LinkerdStable)
	res := s.meshctl(failed, install+" --timeout 3s --set podAnnotations."+testcluster.FaultAnnotation+"="+
		testcluster.Unschedulable).
		expect(model.Error, model.WorkloadUnready, "linkerd-identity", "Unschedulable")
	issuer := s.issuer()
	s.meshctl(failed, install+" --timeout 1s")

	again := s.meshctl(done, install+" --set podAnnotations."+testcluster.FaultAnnotation+"=none")
	if s.issuer() != issuer || again.AnchorKey != res.AnchorKey {
		t.Fatal("the rerun made another identity")
	}
	s.expectGone("configmaps -l meshctl.io/bookkeeping=run")
}

func TestInstallPreflight(t *testing.T) {
	s := newScene(t)
	s.GatewayAPI()
	install := "install linkerd --yes" + s.from(stage.LinkerdStable)
	flags := func(identity []string) string { return " " + strings.Join(identity, " ") }
	one, other := s.Identity(stage.NextYear()), s.Identity(stage.NextYear())

	expectContains(t, s.meshctl(badUsage, install+flags(s.Identity(time.Now().Add(-time.Hour)))).Error, "expired")
	expectContains(t, s.meshctl(badUsage, install+flags(one[:2])+flags(other[2:])).Error, "does not chain")
	expectContains(t, s.meshctl(badUsage, install+flags(one[:4])+flags(other[4:])).Error, "does not match")
	expectContains(t, s.meshctl(badUsage, install+flags(one[:2])).Error, "incomplete")
	expectContains(t, s.meshctl(badUsage, install+" --with vis").Error, `did you mean "viz"`)
	expectContains(t, s.meshctl(badUsage, install+" --set viz:a=b").Error, "--with viz")
	expectContains(t, s.meshctl(badUsage, install+" --set vis:a=b").Error, `did you mean "viz"`)
	expectContains(t, s.meshctl(badUsage, install+" --version 9.9.9").Error, "stable-2.14.10")
	broken := s.editedCharts(stage.LinkerdStable, "linkerd-control-plane/templates/bad.yaml",
		"\n{{ .Values.no.such.key }}")
	expectContains(t, s.meshctl(badUsage, "install linkerd --yes --charts "+broken).Error, "bad.yaml:2")
	future := s.editedCharts(stage.Kuma, "kuma/Chart.yaml",
		"{apiVersion: v2, name: kuma, version: 2.14.3, appVersion: 2.14.3, kubeVersion: '>=9.0.0'}")
	s.meshctl(refused, "install kuma --yes --charts "+future).
		expect(model.Blocker, model.MissingPrerequisite, "Kubernetes >=9.0.0")
	s.meshctl(refused, install+" --set identity.externalCA=true --set identity.issuer.scheme=kubernetes.io/tls").
		expect(model.Blocker, model.MissingPrerequisite, "linkerd-identity-issuer").
		expect(model.Blocker, model.MissingPrerequisite, "linkerd-identity-trust-roots")
	s.meshctl(done, "install linkerd --plan"+flags(one)+s.from(stage.LinkerdStable)).expectQuiet()

	s.installOperator("default", "squatter",
		object("rbac.authorization.k8s.io/v1", "ClusterRole", "linkerd-linkerd-identity", "", ""))
	s.Apply(namespace("linkerd", ""), configMap("linkerd/held", held),
		validators("dead", hook("dead", "gone/hook", "CREATE", "deployments", "")),
		validators("uncertified", hook("tls", "default/widget-operator", "CREATE", "serviceaccounts",
			"namespaceSelector: {matchExpressions: [{key: a, operator: DoesNotExist}]},")))
	s.Kubectl("delete --wait=false namespace linkerd")
	s.meshctl(refused, install+" --adopt").expect(model.Blocker, model.OwnershipConflict, "default/squatter").
		expect(model.Blocker, model.TerminatingObject, "Namespace linkerd").
		expect(model.Blocker, model.OrphanedWebhook, "dead.example.com").
		expect(model.Blocker, model.WebhookCertificate, "tls.example.com")
}

// linkerd/linkerd2#12232: installing overwrote a newer Gateway API.
func TestSharedCRDIsNeitherDowngradedNorAdopted(t *testing.T) {
	s := newScene(t)
	s.GatewayAPI()
	const routes = "crd httproutes.gateway.networking.k8s.io"
	annotations := s.field(routes, ".metadata.annotations")
	install := "install linkerd --adopt --yes" + s.from(stage.LinkerdStable)

	s.meshctl(done, install).expect(model.Info, model.SharedCRD, "httproutes.gateway")
	s.expectField(routes, ".metadata.annotations", annotations)
	s.expectField(routes, ".metadata.generation", "1")
	s.meshctl(done, install).expectNothingToDo()
}

// istio/istio#59630: moving to Helm meets ownership marks, then field managers.
func TestAdoptTakesOverInPlace(t *testing.T) {
	s := newScene(t)
	s.GatewayAPI()
	s.Apply(namespace("linkerd", ""), s.Helm("template -n linkerd linkerd-crds",
		s.Chart(stage.Linkerd, "linkerd-crds")))
	s.Apply(s.Helm("template -n linkerd linkerd --set controllerLogLevel=debug",
		append(s.Identity(stage.NextYear()), s.Chart(stage.Linkerd, "linkerd-control-plane"))...),
		serviceProfile("default/web.default.svc.cluster.local"))
	s.Settle()
	issuer, uid := s.issuer(), s.field("deployment -n linkerd linkerd-identity", ".metadata.uid")
	install := "install linkerd --yes" + s.from(stage.Linkerd)

	s.meshctl(refused, install).expect(model.Blocker, model.OwnershipConflict, "--adopt")
	s.meshctl(refused, install+" --adopt", s.Identity(stage.NextYear())...).
		expect(model.Blocker, model.TrustAnchorChange)
	res := s.meshctl(done, install+" --adopt")
	for _, request := range res.requests {
		if request.Verb == "delete" && request.Namespace != "default" {
			t.Fatalf("adoption deleted something: %+v", request)
		}
	}
	s.expectField("deployment -n linkerd linkerd-identity", ".metadata.uid", uid)
	if s.issuer() != issuer || res.AnchorKey != "" {
		t.Fatal("adoption changed the identity")
	}
	expectContains(t, s.field("configmap -n linkerd linkerd-config", ".data.values"), "controllerLogLevel: debug")
	s.expectPresent("serviceprofile web.default.svc.cluster.local")
	s.meshctl(done, "check").expectQuiet()
	s.Run("", "helm4", "upgrade", "--server-side=true", "--reuse-values", "-n", "linkerd", "linkerd-control-plane",
		s.Chart(stage.Linkerd, "linkerd-control-plane"), "--set", "controllerLogLevel=warn")
}

func TestSecretsNeverShowInAPlan(t *testing.T) {
	s := sampleScene(t)
	charts := s.editedCharts(stage.Kuma, "kuma/templates/credentials.yaml", `
{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {phrase: {{ .Values.phrase }}, random: {{ randAlphaNum 12 }} }}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {dsn: "db with {{ .Values.db.password }} or {{ .Values.phrase }}", level: {{ .Values.level }} }}`)
	s.meshctl(done, "install kuma --yes --set phrase=first-phrase,db.password=first-password,level=calm --charts "+
		charts)

	upgrade := "upgrade kuma --plan -v --set phrase=second-phrase,db.password=second-password,level=loud --charts " +
		charts
	for _, out := range []string{s.text(done, upgrade), s.meshctl(done, upgrade).stdout} {
		expectContains(t, out, "level: calm", "level: loud", "masked", "Secret")
		expectLacks(t, out, "-phrase", "-password", base64.StdEncoding.EncodeToString([]byte("second-phrase")))
	}
}
