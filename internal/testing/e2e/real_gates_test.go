//go:build real

package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/meshctl/meshctl/internal/testing/stage"
	"github.com/meshctl/meshctl/model"
)

func TestRealGateTakesAHarmfulUpgradeBack(t *testing.T) {
	s := newRealScene(t, promptly)
	s.plugIn("corp")
	traffic := s.meshWithTraffic(stage.IstioOld)
	was := s.inForce()
	counter := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = fmt.Fprint(w, traffic.Tally().Failed)
	}))
	defer counter.Close()

	// With this value istiod overlooks its CA and makes another. Every pod is ready all the same.
	res := s.meshctl(failed, "upgrade istio --version 1.30.3 --restart --yes --timeout 4m --soak 10s --on-failure abort "+
		"--set istiod:env.ROOT_CA_DIR=/absent"+s.from(stage.Istio),
		`--gate=failed=$(curl --silent `+counter.URL+`); echo "$failed handshakes failed"; [ "$failed" = 0 ]`).
		expect(model.Error, model.GateFailed, "after wave 1", "handshakes failed")
	if !res.TakenBack {
		t.Fatal(res)
	}
	s.expectProxies("shop", "web", "1.29.6")
	s.expectProxies("istio-ingress", "edge", "1.29.6")
	since := traffic.Tally()
	s.Eventually("handshakes succeed again", func() bool {
		if now := traffic.Tally(); now.Failed > since.Failed {
			since = now
		}
		return traffic.Tally().Made > since.Made+100
	})
	t.Logf("a harmful upgrade and its way back: %d of %d handshakes failed", since.Failed, traffic.Tally().Made)
	s.expectInForce(was, true, true)
}
