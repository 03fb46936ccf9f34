package e2e

import (
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-containerregistry/pkg/registry"

	"github.com/meshctl/meshctl/internal/testing/stage"
	"github.com/meshctl/meshctl/model"
)

func withPassword(next http.Handler) *httptest.Server {
	return httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if user, password, _ := request.BasicAuth(); user != "reader" || password != "hunter22" {
			w.Header().Set("WWW-Authenticate", `Basic realm="charts"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		next.ServeHTTP(w, request)
	}))
}

func TestChartsComeFromRepositoriesRegistriesAndArchives(t *testing.T) {
	s := newScene(t)
	s.GatewayAPI()
	archives := t.TempDir()
	for _, version := range []string{stage.LinkerdOld, stage.Linkerd} {
		s.Helm("package -d "+archives, s.Chart(version, "linkerd-crds"), s.Chart(version, "linkerd-control-plane"))
	}
	s.Helm("repo index " + archives)
	var unlisted atomic.Bool
	store := registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	repository := withPassword(http.FileServer(http.Dir(archives)))
	images := withPassword(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if unlisted.Load() && strings.HasSuffix(request.URL.Path, "/tags/list") {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		store.ServeHTTP(w, request)
	}))
	defer repository.Close()
	defer images.Close()
	host := strings.TrimPrefix(images.URL, "http://")
	s.env = []string{
		"HELM_REPOSITORY_CONFIG=" + filepath.Join(t.TempDir(), "repositories.yaml"),
		"HELM_REGISTRY_CONFIG=" + s.file("config.json",
			fmt.Sprintf(`{"auths": {%q: {"auth": %q}}}`,
				host, base64.StdEncoding.EncodeToString([]byte("reader:hunter22")))),
	}

	refusal := s.meshctl(failed, "install linkerd --plan --charts "+
		strings.Replace(repository.URL, "//", "//reader:wrong-password@", 1))
	expectContains(t, refusal.Error, "401", "--charts")
	expectLacks(t, refusal.stdout+refusal.stderr, "wrong-password")

	s.Run("", "helm", s.env[0], "repo", "add", "mesh", repository.URL, "--username", "reader", "--password", "hunter22")
	packages, _ := filepath.Glob(filepath.Join(archives, "*.tgz"))
	for _, archive := range packages {
		s.Run("", "helm", s.env[1], "push", "--plain-http", archive, "oci://"+host+"/charts")
	}
	for _, source := range []string{archives, repository.URL, "mesh", "oci://" + host + "/charts"} {
		expectContains(t, s.meshctl(done, "install linkerd --plan --charts "+source).stdout,
			"Install linkerd edge-26.8.3", "linkerd-crds 2026.8.3")
		expectContains(t, s.meshctl(done, "install linkerd --plan --version edge-26.5.5 --charts "+source).stdout,
			"Install linkerd edge-26.5.5", "linkerd-crds 2026.5.5")
	}
	// An index can point into a registry, and a registry need not list its tags.
	index, err := os.ReadFile(filepath.Join(archives, "index.yaml"))
	s.Must(err)
	pointing := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = w.Write(regexp.MustCompile(`(linkerd-[a-z-]+)-([0-9.]+)\.tgz`).
			ReplaceAll(index, []byte("oci://"+host+"/charts/$1:$2")))
	}))
	defer pointing.Close()
	s.meshctl(done, "install linkerd --plan --charts "+pointing.URL)
	unlisted.Store(true)
	expectContains(t, s.meshctl(done, "install linkerd --plan --version edge-26.5.5 --charts oci://"+host+"/charts").
		Title, "edge-26.5.5")
	unlisted.Store(false)

	s.meshctl(done, "install linkerd --yes --version 2026.5.5 --charts mesh")
	s.meshctl(done, "install linkerd --yes --charts mesh").expectNothingToDo()
	s.meshctl(done, "upgrade --yes --charts oci://"+host+"/charts")

	// The profile's own repository is out of reach, as it is offline.
	offline := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusBadGateway)
	}))
	defer offline.Close()
	s.env = append(s.env, "HTTPS_PROXY="+offline.URL)
	expectContains(t, s.meshctl(failed, "upgrade --plan").Error, "helm.linkerd.io/edge", "use --charts")
}

func TestDownloadStopsAtAnInterruptAndAtTheTimeout(t *testing.T) {
	s := newScene(t)
	asked, release := make(chan struct{}, 2), make(chan struct{})
	silent := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		asked <- struct{}{}
		<-release
	}))
	defer silent.Close()
	defer close(release)
	run := s.start("install linkerd --yes -o json --charts " + silent.URL)
	<-asked
	s.Must(run.Process.Signal(os.Interrupt))
	expectContains(t, run.finish(failed).Error, "interrupted")
	expectContains(t, s.meshctl(failed, "install linkerd --yes --timeout 1s --charts "+silent.URL).Error,
		"timed out after 1s")
}

func TestChartsOfAStableLinkerdArePairedByTheProfile(t *testing.T) {
	s := sampleScene(t)
	folder := s.editedCharts(stage.LinkerdStable)
	s.Must(errors.Join(stage.Stamp(filepath.Join(folder, "linkerd-control-plane"), "1.16.11", "stable-2.14.10"),
		stage.Stamp(filepath.Join(folder, "linkerd-crds"), "1.6.1", `""`)))
	install := "install linkerd --plan --version 2.14.10 --charts " + folder
	expectContains(t, s.meshctl(badUsage, install).Error, "1.8.0", "--chart-version")
	expectContains(t, s.meshctl(done, install+" --chart-version crds:1.6.1").expectQuiet().stdout,
		"Install linkerd stable-2.14.10", "linkerd-crds 1.6.1")
	s.Must(stage.Stamp(filepath.Join(folder, "linkerd-control-plane"), "1.17.0", "stable-2.15.0"))
	s.meshctl(done, "install linkerd --plan --charts "+folder).
		expect(model.Warning, model.GuessedVersion, "linkerd-crds 1.6.1", "--chart-version crds:")
}

func TestRetiredComponentSaysHowToRemoveIt(t *testing.T) {
	s := newScene(t)
	s.InstallLinkerd(stage.LinkerdOld)
	s.Install("linkerd-jaeger", "jaeger", s.chartOf("linkerd-jaeger", configMap("linkerd-jaeger/collector", "")))
	upgrade := "upgrade --plan" + s.from(stage.Linkerd)
	s.meshctl(refused, upgrade).expect(model.Blocker, model.Retired, "edge-25.10.1",
		"meshctl uninstall --release linkerd-jaeger/jaeger")
	s.meshctl(done, upgrade+" --allow retired")
}

func TestIstioLeavesItsRetiredRegistry(t *testing.T) {
	s := newScene(t)
	const retired = "registry.istio.io/release"
	folder := s.Chart(stage.Istio)
	if s.Charts == samples {
		folder = s.editedCharts(stage.Istio, "istiod/values.yaml", "global: {hub: "+retired+"}")
	}
	image := func() string {
		return s.field("deployment -n istio-system istiod", ".spec.template.spec.containers[0].image")
	}
	expectLacks(t, s.meshctl(done, "install istio --plan --set global.hub=mirror.example --charts "+folder).stdout,
		"is retired")
	expectContains(t, s.meshctl(done, "install istio --yes --with ztunnel --charts "+folder).expectQuiet().stdout,
		"global.hub=docker.io/istio")
	expectContains(t, image(), "docker.io/istio/")
	s.meshctl(done, "check").expectQuiet()

	// At the same version, nobody has asked for other images.
	s.Helm("upgrade --reset-values -n istio-system istiod " + filepath.Join(folder, "istiod"))
	s.Settle()
	s.meshctl(done, "upgrade --yes --set meshConfig.accessLogFile=/dev/stdout --charts "+folder).
		expect(model.Warning, model.Retired, retired)
	expectContains(t, image(), retired)
	s.meshctl(done, "check").expect(model.Warning, model.Retired, "Deployment istio-system/istiod",
		"global.hub=docker.io/istio")

	offline := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusBadGateway)
	}))
	defer offline.Close()
	s.env = append(s.env, "HTTPS_PROXY="+offline.URL)
	expectContains(t, s.meshctl(failed, "upgrade --plan").Error, "blob.istio.io")
}

func TestPlanRendersWithTheServersWholeVersion(t *testing.T) {
	s := sampleScene(t)
	s.through(func(w http.ResponseWriter, request *http.Request, next http.Handler) {
		if request.URL.Path == "/version" {
			_, _ = io.WriteString(w, `{"major":"1","minor":"34","gitVersion":"v1.34.3-gke.100"}`)
			return
		}
		next.ServeHTTP(w, request)
	})
	folder := s.editedCharts(stage.Kuma, "kuma/templates/platform.yaml",
		object("v1", "ConfigMap", "kuma-system/platform", "",
			"data: {version: {{ .Capabilities.KubeVersion.GitVersion }} }"))
	s.meshctl(done, "install kuma --yes --charts "+folder)
	s.expectField("configmap -n kuma-system platform", ".data.version", "v1.34.3-gke.100")
	s.meshctl(done, "upgrade --yes --charts "+folder).expectNothingToDo()
}

func TestGatewayAPIMustBeNewEnough(t *testing.T) {
	s := newScene(t)
	route := func(kind, bundle, version string) string {
		return strings.Replace(crd(kind, "gateway.networking.k8s.io", "", version), ", }",
			", annotations: {api-approved.kubernetes.io: unapproved, gateway.networking.k8s.io/bundle-version: "+
				bundle+"}}", 1)
	}
	s.Apply(route("HTTPRoute", "v0.7.1", "v1beta1"), route("TLSRoute", "v1.4.0", "v1alpha2"))
	s.meshctl(refused, "install linkerd --yes"+s.from(stage.Linkerd)).
		expect(model.Blocker, model.MissingPrerequisite, "httproutes", "to serve v1")
	s.installIstio(stage.IstioOld)
	s.meshctl(done, "upgrade --plan"+s.from(stage.Istio)).expectQuiet()
	s.Apply(object("gateway.networking.k8s.io/v1alpha2", "TLSRoute", "default/db", "", ""))
	s.meshctl(refused, "upgrade --yes"+s.from(stage.Istio)).
		expect(model.Blocker, model.MissingPrerequisite, "tlsroutes", "1.5.0", "1 instance")
}

func TestHelmsLimitOnHistoryIsHonoured(t *testing.T) {
	s := sampleScene(t)
	s.Install("kuma-system", "kuma", s.Chart(stage.Kuma, "kuma"))
	s.env = []string{"HELM_MAX_HISTORY=2"}
	for _, value := range []string{"a", "b"} {
		s.meshctl(done, "upgrade --yes --set hookAnnotations.round="+value+s.from(stage.Kuma))
	}
	s.expectField("secrets -n kuma-system -l owner=helm", ".items[*].metadata.labels.version", "2 3")
	s.env = []string{"HELM_MAX_HISTORY=many"}
	s.meshctl(badUsage, "upgrade --plan"+s.from(stage.Kuma))
}
