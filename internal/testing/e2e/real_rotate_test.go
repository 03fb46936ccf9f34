//go:build real

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/meshctl/meshctl/internal/identity"
	"github.com/meshctl/meshctl/internal/testing/rig"
	"github.com/meshctl/meshctl/internal/testing/stage"
	"github.com/meshctl/meshctl/internal/testing/testcluster"
	"github.com/meshctl/meshctl/model"
)

// inForce is what the proxies hold, by the certificates' signatures.
type inForce struct{ issuers, roots []string }

func (s *realScene) inForce() (all inForce) {
	for _, secrets := range s.rig.Secrets() {
		all.issuers = append(all.issuers, string(identity.Parse(string(secrets.Chain))[1].Signature))
		for _, root := range identity.Parse(string(secrets.Roots)) {
			all.roots = append(all.roots, string(root.Signature))
		}
	}
	slices.Sort(all.issuers)
	slices.Sort(all.roots)
	return inForce{slices.Compact(all.issuers), slices.Compact(all.roots)}
}

// expectInForce requires one issuer and one root in all proxies, and whether each is what it was.
func (s *realScene) expectInForce(was inForce, sameIssuer, sameRoot bool) inForce {
	s.t.Helper()
	s.expectEveryProxy()
	now := s.inForce()
	if len(now.issuers) != 1 || len(now.roots) != 1 || slices.Equal(now.issuers, was.issuers) != sameIssuer ||
		slices.Equal(now.roots, was.roots) != sameRoot {
		s.t.Fatalf("proxies hold %d issuers and %d roots; the same issuer: %t, the same root: %t", len(now.issuers),
			len(now.roots), slices.Equal(now.issuers, was.issuers), slices.Equal(now.roots, was.roots))
	}
	return now
}

// awaitRenewals waits until each proxy has a certificate from the issuer of this moment.
func (s *realScene) awaitRenewals() {
	earlier := s.rig.Secrets()
	s.Eventually("every proxy has renewed its certificate", func() bool {
		for pod, secrets := range s.rig.Secrets() {
			if slices.Equal(secrets.Chain, earlier[pod].Chain) {
				return false
			}
		}
		return true
	})
}

// eachCA runs a scenario with a CA that istiod makes, and with a plugged-in one, whose root's key it is given as a flag.
func eachCA(t *testing.T, selfSigned, pluggedIn time.Duration, scenario func(*realScene, *rig.Traffic, string)) {
	t.Parallel()
	t.Run("self-signed", func(t *testing.T) {
		s := newRealScene(t, selfSigned)
		scenario(s, s.meshWithTraffic(stage.Istio), "")
	})
	t.Run("plugged in", func(t *testing.T) {
		s := newRealScene(t, pluggedIn)
		anchor, _ := s.plugIn("corp")
		traffic := s.meshWithTraffic(stage.Istio, "--set", "autoscaleEnabled=false,replicaCount=2")
		scenario(s, traffic, " --anchor-key "+s.file("root.key", string(anchor.Key)))
	})
}

func TestRealAnchorIsRotated(t *testing.T) {
	eachCA(t, rig.KubeletSyncPeriod, promptly, func(s *realScene, traffic *rig.Traffic, _ string) {
		before := s.inForce()
		s.expectHandshakes(traffic, "rotate anchor").expectQuiet().expectCount(model.Unverified, 0)
		s.expectInForce(before, false, false)
		s.meshctl(done, "check --strict")
		s.meshctl(done, "diff")
	})
}

func TestRealAnchorIsTakenBack(t *testing.T) {
	eachCA(t, promptly, rig.KubeletSyncPeriod, func(s *realScene, traffic *rig.Traffic, _ string) {
		before := s.inForce()
		for _, pause := range []string{"trust-both", "switch-issuer"} {
			s.expectHandshakes(traffic, "rotate anchor --until "+pause)
			if roots := len(s.inForce().roots); roots != 2 {
				s.t.Fatalf("after %s, proxies trust %d roots", pause, roots)
			}
			s.expectHandshakes(traffic, "rotate anchor --abort")
			s.expectInForce(before, true, true)
		}
		s.meshctl(done, "check --strict")
	})
}

func TestRealIssuerIsRotatedAndTakenBack(t *testing.T) {
	eachCA(t, promptly, promptly, func(s *realScene, traffic *rig.Traffic, anchorKey string) {
		before := s.inForce()
		// An issuer's rotation has no pause, so only an interrupted one can be taken back.
		s.killDuring("DELETE", "/secrets/meshctl-rotation", "rotate issuer --yes"+anchorKey)
		s.awaitRenewals()
		s.expectInForce(before, false, true)
		s.expectHandshakes(traffic, "rotate issuer --abort")
		s.awaitRenewals()
		s.expectInForce(before, true, true)

		s.expectHandshakes(traffic, "rotate issuer"+anchorKey).expectQuiet()
		s.awaitRenewals()
		s.expectInForce(before, false, true)
		if tally := traffic.Tally(); tally.Failed > 0 || tally.Made == 0 {
			s.t.Fatalf("%+v", tally)
		}
		s.meshctl(done, "check --strict")
	})
}

// This is the control: it shows that the rig sees what a rotation is there to prevent.
func TestRealSwapInOneStepFailsHandshakes(t *testing.T) {
	s := newRealScene(t, rig.KubeletSyncPeriod)
	s.plugIn("old")
	traffic := s.meshWithTraffic(stage.Istio)
	s.plugIn("new")
	for _, workload := range []string{
		"istio-system deployment/istiod", "shop deployment/web", "bank statefulset/db", "istio-ingress deployment/edge",
	} {
		s.Kubectl("rollout restart -n " + workload)
		s.Settle()
	}
	tally := traffic.Tally()
	t.Logf("a swap in one step: %d of %d handshakes failed", tally.Failed, tally.Made)
	expectContains(t, tally.FirstFailure, "unknown authority")
}

func TestRealCanaryIsTakenBackAndFinished(t *testing.T) {
	s := newRealScene(t, rig.KubeletSyncPeriod)
	traffic := s.meshWithTraffic(stage.IstioOld)
	canary := "upgrade istio --canary" + s.from(stage.Istio)
	s.expectHandshakes(traffic, canary+" --until move")
	s.expectRevision("1-30-3", "shop/web", "bank/db", "istio-ingress/edge")
	s.expectHandshakes(traffic, "upgrade istio --canary --abort")
	s.expectRevision("default", "shop/web", "bank/db", "istio-ingress/edge")
	s.meshctl(done, "check --strict")
	s.expectHandshakes(traffic, canary).expectQuiet()
	s.expectRevision("1-30-3", "shop/web", "bank/db", "istio-ingress/edge")
	s.meshctl(done, "check --strict")
	s.meshctl(done, "diff")
}

func TestRealCrashIsExplained(t *testing.T) {
	s := newRealScene(t, rig.KubeletSyncPeriod)
	anchor, issuer := s.plugIn("corp")
	traffic := s.meshWithTraffic(stage.IstioOld)
	const secret, mistake = "correct-horse-battery", " --set istiod:extraContainerArgs={--grpcAddr=correct-horse-battery}"
	s.Apply(holding("istio-system/admin", "", "value", secret))
	for _, line := range []string{"upgrade --no-rollback", "upgrade istio --canary"} {
		res := s.meshctl(failed, line+" --yes --timeout 4m"+mistake+s.from(stage.Istio)).
			expect(model.Error, model.WorkloadUnready, "Its log ends", "missing port in address", "(masked)")
		expectContains(t, res.String(), "still crashes")
		expectLacks(t, res.String(), secret)
		s.meshctl(done, res.wayBack()+" --yes")
		s.Settle()
		s.meshctl(done, "check --strict")
	}

	// With lists that another issuer has signed, istiod cannot start. So a rotation does not begin.
	setLists := func(by ...*testcluster.Authority) {
		var lists strings.Builder
		for _, signer := range by {
			list, err := signer.RevocationList()
			s.Must(err)
			lists.Write(list)
		}
		s.Kubectl("patch secret -n istio-system cacerts -p", fmt.Sprintf("stringData: {ca-crl.pem: %q}", &lists))
		s.Kubectl("rollout restart -n istio-system deployment/istiod")
	}
	setLists(anchor, issuer)
	s.Settle()
	s.meshctl(refused, "rotate anchor --yes").expect(model.Blocker, model.MissingPrerequisite, "ca-crl.pem")
	setLists(anchor)
	s.Eventually("istiod crashes", func() bool {
		return strings.ContainsAny(s.field("pods -n istio-system", "..restartCount"), "3456789")
	})
	s.meshctl(unhealthy, "check").expect(model.Error, model.WorkloadUnready, "missing CRL")
	if tally := traffic.Tally(); tally.Failed > 0 || tally.Made == 0 {
		t.Fatalf("%+v", tally)
	}
}
