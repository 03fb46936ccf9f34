package e2e

import (
	"cmp"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/meshctl/meshctl/internal/testing/stage"
	"github.com/meshctl/meshctl/internal/testing/testcluster"
	"github.com/meshctl/meshctl/lifecycle"
	"github.com/meshctl/meshctl/model"
)

func (s *scene) authority(name string) (anchor, issuer *testcluster.Authority) {
	anchor, err := testcluster.NewAuthority("root." + name)
	s.Must(err)
	issuer, err = anchor.Delegate("issuer."+name, stage.NextYear())
	s.Must(err)
	return anchor, issuer
}

// holding writes a Secret from pairs of key and content.
func holding(path, metadata string, entries ...string) string {
	var data []string
	for i := 0; i < len(entries); i += 2 {
		data = append(data, fmt.Sprintf("%s: %q", entries[i], entries[i+1]))
	}
	return object("v1", "Secret", path, metadata, "stringData: {"+strings.Join(data, ", ")+"}")
}

// keepTrust requires that from now on no proxy distrusts another.
func (s *scene) keepTrust() {
	watch := s.WatchTrust(s.t.Context())
	s.t.Cleanup(func() {
		if breach, proxies := watch.Verdict(); breach != "" || proxies == 0 {
			s.t.Errorf("among %d proxies: %s", proxies, breach)
		}
	})
}

// elsewhere makes the next runs start from an empty home folder.
func (s *scene) elsewhere() { s.backups = s.t.TempDir() }

func (s *scene) linkerdWithShop(flags ...string) {
	s.InstallLinkerd(stage.Linkerd, flags...)
	s.Apply(namespace("shop", "annotations: {linkerd.io/inject: enabled}"), deployment("shop/web", ""))
	s.Settle()
}

func (s *scene) anchors() string {
	return strings.TrimSpace(s.field("configmap -n linkerd linkerd-identity-trust-roots", `.data.ca-bundle\.crt`))
}

func (res *result) expectStages(status lifecycle.Status, want string) *result {
	res.t.Helper()
	var stages []string
	for _, stage := range res.Stages {
		stages = append(stages, stage.Name+" "+string(stage.State))
	}
	if got := strings.Join(stages, ", "); got != want || res.Status != status {
		res.t.Fatalf("stages: %s\nwant:   %s, and %s\n%s", got, want, status, res)
	}
	return res
}

func TestLinkerdAnchorIsRotatedInStagesFromSeveralMachines(t *testing.T) {
	s := newScene(t)
	s.GatewayAPI()
	s.linkerdWithShop()
	s.InstallViz(stage.Linkerd)
	s.Apply(workload("StatefulSet", "shop/db", "", "", ""), deployment("default/plain", ""))
	s.Settle()
	s.keepTrust()
	old, plain := s.anchors(), s.pods("default", "plain")[0].UID

	planned := s.meshctl(done, "rotate anchor --plan").expectQuiet().
		expectStages(lifecycle.Planned, "trust-both pending, switch-issuer pending, drop-old pending")
	expectContains(t, planned.Stages[0].Summary, "restart ")
	first := s.meshctl(done, "rotate anchor --yes --until trust-both").
		expectStages(lifecycle.Paused, "trust-both done, switch-issuer pending, drop-old pending")
	if first.AnchorKey == "" || strings.Count(s.anchors(), "BEGIN") != 2 {
		t.Fatalf("saved key %q, anchors:\n%s", first.AnchorKey, s.anchors())
	}
	expectLacks(t, s.Kubectl("get configmaps -A -o yaml"), "PRIVATE KEY")
	s.meshctl(done, "rotate anchor --yes --until trust-both").expectNothingToDo()
	s.meshctl(done, "status").expect(model.Warning, model.JobInProgress, "trust-both", "meshctl rotate anchor")
	for _, line := range []string{
		"uninstall --yes", "upgrade --yes" + s.from(stage.Linkerd), "rotate issuer --yes", "rollback --yes",
	} {
		s.meshctl(refused, line).expect(model.Blocker, model.JobInProgress)
	}
	file := filepath.Join(t.TempDir(), "mesh.yaml")
	s.meshctl(done, "export --out "+file+s.from(stage.Linkerd))
	s.meshctl(done, "diff "+file)
	expectContains(t, s.Helm("get values -n linkerd linkerd-control-plane"), "identityTrustAnchorsPEM: |\n")
	s.meshctl(done, "restart --yes")
	expectContains(t, strings.Join(s.meshctl(done, "check").Notes, "\n"), "Trust in linkerd", ") and ")

	s.elsewhere()
	s.meshctl(done, "rotate anchor --yes").expectStages(lifecycle.Succeeded,
		"trust-both done, switch-issuer done, drop-old done")
	s.expectGone("secret -n linkerd meshctl-rotation")
	rotated := s.issuer()
	if strings.Count(s.anchors(), "BEGIN") != 1 || s.anchors() == old || s.pods("default", "plain")[0].UID != plain {
		t.Fatalf("the anchors are:\n%s", s.anchors())
	}
	s.meshctl(done, "check").expectQuiet()
	s.meshctl(done, "diff "+file)
	expectContains(t, strings.Join(s.meshctl(done, "rotate anchor --abort --yes").Notes, ""), "no way back")
	s.meshctl(done, "upgrade --yes"+s.from(stage.Linkerd))
	s.Helm("upgrade --reuse-values -n linkerd linkerd-control-plane", s.Chart(stage.Linkerd, "linkerd-control-plane"))
	s.Settle()
	if s.issuer() != rotated {
		t.Fatal("an upgrade has brought another identity back")
	}

	anchors := s.anchors()
	expectContains(t, s.text(badUsage, "rotate issuer --yes"), "--anchor-key")
	s.meshctl(done, "rotate issuer --yes --anchor-key "+first.AnchorKey).expectStages(lifecycle.Succeeded,
		"switch-issuer done")
	if s.issuer() == rotated || s.anchors() != anchors {
		t.Fatal("not just the issuer has changed")
	}
	s.meshctl(done, "diff")
}

func TestTheWatchTripsWhenStagesAreSwapped(t *testing.T) {
	s := sampleScene(t)
	s.linkerdWithShop()
	anchor, issuer := s.authority("new")
	watch := s.WatchTrust(t.Context())
	trips := func() bool { breach, _ := watch.Verdict(); return breach != "" }
	setAnchors := func(text string) {
		s.Apply(object("v1", "ConfigMap", "linkerd/linkerd-identity-trust-roots", "",
			fmt.Sprintf("data: {ca-bundle.crt: %q}", text)))
	}
	setAnchors(s.anchors() + "\n" + string(anchor.Cert))
	if trips() {
		t.Fatal("a second anchor is no breach")
	}
	s.Apply(holding("linkerd/linkerd-identity-issuer", "", "crt.pem", string(issuer.Cert)))
	s.Eventually("an issuer before the restarts trips the watch", trips)

	s.Kubectl("rollout restart -n shop deployment/web")
	s.CensusAtRest()
	other, otherIssuer := s.authority("other")
	setAnchors(string(anchor.Cert) + string(other.Cert))
	s.Kubectl("rollout restart -n shop deployment/web")
	s.CensusAtRest()
	watch = s.WatchTrust(t.Context())
	s.Apply(holding("linkerd/linkerd-identity-issuer", "", "crt.pem", string(otherIssuer.Cert)))
	if trips() {
		t.Fatal("an issuer that all trust is no breach")
	}
	setAnchors(string(other.Cert))
	s.Apply(deployment("shop/late", ""))
	s.Eventually("dropping the anchor before the restarts trips the watch", trips)
}

func TestRotationIsTakenBack(t *testing.T) {
	s := newScene(t)
	s.linkerdWithShop()
	s.keepTrust()
	before := s.issuer()
	anchor, issuer := s.authority("new")
	stranger, _ := s.authority("stranger")
	given := fmt.Sprintf(" --issuer-cert %s --issuer-key %s --anchor-cert ", s.file("crt", string(issuer.Cert)),
		s.file("key", string(issuer.Key)))
	expectContains(t, s.meshctl(badUsage, "rotate anchor --yes"+given+s.file("ca", string(stranger.Cert))).Error,
		"does not chain")
	// As an editor on Windows saves it.
	given += s.file("ca", "\ufeff"+strings.ReplaceAll(string(anchor.Cert), "\n", "\r\n"))
	saved := s.file("plan.json", "")
	s.meshctl(done, "rotate anchor --until switch-issuer --plan --out "+saved+given)
	text, err := os.ReadFile(saved)
	s.Must(err)
	expectLacks(t, string(text), "PRIVATE KEY")
	s.meshctl(done, "apply --yes "+saved).expectStages(lifecycle.Paused,
		"trust-both done, switch-issuer done, drop-old pending")
	s.meshctl(refused, "rotate anchor --yes --anchor-cert "+s.file("ca", string(stranger.Cert))).expect(model.Blocker,
		model.JobInProgress)

	s.elsewhere()
	s.meshctl(done, "rotate anchor --abort --yes").expectStages(lifecycle.Succeeded,
		"undo-drop-old done, undo-switch-issuer done, undo-trust-both done")
	s.expectSameIdentity(before)
	s.meshctl(done, "diff")
}

// expectSameIdentity requires the earlier identity, up to line ends, and no trace of a job.
func (s *scene) expectSameIdentity(before string) {
	s.t.Helper()
	if got := s.issuer(); got != before {
		s.t.Fatalf("the identity is\n%s\nand was\n%s", got, before)
	}
	s.expectGone("secret -n linkerd meshctl-rotation")
	s.meshctl(done, "status").expectQuiet()
	s.meshctl(done, "check").expectQuiet()
}

func TestWhatCannotBeRolledHoldsTheGate(t *testing.T) {
	s := sampleScene(t)
	s.linkerdWithShop()
	s.Apply(pod("shop/bare", "", ""), workload("StatefulSet", "shop/manual", "updateStrategy: {type: OnDelete},", "",
		""),
		object("apps/v1", "Deployment", "linkerd/linkerd-gateway", "labels: {linkerd.io/extension: multicluster}",
			"spec: {replicas: 0, selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: {"+
				appContainers+"}}}"))
	s.Settle()
	s.keepTrust()
	s.meshctl(refused, "rotate anchor --yes").expect(model.Blocker, model.LinkedClusters, "--until trust-both").
		expect(model.Warning, model.ProxyOutdated, "shop/bare").expect(model.Warning, model.ProxyOutdated,
		"shop/manual")
	res := s.meshctl(failed, "rotate anchor --yes --until trust-both --timeout 20s").
		expectStages(lifecycle.Failed, "trust-both failed, switch-issuer pending, drop-old pending")
	expectContains(t, res.Error, "shop/bare", "shop/manual")
	// kubectl would take the StatefulSet's next pod for the old one, and wait for it to go.
	manual := s.pods("shop", "manual")[0].UID
	s.Kubectl("delete pod -n shop bare manual-0 --wait=false")
	s.Eventually("both are replaced", func() bool {
		pods := s.pods("shop", "manual")
		return len(pods) == 1 && pods[0].UID != manual && !s.exists("pod -n shop bare")
	})
	s.meshctl(done, "rotate anchor --yes --until trust-both")
	s.meshctl(refused, "rotate anchor --yes --until switch-issuer").expect(model.Blocker, model.LinkedClusters)
	s.meshctl(done, "rotate anchor --plan --until switch-issuer --allow linked-clusters")
}

func TestExpiredAnchorGetsTheShortProcedure(t *testing.T) {
	s := sampleScene(t)
	anchor, err := testcluster.ExpiredAuthority("root.linkerd.cluster.local")
	s.Must(err)
	issuer, err := anchor.Delegate("identity.linkerd.cluster.local", time.Now().Add(-25*time.Hour))
	s.Must(err)
	s.linkerdWithShop("--set-file", "identityTrustAnchorsPEM="+s.file("ca", string(anchor.Cert)),
		"--set-file", "identity.issuer.tls.crtPEM="+s.file("crt", string(issuer.Cert)), "--set-file",
		"identity.issuer.tls.keyPEM="+s.file("key", string(issuer.Key)))
	s.meshctl(refused, "rotate issuer --yes").expect(model.Blocker, model.InvalidIdentity, "rotate anchor")
	res := s.meshctl(done, "rotate anchor --yes").expectStages(lifecycle.Succeeded, "switch-issuer done")
	expectContains(t, strings.Join(res.Notes, ""), "short procedure")
	s.meshctl(done, "check").expectQuiet()
}

func TestRotationWaitsForCertManager(t *testing.T) {
	s := sampleScene(t)
	issue := func(issuer *testcluster.Authority) {
		s.Apply(holding("linkerd/linkerd-identity-issuer", "annotations: {cert-manager.io/certificate-name: issuer}",
			"tls.crt", string(issuer.Cert), "tls.key", string(issuer.Key)))
	}
	bundle := func(text []byte) {
		s.Apply(object("v1", "ConfigMap", "linkerd/linkerd-identity-trust-roots",
			"labels: {trust.cert-manager.io/bundle: roots}",
			fmt.Sprintf("data: {ca-bundle.crt: %q}", text)))
	}
	oldAnchor, oldIssuer := s.authority("old")
	newAnchor, newIssuer := s.authority("new")
	s.Apply(namespace("linkerd", ""))
	issue(oldIssuer)
	bundle(oldAnchor.Cert)
	s.Install("linkerd", "linkerd-crds", s.Chart(stage.Linkerd, "linkerd-crds"))
	s.Install("linkerd", "linkerd-control-plane", s.Chart(stage.Linkerd, "linkerd-control-plane"),
		"--set", "identity.externalCA=true,identity.issuer.scheme=kubernetes.io/tls")
	s.Apply(deployment("default/web", injectLinkerd))
	s.Settle()
	s.keepTrust()

	s.meshctl(refused, "rotate anchor --yes").expect(model.Blocker, model.MissingPrerequisite, "Bundle roots")
	bundle(slices.Concat(oldAnchor.Cert, newAnchor.Cert))
	s.meshctl(failed, "rotate anchor --yes").expect(model.Error, model.MissingPrerequisite,
		"Certificate linkerd/issuer", "root.new")
	issue(newIssuer)
	s.meshctl(failed, "rotate anchor --yes").expect(model.Error, model.MissingPrerequisite, "Bundle roots", "drop-old")
	bundle(newAnchor.Cert)
	s.meshctl(done, "rotate anchor --yes")
	s.meshctl(done, "check").expectQuiet()
	s.expectReleases("linkerd-control-plane 1 deployed, linkerd-crds 1 deployed")
}

// istioWithShop installs Istio with a CA, which is plugged in or as istiod would have made it.
func (s *scene) istioWithShop(version string, pluggedIn bool) {
	anchor, issuer := s.authority("istio")
	s.Apply(namespace("istio-system", ""), namespace("shop", "labels: {istio-injection: enabled}"),
		namespace("istio-ingress", ""))
	s.installIstio(version)
	s.actAsIstiod("shop", "istio-ingress")
	s.Apply(holding("istio-system/istio-ca-secret", "", "ca-cert.pem", string(anchor.Cert), "ca-key.pem",
		string(anchor.Key), "root-cert.pem", string(anchor.Cert)))
	if pluggedIn {
		s.Apply(holding("istio-system/cacerts", "", "ca-cert.pem", string(issuer.Cert), "ca-key.pem",
			string(issuer.Key),
			"root-cert.pem", string(anchor.Cert), "cert-chain.pem", string(issuer.Cert)+string(anchor.Cert)))
	}
	s.Apply(deployment("shop/web", ""))
	s.Settle()
}

func (s *scene) istioRoots() string {
	return s.field("configmap -n shop istio-ca-root-cert", `.data.root-cert\.pem`)
}

func TestIstioAnchorIsRotated(t *testing.T) {
	t.Parallel()
	for name, pluggedIn := range map[string]bool{"self-signed": false, "plugged in": true} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			s.istioWithShop(stage.Istio, pluggedIn)
			s.Install("istio-ingress", "edge", s.Chart(stage.Istio, "gateway"))
			s.keepTrust()
			old := s.istioRoots()
			if !pluggedIn {
				s.meshctl(done, "rotate anchor --yes --until switch-issuer")
				s.meshctl(done, "rotate anchor --yes --abort")
				s.expectGone("secret -n istio-system cacerts")
				s.expectField("configmap -n shop istio-ca-root-cert", `.data.root-cert\.pem`, old)
			}
			s.meshctl(done, "rotate anchor istio --yes").expectQuiet()
			if roots := s.istioRoots(); roots == old || strings.Count(roots, "BEGIN") != 1 {
				t.Fatalf("the roots are:\n%s", roots)
			}
			s.meshctl(done, "check").expectCount(model.ProxyOutdated, 0)
			s.meshctl(done, "diff")
			s.meshctl(done, "upgrade --yes"+s.from(stage.Istio))
			expectContains(t, s.Kubectl("get deployment/istiod configmap/istio -n istio-system -o yaml"),
				"ISTIO_MULTIROOT_MESH", "PROXY_CONFIG_XDS_AGENT")
		})
	}
}

func TestKumaRefusesRotation(t *testing.T) {
	s := newScene(t)
	s.installKuma()
	s.meshctl(refused, "rotate anchor --yes").expect(model.Blocker, model.MissingPrerequisite, "plaintext")
}

// With MESHCTL_TEST_CROWD=300, this compares 100 Deployments with 300.
func TestRestartsGrowLinearly(t *testing.T) {
	s := sampleScene(t)
	s.InstallLinkerd(stage.Linkerd)
	s.Apply(namespace("shop", "annotations: {linkerd.io/inject: enabled}"))
	most, err := strconv.Atoi(cmp.Or(os.Getenv("MESHCTL_TEST_CROWD"), "18"))
	s.Must(err)
	var requests, received [2]int
	for i, count := range []int{most / 3, most} {
		var manifests []string
		for n := range count {
			manifests = append(manifests, deployment(fmt.Sprint("shop/web-", n), ""))
		}
		s.Apply(manifests...)
		s.Settle()
		var size atomic.Int64
		direct := s.through(func(w http.ResponseWriter, request *http.Request, next http.Handler) {
			request.Header.Del("Accept-Encoding")
			next.ServeHTTP(weighing{w, &size}, request)
		})
		requests[i] = len(s.meshctl(done, "rotate anchor --yes --max-parallel 20 --timeout 10m --until trust-both").
			requests)
		received[i] = int(size.Load())
		direct()
		if i == 0 {
			s.meshctl(done, "rotate anchor --abort --yes --max-parallel 20 --timeout 10m")
		}
	}
	t.Logf("%d and %d Deployments: %d requests, %d bytes", most/3, most, requests, received)
	// A third is left for the number of watch events, which varies.
	if requests[1] > 3*requests[0] || received[1] > 4*received[0] {
		t.Fatal("the growth is not linear")
	}
}

// weighing adds up the bytes of responses.
type weighing struct {
	http.ResponseWriter
	total *atomic.Int64
}

func (w weighing) Write(data []byte) (int, error) {
	w.total.Add(int64(len(data)))
	return w.ResponseWriter.Write(data)
}

func (w weighing) Unwrap() http.ResponseWriter { return w.ResponseWriter }
