package testcluster

import (
	"crypto/tls"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"

	"k8s.io/client-go/rest"
)

// Proxy stands between a client and the API server, to delay requests or to break them.
type Proxy struct {
	Kubeconfig string
	server     *httptest.Server
}

// Interference decides the fate of one request. next passes it on to the API server.
type Interference func(w http.ResponseWriter, request *http.Request, next http.Handler)

// NewProxy starts a proxy on loopback, with a kubeconfig for the operator.
func (c *Cluster) NewProxy(interfere Interference) (*Proxy, error) {
	target, err := url.Parse(c.Config.Host)
	if err != nil {
		return nil, err
	}
	quiet := log.New(io.Discard, "", 0)
	forward := httputil.NewSingleHostReverseProxy(target)
	forward.FlushInterval, forward.ErrorLog = -1, quiet
	if forward.Transport, err = rest.TransportFor(rest.AnonymousClientConfig(c.Config)); err != nil {
		return nil, err
	}
	certificate, err := c.Serving("127.0.0.1")
	if err != nil {
		return nil, err
	}
	folder, err := os.MkdirTemp(c.Dir, "proxy")
	if err != nil {
		return nil, err
	}
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		interfere(w, request, forward)
	}))
	server.EnableHTTP2, server.Config.ErrorLog = true, quiet
	server.TLS = &tls.Config{MinVersion: tls.VersionTLS12, Certificates: []tls.Certificate{*certificate}}
	server.StartTLS()
	p := &Proxy{Kubeconfig: filepath.Join(folder, "kubeconfig"), server: server}
	return p, c.writeKubeconfig(p.Kubeconfig, server.URL, OperatorToken)
}

// Close ends the proxy and its connections.
func (p *Proxy) Close() {
	p.server.CloseClientConnections()
	p.server.Close()
}
