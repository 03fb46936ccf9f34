package e2e

import (
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/meshctl/meshctl/internal/testing/stage"
	"github.com/meshctl/meshctl/internal/testing/testcluster"
)

// editedKubeconfig copies a kubeconfig with a change, and returns the copy's path.
func (s *scene) editedKubeconfig(path string, edit func(*clientcmdapi.Cluster, *clientcmdapi.AuthInfo)) string {
	config, err := clientcmd.LoadFromFile(path)
	s.Must(err)
	edit(config.Clusters[testcluster.ContextName], config.AuthInfos[testcluster.ContextName])
	path = filepath.Join(s.t.TempDir(), "kubeconfig")
	s.Must(clientcmd.WriteToFile(*config, path))
	return path
}

func idToken(ends time.Time) string {
	return "e30." + base64.RawURLEncoding.EncodeToString(fmt.Appendf(nil, `{"exp":%d}`, ends.Unix())) + ".c2lnbmVk"
}

func TestExpiredOIDCTokenIsRefreshedAndSaved(t *testing.T) {
	s := newScene(t)
	fresh := idToken(time.Now().Add(time.Hour))
	issuer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		if request.FormValue("refresh_token") == "refresh-me" {
			_, _ = fmt.Fprintf(w, `{"access_token": "unused", "id_token": %q}`, fresh)
		} else {
			_, _ = fmt.Fprintf(w, `{"token_endpoint": "http://%s/token"}`, request.Host)
		}
	}))
	defer issuer.Close()
	// The proxy stands in for an API server that trusts the issuer.
	proxy, err := s.NewProxy(func(w http.ResponseWriter, request *http.Request, next http.Handler) {
		if request.Header.Get("Authorization") == "Bearer "+fresh {
			request.Header.Set("Authorization", "Bearer "+testcluster.OperatorToken)
		}
		next.ServeHTTP(w, request)
	})
	s.Must(err)
	defer proxy.Close()
	kubeconfig := s.editedKubeconfig(proxy.Kubeconfig, func(_ *clientcmdapi.Cluster, user *clientcmdapi.AuthInfo) {
		user.Token = ""
		user.AuthProvider = &clientcmdapi.AuthProviderConfig{Name: "oidc", Config: map[string]string{
			"idp-issuer-url": issuer.URL, "client-id": "kubernetes", "id-token": idToken(time.Now().Add(-time.Hour)),
			"refresh-token": "refresh-me",
		}}
	})

	res := s.meshctl(done, "status -v --kubeconfig "+kubeconfig)
	expectLacks(t, res.stdout+res.stderr, fresh, "refresh-me")
	expectContains(t, s.Kubectl("config view --raw --kubeconfig "+kubeconfig), fresh)
}

func TestEveryRequestGoesThroughTheProxy(t *testing.T) {
	s := newScene(t)
	s.GatewayAPI()
	// Nothing listens at the address in the kubeconfig, and Go never proxies one on loopback by the environment.
	const unreachable = "cluster.invalid:6443"
	var tunnels atomic.Int64
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		server, err := net.Dial("tcp", strings.TrimPrefix(s.Config.Host, "https://"))
		if err != nil || request.Method != http.MethodConnect || request.Host != unreachable {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		tunnels.Add(1)
		client, _, _ := http.NewResponseController(w).Hijack()
		_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n")
		go func() {
			_, _ = io.Copy(server, client)
			_ = server.Close()
		}()
		_, _ = io.Copy(client, server)
		_ = client.Close()
	}))
	defer proxy.Close()
	behind := func(proxyURL string) string {
		return " --kubeconfig " + s.editedKubeconfig(s.Kubeconfig,
			func(cluster *clientcmdapi.Cluster, _ *clientcmdapi.AuthInfo) {
				cluster.Server = "https://" + unreachable
				cluster.TLSServerName = "127.0.0.1"
				cluster.ProxyURL = proxyURL
			})
	}

	s.meshctl(done, "install linkerd --yes"+s.from(stage.LinkerdStable)+behind(proxy.URL))
	before := tunnels.Load()
	s.env = []string{"HTTPS_PROXY=" + proxy.URL}
	s.meshctl(done, "uninstall --yes"+behind(""))
	if before == 0 || tunnels.Load() == before {
		t.Fatalf("%d tunnels by the kubeconfig, and %d in all", before, tunnels.Load())
	}
}

func TestHelmsVariablesAreHonoured(t *testing.T) {
	s := newScene(t)
	s.env = []string{"HELM_NAMESPACE=mesh"}
	s.meshctl(done, "install kuma --yes"+s.from(stage.Kuma))
	s.expectPresent("secret -n mesh sh.helm.release.v1.kuma.v1")
	expectContains(t, s.meshctl(done, "uninstall --release kuma --plan").Title, "mesh/kuma")
	expectContains(t, s.meshctl(done, "uninstall --release kumma --plan").Notes[0], "not installed",
		"Did you mean kuma?")
	expectContains(t, s.meshctl(done, "uninstall --release default/kuma --plan").Notes[0], "not installed",
		"in namespace mesh")

	s.env = []string{"HELM_NAMESPACE=elsewhere", "KUBECONFIG=" + s.file("empty", ""),
		"HELM_KUBEAPISERVER=" + s.Config.Host,
		"HELM_KUBECAFILE=" + s.file("ca.crt", string(s.Config.CAData)), "HELM_KUBETOKEN=" + testcluster.OperatorToken}
	expectContains(t, s.meshctl(done, "uninstall --plan").Title, "Uninstall kuma")
	s.env = append(s.env, "HELM_KUBEASUSER=nobody")
	expectContains(t, s.meshctl(failed, "status").Error, "incomplete")
}
