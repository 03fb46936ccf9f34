package e2e

import (
	"encoding/base64"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/registry"

	"github.com/meshctl/meshctl/internal/stage"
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
	repository, images := withPassword(http.FileServer(http.Dir(archives))), withPassword(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer repository.Close()
	defer images.Close()
	host := strings.TrimPrefix(images.URL, "http://")
	s.env = []string{
		"HELM_REPOSITORY_CONFIG=" + filepath.Join(t.TempDir(), "repositories.yaml"),
		"HELM_REGISTRY_CONFIG=" + s.file("config.json", fmt.Sprintf(`{"auths": {%q: {"auth": %q}}}`, host, base64.StdEncoding.EncodeToString([]byte("reader:hunter22")))),
	}

	refusal := s.meshctl(failed, "install linkerd --plan --charts "+strings.Replace(repository.URL, "//", "//reader:wrong-password@", 1))
	expectContains(t, refusal.Error, "401", "--charts")
	expectLacks(t, refusal.stdout+refusal.stderr, "wrong-password")

	s.Run("", "helm", s.env[0], "repo", "add", "mesh", repository.URL, "--username", "reader", "--password", "hunter22")
	packages, _ := filepath.Glob(filepath.Join(archives, "*.tgz"))
	for _, archive := range packages {
		s.Run("", "helm", s.env[1], "push", "--plain-http", archive, "oci://"+host+"/charts")
	}
	for _, source := range []string{archives, repository.URL, "mesh", "oci://" + host + "/charts"} {
		expectContains(t, s.meshctl(done, "install linkerd --plan --charts "+source).stdout, "Install linkerd edge-26.8.3", "linkerd-crds 2026.8.3")
		expectContains(t, s.meshctl(done, "install linkerd --plan --version edge-26.5.5 --charts "+source).stdout, "Install linkerd edge-26.5.5", "linkerd-crds 2026.5.5")
	}
	s.meshctl(done, "install linkerd --yes --version 2026.5.5 --charts mesh")
	s.meshctl(done, "install linkerd --yes --charts mesh").expectNothingToDo()
	s.meshctl(done, "upgrade --yes --charts oci://"+host+"/charts")

	// The profile's own repository is out of reach, as it is offline.
	offline := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) }))
	defer offline.Close()
	s.env = append(s.env, "HTTPS_PROXY="+offline.URL)
	expectContains(t, s.meshctl(failed, "upgrade --plan").Error, "helm.linkerd.io/edge", "use --charts")
}
