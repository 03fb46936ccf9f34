package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/meshctl/meshctl/internal/testing/stage"
	"github.com/meshctl/meshctl/model"
)

// certificate is a CA that cert-manager keeps in a Secret of the same name.
func certificate(path, commonName, issuerRef string) string {
	return object("cert-manager.io/v1", "Certificate", path, "", fmt.Sprintf(
		"spec: {secretName: %s, commonName: %s, isCA: true, duration: 8760h, privateKey: {algorithm: ECDSA}, issuerRef: {%s}}",
		baseName(path), commonName, issuerRef))
}

func (s *scene) awaitCertificates() {
	s.Kubectl("wait --for=condition=Ready --timeout=2m certificates --all -A")
}

func (s *scene) certificateIn(secret string) string {
	return s.field("secret -n "+secret, `.data.tls\.crt`)
}

const trustBundle = "bundle linkerd-identity-trust-roots"

// linkerdAsInItsGuide has cert-manager, which must be running, write the anchor and the issuer, and trust-manager the
// bundle: from the anchor, and from a copy of the one before.
func (s *scene) linkerdAsInItsGuide() {
	s.actAsTrustManager()
	s.Apply(namespace("linkerd", ""), object("cert-manager.io/v1", "Issuer", "cert-manager/self", "", "spec: {selfSigned: {}}"),
		object("cert-manager.io/v1", "ClusterIssuer", "linkerd", "", "spec: {ca: {secretName: anchor}}"),
		certificate("cert-manager/anchor", "root.linkerd.cluster.local", "name: self"),
		certificate("linkerd/linkerd-identity-issuer", "identity.linkerd.cluster.local", "name: linkerd, kind: ClusterIssuer"))
	s.awaitCertificates()
	s.Apply(object("v1", "Secret", "cert-manager/previous", "", "data: "+s.field("secret -n cert-manager anchor", ".data")),
		object("trust.cert-manager.io/v1alpha1", "Bundle", "linkerd-identity-trust-roots", "",
			"spec: {sources: [{secret: {name: anchor, key: tls.crt}}, {secret: {name: previous, key: tls.crt}}]}"))
	s.Eventually("the bundle is written", func() bool { return s.exists("configmap -n linkerd linkerd-identity-trust-roots") })
	s.Install("linkerd", "linkerd-crds", s.Chart(stage.Linkerd, "linkerd-crds"))
	s.Install("linkerd", "linkerd-control-plane", s.Chart(stage.Linkerd, "linkerd-control-plane"),
		"--set", "identity.externalCA=true,identity.issuer.scheme=kubernetes.io/tls")
	s.Apply(namespace("shop", "annotations: {"+injectLinkerd+"}"), deployment("shop/web", ""))
	s.Settle()
}

// rotateLinkerdThroughCertManager runs against the model and against the real controller.
func rotateLinkerdThroughCertManager(s *scene) {
	s.linkerdAsInItsGuide()
	s.keepTrust()
	const issuer = "linkerd linkerd-identity-issuer"
	anchors, sources, first := s.anchors(), s.field(trustBundle, ".spec"), s.certificateIn(issuer)
	s.meshctl(done, "check").expectQuiet()
	s.meshctl(done, "rotate issuer --yes").expectQuiet()
	if s.certificateIn(issuer) == first || s.anchors() != anchors {
		s.t.Fatal("not just the issuer has changed")
	}

	s.meshctl(done, "rotate anchor --yes --until switch-issuer").expectQuiet()
	s.meshctl(done, "check").expectQuiet()
	s.meshctl(done, "rotate anchor --yes --abort")
	if s.anchors() != anchors {
		s.t.Fatal("the old anchor has not come back alone")
	}

	s.Kubectl("patch --type=json " + trustBundle + ` -p [{"op":"remove","path":"/spec/sources/1"}]`)
	sources = strings.Replace(sources, `,{"secret":{"key":"tls.crt","name":"previous"}}`, "", 1)
	s.meshctl(done, "rotate anchor --yes").expectQuiet()
	if now := s.anchors(); strings.Count(now, "BEGIN") != 1 || now == anchors {
		s.t.Fatalf("the anchors are:\n%s", now)
	}
	s.expectField(trustBundle, ".spec", sources)
	s.expectNoJob()
	s.meshctl(done, "check").expectQuiet()
	s.expectReleases("linkerd-control-plane 1 deployed, linkerd-crds 1 deployed")
}

func TestLinkerdIsRotatedThroughCertManager(t *testing.T) {
	s := sampleScene(t)
	s.actAsCertManager()
	rotateLinkerdThroughCertManager(s)
}

func TestGitAndRenewalsOfCertManager(t *testing.T) {
	s := sampleScene(t)
	s.actAsCertManager()
	s.linkerdAsInItsGuide()
	setStatus := func(status string) {
		s.Kubectl("patch certificate -n cert-manager anchor --subresource=status --type=merge -p", "status: "+status)
	}
	setStatus("{renewalTime: " + time.Now().AddDate(0, 0, 7).UTC().Format(time.RFC3339) + "}")
	s.meshctl(done, "check").expectQuiet()
	s.Kubectl("patch --type=json " + trustBundle + ` -p [{"op":"remove","path":"/spec/sources/0"}]`)
	s.meshctl(done, "check").expect(model.Warning, model.CertificateExpiry, "will renew", "meshctl rotate anchor")
	old := s.certificateIn("cert-manager anchor")
	setStatus(`{conditions: [{type: Issuing, status: "True"}]}`)
	s.Eventually("the anchor is renewed", func() bool { return s.certificateIn("cert-manager anchor") != old })
	s.meshctl(unhealthy, "check").expect(model.Error, model.CertificateExpiry, "no proxy trusts the new one")
	s.meshctl(refused, "rotate issuer --yes").expect(model.Blocker, model.InvalidIdentity, "rotate anchor")

	s.keepTrust()
	s.Apply(openCRD("Kustomization", "kustomizations", "kustomize.toolkit.fluxcd.io", "v1", "Namespaced"))
	s.Apply(object("kustomize.toolkit.fluxcd.io/v1", "Kustomization", "default/trust", "", "spec: {}"))
	s.Kubectl("label " + trustBundle + " kustomize.toolkit.fluxcd.io/name=trust kustomize.toolkit.fluxcd.io/namespace=default")
	s.meshctl(refused, "rotate anchor --yes").expect(model.Blocker, model.MissingPrerequisite, "Bundle", "Commit that")
	s.Kubectl("patch --type=json " + trustBundle +
		` -p [{"op":"add","path":"/spec/sources/0","value":{"secret":{"name":"anchor","key":"tls.crt"}}}]`)
	s.meshctl(done, "rotate anchor --yes")
	s.expectField("secret -n cert-manager previous", ".data", s.field("secret -n cert-manager anchor", ".data"))
	s.meshctl(done, "check").expectQuiet()
}

// istioCAInCertManager has the root in a Secret of the user's own, or in one that cert-manager writes.
func (s *scene) istioCAInCertManager(ownRoot bool) {
	root := certificate("istio-system/root", "root", "name: self")
	if anchor, _ := s.authority("istio"); ownRoot {
		root = holding("istio-system/root", "", "tls.crt", string(anchor.Cert), "tls.key", string(anchor.Key))
	}
	s.Apply(namespace("istio-system", ""), root, certificate("istio-system/cacerts", "cacerts", "name: root"),
		object("cert-manager.io/v1", "Issuer", "istio-system/self", "", "spec: {selfSigned: {}}"),
		object("cert-manager.io/v1", "Issuer", "istio-system/root", "", "spec: {ca: {secretName: root}}"))
	s.awaitCertificates()
}

func TestIstioIsRotatedThroughCertManager(t *testing.T) {
	s := newScene(t)
	s.actAsCertManager()
	s.istioCAInCertManager(true)
	s.istioWithShop(stage.Istio, false)
	s.keepTrust()
	old := s.certificateIn("istio-system root")
	s.Apply(certificate("istio-system/other", "other", "name: root"))
	s.meshctl(refused, "rotate anchor --yes").expect(model.Blocker, model.TrustAnchorChange, "Certificate istio-system/other")
	s.Kubectl("delete certificate -n istio-system other")
	template := func() string { return s.field("deployment -n istio-system istiod", ".spec.template.spec") }
	before := s.field("deployment -n istio-system istiod", ".spec.template.spec.volumes")
	s.meshctl(done, "rotate anchor --yes --until switch-issuer").expectQuiet()
	expectContains(t, template(), "ROOT_CA_DIR", "root-cert.pem")
	expectEqual(t, fmt.Sprint(strings.Count(s.field("deployment -n istio-system istiod", ".spec.template.metadata.annotations"), "BEGIN CERTIFICATE")), "2")
	s.meshctl(done, "diff")
	s.meshctl(done, "rotate anchor --yes").expectQuiet()
	s.expectField("deployment -n istio-system istiod", ".spec.template.spec.volumes", before)
	expectLacks(t, template()+s.Helm("get manifest -n istio-system istiod"), "ROOT_CA_DIR", "meshctl-rotation", "trust-anchors")
	if next := s.certificateIn("istio-system root"); next == old || s.field("secret -n istio-system cacerts", `.data.ca\.crt`) != next {
		t.Fatal("the issuer is not under a new root")
	}
	expectLacks(t, s.Helm("get values -n istio-system istiod")+s.field("configmap -n istio-system istio", ".data"), "caCertificates")
	s.expectNoJob()
}
