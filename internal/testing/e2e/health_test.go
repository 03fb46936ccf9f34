package e2e

import (
	"strings"
	"testing"

	"github.com/meshctl/meshctl/internal/testing/stage"
	"github.com/meshctl/meshctl/internal/testing/testcluster"
	"github.com/meshctl/meshctl/model"
)

func TestCheckJudgesTheIssuer(t *testing.T) {
	s := newScene(t)
	root, err := testcluster.NewAuthority("root")
	s.Must(err)
	must := func(a *testcluster.Authority, err error) *testcluster.Authority {
		s.Must(err)
		return a
	}
	issuer, leaf := must(root.Delegate("issuer", stage.NextYear())), must(root.Issue("leaf", stage.NextYear()))
	stranger := must(must(testcluster.NewAuthority("other root")).Delegate("issuer", stage.NextYear()))
	file := func(content []byte) string { return s.file("pem", string(content)) }
	s.InstallLinkerd(stage.Linkerd, "--set-file", "identityTrustAnchorsPEM="+file(root.Cert),
		"--set-file", "identity.issuer.tls.crtPEM="+file(issuer.Cert), "--set-file",
		"identity.issuer.tls.keyPEM="+file(issuer.Key))
	s.installIstio(stage.IstioOld)
	if res := s.meshctl(done, "check").expectQuiet(); res.Title != "Check istio 1.29.6 and linkerd edge-26.8.3" ||
		strings.Count(res.stdout, "got a proxy") != 2 {
		t.Fatalf("with two meshes: %s\n%s", res.Title, res)
	}
	for problem, pair := range map[string][2][]byte{
		"is not a CA": {leaf.Cert, leaf.Key}, "lacks its private key": {issuer.Cert, leaf.Key},
		"not signed by a trust anchor": {stranger.Cert, stranger.Key},
		"cannot be parsed":             {issuer.Cert[:200], issuer.Key},
	} {
		s.Apply(s.Kubectl("create secret generic -n linkerd linkerd-identity-issuer --dry-run=client -o yaml "+
			"--from-file crt.pem="+file(pair[0])+" --from-file key.pem="+file(pair[1])),
			s.Kubectl("create secret generic -n istio-system cacerts --dry-run=client -o yaml --from-file ca-cert.pem="+
				file(pair[0])+
				" --from-file ca-key.pem="+file(pair[1])+" --from-file root-cert.pem="+file(root.Cert)))
		s.meshctl(unhealthy, "check").expect(model.Error, model.InvalidIdentity, "linkerd-identity-issuer", problem).
			expect(model.Error, model.InvalidIdentity, "cacerts", problem)
		if problem != "cannot be parsed" {
			s.meshctl(refused, "upgrade linkerd --yes --allow invalid-identity"+s.from(stage.Linkerd)).
				expect(model.Blocker, model.InvalidIdentity, problem)
		}
	}
}

func TestDeadControlPlaneIsNeverHealthy(t *testing.T) {
	s := newScene(t)
	s.InstallLinkerd(stage.Linkerd)
	if m := s.meshctl(done, "status").Meshes[0]; !m.Ready || !m.Components[1].Ready {
		t.Fatalf("%+v", m)
	}
	s.Kubectl("patch deployment -n linkerd linkerd-identity -p",
		`{"spec":{"strategy":{"$retainKeys":["type"],"type":"Recreate"},"template":{"metadata":{"annotations":{"test/fault":"never-ready"}}}}}`)
	s.Eventually("no pod is ready", func() bool {
		return s.field("deployment -n linkerd linkerd-identity", ".status.readyReplicas") == ""
	})
	if m := s.meshctl(done, "status").Meshes[0]; m.Ready || m.Components[1].Ready ||
		m.Components[1].State != "deployed" || !m.Components[0].Ready {
		t.Fatalf("%+v", m)
	}
	expectContains(t, s.text(done, "status"), "READY", "deployed  no")
	for _, line := range []string{"check", "check linkerd"} {
		res := s.meshctl(unhealthy, line+" --as nobody").expect(model.Error, model.IncompleteScan, "deployments.apps")
		expectLacks(t, res.stdout, "no control plane here", "has a control plane", "meshctl install")
	}
}
