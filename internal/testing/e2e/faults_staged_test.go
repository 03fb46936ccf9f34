package e2e

import (
	"strings"

	"github.com/meshctl/meshctl/internal/testing/stage"
)

// stagedScenarios are like faultScenarios, but take too long to run through a rough API server as well.
var stagedScenarios = map[string]func(*scene, interruption){
	"rotate": func(s *scene, run interruption) {
		s.linkerdWithShop()
		s.keepTrust()
		old := s.anchors()
		run(s, "rotate anchor --yes")
		if now := s.anchors(); strings.Count(now, "BEGIN") != 1 || now == old {
			s.t.Fatalf("the anchors are:\n%s", now)
		}
		s.expectSameIdentity(s.issuer())
		s.meshctl(done, "diff")
	},
	"rotate-abort": func(s *scene, run interruption) {
		s.linkerdWithShop()
		s.keepTrust()
		before := s.issuer()
		s.meshctl(done, "rotate anchor --yes --until switch-issuer")
		run(s, "rotate anchor --yes --abort")
		s.expectSameIdentity(before)
		s.meshctl(done, "diff")
	},
	"migrate": func(s *scene, run interruption) {
		s.linkerdBesideIstio()
		s.keepOneProxy("shop")
		run(s, toIstio)
		s.expectProxy("istio-proxy", "shop/web", "shop/twice")
		s.meshctl(done, "status").expectQuiet()
		s.meshctl(done, "check").expectQuiet()
	},
	"migrate-abort": func(s *scene, run interruption) {
		s.linkerdBesideIstio()
		s.keepOneProxy("shop")
		before := s.marks("shop")
		s.meshctl(done, toIstio+" --until shop")
		run(s, toIstio+" --abort")
		s.expectProxy("linkerd-proxy", "shop/web", "shop/twice")
		if after := s.marks("shop"); after != before {
			s.t.Fatalf("the marks are\n%s\nand were\n%s", after, before)
		}
		s.meshctl(done, "status").expectQuiet()
	},
	"canary": func(s *scene, run interruption) {
		s.istioWithShop(stage.IstioOld, false)
		run(s, "upgrade istio --canary --yes"+s.from(stage.Istio))
		s.expectOnlyRevision("1-30-3", "istiod-1-30-3")
	},
	"canary-abort": func(s *scene, run interruption) {
		s.istioWithShop(stage.IstioOld, false)
		s.meshctl(done, "upgrade istio --canary --yes --until move"+s.from(stage.Istio))
		run(s, "upgrade istio --canary --yes --abort")
		s.expectOnlyRevision("default", "istiod")
	},
}

func (s *scene) expectOnlyRevision(revision, istiod string) {
	s.t.Helper()
	s.Apply(deployment("shop/new", ""))
	s.Settle()
	s.expectRevision(revision, "shop/web", "shop/new")
	s.expectField("deployments -n istio-system", ".items[*].metadata.name", istiod)
	s.expectField("validatingwebhookconfiguration istiod-default-validator", ".webhooks[0].clientConfig.service.name",
		istiod)
	for _, command := range []string{"status", "check", "diff"} {
		s.meshctl(done, command).expectQuiet()
	}
}
