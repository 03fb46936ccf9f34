package e2e

import (
	"path/filepath"
	"strings"

	"github.com/meshctl/meshctl/internal/testing/stage"
)

// release is one that somebody changes in a pause.
type release struct{ namespace, name, chart string }

// stagedJob is a job on a scene, and a judge of its two ends that knows only kubectl and helm.
type stagedJob struct {
	// line is the command, and onward what it needs to go on.
	line   string
	onward func() string
	// plane is the release of the control plane that the job changes or leaves, and other is any other.
	plane, other release
	// successor takes the plane's place, if the job installs one.
	successor release
	// optIn is what a namespace has to be in the mesh before the job, and policy one of that mesh for the namespace shop.
	optIn, policy string
	// reached and undone judge the ends, with the workloads that must be at them.
	reached, undone func(workloads ...string)
}

// pausedJobs lists each job with the flags that pause it.
var pausedJobs = map[string]struct {
	pauses []string
	set    func(*scene) stagedJob
}{
	"linkerd anchor": {anchorPauses, func(s *scene) stagedJob {
		s.linkerdWithShop()
		return s.linkerdRotation("rotate anchor linkerd", s.anchors)
	}},
	"cert-manager": {anchorPauses, func(s *scene) stagedJob {
		s.actAsCertManager()
		s.linkerdAsInItsGuide()
		return s.linkerdRotation("rotate anchor linkerd", s.anchors)
	}},
	"offline root": {[]string{"--csr"}, func(s *scene) stagedJob {
		anchor := s.linkerdUnderOfflineRoot()
		job := s.linkerdRotation("rotate issuer linkerd", func() string {
			return string(s.secretData(s.t.Context(), "linkerd", "linkerd-identity-issuer")["crt.pem"])
		})
		job.onward = func() string { return " --issuer-cert " + s.file("crt", s.sign(anchor, s.requestFile())) }
		return job
	}},
	"istio anchor": {anchorPauses, func(s *scene) stagedJob {
		s.istioWithShop(stage.Istio, true)
		job := s.istioJob("rotate anchor istio", stage.Istio)
		job.reached, job.undone = s.identityJudges("istio-proxy", func() string {
			return string(s.secretData(s.t.Context(), "istio-system", "cacerts")["root-cert.pem"])
		})
		return job
	}},
	"canary": {[]string{"--until install", "--only shop", "--until move"}, func(s *scene) stagedJob {
		s.istioWithShop(stage.IstioOld, false)
		job := s.istioJob("upgrade istio --canary"+s.from(stage.Istio), stage.IstioOld)
		job.successor = release{"istio-system", "istiod-1-30-3", s.Chart(stage.Istio, "istiod")}
		at := func(revision, istiod string) func(...string) {
			return func(workloads ...string) {
				s.expectOnlyRevision(revision, istiod)
				if s.exists("deployment -n istio-ingress edge") {
					workloads = append(workloads, "istio-ingress/edge")
				}
				s.expectRevision(revision, workloads...)
			}
		}
		job.reached, job.undone = at("1-30-3", "istiod-1-30-3"), at("default", "istiod")
		return job
	}},
	"migration": {[]string{"--until shop", "--until zoo"}, func(s *scene) stagedJob {
		s.linkerdBesideIstio()
		job := s.linkerdJob("migrate --from linkerd --to istio")
		s.Apply(namespace("zoo", job.optIn), deployment("zoo/web", ""))
		job.other = release{"istio-system", "istiod", s.Chart(stage.Istio, "istiod")}
		in := func(proxy string) func(...string) {
			return func(workloads ...string) { s.expectProxy(proxy, append(workloads, "shop/twice", "zoo/web")...) }
		}
		job.reached, job.undone = in("istio-proxy"), in("linkerd-proxy")
		return job
	}},
}

var anchorPauses = []string{"--until trust-both", "--until switch-issuer"}

func (s *scene) requestFile() string { return filepath.Join(s.Dir, "issuer.csr") }

func (s *scene) linkerdJob(line string) stagedJob {
	return stagedJob{
		line: line, optIn: "annotations: {" + injectLinkerd + "}", policy: serviceProfile("shop/late.shop.svc.cluster.local"),
		plane: release{"linkerd", "linkerd-control-plane", s.Chart(stage.Linkerd, "linkerd-control-plane")},
	}
}

func (s *scene) linkerdRotation(line string, rotated func() string) stagedJob {
	job := s.linkerdJob(line)
	s.InstallViz(stage.Linkerd)
	job.other = release{"linkerd-viz", "linkerd-viz", s.Chart(stage.Linkerd, "linkerd-viz")}
	job.reached, job.undone = s.identityJudges("linkerd-proxy", rotated)
	return job
}

func (s *scene) istioJob(line, version string) stagedJob {
	s.Install("istio-ingress", "edge", s.Chart(version, "gateway"))
	return stagedJob{
		line: line, optIn: "labels: {istio-injection: enabled}",
		policy: object("security.istio.io/v1", "PeerAuthentication", "shop/late", "", "spec: {mtls: {mode: STRICT}}"),
		plane:  release{"istio-system", "istiod", s.Chart(version, "istiod")},
		other:  release{"istio-ingress", "edge", s.Chart(version, "gateway")},
	}
}

// identityJudges require one certificate where the mesh keeps what is rotated: another, or the one of this moment.
func (s *scene) identityJudges(proxy string, rotated func() string) (reached, undone func(...string)) {
	old := strings.TrimSpace(rotated())
	judge := func(same bool) func(...string) {
		return func(workloads ...string) {
			s.expectProxy(proxy, workloads...)
			if now := strings.TrimSpace(rotated()); strings.Count(now, "BEGIN") != 1 || (now == old) != same {
				s.t.Fatalf("the mesh has\n%s\nand had\n%s", now, old)
			}
		}
	}
	return judge(false), judge(true)
}
